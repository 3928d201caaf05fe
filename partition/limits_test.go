package partition

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

func TestABatchMayFillMaxMessageBytesButNotPassIt(t *testing.T) {
	f, now := newFixture(t, nil), time.Now().UnixMilli()
	const guess = 1 << 20 // near enough for the lengths to take as many bytes
	sized := func(key int) []byte { return f.encode(batch.NoProducer(), now, strings.Repeat("k", key)) }
	key := guess - 100 + 1048588 - len(sized(guess-100))
	_, err := f.append(sized(key))
	require.NoError(t, err)
	_, err = f.append(sized(key + 1))
	require.ErrorIs(t, err, rillog.ErrRecordTooLarge)
	require.ErrorContains(t, err, "has 1048589 bytes")
}
