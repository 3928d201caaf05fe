package broker

import (
	"context"

	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/broker/internal/cluster"
	"github.com/rillog/rillog/broker/internal/unread"
	"github.com/rillog/rillog/replica"
)

// startReplicas builds the parts that hold and copy records.
func (a *assembly) startReplicas(ctx context.Context) error {
	losses := unread.NewReporter(ctx, unread.Host{BrokerID: a.self.ID, Logger: a.cfg.Logger, View: a.view, Dialer: a.dialer})
	a.onClose(losses.Close)
	replicas, err := replica.Start(a.store, replica.Config{
		MaxLag: a.cfg.Replication.MaxLag, MaxLagRecords: a.cfg.Replication.MaxLagRecords,
		FetchWait: a.cfg.Replication.FetchWait, DiskTimeout: a.cfg.Replication.DiskTimeout,
		RetentionCheckInterval: a.cfg.RetentionCheckInterval, CompactionCheckInterval: a.cfg.CompactionCheckInterval,
		Logger: a.cfg.Logger,
	})
	if err != nil {
		return err
	}
	a.replicas = replicas
	a.onClose(replicas.Close)
	a.serve(a.data().Routes()...)
	return replicas.Attach(replica.Broker{ID: a.self.ID, View: a.view, Dialer: a.dialer, Reports: cluster.Reports{Controller: a.authority}, Removed: losses.Note})
}

func (a *assembly) data() api.Data { return api.Data{Replicas: a.replicas, Exists: a.view.Exists} }
