package group

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rillog/rillog"
)

const (
	// nearLimitPercent is the share of group.max.count from which the broker warns.
	nearLimitPercent = 80
	// limitWarningInterval spaces out each of the two warnings.
	limitWarningInterval = 10 * time.Minute

	limitRemedy = "delete groups that are not used, or raise group.max.count"
)

// groupCounter counts the groups of all the machines of a broker, and refuses new groups past
// the limit. Stored groups are counted but never refused. It is safe for concurrent use.
type groupCounter struct {
	limit  int
	logger *slog.Logger
	// led lists the partitions that the broker leads. The counts of the others are stale.
	led func() []int32

	mu     sync.Mutex
	counts map[int32]int
	// The warnings are silent until these times.
	nextNear, nextFull time.Time
}

func (c *groupCounter) set(partition int32, groups int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[int32]int{}
	}
	c.counts[partition] = groups
}

// admit counts a new group, or refuses it.
func (c *groupCounter) admit(partition int32, id string, now time.Time) error {
	led := c.led()
	c.mu.Lock()
	total := c.total(led)
	full := total >= c.limit
	if !full {
		c.counts[partition]++
	}
	warn := full && warningDue(&c.nextFull, now)
	c.mu.Unlock()
	if !full {
		c.warnIfNear(now)
		return nil
	}
	if warn {
		c.logger.Error("new groups are refused; "+limitRemedy, "group", id, "groups", total, "limit", c.limit)
	}
	return fmt.Errorf("%w: group %q is new, and its broker has %d groups with a limit of %d; %s", rillog.ErrGroupMaxSizeReached, id, total, c.limit, limitRemedy)
}

func (c *groupCounter) warnIfNear(now time.Time) {
	led := c.led()
	c.mu.Lock()
	total := c.total(led)
	warn := int64(total)*100 >= int64(c.limit)*nearLimitPercent && warningDue(&c.nextNear, now)
	c.mu.Unlock()
	if warn {
		c.logger.Warn("this broker is near its limit of groups; "+limitRemedy, "groups", total, "limit", c.limit)
	}
}

func (c *groupCounter) total(led []int32) (groups int) {
	for _, partition := range led {
		groups += c.counts[partition]
	}
	return groups
}

// warningDue reports whether a warning is due, and if so delays the next.
func warningDue(next *time.Time, now time.Time) bool {
	if now.Before(*next) {
		return false
	}
	*next = now.Add(limitWarningInterval)
	return true
}
