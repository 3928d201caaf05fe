package faults

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

var (
	plain0  = topicPartition{plainTopic, 0}
	ledger0 = topicPartition{ledgerTopic, 0}
	keyed0  = topicPartition{keyedTopic, 0}
	copy0   = topicPartition{copyTopic, 0}

	trimmed0 = topicPartition{trimmedTopic, 0}
)

// validHistory has a little of everything, and breaks no promise.
func validHistory() *history {
	h := newHistory()
	h.retentionRules = map[string]*retentionRule{plainTopic: {}, ledgerTopic: {}, copyTopic: {}, keyedTopic: {compacted: true}}
	committed, aborted, unsure := &call{outcome: done}, &call{outcome: notDone}, &call{}
	for id, w := range []write{
		0:  {topicPartition: plain0, offset: 0},
		1:  {topicPartition: plain0, offset: 1},
		2:  {topicPartition: plain0, offset: 2},
		3:  {topicPartition: plain0, offset: -1, call: call{outcome: notDone}},
		4:  {topicPartition: ledger0, offset: 0, txn: committed},
		5:  {topicPartition: ledger0, offset: 1, txn: committed},
		6:  {topicPartition: ledger0, offset: 3, txn: aborted},
		7:  {topicPartition: ledger0, offset: 5, txn: unsure},
		8:  {topicPartition: ledger0, offset: 6, txn: unsure},
		9:  {topicPartition: keyed0, offset: 0, key: "a"},
		10: {topicPartition: keyed0, offset: 1, key: "a"},
		11: {topicPartition: keyed0, offset: 2, key: "b"},
		12: {topicPartition: keyed0, offset: 3, key: "b", tombstone: true},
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
		{topicPartition: plain0, committed: true, entries: []entry{{0, 0}, {1, 1}}},
		{topicPartition: plain0, committed: true, mayHaveGaps: true, entries: []entry{{0, 0}, {1, 1}, {2, 2}}},
	}
	h.commits = []*commit{{call{1, 2, done}, plain0, "m", 2}, {call{3, 4, done}, plain0, "n", 3}}
	h.groupOffsets[plain0] = 3
	return h
}

func (h *history) holds(p topicPartition, entries ...entry) {
	h.final[p] = content{committed: entries, all: entries}
}

func (h *history) shows(p topicPartition, committed ...entry) {
	h.final[p] = content{committed: committed, all: h.final[p].all}
}

func rules(v violations) (all []rule) {
	for _, one := range v {
		all = append(all, one.rule)
	}
	return all
}

func TestTheCheckerFindsEachBrokenPromise(t *testing.T) {
	assert.Empty(t, check(validHistory()))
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
		"a record outlives its topic":         {resurrected, func(h *history) { h.retentionRules[plainTopic] = &retentionRule{deleted: 3, created: 3} }},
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
	} {
		h := validHistory()
		c.spoil(h)
		assert.Contains(t, rules(check(h)), c.want, name)
	}
}

func TestAReaderMayPassOverOnlyWhatCompactionMayTake(t *testing.T) {
	h := validHistory()
	h.holds(keyed0, entry{0, 9}, entry{1, 10}, entry{2, 11}, entry{3, 12})
	r := &reading{topicPartition: keyed0, committed: true, entries: []entry{{1, 10}, {3, 12}}}
	h.readings = append(h.readings, r)
	assert.Empty(t, check(h))
	r.entries = []entry{{0, 9}, {3, 12}}
	assert.Equal(t, []rule{skipped}, rules(check(h)))
}

// retainedHistory has 30 records, of which retention has left the last 10. Its reader fell behind once, and resumed at a start of 8.
func retainedHistory() *history {
	h := newHistory()
	h.retentionRules[trimmedTopic] = &retentionRule{retentionBytes: 1024}
	var all []entry
	for id := range 30 {
		h.writes = append(h.writes, &write{call: call{tick(2*id + 1), tick(2*id + 2), done}, topicPartition: trimmed0, id: id, producer: "p", offset: int64(id)})
		all = append(all, entry{int64(id), id})
	}
	h.final[trimmed0] = content{20, all[20:], all[20:]}
	h.starts[trimmed0] = []logStart{{1, 0}, {40, 8}}
	r := &reading{topicPartition: trimmed0, committed: true, entries: slices.Concat(all[:3], all[8:]), starts: map[int64]int64{}}
	for _, e := range all[8:] {
		r.starts[e.offset] = 8
	}
	h.readings = []*reading{r}
	return h
}

