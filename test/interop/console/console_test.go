package console

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/console"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>`

// shop is a cluster at work, until the test ends.
func shop(t *testing.T) *brokertest.Cluster {
	c := brokertest.New(t, brokertest.Config{Loopback: true, SessionTimeout: 20 * time.Second})
	c.CreateTopic(admin.Topic{Name: "orders", Partitions: 12, Settings: map[string]string{"retention.ms": "86400000"}})
	c.CreateTopic(admin.Topic{Name: "payments", Assignment: [][]int32{{1, 2}, {2, 1}, {1, 2}, {2, 1}}})
	c.CreateTopic(admin.Topic{Name: "clicks", Assignment: [][]int32{{1}, {2}, {3}, {1}, {2}, {3}}})
	ctx, cancel := context.WithCancel(t.Context())
	var working sync.WaitGroup
	p, err := producer.New(c.Conn(), producer.Config{})
	require.NoError(t, err)
	billing, err := consumer.New(c.Conn(), consumer.Config{Topics: []string{"orders"}, Group: "billing"})
	require.NoError(t, err)
	emails, err := queue.Open[map[string]string](ctx, c.Conn(), "emails", queue.Config{Partitions: 2})
	require.NoError(t, err)
	t.Cleanup(func() {
		cancel()
		working.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		assert.NoError(t, errors.Join(p.Close(ctx), billing.Close(ctx), emails.Close(ctx)))
	})

	for i := range 60 {
		require.NoError(t, p.SendAsync(ctx, payment(i), nil))
	}
	require.NoError(t, p.Flush(ctx))
	require.NoError(t, admin.New(c.Conn()).ResetOffsets(ctx, markup, []admin.Offset{{Topic: "payments", Offset: 18}}))
	for _, to := range []string{"ada@example.com", markup} {
		_, err := emails.Enqueue(ctx, map[string]string{"to": to})
		require.NoError(t, err)
	}
	working.Go(func() {
		_ = emails.Work(ctx, queue.WorkConfig{}, func(_ context.Context, job queue.Job[map[string]string]) error {
			return queue.Permanent(fmt.Errorf("no mailbox %s", job.Args["to"]))
		})
	})
	working.Go(func() {
		for range billing.Records(ctx) {
			if ctx.Err() != nil {
				return
			}
		}
	})
	working.Go(func() {
		for round, tick := 0, time.Tick(50*time.Millisecond); ctx.Err() == nil; round++ {
			<-tick
			for i := range 20 + int(12*math.Sin(float64(round)/14)) {
				_ = p.SendAsync(ctx, rillog.Record{Topic: "orders", Key: fmt.Append(nil, i), Value: make([]byte, 200)}, nil) // fails only at the end
			}
		}
	})
	c.Await("two dead letters", func() bool {
		stats, err := emails.Stats(ctx)
		return err == nil && stats.Dead == 2
	})
	return c
}

func payment(i int) rillog.Record {
	r := rillog.Record{
		Topic: "payments", Route: rillog.ToPartition(0), Timestamp: time.Now().Add(time.Duration(i-60) * time.Hour),
		Key: fmt.Append(nil, "order-", i), Value: fmt.Appendf(nil, `{"cents":%d,"currency":"EUR"}`, 1000+i*37),
		Headers: []rillog.Header{{Key: "source", Value: []byte("shop")}},
	}
	switch i {
	case 36:
		r.Key, r.Value, r.Headers = []byte(markup), []byte(markup), []rillog.Header{{Key: "<b>", Value: []byte(markup)}}
	case 37:
		r.Value = []byte("\x00\xff\u202e")
	case 38:
		r.Value = []byte(strings.Repeat("wide", 100_000))
	}
	return r
}

func TestAnOperatorFindsTheirWayAroundInChromium(t *testing.T) {
	c := shop(t)
	pages := console.New(c.Broker(1), console.Config{Interval: 250 * time.Millisecond})
	t.Cleanup(func() { require.NoError(t, pages.Close(t.Context())) })
	mux := http.NewServeMux()
	mux.Handle("/ops/rillog", pages)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	b := openBrowser(t)

	b.visit(server.URL + "/ops/rillog?view=topics")
	b.fill("q", "pay")
	b.click("button")
	assert.Equal(t, []string{"1", "2", "1", "2"}, b.texts(".cell"))
	b.click(".cell")
	assert.Equal(t, []string{markup, `\x00\xff\u202e escaped`}, b.texts(".value")[1:3])
	b.inspect("records")
	b.follow("Earlier")
	assert.Equal(t, "order-10", b.texts(".key")[0])
	b.fill("offset", "")
	b.fill("time", "3h30m")
	b.click("button")
	assert.Equal(t, []string{"order-57", "order-58", "order-59"}, b.texts(".key"))

	b.follow("Groups")
	b.inspect("groups")
	b.follow(markup)
	assert.Equal(t, []string{"Group " + markup, "42"}, b.texts("h1, #lag"))
	b.follow("Groups")
	b.follow("billing")
	assert.Len(t, b.texts("#offsets tbody tr"), 12)
	b.inspect("group")

	b.follow("Queues")
	b.inspect("queues")
	b.follow("emails")
	assert.ElementsMatch(t, []string{"no mailbox ada@example.com", "no mailbox " + markup}, b.texts(".failure"))
	b.inspect("dead-letters")

	b.follow("Overview")
	assert.Equal(t, []string{"3 of 3", "0"}, b.texts("#live, #offline"))
	assert.Equal(t, []string{"controller"}, b.texts("#brokers .accent"))
	assert.Contains(t, b.texts("#brokers tbody tr")[2], c.Addr(3))
	assert.Positive(t, evaluate[float64](b, `document.querySelector(".chart .line").getBBox().height`), "the chart of records in is flat")
	b.inspect("overview")

	c.Stop(3)
	c.Settle()
	b.follow("Overview")
	assert.Equal(t, []string{"2 of 3", "2"}, b.texts("#live, #offline"))
	assert.Equal(t, []string{"×", "×"}, b.texts(".cell.offline"))
	b.inspect("trouble")
	b.follow("orders")
	assert.Contains(t, b.texts("#partitions tbody tr")[0], "3 out of sync")
	devtools[any](b, "Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": "dark"}}})
	b.inspect("topic-dark")
}
