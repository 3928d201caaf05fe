package datadir

import (
	"encoding/base64"
	"errors"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/replica"
)

// partitionLogs names what the directory holds of partitions: the logs that carry a topic id, and the
// directories of records that the checkpoint does not list. It warns of all that cannot be served.
func partitionLogs(store *log.Store, logger *slog.Logger) (names []string) {
	for _, f := range store.Unlisted() {
		logger.Warn("a directory is not among the logs, and is not served; 'rillog verify' says more", "log", f.Name, "error", f.Err)
		if errors.Is(f.Err, rillog.ErrCorrupt) {
			names = append(names, f.Name)
		}
	}
	for _, name := range store.Names() {
		if store.Owner(name) != "" {
			names = append(names, name)
		} else {
			logger.Warn("a log belongs to no topic, and is not served", "log", name)
		}
	}
	return names
}

// WarnOfUnknownLogs names the logs among found that got no role, and those whose role is older
// than they are. Call it once the broker is ready, when it has all its roles.
func WarnOfUnknownLogs(store *log.Store, replicas *replica.Manager, found []string, logger *slog.Logger) {
	unknown := map[string]bool{}
	for _, name := range found {
		unknown[name] = true
	}
	for _, tp := range replicas.Held() {
		delete(unknown, tp.String())
		p, err := replicas.Partition(tp)
		if err != nil {
			continue
		}
		// The role is read last, since it may advance meanwhile.
		if last := (StoredLogs{store}).LastEpoch(tp, p.Role().TopicID); last > p.Role().LeaderEpoch {
			logger.Error("a log has a later leader epoch than the metadata, and takes no writes until the epoch has caught up; "+
				"the metadata may be from an older copy: put back the newer one", "log", tp.String(), "log_epoch", last, "leader_epoch", p.Role().LeaderEpoch)
		}
	}
	for _, name := range store.Names() {
		if unknown[name] {
			logger.Warn("the metadata gives this broker no partition for a log, which is kept and not served; "+
				"unless its topic is being deleted, the metadata may be from an older copy", "log", name)
		}
	}
}

// findUnknownLogs compares the logs with the embedded coordinator's metadata.
func (in *inspection) findUnknownLogs(get func(key string) []byte, id Identity) {
	cluster, err := metadata.Decode[metadata.ClusterID](get(metadata.ClusterIDKey))
	switch {
	case err == nil && cluster.Closed != "": // the metadata has moved
	case err != nil || id.ClusterID != "" && id.ClusterID != cluster.ID:
		in.noteEveryLog("the coordinator is empty or another cluster's, and does not know this log; " + LostMetadataRemedy)
	default:
		for _, l := range in.logs.Logs() {
			if !isAssigned(get, l) {
				in.unknown = append(in.unknown, l.Name)
				in.damage = append(in.damage, rillog.Damage{File: filepath.Join(in.dir.Path, l.Name), First: l.Start, Next: l.End, Remedy: "set it aside",
					Problem: "the metadata does not know this log; " + CoordinatorDir + "/ may be from an older copy"})
			}
		}
	}
}

// noteEveryLog gives no remedy: the logs' metadata may only be elsewhere.
func (in *inspection) noteEveryLog(problem string) {
	for _, l := range in.logs.Logs() {
		in.damage = append(in.damage, rillog.Damage{File: filepath.Join(in.dir.Path, l.Name), Problem: problem})
	}
}

func isAssigned(get func(key string) []byte, l log.Info) bool {
	tp, ok := parseLogName(l.Name)
	if !ok {
		return false
	}
	stored := get(metadata.AssignmentKey(tp.Topic))
	assignment, err := metadata.Decode[metadata.Assignment](stored)
	if err != nil {
		return len(stored) > 0 // a topic whose metadata cannot be read is known, and offline
	}
	return assignment.TopicID == l.Owner && assignment.Partitions[tp.Partition] != nil
}

// parseLogName splits TOPIC-N.
func parseLogName(name string) (tp rillog.TopicPartition, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	partition, err := strconv.ParseInt(name[dash+1:], 10, 32)
	if dash < 0 || err != nil {
		return tp, false
	}
	return rillog.TopicPartition{Topic: name[:dash], Partition: int32(partition)}, true
}

func isPartitionName(name string) bool {
	_, ok := parseLogName(name)
	return ok
}

// isTopicID reports whether a log's owner has the form of rillog.TopicID.String.
func isTopicID(owner string) bool {
	id, err := base64.RawURLEncoding.DecodeString(owner)
	return err == nil && len(id) == len(rillog.TopicID{})
}
