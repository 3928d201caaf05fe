package broker

import (
	"cmp"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/datadir"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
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
