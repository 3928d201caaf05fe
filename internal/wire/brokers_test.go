package wire

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
)

func clustered() *script {
	s := newScript(parkFetches)
	for _, key := range []int16{KeyCommand, KeyControllerRequest, KeyReplicate, KeyBackup} {
		s.versions[key] = kmsg.ApiVersionsResponseApiKey{ApiKey: key}
	}
	return s
}

func TestControlNeverWaitsForWhatClientsHaveTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, clustered(), Limits{MemoryBytes: 1 << 20, RequestBytes: 600 << 10, Connections: 4})
		stalled := frameOf(produce(-1, make([]byte, 500<<10)), 7, 1)[:100]
		for range 4 {
			r.raw(stalled)
		}
		began := time.Now()
		for _, key := range []int16{KeyCommand, KeyControllerRequest} {
			_, err := roundTrip(t.Context(), r.link(), &Private{Kind: key, Body: make([]byte, 1<<20)})
			require.NoError(t, err)
		}
		assert.Zero(t, time.Since(began))
	})
}

func TestOnlyBrokersMayPassTheConnectionLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, clustered(), Limits{Connections: 1})
		r.link()
		follower := r.link()
		for range 2 {
			_, err := roundTrip(t.Context(), follower, &Private{Kind: KeyReplicate})
			require.NoError(t, err)
			requireHungUp(t, r.raw())
		}
		for _, req := range []kmsg.Request{kmsg.NewPtrHeartbeatRequest(), &Private{Kind: KeyBackup}} {
			_, err := roundTrip(t.Context(), r.link(), req)
			require.ErrorIs(t, err, rillog.ErrNetwork)
		}
	})
}

func TestOnALocalNetworkOnlyTheEndOfOnesOwnBrokerIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, network := t.Context(), new(rillog.LocalNetwork)
		connect := func(id int32) *Local {
			d := NewLocal(ctx, nil, rillog.Node{ID: id})
			require.True(t, d.Connect(network))
			d.Serve(newScript(parkFetches))
			t.Cleanup(func() { assert.NoError(t, d.Close(context.WithoutCancel(ctx))) })
			return d
		}
		own, other := connect(1), connect(2)
		require.False(t, NewLocal(ctx, nil, rillog.Node{ID: 2}).Connect(network))
		parkedUntil := func(closing *Local) error {
			link, err := own.Dial(ctx, rillog.Node{ID: 2}, "test")
			require.NoError(t, err)
			time.AfterFunc(time.Second, func() { assert.NoError(t, closing.Close(context.WithoutCancel(ctx))) })
			_, err = roundTrip(ctx, link, kmsg.NewPtrFetchRequest())
			return err
		}

		err := parkedUntil(other)
		require.ErrorIs(t, err, rillog.ErrNetwork)
		require.NotErrorIs(t, err, rillog.ErrClosed)
		_, err = own.Dial(ctx, rillog.Node{ID: 2}, "test")
		require.ErrorIs(t, err, rillog.ErrBrokerNotAvailable)

		connect(2)
		require.ErrorIs(t, parkedUntil(own), rillog.ErrClosed)
	})
}
