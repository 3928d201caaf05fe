package faults

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/internal/metadata"
	"github.com/rillog/rillog/partition"
)

var (
	plain0  = place{plainTopic, 0}
	ledger0 = place{ledgerTopic, 0}
	keyed0  = place{keyedTopic, 0}
	copy0   = place{copyTopic, 0}
)

// soundHistory has a little of everything, and breaks no promise.
func soundHistory() *history {
	h := newHistory()
	h.promises = map[string]*promise{plainTopic: {}, ledgerTopic: {}, copyTopic: {}, keyedTopic: {compacted: true}}
	committed, aborted, unsure := &call{outcome: done}, &call{outcome: notDone}, &call{}
	for id, w := range []write{
		0:  {place: plain0, offset: 0},
		1:  {place: plain0, offset: 1},
		2:  {place: plain0, offset: 2},
		3:  {place: plain0, offset: -1, call: call{outcome: notDone}},
		4:  {place: ledger0, offset: 0, txn: committed},
		5:  {place: ledger0, offset: 1, txn: committed},
		6:  {place: ledger0, offset: 3, txn: aborted},
		7:  {place: ledger0, offset: 5, txn: unsure},
		8:  {place: ledger0, offset: 6, txn: unsure},
		9:  {place: keyed0, offset: 0, key: "a"},
		10: {place: keyed0, offset: 1, key: "a"},
		11: {place: keyed0, offset: 2, key: "b"},
		12: {place: keyed0, offset: 3, key: "b", tombstone: true},
	} {
		if w.id, w.producer, w.began, w.ended = id, "p", tick(2*id+1), tick(2*id+2); w.offset >= 0 {
			w.outcome = done
		}
		h.writes = append(h.writes, &w)
	}
	h.holds(plain0, entry{0, 0}, entry{1, 1}, entry{2, 2})
	h.holds(keyed0, entry{1, 10})
	h.holds(copy0, entry{0, 4}, entry{1, 5})
	h.final[ledger0] = content{committed: []entry{{0, 4}, {1, 5}}, all: []entry{{0, 4}, {1, 5}, {3, 6}, {5, 7}, {6, 8}}}
	h.readings = []*reading{
		{place: plain0, committed: true, entries: []entry{{0, 0}, {1, 1}}},
		{place: plain0, committed: true, gappy: true, entries: []entry{{0, 0}, {1, 1}, {2, 2}}},
	}
	h.commits = []*commit{{call{1, 2, done}, plain0, "m", 2}, {call{3, 4, done}, plain0, "n", 3}}
	h.groupOffsets[plain0] = 3
	h.jobs = []*job{
		{call: call{outcome: done}, key: "k", started: 1, finished: 2},
		{call: call{outcome: done}, key: "k", started: 3, finished: 4},
		{call: call{outcome: done}, started: 5, dead: true},
		{call: call{outcome: notDone}},
	}
	return h
}

func (h *history) holds(p place, entries ...entry) {
	h.final[p] = content{committed: entries, all: entries}
}

func (h *history) shows(p place, committed ...entry) {
	h.final[p] = content{committed: committed, all: h.final[p].all}
}

func rules(v verdict) (all []rule) {
	for _, one := range v {
		all = append(all, one.rule)
	}
	return all
}

func TestTheCheckerFindsEachBrokenPromise(t *testing.T) {
	assert.Empty(t, check(soundHistory()))
	for name, c := range map[string]struct {
		want  rule
		spoil func(*history)
	}{
		"an acknowledged record is gone":      {lost, func(h *history) { h.holds(plain0, entry{0, 0}, entry{1, 1}) }},
		"a record that was only read is gone": {lost, func(h *history) { h.writes[2].outcome = unknown; h.holds(plain0, entry{0, 0}, entry{1, 1}) }},
		"the start moves by itself":           {lost, func(h *history) { h.final[plain0] = content{start: 3} }},
		"two records had one offset":          {diverged, func(h *history) { h.writes[2].offset = 1 }},
		"a record is there twice":             {duplicated, func(h *history) { h.holds(plain0, entry{0, 0}, entry{1, 1}, entry{2, 2}, entry{3, 2}) }},
		"a producer's records swap":           {reordered, func(h *history) { h.holds(plain0, entry{0, 0}, entry{1, 2}, entry{2, 1}) }},
		"a refused record appears":            {phantom, func(h *history) { h.holds(plain0, entry{0, 0}, entry{1, 1}, entry{2, 2}, entry{3, 3}) }},
		"a record is garbled":                 {phantom, func(h *history) { h.readings[0].entries[0].id = -1 }},
		"a record outlives its topic":         {resurrected, func(h *history) { h.promises[plainTopic] = &promise{deleted: 3, created: 3} }},
		"a reader passes over a record":       {skipped, func(h *history) { h.readings[0].entries = []entry{{0, 0}, {2, 2}} }},
		"a reader goes back":                  {reordered, func(h *history) { h.readings[0].entries = []entry{{0, 0}, {0, 0}} }},
		"half a commit shows":                 {torn, func(h *history) { h.shows(ledger0, entry{0, 4}) }},
		"an abort shows":                      {torn, func(h *history) { h.shows(ledger0, entry{0, 4}, entry{1, 5}, entry{3, 6}) }},
		"half an unknown commit shows":        {torn, func(h *history) { h.shows(ledger0, entry{0, 4}, entry{1, 5}, entry{5, 7}) }},
		"compaction takes a key's last":       {lost, func(h *history) { h.holds(keyed0) }},
		"a deleted key is back":               {resurrected, func(h *history) { h.holds(keyed0, entry{1, 10}, entry{2, 11}) }},
		"the stream repeats a record":         {duplicated, func(h *history) { h.holds(copy0, entry{0, 4}, entry{1, 4}, entry{2, 5}) }},
		"the stream drops a record":           {skipped, func(h *history) { h.holds(copy0, entry{0, 5}) }},
		"the group passes over a record":      {skipped, func(h *history) { h.readings[1].entries = []entry{{0, 0}, {1, 1}} }},
		"the group's offset falls":            {forgotten, func(h *history) { h.commits[1].offset = 1 }},
		"a job never ends":                    {lost, func(h *history) { h.jobs[2].dead = false }},
		"a refused job runs":                  {phantom, func(h *history) { h.jobs[3].started = 9 }},
		"jobs of one key overlap":             {reordered, func(h *history) { h.jobs[0].finished = 4 }},
	} {
		h := soundHistory()
		c.spoil(h)
		assert.Contains(t, rules(check(h)), c.want, name)
	}
}

