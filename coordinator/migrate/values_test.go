package migrate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller/metadata"
)

func TestTokensAndQuotasMoveAlsoOutOfATreeThatOtherProgramsUse(t *testing.T) {
	simulateMoves(t, func(m migrationTest) {
		from, to := m.simulatedWatch("/old"), m.simulatedRaft("/new")
		from.shared = true
		m.createCluster(from)
		token, quota := metadata.TokenKey("ID"), metadata.QuotaPrefix+"alice:<default>"
		m.write(from, token, "t", quota, "q", "/another/program", "x")
		require.NoError(m, m.move(from, to))
		require.Equal(m, map[string][]byte{token: []byte("t"), quota: []byte("q")}, m.inspect(to).keys)
	})
}
