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

// startGroupsAndTransactions starts Kafka's group and transaction coordinators, which run
// on the internal topics. They are not Config.Coordinator, which stores the metadata.
func (s *services) startGroupsAndTransactions(ctx context.Context) error {
	replicas := statelog.OnReplicas(s.replicas, clock.Of(s.store.Clock()))
	groups, err := group.New(ctx, s.cfg.Groups.config(), group.Host{
		BrokerID: s.self.ID, Logger: s.cfg.Logger, View: s.view, Replicas: replicas, Controller: s.member,
		HasLog: datadir.StoredLogs{Store: s.store}.Has, Clock: s.store.Clock(),
	})
	if err != nil {
		return err
	}
	s.onClose(groups.Close)
	transactions, err := txn.New(ctx, s.cfg.Transactions.config(), txn.Host{
		BrokerID: s.self.ID, Logger: s.cfg.Logger, View: s.view, Replicas: replicas, Controller: s.member, Dialer: s.dialer,
		HasLog: datadir.StoredLogs{Store: s.store}.HasAny, Clock: s.store.Clock(), Partition: s.replicas.Partition,
	})
	if err != nil {
		return err
	}
	s.onClose(transactions.Close)

	data := s.startData(transactions)
	s.route(api.Groups{Coordinator: groups, Transactions: transactions}.Routes()...)
	s.route(api.Transactions{Coordinator: transactions, Groups: groups, Data: data}.Routes()...)
	return nil
}
