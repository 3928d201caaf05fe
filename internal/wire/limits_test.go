package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
)

// headOf is the start of a frame, which the server reserves memory for.
func headOf(size uint32, key, version int16) []byte {
	be := binary.BigEndian
	return be.AppendUint32(be.AppendUint16(be.AppendUint16(be.AppendUint32(nil, size), uint16(key)), uint16(version)), 1)
}

// The server judges a frame by its first bytes, and waits for the rest of one that it takes.
func TestAFrameMayHaveItsKindsLargestSizeButNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		key, version int16
		limits       Limits
		most         uint32
	}{
		"produce":           {kmsg.Produce.Int16(), 7, Limits{}, 100 << 20},
		"produce, set":      {kmsg.Produce.Int16(), 7, Limits{RequestBytes: 5000}, 5000},
		"other":             {kmsg.Heartbeat.Int16(), 4, Limits{}, 1 << 20},
		"other, set higher": {kmsg.Heartbeat.Int16(), 4, Limits{MemoryBytes: 1 << 30}, 4 << 20},
		"other, set lower":  {kmsg.Heartbeat.Int16(), 4, Limits{MemoryBytes: 1 << 20}, 64 << 10},
		"command":           {KeyCommand, 0, Limits{}, 2 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, clustered(), c.limits)
				for size, want := range map[uint32]error{c.most: os.ErrDeadlineExceeded, c.most + 1: io.EOF} {
					conn := r.raw(headOf(size, c.key, c.version))
					_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond)) // it fails on a pipe that has ended
					_, err := conn.Read(make([]byte, 1))
					require.ErrorIs(t, err, want, "%d bytes", size)
					require.NoError(t, conn.Close())
				}
			})
		})
	}
}

func TestAResponseMayHaveTheLargestSizeButNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		head := func(size uint32, id byte) []byte {
			return append(binary.BigEndian.AppendUint32(nil, size), 0, 0, 0, id)
		}
		// A wrong id shows that the size was accepted, without the memory being taken.
		require.ErrorContains(t, dialPeer(t, head(256<<20, 9)), "out of turn")
		require.ErrorContains(t, dialPeer(t, head(256<<20+1, 9)), "the response begins")
		err := dialPeer(t, head(256<<20+1, 1))
		require.ErrorIs(t, err, rillog.ErrNetwork)
		require.ErrorContains(t, err, "268435457 bytes is over the client's limit of 268435456")
	})
}

func TestAClientIDMayFillAStringButNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := NewRemote(t.Context(), newRig(t, parking(), Limits{}).pipes.dial, []string{"broker:1"}, 0)
		_, err := d.Dial(t.Context(), d.Seeds()[0], strings.Repeat("c", 32767))
		require.NoError(t, err)
		_, err = d.Dial(t.Context(), d.Seeds()[0], strings.Repeat("c", 32768))
		require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		require.NoError(t, d.Close(t.Context()))
	})
}

func TestConnectionsThatAreKeptForBrokersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, clustered(), Limits{Connections: 1})
		r.link()
		for range 256 {
			_, err := roundTrip(t.Context(), r.link(), &Private{Kind: KeyReplicate})
			require.NoError(t, err)
		}
		began := time.Now()
		requireHungUp(t, r.raw())
		require.Zero(t, time.Since(began), "it is given no time to show that it is a broker")
	})
}

func TestTheLastConnectionIsServedAndTheNextClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, parking(), Limits{})
		for range 4095 {
			_, err := r.pipes.dial(t.Context(), "")
			require.NoError(t, err)
		}
		_, err := roundTrip(t.Context(), r.link(), kmsg.NewPtrHeartbeatRequest())
		require.NoError(t, err)
		began := time.Now()
		requireHungUp(t, r.raw())
		require.Zero(t, time.Since(began))
	})
}

