package broker

import (
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/manual"
	"github.com/rillog/rillog/internal/metadata"
)

func TestTheDocumentedDefaultsAreTheRealOnes(t *testing.T) {
	var defaults Config
	described := describeDefaults()
	for _, k := range knownProperties() {
		if value, ok := described[k.name]; ok {
			require.NoError(t, k.set(&defaults, value), k.name)
		}
	}
	assert.Empty(t, manual.CheckDefaults(manual.Read(t, "docs/settings.md"), defaults, nil))
}

func TestTheDocumentedPropertiesAreTheRealOnes(t *testing.T) {
	names := map[string]bool{"listeners": true, "advertised.listeners": true}
	for _, k := range knownProperties() {
		names[k.name] = true
	}
	for _, s := range metadata.TopicSettings {
		delete(names, s.BrokerName) // package metadata tests their table
	}
	set := func(c *Config, name, value string) error {
		p, err := ParseProperties(map[string]string{name: value})
		if *c = p.Config; p.Listen != "" {
			c.Listener = new(net.TCPListener)
		}
		return err
	}
	assert.Empty(t, manual.CheckNames(manual.Read(t, "docs/settings.md"), slices.Sorted(maps.Keys(names)), set))
}

func TestTheDocumentedSecuritySettingsAreTheRealOnes(t *testing.T) {
	page := manual.Read(t, "docs/security.md")
	assert.Empty(t, manual.CheckFields[Security](page))

	read := manual.Properties(t, "broker/properties_security.go", "internal/secure/settings.go")
	for _, name := range read {
		assert.Contains(t, manual.Code(string(page)), name)
	}
	for _, row := range page.Rows("`broker.Security`") {
		for _, cell := range manual.Code(row["Property"]) {
			if name, _, _ := strings.Cut(cell, "="); strings.Contains(name, ".") {
				assert.Contains(t, read, name)
			}
		}
	}
}
