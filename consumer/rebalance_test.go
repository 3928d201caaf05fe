package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
)

func TestALoneMemberStartsAtOnce(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitAuto)
		began := time.Now()
		assert.Len(t, w.catchUp(w.consumer(cfg)), 10)
		assert.Less(t, time.Since(began), 100*time.Millisecond)
	})
}

func TestABusyMemberKeepsItsPlaceAndARebalanceWaitsForItsRecord(t *testing.T) {
	for name, hold := range map[string]func(w *world, c *consumer.Consumer, busy func()){
		"loop": func(w *world, c *consumer.Consumer, busy func()) {
			for range c.Records(w.ctx) {
				busy()
				require.NoError(w.t, c.Commit(w.ctx))
				break
			}
		},
		"poll": func(w *world, c *consumer.Consumer, busy func()) {
			_, err := c.Poll(w.ctx)
			require.NoError(w.t, err)
			busy()
			require.NoError(w.t, c.Commit(w.ctx))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				cfg, _ := w.grouped(consumer.CommitAuto)
				cfg.MaxPollRecords = 1
				owners := newOwnership(t)
				a := w.consumer(owners.watch("a", cfg))
				var b *follower
				hold(w, a, func() {
					b = w.follow(w.consumer(owners.watch("b", cfg)))
					time.Sleep(3 * time.Minute)
					assert.Equal(t, []string{"a gains 1"}, owners.history())
				})
				require.NoError(t, a.Close(w.ctx))
				time.Sleep(5 * time.Second)
				assert.Len(t, b.seen(), 9)
				assert.NotContains(t, owners.history(), "a loses 1")
			})
		})
	}
}

func TestAMemberThatStopsReadingLeavesUntilItReadsAgain(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitAuto)
		cfg.MaxPollInterval = 10 * time.Second
		owners := newOwnership(t)
		c := w.consumer(owners.watch("a", cfg))
		members := func() int {
			info, err := w.admin.DescribeGroup(w.ctx, cfg.Group)
			require.NoError(t, err)
			return len(info.Members)
		}
		for rec, err := range c.Records(w.ctx) {
			require.NoError(t, err)
			if rec.Offset < 4 {
				time.Sleep(8 * time.Second) // slow, but each record in time
				require.Equal(t, 1, members())
				continue
			}
			time.Sleep(time.Minute)
			assert.Zero(t, members())
			require.ErrorIs(t, c.Commit(w.ctx), rillog.ErrRebalanced)
			break
		}
		time.Sleep(time.Minute)
		assert.Zero(t, members())
		assert.Equal(t, int64(4), w.committed(cfg.Group, tp.Topic))
		assert.Len(t, w.catchUp(c), 6)
		assert.Equal(t, []string{"a gains 1", "a loses 1", "a gains 1"}, owners.history())
	})
}

func TestAMemberThatIsCutOffStopsReadingAndIsReplaced(t *testing.T) {
	for _, assignor := range assignors {
		t.Run(string(assignor), func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				topic, owners, conn := w.topic(2), newOwnership(t), newTap(w.conn)
				cfg := consumer.Config{Topics: []string{topic}, Group: "g", Assignors: []consumer.Assignor{assignor}, SessionTimeout: 10 * time.Second}
				// Heartbeats out of step keep the loss and the takeover from falling on one instant.
				a := w.follow(w.consumerOn(conn, owners.watch("a", cfg)))
				time.Sleep(500 * time.Millisecond)
				b := w.follow(w.consumer(owners.watch("b", cfg)))
				time.Sleep(5100 * time.Millisecond)
				w.shares([]int{1, 1}, a, b)

				conn.cut.Store(true)
				time.Sleep(15 * time.Second)
				assert.Empty(t, a.Assignment())
				assert.Len(t, b.Assignment(), 2)
				assert.Contains(t, owners.history(), "a loses 1")
				conn.cut.Store(false)
				w.shares([]int{1, 1}, a, b)
			})
		})
	}
}

