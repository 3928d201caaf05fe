package table_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

// counters is a table of numbers on a simulated broker.
type counters struct {
	*testing.T
	*table.Table[int]
	conn rillog.Conn
}

func withCounters(t *testing.T, test func(c counters)) {
	t.Parallel()
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, cluster *brokertest.Cluster) {
		numbers, err := table.Open[int](t.Context(), cluster.Conn(), "counters", table.Config{Partitions: 3})
		require.NoError(t, err)
		defer func() { assert.NoError(t, numbers.Close(t.Context())) }()
		test(counters{t, numbers, cluster.Conn()})
	})
}

// put appends the values, or for none deletes the key.
func (c counters) put(key string, values ...int) (version table.Version) {
	var err error
	if len(values) == 0 {
		version, err = c.Delete(c.Context(), key, table.Any)
	} else {
		version, err = c.Append(c.Context(), key, table.Any, values...)
	}
	require.NoError(c, err)
	return version
}

func (c counters) project(cfg table.ViewConfig, p table.Projection[int, int]) *table.View[int] {
	view, err := table.Project(c.Context(), c.conn, "counters", cfg, p)
	require.NoError(c, err)
	c.Cleanup(func() { assert.NoError(c, view.Close(c.Context())) })
	return view
}

func addUp(sum int, e table.Entry[int]) (int, error) { return sum + e.Value, nil }

func valuesIn(t *testing.T, view *table.View[int]) map[string]int {
	values := map[string]int{}
	for e, err := range view.All() {
		require.NoError(t, err)
		values[e.Key] = e.Value
	}
	return values
}

func TestBehaviourAViewFollowsTheCommittedRecordsOfAnyCompactedTopic(t *testing.T) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		defer cancel()
		topic := conntest.Topic(t, conn, 2, map[string]string{"cleanup.policy": "compact"})
		p, err := producer.New(conn, producer.Config{TransactionalID: conntest.Name()})
		require.NoError(t, err)
		defer func() { assert.NoError(t, p.Close(ctx)) }()
		write := func(key string, value []byte, outcome error) (at rillog.Position) {
			require.ErrorIs(t, p.Transact(ctx, func(ctx context.Context) (err error) {
				at, err = p.Send(ctx, rillog.Record{Topic: topic, Key: []byte(key), Value: value, Route: rillog.ToPartition(int32(len(key) % 2))})
				return errors.Join(err, outcome)
			}), outcome)
			return at
		}
		write("a", []byte("1"), nil)
		write("a", []byte("2"), nil)
		write("gone", []byte("3"), nil)
		write("a", []byte("4"), errors.New("abort"))

		view, err := table.OpenView[int](ctx, conn, topic, table.ViewConfig{})
		require.NoError(t, err)
		require.NoError(t, view.AwaitPosition(ctx, write("gone", nil, nil)))
		require.NoError(t, view.AwaitPosition(ctx, write("b", []byte("5"), nil)))
		assert.Equal(t, map[string]int{"a": 2, "b": 5}, valuesIn(t, view))
		_, err = view.Get("gone")
		require.ErrorIs(t, err, table.ErrNotFound)

		require.NoError(t, view.Close(ctx))
		_, err = view.Get("a")
		require.ErrorIs(t, err, rillog.ErrClosed)
	})
}

func TestAProjectionOpensWithAllEventsAndShowsAnAwaitedWrite(t *testing.T) {
	withCounters(t, func(c counters) {
		c.put("a", 1, 2)
		c.put("b", 100)
		c.put("b")
		c.put("b", 4)
		view := c.project(table.ViewConfig{}, table.Projection[int, int]{Apply: addUp})
		assert.Equal(c, map[string]int{"a": 3, "b": 4}, valuesIn(c.T, view))
		for i := range 20 {
			key := strconv.Itoa(i)
			version := c.put(key, i, 1)
			require.NoError(c, view.Await(c.Context(), key, version))
			e, err := view.Get(key)
			require.NoError(c, err)
			assert.Equal(c, table.Entry[int]{Key: key, Value: i + 1, Version: version, Timestamp: e.Timestamp}, e)
		}
		require.NoError(c, view.Await(c.Context(), "nobody", table.Absent))
		ctx, cancel := context.WithTimeout(c.Context(), time.Second)
		defer cancel()
		require.ErrorIs(c, view.Await(ctx, "a", 1000), context.DeadlineExceeded)
	})
}

