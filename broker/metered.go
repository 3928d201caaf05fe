package broker

import (
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/meter"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/log"
)

// metered is what Stats and Health look at.
type metered struct {
	meter        *meter.Meter
	meteredStore *log.Store
	diskTimeout  time.Duration
}

// startMeter returns the file system with which to open the store.
func (m *metered) startMeter(fsys rillog.FS, cfg *Config, view *metadata.View) rillog.FS {
	m.meter, m.diskTimeout = meter.New(view), cfg.Replication.withDefaults().DiskTimeout
	return m.meter.Disk(fsys)
}

// measure returns the handler to serve.
func (m *metered) measure(store *log.Store, handler wire.Handler) wire.Handler {
	m.meteredStore = store
	return m.meter.Handler(handler)
}
