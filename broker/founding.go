package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/datadir"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs"
)

// existingData keeps a broker that has data from starting a new cluster. It is nil for one that has none.
func existingData(id datadir.Identity) *controller.ExistingData {
	if !id.HasData() {
		return nil
	}
	closed := metadata.NewClusterID()
	closed.ID = cmp.Or(id.ClusterID, closed.ID)
	const remedy = "move the cluster's metadata here with 'rillog migrate', or give the coordinator that holds it; " +
		"for a new cluster, empty this coordinator again and give the broker an empty directory"
	closed.Closed = fmt.Sprintf("broker %d has data, but this coordinator was empty: %s", id.BrokerID, remedy)
	refusal := fmt.Errorf("%w: %s, but the coordinator holds no cluster: %s", rillog.ErrInconsistentClusterID, id.DescribeData(), remedy)
	return &controller.ExistingData{Refusal: refusal, Closed: closed}
}

// openEmbedded gives the broker the default coordinator, but never an empty one to a directory that has data.
func (b *Broker) openEmbedded(ctx context.Context, cfg *Config, id datadir.Identity) error {
	dir, hasData := filepath.Join(cfg.Dir, datadir.CoordinatorDir), id.HasData()
	refuse := func(problem string) error {
		return fmt.Errorf("%w: %s, %s; %s", rillog.ErrInconsistentClusterID, id.DescribeData(), problem, datadir.LostMetadataRemedy)
	}
	if _, err := vfs.OrOS(cfg.FS).List(dir); hasData && errors.Is(err, fs.ErrNotExist) {
		if id.ClusterID == "" {
			return refuse("and " + dir + " is missing too")
		}
		return refuse(fmt.Sprintf("on a %s coordinator, but none is given and %s is missing", id.Coordinator, dir))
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
