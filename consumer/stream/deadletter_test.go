package stream_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	b[0] = '?' // so that it is no number
	return b
}

func headerOf(rec consumer.Record, name string) string {
	for _, h := range slices.Backward(rec.Headers) {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// passBad runs a stream over bad records between two numbers. Its error for each quotes the value.
func (w *world) passBad(dead string, bad ...rillog.Record) {
	w.t.Helper()
	w.send("1")
	p, err := producer.New(w.conn, producer.Config{Compression: producer.Zstd, MaxRequestSize: 32 << 20})
	require.NoError(w.t, err)
	for _, rec := range bad {
		rec.Topic = w.in
		_, err := p.Send(w.ctx, rec)
		require.NoError(w.t, err)
	}
	require.NoError(w.t, p.Close(w.ctx))
	w.send("2")

	w.cfg.OnUndecodable = stream.DeadLetter(dead)
	number := func(b []byte) (int, error) {
		if len(b) == 0 || b[0] < '1' || b[0] > '9' {
			return 0, errors.New("no number: " + string(b))
		}
		return strconv.Atoi(string(b))
	}
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	require.NoError(w.t, stream.Run(ctx, w.conn, w.cfg, consumer.Bytes, number, func(ctx context.Context, in input, out *stream.Output) error {
		if in.Value == 2 {
			stop()
		}
		return w.relay(ctx, in, out)
	}))
	assert.Equal(w.t, []string{"1", "2"}, w.outputs(2))
}

// letters returns one for each bad record, having checked that it says where the original is.
func (w *world) letters(dead string, n int) []consumer.Record {
	w.t.Helper()
	letters := w.read(dead, n)
	require.Len(w.t, letters, n)
	for i, l := range letters {
		assert.Equal(w.t, []string{w.in, "0", strconv.Itoa(i + 1)},
			[]string{headerOf(l, "rillog.topic"), headerOf(l, "rillog.partition"), headerOf(l, "rillog.offset")})
	}
	return letters
}

func TestBehaviourADeadLetterKeepsWhatFitsItsTopic(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		dead := conntest.Topic(t, w.conn, 1, map[string]string{"max.message.bytes": "10000", "message.timestamp.before.max.ms": "60000"})
		large, small, dated := noise(50_000), []byte("bad"), time.Now().Add(-time.Hour)
		trace := rillog.Header{Key: "trace", Value: []byte("7")}
		w.passBad(dead,
			rillog.Record{Key: small, Value: small, Headers: []rillog.Header{trace}, Timestamp: dated},
			rillog.Record{Key: small, Value: large, Headers: []rillog.Header{trace}},
			rillog.Record{Key: large, Value: small},
			rillog.Record{Value: small, Headers: []rillog.Header{{Key: "large", Value: large}, trace}},
			rillog.Record{Value: small, Headers: make([]rillog.Header, 20_000)},
		)
		letters := w.letters(dead, 5)
		for i, want := range []string{"", "value,error", "key", "headers", "headers"} {
			assert.Equal(t, want, headerOf(letters[i], "rillog.truncated"))
			assert.Contains(t, headerOf(letters[i], "rillog.error"), "no number")
			if i != 1 {
				assert.Equal(t, small, letters[i].Value)
			}
		}
		assert.Equal(t, strconv.FormatInt(dated.UnixMilli(), 10), headerOf(letters[0], "rillog.timestamp"))
		assert.Equal(t, small, letters[1].Key)
		for _, kept := range [][]byte{letters[1].Value, letters[2].Key} {
			assert.Greater(t, len(kept), 8500)
			assert.True(t, bytes.HasPrefix(large, kept))
		}
		assert.Equal(t, []string{"7", "7"}, []string{headerOf(letters[1], "trace"), headerOf(letters[3], "trace")})
	})
}

func TestBehaviourCompactionRefusesAndRemovesNoDeadLetter(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		dead := conntest.Topic(t, w.conn, 1, map[string]string{"cleanup.policy": "compact"})
		w.passBad(dead, rillog.Record{Value: []byte("bad")}, rillog.Record{Key: []byte("k"), Value: []byte("bad")}, rillog.Record{Key: []byte("k")})
		for i, l := range w.letters(dead, 3) {
			assert.Equal(t, fmt.Sprintf("%s/0/%d", w.in, i+1), string(l.Key))
			assert.Equal(t, []string{"", "k", "k"}[i], headerOf(l, "rillog.key"))
			assert.NotNil(t, l.Value)
		}
	})
}

type hidingDialer struct{ rillog.Dialer }

