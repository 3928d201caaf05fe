package producer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/producer"
)

func TestMaxRequestSizeIsBounded(t *testing.T) {
	simulateWith(t, broker.Config{}, func(t *testing.T, r *rig) {
		r.producer(producer.Config{MaxRequestSize: 64 << 20})
		_, err := producer.New(base.NewSeal(r), producer.Config{MaxRequestSize: 64<<20 + 1})
		require.ErrorContains(t, err, "the limit is 67108864")
	})
}
