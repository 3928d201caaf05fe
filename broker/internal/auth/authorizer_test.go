package auth

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
)

func TestEveryServedVersionOfEveryKindHasARule(t *testing.T) {
	rules := NewAuthorizer(nil, Policy{}, metadata.NewView(), slog.New(slog.DiscardHandler)).rules
	for k := range wire.Kinds() {
		if r, ok := rules[k.Key()]; assert.True(t, ok, "%s has no rule", k.Name()) {
			_, highest := k.Served()
			assert.Equal(t, highest, r.highest, "check the rule for %s against the fields of the newest version", k.Name())
		}
	}
	assert.Len(t, rules, wire.KindCount)
}
