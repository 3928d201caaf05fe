//go:build linux

package zookeeper

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/zookeeper"
)

// rig is one coordinator behind a proxy, and an operator with a direct line.
type rig struct {
	*proxy
	t        *testing.T
	ctx      context.Context
	cfg      zookeeper.Config
	operator *zk.Conn
	session  coordinator.Session
	term     coordinator.Term
}

type silence struct{}

func (silence) Printf(string, ...any) {}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{proxy: newProxy(t), t: t, ctx: testContext(t)}
	r.cfg = zookeeper.Config{Servers: []string{r.addr()}, Chroot: newChroot(), SessionTimeout: 6 * time.Second}
	var err error
	r.operator, _, err = zk.Connect([]string{shared.Address()}, testTimeout, zk.WithLogger(silence{}))
	require.NoError(t, err)
	t.Cleanup(r.operator.Close)
	return r
}

func (r *rig) open() *zookeeper.Coordinator {
	r.t.Helper()
	c, err := zookeeper.Open(r.ctx, r.cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, c.Close(context.WithoutCancel(r.ctx))) })
	return c
}

func (r *rig) lead(c coordinator.Coordinator) coordinator.Update {
	r.t.Helper()
	var err error
	r.session, err = c.Join(r.ctx, coordinator.Member{ID: 1, Directory: "d"})
	require.NoError(r.t, err)
	u := r.until(func(u coordinator.Update) bool { return u.Elected != nil })
	r.term = u.Elected
	return u
}

func (r *rig) until(wanted func(coordinator.Update) bool) (u coordinator.Update) {
	r.t.Helper()
	var err error
	for u, err = range r.session.Updates(r.ctx) {
		if err != nil || wanted(u) {
			break
		}
	}
	require.NoError(r.t, err)
	return u
}

func (r *rig) entries() []coordinator.Entry {
	r.t.Helper()
	return r.until(func(u coordinator.Update) bool { return len(u.Entries) > 0 }).Entries
}

func (r *rig) end() (end error) {
	for _, end = range r.session.Updates(r.ctx) {
	}
	return end
}

func (r *rig) put(key, value string, version int64) error {
	return r.term.Commit(r.ctx, []coordinator.Change{{Key: key, Value: []byte(value), Version: version}})
}

func entry(key, value string, version int64) []coordinator.Entry {
	return []coordinator.Entry{{Key: key, Value: []byte(value), Version: version}}
}

func TestLostMessagesAreSettledExactlyOnce(t *testing.T) {
	for _, l := range []loss{{opMulti, true, 1}, {opMulti, false, 1}, {opMulti, true, 3}, {opGetData, true, 1}} {
		t.Run(fmt.Sprintf("%+v", l), func(t *testing.T) {
			r := newRig(t)
			r.cfg.SessionTimeout = shortSession
			c := r.open()
			losing := func(step func()) {
				r.lose(l)
				step()
				require.Zero(t, r.lossesLeft())
			}
			losing(func() { r.lead(c) })
			assert.EqualValues(t, 1, r.term.Epoch())
			losing(func() { require.NoError(t, r.put("/k", "1", 0)) })
			losing(func() { require.NoError(t, r.put("/k", "2", coordinator.AnyVersion)) })
			losing(func() { require.ErrorIs(t, r.put("/k", "3", 1), coordinator.ErrConflict) })
			losing(func() {
				require.NoError(t, r.term.Resign(r.ctx))
				u := r.until(func(u coordinator.Update) bool { return u.Elected != nil })
				assert.EqualValues(t, 2, u.Elected.Epoch())
				assert.Equal(t, entry("/k", "2", 2), u.Entries)
			})
		})
	}
}

func TestCommitThatNeverGetsAReplyEndsTheSession(t *testing.T) {
	r := newRig(t)
	c := r.open()
	r.lead(c)
	r.lose(loss{opMulti, true, 5})
	require.ErrorIs(t, r.put("/k", "v", 0), rillog.ErrOutcomeUnknown)
	require.ErrorIs(t, r.end(), coordinator.ErrSessionExpired)
	assert.Equal(t, entry("/k", "v", 1), r.lead(c).Entries)
}

func TestSessionAndWatchesSurviveAShortBreak(t *testing.T) {
	r := newRig(t)
	r.cfg.Servers = append(r.cfg.Servers, r.addr())
	r.lead(r.open())
	require.NoError(t, r.put("/admin/k", "1", 0))
	r.entries()
	for version := range int32(3) {
		r.isolate()
		_, err := r.operator.Set(r.cfg.Chroot+"/admin/k", []byte("missed"), version)
		require.NoError(t, err)
		r.heal()
		assert.Equal(t, entry("/admin/k", "missed", int64(version)+2), r.entries())
	}
	assert.NoError(t, r.put("/admin/k", "", 4))
}

func TestBurstOfOutsideWritesIsHeardInFull(t *testing.T) {
	r := newRig(t)
	r.lead(r.open())
	const count = 50
	for i := range count {
		require.NoError(t, r.put(fmt.Sprint("/admin/", i), "1", 0))
	}
	r.entries()
	for i := range count {
		require.NoError(t, r.operator.Delete(fmt.Sprint(r.cfg.Chroot, "/admin/", i), 0))
	}
	removed := map[string]int64{}
	for len(removed) < count {
		for _, e := range r.entries() {
			removed[e.Key] = e.Version
			assert.Zero(t, e.Version)
		}
	}
}

