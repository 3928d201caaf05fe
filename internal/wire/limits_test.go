package wire

import (
	"encoding/binary"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/base"
)

// The server judges a frame by its first bytes, and waits for the rest of one that it takes.
func TestAFrameMayHaveItsKindsLargestSizeButNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		key, version int16
		limits       Limits
		most         uint32
	}{
		"produce":           {kmsg.Produce.Int16(), 7, Limits{}, 100 << 20},
		"produce, set":      {kmsg.Produce.Int16(), 7, Limits{RequestBytes: 5000}, 5000},
		"other":             {kmsg.Heartbeat.Int16(), 4, Limits{}, 1 << 20},
		"other, set higher": {kmsg.Heartbeat.Int16(), 4, Limits{MemoryBytes: 1 << 30}, 4 << 20},
		"other, set lower":  {kmsg.Heartbeat.Int16(), 4, Limits{MemoryBytes: 1 << 20}, 64 << 10},
		"command":           {base.KeyCommand, 0, Limits{}, 2 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, clustered(), c.limits)
				for size, want := range map[uint32]error{c.most: os.ErrDeadlineExceeded, c.most + 1: io.EOF} {
					head, err := binary.Append(nil, binary.BigEndian, struct {
						Size         uint32
						Key, Version int16
						ID           int32
					}{size, c.key, c.version, 1})
					require.NoError(t, err)
					conn := r.raw(head)
					_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond)) // it fails on a pipe that has ended
					_, err = conn.Read(make([]byte, 1))
					require.ErrorIs(t, err, want, "%d bytes", size)
					require.NoError(t, conn.Close())
				}
			})
		})
	}
}

func TestAResponseMayHaveTheLargestSizeButNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Only a size that is accepted leads on to a look at the id.
		head := func(size uint32) []byte { return append(binary.BigEndian.AppendUint32(nil, size), 0, 0, 0, 9) }
		require.ErrorContains(t, dialPeer(t, head(256<<20)), "out of turn")
		require.ErrorContains(t, dialPeer(t, head(256<<20+1)), "the response begins")
	})
}

func TestAClientIDMayFillAStringButNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := NewRemote(WithDial(t.Context(), newRig(t, parking(), Limits{}).pipes.dial), []string{"broker:1"}, 0)
		_, err := d.Dial(t.Context(), d.Seeds()[0], strings.Repeat("c", 32767))
		require.NoError(t, err)
		_, err = d.Dial(t.Context(), d.Seeds()[0], strings.Repeat("c", 32768))
		require.ErrorIs(t, err, base.ErrInvalidConfig)
		require.NoError(t, d.Close(t.Context()))
	})
}

func TestConnectionsThatAreKeptForBrokersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, clustered(), Limits{Connections: 1})
		r.link()
		for range 256 {
			_, err := roundTrip(t.Context(), r.link(), &base.Private{Kind: base.KeyReplicate})
			require.NoError(t, err)
		}
		began := time.Now()
		requireHungUp(t, r.raw())
		require.Zero(t, time.Since(began), "it is given no time to show that it is a broker")
	})
}
