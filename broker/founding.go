package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs"
)

// existingData keeps a broker that has data from starting a new cluster. It is nil for one that has none.
func existingData(id identity) *controller.ExistingData {
	if !id.hasData() {
		return nil
	}
	closed := metadata.NewClusterID()
	closed.ID = cmp.Or(id.clusterID, closed.ID)
	const remedy = "move the cluster's metadata here with 'rillog migrate', or give the coordinator that holds it; " +
		"for a new cluster, empty this coordinator again and give the broker an empty directory"
	closed.Closed = fmt.Sprintf("broker %d has data, but this coordinator was empty: %s", id.brokerID, remedy)
	refusal := fmt.Errorf("%w: %s, but the coordinator holds no cluster: %s", rillog.ErrInconsistentClusterID, describeData(id), remedy)
	return &controller.ExistingData{Refusal: refusal, Closed: closed}
}

func describeData(id identity) string {
	const named = 10
	logs, text := id.logs, "the data directory has lost its "+identityFile
	if id.clusterID != "" {
		text = "the data directory belongs to cluster " + id.clusterID
	}
	switch {
	case len(logs) > named:
		return fmt.Sprintf("%s and holds the logs %v and %d more", text, logs[:named], len(logs)-named)
	case len(logs) > 0:
		return fmt.Sprintf("%s and holds the logs %v", text, logs)
	}
	return text
}

// lostMetadataRemedy is for a lone broker whose logs no metadata describes.
const lostMetadataRemedy = "put back " + coordinatorDir + "/ from a copy, restore a backup, or give the coordinator that the broker ran on; " +
	"to begin again, start on an empty directory: 'rillog dump' reads the records in this one"

// openEmbedded gives the broker the default coordinator, but never an empty one to a directory that has data.
func (b *Broker) openEmbedded(ctx context.Context, cfg *Config, id identity) error {
	dir, hasData := filepath.Join(cfg.Dir, coordinatorDir), id.hasData()
	refuse := func(problem string) error {
		return fmt.Errorf("%w: %s, %s; %s", rillog.ErrInconsistentClusterID, describeData(id), problem, lostMetadataRemedy)
	}
	if _, err := vfs.OrOS(cfg.FS).List(dir); hasData && errors.Is(err, fs.ErrNotExist) {
		if id.clusterID == "" {
			return refuse("and " + dir + " is missing too")
		}
		return refuse(fmt.Sprintf("on a %s coordinator, but none is given and %s is missing", id.backend, dir))
	}
	embedded, err := watch.Open(ctx, watch.Config{Dir: dir, Logger: cfg.Logger, FS: cfg.FS})
	if err != nil {
		return err
	}
	cfg.Coordinator, b.parts = embedded, append(b.parts, embedded.Close)
	if !hasData {
		return nil
	}
	if _, _, err = embedded.Get(ctx, metadata.ClusterIDKey); errors.Is(err, watch.ErrNoNode) {
		return refuse("but " + dir + " holds no cluster")
	}
	return err
}
