package broker

import (
	"context"
	"time"

	"github.com/rillog/rillog/broker/internal/meter"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/log"
)

// metered is what Stats and Health look at.
type metered struct {
	meter        *meter.Meter
	meteredStore *log.Store
	diskTimeout  time.Duration
}

// startMeter returns the context with which to open the store.
func (m *metered) startMeter(ctx context.Context, cfg *Config, view *metadata.View) context.Context {
	m.meter, m.diskTimeout = meter.New(view), cfg.Replication.withDefaults().DiskTimeout
	return vfs.With(ctx, m.meter.Disk(vfs.From(ctx)))
}

// measure returns the handler to serve.
func (m *metered) measure(store *log.Store, handler wire.Handler) wire.Handler {
	m.meteredStore = store
	return m.meter.Handler(handler)
}
