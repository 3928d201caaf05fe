package broker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/rescue"
	"github.com/rillog/rillog/log"
)

// findLogs names what the directory holds of partitions: the logs that carry a topic id, and the
// directories of records that the checkpoint does not list. It warns of all that cannot be served.
func findLogs(cfg *Config, store *log.Store) (names []string) {
	for _, f := range store.Unlisted() {
		cfg.Logger.Warn("a directory is not among the logs, and is not served; 'rillog verify' says more", "log", f.Name, "error", f.Err)
		if errors.Is(f.Err, rillog.ErrCorrupt) {
			names = append(names, f.Name)
		}
	}
	for _, name := range store.Names() {
		if store.Owner(name) != "" {
			names = append(names, name)
		} else {
			cfg.Logger.Warn("a log belongs to no topic, and is not served", "log", name)
		}
	}
	return names
}

// storedLogs answers for a store's logs, open or not, without I/O.
type storedLogs struct{ store *log.Store }

func (s storedLogs) has(tp rillog.TopicPartition, id rillog.TopicID) bool {
	return s.store.Owner(tp.String()) == id.String()
}

func (s storedLogs) hasAny(tp rillog.TopicPartition) bool {
	return s.store.Owner(tp.String()) != ""
}

func (s storedLogs) lastEpoch(tp rillog.TopicPartition, id rillog.TopicID) int32 {
	if !s.has(tp, id) {
		return -1
	}
	return s.store.Reached(tp.String()).LastEpoch
}

// warnOfUnknownLogs names the logs that the directory was opened with and that
// got no role, or one that is older than they are. It is for a broker that has been told everything.
func (b *Broker) warnOfUnknownLogs(store *log.Store, found []string) {
	unknown := map[string]bool{}
	for _, name := range found {
		unknown[name] = true
	}
	for _, tp := range b.replicas.Held() {
		delete(unknown, tp.String())
		p, err := b.replicas.Partition(tp)
		if err != nil {
			continue
		}
		// The role is read last, since it may advance meanwhile.
		if last := (storedLogs{store}).lastEpoch(tp, p.Role().TopicID); last > p.Role().LeaderEpoch {
			b.logger.Error("a log has a later leader epoch than the metadata, and takes no writes until the epoch has caught up; "+
				"the metadata may be from an older copy: put back the newer one", "log", tp.String(), "log_epoch", last, "leader_epoch", p.Role().LeaderEpoch)
		}
	}
	for _, name := range store.Names() {
		if unknown[name] {
			b.logger.Warn("the metadata gives this broker no partition for a log, which is kept and not served; "+
				"unless its topic is being deleted, the metadata may be from an older copy", "log", name)
		}
	}
}

// watchForUnknownLogs is warnOfUnknownLogs for an Open that does not wait until the broker is ready.
func (b *Broker) watchForUnknownLogs(ctx context.Context, store *log.Store, found []string) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		if b.member.Ready(ctx) == nil {
			b.warnOfUnknownLogs(store, found)
		}
	}()
	b.parts = append(b.parts, func(context.Context) error {
		cancel()
		<-done
		return nil
	})
}

// findUnknownLogs holds the logs against the embedded coordinator's tree.
func (e *examination) findUnknownLogs(logs rescue.Survey, keys rescue.Keys, id identity) {
	cluster, err := metadata.Decode[metadata.ClusterID](keys(metadata.ClusterIDKey))
	switch {
	case err == nil && cluster.Closed != "": // the metadata has moved
	case err != nil || id.clusterID != "" && id.clusterID != cluster.ID:
		e.noteOrphans(logs, "the coordinator is empty or another cluster's, and does not know this log; "+lostMetadataRemedy)
	default:
		for _, l := range logs.Logs() {
			if !isAssigned(keys, l) {
				e.unknown = append(e.unknown, l.Name)
				e.damage = append(e.damage, rillog.Damage{File: filepath.Join(e.dir.Path, l.Name), First: l.Start, Next: l.End, Remedy: "set it aside",
					Problem: "the metadata does not know this log; " + coordinatorDir + "/ may be from an older copy"})
			}
		}
	}
}

// noteOrphans reports every log, without a remedy: their metadata may only be elsewhere.
func (e *examination) noteOrphans(logs rescue.Survey, problem string) {
	for _, l := range logs.Logs() {
		e.damage = append(e.damage, rillog.Damage{File: filepath.Join(e.dir.Path, l.Name), Problem: problem})
	}
}

func isAssigned(keys rescue.Keys, l rescue.Log) bool {
	dash := strings.LastIndexByte(l.Name, '-')
	partition, err := strconv.ParseInt(l.Name[dash+1:], 10, 32)
	if dash < 0 || err != nil {
		return false
	}
	stored := keys(metadata.AssignmentKey(l.Name[:dash]))
	assignment, err := metadata.Decode[metadata.Assignment](stored)
	if err != nil {
		return len(stored) > 0 // a topic whose metadata cannot be read is known, and offline
	}
	return assignment.TopicID == l.Owner && assignment.Partitions[int32(partition)] != nil
}

// setUnknownAside opens the store, so the examination must have let go of it.
func (e *examination) setUnknownAside(ctx context.Context) (aside []string, err error) {
	store, err := log.Open(ctx, e.dir.Path, log.StoreConfig{FS: e.dir.FS})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.Close(ctx)) }()
	for _, name := range e.unknown {
		path, err := store.SetAside(ctx, name)
		if err != nil {
			return aside, fmt.Errorf("set %s aside: %w", name, err)
		}
		if path != "" {
			aside = append(aside, path)
		}
	}
	return aside, nil
}
