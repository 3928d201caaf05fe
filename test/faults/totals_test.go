package faults

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/producer"
)

const (
	// totals has the stream keep running totals in a store, and put each in the key of a copy.
	totals feature = "totals"

	changelogTopic = "copiers-totals-" + ledgerTopic + "-changelog"

	wrongTotal rule = "wrong total"
)

var totalStore = stream.NewStore("totals", producer.JSON[int], consumer.JSON[int])

// planTotals draws from a source of its own, so that a change here leaves the rest of each seed as it is.
func (p *plan) planTotals() {
	if p.has(streams) && rand.New(rand.NewPCG(p.seed, 2)).IntN(4) > 0 {
		p.features = append(p.features, totals)
	}
}

// accountOf says which total a record adds to, and whether it then deletes that.
func accountOf(id int) (key string, closes bool) { return strconv.Itoa(id % 3), id%11 == 0 }

// addToTotal returns the new total. No amount is 0, so a record that is lost or counted twice shows in it.
func addToTotal(out *stream.Output, id int) []byte {
	key, closes := accountOf(id)
	total, _ := totalStore.Get(out, key)
	if total += id + 1; closes {
		totalStore.Delete(out, key)
	} else {
		totalStore.Put(out, key, total)
	}
	return strconv.AppendInt(nil, int64(total), 10)
}

// streamTotals is what the stream has committed for one partition of the ledger.
type streamTotals struct {
	// emitted has the total in each copy, and stored what a restore would find.
	emitted []string
	stored  map[string]string
}

func (t *harness) readTotals() {
	if !t.plan.has(totals) {
		return
	}
	ctx, cancel := context.WithTimeout(t.t.Context(), recoveryTimeout)
	defer cancel()
	read := make([]streamTotals, t.plan.topic(ledgerTopic).Partitions)
	for i := range read {
		read[i].stored = map[string]string{}
	}
	c := must(consumer.New(t.work.outside.conn, consumer.Config{Topics: []string{copyTopic, changelogTopic}}))
	defer func() { _ = c.Close(context.WithoutCancel(ctx)) }() // it has nothing to commit
	for rec, err := range c.CatchUp(ctx) {
		switch {
		case err != nil:
			t.report(violations{{lost, fmt.Sprintf("the stream's totals cannot be read: %v", err)}})
		case rec.Topic == copyTopic:
			read[rec.Partition].emitted = append(read[rec.Partition].emitted, string(rec.Key))
		case rec.Value == nil:
			delete(read[rec.Partition].stored, string(rec.Key))
		default:
			read[rec.Partition].stored[string(rec.Key)] = string(rec.Value)
		}
	}
	t.work.h.totals = read
}

// checkTotals works the totals out from the stream's input, and wants the same in its output and its changelog.
func (c *checker) checkTotals() {
	for i, got := range c.totals {
		from := topicPartition{ledgerTopic, int32(i)}
		sums, want := map[string]int{}, streamTotals{stored: map[string]string{}}
		for _, e := range c.final[from].committed {
			key, closes := accountOf(e.id)
			sums[key] += e.id + 1
			want.stored[key] = strconv.Itoa(sums[key])
			if want.emitted = append(want.emitted, want.stored[key]); closes {
				delete(sums, key)
				delete(want.stored, key)
			}
		}
		if !slices.Equal(got.emitted, want.emitted) {
			same := 0
			for same < min(len(got.emitted), len(want.emitted)) && got.emitted[same] == want.emitted[same] {
				same++
			}
			c.add(wrongTotal, "after %d records of %v the stream emitted %.80s, not %.80s", same, from, fmt.Sprint(got.emitted[same:]), fmt.Sprint(want.emitted[same:]))
		}
		if !maps.Equal(got.stored, want.stored) {
			c.add(wrongTotal, "the stream's store for %v has %v, not %v", from, got.stored, want.stored)
		}
	}
}

func TestTheCheckerFindsAWrongTotal(t *testing.T) {
	// The ledger has the committed records 4 and 5, and the aborted 6.
	valid := func() *history {
		h := validHistory()
		h.totals = []streamTotals{{emitted: []string{"5", "6"}, stored: map[string]string{"1": "5", "2": "6"}}}
		return h
	}
	assert.Empty(t, check(valid()))
	for name, spoil := range map[string]func(*streamTotals){
		"a record counts twice":         func(s *streamTotals) { s.emitted[1] = "12" },
		"a total is not emitted":        func(s *streamTotals) { s.emitted = s.emitted[:1] },
		"the store lacks a change":      func(s *streamTotals) { delete(s.stored, "2") },
		"the store has an aborted one":  func(s *streamTotals) { s.stored["0"] = "7" },
		"the store alone counted twice": func(s *streamTotals) { s.stored["1"] = "10" },
	} {
		h := valid()
		spoil(&h.totals[0])
		assert.Equal(t, []rule{wrongTotal}, rules(check(h)), name)
	}
}
