package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/broker/internal/cluster"
	"github.com/rillog/rillog/broker/internal/datadir"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/log"
)

// start builds the broker from the disk upwards, and notes how to stop each part.
func (b *Broker) start(ctx context.Context, cfg *Config) error {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Listener != nil {
		b.entrances = append(b.entrances, closeListener(cfg.Listener))
	}
	if cfg.Coordinator != nil {
		b.parts = append(b.parts, cfg.Coordinator.Close)
	}
	// The controller reports this too, but only once the store is open, which can take long.
	coordinator.Describe(cfg.Coordinator).ReportBrokerState(coordinator.BrokerOpening)
	host, port, err := cfg.advertised()
	if err = errors.Join(cfg.check(), err); err != nil {
		return invalidConfig(err)
	}
	if b.protection, err = b.protect(cfg); err != nil {
		return invalidConfig(err)
	}

	if cfg.FS == nil {
		// The host may change its working directory later.
		if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
			return vfs.Classify(err)
		}
	}

	fsys := vfs.OrOS(cfg.FS)
	if err := datadir.RefuseKafkaDir(fsys, cfg.Dir); err != nil {
		return err
	}

	// The store comes first: its lock and format version speak for the whole directory.
	store, err := log.Open(ctx, cfg.Dir, log.StoreConfig{Logger: cfg.Logger, FS: b.startMeter(fsys, cfg, b.view), Clock: cfg.Clock})
	if err != nil {
		return err
	}
	b.parts = append([]part{store.Close}, b.parts...)
	id, err := datadir.LoadIdentity(store, cfg.ID, cfg.idGiven || cfg.ID != 0, cfg.Logger)
	if err != nil {
		return err
	}
	embedded := cfg.Coordinator == nil
	b.self.ID = id.BrokerID
	if cfg.Listener != nil {
		b.self.Addr = net.JoinHostPort(host, strconv.Itoa(int(port)))
	}
	if cfg.Coordinator == nil {
		if err := b.openEmbedded(ctx, cfg, id); err != nil {
			return err
		}
	}
	self := metadata.Broker{ID: b.self.ID, Host: host, Port: port, Rack: cfg.Rack, Directory: store.ID()}
	if err := b.join(ctx, cfg, store, id, embedded, self); err != nil {
		return err
	}
	if coordinator.Describe(cfg.Coordinator).WaitsForPeers {
		b.warnOfUnknownLogsWhenReady(ctx, store, id.Logs)
		return nil
	}
	if err := b.Ready(ctx); err != nil {
		return err
	}
	datadir.WarnOfUnknownLogs(store, b.replicas, id.Logs, cfg.Logger)
	return nil
}

// join builds the parts, makes the broker a member and opens the ways in.
func (b *Broker) join(ctx context.Context, cfg *Config, store *log.Store, id datadir.Identity, embedded bool, self metadata.Broker) error {
	info := coordinator.Describe(cfg.Coordinator)
	kind, err := datadir.CoordinatorKind(info)
	if err != nil {
		return invalidConfig(err)
	}
	local := wire.NewLocal(ctx, cfg.Dial, b.self)
	local.SetCredentials(b.protection.credentials)
	local.Log = cfg.Logger
	b.dialer, b.entrances = local, append(b.entrances, local.Close)
	if !local.Connect(info.LocalNetwork) {
		return fmt.Errorf("%w: another broker in this process is broker %d", rillog.ErrDuplicateBrokerID, self.ID)
	}
	b.explain = func(err error) error { return id.Explain(err, kind) }
	engine, err := controller.Start(ctx, cfg.Coordinator, controller.Config{
		TopicDefaults: cfg.TopicDefaults, Partitions: cfg.Partitions, ReplicationFactor: cfg.ReplicationFactor,
		OffsetsPartitions: cfg.Groups.OffsetsPartitions, TransactionPartitions: cfg.Transactions.StatePartitions,
		LeaderRebalanceInterval: cfg.LeaderRebalanceInterval, DisableLeaderRebalance: cfg.DisableLeaderRebalance,
		DisableTopicDeletion: cfg.DisableTopicDeletion, Logger: cfg.Logger,
	})
	if err != nil {
		return err
	}
	b.parts = append(b.parts, engine.Close)
	b.member = cluster.New(cluster.Config{
		Engine: engine, ExistingData: existingData(id), LastEpoch: datadir.StoredLogs{Store: store}.LastEpoch,
		Self: self, Protocol: b.protection.protocol(), ClusterID: id.ClusterID, View: b.view, Dialer: local, HasLocalNetwork: info.LocalNetwork != nil,
		Enrol: func(clusterID string) error { return id.Save(clusterID, kind, embedded) },
	})
	b.controller = engine.Controller(b, b.member)

	a := &assembly{cfg: cfg, self: b.self, store: store, view: b.view, dialer: local, authority: b.member, broker: b}
	a.serve(api.Private(wire.KeyCommand, b.member.HandleCommand), api.Private(wire.KeyControllerRequest, b.member.HandleRequest))
	if err := a.startReplicas(ctx); err != nil {
		return errors.Join(err, b.member.Close(ctx))
	}
	b.replicas = a.replicas
	a.startStorage(ctx)
	a.startAdmin()
	err = a.startCoordinators(ctx)
	// The member stops before the parts that it commands.
	if a.onClose(b.member.Close); err != nil {
		return err
	}

	if err := b.member.Join(ctx, b.replicas); err != nil {
		return err
	}
	b.logger, b.handsOver = cfg.Logger, !cfg.DisableHandOver
	return b.serve(ctx, cfg, local, b.measure(store, b.member.Gate(a.handler())))
}