func TestAReaderMayPassOverOnlyWhatCompactionMayTake(t *testing.T) {
	h := soundHistory()
	h.holds(keyed0, entry{0, 9}, entry{1, 10}, entry{2, 11}, entry{3, 12})
	r := &reading{place: keyed0, committed: true, entries: []entry{{1, 10}, {3, 12}}}
	h.readings = append(h.readings, r)
	assert.Empty(t, check(h))
	r.entries = []entry{{0, 9}, {3, 12}}
	assert.Equal(t, []rule{skipped}, rules(check(h)))
}

func TestTheMonitorFindsEachBrokenPromise(t *testing.T) {
	replica := func(broker, leader, epoch int32, watermark, end int64) glimpse {
		g := glimpse{place: plain0, broker: broker, Offsets: partition.Offsets{HighWatermark: watermark, End: end}, announced: -1}
		g.role = metadata.Role{Leader: leader, LeaderEpoch: epoch, ISR: []int32{1, 2}, ELR: []int32{3}}
		return g
	}
	announcing := func(g glimpse) glimpse { g.announced = g.HighWatermark; return g }
	for name, c := range map[string]struct {
		want []rule
		next glimpse
	}{
		"a new leader has everything":     {nil, replica(2, 2, 2, 8, 10)},
		"an outsider is behind":           {nil, replica(4, 2, 2, 0, 0)},
		"a new leader is behind":          {[]rule{incomplete}, replica(2, 2, 2, 8, 9)},
		"a replica in sync is behind":     {[]rule{incomplete}, replica(1, 2, 2, 8, 9)},
		"an eligible replica is behind":   {[]rule{incomplete}, replica(3, 2, 2, 8, 9)},
		"the end offset falls":            {[]rule{disordered}, announcing(replica(2, 2, 2, 8, 10))},
		"the watermark passes the end":    {[]rule{disordered}, replica(1, 1, 1, 12, 11)},
		"the epoch falls":                 {[]rule{disordered}, replica(1, 2, 0, 10, 10)},
		"two brokers lead the same epoch": {[]rule{diverged}, replica(2, 2, 1, 10, 10)},
	} {
		m := newMonitor(&timeline{})
		m.observe([]glimpse{announcing(replica(1, 1, 1, 10, 10))})
		m.observe([]glimpse{c.next})
		assert.Equal(t, c.want, rules(m.verdict), name)
	}
}

func TestAnEmptyReplicaWithAnOldRoleIsExcusedOnlyOnceItCannotBeElected(t *testing.T) {
	verdict := func(isr, elr []int32) []rule {
		leader := func(role metadata.Role) []glimpse {
			return []glimpse{{place: plain0, broker: 1, role: role, Offsets: partition.Offsets{HighWatermark: 10, End: 10}, announced: -1}}
		}
		m := newMonitor(&timeline{})
		m.observe(leader(metadata.Role{Leader: 1, LeaderEpoch: 1, PartitionEpoch: 1, ISR: []int32{1, 3}}))
		m.observe(leader(metadata.Role{Leader: 1, LeaderEpoch: 2, PartitionEpoch: 3, ISR: isr, ELR: elr}))
		old := metadata.Role{Leader: 1, LeaderEpoch: 2, PartitionEpoch: 2, ISR: []int32{1}, ELR: []int32{3}}
		m.observe([]glimpse{{place: plain0, broker: 3, role: old, announced: -1}})
		return rules(m.verdict)
	}
	assert.Empty(t, verdict([]int32{1, 2}, nil))
	assert.Equal(t, []rule{incomplete}, verdict([]int32{1, 3}, nil))
	assert.Equal(t, []rule{incomplete}, verdict([]int32{1}, []int32{3}))
}

func TestReplicasThatDifferAreFound(t *testing.T) {
	differ := func(start int64, compacted bool, other map[int64]stored) bool {
		replicas := map[int32]map[int64]stored{1: {0: {value: "a"}, 1: {value: "b"}}, 2: other}
		return slices.Contains(rules(compareReplicas(plain0, start, compacted, replicas)), diverged)
	}
	assert.True(t, differ(0, true, map[int64]stored{1: {value: "c"}}))
	assert.True(t, differ(0, false, map[int64]stored{1: {value: "b"}}))
	assert.False(t, differ(0, true, map[int64]stored{1: {value: "b"}}))
	assert.False(t, differ(1, false, map[int64]stored{1: {value: "b"}}))
}
