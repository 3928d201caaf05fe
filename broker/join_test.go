package broker_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/log"
)

func TestJoinLeavesThePartsOfAnotherBrokerAlone(t *testing.T) {
	for name, reuse := range map[string]struct{ controller, replicas bool }{
		"controller": {controller: true}, "replicas": {replicas: true}, "both": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, otherDir := t.Context(), t.TempDir()
			used := startParts(t, t.TempDir(), controller.Config{})
			b, err := broker.Join(ctx, used, broker.Config{ID: 1})
			require.NoError(t, err)
			defer func() { require.NoError(t, b.Close(ctx)) }()

			parts, spare := startParts(t, otherDir, controller.Config{}), broker.Parts{}
			if reuse.controller {
				parts.Controller, spare.Controller = used.Controller, parts.Controller
			}
			if reuse.replicas {
				parts.Replicas, spare.Replicas = used.Replicas, parts.Replicas
			}
			require.NoError(t, spare.Close(ctx))
			_, joinErr := broker.Join(ctx, parts, broker.Config{ID: 2})

			require.NoError(t, b.Health())
			require.NoError(t, b.Controller().CreateTopic(ctx, controller.Topic{Name: "t"}))
			p, err := b.Partition("t", 0)
			require.NoError(t, err)
			_, err = p.Append(ctx, log.Entry{Value: []byte("x")})
			require.NoError(t, err)
			require.ErrorIs(t, joinErr, rillog.ErrInvalidConfig)
			require.ErrorContains(t, joinErr, "another broker")
			// The directory would be locked if Join had left the unused parts open.
			require.NoError(t, startParts(t, otherDir, controller.Config{}).Close(ctx))
		})
	}
}
