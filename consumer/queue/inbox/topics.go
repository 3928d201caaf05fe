package inbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/kafka"
)

// Topic is zero if it does not exist.
type Topic struct {
	Name, ID   string
	Partitions int32
}

// Source names one of the topic's partitions in a protocol.Position.
func (t Topic) Source(partition int32) string { return fmt.Sprint(t.ID, "/", partition) }

// Topics are those of one queue. All but the Inbox are the first release's.
type Topics struct{ Inbox, Delayed, Dead, State Topic }

// Find gives the topics of a queue, as lookUp knows them.
func Find(queue string, lookUp func(name string) Topic) Topics {
	return Topics{
		Inbox: lookUp(kafka.QueueInbox(queue)), Delayed: lookUp(kafka.QueueDelayed(queue)),
		Dead: lookUp(kafka.QueueDead(queue)), State: lookUp(kafka.QueueState(queue)),
	}
}

// Describe is Find, by asking a cluster. It fails if there is no inbox.
func Describe(ctx context.Context, conn rillog.Conn, queue string) (Topics, error) {
	var errs []error
	topics := Find(queue, func(name string) Topic {
		info, err := admin.New(conn).DescribeTopic(ctx, name)
		if err == nil {
			return Topic{Name: name, ID: info.ID, Partitions: int32(len(info.Partitions))}
		}
		if name == kafka.QueueInbox(queue) || !errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
			errs = append(errs, err)
		}
		return Topic{}
	})
	return topics, errors.Join(errs...)
}

// IsOld reports whether the first release has opened the queue.
func (t Topics) IsOld() bool { return t.State != Topic{} }

// sources lists the topics that hold jobs.
func (t Topics) sources() []Topic {
	return slices.DeleteFunc([]Topic{t.Inbox, t.Delayed, t.Dead}, func(t Topic) bool { return t == Topic{} })
}

// OldWorkers counts the first release's workers in a queue's group.
func OldWorkers(ctx context.Context, conn rillog.Conn, queue string) (n int, err error) {
	members, err := admin.New(conn).ClassicMembers(ctx, kafka.QueueGroup(queue))
	if errors.Is(err, rillog.ErrGroupNotFound) {
		return 0, nil
	}
	for _, m := range members {
		if m.ClientID == kafka.OldQueueClientID {
			n++
		}
	}
	return n, err
}

// delayLevels gives the time for which the first release holds a job in each partition of its delayed topic.
var delayLevels = [...]time.Duration{100 * time.Millisecond, time.Second, 8 * time.Second, time.Minute, 10 * time.Minute, 2 * time.Hour, 24 * time.Hour}

// Delay sends a record that is not due for so many milliseconds to where a worker of the first
// release, which would run it at once from the inbox, holds it back.
func (t Topics) Delay(rec *rillog.Record, millis int64) {
	if millis <= 0 || int(t.Delayed.Partitions) < len(delayLevels) {
		return
	}
	level := len(delayLevels) - 1
	for level > 0 && delayLevels[level].Milliseconds() > millis {
		level--
	}
	rec.Topic, rec.Route = t.Delayed.Name, rillog.ToPartition(int32(level))
}
