package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/conf"
)

// coordinatorFlags are those of serve's flags that choose the coordinator.
type coordinatorFlags struct {
	coordinator, raftListen, raftPeers, ensemble string
}

func (f *coordinatorFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.coordinator, "coordinator", "", "keep the cluster's metadata in `BACKEND`: watch, raft or zookeeper (default: what the other settings imply, or watch)")
	flags.StringVar(&f.raftListen, "raft-listen", "", "listen for other raft nodes on `HOST:PORT` (default: this node's address among the peers)")
	flags.StringVar(&f.raftPeers, "raft-peers", "", "the raft voters, `ID=HOST:PORT`,... (controller.quorum.voters)")
	flags.StringVar(&f.ensemble, "zookeeper", "", "the ZooKeeper at `HOST:PORT`,...[/CHROOT] (zookeeper.connect)")
}

// take removes from settings those that the chosen backend uses. The broker
// warns of the rest.
func (f *coordinatorFlags) take(settings map[string]string) (b backendSettings, err error) {
	if b.name, err = f.choose(settings); err != nil {
		return b, err
	}
	roles := conf.CommaList(settings["process.roles"])
	if slices.ContainsFunc(roles, func(role string) bool { return role != "broker" && role != "controller" }) {
		return b, fmt.Errorf("%w: process.roles may list only broker and controller", rillog.ErrInvalidConfig)
	}
	if b.withoutBroker = len(roles) > 0 && !slices.Contains(roles, "broker"); b.withoutBroker && b.name != onRaft {
		return b, fmt.Errorf("%w: process.roles=controller needs --coordinator raft", rillog.ErrInvalidConfig)
	}
	switch b.name {
	case onRaft:
		err = f.takeRaft(&b, settings)
	case onZooKeeper:
		ensemble := cmp.Or(f.ensemble, takeSetting(settings, "zookeeper.connect"))
		if ensemble == "" {
			return b, usagef("give --zookeeper, or zookeeper.connect in --config")
		}
		if b.zookeeper, err = zookeeperConfig(ensemble); err == nil {
			b.zookeeper.SessionTimeout, err = takeMillis(settings, "zookeeper.session.timeout.ms")
		}
	}
	return b, err
}

// choose lets flags decide before settings do.
func (f *coordinatorFlags) choose(settings map[string]string) (string, error) {
	name := f.coordinator
	if name != "" && name != onWatch && name != onRaft && name != onZooKeeper {
		return "", usagef("--coordinator is %q, but must be watch, raft or zookeeper", name)
	}
	for _, flag := range []struct{ name, value, backend string }{
		{"raft-listen", f.raftListen, onRaft}, {"raft-peers", f.raftPeers, onRaft}, {"zookeeper", f.ensemble, onZooKeeper},
	} {
		if flag.value == "" {
			continue
		}
		if name = cmp.Or(name, flag.backend); name != flag.backend {
			return "", usagef("--%s cannot be combined with the %s coordinator", flag.name, name)
		}
	}
	switch voters, ensemble := settings["controller.quorum.voters"], settings["zookeeper.connect"]; {
	case name != "":
		return name, nil
	case voters != "" && ensemble != "":
		return "", usagef("both controller.quorum.voters and zookeeper.connect are set: choose with --coordinator")
	case voters != "":
		return onRaft, nil
	case ensemble != "":
		return onZooKeeper, nil
	}
	return onWatch, nil
}

func (f *coordinatorFlags) takeRaft(b *backendSettings, settings map[string]string) (err error) {
	delete(settings, "process.roles")
	b.raft.Dir, b.raft.Peers = takeSetting(settings, "metadata.log.dir"), map[int32]string{}
	for _, item := range conf.CommaList(cmp.Or(f.raftPeers, takeSetting(settings, "controller.quorum.voters"))) {
		n, err := parseRaftNode(item)
		if err != nil {
			return err
		}
		if b.raft.Peers[n.ID] != "" {
			return usagef("the raft peers list node %d twice", n.ID)
		}
		b.raft.Peers[n.ID] = n.Addr
	}
	if b.raft.ElectionTimeout, err = takeMillis(settings, "controller.quorum.election.timeout.ms"); err != nil {
		return err
	}
	if b.raft.SessionTimeout, err = takeMillis(settings, "broker.session.timeout.ms"); err != nil {
		return err
	}
	names := conf.CommaList(strings.ToUpper(takeSetting(settings, "controller.listener.names")))
	if err := takeRaftSecurity(&b.raft, settings, names); err != nil {
		return err
	}
	if b.withoutBroker {
		maps.DeleteFunc(settings, func(key, _ string) bool { return isConnectionKey(key) || key == "broker.principals" })
	}
	b.raftListen = cmp.Or(f.raftListen, takeListener(settings, "listeners", names))
	// A flag that moves the node overrides what the file advertises.
	if advertised := takeListener(settings, "advertised.listeners", names); f.raftListen == "" && f.raftPeers == "" {
		b.raft.AdvertisedAddr = advertised
	}
	return nil
}

func takeSetting(settings map[string]string, key string) string {
	defer delete(settings, key)
	return strings.TrimSpace(settings[key])
}

func takeMillis(settings map[string]string, key string) (time.Duration, error) {
	value := takeSetting(settings, key)
	if value == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(value, 10, 31)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%w: %s is %q, but must be a positive number of milliseconds", rillog.ErrInvalidConfig, key, value)
	}
	return time.Duration(n) * time.Millisecond, nil
}

// takeListener removes the named listeners from a list of NAME://HOST:PORT, and returns the address of the first.
func takeListener(settings map[string]string, key string, names []string) (address string) {
	var rest []string
	for _, item := range conf.CommaList(takeSetting(settings, key)) {
		if name, hostPort, _ := strings.Cut(item, "://"); slices.Contains(names, strings.ToUpper(name)) {
			address = cmp.Or(address, hostPort)
		} else {
			rest = append(rest, item)
		}
	}
	if len(rest) > 0 {
		settings[key] = strings.Join(rest, ",")
	}
	return address
}
