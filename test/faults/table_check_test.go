package faults

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/consumer/table"
)

const (
	notLinearizable rule = "not linearizable"
	wrongHistory    rule = "wrong history"
	staleView       rule = "stale view"

	// deletedValue stands for a delete among a key's values.
	deletedValue = 0
)

type tableOpKind string

const (
	writeOp   tableOpKind = "write"
	getOp     tableOpKind = "get"
	historyOp tableOpKind = "history"
	// viewOp reads a view that has awaited the version expected.
	viewOp tableOpKind = "view"
	// endOp follows all that have an answer.
	endOp tableOpKind = "end"
)

// tableOp is one call to the table.
type tableOp struct {
	call
	kind        tableOpKind
	client, key string
	expected    table.Version
	// values are those written, of which a delete has none, or those read.
	values []int
	// version is that of the last of them. A history has the versions of all.
	version  table.Version
	versions []table.Version
	conflict bool
	// partial says that compaction may have taken any of a history but its last entry.
	partial bool
}

func (op *tableOp) String() string {
	result := op.outcome.String()
	if op.conflict {
		result = "conflict"
	}
	return fmt.Sprintf("%s: %s %q from tick %d to %d, expecting %d: %s, %v at version %d",
		op.client, op.kind, op.key, op.began, op.ended, op.expected, result, op.values, op.version)
}

func (op *tableOp) last() int {
	if len(op.values) == 0 {
		return deletedValue
	}
	return op.values[len(op.values)-1]
}

// stored gives the values of a write's records.
func (op *tableOp) stored() []int {
	if len(op.values) == 0 {
		return []int{deletedValue}
	}
	return op.values
}

// keyState is the model of one key. It leaves out the earlier values, which checkHistory looks at:
// with them, each order of the writes whose outcomes are unknown would be a state to try.
type keyState struct {
	last    int
	version table.Version
	// unheard says that nobody has been told the last write's version, which is above the one here.
	unheard bool
	ended   bool
}

// step reports whether the call may come next, and gives the state after it.
func (s keyState) step(op *tableOp) (bool, keyState) {
	switch {
	case s.ended || op.kind == endOp: // only writes that never took effect come after the end
		return true, keyState{ended: true}
	case op.kind == writeOp:
		return s.write(op)
	case op.last() != s.last:
		return false, s
	case op.kind == getOp && len(op.values) == 0:
		return true, s
	}
	ok := op.version == s.version && !s.unheard || op.version > s.version && s.unheard
	s.version, s.unheard = op.version, false
	return ok, s
}

func (s keyState) meets(expected table.Version) bool {
	return expected == table.Any || expected == table.Absent && s.last == deletedValue || expected == s.version && !s.unheard
}

func (s keyState) write(op *tableOp) (bool, keyState) {
	if holds := s.meets(op.expected); op.conflict || !holds {
		return op.conflict && !holds, s
	}
	s.last = op.last()
	if s.unheard = op.outcome == unknown; s.unheard {
		return true, s
	}
	rises := op.version > s.version
	s.version = op.version
	return rises, s
}

var keyModel = porcupine.Model{
	Init: func() any { return keyState{} },
	Step: func(state, input, _ any) (bool, any) { return state.(keyState).step(input.(*tableOp)) },
}

// checkTable wants, for each key, an order of the calls that fits their times and their answers.
func (c *checker) checkTable() {
	for _, key := range tableKeys {
		c.checkHistories(key)
		ops := []porcupine.Operation{{Input: &tableOp{kind: endOp}, Call: math.MaxInt64 - 2, Return: math.MaxInt64 - 1}}
		for _, op := range c.tableOps {
			switch {
			case op.key != key:
			case op.kind == writeOp && op.outcome == unknown: // it may take effect at any later time, or never
				ops = append(ops, porcupine.Operation{Input: op, Call: int64(op.began), Return: math.MaxInt64})
			case op.kind == viewOp && op.outcome == done:
				c.checkView(op)
			case op.outcome == done || op.conflict:
				ops = append(ops, porcupine.Operation{Input: op, Call: int64(op.began), Return: int64(op.ended)})
			}
		}
		if !porcupine.CheckOperations(keyModel, ops) {
			c.add(notLinearizable, "no order of the calls on key %q explains %v", key, firstUnexplained(ops))
		}
	}
}

// firstUnexplained finds the call that ends first, of those that the longest valid order leaves out.
func firstUnexplained(ops []porcupine.Operation) *tableOp {
	_, info := porcupine.CheckOperationsVerbose(keyModel, ops, 0)
	var longest []int
	for _, order := range info.PartialLinearizations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	first := ops[0]
	for i, op := range ops {
		if !slices.Contains(longest, i) && op.Return < first.Return {
			first = op
		}
	}
	return first.Input.(*tableOp)
}

func (c *checker) checkHistories(key string) {
	ops := slices.DeleteFunc(slices.Clone(c.tableOps), func(op *tableOp) bool { return op.key != key || op.outcome == notDone })
	// Deletes look alike, so a record is put down to the write that could have made the fewest others.
	slices.SortStableFunc(ops, func(a, b *tableOp) int {
		return cmp.Or(cmp.Compare(b.version, a.version), cmp.Compare(b.expected, a.expected), cmp.Compare(a.began, b.began))
	})
	for _, op := range ops {
		if op.kind == historyOp && op.outcome == done {
			c.checkHistory(op, ops)
		}
	}
}

