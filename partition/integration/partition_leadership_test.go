package integration_test

import (
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/partition"
)

func leading(changes []partition.Leadership) (states []bool) {
	for _, l := range changes {
		states = append(states, l.Leading)
	}
	return states
}

func TestLeadershipIsLostAndGainedThroughFaults(t *testing.T) {
	for name, fault := range map[string]func(*cluster){
		"stop":      func(c *cluster) { c.Stop(c.a) },
		"kill":      func(c *cluster) { c.Kill(c.a) },
		"power cut": func(c *cluster) { c.PowerOff(c.a) },
		"isolation": func(c *cluster) { c.Isolate(c.a) },
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, nil, func(t *testing.T, c *cluster) {
				epoch, next := c.on(c.a).LeaderEpoch(), c.on(c.b)
				old := record(c, c.on(c.a).Leadership(t.Context()))
				// The successor reads as soon as it hears, while its followers are slow to confirm what is committed.
				successor := record(c, func(yield func(partition.Leadership, error) bool) {
					for l, err := range next.Leadership(t.Context()) {
						if l.Leading {
							got, err := readAll(t.Context(), next, 0)
							if assert.NoError(t, err) {
								assert.Equal(t, []string{"state"}, got)
							}
						}
						yield(l, err)
					}
				})
				c.Delay(c.c, c.b, 100*time.Millisecond)
				c.append("state")
				fault(c)

				changes := successor.await(2)
				require.Equal(t, []partition.Leadership{{Epoch: -1}, {Leading: true, Epoch: next.LeaderEpoch()}}, changes)
				require.Greater(t, changes[1].Epoch, epoch)
				c.Await("the old leader to know", func() bool { changes, _ := old.state(); return len(changes) > 1 })
				changes, _ = old.state()
				require.Equal(t, []partition.Leadership{{Leading: true, Epoch: epoch}, {Epoch: epoch}}, changes)
			})
		})
	}
}

func TestASlowReaderHearsThatItsTermEnded(t *testing.T) {
	withCluster(t, nil, func(t *testing.T, c *cluster) {
		p := c.on(c.a)
		pull, stop := iter.Pull2(p.Leadership(t.Context()))
		defer stop()
		next := func() partition.Leadership {
			l, err, _ := pull()
			require.NoError(t, err)
			return l
		}
		first := next()
		require.True(t, first.Leading)
		c.elect(c.b)
		c.elect(c.a)
		require.Equal(t, partition.Leadership{Epoch: first.Epoch}, next())
		c.elect(c.c)
		c.elect(c.a)
		require.Equal(t, partition.Leadership{Leading: true, Epoch: p.LeaderEpoch()}, next())
	})
}

func TestALeaderWithTooFewReplicasStillHearsThatItLeads(t *testing.T) {
	withCluster(t, map[string]string{"min.insync.replicas": "2"}, func(t *testing.T, c *cluster) {
		terms := record(c, c.on(c.b).Leadership(t.Context()))
		// Nobody can commit a record that never reaches c. Without the cuts, b may lead and commit it between the two kills.
		c.Settle()
		c.Cut(c.a, c.c)
		c.Cut(c.b, c.c)
		leader := c.on(c.a)
		go func() {
			_, err := leader.Append(t.Context(), entries("x")...)
			assert.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		}()
		c.Await("b to have the record", func() bool { return c.on(c.b).Offsets().End == 1 })
		c.Kill(c.a, c.c)
		require.True(t, terms.await(2)[1].Leading)
		require.Less(t, c.on(c.b).Offsets().HighWatermark, c.on(c.b).Offsets().End)
	})
}

func TestASoleBrokerLosesLeadershipAtClose(t *testing.T) {
	brokertest.Each(t, brokertest.Config{Brokers: 1}, func(t *testing.T, bc *brokertest.Cluster) {
		c := &cluster{Cluster: bc, t: t}
		c.CreateTopic(admin.Topic{Name: "t"})
		p := c.on(1)
		terms := record(c, p.Leadership(t.Context()))
		c.Stop(1)
		changes, err := terms.awaitEnd()
		require.Equal(t, []bool{true, false}, leading(changes))
		require.ErrorIs(t, err, rillog.ErrClosed)
		_, err = p.Append(t.Context(), entries("x")...)
		require.ErrorIs(t, err, rillog.ErrClosed)
	})
}
