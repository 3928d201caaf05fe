package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const jetStreamConsumer = "workers"

// jetStreamQueue is a stream with work-queue retention and a durable consumer.
// Its workers do not wait for their acknowledgements, which is its fastest way.
type jetStreamQueue struct {
	*jetStreamStore
	consumer jetstream.Consumer
}

func openJetStreamQueue(ctx context.Context, s spec) (store, error) {
	st, err := openJetStream(ctx, s)
	if err != nil {
		return nil, err
	}
	j, err := st.(*jetStreamStore).queue(ctx)
	if err != nil {
		return nil, errors.Join(err, st.close(ctx))
	}
	return j, nil
}

// queue gives the first stream its consumer, unless it has it.
func (j *jetStreamStore) queue(ctx context.Context) (*jetStreamQueue, error) {
	consumer, err := j.js.Consumer(ctx, j.streams[0], jetStreamConsumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		consumer, err = j.js.CreateConsumer(ctx, j.streams[0], jetstream.ConsumerConfig{
			Durable: jetStreamConsumer, AckPolicy: jetstream.AckExplicitPolicy, AckWait: waitTimeout, MaxAckPending: pullMessages,
		})
	}
	return &jetStreamQueue{j, consumer}, err
}

func (s spec) retention() jetstream.RetentionPolicy {
	if s.Jobs != "" {
		return jetstream.WorkQueuePolicy
	}
	return jetstream.LimitsPolicy
}

func (j *jetStreamQueue) first(ctx context.Context) (time.Time, error) {
	msg, err := j.consumer.Next(jetstream.FetchMaxWait(waitTimeout))
	if err != nil {
		return time.Time{}, err
	}
	started := time.Now()
	return started, msg.DoubleAck(ctx)
}

func (j *jetStreamQueue) work(ctx context.Context, handle func([]byte)) error {
	messages := make(chan jetstream.Msg, pullMessages)
	consuming, err := j.consumer.Consume(func(msg jetstream.Msg) { messages <- msg }, jetstream.PullMaxMessages(pullMessages))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	var workers errgroup.Group
	for range queueWorkers {
		workers.Go(func() (err error) {
			for err == nil {
				select {
				case msg := <-messages:
					handle(msg.Data())
					err = msg.Ack()
				case <-ctx.Done():
					return nil
				}
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), waitTimeout)
	defer cancel()
	for ; ; time.Sleep(time.Millisecond) {
		if info, err := j.consumer.Info(ctx); err != nil || info.NumAckPending == 0 {
			return err
		}
	}
}