func TestRetentionExcusesOnlyWhatIsBelowAStartThatItCanHaveMade(t *testing.T) {
	assert.Empty(t, check(retainedHistory()))
	skip := func(offset int64) func(*history) {
		return func(h *history) {
			h.readings[0].entries = slices.DeleteFunc(h.readings[0].entries, func(e entry) bool { return e.offset == offset })
		}
	}
	for name, c := range map[string]struct {
		want  rule
		spoil func(*history)
	}{
		"a reader skips a record that is still there": {skipped, skip(25)},
		"a reader skips a record that expired later":  {skipped, skip(12)},
		"a reader resumes past the start":             {skipped, skip(8)},
		"a reader skips before the start has moved":   {skipped, skip(1)},
		"every record is gone":                        {lost, func(h *history) { h.final[trimmed0] = content{start: 30} }},
		"too few records are left": {lost, func(h *history) {
			h.final[trimmed0] = content{28, h.final[trimmed0].all[8:], h.final[trimmed0].all[8:]}
		}},
		"too few were left when a reader got the start": {lost, func(h *history) { h.starts[trimmed0][1].seen = 20 }},
	} {
		h := retainedHistory()
		c.spoil(h)
		assert.Equal(t, []rule{c.want}, rules(check(h)), name)
	}
}

func TestOnlyAnEarlierCommitThatWasGivenUpExcusesAnOffsetThatGoesBack(t *testing.T) {
	for name, c := range map[string]struct {
		want []rule
		call
	}{
		"given up earlier": {nil, call{1, 2, unknown}},
		"refused earlier":  {[]rule{forgotten}, call{1, 2, notDone}},
		"given up later":   {[]rule{forgotten}, call{7, 8, unknown}},
		"refused later":    {[]rule{forgotten}, call{7, 8, notDone}},
	} {
		h := validHistory()
		h.commits = []*commit{{call{3, 4, done}, plain0, "m", 3}, {call{5, 6, done}, plain0, "n", 2}, {c.call, plain0, "m", 1}}
		assert.Equal(t, c.want, rules(check(h)), name)
	}
}

func TestADamagedReplicaIsExcusedOnlyUntilItIsWholeAgain(t *testing.T) {
	// see shows broker 1 leading with 10 committed records, and broker 2 in sync with so many.
	see := func(m *monitor, at topicPartition, epoch int32, end int64) {
		role := partition.Role{Leader: 1, LeaderEpoch: epoch, PartitionEpoch: epoch, ISR: []int32{1, 2}}
		m.observe([]replicaSample{
			{topicPartition: at, broker: 1, role: role, Offsets: partition.Offsets{HighWatermark: 10, End: 10}, announced: 10, taken: time.Now()},
			{topicPartition: at, broker: 2, role: role, Offsets: partition.Offsets{End: end}, announced: -1, taken: time.Now()},
		})
	}
	later := func(m *monitor, at topicPartition, end int64) { time.Sleep(time.Second); see(m, at, 1, end) }
	lazy0 := topicPartition{lazyTopic, 0}
	for name, c := range map[string]struct {
		at      topicPartition
		excused bool
		before  func(*monitor)
	}{
		"just emptied":                 {plain0, true, func(m *monitor) { m.noteDataLoss(2, plain0) }},
		"seen whole as it was emptied": {plain0, true, func(m *monitor) { m.noteDataLoss(2, plain0); see(m, plain0, 1, 10) }},
		"still copying":                {plain0, true, func(m *monitor) { m.noteDataLoss(2, plain0); later(m, plain0, 5) }},
		"whole again":                  {plain0, false, func(m *monitor) { m.noteDataLoss(2, plain0); later(m, plain0, 10) }},
		"another partition's damage":   {plain0, false, func(m *monitor) { m.noteDataLoss(2, ledger0) }},
		"damage not yet found": {plain0, true, func(m *monitor) {
			m.noteDataLoss(2, plain0)
			m.setLatent(2, []topicPartition{plain0})
			later(m, plain0, 10)
		}},
		"damage that is mended": {plain0, false, func(m *monitor) {
			m.noteDataLoss(2, plain0)
			m.setLatent(2, []topicPartition{plain0})
			m.setLatent(2, nil)
			later(m, plain0, 10)
		}},
		"unsynced at a power cut":       {lazy0, true, func(m *monitor) { m.noteDataLoss(2) }},
		"whole again after a power cut": {lazy0, false, func(m *monitor) { m.noteDataLoss(2); later(m, lazy0, 10) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newMonitor(&timeline{})
			see(m, c.at, 1, 10)
			c.before(m)
			assert.Empty(t, m.violations, name)
			see(m, c.at, 2, 9)
			assert.Equal(t, c.excused, !slices.Contains(rules(m.violations), incomplete), name)
		})
	}
}