func TestAViewNeverShowsPartOfAnAppend(t *testing.T) {
	withCounters(t, func(c counters) {
		var view *table.View[int]
		shown := map[int]bool{}
		view = c.project(table.ViewConfig{}, table.Projection[int, int]{Apply: func(count int, _ table.Entry[int]) (int, error) {
			e, _ := view.Get("a")
			shown[e.Value] = true
			return count + 1, nil
		}})
		// A poll holds 4,096 records.
		for _, size := range []int{3, 4096, 5000, 1} {
			require.NoError(c, view.Await(c.Context(), "a", c.put("a", make([]int, size)...)))
		}
		assert.Equal(c, map[int]bool{0: true, 3: true, 4099: true, 9099: true}, shown)
	})
}

func TestAViewStopsAtItsLimitAndSaysSoToEveryCall(t *testing.T) {
	withCounters(t, func(c counters) {
		cfg := table.ViewConfig{MaxBytes: 2 * (150 + 1 + 1)}
		view := c.project(cfg, table.Projection[int, int]{Apply: addUp})
		for i := range 5 { // what is replaced or deleted frees its room
			c.put("a", 1)
			c.put(strconv.Itoa(i), 1)
			require.NoError(c, view.Await(c.Context(), strconv.Itoa(i), c.put(strconv.Itoa(i))))
		}
		require.NoError(c, view.Await(c.Context(), "b", c.put("b", 1)))
		require.ErrorIs(c, view.Await(c.Context(), "c", c.put("c", 1)), table.ErrViewTooLarge)
		require.ErrorContains(c, view.Err(), "raise MaxBytes")
		_, err := view.Get("a")
		require.ErrorIs(c, err, table.ErrViewTooLarge)
		for _, err = range view.All() {
			break
		}
		require.ErrorIs(c, err, table.ErrViewTooLarge)

		_, err = table.OpenView[int](c.Context(), c.conn, "counters", cfg)
		require.ErrorIs(c, err, table.ErrViewTooLarge)
		_, err = table.Project(c.Context(), c.conn, "counters", table.ViewConfig{}, table.Projection[int, int]{Apply: addUp, Size: func(int) int { return 1 << 30 }})
		require.ErrorIs(c, err, table.ErrViewTooLarge)
	})
}

func TestAViewNamesWhatItCannotRead(t *testing.T) {
	withCounters(t, func(c counters) {
		_, err := table.OpenView[int](c.Context(), c.conn, "typo", table.ViewConfig{})
		require.ErrorIs(c, err, rillog.ErrUnknownTopicOrPartition)
		_, err = table.OpenView[int](c.Context(), c.conn, "counters", table.ViewConfig{MaxBytes: -1})
		require.ErrorIs(c, err, rillog.ErrInvalidConfig)

		broken := errors.New("broken")
		failing := c.project(table.ViewConfig{}, table.Projection[int, int]{Apply: func(int, table.Entry[int]) (int, error) { return 0, broken }})
		working := c.project(table.ViewConfig{}, table.Projection[int, int]{Apply: addUp})
		version := c.put("a", 1)
		err = failing.Await(c.Context(), "a", version)
		require.ErrorIs(c, err, broken)
		require.ErrorContains(c, err, fmt.Sprintf(`key "a", version %d`, version))
		_, err = table.OpenView[string](c.Context(), c.conn, "counters", table.ViewConfig{})
		require.ErrorIs(c, err, rillog.ErrInvalidRecord)

		require.NoError(c, admin.New(c.conn).DeleteTopic(c.Context(), "counters"))
		require.ErrorIs(c, working.Await(c.Context(), "a", version+1), rillog.ErrUnknownTopicOrPartition)
	})
}

func TestAViewFollowsOnePartitionWhileAnotherHasNoLeader(t *testing.T) {
	t.Parallel()
	brokertest.Run(t, brokertest.Config{Brokers: 2}, func(t *testing.T, cluster *brokertest.Cluster) {
		conn := cluster.Conn()
		numbers, err := table.Open[int](t.Context(), conn, "counters", table.Config{Partitions: 2, ReplicationFactor: 1})
		require.NoError(t, err)
		defer func() { assert.NoError(t, numbers.Close(t.Context())) }()
		c := counters{t, numbers, conn}
		view := c.project(table.ViewConfig{}, table.Projection[int, int]{Apply: addUp})
		c.put("a", 1)
		cluster.Kill(cluster.Leader("counters", 1-producer.PartitionForKey([]byte("a"), 2)))
		require.NoError(t, view.Await(t.Context(), "a", c.put("a", make([]int, 4096)...)))
	})
}

func TestAProjectionRefusesATableThatDropsEvents(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		openTable[int](t, c.Conn(), table.Config{LatestOnly: true})
		_, err := table.Project(t.Context(), c.Conn(), accounts, table.ViewConfig{}, table.Projection[int, int]{Apply: addUp})
		require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		require.ErrorContains(t, err, "needs every event")
	})
}
