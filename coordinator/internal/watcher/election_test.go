package watcher

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestNodesHoldKafkasJSON(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.join(coordinator.Member{ID: 7, Host: "::1", Port: 9092, Rack: "r", Directory: "d"})
		c.join(member(8))
		assert.JSONEq(t, `{"version":1,"brokerid":7,"timestamp":"1234"}`, c.read("/controller"))
		assert.Equal(t, "1", c.read("/controller_epoch"))
		assert.JSONEq(t, `{"version":5,"host":"::1","port":9092,"jmx_port":-1,"endpoints":["PLAINTEXT://[::1]:9092"],
			"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},"features":{},"timestamp":"1234","rack":"r","directory_id":"d"}`,
			c.read("/brokers/ids/7"))
		assert.JSONEq(t, `{"version":5,"host":null,"port":-1,"jmx_port":-1,"endpoints":[],
			"listener_security_protocol_map":{},"features":{},"timestamp":"1234","directory_id":"dir-8"}`,
			c.read("/brokers/ids/8"))
		c.join(coordinator.Member{ID: 9, Host: "h", Port: 1, Protocol: "SASL_SSL"})
		assert.Contains(t, c.read("/brokers/ids/9"), `"endpoints":["SASL_SSL://h:1"],"listener_security_protocol_map":{"SASL_SSL":"SASL_SSL"}`)
	})
}

func TestOnlyTheControllerIsSentMembers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		first := c.join(member(10))
		listening := coordinator.Member{ID: 2, Host: "h", Port: 1, Rack: "r", Directory: "d"}
		second := c.join(listening)
		third := c.join(member(3))
		require.NoError(t, third.Close(t.Context()))
		c.writeDirectly(znode.Op{Kind: znode.Create, Path: "/brokers/ids/junk", Data: []byte("{")})

		first.catchUp()
		listening.Epoch = second.Epoch()
		assert.Equal(t, []coordinator.Member{listening, first.member}, first.members)
		assert.Empty(t, second.catchUp())
	})
}

func TestQuickBounceShowsAsANewEpoch(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		controller, before := c.join(member(1)), c.join(member(2))
		controller.catchUp()
		require.NoError(t, before.Close(t.Context()))
		after := c.join(member(2))

		controller.catchUp()
		assert.Greater(t, after.Epoch(), before.Epoch())
		assert.Equal(t, after.Epoch(), controller.members[1].Epoch)
	})
}

func TestExpiredControllerIsFencedAndItsSuccessorToldEverything(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		old, next := c.join(member(1)), c.join(member(2))
		require.NoError(t, old.commit(change("/k", "v", 0)))
		c.tree.Expire(old.conn.ID())

		require.ErrorIs(t, old.commit(change("/k", "stale", 1)), coordinator.ErrFenced)
		_, end := old.drain()
		require.ErrorIs(t, end, coordinator.ErrSessionExpired)
		updates := next.catchUp()
		assert.Equal(t, []coordinator.Update{{
			Reset: true, Entries: []coordinator.Entry{entry("/k", "v", 1)}, Members: []coordinator.Member{next.member}, Elected: next.leading,
		}}, updates)
		assert.EqualValues(t, 2, next.leading.Epoch())
	})
}

func TestControllerThatMissedItsDeposalIsFenced(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		old, next := c.join(member(1)), c.join(member(2))
		c.writeDirectly(znode.Op{Kind: znode.Delete, Path: "/controller", Version: znode.AnyVersion})
		require.ErrorIs(t, old.commit(change("/k", "stale", 0)), coordinator.ErrFenced)
		next.catchUp()
		require.NoError(t, next.commit(change("/k", "v", 0)))

		require.ErrorIs(t, old.commit(change("/k", "stale", 0)), coordinator.ErrFenced)
		require.ErrorIs(t, old.commit(change("/k", "stale", 1)), coordinator.ErrFenced)
		require.NoError(t, old.leading.Resign(t.Context()))
		assert.Equal(t, []coordinator.Update{{Deposed: true}}, old.catchUp())
		assert.NoError(t, next.commit(change("/k", "w", 1)))
	})
}

