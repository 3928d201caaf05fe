package faults

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// rule names a promise. A violation's text starts with it.
type rule string

const (
	lost        rule = "lost"
	diverged    rule = "diverged"
	incomplete  rule = "incomplete replica"
	disordered  rule = "offsets out of order"
	duplicated  rule = "duplicated"
	reordered   rule = "reordered"
	skipped     rule = "skipped"
	phantom     rule = "phantom"
	resurrected rule = "resurrected"
	torn        rule = "torn transaction"
	forgotten   rule = "forgotten"
	refused     rule = "refused cut"
	damaged     rule = "damaged"
	stuck       rule = "stuck"
)

type violation struct {
	rule   rule
	detail string
}

func (v violation) String() string { return string(v.rule) + ": " + v.detail }

type violations []violation

func (v *violations) add(r rule, format string, args ...any) {
	*v = append(*v, violation{r, fmt.Sprintf(format, args...)})
}

type checker struct {
	*history
	violations
	// visible holds the transactions of which a read-committed consumer got any record.
	visible map[*call]bool
	// stored lists, in the order of offsets, each committed record that a partition is known to have held.
	stored map[topicPartition][]entry
}

// check holds a finished history against every promise that clients can observe.
func check(h *history) violations {
	c := &checker{history: h, visible: map[*call]bool{}, stored: map[topicPartition][]entry{}}
	if !c.checkOrigins() {
		return c.violations
	}
	for _, p := range slices.SortedFunc(maps.Keys(h.final), func(a, b topicPartition) int { return cmp.Compare(a.String(), b.String()) }) {
		if p.topic == copyTopic {
			c.checkCopy(p)
			continue
		}
		c.checkSequence(p)
		if !h.retentionRules[p.topic].lossy {
			c.checkSurvival(p)
		}
	}
	for _, r := range h.readings {
		c.checkReading(r)
	}
	c.checkGroup()
	c.checkTotals()
	c.checkTable()
	return append(c.violations, checkQueues(&h.queueHistory)...)
}

// allReadings lists every reading, the final ones too.
func (c *checker) allReadings() []*reading {
	all := slices.Clone(c.readings)
	for p, f := range c.final {
		all = append(all, &reading{topicPartition: p, reader: "the last read", committed: true, entries: f.committed}, &reading{topicPartition: p, reader: "the last read", entries: f.all})
	}
	return slices.DeleteFunc(all, func(r *reading) bool { return r.topic == copyTopic })
}

// checkOrigins finds records that should never have been read. It reports whether all have a write.
func (c *checker) checkOrigins() bool {
	for _, r := range c.allReadings() {
		for _, e := range r.entries {
			if e.id < 0 || e.id >= len(c.writes) || c.writes[e.id].topicPartition != r.topicPartition {
				c.add(phantom, "%s got a record at %v@%d that nobody sent there", r.reader, r.topicPartition, e.offset)
				return false
			}
			switch w := c.writes[e.id]; {
			case w.txn != nil && !r.committed:
			case w.txn != nil && w.txn.outcome == notDone:
				c.add(torn, "%s got the aborted %v at %v@%d", r.reader, w, r.topicPartition, e.offset)
			case w.outcome == notDone:
				c.add(phantom, "%s got %v at %v@%d", r.reader, w, r.topicPartition, e.offset)
			case w.txn != nil:
				c.visible[w.txn] = true
			}
		}
	}
	return true
}

// checkSequence wants each producer's records once and in order.
func (c *checker) checkSequence(p topicPartition) {
	seen, last := map[int]int64{}, map[string]int{}
	for _, e := range c.final[p].all {
		w := c.writes[e.id]
		if first, again := seen[e.id]; again {
			c.add(duplicated, "%v is at %v@%d and @%d", w, p, first, e.offset)
		} else if e.id < last[w.producer] {
			c.add(reordered, "%v is at %v@%d, after %v", w, p, e.offset, c.writes[last[w.producer]])
		}
		if w.ended != 0 && w.outcome == done && w.ended < c.retentionRules[p.topic].deleted {
			c.add(resurrected, "%v is at %v@%d, though the topic was deleted since", w, p, e.offset)
		}
		seen[e.id], last[w.producer] = e.offset, e.id
	}
}

