package broker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"regexp"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/datadir"
	"github.com/rillog/rillog/internal/vfs"
)

// The identity file ties a directory to one broker of one cluster. It is text:
//
//	version=1
//	cluster.id=MkU3OEVBNTcwNTJENDM2Qg
//	node.id=1
//	coordinator=watch
//	coordinator.embedded=true
//	crc32=5d3c1a07
//
// The fifth line is there only if the broker opens coordinator/ itself. The first release ignores it.
// The checksum covers the lines above it. Every version keeps the first and last line.
const (
	identityFile    = datadir.IdentityFile
	identityVersion = 1
	identityFormat  = "version=%d\ncluster.id=%s\nnode.id=%d\ncoordinator=%s\n"
	embeddedLine    = "coordinator.embedded=true\n"
)

// defaultID is the id of a new directory's broker, unless one is given.
const defaultID = 1

type identity struct {
	path      string
	brokerID  int32
	clusterID string // empty until the directory has joined a cluster
	// backend only words errors: after a migration, another holds the same cluster.
	backend string
	// embedded says that the last run kept the metadata in coordinator/, and embeds that this one does.
	embedded, embeds bool
	// logs names those that the directory was opened with.
	logs []string
}

// hasData says whether the directory needs metadata that a new cluster would lack.
func (id identity) hasData() bool { return id.clusterID != "" || len(id.logs) > 0 }

// refuseKafkaDir keeps our files out of a directory of Apache Kafka's, which
// would then not start. A copied server.properties points at one.
func refuseKafkaDir(fsys rillog.FS, dir string) error {
	const kafkaIdentityFile = "meta.properties"
	f, err := fsys.Open(filepath.Join(dir, kafkaIdentityFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return vfs.Classify(err)
	}
	return errors.Join(fmt.Errorf("%w: the directory has a %s, so it is Apache Kafka's; give Rillog one of its own (log.dirs)",
		rillog.ErrInvalidConfig, kafkaIdentityFile), f.Close())
}

// loadIdentity settles which broker the directory is opened as.
func loadIdentity(fsys rillog.FS, cfg *Config, logs []string) (identity, error) {
	id := identity{path: filepath.Join(cfg.Dir, identityFile), brokerID: defaultID, logs: logs}
	given := cfg.idGiven || cfg.ID != 0
	data, err := vfs.ReadFile(fsys, id.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && len(logs) > 0 && !given:
		// Under a guessed id, every partition might be offline.
		return id, fmt.Errorf("%w: %s is missing; give the broker's node.id to have it written again", rillog.ErrCorrupt, id.path)
	case errors.Is(err, fs.ErrNotExist):
		if given {
			id.brokerID = cfg.ID
		}
		return id, nil
	case err != nil:
		return id, vfs.Classify(err)
	}
	if err := id.decode(data); err != nil {
		return id, err
	}
	if given && cfg.ID != id.brokerID {
		return id, fmt.Errorf("%w: node.id is %d, but the directory belongs to broker %d", rillog.ErrInvalidConfig, cfg.ID, id.brokerID)
	}
	return id, nil
}

// validBackendName admits only what identityFormat can read back.
var validBackendName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func backendName(info coordinator.Info) string { return cmp.Or(info.Name, "custom") }

// enrol records the cluster that the directory belongs to, and where that is held.
func (id identity) enrol(fsys rillog.FS, clusterID, backend string) error {
	enrolled := id.clusterID == clusterID && id.backend == backend
	if enrolled && id.embedded == id.embeds {
		return nil
	}
	body := fmt.Appendf(nil, identityFormat, identityVersion, clusterID, id.brokerID, backend)
	if id.embeds {
		body = append(body, embeddedLine...)
	}
	err := vfs.WriteFile(fsys, id.path, withChecksum(body))
	if enrolled && vfs.IsFull(err) {
		return nil // only verify needs that line, and a full disk must open
	}
	return vfs.Classify(err)
}

// explain names the backends in a refusal that may come of giving the wrong one.
func (id identity) explain(err error, backend string) error {
	if id.clusterID == "" || id.backend == backend || !errors.Is(err, rillog.ErrInconsistentClusterID) {
		return err
	}
	return fmt.Errorf("%w; the directory was last used with the %s coordinator, and is now given %s", err, id.backend, backend)
}

func withChecksum(body []byte) []byte {
	return fmt.Appendf(bytes.Clone(body), "crc32=%08x\n", crc32.ChecksumIEEE(body))
}

func (id *identity) decode(data []byte) error {
	body := data[:max(0, len(data)-len(withChecksum(nil)))]
	if !bytes.Equal(data, withChecksum(body)) {
		return fmt.Errorf("%w: %s fails its checksum", rillog.ErrCorrupt, id.path)
	}
	id.embedded = bytes.HasSuffix(body, []byte(embeddedLine))
	var version int
	_, err := fmt.Sscanf(string(body), identityFormat, &version, &id.clusterID, &id.brokerID, &id.backend)
	if version > identityVersion {
		return fmt.Errorf("%w: %s has version %d, and the newest known is %d", rillog.ErrNewerFormat, id.path, version, identityVersion)
	}
	if err != nil {
		return fmt.Errorf("%w: %s: %w", rillog.ErrCorrupt, id.path, err)
	}
	return nil
}
