package metadata

import "strings"

// The prefixes of shared keys: those whose values the controller stores and
// passes to every broker without acting on them, but for the cluster's settings.
const (
	ACLPrefix            = "/kafka-acl/"
	UserPrefix           = "/config/users/"
	BrokerSettingsPrefix = "/config/brokers/"
	// ClusterSettingsKey holds the Settings that apply to every broker.
	ClusterSettingsKey = BrokerSettingsPrefix + "<default>"
)

// IsShared reports whether the key is in every broker's Image.Shared.
func IsShared(key string) bool {
	return strings.HasPrefix(key, ACLPrefix) || strings.HasPrefix(key, UserPrefix) || strings.HasPrefix(key, BrokerSettingsPrefix)
}

// Shared is the value of every shared key. It is never changed, and a new
// pointer means new contents.
type Shared struct {
	Values map[string][]byte `json:"Values"`
}