func (c *checker) committed(w *write) bool {
	return w.txn == nil || w.txn.outcome == done || c.visible[w.txn]
}

// current reports whether the write can only have gone to the topic as it was last created.
func (c *checker) current(w *write) bool { return w.began > c.retentionRules[w.topic].created }

// checkSurvival wants one record at each offset, and every one that was acknowledged or read still there.
func (c *checker) checkSurvival(p topicPartition) {
	final, retentionRule := c.final[p], c.retentionRules[p.topic]
	holder, offsets := map[int64]*write{}, map[int]int64{}
	claim := func(w *write, offset int64, witness string) {
		if !c.current(w) {
			return
		}
		if other := holder[offset]; other != nil && other != w {
			c.add(diverged, "%v@%d held %v, and for %s %v", p, offset, other, witness, w)
		}
		if other, known := offsets[w.id]; known && other != offset {
			c.add(duplicated, "%v was at %v@%d, and for %s at @%d", w, p, other, witness, offset)
		}
		holder[offset], offsets[w.id] = w, offset
	}
	for _, w := range c.writes {
		if w.topicPartition == p && w.outcome == done {
			claim(w, w.offset, "its producer")
		}
	}
	for _, r := range c.allReadings() {
		if r.topicPartition == p {
			for _, e := range r.entries {
				claim(c.writes[e.id], e.offset, r.reader)
			}
		}
	}
	c.checkStarts(p, offsets)
	for _, offset := range slices.Sorted(maps.Keys(holder)) {
		if w := holder[offset]; offset >= 0 && c.committed(w) {
			c.stored[p] = append(c.stored[p], entry{offset, w.id})
		}
	}
	present := map[int]bool{}
	for _, e := range final.committed {
		present[e.id] = true
	}
	keys := c.keysOf(p, offsets)
	for _, w := range c.writes {
		offset, placed := offsets[w.id]
		switch {
		case w.topicPartition != p || present[w.id] || !c.committed(w) || !c.current(w):
		case !placed && w.txn != nil:
			c.add(torn, "%v is not in %v, though its transaction committed", w, p)
		case !placed || offset < final.start:
		case retentionRule.compacted:
			c.checkCompacted(w, offset, keys)
		case w.txn != nil:
			c.add(torn, "%v is not at %v@%d, though its transaction committed", w, p, offset)
		default:
			c.add(lost, "%v is no longer at %v@%d", w, p, offset)
		}
	}
}

// keys is what became of each key of a partition.
type keys struct {
	// last is its last record in the end, and deletedBelow an offset past every tombstone that it may have had.
	last         map[string]entry
	deletedBelow map[string]int64
}

func (c *checker) keysOf(p topicPartition, offsets map[int]int64) keys {
	k := keys{map[string]entry{}, map[string]int64{}}
	for _, e := range c.final[p].committed {
		k.last[c.writes[e.id].key] = e
	}
	for _, w := range c.writes {
		switch offset, placed := offsets[w.id]; {
		case w.topicPartition != p || !w.tombstone || !c.committed(w):
		case placed:
			k.deletedBelow[w.key] = max(k.deletedBelow[w.key], offset+1)
		case w.outcome == unknown:
			k.deletedBelow[w.key] = math.MaxInt64
		}
	}
	return k
}

// checkCompacted is for a record that is gone: a later one of its key must have replaced it.
func (c *checker) checkCompacted(w *write, offset int64, k keys) {
	switch e, kept := k.last[w.key]; {
	case kept && e.offset < offset:
		c.add(resurrected, "%v at %v@%d is its key's last, but %v was at @%d", c.writes[e.id], w.topicPartition, e.offset, w, offset)
	case !kept && offset >= k.deletedBelow[w.key]:
		c.add(lost, "%v is no longer at %v@%d, and nothing replaced it", w, w.topicPartition, offset)
	}
}

