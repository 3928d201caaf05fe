package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table"
)

// requireNoTables wants Open to say why it fails, and to leave no trace.
func requireNoTables(t *testing.T, s *server) {
	s.createTopic(t, "compacted", 1, map[string]string{"cleanup.policy": "compact"})
	for _, topic := range []string{"compacted", "missing"} {
		_, err := table.Open[string](t.Context(), s.dial(t), topic, table.Config{})
		require.ErrorIs(t, err, rillog.ErrUnsupportedVersion)
		require.ErrorContains(t, err, "a table needs the index by key of a Rillog broker")
	}
	topics, err := s.admin(t).ListTopics(t.Context())
	require.NoError(t, err)
	assert.False(t, topics.Has("missing"))
}

func TestKafkasClientsWriteToATableOnlyWhereItsKeysBelong(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), startRillog(t)
	accounts, err := table.Open[[]byte](ctx, s.dial(t), "accounts", table.Config{Partitions: 4})
	require.NoError(t, err)
	defer func() { assert.NoError(t, accounts.Close(ctx)) }()

	franz := s.franz(t, kgo.DefaultProduceTopic("accounts"))
	require.ErrorIs(t, franz.ProduceSync(ctx, kgo.StringRecord("no key")).FirstErr(), kerr.InvalidRecord)
	const keys = 20
	var lines strings.Builder
	for i := range keys {
		require.NoError(t, franz.ProduceSync(ctx, kgo.KeyStringRecord(fmt.Sprint("key", i), "franz")).FirstErr())
		fmt.Fprintf(&lines, "key%d:kcat\n", i)
	}
	runKcat(t, s, lines.String(), "-P", "-t", "accounts", "-K:", "-X", "partitioner=murmur2_random")

	for i := range keys {
		var values []string
		for e, err := range accounts.History(ctx, fmt.Sprint("key", i)) {
			require.NoError(t, err)
			values = append(values, string(e.Value))
		}
		require.Equal(t, []string{"franz", "kcat"}, values)
	}
}
