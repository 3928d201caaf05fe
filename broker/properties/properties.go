// Package properties fills a broker.Config from the settings of Kafka's server.properties.
// The caller reads the file. As those settings may ask for TLS and SASL, it imports package security.
package properties

import (
	"errors"
	"fmt"
	"maps"
	"math"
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
	known := broker.SettingNames()
	// Of several names for one field, the one that wins in Kafka sorts last: log.dirs
	// after log.dir, and log.retention.ms after .minutes and .hours.
	for _, key := range slices.Sorted(maps.Keys(given)) {
		switch {
		case slices.Contains(known, key):
			if err := p.Config.Set(key, given[key]); err != nil {
				return err
			}
		case slices.Contains(listenerKeys, key), isSecurityKey(key):
		case slices.Contains(ignoredKeys, key), strings.HasPrefix(key, listenerPrefix):
			p.warn("%s is ignored", key)
		default:
			return unknown(key, slices.Concat(listenerKeys, ignoredKeys, securityKeys, known))
		}
	}
	if id, err := conf.WholeNumber(given["broker.id"], 0, math.MaxInt32); err == nil && int32(id) != p.Config.ID {
		return fmt.Errorf("node.id is %d but must agree with broker.id, which is %d", p.Config.ID, id)
	}
	listener, err := p.parseListeners(given)
	if err != nil {
		return err
	}
	if err := p.parseSecurity(given, listener); err != nil {
		return err
	}
	return p.Config.Validate()
}

// unknown also catches a topic's name for a setting in the place of the broker's.
func unknown(key string, known []string) error {
	if s, _ := topicconfig.Find(key); s.BrokerName != "" {
		return fmt.Errorf("unknown broker setting %q; did you mean %q?", key, s.BrokerName)
	}
	return conf.Unknown("broker", key, known)
}

func (p *Parsed) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
