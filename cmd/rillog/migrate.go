package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/coordinator/zookeeper"
)

const (
	// quorumTimeout bounds the wait for a raft cluster's other nodes.
	quorumTimeout = 30 * time.Second
	// deadSessionWait lets a new raft leader find out which sessions are those of dead processes.
	deadSessionWait = time.Second
)

type migrateFlags struct {
	dataDir, from, to, raftListen string
	id                            int32
}

func migrateCommand() *cobra.Command {
	var f migrateFlags
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move a stopped cluster's metadata to another coordinator",
		Long: "Move a stopped cluster's metadata to another coordinator. Run it once, for one of the brokers.\n" +
			"If it is interrupted, run it again. A BACKEND is watch[:DIR], raft[:DIR] or zookeeper:HOST:PORT,...[/CHROOT].",
		Example: "  rillog migrate --data-dir data --from watch --to raft\n  rillog migrate --data-dir data --from zookeeper:zk1:2181/rillog --to raft",
		Args:    noArguments,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dataDir, "data-dir", "", "the broker's data directory, `DIR`, which holds watch and raft unless they name another")
	flags.StringVar(&f.from, "from", "", "the `BACKEND` that holds the metadata")
	flags.StringVar(&f.to, "to", "", "the `BACKEND` to move it to")
	flags.Int32Var(&f.id, "id", 0, "the id of the broker and its raft node, `N` (default: the data directory's)")
	flags.StringVar(&f.raftListen, "raft-listen", "", "this raft node's `HOST:PORT`, if it is one of several")
	addClientFlags(cmd)
	return cmd
}

func (f *migrateFlags) run(cmd *cobra.Command) (err error) {
	if f.from == "" || f.to == "" || f.from == f.to {
		return usagef("give --from and --to, with two different backends")
	}
	if f.dataDir != "" {
		if err := checkDataDir(f.dataDir); err != nil {
			return err
		}
		if !has(cmd, "id") {
			if f.id, err = brokerIDIn(f.dataDir); err != nil {
				return err
			}
		}
	}
	from, err := f.location(cmd, f.from)
	if err != nil {
		return err
	}
	to, err := f.location(cmd, f.to)
	if err != nil {
		return err
	}
	return migrate(cmd.Context(), from, to, func(format string, args ...any) { notef(cmd, format, args...) })
}

func (f *migrateFlags) location(cmd *cobra.Command, text string) (location, error) {
	name, where, _ := strings.Cut(text, ":")
	log := logger(cmd)
	switch {
	case name == onZooKeeper:
		cfg, err := zookeeperConfig(where)
		cfg.Logger = log
		return zookeeperLocation(where, cfg), err
	case name != onWatch && name != onRaft:
		return location{}, usagef("the backend %q is not watch[:DIR], raft[:DIR] or zookeeper:HOST:PORT", text)
	case where == "" && f.dataDir == "":
		return location{}, usagef("give --data-dir, or %s:DIR", name)
	case name == onRaft && f.dataDir == "" && !has(cmd, "id"):
		return location{}, usagef("give --data-dir or --id, to name the raft node")
	case name == onRaft:
		cfg := raft.Config{Dir: cmp.Or(where, filepath.Join(f.dataDir, raftDir)), ID: f.id, Logger: log}
		err := commandRaftSecurity(cmd, &cfg)
		return raftLocation(backendSettings{raft: cfg, raftListen: f.raftListen}), err
	}
	p := watchLocation(watch.Config{Dir: cmp.Or(where, filepath.Join(f.dataDir, watchDir)), Logger: log})
	if where == "" {
		p.onlyBroker = &f.id
	}
	return p, nil
}

// location is a coordinator that metadata is moved from or to.
type location struct {
	name string
	// absent says that there is nothing yet, and open would create it.
	absent bool
	// shared says that other programs may keep keys there.
	shared bool
	// onlyBroker is set if no other broker could reach the location.
	onlyBroker *int32
	// open also lists the members, since joining a running cluster would disturb it.
	open func(context.Context) (coordinator.Coordinator, []coordinator.Member, error)
}

func isAbsent(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "format"))
	return errors.Is(err, fs.ErrNotExist)
}

func watchLocation(cfg watch.Config) location {
	return location{
		name: "watch in " + cfg.Dir, absent: isAbsent(cfg.Dir),
		open: func(ctx context.Context) (coordinator.Coordinator, []coordinator.Member, error) {
			tree, err := watch.Open(ctx, cfg) // its lock keeps every member out
			return tree, nil, err
		},
	}
}

func zookeeperLocation(ensemble string, cfg zookeeper.Config) location {
	return location{
		name: "zookeeper at " + ensemble, shared: cfg.Chroot == "",
		open: func(ctx context.Context) (coordinator.Coordinator, []coordinator.Member, error) {
			members, err := zookeeper.Members(ctx, cfg)
			if err != nil {
				return nil, nil, err
			}
			c, err := zookeeper.Open(ctx, cfg)
			return c, members, err
		},
	}
}

func raftLocation(b backendSettings) location {
	const advice = "start a majority of the other raft nodes with --override process.roles=controller"
	return location{
		name: fmt.Sprintf("raft node %d in %s", b.raft.ID, b.raft.Dir), absent: isAbsent(b.raft.Dir),
		open: func(ctx context.Context) (coordinator.Coordinator, []coordinator.Member, error) {
			node, err := b.openRaft(ctx, b.raft.Dir)
			if errors.Is(err, rillog.ErrInvalidConfig) && b.raftListen == "" {
				err = fmt.Errorf("%w; if it is one of several, give --raft-listen and %s", err, advice)
			}
			if err != nil {
				return nil, nil, err
			}
			wait, cancel := context.WithTimeout(ctx, quorumTimeout)
			defer cancel()
			members, err := node.Members(wait)
			if len(members) > 0 {
				time.Sleep(deadSessionWait)
				members, err = node.Members(wait)
			}
			if errors.Is(err, context.DeadlineExceeded) {
				err = fmt.Errorf("there is no quorum after %v: %s", quorumTimeout, advice)
			}
			if err != nil {
				return nil, nil, errors.Join(err, shut(ctx, node))
			}
			return node, members, nil
		},
	}
}
