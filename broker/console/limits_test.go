package console

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/batch"
)

func TestSoManyPagesAreMadeAtOnceAndTheNextWaits(t *testing.T) {
	onCluster(t, 2, func(s site) {
		s.cluster.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{2}}})
		s.cluster.Cut(1, 2)
		var slow sync.WaitGroup
		defer slow.Wait()
		waitBehind := func(more int) time.Duration {
			for range more {
				slow.Go(func() {
					s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?view=topic&name=orders", nil))
				})
			}
			synctest.Wait()
			began := time.Now()
			s.get("view=records", http.StatusOK)
			return time.Since(began)
		}
		assert.Zero(s, waitBehind(3))
		assert.Positive(s, waitBehind(1))
	})
}

func TestABatchIsShownUpToItsLimitAndNamedPastIt(t *testing.T) {
	value := make([]byte, 32<<20)
	fits := 2*len(value) - (batch.SizeAlone(nil, value, nil) - batch.HeaderSize)
	var b batch.Builder
	for over, note := range []string{"^$", "not shown.*33554432"} {
		r := reader{want: 1, shown: excerptBytes}
		b.Reset(nil)
		batch.Add(&b, 1, nil, value[:fits+over], nil)
		require.Equal(t, 32<<20+over, b.Size()-batch.HeaderSize)
		packed, err := b.Finish(batch.NoProducer(), batch.Snappy, &r.coder)
		require.NoError(t, err)
		r.takeRecords(packed, "")
		require.Len(t, r.rows, 1)
		assert.Regexp(t, note, r.rows[0].Note)
	}
}
