package metadata

import (
	"net/url"
	"strings"
)

// The prefixes of shared keys: those whose values the controller stores and
// passes to every broker without acting on them, but for the cluster's settings and expired tokens.
const (
	ACLPrefix            = "/kafka-acl/"
	UserPrefix           = "/config/users/"
	BrokerSettingsPrefix = "/config/brokers/"
	// QuotaPrefix and TokenPrefix need Level2.
	QuotaPrefix = "/config/quotas/"
	TokenPrefix = "/delegation_token/tokens/"
	// ClusterSettingsKey holds the Settings that apply to every broker.
	ClusterSettingsKey = BrokerSettingsPrefix + "<default>"
)

// IsShared reports whether the key is in every broker's Image.Shared.
func IsShared(key string) bool {
	return strings.HasPrefix(key, ACLPrefix) || strings.HasPrefix(key, UserPrefix) || strings.HasPrefix(key, BrokerSettingsPrefix) ||
		strings.HasPrefix(key, QuotaPrefix) || strings.HasPrefix(key, TokenPrefix)
}

// Escape makes any name one legal element of a ZooKeeper path. url.QueryUnescape undoes it.
func Escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), ".", "%2E") }

// Shared is the value of every shared key. It is never changed, and a new
// pointer means new contents.
type Shared struct {
	Values map[string][]byte `json:"Values"`
}

// All is Values, or nil before a broker has been sent any.
func (s *Shared) All() map[string][]byte {
	if s == nil {
		return nil
	}
	return s.Values
}

// Count is the number of keys with the prefix.
func (s *Shared) Count(prefix string) (n int) {
	for key := range s.All() {
		if strings.HasPrefix(key, prefix) {
			n++
		}
	}
	return n
}
