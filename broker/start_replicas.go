package broker

import (
	"context"

	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/broker/internal/cluster"
	"github.com/rillog/rillog/broker/internal/unread"
	"github.com/rillog/rillog/replica"
)

// startReplicas builds the parts that hold and copy records.
func (a *assembly) startReplicas(ctx context.Context) {
	losses := unread.NewReporter(ctx, unread.Host{BrokerID: a.self.ID, Logger: a.cfg.Logger, View: a.view, Dialer: a.dialer})
	a.onClose(losses.Close)
	a.replicas = replica.New(ctx, replica.Config{
		BrokerID: a.self.ID, Dir: a.cfg.Dir, Logger: a.cfg.Logger,
		RetentionCheckInterval: a.cfg.RetentionCheckInterval, CompactionCheckInterval: a.cfg.CompactionCheckInterval,
		View: a.view, Dialer: a.dialer, Reports: cluster.Reports{Controller: a.authority}, Removed: losses.Note,
		MaxLag: a.cfg.Replication.MaxLag, MaxBehind: a.cfg.Replication.MaxLagRecords,
		FetchWait: a.cfg.Replication.FetchWait, DiskTimeout: a.cfg.Replication.DiskTimeout,
	}, a.store)
	a.onClose(a.replicas.Close)
	a.serve(a.data().Routes()...)
}

func (a *assembly) data() api.Data { return api.Data{Replicas: a.replicas, Exists: a.view.Exists} }
