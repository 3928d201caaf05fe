package wire

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
)

type owner interface {
	rillog.Dialer
	Close(ctx context.Context) error
}

func newLocal(t *testing.T, handler *script) (*Local, rillog.Link) {
	d := NewLocal(t.Context(), nil, rillog.Node{ID: 1})
	d.Serve(handler)
	link, err := d.Dial(t.Context(), d.Seeds()[0], "test")
	require.NoError(t, err)
	return d, link
}

// eachLink holds both kinds of link to one promise.
func eachLink(t *testing.T, handler func() *script, test func(t *testing.T, d owner, link rillog.Link)) {
	t.Run("local", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			h := handler()
			d, link := newLocal(t, h)
			test(t, d, link)
			require.NoError(t, d.Close(t.Context()))
			assert.Zero(t, h.open.Load(), "Replies that were not called once")
		})
	})
	t.Run("remote", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, handler(), Limits{})
			test(t, r.remote, r.link())
		})
	})
}

func parking() *script { return newScript(parkFetches) }

func parkFetch(t *testing.T, ctx context.Context, link rillog.Link) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := roundTrip(ctx, link, kmsg.NewPtrFetchRequest())
		result <- err
	}()
	synctest.Wait()
	require.Empty(t, result)
	return result
}

func TestLinksAgreeOnTheHighestCommonVersion(t *testing.T) {
	newerBroker := func() *script {
		s := parking()
		s.versions[kmsg.Metadata.Int16()] = kmsg.ApiVersionsResponseApiKey{ApiKey: kmsg.Metadata.Int16(), MaxVersion: 13}
		s.versions[kmsg.Heartbeat.Int16()] = kmsg.ApiVersionsResponseApiKey{ApiKey: kmsg.Heartbeat.Int16(), MaxVersion: 2}
		s.versions[kmsg.Fetch.Int16()] = kmsg.ApiVersionsResponseApiKey{ApiKey: kmsg.Fetch.Int16(), MinVersion: 19, MaxVersion: 20}
		return s
	}
	eachLink(t, newerBroker, func(t *testing.T, _ owner, link rillog.Link) {
		for req, want := range map[kmsg.Request]int16{kmsg.NewPtrMetadataRequest(): 12, kmsg.NewPtrHeartbeatRequest(): 2} {
			resp, err := roundTrip(t.Context(), link, req)
			require.NoError(t, err)
			assert.Equal(t, want, resp.GetVersion())
		}
		for _, req := range []kmsg.Request{kmsg.NewPtrFetchRequest(), kmsg.NewPtrEndTxnRequest()} {
			_, err := link.Send(t.Context(), req)
			require.ErrorIs(t, err, rillog.ErrUnsupportedVersion)
			require.ErrorContains(t, err, kmsg.NameForKey(req.Key()))
		}
	})
}

func TestConcurrentCallersGetTheirOwnAnswers(t *testing.T) {
	echo := func() *script {
		return newScript(func(_ context.Context, from Caller, req kmsg.Request) rillog.Reply {
			resp := fetched(req.GetVersion(), bytes.Repeat([]byte(req.(*kmsg.FetchRequest).Rack), 3000), []byte(from.ClientID))
			return answer(resp)
		})
	}
	eachLink(t, echo, func(t *testing.T, _ owner, link rillog.Link) {
		var callers sync.WaitGroup
		for i := range 2 * maxAwaited {
			callers.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				req := kmsg.NewPtrFetchRequest()
				req.Rack = string(rune('0' + i))
				resp, err := roundTrip(ctx, link, req)
				if assert.NoError(t, err) {
					got := resp.(*kmsg.FetchResponse).Topics[0].Partitions
					assert.Equal(t, bytes.Repeat([]byte(req.Rack), 3000), got[0].RecordBatches)
					assert.Equal(t, "test", string(got[1].RecordBatches))
				}
			})
		}
		callers.Wait()
	})
}

func TestAHandlersContextLastsUntilItsReplyReturns(t *testing.T) {
	keeping := func() *script {
		return newScript(func(handled context.Context, _ Caller, req kmsg.Request) rillog.Reply {
			return func(context.Context) (kmsg.Response, error) { return req.ResponseKind(), handled.Err() }
		})
	}
	eachLink(t, keeping, func(t *testing.T, _ owner, link rillog.Link) {
		first, err := link.Send(t.Context(), kmsg.NewPtrHeartbeatRequest())
		require.NoError(t, err)
		_, err = roundTrip(context.WithoutCancel(t.Context()), link, kmsg.NewPtrHeartbeatRequest())
		require.NoError(t, err)
		_, err = first(t.Context())
		require.NoError(t, err)
	})
}

