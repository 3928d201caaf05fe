package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/internal/wire"
)

const (
	// clientID differs from the first release's, whose workers are refused by theirs.
	clientID = "rillog-jobs"
	// retryTimeout is how long a call goes on without a leader.
	retryTimeout = 2 * time.Minute
)

var errNeedsRillog = fmt.Errorf("%w: a queue needs a Rillog broker; to move one from Apache Kafka, run rillog queue --import", rillog.ErrUnsupportedVersion)

// notReadyError says that the queue did nothing, and why. It is retriable.
type notReadyError struct {
	reason string
	// useInbox says that the wait may be long.
	useInbox bool
}

func (e *notReadyError) Error() string { return "the queue is not ready: " + e.reason }
func (e *notReadyError) Unwrap() error { return rillog.ErrCoordinatorLoading }

// caller sends requests to the leader of a queue's log.
type caller struct {
	*Admin
	client *client.Client
	log    client.Target
	// waits is made by the first Wait.
	waits atomic.Pointer[watcher]
}

func (a *Admin) newCaller() *caller {
	return a.callerOn(client.New(a.conn.Dialer(), client.Options{ClientID: clientID, RetryTimeout: retryTimeout, OneLink: true}))
}

func (a *Admin) callerOn(c *client.Client) *caller {
	return &caller{Admin: a, client: c, log: client.Leader(kafka.QueueLog(a.name), 0)}
}

// close also waits for the goroutine behind Wait.
func (c *caller) close() {
	c.client.Close()
	if w := c.waits.Load(); w != nil {
		w.awaitIdle()
	}
}

// call repeats a request until it is answered. One that changes the queue fails with ErrOutcomeUnknown if it may have.
func (c *caller) call(ctx context.Context, req *protocol.Request) (*protocol.Response, error) {
	return c.callAndCheck(ctx, req, nil)
}

// callAndCheck is call, where check, unless nil, may find the answer to be a refusal.
// That too may be the effect of an attempt whose reply was lost.
func (c *caller) callAndCheck(ctx context.Context, req *protocol.Request, check func(*protocol.Response) error) (resp *protocol.Response, err error) {
	unknown := false
	err = c.client.Retry(ctx, func() (err error) {
		var lost bool
		resp, lost, err = c.attempt(ctx, req)
		unknown = unknown || lost
		return err
	})
	if err == nil && check != nil {
		err = check(resp)
	}
	if err != nil && unknown && !req.Op.ReadOnly() {
		err = client.Unknown(err)
	}
	return resp, err
}

// attempt is send, but asks for the queue's log if there is none.
func (c *caller) attempt(ctx context.Context, req *protocol.Request) (resp *protocol.Response, unknown bool, err error) {
	if resp, unknown, err = c.send(ctx, c.log, req); !errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
		return resp, unknown, err
	}
	_, _, err = c.send(ctx, client.Any(), &protocol.Request{Op: protocol.OpOpen, Create: c.shared != nil})
	switch {
	case err == nil:
		err = fmt.Errorf("%w: the queue's log is new", rillog.ErrLeaderNotAvailable)
	case errors.Is(err, rillog.ErrUnknownTopicOrPartition):
		err = client.Final(err)
	case errors.Is(err, rillog.ErrUnsupportedVersion):
		if err = c.checkBroker(ctx); err == nil {
			err = &notReadyError{reason: "a broker still runs the first release; upgrade it", useInbox: true}
		}
	}
	return new(protocol.Response), false, err
}

// send makes one attempt. Its response is never nil, and may come beside an error.
func (c *caller) send(ctx context.Context, to client.Target, req *protocol.Request) (resp *protocol.Response, unknown bool, err error) {
	if req.Queue = c.name; c.clock != nil {
		req.Clock = c.clock().UnixMilli()
	}
	size := 128 + 24*len(req.Poll.Outcomes)
	for _, j := range req.Jobs {
		size += 4 + len(j)
	}
	memory := pool.Get(int64(size))
	raw := &wire.Private{Kind: wire.KeyQueue, Body: protocol.Append(memory.Bytes[:0], req)}
	if req.Op.ReadOnly() {
		raw.Kind = wire.KeyQueueQuery
	}
	resp = new(protocol.Response)
	_, unknown, err = client.Attempt(ctx, c.client, to, raw, time.Duration(req.WaitMillis)*time.Millisecond, func(reply *wire.PrivateReply) error {
		if err := protocol.Decode(reply.Body, resp); err != nil {
			return client.Unknown(err)
		}
		resp.Memory = reply.Memory
		return reply.Err
	})
	if err == nil {
		memory.Release() // after a failure, a broker in this process may still be reading it
	}
	if err == nil && resp.Waiting != "" {
		err = &notReadyError{resp.Waiting, resp.UseInbox}
	}
	return resp, unknown, err
}

// wake ends a request's wait. If it is lost, that wait merely runs its time.
func (c *caller) wake(ctx context.Context, id, serial int64) {
	_, _, _ = c.send(ctx, c.log, &protocol.Request{Op: protocol.OpWake, Caller: id, Serial: serial})
}

// checkBroker fails unless the cluster is Rillog's, of any release.
func (c *caller) checkBroker(ctx context.Context) error {
	return c.client.Retry(ctx, func() error {
		req := kmsg.NewPtrApiVersionsRequest()
		req.ClientSoftwareName, req.ClientSoftwareVersion = "rillog", "0"
		_, err := client.DoAny(ctx, c.client, req, func(resp *kmsg.ApiVersionsResponse) error {
			if err := errcode.Decode(resp.ErrorCode, nil); err != nil {
				return err
			}
			if !slices.ContainsFunc(resp.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return wire.IsPrivate(k.ApiKey) }) {
				return errNeedsRillog
			}
			return nil
		})
		return err
	})
}
