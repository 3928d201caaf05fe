//go:build unix

package faults

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/zkserver"
)

const (
	onRaft      = "raft"
	onZooKeeper = "zookeeper"

	ensembleSize = 3
)

// processCluster is a cluster of `rillog serve` processes, which keep their addresses and directories.
type processCluster struct {
	*harness
	rillog, dir string
	// addrs are for clients. They and brokers are in order of id, from 1.
	addrs               []string
	brokers, zookeepers daemons
}

// newProcessCluster starts nothing. What is started later ends with the test.
func newProcessCluster(t *harness, rillog, backend string) *processCluster {
	n := t.plan.brokers
	addrs, err := zkserver.FreeAddresses(2*n + 3*ensembleSize)
	require.NoError(t.t, err)
	f := &processCluster{harness: t, rillog: rillog, dir: t.t.ArtifactDir(), addrs: addrs[:n]}
	t.t.Cleanup(func() { f.all().kill() })

	var coordinator []string
	if backend == onRaft {
		var peers []string
		for i, addr := range addrs[n : 2*n] {
			peers = append(peers, fmt.Sprintf("%d=%s", i+1, addr))
		}
		coordinator = []string{
			"--raft-peers", strings.Join(peers, ","),
			"--override", millis("broker.session.timeout.ms", t.plan.session), "--override", millis("controller.quorum.election.timeout.ms", t.plan.session/6),
		}
	} else {
		coordinator = []string{"--zookeeper", f.addEnsemble(addrs[2*n:]), "--override", millis("zookeeper.session.timeout.ms", t.plan.session)}
	}
	for i, addr := range f.addrs {
		id := int32(i + 1)
		args := append([]string{"serve", "--id", fmt.Sprint(id), "--listen", addr, "--data-dir", f.dataDir(id)}, coordinator...)
		for _, setting := range f.settings() {
			args = append(args, "--override", setting)
		}
		f.brokers = append(f.brokers, &daemon{
			harness: t, name: fmt.Sprint(id), command: func() *exec.Cmd { return exec.Command(rillog, args...) },
			ready: "rillog: listening on", keep: func(string) bool { return true }, excused: brokerExcused,
		})
	}
	return f
}

// brokerExcused allows a clean stop, and two ends of one that has not served yet:
// by a SIGTERM that came before its handler, and for want of an answer from ZooKeeper.
func brokerExcused(l *process) bool {
	return l.termed && l.cmd.ProcessState.Success() ||
		!l.served.Load() && (l.termed && l.diedOf(syscall.SIGTERM) || strings.Contains(l.lastLine, "no ZooKeeper server has answered"))
}

// addEnsemble returns its connection string.
func (f *processCluster) addEnsemble(addrs []string) string {
	var ensemble zkserver.Ensemble
	var connect []string
	for own := range slices.Chunk(addrs, 3) {
		i := len(ensemble)
		name := fmt.Sprint("zk", i+1)
		peer := zkserver.Peer{Dir: filepath.Join(f.dir, name), Clients: own[0], Quorum: own[1], Election: own[2]}
		require.NoError(f.t, os.Mkdir(peer.Dir, 0o700))
		ensemble, connect = append(ensemble, peer), append(connect, peer.Clients)
		f.zookeepers = append(f.zookeepers, &daemon{
			harness: f.harness, name: name,
			command: func() *exec.Cmd {
				cmd, err := ensemble.Command(context.WithoutCancel(f.t.Context()), i)
				require.NoError(f.t, err)
				return cmd
			},
			ready: " - broadcast",
			keep: func(line string) bool {
				return slices.ContainsFunc([]string{" - broadcast", "changed: looking", "Expiring session", "Error: ", "xiting"}, func(s string) bool { return strings.Contains(line, s) })
			},
			excused: func(l *process) bool { return l.termed },
		})
	}
	return strings.Join(connect, ",")
}

// settings are those of plan.configure that all brokers share, by their names in a properties file.
func (f *processCluster) settings() []string {
	p := f.plan
	settings := []string{
		"auto.create.topics.enable=false", "default.replication.factor=3", "log.segment.bytes=" + p.segmentBytes, "log.index.interval.bytes=256",
		"log.retention.check.interval.ms=2000", "log.cleaner.backoff.ms=2000", "leader.imbalance.check.interval.seconds=15",
		fmt.Sprint("offsets.topic.num.partitions=", internalPartitions), fmt.Sprint("transaction.state.log.num.partitions=", internalPartitions),
		millis("replica.lag.time.max.ms", p.maxLag), millis("disk.timeout.ms", 2*p.maxLag), millis("group.consumer.session.timeout.ms", memberTimeout),
	}
	if p.has(treeOffsets) {
		settings = append(settings, "offsets.storage=coordinator")
	}
	if p.has(scrubs) {
		settings = append(settings, millis("disk.scrub.interval.ms", scrubInterval))
	}
	return settings
}

func millis(name string, d time.Duration) string { return fmt.Sprint(name, "=", d.Milliseconds()) }

func (f *processCluster) dataDir(id int32) string {
	return filepath.Join(f.dir, fmt.Sprint("broker", id))
}

func (f *processCluster) all() daemons { return slices.Concat(f.zookeepers, f.brokers) }

// startAll starts whatever is down or goes down, as a supervisor would, until all serve.
func (f *processCluster) startAll() {
	for _, tier := range []daemons{f.zookeepers, f.brokers} {
		f.await("the servers to start", func() error {
			if tier.start(); f.t.Failed() {
				f.t.FailNow()
			}
			if late := slices.DeleteFunc(slices.Clone(tier), (*daemon).serving); len(late) > 0 {
				return fmt.Errorf("%v do not serve", late)
			}
			return nil
		})
	}
}

func (f *processCluster) crashAll() {
	f.log.printf("-- SIGKILL %v", f.brokers)
	f.brokers.kill()
	f.startAll()
}

// stopBrokers wants each to stop cleanly.
func (f *processCluster) stopBrokers() {
	f.log.printf("-- SIGTERM %v", f.brokers)
	f.brokers.signal(syscall.SIGTERM)
	f.await("the brokers to stop", func() error {
		if slices.ContainsFunc(f.brokers, (*daemon).running) {
			return fmt.Errorf("one of %v goes on", f.brokers)
		}
		return nil
	})
}
