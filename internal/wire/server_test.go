package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/pool"
)

func TestPipelinedRequestsShareAWaitAndAreAnsweredInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		synced := make(chan struct{})
		var seen []byte
		r := newRig(t, newScript(func(_ context.Context, from Caller, req kmsg.Request) rillog.Reply {
			assert.Equal(t, Caller{ClientID: "raw", Host: "pipe", Loans: from.Loans, Throttle: from.Throttle}, from)
			topic := &req.(*kmsg.ProduceRequest).Topics[0]
			name := strings.Clone(topic.Topic)
			seen = append(seen, topic.Partitions[0].Records[0])
			return func(context.Context) (kmsg.Response, error) {
				<-synced
				assert.Equal(t, name, topic.Topic, "only the batches may point into a reused frame")
				return req.ResponseKind(), nil
			}
		}), Limits{})
		var frames [][]byte
		for i := range 2 * pipelineDepth {
			frames = append(frames, frameOf(produce(-1, []byte{byte(i)}), int16(3+i%9), int32(i)))
		}
		conn := r.raw(frames...)
		assert.Len(t, seen, pipelineDepth)
		close(synced)
		for i := range frames {
			id, _ := readFrame(t, conn)
			require.EqualValues(t, i, id)
		}
		assert.IsIncreasing(t, seen)
	})
}

func TestLentMemoryIsNotReusedUntilItsResponseIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want := bytes.Repeat([]byte{7}, 64<<10)
		r := newRig(t, newScript(func(_ context.Context, from Caller, req kmsg.Request) rillog.Reply {
			return func(context.Context) (kmsg.Response, error) {
				part := kmsg.NewFetchResponseTopicPartition()
				part.RecordBatches = append(from.Loans.Get(int64(len(want)))[:0], want...)
				resp := req.ResponseKind().(*kmsg.FetchResponse)
				resp.Topics = []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{part}}}
				return resp, nil
			}
		}), Limits{})
		conn := r.raw(frameOf(kmsg.NewPtrFetchRequest(), 11, 1))
		for range 100 {
			clear(pool.Get(int64(len(want))).Bytes)
		}
		_, body := readFrame(t, conn)
		assert.True(t, bytes.HasSuffix(body, want))
	})
}

func TestAClientThatDoesNotReadHasFewQueriesAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handled atomic.Int64
		r := newRig(t, newScript(func(_ context.Context, _ Caller, req kmsg.Request) rillog.Reply {
			handled.Add(1)
			return answer(req.ResponseKind())
		}), Limits{})
		conn := r.raw(bytes.Repeat(frameOf(kmsg.NewPtrMetadataRequest(), 12, 1), 20))
		assert.EqualValues(t, queryDepth, handled.Load())
		for range 20 {
			readFrame(t, conn)
		}
	})
}

func TestApiVersionsIsAnsweredInAFormThatItsSenderCanRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, parking(), Limits{})
		conn := r.raw(frameOf(kmsg.NewPtrApiVersionsRequest(), 99, 1), frameOf(kmsg.NewPtrApiVersionsRequest(), 3, 2))

		_, body := readFrame(t, conn)
		var resp kmsg.ApiVersionsResponse
		require.NoError(t, resp.ReadFrom(body))
		assert.Equal(t, errcode.Of(rillog.ErrUnsupportedVersion), resp.ErrorCode)
		assert.Equal(t, []kmsg.ApiVersionsResponseApiKey{{ApiKey: 18, MaxVersion: 3}}, resp.ApiKeys)

		_, body = readFrame(t, conn)
		resp = kmsg.ApiVersionsResponse{Version: 3}
		require.NoError(t, resp.ReadFrom(body), "its header has no tags")
		assert.Zero(t, resp.ErrorCode)
		assert.Len(t, resp.ApiKeys, 6)
	})
}

