package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/wire"
)

// Fetch copies a backup from a broker to w, and checks it on the way. report may be nil.
func Fetch(ctx context.Context, conn rillog.Conn, w io.Writer, report func(done, total int64)) error {
	link, err := dialAny(ctx, conn.Dialer())
	if err != nil {
		return err
	}
	defer func() { _ = link.Close() }() // the result is known by then
	d := &download{ctx: ctx, link: link}
	if d.token, err = request(ctx, link, nil); errors.Is(err, rillog.ErrUnsupportedVersion) {
		return fmt.Errorf("only a Rillog broker makes backups: %w", err)
	} else if err != nil {
		return err
	}
	r, err := NewReader(io.TeeReader(d, w))
	if err == nil {
		err = r.Extract(discard{}, report)
	}
	if err != nil {
		abortCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = request(abortCtx, link, d.token) // else the broker gives up by itself
	}
	return err
}

// discard is a FileWriter that keeps nothing.
type discard struct{}

func (discard) Begin(string) error          { return nil }
func (discard) Write(p []byte) (int, error) { return len(p), nil }

func dialAny(ctx context.Context, dialer rillog.Dialer) (link rillog.Link, err error) {
	err = rillog.ErrBrokerNotAvailable
	for _, seed := range dialer.Seeds() {
		if link, err = dialer.Dial(ctx, seed, "rillog-backup"); err == nil {
			break
		}
	}
	return link, err
}

func request(ctx context.Context, link rillog.Link, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, idleTimeout)
	defer cancel()
	await, err := link.Send(ctx, &wire.Private{Kind: wire.KeyBackup, Body: body})
	if err != nil {
		return nil, err
	}
	resp, err := await(ctx)
	if err != nil {
		return nil, err
	}
	reply, ok := resp.(*wire.PrivateReply)
	if !ok {
		return nil, fmt.Errorf("%w: the answer to a backup request is a %T", rillog.ErrUnknownServer, resp)
	}
	return reply.Body, reply.Err
}

// download reads a backup piece by piece.
type download struct {
	ctx      context.Context
	link     rillog.Link
	token    []byte
	position uint64
	piece    []byte
}

func (d *download) Read(p []byte) (n int, err error) {
	if len(d.piece) == 0 {
		if d.piece, err = request(d.ctx, d.link, be.AppendUint64(append([]byte(nil), d.token...), d.position)); err != nil {
			return 0, fmt.Errorf("after %d bytes: %w", d.position, err)
		}
		if d.position += uint64(len(d.piece)); len(d.piece) == 0 {
			return 0, io.EOF
		}
	}
	n = copy(p, d.piece)
	d.piece = d.piece[n:]
	return n, nil
}