func TestResignedMemberStaysACandidate(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		b := c.join(member(1))
		first := b.leading
		require.NoError(t, first.Resign(t.Context()))
		updates := b.catchUp()
		require.Len(t, updates, 1)
		assert.True(t, updates[0].Deposed)
		assert.EqualValues(t, 2, b.leading.Epoch())
		assert.ErrorIs(t, first.Commit(t.Context(), nil), coordinator.ErrFenced)
	})
}

func TestRacingMembersElectOneControllerPerEpoch(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		const members = 8
		epochs := make(chan int32, members)
		// Each member leads once, raises a key that all before it have raised, and leaves.
		lead := func(id int32) error {
			s, err := c.Join(t.Context(), member(id))
			if err != nil {
				return err
			}
			var u coordinator.Update
			for u, err = range s.Updates(t.Context()) {
				if u.Elected != nil {
					epochs <- u.Elected.Epoch()
					err = u.Elected.Commit(t.Context(), []coordinator.Change{change("/k", "v", int64(u.Elected.Epoch()-1))})
					break
				}
			}
			return errors.Join(err, s.Close(t.Context()))
		}
		results := make(chan error, members)
		for id := range int32(members) {
			go func() { results <- lead(id) }()
		}
		for range members {
			require.NoError(t, <-results)
		}
		require.Len(t, epochs, members)
		for want := range int32(members) {
			assert.Equal(t, want+1, <-epochs)
		}
	})
}

func TestJoinReplacesOnlyItsOwnEarlierSession(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		old := c.join(member(1))
		_, err := c.Join(t.Context(), coordinator.Member{ID: 1, Directory: "another"})
		require.ErrorIs(t, err, coordinator.ErrDuplicateMember)
		require.NoError(t, old.commit(change("/k", "v", 0)))

		next := c.join(member(1))
		assert.Greater(t, next.Epoch(), old.Epoch())
		require.ErrorIs(t, old.commit(change("/k", "stale", 1)), coordinator.ErrFenced)
		_, end := old.drain()
		require.ErrorIs(t, end, coordinator.ErrSessionExpired)
		assert.Empty(t, next.catchUp())
		assert.NoError(t, next.commit(change("/k", "w", 1)))
	})
}

func TestElectionThatCannotBeStoredEndsTheSessionWithTheCause(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		b := c.join(member(1))
		c.disk.Intercept(func(simdisk.Op) error { return syscall.EIO })
		require.NoError(t, b.leading.Resign(t.Context()))
		_, end := b.drain()
		require.ErrorIs(t, end, coordinator.ErrSessionExpired)
		require.ErrorIs(t, end, rillog.ErrStorage)
		_, err := c.Join(t.Context(), member(1))
		assert.ErrorIs(t, err, rillog.ErrStorage)
	})
}

// lossy applies every transaction and loses every reply.
type lossy struct{ znode.Session }

func (l lossy) Multi(ctx context.Context, ops []znode.Op) error {
	_ = l.Session.Multi(ctx, ops)
	return fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, rillog.ErrNetwork)
}

type lossyBackend struct{ znode.Backend }

func (l lossyBackend) Connect(ctx context.Context) (znode.Session, error) {
	s, err := l.Backend.Connect(ctx)
	return lossy{s}, err
}

func TestLostRepliesAreResolvedByReading(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		first := c.join(member(1))
		c.backend = lossyBackend{c.tree}
		b := c.join(member(2))
		require.NoError(t, first.Close(t.Context()))
		b.catchUp()
		assert.EqualValues(t, 2, b.leading.Epoch())
		require.ErrorIs(t, b.commit(change("/k", "v", 0)), rillog.ErrOutcomeUnknown)
		require.ErrorIs(t, b.leading.Resign(t.Context()), coordinator.ErrSessionExpired)
		assert.Equal(t, entry("/k", "v", 1), c.join(member(2)).keys["/k"])
	})
}