func TestARequestMayTakeTheLastByteOfMemoryButWaitsForOneMore(t *testing.T) {
	const own, slack = 64 << 10, 16 << 10
	for name, c := range map[string]struct {
		limits Limits
		memory int
		// Stalled requests, which each reserve a multiple of their body, leave little for the last.
		stalled, last       int16
		count, body, factor int
	}{
		"clients":      {Limits{}, 256 << 20, kmsg.Heartbeat.Int16(), KeyBackup, 15, 1<<20 - 8, 17},
		"clients, set": {Limits{MemoryBytes: 2 << 20}, 2 << 20, kmsg.Heartbeat.Int16(), KeyBackup, 1, 64<<10 - 8, 17},
		"brokers":      {Limits{}, 64 << 20, KeyCommand, KeyControllerRequest, 32, 2<<20 - 8, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, clustered(), c.limits)
				for range c.count {
					r.raw(headOf(uint32(c.body+8), c.stalled, 0))
				}
				left := c.memory - c.count*(c.body*c.factor+slack-own)
				link := r.link()
				for over, wait := range []time.Duration{0, evictAfter} {
					began, clientID := time.Now(), 2+len("test")
					_, err := roundTrip(t.Context(), link, &Private{Kind: c.last, Body: make([]byte, left+own-slack-clientID+over)})
					require.NoError(t, err)
					require.Equal(t, wait, time.Since(began), "%d over", over)
				}
			})
		})
	}
}

func TestADecodedRequestMayFillItsLimitButNotPassIt(t *testing.T) {
	const slack = 16 << 10
	// Each byte of the topic's name costs one, and padding makes the frame larger at no cost.
	produceTo := func(partitions int) func(string) kmsg.Request {
		return func(name string) kmsg.Request {
			return &kmsg.ProduceRequest{Version: 7, Topics: []kmsg.ProduceRequestTopic{{Topic: name, Partitions: make([]kmsg.ProduceRequestTopicPartition, partitions)}}}
		}
	}
	describe := func(name string) kmsg.Request {
		req := &kmsg.MetadataRequest{Version: 1, Topics: slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new("")}}, 2000)}
		req.Topics[0].Topic = &name
		return req
	}
	decode := func(req kmsg.Request, size int64) (int64, error) {
		body, into := make([]byte, size), kmsg.RequestForKey(req.Key())
		require.LessOrEqual(t, len(req.AppendTo(body[:0])), len(body))
		into.SetVersion(req.GetVersion())
		return make(decoder, 1).decode(t.Context(), into, body)
	}
	fills := func(build func(string) kmsg.Request, name, size, limit int64) {
		cost, err := decode(build(strings.Repeat("t", int(name))), size)
		require.NoError(t, err)
		require.Equal(t, limit, cost)
		_, err = decode(build(strings.Repeat("t", int(name+1))), size)
		require.ErrorContains(t, err, fmt.Sprintf("takes %d when decoded", limit+1))
	}
	for factor, build := range map[int64]func(string) kmsg.Request{2: produceTo(1000), 16: describe} {
		bare, err := decode(build(""), 1<<20)
		require.NoError(t, err)
		size := (bare-slack)/factor + 1
		fills(build, size*factor+slack-bare, size, size*factor+slack)
	}
	fills(produceTo((16<<20+slack)/entryCost-1), 0, 9<<20, 16<<20+slack)
}

func TestALinkSendsSoManyRequestsAndThenWaitsForAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		link := newRemoteLink(NewRemote(t.Context(), nil, nil, 0), near, "broker", "test")
		go func() { link.fail(link.readResponses()) }()
		var sent atomic.Int64
		go func() {
			for ; ; sent.Add(1) {
				if _, err := link.send(t.Context(), kmsg.NewPtrHeartbeatRequest()); err != nil {
					return
				}
			}
		}()
		synctest.Wait()
		assert.EqualValues(t, 256, sent.Load())
		_, err := far.Write([]byte{0, 0, 0, 5, 0, 0, 0, 1, 0})
		require.NoError(t, err)
		synctest.Wait()
		assert.EqualValues(t, 257, sent.Load())
		require.NoError(t, link.Close())
	})
}
