package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"github.com/spf13/cobra"

	"github.com/rillog/rillog/internal/conf"
)

// readProperties reads a Java properties file. No path means no properties.
func readProperties(path string) (map[string]string, error) {
	if path == "" {
		return map[string]string{}, nil
	}
	text, err := readLines(path, "#!")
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