func (d hidingDialer) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := d.Dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, err
	}
	return hidingLink{link}, nil
}

// hidingLink may not describe settings.
type hidingLink struct{ rillog.Link }

func (l hidingLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	if req.Key() == kmsg.DescribeConfigs.Int16() {
		return nil, rillog.ErrInvalidRequest
	}
	return l.Link.Send(ctx, req)
}

func TestBehaviourADeadLetterFitsATopicWhoseSettingsAreHidden(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		dead := conntest.Topic(t, w.conn, 1, map[string]string{"max.message.bytes": "10000", "cleanup.policy": "compact"})
		w.conn = &struct{ rillog.Conn }{wire.NewConn(hidingDialer{w.conn.Dialer()})}
		w.passBad(dead, rillog.Record{Value: noise(20_000)}, rillog.Record{Value: noise(20_000)})
		for _, l := range w.letters(dead, 2) {
			assert.Greater(t, len(l.Value), 6000)
		}
	})
}

func TestBehaviourADeadLetterFitsTheStreamsProducer(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		dead := conntest.Topic(t, w.conn, 1, map[string]string{"max.message.bytes": "50000"})
		w.cfg.Producer = producer.Config{Compression: producer.Zstd, MaxRequestSize: 300_000, Linger: time.Minute}
		w.passBad(dead, rillog.Record{Value: make([]byte, 100_000)}, rillog.Record{Value: make([]byte, 400_000)})
		letters := w.letters(dead, 2)
		assert.Len(t, letters[0].Value, 100_000, "it fits once compressed")
		assert.Greater(t, len(letters[1].Value), 45_000)
	})
}

func TestACompressedDeadLetterFitsWhatItsTopicUnpacks(t *testing.T) {
	for _, limit := range [][2]string{{"max.decompressed.message.bytes", "producer"}, {"max.message.bytes", "uncompressed"}} {
		for _, hidden := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,hidden=%v", limit[0], hidden), func(t *testing.T) {
				everywhere(t, 1, func(t *testing.T, w *world) {
					dead := conntest.Topic(t, w.conn, 1, map[string]string{limit[0]: "50000", "compression.type": limit[1]})
					if w.cfg.Producer.Compression = producer.Zstd; hidden {
						w.conn = &struct{ rillog.Conn }{wire.NewConn(hidingDialer{w.conn.Dialer()})}
					}
					key, fits := []byte("k"), noise(10_000)
					w.passBad(dead, rillog.Record{Key: key, Value: make([]byte, 60_000)}, rillog.Record{Key: key, Value: fits})
					letters := w.letters(dead, 2)
					assert.Equal(t, key, letters[0].Key)
					assert.Greater(t, len(letters[0].Value), 30_000)
					assert.Len(t, letters[1].Value, len(fits))
				})
			})
		}
	}
}

func TestBehaviourADeadLetterTopicWithHardlyAnyRoomStopsNoStream(t *testing.T) {
	for _, limit := range []int{180, 120, 70} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			everywhere(t, 1, func(t *testing.T, w *world) {
				dead := conntest.Topic(t, w.conn, 1, map[string]string{"max.message.bytes": strconv.Itoa(limit)})
				var log strings.Builder
				w.cfg.Consumer.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))
				w.passBad(dead, rillog.Record{Value: []byte("bad")})
				switch limit {
				case 180:
					w.letters(dead, 1)
				case 120:
					assert.Equal(t, w.in+"/0/1", string(w.read(dead, 1)[0].Key))
				default:
					assert.Contains(t, log.String(), "topic="+w.in+" partition=0 offset=1")
				}
			})
		})
	}
}

func TestBehaviourADeadLetterHidesNoRefusedOutput(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		dead := conntest.Topic(t, w.conn, 1, nil)
		small := conntest.Topic(t, w.conn, 1, map[string]string{"max.message.bytes": "200"})
		w.cfg.OnUndecodable, w.cfg.CommitInterval = stream.DeadLetter(dead), 5*time.Second
		w.send("7", "bad")
		require.ErrorIs(t, w.run(w.ctx, func(_ context.Context, _ input, out *stream.Output) error {
			out.Emit(rillog.Record{Topic: small, Value: make([]byte, 1000)})
			return nil
		}), rillog.ErrRecordTooLarge)
		w.cfg.CommitInterval = 20 * time.Millisecond
		w.start(w.relay)
		assert.Equal(t, []string{"7"}, w.outputs(1))
		assert.Equal(t, "bad", string(w.read(dead, 1)[0].Value))
	})
}