// checkHistory wants each record to be one write's, once. Unless the history is partial, it also
// wants all that anyone was told of, and each write whole and after the version that it expected.
func (c *checker) checkHistory(read *tableOp, ops []*tableOp) {
	type record struct {
		write *tableOp
		value int
	}
	used, before := map[record]bool{}, keyState{}
	for i, value := range read.values {
		version := read.versions[i]
		found := slices.IndexFunc(ops, func(w *tableOp) bool {
			stored := w.stored()
			j := slices.Index(stored, value)
			if w.kind != writeOp || j < 0 || used[record{w, value}] || w.outcome == done && w.version != version+table.Version(len(stored)-1-j) {
				return false
			}
			return read.partial || j <= i && slices.Equal(read.values[i-j:min(i-j+len(stored), len(read.values))], stored) && (j > 0 || before.meets(w.expected))
		})
		if found < 0 || version <= before.version {
			c.add(wrongHistory, "no write explains %d at version %d in %v", value, version, read)
			return
		}
		used[record{ops[found], value}], before = true, keyState{last: value, version: version}
	}
	for _, op := range ops {
		if !read.partial && op.outcome == done && op.version > 0 && op.version < read.version && !slices.Contains(read.versions, op.version) {
			c.add(wrongHistory, "%v is missing from %v", op, read)
			return
		}
	}
}

// checkView wants the whole of the awaited write, or of one that may have come later.
func (c *checker) checkView(read *tableOp) {
	if !slices.ContainsFunc(c.tableOps, func(w *tableOp) bool {
		if w.kind != writeOp || w.key != read.key || w.outcome == notDone || w.last() != read.last() || w.began > read.ended {
			return false
		}
		if len(read.values) == 0 {
			return w.outcome == unknown || w.version >= read.expected
		}
		return read.version >= read.expected && (w.outcome == unknown || w.version == read.version)
	}) {
		c.add(staleView, "no write explains %v", read)
	}
}

func TestTheCheckerFindsWhatNoTableMayDo(t *testing.T) {
	valid := func() *history {
		h := newHistory()
		for i, op := range []tableOp{
			0: {kind: writeOp, expected: table.Absent, values: []int{10, 11}, version: 2},
			1: {kind: writeOp, expected: table.Absent, values: []int{20}, conflict: true, call: call{outcome: notDone}},
			2: {kind: writeOp, expected: 2, values: []int{30}},         // unknown, and it takes effect late
			3: {kind: writeOp, expected: table.Any, values: []int{40}}, // unknown, and it never does
			4: {kind: getOp, values: []int{11}, version: 2},
			5: {kind: getOp, values: []int{30}, version: 5},
			6: {kind: viewOp, expected: 2, values: []int{30}, version: 5},
			7: {kind: writeOp, expected: 5, version: 6},
			8: {kind: historyOp, values: []int{10, 11, 30, deletedValue}, versions: []table.Version{1, 2, 5, 6}, version: 6},
			9: {kind: historyOp, values: []int{11, deletedValue}, versions: []table.Version{2, 6}, version: 6, partial: true},
		} {
			if op.key, op.began, op.ended = "a", tick(2*i+1), tick(2*i+2); op.version > 0 {
				op.outcome = done
			}
			h.tableOps = append(h.tableOps, &op)
		}
		return h
	}
	assert.Empty(t, check(valid()))
	for name, c := range map[string]struct {
		want  rule
		spoil func([]*tableOp)
	}{
		"a stale version is accepted":     {notLinearizable, func(ops []*tableOp) { ops[7].expected = 2 }},
		"a write conflicts for no reason": {notLinearizable, func(ops []*tableOp) { ops[1].expected = 2 }},
		"a read misses a finished write":  {notLinearizable, func(ops []*tableOp) { ops[4].values, ops[4].version = nil, 0 }},
		"a history misses one":            {notLinearizable, func(ops []*tableOp) { ops[9].values, ops[9].version = []int{11}, 2 }},
		"a read sees half an append":      {notLinearizable, func(ops []*tableOp) { ops[4].values, ops[4].version = []int{10}, 1 }},
		"a read goes back":                {notLinearizable, func(ops []*tableOp) { ops[4].call, ops[5].call = ops[5].call, ops[4].call }},
		"a refused write takes effect":    {notLinearizable, func(ops []*tableOp) { ops[2].outcome = notDone }},
		"a version falls":                 {notLinearizable, func(ops []*tableOp) { ops[7].version, ops[8].version, ops[9].version = 4, 4, 4 }},
		"a retry is written twice": {wrongHistory, func(ops []*tableOp) {
			ops[9].values, ops[9].versions = []int{30, 30, deletedValue}, []table.Version{4, 5, 6}
		}},
		"a history lacks half an append": {wrongHistory, func(ops []*tableOp) { ops[8].values, ops[8].versions = ops[8].values[1:], ops[8].versions[1:] }},
		"a history lacks what was read": {wrongHistory, func(ops []*tableOp) {
			ops[7].expected, ops[8].values, ops[8].versions = table.Any, []int{10, 11, deletedValue}, []table.Version{1, 2, 6}
		}},
		"a write follows another version": {wrongHistory, func(ops []*tableOp) {
			ops[8].values, ops[8].versions = []int{10, 11, 40, 30, deletedValue}, []table.Version{1, 2, 3, 5, 6}
		}},
		"a compacted history is reordered": {wrongHistory, func(ops []*tableOp) {
			ops[9].values, ops[9].versions = []int{30, 11, deletedValue}, []table.Version{5, 2, 6}
		}},
		"a view lacks what it awaited": {staleView, func(ops []*tableOp) { ops[6].values, ops[6].version = nil, 0 }},
		"a view shows half an append":  {staleView, func(ops []*tableOp) { ops[6].expected, ops[6].values, ops[6].version = 1, []int{10}, 1 }},
	} {
		h := valid()
		c.spoil(h.tableOps)
		assert.Contains(t, rules(check(h)), c.want, name)
	}
}
