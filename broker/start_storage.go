package broker

import (
	"context"

	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/broker/internal/datadir"
	"github.com/rillog/rillog/broker/internal/disk"
	"github.com/rillog/rillog/internal/archive"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/log"
)

// startStorage starts the disk budget and the scrub, and serves backups.
func (a *assembly) startStorage(ctx context.Context) {
	a.broker.disk = disk.Start(ctx, disk.Config{
		Settings: disk.Settings(a.cfg.Storage), Store: a.store, Coordinator: a.cfg.Coordinator, Replicas: a.replicas, View: a.view, Logger: a.cfg.Logger,
	})
	a.onClose(a.broker.disk.Close)

	a.broker.backup = datadir.Backup{BrokerID: a.self.ID, Store: a.store, Coordinator: a.cfg.Coordinator, View: a.view, Logger: a.cfg.Logger}
	backups := archive.NewServer(ctx, a.broker.Backup)
	a.serve(api.Private(wire.KeyBackup, backups.Handle))
	a.onClose(backups.Close)
}

// warnOfUnknownLogsWhenReady is for an Open that does not wait until the broker is ready.
func (b *Broker) warnOfUnknownLogsWhenReady(ctx context.Context, store *log.Store, found []string) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		if b.member.Ready(ctx) == nil {
			datadir.WarnOfUnknownLogs(store, b.replicas, found, b.logger)
		}
	}()
	b.parts = append(b.parts, func(context.Context) error {
		cancel()
		<-done
		return nil
	})
}