// checkReading wants a consumer to go forwards, and to pass over only what is below a log start that it was given, or compacted.
func (c *checker) checkReading(r *reading) {
	retentionRule := c.retentionRules[r.topic]
	if r.mayHaveGaps || retentionRule.lossy || retentionRule.created != 0 || len(r.entries) == 0 {
		return
	}
	last := int64(-1)
	for _, e := range r.entries {
		if e.offset <= last {
			c.add(reordered, "%s read %v@%d after @%d", r.reader, r.topicPartition, e.offset, last)
			return
		}
		last = e.offset
	}
	owed := c.stored[r.topicPartition]
	if retentionRule.compacted {
		// Each replica compacts at its own pace, so the one that was read may have been ahead of the last.
		newest := c.keysOf(r.topicPartition, nil).last
		owed = slices.DeleteFunc(slices.Clone(c.final[r.topicPartition].committed), func(e entry) bool {
			w := c.writes[e.id]
			return w.tombstone || newest[w.key].offset > e.offset
		})
	}
	for _, got := range r.entries {
		for ; len(owed) > 0 && owed[0].offset <= got.offset; owed = owed[1:] {
			if missed, start := owed[0].offset, r.starts[got.offset]; start <= missed && missed < got.offset {
				c.add(skipped, "%s read %v@%d, but not @%d, and knew of no log start above %d", r.reader, r.topicPartition, got.offset, missed, start)
				return
			}
		}
	}
}

// checkCopy wants the stream's output to be its input, exactly.
func (c *checker) checkCopy(p topicPartition) {
	from, to := c.final[topicPartition{ledgerTopic, p.partition}].committed, c.final[p].committed
	copied := map[int]bool{}
	for i := range max(len(from), len(to)) {
		switch {
		case i < len(to) && copied[to[i].id]:
			c.add(duplicated, "the stream copied record #%d again, to %v@%d", to[i].id, p, to[i].offset)
		case i >= len(from):
			c.add(phantom, "the stream wrote record #%d to %v@%d, which its input lacks", to[i].id, p, to[i].offset)
		case i >= len(to) || from[i].id != to[i].id:
			c.add(skipped, "the stream did not copy record #%d, from offset %d, to its place in %v", from[i].id, from[i].offset, p)
		default:
			copied[to[i].id] = true
			continue
		}
		return
	}
}

// checkGroup wants every record below the group's offsets processed, and no commit undone.
func (c *checker) checkGroup() {
	for p, offset := range c.groupOffsets {
		processed := map[int]bool{}
		for _, r := range c.readings {
			for _, e := range r.entries {
				processed[e.id] = processed[e.id] || r.mayHaveGaps
			}
		}
		for _, e := range c.final[p].committed {
			if e.offset < offset && !processed[e.id] {
				c.add(skipped, "the group is at %v@%d, but no member read @%d", p, offset, e.offset)
				break
			}
		}
	}
	// Only a commit below an earlier one of its partition needs a search.
	highest := map[topicPartition]int64{}
	for i, later := range c.commits {
		if later.outcome != done {
			continue
		}
		if later.offset >= highest[later.topicPartition] {
			highest[later.topicPartition] = later.offset
			continue
		}
		for _, first := range c.commits[:i] {
			if first.topicPartition == later.topicPartition && first.outcome == done &&
				first.before(later.call) && later.offset < first.offset && !c.overtaken(first, later.offset) {
				c.add(forgotten, "%s committed %v@%d, and then %s @%d", first.member, first.topicPartition, first.offset, later.member, later.offset)
				return
			}
		}
	}
}

// overtaken reports whether the member gave up on an earlier commit, which may have arrived after this one.
func (c *checker) overtaken(by *commit, offset int64) bool {
	return slices.ContainsFunc(c.commits, func(late *commit) bool {
		return late.topicPartition == by.topicPartition && late.member == by.member && late.outcome == unknown && late.began < by.began && late.offset <= offset
	})
}
