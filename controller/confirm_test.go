package controller_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
)

func TestAControllerThatHasYetToHearOfItsFallConfirmsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, ask := range []func() error{
			func() error { return errOf(controller.OpConfirm.Call(t.Context(), r, struct{}{})) },
			func() error { _, err := controller.OpReadConsumerKeys.Call(t.Context(), r, ""); return err },
		} {
			require.NoError(t, ask())
			r.coord.intercept(func(commit func() error) error {
				r.coord.onCommit.Store(nil)
				r.coord.expire(t)
				return commit()
			})
			require.ErrorIs(t, ask(), rillog.ErrNotController)
			r.settle()
		}
	})
}

func TestAwaitingATopicCoversAnElectionThatNoCallDecided(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(3, 1, 2)
		slow, resume := r.nodes[2], make(chan struct{})
		slow.peer.failWith(func(context.Context, rillog.TopicPartition) error { <-resume; return nil })
		r.nodes[3].halt()
		r.until("broker 1 leads", func() bool { return r.topic(orders.Topic).Partitions[0].Leader == 1 })
		of := controller.BrokerAndTopic{Broker: 2, Topic: orders.Topic}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, errOf(controller.OpAwaitTopic.Call(ctx, r, of)), context.DeadlineExceeded)

		close(resume)
		require.NoError(t, errOf(controller.OpAwaitTopic.Call(t.Context(), r, of)))
		require.Equal(t, int32(1), slow.host.View.Image().Topic(orders.Topic).Partitions[0].Leader)
	})
}
