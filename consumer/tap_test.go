package consumer_test

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/wire"
)

// tap is a Conn that can refuse requests and change replies.
type tap struct {
	rillog.Conn
	cut atomic.Bool
	// Either may be nil. They are set before the tap is used.
	before func(kmsg.Request) error
	after  func(kmsg.Request, kmsg.Response)
}

func newTap(conn rillog.Conn) *tap {
	t := &tap{}
	t.Conn = wire.NewConn(tapDialer{Dialer: conn.Dialer(), tap: t})
	return t
}

type tapDialer struct {
	rillog.Dialer
	tap *tap
}

func (d tapDialer) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := d.Dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, err
	}
	return &tapLink{Link: link, tap: d.tap}, nil
}

type tapLink struct {
	rillog.Link
	tap *tap
}

func (l *tapLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	if l.tap.cut.Load() {
		return nil, rillog.ErrNetwork
	}
	if l.tap.before != nil {
		if err := l.tap.before(req); err != nil {
			return nil, err
		}
	}
	reply, err := l.Link.Send(ctx, req)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := reply(ctx)
		if l.tap.cut.Load() {
			return nil, rillog.ErrNetwork
		}
		if err == nil && l.tap.after != nil {
			l.tap.after(req, resp)
		}
		return resp, err
	}, nil
}

// editFetches passes edit each partition of each fetch reply that has records.
func editFetches(conn rillog.Conn, edit func(data []byte) []byte) *tap {
	t := newTap(conn)
	t.after = func(_ kmsg.Request, resp kmsg.Response) {
		fetched, ok := resp.(*kmsg.FetchResponse)
		if !ok {
			return
		}
		for _, topic := range fetched.Topics {
			for i := range topic.Partitions {
				if p := &topic.Partitions[i]; len(p.RecordBatches) > 0 {
					p.RecordBatches = edit(p.RecordBatches)
				}
			}
		}
	}
	return t
}
