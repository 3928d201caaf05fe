// Package properties fills a broker.Config from the settings of Kafka's server.properties.
// The caller reads the file. As those settings may ask for TLS and SASL, it imports package security.
package properties

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Parsed is what a set of Kafka's broker settings asks for.
type Parsed struct {
	// Config has no Listener, Logger or Coordinator: those are the caller's to add.
	Config broker.Config
	// Security is never nil, and is what Config.Security points to. Change it here.
	Security *security.Config
	// Listen is the HOST:PORT that "listeners" gives for clients, or empty. The caller binds it.
	Listen string
	// Warnings has a line for each setting that has no effect.
	Warnings []string
}

// Parse reads settings by the names that they have in Kafka's
// server.properties. A name that Kafka does not know, a bad value and a request
// for security that Rillog lacks all give rillog.ErrInvalidConfig.
func Parse(properties map[string]string) (Parsed, error) {
	given := make(map[string]string, len(properties))
	for key, value := range properties {
		given[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	var p Parsed
	if err := p.parse(given); errors.Is(err, rillog.ErrInvalidConfig) {
		return Parsed{}, err
	} else if err != nil {
		return Parsed{}, fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
	}
	return p, nil
}

func (p *Parsed) parse(given map[string]string) error {
	var table conf.Table
	p.Config.Bind(&table)
	known := table.Settings
	for _, key := range slices.Sorted(maps.Keys(given)) {
		switch {
		case slices.Contains(listenerKeys, key), slices.ContainsFunc(known, func(k conf.Setting) bool { return k.Name == key }):
		case isSecurityKey(key):
		case slices.Contains(ignoredKeys, key), strings.HasPrefix(key, listenerPrefix):
			p.warn("%s is ignored", key)
		default:
			names := slices.Concat(listenerKeys, ignoredKeys, securityKeys)
			for _, k := range known {
				names = append(names, k.Name)
			}
			return fmt.Errorf("unknown broker setting %q%s", key, suggest(key, names))
		}
	}
	for _, k := range known {
		if value, ok := given[k.Name]; ok {
			if err := k.Set(value); err != nil {
				return fmt.Errorf("%s=%s: %w", k.Name, value, err)
			}
		}
	}
	listener, err := p.parseListeners(given)
	if err != nil {
		return err
	}
	if err := p.parseSecurity(given, listener); err != nil {
		return err
	}
	return table.Check()
}

// suggest also catches a topic's name for a setting in the place of the broker's.
func suggest(key string, names []string) string {
	for _, s := range topicconfig.Settings {
		if s.Name == key && s.BrokerName != "" {
			return fmt.Sprintf("; did you mean %q?", s.BrokerName)
		}
	}
	return conf.Suggest(key, names)
}

func (p *Parsed) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
