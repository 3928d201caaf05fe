package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/console"
	"github.com/rillog/rillog/controller/admin"
)

// One browser and one cluster serve all steps, since they are slow to start. The cluster is quiet, then busy, and then broken.
func TestAnOperatorFindsTheirWayAroundInChromium(t *testing.T) {
	// A broker takes some seconds to call a lost quorum a problem, which pass meanwhile.
	minority := brokertest.New(t, brokertest.Config{Backend: brokertest.Raft, SessionTimeout: 3 * time.Second})
	stranded := serve(t, minority.Broker(1), console.Config{})
	minority.Kill(2, 3)

	s := openShop(t)
	site := serve(t, s.Broker(1), console.Config{Interval: 500 * time.Millisecond, Actions: true})
	readOnly := serve(t, s.Broker(2), console.Config{Interval: time.Hour})
	b := openBrowser(t)

	b.atBothWidths("records", func(t *testing.T, b *browser) { findRecords(t, b, site) })
	b.atBothWidths("jobs", func(t *testing.T, b *browser) { readJobs(t, b, readOnly) })
	b.atBothWidths("actions", func(t *testing.T, b *browser) { actOnJobs(t, b, site) })
	b.atBothWidths("another site", func(t *testing.T, b *browser) {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `<!doctype html><form method="post" action="%s?view=queue&name=emails"><button name="action" value="pause">Go</button></form>`, site)
		}))
		defer other.Close()
		b.visit(other.URL)
		b.click("button")
		assert.Contains(t, b.texts("body")[0], "an action must come from the console's own pages")
		stats, err := s.emails.Stats(t.Context())
		require.NoError(t, err)
		assert.False(t, stats.Paused)
	})
	b.atBothWidths("refreshing", func(t *testing.T, b *browser) { typeWhileRefreshing(t, b, site) })
	b.atBothWidths("quiet figures", func(t *testing.T, b *browser) {
		const total = "71,417" // the reports' 71,400, and 12 and 5
		b.visit(site)
		assert.Equal(t, []string{"0/s", total}, b.texts(".chart:nth-child(2) strong, .chart:last-child strong"))
		assert.Zero(t, s.Broker(1).Stats().RecordsOut+s.Broker(2).Stats().RecordsOut, "only the console has read")
		b.follow("Groups")
		assert.Equal(t, []string{total, "Report-119", "1,190", "Report-118", "1,180"}, b.texts("#total, #groups .name, #groups .main")[:5])
		b.inspect("groups")
		b.fill("q", " <IMG ")
		b.click("button")
		b.follow(markup)
		assert.Equal(t, []string{"Group " + markup, "12"}, b.texts("h1, #lag"))
		b.inspect("group-markup")
	})

	s.send(1, func(int) rillog.Record {
		return rillog.Record{Topic: "stock_levels_by_warehouse", Key: []byte("sku-last")}
	})
	s.trade()
	b.atBothWidths("compacted", func(t *testing.T, b *browser) {
		b.visit(site + "?view=records&topic=stock_levels_by_warehouse&offset=50&live=1")
		b.await(`document.querySelector(".offset").textContent.trim() == "10,547"`)
		b.visit(site + "?view=records&topic=stock_levels_by_warehouse")
		b.search("offset", " 10,547 ")
		assert.Equal(t, []string{"sku-50", "sku-last"}, b.texts(".key"))
		b.follow("Earlier")
		keys := b.texts(".key")
		require.Len(t, keys, 25)
		assert.Equal(t, []string{"sku-25", "sku-49"}, []string{keys[0], keys[24]})
	})
	b.atBothWidths("busy figures", func(t *testing.T, b *browser) {
		const chartMoves = `document.querySelector(".chart .line").getBBox().height > 0`
		b.visit(site + "?live=1")
		b.await(chartMoves) // the console may not have taken a sample since the trade began
		b.visit(site + "?view=group&name=billing")
		assert.Len(t, b.texts("#offsets tbody tr"), 12)
		b.inspect("group")
		b.follow("Overview")
		assert.Equal(t, []string{"3 of 3", "0"}, b.texts("#live, #offline"))
		assert.Equal(t, []string{"controller"}, b.texts("#brokers .accent"))
		assert.Contains(t, b.texts("#brokers tbody tr")[2], s.Addr(3))
		assert.True(t, evaluate[bool](b, chartMoves), "the chart of records in is flat")
		b.inspect("overview")
	})

	withoutReplicas := s.Add()
	s.Settle()
	s.Stop(withoutReplicas, 3)
	s.Settle()
	b.atBothWidths("outage", func(t *testing.T, b *browser) {
		b.visit(site + "?view=groups")
		assert.Equal(t, []string{"clickstream_analytics", "unknown"}, b.texts("#groups .name, #groups .main")[:2])
		b.inspect("groups-outage")
		b.visit(site + "?live=1")
		b.await(`document.querySelector(".chart:last-child strong").textContent.startsWith("≥ ")`)
		b.follow("Overview")
		assert.Equal(t, []string{"2 of 4", "2"}, b.texts("#live, #offline"))
		assert.Equal(t, []string{"down", "down"}, b.texts("#brokers .bad"))
		assert.Equal(t, []string{"×", "×"}, b.texts(".cell.offline"))
		b.inspect("trouble")
		b.follow("orders")
		assert.Contains(t, b.texts("#partitions tbody tr")[0], "3 out of sync")
		devtools[any](b, "Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": "dark"}}})
		b.inspect("topic-dark")
		devtools[any](b, "Emulation.setEmulatedMedia", object{"features": []object{}})
	})

	minority.Await("the quorum is missed", func() bool { return len(minority.Broker(1).Problems()) > 0 })
	b.atBothWidths("lost quorum", func(t *testing.T, b *browser) {
		b.visit(stranded)
		assert.Regexp(t, "has no quorum.*start a majority", b.texts(".problem")[0])
		assert.Equal(t, []string{"? of 3"}, b.texts("#live"))
		b.inspect("no-quorum")
	})

	lone := brokertest.New(t, brokertest.Config{Brokers: 1})
	for i := range 200 {
		require.NoError(t, admin.New(lone.Conn()).CreateTopic(t.Context(), admin.Topic{Name: fmt.Sprint("archive-", i)}))
	}
	crowded := serve(t, lone.Broker(1), console.Config{Interval: 500 * time.Millisecond})
	b.atBothWidths("new topic", func(t *testing.T, b *browser) {
		b.visit(crowded + "?view=topics")
		b.inspect("topics")
		name := fmt.Sprint("new-", b.width)
		require.NoError(t, admin.New(lone.Conn()).CreateTopic(t.Context(), admin.Topic{Name: name}))
		sendOne(t, lone, name)
		b.visit(crowded + "?view=topic&live=1&name=" + name)
		b.await(`/^peak [1-9]/.test(document.querySelector(".chart small").textContent)`)
	})
}

