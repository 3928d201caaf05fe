package integration_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

// cluster has the topic "t", of one partition on the brokers a, b and c. The first leader is a.
type cluster struct {
	*brokertest.Cluster
	t       *testing.T
	admin   *admin.Client
	a, b, c int32
}

// withCluster runs on both backends. The controller holds no replica, and Raft outlasts the loss of two brokers.
func withCluster(t *testing.T, settings map[string]string, test func(*testing.T, *cluster)) {
	brokertest.Each(t, brokertest.Config{Brokers: 5}, func(t *testing.T, bc *brokertest.Cluster) {
		ids := bc.Others(bc.Controller())
		c := &cluster{Cluster: bc, t: t, admin: admin.New(bc.Conn()), a: ids[0], b: ids[1], c: ids[2]}
		c.CreateTopic(admin.Topic{Name: "t", Assignment: [][]int32{ids[:3]}, Settings: settings})
		test(t, c)
	})
}

func (c *cluster) on(id int32) *partition.Partition {
	c.t.Helper()
	p, err := c.Broker(id).Partition("t", 0)
	require.NoError(c.t, err)
	return p
}

func (c *cluster) append(values ...string) {
	c.t.Helper()
	c.Settle()
	_, err := c.on(c.Leader("t", 0)).Append(c.t.Context(), entries(values...)...)
	require.NoError(c.t, err)
}

// elect makes a replica that is in sync the leader.
func (c *cluster) elect(id int32) {
	c.t.Helper()
	c.Settle()
	others := slices.DeleteFunc([]int32{c.a, c.b, c.c}, func(other int32) bool { return other == id })
	require.NoError(c.t, c.admin.Reassign(c.t.Context(), []admin.Assignment{{Topic: "t", Replicas: append([]int32{id}, others...)}}))
	_, err := c.admin.ElectAllLeaders(c.t.Context(), admin.Preferred)
	require.NoError(c.t, err)
	c.Settle()
	require.Equal(c.t, id, c.Leader("t", 0))
}

func (c *cluster) hasSetAside(id int32) bool {
	return slices.ContainsFunc(c.Files(id), func(name string) bool { return strings.Contains(name, ".aside/") })
}

func entries(values ...string) (es []log.Entry) {
	for _, v := range values {
		es = append(es, log.Entry{Value: []byte(v)})
	}
	return es
}

func readAll(ctx context.Context, p *partition.Partition, from int64) (values []string, _ error) {
	for e, err := range p.Read(ctx, from) {
		if err != nil {
			return values, err
		}
		values = append(values, string(e.Value))
	}
	return values, nil
}

// recorder keeps what a sequence yields in the background.
type recorder[T any] struct {
	c     *cluster
	mu    sync.Mutex
	items []T
	err   error
}

func record[T any](c *cluster, seq iter.Seq2[T, error]) *recorder[T] {
	r := &recorder[T]{c: c}
	go func() {
		for item, err := range seq {
			r.mu.Lock()
			if r.err = err; err == nil {
				r.items = append(r.items, item)
			}
			r.mu.Unlock()
		}
	}()
	synctest.Wait()
	return r
}

func (c *cluster) follow(id int32, from int64) *recorder[string] {
	seq := c.on(id).Follow(c.t.Context(), from)
	return record(c, func(yield func(string, error) bool) {
		seq(func(e log.Entry, err error) bool { return yield(string(e.Value), err) })
	})
}

func (r *recorder[T]) state() ([]T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items), r.err
}

// await waits for n items, and requires that the sequence goes on.
func (r *recorder[T]) await(n int) []T {
	r.c.t.Helper()
	r.c.Await(fmt.Sprint(n, " items"), func() bool { items, err := r.state(); return len(items) >= n || err != nil })
	items, err := r.state()
	require.NoError(r.c.t, err)
	return items
}

func (r *recorder[T]) awaitEnd() ([]T, error) {
	r.c.t.Helper()
	r.c.Await("the sequence to end", func() bool { _, err := r.state(); return err != nil })
	return r.state()
}
