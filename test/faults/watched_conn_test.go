package faults

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/wire"
)

// watcher sees each request that has been sent, and returns the reply that its client is to wait for.
type watcher func(kmsg.Request, rillog.Reply) rillog.Reply

func watchRequests(conn rillog.Conn, watch watcher) rillog.Conn {
	return wire.NewConn(watchedDialer{conn.Dialer(), watch})
}

type watchedDialer struct {
	rillog.Dialer
	watch watcher
}

func (d watchedDialer) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := d.Dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, err
	}
	return &watchedLink{link, d.watch}, nil
}

type watchedLink struct {
	rillog.Link
	watch watcher
}

func (l *watchedLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	reply, err := l.Link.Send(ctx, req)
	if err != nil {
		return reply, err
	}
	return l.watch(req, reply), nil
}
