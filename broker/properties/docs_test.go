package properties_test

import (
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/properties"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/partition/topicconfig"
	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedPropertiesAreTheRealOnes(t *testing.T) {
	names := map[string]bool{"listeners": true, "advertised.listeners": true}
	for _, name := range broker.SettingNames() {
		names[name] = true
	}
	for _, s := range topicconfig.Settings {
		delete(names, s.BrokerName) // package topicconfig tests their table
	}
	set := func(c *broker.Config, name, value string) error {
		p, err := properties.Parse(map[string]string{name: value})
		if p.Security != nil && assert.Zero(t, *p.Security, name) {
			p.Config.Security = nil
		}
		if *c = p.Config; p.Listen != "" {
			c.Listener = new(net.TCPListener)
		}
		return err
	}
	assert.Empty(t, manual.CheckNames(manual.Read(t, "docs/settings.md"), slices.Sorted(maps.Keys(names)), set))
}

func TestTheDocumentedSecuritySettingsAreTheRealOnes(t *testing.T) {
	page := manual.Read(t, "docs/security.md")
	assert.Empty(t, manual.CheckFields[security.Config](page))

	read := manual.Properties(t, "broker/properties/security.go", "internal/secure/settings.go")
	for _, name := range read {
		assert.Contains(t, manual.Code(string(page)), name)
	}
	for _, row := range page.Rows("`security.Config`") {
		for _, cell := range manual.Code(row["Property"]) {
			if name, _, _ := strings.Cut(cell, "="); strings.Contains(name, ".") {
				assert.Contains(t, read, name)
			}
		}
	}
}
