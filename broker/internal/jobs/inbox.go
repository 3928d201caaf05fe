package jobs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/consumer/queue/inbox"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/kafka"
)

const (
	// inboxTrimInterval is how often the records that were taken are deleted.
	inboxTrimInterval = 5 * time.Second
	// oldWorkerCheck is how often the move looks whether the first release's workers have gone.
	oldWorkerCheck = 500 * time.Millisecond
	// quickMove is how long callers wait for the move before they use the inbox.
	quickMove = time.Second
)

// errReadAgain follows the move, and a change of the queue's topics.
var errReadAgain = errors.New("the inbox must be opened again")

// readInbox takes jobs from the queue's topics. It returns only with an error.
func (l *leader) readInbox() error {
	for {
		ctx, cancel := context.WithCancelCause(l.ctx)
		image := l.host.View.Image()
		topics := topicsIn(image, l.queue)
		var watching sync.WaitGroup
		watching.Go(func() { cancel(l.watchImage(ctx, image, topics)) })
		err := l.readTopics(ctx, topics)
		cancel(err)
		if watching.Wait(); !errors.Is(context.Cause(ctx), errReadAgain) {
			return err
		}
	}
}

// watchImage tells the machine when brokers come and go, and returns once the queue's topics differ.
func (l *leader) watchImage(ctx context.Context, seen *metadata.Image, topics inbox.Topics) error {
	l.tell((*machine).checkHosts)
	for {
		image, changed := l.host.View.Watch()
		if topicsIn(image, l.queue) != topics {
			return errReadAgain
		}
		if !slices.Equal(image.Brokers, seen.Brokers) {
			l.tell((*machine).checkHosts)
		}
		seen = image
		if err := chans.Await(ctx, changed); err != nil {
			return err
		}
	}
}

func (l *leader) readTopics(ctx context.Context, topics inbox.Topics) error {
	if topics.Inbox.Name == "" {
		<-ctx.Done() // the image comes after the role
		return ctx.Err()
	}
	var positions []protocol.Position
	moved, err := ask(ctx, l, func(m *machine) (bool, error) {
		positions = m.positions()
		return m.config.moved, nil
	})
	if err == nil && !moved {
		err = l.prepareMove(ctx, topics)
	}
	if err == nil {
		// A former leader would call the positions out of range, or hide which jobs have ended, and the reader would take old jobs again.
		err = l.refreshLeaders(ctx, topics.Inbox.Name, topics.Delayed.Name, topics.Dead.Name, topics.State.Name)
	}
	if err != nil {
		return err
	}
	r, err := inbox.Open(ctx, l.conn, topics, positions, !moved)
	if err != nil {
		return err
	}
	defer r.Close()
	if !moved {
		if err := l.move(ctx, r, topics); err != nil {
			return err
		}
		return errReadAgain
	}
	return l.follow(ctx, r)
}

// refreshLeaders waits until this broker's image, which its clients ask first, has the topics' current leaders. It skips empty names.
func (l *leader) refreshLeaders(ctx context.Context, topics ...string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout) // so that a missing controller is logged
	defer cancel()
	for _, topic := range topics {
		if topic == "" {
			continue
		}
		if _, err := controller.OpAwaitTopic.Call(ctx, l.host.Controller, controller.BrokerAndTopic{Broker: l.host.Dialer.Host().Broker, Topic: topic}); err != nil {
			return err
		}
	}
	return nil
}

func (l *leader) take(ctx context.Context, chunks []protocol.Chunk) error {
	req := &request{Request: &protocol.Request{Op: protocol.OpIntake, Chunks: chunks}, internal: true}
	if err := req.prepareChunks(); err != nil {
		return err
	}
	return l.do(ctx, func(m *machine) error { return m.intake(req) })
}

// prepareMove waits until no worker of the first release is left. One may have joined while the log was being made.
func (l *leader) prepareMove(ctx context.Context, topics inbox.Topics) error {
	// The image must be current, lest an old queue pass for a new one. So must that of the group's coordinator, which then refuses such workers.
	brokers := []metadata.Broker{{ID: l.host.Dialer.Host().Broker}}
	if topics.IsOld() {
		brokers = l.host.View.Image().Brokers
	}
	refreshing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, b := range brokers {
		if err := statelog.RefreshView(refreshing, l.host.Controller, b.ID); err != nil {
			return err
		}
	}
	if topicsIn(l.host.View.Image(), l.queue) != topics {
		return errReadAgain
	}
	if !topics.IsOld() {
		return nil
	}
	if err := l.refreshLeaders(ctx, kafka.OffsetsTopic); err != nil { // a former coordinator would not know of every worker
		return err
	}
	for logged := false; ; logged = true {
		waiting, err := l.awaitOldWorkers(ctx, l.queue)
		if waiting == nil {
			return err
		}
		if l.tell(func(m *machine) { m.notReady = *waiting }); !logged {
			l.logger.Warn("queue waits before it moves its jobs", "reason", waiting.Waiting)
		}
		if !chans.Sleep(ctx, oldWorkerCheck) {
			return ctx.Err()
		}
	}
}

// move takes all that the topics hold before any job starts, so that the jobs of a key keep their order.
// If it is interrupted, the next one goes on from the stored positions.
func (l *leader) move(ctx context.Context, r *inbox.Reader, topics inbox.Topics) error {
	began, total := time.Now(), 0
	take := func(ctx context.Context, chunks []protocol.Chunk) error {
		if time.Since(began) > quickMove {
			l.tell(func(m *machine) {
				m.notReady = protocol.Response{Waiting: "the queue is moving its jobs into its log", UseInbox: true}
			})
		}
		if l.host.Disk.Full() && r.Untrimmed() {
			if err := r.Trim(ctx); err != nil {
				return err
			}
		}
		return l.take(ctx, chunks)
	}
	// Callers add to the inbox meanwhile, so it is read again for as long as that gains on them.
	for last := math.MaxInt; ; {
		n, err := r.CatchUp(ctx, take)
		if err != nil {
			return fmt.Errorf("move the jobs: %w", err)
		}
		if total += n; n == 0 || n >= last {
			break
		}
		last = n
	}
	err := l.do(ctx, func(m *machine) error { return m.configure(func(c *config) { c.moved = true }) })
	if err == nil && topics.IsOld() {
		l.logger.Info("queue has moved the first release's jobs into its log", "jobs", total)
	}
	return err
}

func (l *leader) follow(ctx context.Context, r *inbox.Reader) error {
	for trimAt := time.Now(); ; {
		wait, cancel := ctx, context.CancelFunc(func() {})
		if r.Untrimmed() {
			if !time.Now().Before(trimAt) || l.host.Disk.Full() {
				trimming, cancel := context.WithTimeout(ctx, callTimeout)
				if err := r.Trim(trimming); err != nil && ctx.Err() == nil && !errors.Is(err, rillog.ErrClosed) {
					l.logger.Warn("queue could not delete the jobs that it has taken from its inbox", "error", err)
				}
				cancel()
				trimAt = time.Now().Add(inboxTrimInterval)
			}
			wait, cancel = context.WithDeadline(ctx, trimAt)
		}
		err := r.Poll(ctx, wait, l.take)
		if cancel(); err != nil {
			return err
		}
	}
}
