package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rillog/rillog/internal/conf"
)

const maxPropertiesBytes = 1 << 20

// withoutBOM drops a byte-order mark, and turns the UTF-16 that one announces
// into UTF-8. Other bytes pass unchanged. It blocks until the first byte arrives.
func withoutBOM(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	first, err := buffered.Peek(1)
	switch {
	case err == io.EOF:
		return strings.NewReader(""), nil
	case err != nil:
		return nil, err
	case first[0] != 0xEF && first[0] != 0xFE && first[0] != 0xFF:
		// The decoder would hold back a short first line while it waits for three bytes.
		return buffered, nil
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), nil
}

// readText reads a small text file, however an editor saved it, as UTF-8 with
// LF line ends and no trailing spaces.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // only read
	decoded, err := withoutBOM(file)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(decoded, maxPropertiesBytes+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxPropertiesBytes:
		return "", fmt.Errorf("%s is larger than %d bytes", path, maxPropertiesBytes)
	case bytes.IndexByte(data, 0) >= 0:
		return "", fmt.Errorf("%s has NUL bytes: save it as UTF-8, or as UTF-16 with a byte-order mark", path)
	}
	if !utf8.Valid(data) {
		if data, err = charmap.ISO8859_1.NewDecoder().Bytes(data); err != nil { // Java's encoding for such files
			return "", fmt.Errorf("%s: %w", path, err)
		}
	}
	// Joining two files leaves a mark in the middle.
	return regexp.MustCompile(`[\t\f\p{Zs}]*(\r\n?|\n|$)\x{FEFF}?`).ReplaceAllString(string(data), "\n"), nil
}

// readProperties reads a Java properties file. No path means no properties.
func readProperties(path string) (map[string]string, error) {
	if path == "" {
		return map[string]string{}, nil
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	settings := map[string]string{}
	for _, key := range loaded.Keys() {
		value, _ := loaded.Get(key)
		settings[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return settings, nil
}

// clientProperties are a producer's or a consumer's settings, by their Kafka names.
// They share the flags of the connection's settings.
type clientProperties struct{}

func (clientProperties) addFlags(cmd *cobra.Command, client string) {
	cmd.Flag("command-config").Usage = "read " + client + " settings, TLS and SASL too, from the properties `FILE` (also spelled --" + client + ".config)"
	cmd.Flag("command-property").Usage = "a " + client + " setting, `KEY=VALUE` (also spelled --" + client + "-property)"
}

// apply passes each setting to set. A flag overrides the file.
func (clientProperties) apply(cmd *cobra.Command, set func(key, value string) error) error {
	settings, err := commandSettings(cmd)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value := strings.TrimSpace(settings[key])
		switch {
		case isConnectionKey(key):
		case key == "bootstrap.servers" || strings.HasSuffix(key, "serializer"):
			notef(cmd, "warning: %s is ignored", key)
		default:
			if err := set(key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// setProperties applies the values of --property.
func setProperties(table conf.Table, values []string) error {
	settings, err := pairs("property", values)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value, ok := table[key]
		if !ok {
			return usagef("unknown --property %q; the choices are %s", key, strings.Join(table.Names(), ", "))
		}
		// Not Set, which trims: a separator may be white space.
		if err := value.Parse(settings[key]); err != nil {
			return usagef("%s is %q but %v", key, settings[key], err)
		}
	}
	return nil
}

// badValueAsUsage makes a setting's bad value a mistake in the arguments.
func badValueAsUsage(err error) error {
	if err == nil || errors.Is(err, conf.ErrUnknown) {
		return err
	}
	return usagef("%v", err)
}
