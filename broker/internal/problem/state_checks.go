package problem

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/cluster"
	"github.com/rillog/rillog/broker/internal/disk"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/replica"
)

// Config gives a Monitor the parts of its broker.
type Config struct {
	BrokerID int32
	View     *metadata.View
	Member   *cluster.Member
	Replicas *replica.Manager
	Disk     *disk.Monitor
	// DiskErr is nil unless the disk has failed or stalled. It must not wait.
	DiskErr func() error
	Logger  *slog.Logger
}

// stateChecks look only at memory.
type stateChecks struct {
	Config
	// inImage is what was found in image, which takes a pass over every partition.
	image   *metadata.Image
	inImage []finding
}

// clusterKinds are in the order of their checks. Each of the first three hides those after it.
var clusterKinds = []*kind{refused, noCoordinator, noController, unreachableBroker, offlinePartitions, underMinISR}

// run also returns the kinds that it could not look for.
func (c *stateChecks) run() (found []finding, unknown []*kind) {
	hiding := func(k *kind, cause string) ([]finding, []*kind) {
		return append(found, finding{kind: k, cause: cause}), clusterKinds[slices.Index(clusterKinds, k)+1:]
	}
	if err := c.DiskErr(); err != nil {
		found = append(found, finding{kind: diskFailed, cause: err.Error()})
	}
	switch m, _ := c.View.WatchMembership(); {
	case errors.Is(m.Err, rillog.ErrClosed):
		return found, clusterKinds
	case m.Err != nil:
		return hiding(refused, m.Err.Error())
	case !m.Live || m.Suspended:
		return hiding(noCoordinator, "the coordinator has no quorum, or cannot be reached")
	case !m.Synced:
		return hiding(noController, "it has a session, but no controller has reached it")
	}
	for _, b := range c.Member.Unreachable() {
		found = append(found, finding{unreachableBroker, fmt.Sprint(b.ID), fmt.Sprintf("broker %d at %s:%d: %v", b.ID, b.Host, b.Port, b.Err)})
	}
	if image := c.View.Image(); image != c.image {
		c.image, c.inImage = image, c.checkPartitions(image)
	}
	return append(found, c.inImage...), nil
}

// partitionCount names one of the partitions that it counts.
type partitionCount struct {
	count   int
	example string
}

func (p partitionCount) findings(k *kind) []finding {
	if p.count == 0 {
		return nil
	}
	return []finding{{kind: k, cause: fmt.Sprintf("%d in all, such as %s", p.count, p.example)}}
}

func (c *stateChecks) checkPartitions(image *metadata.Image) []finding {
	var offline, under partitionCount
	for _, t := range image.Topics() {
		for i, p := range t.Partitions {
			counted := &offline
			if p.Leader == c.BrokerID && len(p.ISR) < int(p.MinISR) {
				counted = &under
			} else if p.Leader != metadata.NoBroker {
				continue
			}
			if counted.count++; counted.count == 1 {
				counted.example = fmt.Sprintf("%s-%d, with replicas %v, of which %v are in sync and %d are needed", t.Name, i, p.Replicas, p.ISR, p.MinISR)
			}
		}
	}
	return slices.Concat(offline.findings(offlinePartitions), under.findings(underMinISR))
}