func findRecords(t *testing.T, b *browser, site string) {
	b.visit(site + "?view=topics")
	b.fill("q", " PAY ")
	b.click("button")
	assert.Equal(t, []string{"1", "2", "1", "2"}, b.texts(".cell"))
	b.click(".cell")
	b.search("partition", "")
	assert.Equal(t, []string{markup, `\x00\xff\u202e`, writing}, b.exact(".value code")[1:4])
	assert.Equal(t, []string{"escaped", "start of 391 KiB"}, b.texts(".value .tag"))
	b.inspect("records")

	at := payment(57).Timestamp.UTC()
	for typed, want := range map[string]int{" " + at.Format("2006-01-02T15:04:05") + " ": 3, fmt.Sprint(at.UnixMilli()): 3, "1d": 24} {
		b.search("time", typed)
		keys := b.texts(".key")
		require.Len(t, keys, want, typed)
		assert.Equal(t, []string{"order-57", "order-58", "order-59"}, keys[want-3:], typed)
	}

	b.search("time", "", "key", " Order-2 ")
	assert.Equal(t, []string{"order-2"}, b.texts(".key"))
	b.click(".offset a")
	assert.Equal(t, []string{"{\n  \"cents\": 1074,\n  \"currency\": \"EUR\"\n}"}, b.exact("#value code"))
	b.inspect("record")
	b.visit(site + "?view=record&topic=payments&partition=3&offset=9")
	assert.Len(t, b.download("#download", "payments-3-9.value"), len(wideValue))
}

func readJobs(t *testing.T, b *browser, site string) {
	b.visit(site + "?view=queues")
	b.inspect("queues")
	b.follow("emails")
	assert.Equal(t, []string{"panic: no address …", "no mailbox " + markup, "no mailbox nobody", "no mailbox nobody"}, b.texts(".failure"))
	assert.Equal(t, []string{"8", "1,500", "no limit"}, b.texts("#limits dd"))
	assert.Contains(t, b.texts("#schedules tbody tr")[0], "digest CRON_TZ=Europe/Berlin 0 9 29 2 *")
	assert.Empty(t, b.texts("form[method=post]"), "actions are off by default")
	b.click("#tab-done")
	assert.Equal(t, []string{"welcome"}, b.texts(".job a"))
	b.fill("id", " panics ")
	b.click("#find button")
	assert.Regexp(t, `(?s)^panic: no address\n\ngoroutine .*shop_test\.go:\d+.*created by`, b.exact("#error code")[0])
	assert.Empty(t, b.texts("form[method=post]"))
	b.inspect("job-panic")
	b.follow("emails")
	b.follow(markup)
	assert.Equal(t, []string{"Job " + markup, "no mailbox " + markup}, b.texts("h1, #error"))
	b.inspect("job-markup")
}

func actOnJobs(t *testing.T, b *browser, site string) {
	b.visit(site + "?view=queue&name=emails")
	b.click("[value=pause]")
	assert.Equal(t, []string{"paused"}, b.texts("#paused"))
	b.inspect("queue")
	b.click("[value=resume]")
	assert.Empty(t, b.texts("#paused"))

	b.follow(fmt.Sprint("bounce-", b.width))
	b.click("[value=retry]")
	assert.Equal(t, []string{"waiting"}, b.texts("#state"))
	due := time.Now().UTC().AddDate(0, 0, 2).Format("2006-01-02 15:04:05.000")
	b.fill("time", due)
	b.click("[value=reschedule]")
	assert.Equal(t, []string{"delayed", due}, b.texts("#state, #due"))
	b.inspect("job-delayed")
	b.click("[value=cancel]")
	assert.Equal(t, []string{"The job was cancelled.", "cancelled"}, b.texts("[role=status], #state"))
}

func typeWhileRefreshing(t *testing.T, b *browser, site string) {
	b.visit(site + "?view=queue&name=emails&state=dead&live=1")
	b.fill("tenant", "ac")
	b.fill("id", "half an i")
	evaluate[bool](b, `document.querySelector("#jobs").old = true`)
	b.await(`!document.querySelector("#jobs").old`)
	assert.Equal(t, "half an i", evaluate[string](b, "document.activeElement.value"))
	assert.Equal(t, "ac", evaluate[string](b, `document.querySelector("[name=tenant]").value`))
	assert.Equal(t, "pausing narrow find", strings.Join(evaluate[[]string](b, `[...document.forms].map(f => f.getAttribute("id"))`), " "))
	b.inspect("refreshed")
}
