package broker_test

import (
	"context"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/exhaustive"
)

// runUntilPowerFails opens, sends and closes, and cuts the power at one I/O call.
// It returns what was acknowledged, and the disk after the cut: nil if there was none.
func runUntilPowerFails(t *testing.T, cfg broker.Config, cutAt int64) (acked stored, rebooted *simdisk.Disk) {
	disk, acked := simdisk.New(uint64(cutAt)), stored{}
	var calls atomic.Int64
	cut := make(chan *simdisk.Disk, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	disk.Intercept(func(simdisk.Op) error {
		if calls.Add(1) == cutAt {
			cut <- disk.PowerOff()
			cancel()
		}
		return nil
	})
	cfg.FS = disk
	if b, err := broker.Open(ctx, cfg); err == nil {
		p, err := producer.New(b, producer.Config{})
		require.NoError(t, err)
		// Small records go through the journal and large ones around it, and segments roll.
		for n, size := range []int{10, 700, 10, 700, 200 << 10, 10, 700, 10} {
			pos, err := p.Send(ctx, rillog.Record{Topic: "orders", Value: value(n, size), Route: rillog.ToPartition(int32(n % 2))})
			if err != nil {
				require.Error(t, ctx.Err(), "a send failed while there was power: %v", err)
				break
			}
			acked[pos] = string(value(n, size))
		}
		_, _ = p.Close(ctx), b.Close(t.Context()) // they fail on a dead disk
	}
	if len(cut) == 0 {
		return acked, nil
	}
	return acked, <-cut
}

func TestPowerLossAtAnyCallLosesNoAcknowledgedRecord(t *testing.T) {
	cfg := broker.Config{Dir: dir, Partitions: 2, TopicDefaults: map[string]string{"segment.bytes": "1024"}}
	for cutAt, reached := int64(1), true; reached && !t.Failed(); cutAt += exhaustive.Step[int64](5) {
		synctest.Test(t, func(t *testing.T) {
			acked, disk := runUntilPowerFails(t, cfg, cutAt)
			if reached = disk != nil; !reached {
				require.Len(t, acked, 8)
				return
			}
			b, err := tryOpen(t, disk, cfg)
			require.NoError(t, err, "cut at call %d", cutAt)
			maps.Copy(acked, send(t, newProducer(t, b), "orders", 2, 5))
			got := read(t, b, "orders", "")
			require.True(t, assert.ObjectsAreEqual(acked, within(got, acked)), "cut at call %d", cutAt)
			require.LessOrEqual(t, len(got), len(acked)+1, "cut at call %d", cutAt)
		})
	}
}

// within keeps the records at the positions of want.
func within(got, want stored) stored {
	got = maps.Clone(got)
	maps.DeleteFunc(got, func(pos rillog.Position, _ string) bool { return want[pos] == "" })
	return got
}

// fill sends until the disk takes neither large records nor small ones.
func fill(t *testing.T, p *producer.Producer, topic string) stored {
	sent := stored{}
	for _, size := range []int{200 << 10, 20 << 10, 1 << 10} {
		for {
			require.Less(t, len(sent), 5000, "the disk does not fill up")
			v := value(len(sent), size)
			pos, err := p.Send(t.Context(), rillog.Record{Topic: topic, Value: v})
			if err != nil {
				require.ErrorIs(t, err, rillog.ErrDiskFull)
				require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
				break
			}
			sent[pos] = string(v)
		}
	}
	return sent
}

func TestAFullDiskStillReadsAndFreesSpaceAndThenWritesResume(t *testing.T) {
	cfg := broker.Config{RetentionCheckInterval: time.Minute}
	for remedy, makeRoom := range map[string]func(*testing.T, *broker.Broker, *simdisk.Disk){
		"larger disk": func(_ *testing.T, _ *broker.Broker, disk *simdisk.Disk) { disk.SetCapacity(1 << 30) },
		"retention":   func(*testing.T, *broker.Broker, *simdisk.Disk) { time.Sleep(15 * time.Minute) },
		"shorter retention": func(t *testing.T, b *broker.Broker, _ *simdisk.Disk) {
			require.NoError(t, b.Controller().ReconfigureTopic(t.Context(), "bulk", map[string]string{"retention.bytes": "0"}))
			time.Sleep(2 * time.Minute)
		},
		"topic deletion": func(t *testing.T, b *broker.Broker, _ *simdisk.Disk) {
			require.NoError(t, b.Controller().DeleteTopic(t.Context(), "bulk"))
		},
		"record deletion": func(t *testing.T, b *broker.Broker, _ *simdisk.Disk) {
			_, err := b.Controller().DeleteRecords(t.Context(), "bulk", 0, 10)
			require.NoError(t, err)
		},
	} {
		for _, between := range []string{"running", "closed", "killed"} {
			t.Run(remedy+"/"+between, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					disk := simdisk.New(1)
					b := open(t, disk, cfg)
					createTopic(t, b, "bulk", map[string]string{"segment.bytes": "262144", "retention.ms": "600000"})
					p := newProducer(t, b)
					bulk := send(t, p, "bulk", 12, 200<<10)
					kept := send(t, p, "kept", 3, 10)
					synctest.Wait()
					disk.SetCapacity(disk.Used() + 300<<10)
					maps.Copy(kept, fill(t, p, "kept"))
					// Another program takes whatever is left.
					disk.SetCapacity(disk.Used())

					switch between {
					case "closed":
						require.NoError(t, b.Close(t.Context()))
						b = open(t, disk, cfg)
					case "killed":
						disk = disk.Kill()
						b = open(t, disk, cfg)
					}
					require.True(t, maps.Equal(bulk, read(t, b, "bulk", "")))
					require.True(t, maps.Equal(kept, read(t, b, "kept", "")))

					makeRoom(t, b, disk)
					maps.Copy(kept, send(t, newProducer(t, b), "kept", 2, 200<<10))
					require.True(t, maps.Equal(kept, read(t, open(t, disk.PowerOff(), cfg), "kept", "")))
				})
			})
		}
	}
}

func TestAStalledDiskDelaysNoReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		b := open(t, disk, broker.Config{})
		p := newProducer(t, b)
		sent := send(t, p, "orders", 3, 10)
		resume := stall(disk, simdisk.Sync)
		defer resume()
		sending := blocked(t, func() error {
			_, err := p.Send(t.Context(), rillog.Record{Topic: "orders"})
			return err
		})
		began := time.Now()
		assert.Equal(t, sent, read(t, b, "orders", ""))
		assert.Zero(t, time.Since(began))
		resume()
		require.NoError(t, <-sending)
	})
}

func TestALoneBrokerOnRaftOpensOnAFullDiskAndMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		b := open(t, disk, broker.Config{Coordinator: openRaft(t, disk, nil)})
		bulk := send(t, newProducer(t, b), "bulk", 3, 200<<10)
		for range 2 {
			require.NoError(t, b.Close(t.Context()))
			disk.SetCapacity(disk.Used())
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var err error
			b, err = broker.Open(ctx, broker.Config{Dir: dir, FS: disk, Coordinator: openRaft(t, disk, nil)})
			require.NoError(t, err)
			closeAtEnd(t, b)
			require.True(t, maps.Equal(bulk, read(t, b, "bulk", "")))
		}
		require.NoError(t, b.Controller().DeleteTopic(t.Context(), "bulk"))
		send(t, newProducer(t, b), "other", 1, 200<<10)
	})
}