func TestAZombieCannotMoveItsSuccessorsOffsetBack(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitAuto)
		// The zombie's heartbeats vanish unnoticed, as if its process were suspended.
		conn, suspended := newTap(w.conn), atomic.Bool{}
		conn.before = func(req kmsg.Request) error {
			if beat, ok := req.(*kmsg.HeartbeatRequest); ok && suspended.Load() {
				beat.Group = "elsewhere"
			}
			return nil
		}
		conn.after = func(_ kmsg.Request, resp kmsg.Response) {
			if beat, ok := resp.(*kmsg.HeartbeatResponse); ok && suspended.Load() {
				beat.ErrorCode = 0
			}
		}
		zombie := w.consumerOn(conn, cfg)
		for range zombie.Records(w.ctx) {
			suspended.Store(true)
			successor := w.consumer(cfg)
			assert.Len(t, w.catchUp(successor), 10)
			require.NoError(t, successor.Close(w.ctx))

			require.ErrorIs(t, zombie.Commit(w.ctx), rillog.ErrRebalanced)
			require.ErrorIs(t, zombie.CommitOffsets(w.ctx, offsets{tp: 1}), rillog.ErrRebalanced)
			break
		}
		suspended.Store(false)
		assert.Empty(t, w.catchUp(zombie))
		require.NoError(t, zombie.Close(w.ctx))
		assert.Equal(t, int64(10), w.committed(cfg.Group, tp.Topic))
	})
}

func TestCommitSaysWhenItsRecordsWereRevokedFirst(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitManual)
		c := w.consumer(cfg)
		w.take(c, 3)
		w.positions(w.consumer(cfg))
		assert.ErrorIs(t, c.Commit(w.ctx), rillog.ErrRebalanced)
	})
}

func TestCallbackErrorsReachTheApplication(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitAuto)
		var c *consumer.Consumer
		var calls atomic.Int32
		var refusals []error
		errFlush := errors.New("flush failed")
		cfg.OnAssign = func(ctx context.Context, _ []partition) error {
			_, err := c.Poll(ctx)
			refusals = append(refusals, err, c.Close(ctx))
			if calls.Add(1) == 1 {
				return rillog.ErrTimeout
			}
			time.Sleep(2 * time.Minute) // longer than a session
			return nil
		}
		cfg.OnRevoke = func(context.Context, []partition) error { return errFlush }
		c = w.consumer(cfg)
		_, err := c.Poll(w.ctx)
		require.ErrorIs(t, err, rillog.ErrTimeout)
		time.Sleep(time.Minute)
		assert.Equal(t, int32(1), calls.Load(), "no join until the next read")
		assert.Len(t, w.catchUp(c), 10)
		assert.Equal(t, int32(2), calls.Load())
		require.ErrorIs(t, c.Close(w.ctx), errFlush)
		for _, err := range refusals {
			assert.ErrorContains(t, err, "a callback cannot")
		}
	})
}

func TestCloseMeetsItsDeadline(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitAuto)
		conn, stuck := newTap(w.conn), make(chan struct{})
		defer close(stuck)
		unreachable := w.consumerOn(conn, cfg)
		cfg.Group = "other"
		cfg.OnRevoke = func(context.Context, []partition) error { <-stuck; return nil }
		for _, c := range []*consumer.Consumer{w.consumer(cfg), unreachable} {
			w.catchUp(c)
			conn.cut.Store(c == unreachable)
			ctx, cancel := context.WithTimeout(w.ctx, time.Second)
			began := time.Now()
			require.ErrorIs(t, c.Close(ctx), context.DeadlineExceeded)
			assert.Equal(t, time.Second, time.Since(began))
			cancel()
		}
	})
}

