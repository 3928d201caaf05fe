package watcher

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestKeysBehaveAsAFlatMap(t *testing.T) {
	keys := []string{"/a", "/a/b", "/a/b/c", "/a/b/d", "/a-b", "/a/e", "/brokers", "/brokers/topics/t"}
	inCluster(t, func(t *testing.T, c *cluster) {
		rng := rand.New(rand.NewPCG(1, 2))
		b := c.join(member(1))
		model := map[string]coordinator.Entry{}
		for step := range 1500 {
			var changes []coordinator.Change
			for _, i := range rng.Perm(len(keys))[:1+rng.IntN(4)] {
				changes = append(changes, change(keys[i], strings.Repeat(fmt.Sprint(step), rng.IntN(2)), model[keys[i]].Version))
			}
			switch last := &changes[len(changes)-1]; rng.IntN(10) {
			case 0:
				last.Version++
				require.ErrorIs(t, b.commit(changes...), coordinator.ErrConflict)
				continue
			case 1:
				last.Version = coordinator.AnyVersion
			case 2:
				require.NoError(t, b.leading.Resign(t.Context()))
				b.catchUp()
			}
			require.NoError(t, b.commit(changes...))
			for _, ch := range changes {
				if model[ch.Key] = entry(ch.Key, string(ch.Value), model[ch.Key].Version+1); len(ch.Value) == 0 {
					delete(model, ch.Key)
				}
			}
			if rng.IntN(3) == 0 {
				b.catchUp()
				require.Equal(t, model, b.keys, "step %d", step)
			}
		}

		for _, key := range keys {
			require.NoError(t, b.commit(change(key, "", coordinator.AnyVersion)))
		}
		left, err := c.operator.Children(t.Context(), "/", false)
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{"brokers", "controller", "controller_epoch"}, left, "removed keys leave no nodes")
	})
}

func TestBadCommitIsRefusedWhole(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		b := c.join(member(1))
		for _, key := range []string{
			"", "/", "a", "/a/", "/a//b", "/a/../b", "/a\x00", "/\xff", strings.Repeat("/a", 33), "/good",
			"/controller", "/controller_epoch/x", "/brokers/ids", "/brokers/ids/2", "/zookeeper/quota", "/a/#origin",
		} {
			require.ErrorIs(t, b.commit(change("/good", "v", 0), change(key, "v", 0)), rillog.ErrInvalidRequest, "%q", key)
		}
		require.ErrorIs(t, b.commit(change("/k", strings.Repeat("x", coordinator.MaxCommitBytes-1), 0)), coordinator.ErrTooLarge)
		require.ErrorIs(t, b.commit(make([]coordinator.Change, coordinator.MaxChanges+1)...), coordinator.ErrTooLarge)
		assert.Empty(t, b.catchUp())
		assert.NoError(t, b.commit(change("/k", strings.Repeat("x", coordinator.MaxCommitBytes-2), 0)))
	})
}

func TestControllerIsSentOutsideWrites(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		b := c.join(member(1))
		c.writeDirectly(znode.Op{Kind: znode.Create, Path: "/admin"}, znode.Op{Kind: znode.Create, Path: "/admin/x", Data: []byte("1")})
		assert.Equal(t, []coordinator.Update{{Entries: []coordinator.Entry{entry("/admin/x", "1", 1)}}}, b.catchUp())
		c.writeDirectly(znode.Op{Kind: znode.Set, Path: "/admin/x", Data: []byte("2")})
		require.ErrorIs(t, b.commit(change("/admin/x", "", 1)), coordinator.ErrConflict)
		assert.Equal(t, []coordinator.Update{{Entries: []coordinator.Entry{entry("/admin/x", "2", 2)}}}, b.catchUp())
	})
}

func TestAnEmptyNodeIsAKeyOnlyAsARequestToDeleteATopic(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		const request = deletionsPath + "/orders"
		b := c.join(member(1))
		c.writeDirectly(znode.Op{Kind: znode.Create, Path: "/admin"}, znode.Op{Kind: znode.Create, Path: deletionsPath})
		for _, order := range []string{"", "order"} {
			c.writeDirectly(znode.Op{Kind: znode.Create, Path: request}, znode.Op{Kind: znode.Create, Path: deletionsPath + "/parent" + order},
				znode.Op{Kind: znode.Create, Path: deletionsPath + "/parent" + order + "/child"})
			assert.Equal(t, []coordinator.Update{{Entries: []coordinator.Entry{entry(request, "{}", 1)}}}, b.catchUp())
			require.NoError(t, b.commit(change(request, order, 1)))
			if order != "" {
				require.NoError(t, b.commit(change(request, "", 2)))
			}
			b.catchUp()
			assert.Zero(t, b.keys[request].Version)
		}
	})
}

func TestNextTermLearnsAnUnknownOutcome(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		b := c.join(member(1))
		release := make(chan struct{})
		c.disk.Intercept(func(simdisk.Op) error { <-release; return nil })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, b.leading.Commit(ctx, []coordinator.Change{change("/k", "v", 0)}), rillog.ErrOutcomeUnknown)

		close(release)
		require.NoError(t, b.leading.Resign(t.Context()))
		b.catchUp()
		assert.EqualValues(t, 2, b.leading.Epoch())
		assert.Equal(t, entry("/k", "v", 1), b.keys["/k"])
	})
}

// interrupting cancels a context when a path is read.
type interrupting struct {
	znode.Session
	path   string
	cancel context.CancelFunc
}

func (i interrupting) Get(ctx context.Context, path string, watch bool) ([]byte, znode.Stat, error) {
	if path == i.path {
		i.cancel()
	}
	return i.Session.Get(ctx, path, watch)
}

func TestCancelledReaderMissesNothing(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		b := c.join(member(1))
		require.NoError(t, b.commit(change("/a", "1", 0), change("/a/b", "2", 0)))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		b.view.conn = interrupting{b.conn, "/a/b", cancel}
		_, err := b.next(ctx)
		require.ErrorIs(t, err, context.Canceled)

		b.catchUp()
		assert.Equal(t, map[string]coordinator.Entry{"/a": entry("/a", "1", 1), "/a/b": entry("/a/b", "2", 1)}, b.keys)
		assert.EqualValues(t, 1, b.leading.Epoch())
	})
}
