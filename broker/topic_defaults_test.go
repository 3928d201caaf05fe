package broker_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestAStartWithoutTheProgramsDefaultsRemovesNothing(t *testing.T) {
	type settings = map[string]string
	const year = "31536000000"
	for name, c := range map[string]struct {
		defaults, own settings
		shown         admin.Setting
	}{
		"no settings": {nil, nil, admin.Setting{Name: "retention.ms", Value: "-1", Source: admin.SourceDefault}},
		"long retention": {settings{"retention.ms": year, "retention.bytes": "1000000"}, nil,
			admin.Setting{Name: "retention.bytes", Value: "-1", Source: admin.SourceDefault}},
		"retention that the policy leaves unused": {settings{"cleanup.policy": "compact", "min.compaction.lag.ms": year}, settings{"retention.ms": "1000"},
			admin.Setting{Name: "cleanup.policy", Source: admin.SourceStatic}},
		"compaction that lags": {settings{"min.compaction.lag.ms": year}, settings{"cleanup.policy": "compact", "segment.bytes": "1024"},
			admin.Setting{Name: "min.compaction.lag.ms", Value: year, Source: admin.SourceStatic}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, disk := t.Context(), simdisk.New(1)
				b := open(t, disk, broker.Config{TopicDefaults: c.defaults})
				createTopic(t, b, "events", c.own)
				p := newProducer(t, b)
				for n := range 5 {
					_, err := p.Send(ctx, rillog.Record{Topic: "events", Key: []byte("k"), Value: value(n, 600)})
					require.NoError(t, err)
				}
				require.NoError(t, p.Close(ctx))
				require.NoError(t, b.Close(ctx))
				time.Sleep(30 * 24 * time.Hour)

				var logged bytes.Buffer
				b = open(t, disk, broker.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
				time.Sleep(2 * time.Minute)
				assert.Len(t, read(t, b, "events", ""), 5)
				shown, err := b.Controller().TopicSettings(ctx, "events")
				require.NoError(t, err)
				assert.Contains(t, shown, c.shown)
				require.NoError(t, b.Close(ctx))
				assert.Equal(t, c.shown.Source == admin.SourceStatic, strings.Contains(logged.String(), "topic=events setting="+c.shown.Name))
			})
		})
	}
}