func TestMembersComingAndGoingUnderLoadReadEachRecordOnce(t *testing.T) {
	for _, assignor := range assignors {
		for _, mode := range []consumer.CommitMode{consumer.CommitAuto, consumer.CommitBefore} {
			t.Run(fmt.Sprintf("%s/mode=%d", assignor, mode), func(t *testing.T) {
				simulated(t, func(t *testing.T, w *world) {
					random, topic, owners := rand.New(rand.NewPCG(7, uint64(mode))), w.topic(5), newOwnership(t)
					cfg := consumer.Config{Topics: []string{topic}, Group: "g", Commit: mode, Assignors: []consumer.Assignor{assignor}}
					var all, live []*follower
					var sent []string
					for step := range 60 {
						if len(live) < 2 || len(live) < 5 && random.IntN(2) == 0 {
							m := w.follow(w.consumer(owners.watch(fmt.Sprint(step), cfg)))
							all, live = append(all, m), append(live, m)
						} else {
							i := random.IntN(len(live))
							synctest.Wait() // Close would not wait for a loop body
							require.NoError(t, live[i].Close(w.ctx))
							live = slices.Delete(live, i, i+1)
						}
						for range 3 {
							sent = append(sent, fmt.Sprint(len(sent)))
							w.send(topic, random.Int32N(5), sent[len(sent)-1])
							time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
						}
					}
					time.Sleep(time.Minute)
					assert.ElementsMatch(t, sent, seenBy(all...))
					assert.Len(t, owners.owned(), 5)
				})
			})
		}
	}
}

func TestACommitThatMeetsARebalanceSucceedsInTheNextGeneration(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitManual)
		cfg.Assignors = []consumer.Assignor{consumer.CooperativeSticky}
		conn, slow := newTap(w.conn), atomic.Bool{}
		conn.after = func(req kmsg.Request, _ kmsg.Response) {
			if slow.Load() && req.Key() == kmsg.JoinGroup.Int16() {
				time.Sleep(5 * time.Second)
			}
		}
		c := w.consumerOn(conn, cfg)
		for range c.Records(w.ctx) {
			slow.Store(true)
			w.follow(w.consumer(cfg))
			time.Sleep(2500 * time.Millisecond) // the group has a new generation, which c has yet to hear of
			require.NoError(t, c.Commit(w.ctx))
			break
		}
		assert.Equal(t, int64(1), w.committed(cfg.Group, tp.Topic))
	})
}

// The next coordinator may use such a generation again, and would take the commit for one of its own.
func TestAMemberDoesNotCommitInAGenerationThatItOnlyJoined(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitManual)
		cfg.Assignors = []consumer.Assignor{consumer.CooperativeSticky}
		conn, owners := newTap(w.conn), newOwnership(t)
		var failSyncs atomic.Bool
		var unsynced atomic.Int32
		conn.before = func(req kmsg.Request) error {
			switch req := req.(type) {
			case *kmsg.SyncGroupRequest:
				if failSyncs.Load() {
					unsynced.Store(req.Generation)
					return rillog.ErrNetwork
				}
				unsynced.Store(0)
			case *kmsg.OffsetCommitRequest:
				assert.NotEqual(t, unsynced.Load(), req.Generation)
			}
			return nil
		}
		c := w.consumerOn(conn, owners.watch("a", cfg))
		for range c.Records(w.ctx) {
			failSyncs.Store(true)
			w.follow(w.consumer(cfg))
			time.Sleep(5 * time.Second)
			require.NotZero(t, unsynced.Load())
			require.ErrorIs(t, c.Commit(w.ctx), rillog.ErrRebalanced)

			failSyncs.Store(false)
			time.Sleep(5 * time.Second)
			require.NoError(t, c.Commit(w.ctx))
			break
		}
		assert.Equal(t, int64(1), w.committed(cfg.Group, tp.Topic))
		assert.Equal(t, []string{"a gains 1"}, owners.history())
	})
}

func TestAMemberThatDiesIsReplacedFromItsLastCommit(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, _ := w.grouped(consumer.CommitAuto)
		conn := newTap(w.conn)
		dying := w.consumerOn(conn, cfg)
		w.take(dying, 4)
		time.Sleep(6 * time.Second)
		w.take(dying, 3)
		conn.cut.Store(true)
		assert.Equal(t, "0/3", w.catchUp(w.consumer(cfg))[0])
	})
}

func TestAPatternLeavesOutInternalTopics(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg, tp := w.grouped(consumer.CommitAuto)
		w.positions(w.consumer(cfg))
		assert.Equal(t, offsets{tp: 0}, w.positions(w.consumer(consumer.Config{Match: consumer.Pattern(regexp.MustCompile(".*"))})))
	})
}
