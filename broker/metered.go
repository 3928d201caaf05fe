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

type meterSeal = meter.Seal

// metered is what Stats and Health look at.
type metered struct {
	meterSeal
	meteredStore *log.Store
	diskTimeout  time.Duration
}

// startMeter returns the context with which to open the store.
func (m *metered) startMeter(ctx context.Context, cfg *Config, view *metadata.View) context.Context {
	m.meterSeal, m.diskTimeout = meter.NewSeal(meter.New(view)), cfg.Replication.withDefaults().DiskTimeout
	return vfs.With(ctx, meter.Of(m).Disk(vfs.From(ctx)))
}

// measure returns the handler to serve.
func (m *metered) measure(store *log.Store, handler wire.Handler) wire.Handler {
	m.meteredStore = store
	return meter.Of(m).Handler(handler)
}
