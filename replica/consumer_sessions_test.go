package replica

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/partition"
)

// sessionClient is the consumer's end of one fetch session on topic t.
type sessionClient struct {
	t        *testing.T
	sessions *FetchSessions
	next     SessionRequest
	set      FetchSet
}

func withSessions(t *testing.T, slots, partitions int, test func(t *testing.T, m *Manager, roles []partition.Role, client func() *sessionClient)) {
	synctest.Test(t, func(t *testing.T) {
		m := start(t.Context(), t, simdisk.New(1))
		var roles []partition.Role
		for i := range int32(partitions) {
			roles = append(roles, role(t, 1, i, nil))
		}
		assign(t, m, roles...)
		sessions := NewFetchSessions(m, slots)
		defer func() { require.NoError(t, sessions.Close(t.Context())) }()
		test(t, m, roles, func() *sessionClient {
			return &sessionClient{t: t, sessions: sessions, set: FetchSet{MinBytes: 1, MaxBytes: 1 << 20, MaxWait: time.Second}}
		})
	})
}

func partAt(index int32, offset int64) FetchPart {
	return FetchPart{TopicPartition: rillog.TopicPartition{Topic: "t", Partition: index}, Offset: offset, MaxBytes: 1 << 20, LeaderEpoch: partition.AnyEpoch}
}

// try spells each part of the reply as PARTITION:BATCHES, or PARTITION:error.
func (c *sessionClient) try(ctx context.Context, parts ...FetchPart) (string, error) {
	set := c.set
	set.Parts = parts
	id, err := c.sessions.Fetch(ctx, c.next, &set)
	if err != nil {
		return "", err
	}
	if c.next.ID, c.next.Forgotten = id, nil; id != 0 {
		c.next.Epoch++
	}
	var told []string
	for _, part := range set.Parts {
		batches := 0
		for range batch.All(part.Batches) {
			batches++
		}
		if part.Err != nil {
			told = append(told, fmt.Sprint(part.Partition, ":error"))
		} else {
			told = append(told, fmt.Sprint(part.Partition, ":", batches))
		}
	}
	return strings.Join(told, " "), nil
}

func (c *sessionClient) want(reply string, parts ...FetchPart) {
	c.t.Helper()
	got, err := c.try(c.t.Context(), parts...)
	require.NoError(c.t, err)
	require.Equal(c.t, reply, got)
}

func (c *sessionClient) wantRefused(kind error, parts ...FetchPart) {
	c.t.Helper()
	_, err := c.try(c.t.Context(), parts...)
	require.ErrorIs(c.t, err, kind)
}

func TestASessionReadsAndNamesOnlyWhatChanged(t *testing.T) {
	withSessions(t, 1, 3, func(t *testing.T, m *Manager, roles []partition.Role, client func() *sessionClient) {
		c, reads := client(), 0
		c.set.Authorize = func(string) error { reads++; return nil }
		c.want("0:0 1:0 2:0", partAt(0, 0), partAt(1, 0), partAt(2, 0))
		reads = 0
		c.want("")
		require.Zero(t, reads)

		began := time.Now()
		time.AfterFunc(time.Millisecond, func() { send(t, m, roles[1]) })
		c.want("1:1")
		require.Equal(t, time.Millisecond, time.Since(began))
		require.Equal(t, 1, reads)
		c.want("1:1") // the client has not moved on
		c.want("", partAt(1, 1))

		send(t, m, roles[0])
		send(t, m, roles[2])
		c.next.Forgotten = []FetchPart{partAt(0, 0)}
		c.want("2:1")
		c.want("0:1", partAt(2, 1), partAt(0, 0))

		p, err := m.Partition(roles[1].TopicPartition)
		require.NoError(t, err)
		_, err = p.Delete(t.Context(), 1)
		require.NoError(t, err)
		c.want("1:0", partAt(0, 1)) // its start has moved
	})
}

func TestASessionFollowsAReplicaThatIsRemovedAndComesBack(t *testing.T) {
	withSessions(t, 1, 2, func(t *testing.T, m *Manager, roles []partition.Role, client func() *sessionClient) {
		c := client()
		c.want("0:0 1:0", partAt(0, 0), partAt(1, 0))
		require.NoError(t, m.Stop(t.Context(), []partition.Stop{{TopicPartition: roles[1].TopicPartition, TopicID: roles[1].TopicID, Delete: true}})[0])
		c.want("1:error")
		c.want("1:error")
		assign(t, m, roles[1])
		c.want("1:0")
		send(t, m, roles[1])
		c.want("1:1")
	})
}