func TestBadFramesEndTheirOwnConnectionAtOnce(t *testing.T) {
	heartbeat := func() []byte { return frameOf(kmsg.NewPtrHeartbeatRequest(), 4, 1) }
	emptyPartitions, taggedTopics := produce(-1, nil), kmsg.NewPtrMetadataRequest()
	emptyPartitions.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, 10_000)
	for range 10_000 {
		topic := kmsg.MetadataRequestTopic{Topic: new("")}
		topic.UnknownTags.Set(1, nil)
		taggedTopics.Topics = append(taggedTopics.Topics, topic)
	}
	for name, frame := range map[string][]byte{
		"HTTP":                         []byte("GET "),
		"negative size":                {0xff, 0xff, 0xff, 0xff},
		"no room for a header":         {0, 0, 0, 7},
		"over the size limit":          {0x06, 0x40, 0, 1},
		"large but not a produce":      {0, 0x10, 0, 1, 0, 3, 0, 1, 0, 0, 0, 1},
		"unknown key":                  {0, 0, 0, 99, 0x7f, 0, 0, 0, 0, 0, 0, 1},
		"negative key":                 {0, 0, 0, 99, 0xff, 0, 0, 0, 0, 0, 0, 1},
		"unserved, with no error code": frameOf(kmsg.NewPtrAlterReplicaLogDirsRequest(), 1, 1),
		"unserved, with the code in a later version": frameOf(kmsg.NewPtrDescribeLogDirsRequest(), 2, 1),
		"version too new":        frameOf(kmsg.NewPtrHeartbeatRequest(), 5, 1),
		"negative version":       frameOf(kmsg.NewPtrApiVersionsRequest(), -1, 1),
		"header cut short":       withSize(heartbeat()[:15]),
		"body cut short":         withSize(heartbeat()[:20]),
		"produce cut short":      withSize(frameOf(produce(-1, make([]byte, 100)), 7, 1)[:80]),
		"produce that balloons":  frameOf(emptyPartitions, 9, 1),
		"metadata that balloons": frameOf(taggedTopics, 9, 1),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, parking(), Limits{})
				bystander, began := r.link(), time.Now()
				requireHungUp(t, r.raw(frame))
				_, err := roundTrip(t.Context(), bystander, kmsg.NewPtrHeartbeatRequest())
				require.NoError(t, err)
				assert.Zero(t, time.Since(began))
			})
		})
	}
}

func TestAFailingHandlerEndsOnlyItsConnection(t *testing.T) {
	for name, fail := range map[string]func() rillog.Reply{
		"error": func() rillog.Reply {
			return func(context.Context) (kmsg.Response, error) { return nil, errors.New("no") }
		},
		"panic in Handle": func() rillog.Reply { panic("bug") },
		"panic in Reply":  func() rillog.Reply { return func(context.Context) (kmsg.Response, error) { panic("bug") } },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, newScript(func(ctx context.Context, from Caller, req kmsg.Request) rillog.Reply {
					if req.Key() == kmsg.Produce.Int16() {
						return fail()
					}
					return parkFetches(ctx, from, req)
				}), Limits{})
				_, err := roundTrip(t.Context(), r.link(), produce(-1, make([]byte, 1<<20)))
				require.ErrorIs(t, err, rillog.ErrNetwork)
				_, err = roundTrip(t.Context(), r.link(), kmsg.NewPtrHeartbeatRequest())
				require.NoError(t, err)
			})
		})
	}
}

func TestHangingUpCancelsParkedRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := parking()
		fetch := frameOf(kmsg.NewPtrFetchRequest(), 12, 1)
		conn := newRig(t, handler, Limits{}).raw(fetch, fetch, fetch)
		assert.EqualValues(t, 3, handler.open.Load())
		require.NoError(t, conn.Close())
		synctest.Wait()
		assert.Zero(t, handler.open.Load())
	})
}

func TestConnectionsPastTheLimitAreRefusedUntilOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, parking(), Limits{Connections: 2})
		first, second := r.link(), r.link()
		requireHungUp(t, r.raw())
		require.NoError(t, first.Close())
		synctest.Wait()
		for _, link := range []rillog.Link{second, r.link()} {
			_, err := roundTrip(t.Context(), link, kmsg.NewPtrHeartbeatRequest())
			require.NoError(t, err)
		}
	})
}

func TestOnlyIdleConnectionsAreClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, parking(), Limits{Idle: time.Minute})
		began, busy := time.Now(), r.link()
		var idlers sync.WaitGroup
		for _, sent := range [][]byte{{0}, frameOf(produce(-1, make([]byte, 100)), 7, 1)[:50]} {
			conn := r.raw(sent)
			idlers.Go(func() {
				_, err := conn.Read(make([]byte, 1))
				assert.Equal(t, time.Minute, time.Since(began))
				assert.ErrorIs(t, err, io.EOF)
			})
		}
		for range 5 {
			time.Sleep(50 * time.Second)
			_, err := roundTrip(t.Context(), busy, produce(0, nil))
			require.NoError(t, err)
		}
		idlers.Wait()
	})
}

func TestConnectionsThatHoldMemoryStarveNobody(t *testing.T) {
	const memory = 4 << 20
	large := frameOf(produce(-1, make([]byte, 500<<10)), 7, 1)
	parked := kmsg.NewPtrFetchRequest()
	parked.Topics = []kmsg.FetchRequestTopic{{Partitions: make([]kmsg.FetchRequestTopicPartition, 2000)}}
	for name, sent := range map[string][]byte{
		"stalled mid-frame": large[:100],
		"never reading":     bytes.Repeat(large, 3),
		"parked for ever":   bytes.Repeat(frameOf(parked, 4, 1), 10),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, parking(), Limits{MemoryBytes: memory})
				for range 8 {
					r.raw(sent)
				}
				assert.Greater(t, r.heldBytes(), int64(memory/2))
				assert.LessOrEqual(t, r.heldBytes(), int64(memory+1<<10))

				link, began := r.link(), time.Now()
				_, err := roundTrip(t.Context(), link, produce(-1, make([]byte, 1000)))
				require.NoError(t, err)
				assert.Zero(t, time.Since(began), "a small request waited")
				_, err = roundTrip(t.Context(), link, produce(-1, make([]byte, 400<<10)))
				require.NoError(t, err)
				assert.Less(t, time.Since(began), 10*evictAfter)
			})
		})
	}
}

func TestBusyClientsTakeTurnsAtMemoryAndAllGetThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, newScript(func(_ context.Context, _ Caller, req kmsg.Request) rillog.Reply {
			return func(context.Context) (kmsg.Response, error) {
				time.Sleep(evictAfter / 3)
				return req.ResponseKind(), nil
			}
		}), Limits{MemoryBytes: 1 << 20})
		var clients sync.WaitGroup
		for i := range 8 {
			link := r.link()
			for range 4 {
				clients.Go(func() {
					// The largest are more than the whole budget.
					_, err := roundTrip(t.Context(), link, produce(-1, make([]byte, 10<<10<<i)))
					assert.NoError(t, err)
				})
			}
		}
		clients.Wait()
	})
}

func TestUnreadResponsesHoldBackFetchesUntilTheirClientsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const memory = 1 << 20
		batches := make([]byte, memory)
		r := newRig(t, newScript(func(_ context.Context, _ Caller, req kmsg.Request) rillog.Reply {
			return answer(fetched(req.GetVersion(), batches))
		}), Limits{MemoryBytes: memory})
		for range 6 {
			r.raw(frameOf(kmsg.NewPtrFetchRequest(), 12, 1))
		}
		assert.Less(t, r.heldBytes(), int64(2*memory))
		resp, err := roundTrip(t.Context(), r.link(), kmsg.NewPtrFetchRequest())
		require.NoError(t, err)
		assert.Len(t, resp.(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches, memory)
	})
}

// exhausted fails its first accepts, as a process without file descriptors does.
type exhausted struct {
	*pipes
	failures int
}

func (e *exhausted) Accept() (net.Conn, error) {
	if e.failures--; e.failures >= 0 {
		return nil, syscall.EMFILE
	}
	return e.pipes.Accept()
}

func TestTheServerOutlastsFailedAccepts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := &exhausted{newPipes(), 5}
		s, err := Serve(t.Context(), listener, parking(), Limits{}, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		d := NewRemote(t.Context(), listener.dial, []string{"broker"}, 0)
		link, err := d.Dial(t.Context(), d.Seeds()[0], "test")
		require.NoError(t, err)

		parked := parkFetch(t, t.Context(), link)
		require.NoError(t, s.Close(t.Context()))
		require.ErrorIs(t, <-parked, rillog.ErrNetwork)
		require.NoError(t, d.Close(t.Context()))
	})
}