func TestAProduceWithoutAcksHasNoResponse(t *testing.T) {
	eachLink(t, parking, func(t *testing.T, _ owner, link rillog.Link) {
		resp, err := roundTrip(t.Context(), link, produce(0, []byte("x")))
		require.NoError(t, err)
		assert.Nil(t, resp)
		resp, err = roundTrip(t.Context(), link, produce(-1, []byte("x")))
		require.NoError(t, err)
		assert.IsType(t, &kmsg.ProduceResponse{}, resp)
	})
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	eachLink(t, parking, func(t *testing.T, _ owner, link rillog.Link) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, <-parkFetch(t, ctx, link), context.DeadlineExceeded)
		_, err := link.Send(ctx, kmsg.NewPtrHeartbeatRequest())
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestClosingALinkFailsItsWaitsButNotItsDialer(t *testing.T) {
	eachLink(t, parking, func(t *testing.T, d owner, link rillog.Link) {
		parked := parkFetch(t, t.Context(), link)
		require.NoError(t, link.Close())
		require.NoError(t, link.Close())
		require.ErrorIs(t, <-parked, rillog.ErrNetwork)
		_, err := link.Send(t.Context(), kmsg.NewPtrHeartbeatRequest())
		require.ErrorIs(t, err, rillog.ErrNetwork)

		link, err = d.Dial(t.Context(), d.Seeds()[0], "again")
		require.NoError(t, err)
		_, err = roundTrip(t.Context(), link, kmsg.NewPtrHeartbeatRequest())
		require.NoError(t, err)
	})
}

func TestClosingTheOwnerIsFinal(t *testing.T) {
	eachLink(t, parking, func(t *testing.T, d owner, link rillog.Link) {
		parked := parkFetch(t, context.WithoutCancel(t.Context()), link)
		late, err := link.Send(t.Context(), kmsg.NewPtrFetchRequest())
		require.NoError(t, err)
		require.NoError(t, d.Close(t.Context()))
		require.NoError(t, d.Close(t.Context()))

		<-d.Done()
		require.ErrorIs(t, <-parked, rillog.ErrClosed)
		_, err = late(t.Context())
		require.ErrorIs(t, err, rillog.ErrClosed)
		_, err = link.Send(t.Context(), kmsg.NewPtrHeartbeatRequest())
		require.ErrorIs(t, err, rillog.ErrClosed)
		_, err = d.Dial(t.Context(), d.Seeds()[0], "late")
		require.ErrorIs(t, err, rillog.ErrClosed)
	})
}

func TestLocalCloseWaitsForHandlersUntilItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled := make(chan struct{})
		d, link := newLocal(t, newScript(func(_ context.Context, _ Caller, req kmsg.Request) rillog.Reply {
			<-stalled
			return answer(req.ResponseKind())
		}))
		parked := parkFetch(t, t.Context(), link)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, d.Close(ctx), context.DeadlineExceeded)
		close(stalled)
		require.NoError(t, d.Close(t.Context()))
		require.ErrorIs(t, <-parked, rillog.ErrClosed)
	})
}

// constant answers without allocating.
type constant struct{ reply rillog.Reply }

func (constant) Versions(int16) (lowest, highest int16, ok bool) { return 0, 3, true }

func (c constant) Handle(context.Context, Caller, kmsg.Request) rillog.Reply { return c.reply }

func TestALocalCallAllocatesOnlyItsReply(t *testing.T) {
	d := NewLocal(t.Context(), nil, rillog.Node{})
	d.Serve(constant{answer(nil)})
	link, err := d.Dial(t.Context(), rillog.Node{}, "")
	require.NoError(t, err)
	req := produce(-1, nil)
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { _, err = roundTrip(t.Context(), link, req) }), 1.0)
	require.NoError(t, err)

	for range 100 {
		ctx, cancel := context.WithCancel(t.Context())
		_, err = roundTrip(ctx, link, req)
		cancel()
		require.NoError(t, err)
	}
	assert.Len(t, link.(*localLink).scopes, 1, "contexts that the link still holds")
}

// dialPeer dials something that reads one request and then writes greeting.
func dialPeer(t *testing.T, greeting []byte) error {
	d := NewRemote(t.Context(), func(context.Context, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			_, _ = far.Read(make([]byte, 1024))
			if len(greeting) > 0 {
				_, _ = far.Write(greeting)
			}
			_, _ = io.Copy(io.Discard, far)
		}()
		return near, nil
	}, []string{"peer:1"}, 0)
	_, err := d.Dial(t.Context(), d.Seeds()[0], "test")
	require.NoError(t, d.Close(t.Context()))
	return err
}

func TestDialSaysWhatIsWrongWithThePeer(t *testing.T) {
	for want, greeting := range map[string]string{
		"is this a plaintext Kafka listener": "HTTP/1.1 400 Bad Request\r\n\r\n",
		"response 9 is out of turn":          "\x00\x00\x00\x04\x00\x00\x00\x09",
		"ApiVersions response":               "\x00\x00\x00\x05\x00\x00\x00\x01\x00",
		"did not answer within 10s":          "",
	} {
		synctest.Test(t, func(t *testing.T) {
			err := dialPeer(t, []byte(greeting))
			require.ErrorIs(t, err, rillog.ErrNetwork)
			require.ErrorContains(t, err, want)
		})
	}
}

func TestASendThatTheBrokerDoesNotReadEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := newRig(t, newScript(func(ctx context.Context, _ Caller, req kmsg.Request) rillog.Reply {
			<-ctx.Done()
			return answer(req.ResponseKind())
		}), Limits{}).link()
		_, err := link.Send(t.Context(), kmsg.NewPtrHeartbeatRequest())
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = link.Send(ctx, produce(-1, make([]byte, 1<<20)))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = link.Send(t.Context(), kmsg.NewPtrHeartbeatRequest())
		require.ErrorIs(t, err, rillog.ErrNetwork)
	})
}