func TestCutOffSessionEndsByItsOwnClock(t *testing.T) {
	r := newRig(t)
	r.cfg.SessionTimeout = shortSession
	c := r.open()
	r.lead(c)
	before, stale := r.session.Epoch(), r.term
	r.isolate()
	end := r.end()
	require.ErrorIs(t, end, coordinator.ErrSessionExpired)
	require.ErrorIs(t, end, rillog.ErrNetwork)

	r.heal()
	require.ErrorIs(t, stale.Commit(r.ctx, nil), coordinator.ErrFenced)
	r.lead(c)
	assert.Greater(t, r.session.Epoch(), before)
	assert.EqualValues(t, 2, r.term.Epoch())
}

// longKeys gives the most changes, which fit one of ZooKeeper's requests only without their parents.
func longKeys(value string, version int64) (changes []coordinator.Change) {
	for i := range coordinator.MaxChanges {
		changes = append(changes, coordinator.Change{Key: fmt.Sprint("/", strings.Repeat("t", 600), "/", i, "/state"), Value: []byte(value), Version: version})
	}
	return changes
}

func TestParentNodesDoNotCountTowardsTheLimitsOfACommit(t *testing.T) {
	r := newRig(t)
	r.lead(r.open())
	require.NoError(t, r.term.Commit(r.ctx, longKeys("v", 0)))
	require.Len(t, r.entries(), coordinator.MaxChanges)
	require.NoError(t, r.term.Commit(r.ctx, longKeys("", 1)))
	left, _, err := r.operator.Children(r.cfg.Chroot)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"brokers", "controller", "controller_epoch", "zookeeper"}, left)
}

func TestCommitTooLargeWithItsChrootIsRefused(t *testing.T) {
	r := newRig(t)
	r.cfg.Chroot += strings.Repeat("c", 500)
	r.lead(r.open())
	require.ErrorIs(t, r.term.Commit(r.ctx, longKeys("v", 0)), coordinator.ErrTooLarge)
	assert.NoError(t, r.term.Commit(r.ctx, longKeys("v", 0)[:10]))
}

func TestWrongPasswordIsAnErrorAtStart(t *testing.T) {
	r := newRig(t)
	r.cfg.User, r.cfg.Password = "rillog", "secret"
	r.lead(r.open())
	_, _, err := r.operator.Get(r.cfg.Chroot + "/controller")
	require.ErrorIs(t, err, zk.ErrNoAuth)
	for user, password := range map[string]rillog.Secret{"rillog": "mistyped", "": ""} {
		r.cfg.User, r.cfg.Password = user, password
		_, err := zookeeper.Open(r.ctx, r.cfg)
		require.ErrorIs(t, err, rillog.ErrAuthenticationFailed)
		assert.NotContains(t, err.Error(), "mistyped")
	}
	// The credentials go with the session to its next connection.
	r.heal()
	assert.NoError(t, r.put("/k", "v", 0))
}

func TestARootThatIsSharedWithClosedNodesIsAnErrorAtStart(t *testing.T) {
	r := newRig(t)
	root := r.cfg.Chroot
	r.cfg.Chroot, r.cfg.User, r.cfg.Password = root+"/neighbour", "neighbour", "secret"
	_, err := zookeeper.Members(r.ctx, r.cfg)
	require.NoError(t, err)
	created, _, err := r.operator.Exists(root)
	require.NoError(t, err)
	require.False(t, created, "looking for members wrote to ZooKeeper")

	open := r.cfg
	open.Chroot, open.User, open.Password = root, "", ""
	first, err := zookeeper.Open(r.ctx, open)
	require.NoError(t, err)
	require.NoError(t, first.Close(r.ctx))
	r.open()
	_, err = zookeeper.Open(r.ctx, open)
	require.ErrorIs(t, err, rillog.ErrAuthenticationFailed)
	assert.ErrorContains(t, err, "chroot of its own")
}

// logLines passes on what is logged, while there is room.
type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	select {
	case l <- string(p):
	default:
	}
	return len(p), nil
}

func TestRefusalAfterStartIsRetried(t *testing.T) {
	r := newRig(t)
	logged := make(logLines, 1)
	r.cfg.User, r.cfg.Password, r.cfg.Logger = "rillog", "secret", slog.New(slog.NewTextHandler(logged, nil))
	c := r.open()
	require.NoError(t, r.operator.AddAuth("digest", []byte("rillog:secret")))
	allow := func(perms int32) {
		_, err := r.operator.SetACL(r.cfg.Chroot, zk.AuthACL(perms), -1)
		require.NoError(t, err)
	}
	allow(zk.PermAdmin)
	joined := make(chan error, 1)
	go func() {
		_, err := c.Join(r.ctx, coordinator.Member{ID: 1})
		joined <- err
	}()
	select {
	case line := <-logged:
		assert.Contains(t, line, "not authorized")
	case err := <-joined:
		t.Fatalf("Join returned %v while it was refused", err)
	}
	allow(zk.PermAll)
	assert.NoError(t, <-joined)
}