func TestThePartitionsOfASessionTakeTurnsInAFullReply(t *testing.T) {
	withSessions(t, 1, 3, func(t *testing.T, m *Manager, roles []partition.Role, client func() *sessionClient) {
		for range 2 {
			for _, r := range roles {
				send(t, m, r)
			}
		}
		c := client()
		c.set.MaxBytes = 1
		c.want("0:1 1:0 2:0", partAt(0, 0), partAt(1, 0), partAt(2, 0))
		c.want("1:1", partAt(0, 1))
		c.want("2:1", partAt(1, 1))
		c.want("0:1", partAt(2, 1))
	})
}

func TestARightThatIsRevokedOrGrantedHoldsWithinASession(t *testing.T) {
	withSessions(t, 1, 1, func(t *testing.T, m *Manager, roles []partition.Role, client func() *sessionClient) {
		c := client()
		c.want("0:0", partAt(0, 0))
		c.set.Authorize = func(string) error { return rillog.ErrTopicAuthorizationFailed }
		send(t, m, roles[0])
		c.want("0:error")
		c.set.Authorize = nil
		c.want("0:1")
	})
}

func TestASessionServesOnlyItsOwnerAndItsNextEpoch(t *testing.T) {
	withSessions(t, 1, 1, func(t *testing.T, _ *Manager, _ []partition.Role, client func() *sessionClient) {
		c := client()
		c.want("0:0", partAt(0, 0))
		other := *c
		other.next.Principal = "User:bob"
		other.wantRefused(rillog.ErrFetchSessionNotFound)
		other.next.Epoch = noSessionEpoch
		other.want("0:0", partAt(0, 0))
		repeated := *c
		c.want("")
		repeated.wantRefused(rillog.ErrInvalidFetchSessionEpoch)

		old := *c
		c.next.Epoch = newSessionEpoch
		c.want("0:0", partAt(0, 0))
		require.NotZero(t, c.next.ID, "the old session's slot is free")
		old.wantRefused(rillog.ErrFetchSessionNotFound)
	})
}

func TestSessionsAreBoundedAndEndWhenUnused(t *testing.T) {
	withSessions(t, 1, 2, func(t *testing.T, _ *Manager, _ []partition.Role, client func() *sessionClient) {
		small, equal, large := client(), client(), client()
		small.want("0:0", partAt(0, 0))
		equal.want("1:0", partAt(1, 0))
		require.Zero(t, equal.next.ID)

		small.set.MaxWait = time.Hour
		waited := make(chan error)
		go func() { _, err := small.try(t.Context()); waited <- err }()
		synctest.Wait()
		began := time.Now()
		large.want("0:0 1:0", partAt(0, 0), partAt(1, 0))
		require.NoError(t, <-waited)
		require.Equal(t, time.Second, time.Since(began))
		small.wantRefused(rillog.ErrFetchSessionNotFound)

		large.set.MaxWait = 2 * sessionIdleTime
		large.want("")
		large.want("")
		time.Sleep(sessionIdleTime + time.Second)
		large.wantRefused(rillog.ErrFetchSessionNotFound)

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := client().try(ctx, partAt(0, 0))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Empty(t, large.sessions.byID, "its client never learnt the id")
		assert.Equal(t, maxSessionPartitions, large.sessions.room)
	})
}

func TestThePartitionsOfAllSessionsAreBounded(t *testing.T) {
	withSessions(t, 5, 3, func(t *testing.T, _ *Manager, _ []partition.Role, client func() *sessionClient) {
		first, second := client(), client()
		first.sessions.room = 2
		first.want("0:0 1:0", partAt(0, 0), partAt(1, 0))
		second.want("2:0", partAt(2, 0))
		require.Zero(t, second.next.ID)
		first.wantRefused(rillog.ErrFetchSessionNotFound, partAt(2, 0))

		long := partAt(0, 0)
		long.Topic = strings.Repeat("x", 250)
		second.want("0:error", long)
		require.Zero(t, second.next.ID)
		second.want("2:0", partAt(2, 0))
		require.NotZero(t, second.next.ID)
	})
}
