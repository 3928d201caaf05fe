package security_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/security"
)

func TestNoVerbPrintsAPassword(t *testing.T) {
	s := security.Config{Users: map[string]rillog.Secret{"alice": "sesame"}, Login: rillog.Login{User: "alice", Password: "sesame"}}
	for _, given := range []broker.Security{s, &s} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			text := fmt.Sprintf(verb, broker.Config{Security: given})
			assert.Contains(t, text, "alice", verb)
			assert.NotContains(t, text, "sesame", verb)
		}
	}
}

func TestANilPointerIsRefusedAndNotTakenForNoSecurity(t *testing.T) {
	_, err := broker.Open(t.Context(), broker.Config{Dir: t.TempDir(), Security: (*security.Config)(nil)})
	require.ErrorIs(t, err, rillog.ErrInvalidConfig)
	assert.ErrorContains(t, err, "nil pointer")
}
