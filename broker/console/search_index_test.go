package console

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/producer"
)

func TestAKeyInATableIsFoundByItsIndex(t *testing.T) {
	onCluster(t, 1, func(s site) {
		orders, err := table.Open[[]byte](s.Context(), s.cluster.Conn(), "orders", table.Config{Partitions: 3})
		require.NoError(s, err)
		require.NoError(s, orders.Close(s.Context()))
		var records []rillog.Record
		for i := range 420 {
			key := []string{"Ada", "\xff\\", "ada", "b", "c", "d", "e"}[i%7]
			records = append(records, rillog.Record{Key: []byte(key), Value: fmt.Appendf(nil, "[%d]", i), Headers: []rillog.Header{{Key: "trace", Value: []byte("7")}}})
		}
		s.send(s.producer(producer.Config{}), records...)

		// A scan would also find "ada".
		const ada = "view=records&topic=orders&key=+Ada+"
		assert.Equal(s, [][]int{count(0, 70, 7), count(70, 245, 7), count(245, 420, 7)}, s.walkBack(ada))
		assert.Equal(s, count(0, 420, 7), slices.Concat(s.walk(s.link(ada, "First"), "Later")...))
		assert.Contains(s, s.text(ada), "trace : 7")
		assert.Equal(s, count(1, 420, 7), slices.Concat(s.walkBack("view=records&topic=orders&key="+url.QueryEscape(`\xff\\`))...))
		assert.Contains(s, s.text("view=records&topic=orders&key=ADA"), "No records with this key here. In a table, upper and lower case must match.")
		home := producer.PartitionForKey([]byte("Ada"), 3)
		assert.Equal(s, count(0, 420, 7), slices.Concat(s.walkBack(fmt.Sprint(ada, "&partition=", home))...))
		assert.Equal(s, [][]int{nil}, s.walkBack(fmt.Sprint(ada, "&partition=", (home+1)%3)))
	})
}
