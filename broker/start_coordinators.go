package broker

import (
	"context"

	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/broker/internal/datadir"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/clock"
)

// startCoordinators builds the parts that run on the internal topics.
func (a *assembly) startCoordinators(ctx context.Context) error {
	replicas := statelog.OnReplicas(a.replicas, clock.Of(a.store.Clock()))
	groups, err := group.New(ctx, a.cfg.Groups.config(), group.Host{
		BrokerID: a.self.ID, Logger: a.cfg.Logger, View: a.view, Replicas: replicas, Controller: a.authority,
		HasLog: datadir.StoredLogs{Store: a.store}.Has, Clock: a.store.Clock(),
	})
	if err != nil {
		return err
	}
	a.onClose(groups.Close)
	transactions, err := txn.New(ctx, a.cfg.Transactions.config(), txn.Host{
		BrokerID: a.self.ID, Logger: a.cfg.Logger, View: a.view, Replicas: replicas, Controller: a.authority, Dialer: a.dialer,
		HasLog: datadir.StoredLogs{Store: a.store}.HasAny, Clock: a.store.Clock(),
	})
	if err != nil {
		return err
	}
	a.onClose(transactions.Close)

	data := a.data()
	data.Transactions = transactions
	a.serve(data.Routes()...)
	a.serve(api.Groups{Coordinator: groups, Transactions: transactions}.Routes()...)
	a.serve(api.Transactions{Coordinator: transactions, Groups: groups, Data: data}.Routes()...)
	return nil
}
