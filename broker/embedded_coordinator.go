package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/datadir"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/log"
)

// openEmbedded gives the broker the default coordinator, but never an empty one to a directory that has data.
func openEmbedded(ctx context.Context, cfg *Config, store *log.Store, id datadir.Identity) (coordinator.Coordinator, error) {
	dir, hasData := filepath.Join(store.Dir(), datadir.CoordinatorDir), id.HasData()
	refuse := func(problem string) error {
		return fmt.Errorf("%w: %s, %s; %s", rillog.ErrInconsistentClusterID, id.DescribeData(), problem, datadir.LostMetadataRemedy)
	}
	if _, err := store.FS().List(dir); hasData && errors.Is(err, fs.ErrNotExist) {
		if id.ClusterID == "" {
			return nil, refuse("and " + dir + " is missing too")
		}
		return nil, refuse(fmt.Sprintf("on a %s coordinator, but none is given and %s is missing", id.Coordinator, dir))
	}
	embedded, err := watch.Open(ctx, watch.Config{Dir: dir, Logger: cfg.Logger, FS: cfg.FS})
	if err != nil {
		return nil, err
	}
	if !hasData {
		return embedded, nil
	}
	if _, _, err = embedded.Get(ctx, metadata.ClusterIDKey); errors.Is(err, watch.ErrNoNode) {
		err = refuse("but " + dir + " holds no cluster")
	}
	if err != nil {
		return nil, errors.Join(err, embedded.Close(context.WithoutCancel(ctx)))
	}
	return embedded, nil
}