func TestTheMonitorFindsEachBrokenPromise(t *testing.T) {
	replica := func(broker, leader, epoch int32, watermark, end int64) replicaSample {
		g := replicaSample{topicPartition: plain0, broker: broker, Offsets: partition.Offsets{HighWatermark: watermark, End: end}, announced: -1}
		g.role = partition.Role{Leader: leader, LeaderEpoch: epoch, ISR: []int32{1, 2}, ELR: []int32{3}}
		return g
	}
	announcing := func(g replicaSample) replicaSample { g.announced = g.HighWatermark; return g }
	for name, c := range map[string]struct {
		want []rule
		next replicaSample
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
		m.observe([]replicaSample{announcing(replica(1, 1, 1, 10, 10))})
		m.observe([]replicaSample{c.next})
		assert.Equal(t, c.want, rules(m.violations), name)
	}
}

func TestAnEmptyReplicaWithAnOldRoleIsExcusedOnlyOnceItCannotBeElected(t *testing.T) {
	violations := func(isr, elr []int32) []rule {
		leader := func(role partition.Role) []replicaSample {
			return []replicaSample{{topicPartition: plain0, broker: 1, role: role, Offsets: partition.Offsets{HighWatermark: 10, End: 10}, announced: -1}}
		}
		m := newMonitor(&timeline{})
		m.observe(leader(partition.Role{Leader: 1, LeaderEpoch: 1, PartitionEpoch: 1, ISR: []int32{1, 3}}))
		m.observe(leader(partition.Role{Leader: 1, LeaderEpoch: 2, PartitionEpoch: 3, ISR: isr, ELR: elr}))
		old := partition.Role{Leader: 1, LeaderEpoch: 2, PartitionEpoch: 2, ISR: []int32{1}, ELR: []int32{3}}
		m.observe([]replicaSample{{topicPartition: plain0, broker: 3, role: old, announced: -1}})
		return rules(m.violations)
	}
	assert.Empty(t, violations([]int32{1, 2}, nil))
	assert.Equal(t, []rule{incomplete}, violations([]int32{1, 3}, nil))
	assert.Equal(t, []rule{incomplete}, violations([]int32{1}, []int32{3}))
}

func TestReplicasThatDifferAreFound(t *testing.T) {
	differ := func(start int64, compacted bool, other map[int64]stored) bool {
		replicas := map[int32]map[int64]stored{1: {0: {value: "a"}, 1: {value: "b"}}, 2: other}
		return slices.Contains(rules(compareReplicas(plain0, start, 2, compacted, replicas)), diverged)
	}
	assert.True(t, differ(0, true, map[int64]stored{1: {value: "c"}}))
	assert.True(t, differ(0, false, map[int64]stored{1: {value: "b"}}))
	assert.False(t, differ(0, true, map[int64]stored{1: {value: "b"}}))
	assert.False(t, differ(1, false, map[int64]stored{1: {value: "b"}}))
}

func TestOnlyAQueueChangesItsLogsWhileTheBrokersStop(t *testing.T) {
	queueLog, inbox := topicPartition{kafka.QueueLog(mainQueue), 0}, topicPartition{kafka.QueueInbox(mainQueue), 0}
	a, b, c := stored{value: "a"}, stored{value: "b"}, stored{value: "c"}
	for name, tc := range map[string]struct {
		other   map[int64]stored
		allowed []topicPartition
	}{
		"head deleted":     {map[int64]stored{1: b, 2: c}, []topicPartition{queueLog, inbox}},
		"all deleted":      {map[int64]stored{}, []topicPartition{inbox}},
		"written forward":  {map[int64]stored{0: a, 1: b, 2: c, 3: a}, []topicPartition{queueLog}},
		"hole":             {map[int64]stored{0: a, 2: c}, nil},
		"last one missing": {map[int64]stored{0: a, 1: b}, nil},
		"other record":     {map[int64]stored{1: a, 2: c}, nil},
	} {
		for _, at := range []topicPartition{plain0, queueLog, inbox} {
			v := compareReplicas(at, 0, 3, false, map[int32]map[int64]stored{1: {0: a, 1: b, 2: c}, 2: tc.other})
			assert.Equal(t, slices.Contains(tc.allowed, at), len(v) == 0, "%s in %v: %v", name, at, v)
		}
	}
}
