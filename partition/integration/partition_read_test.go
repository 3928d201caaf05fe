package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/producer"
)

func TestAFollowerReadsOnlyWhatIsCommitted(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		c.append("a", "b")
		c.Settle()
		c.Cut(c.a, c.c)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := c.on(c.a).Append(ctx, entries("c")...)
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.EqualValues(t, 3, c.on(c.b).Offsets().End)

		got, err := readAll(t.Context(), c.on(c.b), 1)
		require.NoError(t, err)
		require.Equal(t, []string{"b"}, got)
		_, err = readAll(t.Context(), c.on(c.c), 3)
		require.ErrorIs(t, err, rillog.ErrOffsetNotAvailable)

		ahead := c.follow(c.c, 3)
		c.Heal()
		c.append("d")
		require.Equal(t, []string{"d"}, ahead.await(1))
	})
}

func TestFollowWaitsForATransactionAndSkipsAnAbortedOne(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		ctx, seen := t.Context(), c.follow(c.b, 0)
		p, err := producer.New(c.Conn(), producer.Config{TransactionalID: "x"})
		require.NoError(t, err)
		defer func() { require.NoError(t, p.Close(ctx)) }()
		err = p.Begin(ctx)
		require.NoError(t, err)
		_, err = p.Send(ctx, rillog.Record{Topic: "t", Value: []byte("aborted")})
		require.NoError(t, err)
		c.append("plain")
		c.Settle()
		require.Empty(t, seen.await(0))
		require.NoError(t, p.Abort(ctx))
		require.Equal(t, []string{"plain"}, seen.await(1))
	})
}

func TestFollowOutlastsLeadersAndEndsWithItsBroker(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		seen := c.follow(c.c, 0)
		c.append("a")
		c.Kill(c.a)
		c.append("b")
		c.Restart(c.a)
		c.elect(c.b)
		c.PowerOff(c.b)
		c.append("c")
		c.Restart(c.b)
		c.elect(c.c)
		c.append("d")
		seen.await(4)
		c.Stop(c.c)
		got, err := seen.awaitEnd()
		require.Equal(t, []string{"a", "b", "c", "d"}, got)
		require.ErrorIs(t, err, rillog.ErrClosed)
	})
}

func TestFollowEndsWithItsContextOrAtAnOffsetThatIsNotThere(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		c.append("a", "b")
		_, err := c.admin.DeleteRecords(t.Context(), "t", 0, 1)
		require.NoError(t, err)
		for _, from := range []int64{-1, 0, 3} {
			_, err := c.follow(c.a, from).awaitEnd()
			require.ErrorIs(t, err, rillog.ErrOffsetOutOfRange)
		}
		ctx, cancel := context.WithCancel(t.Context())
		seen := record(c, c.on(c.a).Follow(ctx, 1))
		seen.await(1)
		cancel()
		_, err = seen.awaitEnd()
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestFollowReportsRecordsThatAnUncleanElectionGaveUp(t *testing.T) {
	settings := map[string]string{"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
	withCluster(t, settings, func(t *testing.T, c *cluster) {
		c.append("kept")
		c.Stop(c.b, c.c)
		c.append("lost")
		seen := c.follow(c.a, 0)
		seen.await(2)
		c.Isolate(c.a)
		c.Restart(c.b, c.c)
		c.Await("another leader", func() bool {
			p, err := c.Broker(c.b).Partition("t", 0)
			return err == nil && (p.Leader() == c.b || p.Leader() == c.c)
		})
		c.append("other", "more")
		c.Heal()
		got, err := seen.awaitEnd()
		require.Equal(t, []string{"kept", "lost"}, got)
		require.Equal(t, &rillog.TruncationError{Topic: "t", Offset: 1}, err)
	})
}

func TestAPartitionOutlastsTheReplacementOfItsDamagedReplica(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		c.append("a")
		c.append("b")
		c.Stop(c.a)
		c.Damage(c.a, "t", 0)
		c.Restart(c.a)
		c.elect(c.a)
		p := c.on(c.a)
		terms := record(c, p.Leadership(t.Context()))
		require.Equal(t, []string{"a", "b"}, c.follow(c.a, 0).await(2))
		require.True(t, c.hasSetAside(c.a))
		require.Equal(t, []bool{true, false}, leading(terms.await(2)))

		c.elect(c.a)
		require.Equal(t, []bool{true, false, true}, leading(terms.await(3)))
		_, err := p.Append(t.Context(), entries("c")...)
		require.NoError(t, err)
		got, err := readAll(t.Context(), p, 0)
		require.NoError(t, err)
		require.Equal(t, []string{"a", "b", "c"}, got)
	})
}

func TestAPartitionEndsWhenItsReplicaLeaves(t *testing.T) {
	for name, remove := range map[string]func(*cluster){
		"moved": func(c *cluster) {
			require.NoError(c.t, c.admin.Reassign(c.t.Context(), []admin.Assignment{{Topic: "t", Replicas: []int32{c.b, c.c}}}))
		},
		"deleted and created again": func(c *cluster) {
			require.NoError(c.t, c.admin.DeleteTopic(c.t.Context(), "t"))
			c.Settle()
			c.CreateTopic(admin.Topic{Name: "t", Assignment: [][]int32{{c.a}}})
			c.append("of the next topic")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, nil, func(t *testing.T, c *cluster) {
				p := c.on(c.a)
				seen, terms := c.follow(c.a, 0), record(c, p.Leadership(t.Context()))
				remove(c)
				got, err := seen.awaitEnd()
				require.ErrorIs(t, err, partition.ErrRemoved)
				require.Empty(t, got)
				changes, err := terms.awaitEnd()
				require.ErrorIs(t, err, partition.ErrRemoved)
				require.False(t, changes[len(changes)-1].Leading)
				_, err = p.Append(t.Context(), entries("x")...)
				require.ErrorIs(t, err, partition.ErrRemoved)
				_, err = readAll(t.Context(), p, 0)
				require.ErrorIs(t, err, partition.ErrRemoved)
			})
		})
	}
}
