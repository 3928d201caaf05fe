package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog"
)

type idleFile struct{ rillog.File }

func (idleFile) Sync() error                            { return nil }
func (idleFile) WriteAt(b []byte, _ int64) (int, error) { return len(b), nil }

func TestCountingAllocatesNothing(t *testing.T) {
	m, data, syncs := Watch(nil), make([]byte, 10), 0
	m.OnSync(func(time.Duration) { syncs++ })
	f := rillog.File(&file{idleFile{}, m})
	assert.Zero(t, testing.AllocsPerRun(99, func() {
		_, _ = f.WriteAt(data, 0)
		_ = f.Sync()
	}))
	assert.Equal(t, 100, syncs)
	assert.EqualValues(t, 1000, m.BytesWritten())
}
