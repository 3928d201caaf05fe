package broker

import (
	"context"
	"net"

	"github.com/rillog/rillog/internal/wire"
)

// serve opens the ways in.
func (b *Broker) serve(ctx context.Context, cfg *Config, local *wire.Local, handler wire.Handler) error {
	local.Serve(handler)
	if cfg.Listener == nil {
		b.entrances = []part{local.Close}
		return nil
	}
	limits := cfg.Limits.config()
	limits.Authenticator = b.protection.authenticator
	server, err := wire.Serve(ctx, cfg.Listener, handler, limits, cfg.Logger)
	if err != nil {
		return err
	}
	b.entrances = []part{local.Close, server.Close} // the server has taken over the listener
	return nil
}

func closeListener(listener net.Listener) part {
	return func(context.Context) error {
		_ = listener.Close() // fails only if it is closed already
		return nil
	}
}
