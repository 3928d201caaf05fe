package watch_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// shared is a tree with a controller on one handle, and a user on another.
type shared struct {
	t            *testing.T
	disk         *simdisk.Disk
	broker, user *watch.Coordinator
	term         coordinator.Term
	news         chan string
}

func inShared(t *testing.T, test func(*testing.T, *shared)) {
	synctest.Test(t, func(t *testing.T) {
		s := &shared{t: t, disk: simdisk.New(1), news: make(chan string, 100)}
		c, _, first := lead(t.Context(), t, s.disk, "/meta")
		s.broker, s.term = c.(*watch.Coordinator), first.Elected
		var err error
		s.user, err = s.broker.Share()
		require.NoError(t, err)
		defer func() {
			assert.NoError(t, s.broker.Close(t.Context()))
			assert.NoError(t, s.user.Close(t.Context()))
		}()
		test(t, s)
	})
}

func (s *shared) put(key, value string) {
	s.t.Helper()
	require.NoError(s.t, s.term.Commit(s.t.Context(), []coordinator.Change{{Key: key, Value: []byte(value), Version: coordinator.AnyVersion}}))
}

// watch reports what the handlers of path hear, once the gate is open.
func (s *shared) watch(ctx context.Context, path string, gate func()) {
	say := func(format string, args ...any) { s.news <- fmt.Sprintf(format, args...); gate() }
	go func() {
		err := s.user.Watch(ctx, watch.Handlers{
			Nodes: map[string]watch.NodeHandler{path: {
				Created:     func(data []byte, _ watch.Stat) { say("created %s", data) },
				DataChanged: func(data []byte, stat watch.Stat) { say("changed %s v%d", data, stat.Version) },
				Deleted:     func() { say("deleted") },
			}},
			Children: map[string]func([]string){path: func(names []string) { say("children %v", names) }},
			Session:  func(state watch.SessionState) { say("%s", state) },
		})
		s.news <- err.Error()
	}()
}

func (s *shared) wantEvents(want ...string) {
	s.t.Helper()
	synctest.Wait()
	var got []string
	for len(s.news) > 0 {
		got = append(got, <-s.news)
	}
	assert.Equal(s.t, want, got)
}

func TestUserReadsDataStatAndChildren(t *testing.T) {
	inShared(t, func(t *testing.T, s *shared) {
		ctx, created := t.Context(), time.Now().UnixMilli()
		s.put("/a", "1")
		time.Sleep(time.Second)
		s.put("/a", "22")
		s.put("/a/b", "3")
		for range 2 {
			data, stat, err := s.user.Get(ctx, "/a")
			require.NoError(t, err)
			assert.Equal(t, "22", string(data))
			assert.Equal(t, watch.Stat{
				Czxid: 2, Mzxid: 3, Pzxid: 4, Ctime: created, Mtime: created + 1000, Version: 1, Cversion: 1, DataLength: 2, NumChildren: 1,
			}, stat)
			clear(data)
		}
		_, stat, err := s.user.Get(ctx, "/controller")
		require.NoError(t, err)
		assert.NotZero(t, stat.EphemeralOwner)
		names, err := s.user.Children(ctx, "/")
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "brokers", "controller", "controller_epoch"}, names)

		_, _, err = s.user.Get(ctx, "/missing")
		require.ErrorIs(t, err, watch.ErrNoNode)
		_, err = s.user.Children(ctx, "a/")
		require.ErrorIs(t, err, rillog.ErrInvalidRequest)
		assert.ErrorIs(t, s.user.Watch(ctx, watch.Handlers{Nodes: map[string]watch.NodeHandler{"": {}}}), rillog.ErrInvalidRequest)
	})
}

func TestEventsGoToTheHandlersOfTheirPathAndType(t *testing.T) {
	inShared(t, func(t *testing.T, s *shared) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s.watch(ctx, "/a", func() {})
		s.wantEvents("connected", "children []")
		s.put("/a", "1")
		s.wantEvents("created 1", "children []")
		s.put("/a", "2")
		s.wantEvents("changed 2 v1")
		s.put("/a/b", "1")
		s.wantEvents("children [b]")
		s.put("/a/b", "2")
		s.put("/other", "1")
		s.wantEvents()
		s.put("/a/b", "")
		s.wantEvents("children []")
		s.put("/a", "")
		s.wantEvents("deleted", "children []")
		cancel()
		s.wantEvents(context.Canceled.Error())
	})
}

func TestSlowHandlerDelaysNoWriterAndGetsTheLatestState(t *testing.T) {
	inShared(t, func(t *testing.T, s *shared) {
		s.put("/a", "old")
		gate := make(chan struct{})
		s.watch(t.Context(), "/a", func() { <-gate })
		gate <- struct{}{}
		s.wantEvents("connected", "created old")
		for _, value := range []string{"skipped", "", "skipped", "new"} {
			s.put("/a", value)
		}
		close(gate)
		s.wantEvents("children []", "deleted", "created new", "children []")
	})
}

func TestWatchOutlivesItsSessionButNotItsHandle(t *testing.T) {
	inShared(t, func(t *testing.T, s *shared) {
		s.watch(t.Context(), "/brokers/ids", func() {})
		s.wantEvents("connected", "created ", "children [1]")
		s.user.Expire()
		s.wantEvents("expired", "connected")
		s.put("/k", "the other handle's session goes on")
		s.broker.Expire()
		s.wantEvents("children []")
		require.NoError(t, s.user.Close(t.Context()))
		s.wantEvents(rillog.ErrClosed.Error())
	})
}

func TestAbsentHandlersAreSkipped(t *testing.T) {
	inShared(t, func(t *testing.T, s *shared) {
		ended := make(chan error)
		go func() {
			ended <- s.user.Watch(t.Context(), watch.Handlers{Nodes: map[string]watch.NodeHandler{"/a": {}}, Children: map[string]func([]string){"/": nil}})
		}()
		for _, value := range []string{"1", "2", ""} {
			s.put("/a", value)
			synctest.Wait()
		}
		require.NoError(t, s.user.Close(t.Context()))
		assert.ErrorIs(t, <-ended, rillog.ErrClosed)
	})
}

func TestTreeClosesWithItsLastHandle(t *testing.T) {
	inShared(t, func(t *testing.T, s *shared) {
		for range 2 {
			require.NoError(t, s.broker.Close(t.Context()))
		}
		_, err := s.broker.Share()
		require.ErrorIs(t, err, rillog.ErrClosed)
		_, _, err = s.broker.Get(t.Context(), "/")
		require.ErrorIs(t, err, rillog.ErrClosed)

		_, err = s.user.Join(t.Context(), coordinator.Member{ID: 2})
		require.NoError(t, err)
		require.NoError(t, s.user.Close(t.Context()))
		assert.Zero(t, s.disk.OpenFiles())
	})
}
