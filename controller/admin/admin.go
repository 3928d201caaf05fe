// Package admin manages topics, replicas, settings, consumer groups, transactions,
// users, ACLs, delegation tokens and quotas, on a broker in this process, on a Rillog cluster or on Apache Kafka.
//
//	err := admin.New(conn).CreateTopic(ctx, admin.Topic{Name: "orders", Partitions: 3})
//
// A call retries what may pass by itself, such as a change of leader, until its
// context ends or for about a minute. A change whose answer was lost is repeated
// only if that is harmless, and otherwise fails with [rillog.ErrOutcomeUnknown].
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
)

// Client is safe for concurrent use. It needs no Close, because it holds
// nothing between calls: each opens the connections that it needs, and sees the
// cluster afresh. Once its Conn has closed, calls fail with [rillog.ErrClosed].
type Client struct{ conn rillog.Conn }

// New returns a client for the cluster behind conn. It does no I/O.
func New(conn rillog.Conn) *Client { return &Client{conn} }

const (
	// brokerTimeoutMillis is below the time limit of a request, so that the broker's answer arrives.
	brokerTimeoutMillis = 25_000
	// visibleTimeout bounds the wait for a committed change to show in metadata.
	visibleTimeout = 5 * time.Second
)

var errBadReply = fmt.Errorf("%w: the reply does not match the request", rillog.ErrUnknownServer)

// session holds the links of one call.
type session struct{ *client.Client }

// get runs one call, and puts what was attempted in front of its error.
func get[T any](ctx context.Context, c *Client, what string, call func(context.Context, *session) (T, error)) (T, error) {
	var zero T
	if c.conn == nil {
		return zero, fmt.Errorf("%s: %w: the admin client has no Conn", what, rillog.ErrInvalidConfig)
	}
	s := &session{client.New(c.conn.Dialer(), client.Options{ClientID: "rillog-admin"})}
	defer s.Close()
	result, err := call(ctx, s)
	if err != nil {
		return zero, fmt.Errorf("%s: %w", what, err)
	}
	return result, nil
}

// do is get for a call without a result.
func (c *Client) do(ctx context.Context, what string, call func(context.Context, *session) error) error {
	_, err := get(ctx, c, what, func(ctx context.Context, s *session) (struct{}, error) { return struct{}{}, call(ctx, s) })
	return err
}

// query sends a request that is safe to repeat. Read may run more than once.
func query[R kmsg.Response](ctx context.Context, s *session, to client.Target, req kmsg.Request, read func(R) error) error {
	_, err := client.Call(ctx, s.Client, to, req, func(resp R) error { return failFast(read(resp)) })
	return err
}

// change sends a request that must not take effect twice.
func change[R kmsg.Response](ctx context.Context, s *session, to client.Target, req kmsg.Request, read func(R) error) error {
	_, err := client.Write(ctx, s.Client, to, req, func(resp R) error { return failFast(read(resp)) })
	return err
}

// changeIdempotent sends a change that is safe to repeat, until it is accepted or
// refused. Read may run more than once.
func changeIdempotent[R kmsg.Response](ctx context.Context, s *session, to client.Target, req kmsg.Request, read func(R) error) error {
	return s.retryChange(ctx, to, func() error {
		_, err := client.Do(ctx, s.Client, to, req, func(resp R) error { return failFast(read(resp)) })
		return err
	})
}

// retryChange retries single attempts at a change. If it fails in the end, one whose
// answer was lost may still have taken effect.
func (s *session) retryChange(ctx context.Context, to client.Target, try func() error) error {
	if err := cmp.Or(ctx.Err(), s.Err()); err != nil {
		return err
	}
	unsure := false
	err := s.Retry(ctx, func() error {
		err := try()
		unsure = unsure || err != nil && slices.ContainsFunc(lostAnswers, func(kind error) bool { return errors.Is(err, kind) })
		if errors.Is(err, rillog.ErrOutcomeUnknown) {
			s.Forget(to)
			return fmt.Errorf("%w: %w", rillog.ErrTimeout, err) // which is retried
		}
		return err
	})
	if err != nil && unsure {
		return client.Unknown(err)
	}
	return err
}

// lostAnswers are the failures that can follow a request's arrival.
var lostAnswers = []error{rillog.ErrOutcomeUnknown, rillog.ErrTimeout, rillog.ErrNetwork, rillog.ErrClosed, context.Canceled, context.DeadlineExceeded}

// failFast stops the retries of errors that a producer would wait out but an operator wants to see at once.
func failFast(err error) error {
	if errors.Is(err, rillog.ErrUnknownTopicOrPartition) || errors.Is(err, rillog.ErrStorage) {
		return client.Final(err)
	}
	return err
}

// awaitVisible waits until a change that has been committed is visible, so that the
// caller's next call sees it. Apache Kafka answers before its brokers know.
// The change is made either way, so running out of time is no error.
func (s *session) awaitVisible(ctx context.Context, visible func(context.Context) bool) {
	ctx, cancel := context.WithTimeout(ctx, visibleTimeout)
	defer cancel()
	for failures := 1; !visible(ctx); failures++ {
		if s.Pause(ctx, failures) != nil {
			return
		}
	}
}

// only reads the one answer to a request about one thing.
func only[T any](answers []T, read func(T) error) error {
	if len(answers) != 1 {
		return errBadReply
	}
	return read(answers[0])
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
