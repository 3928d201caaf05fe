package console

import (
	"context"
	"time"

	"github.com/rillog/rillog/broker/internal/readonly"
	"github.com/rillog/rillog/consumer/queue"
)

const (
	queuesPerPage      = 25
	deadLettersPerPage = 25
)

type queueRow struct {
	Name string
	queue.Stats
	Err error
}

type queueDetail struct {
	queueRow
	Letters []deadLetter
}

// deadLetter keeps no more of a dead letter than is shown.
type deadLetter struct {
	ID, Key, Args, Error excerpt
	Attempts             int
	EnqueuedAt, FailedAt time.Time
}

func (c *Console) queueRow(ctx context.Context, name string) queueRow {
	stats, err := queue.NewAdmin(c.conn, name).Stats(ctx)
	return queueRow{name, stats, err}
}

func (c *Console) queues(ctx context.Context, p *page) ([]queueRow, error) {
	p.Title, p.Section = "Queues", "queues"
	names, err := queue.List(ctx, c.conn)
	if err != nil {
		return nil, err
	}
	if names, err = paged(p, names, queuesPerPage); err != nil {
		return nil, err
	}
	rows := make([]queueRow, len(names))
	readonly.Each(len(names), func(i int) { rows[i] = c.queueRow(ctx, names[i]) })
	return rows, nil
}

func (c *Console) queue(ctx context.Context, p *page) (*queueDetail, error) {
	p.Title, p.Section = p.Param("name"), "queues"
	detail := &queueDetail{queueRow: c.queueRow(ctx, p.Param("name"))}
	if detail.Err != nil {
		return nil, detail.Err
	}
	from, _, err := p.window(int(detail.Dead), deadLettersPerPage)
	if err != nil {
		return nil, err
	}
	for l, err := range queue.NewAdmin(c.conn, detail.Name).DeadLetters(ctx) {
		if p.warn(err); err != nil || len(detail.Letters) == deadLettersPerPage {
			break
		}
		if from--; from < 0 {
			detail.Letters = append(detail.Letters, deadLetter{
				excerptOf([]byte(l.ID), nameBytes), excerptOf([]byte(l.Key), nameBytes), excerptOf(l.Args, excerptBytes),
				excerptOf([]byte(l.Error), excerptBytes), l.Attempts, l.EnqueuedAt, l.FailedAt,
			})
		}
	}
	return detail, nil
}
