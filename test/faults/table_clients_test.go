package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table"
)

const (
	// tables has clients append to a table on conditions, and read it by key.
	tables feature = "tables"
	// latestOnly compacts that table.
	latestOnly feature = "latest-only"

	tableTopic      = "entities"
	tablePartitions = 2
	tableClients    = 3
	// impatientCalls is how many writes a client may give up on. Each leaves the checker more orders to try.
	impatientCalls = 3
)

var tableKeys = []string{"a", "b", "c", "d"}

// planTable draws from a source of its own, so that a change here leaves the rest of each seed as it is.
func (p *plan) planTable() {
	r := rand.New(rand.NewPCG(p.seed, 3))
	if r.IntN(2) == 0 {
		return
	}
	if p.features = append(p.features, tables); r.IntN(3) == 0 {
		p.features = append(p.features, latestOnly)
	}
}

func (p plan) openTable(ctx context.Context, conn rillog.Conn) (*table.Table[int], error) {
	return table.Open[int](ctx, conn, tableTopic, table.Config{
		Partitions: tablePartitions, ReplicationFactor: 3, LatestOnly: p.has(latestOnly),
		Settings: map[string]string{"min.cleanable.dirty.ratio": "0.01"},
	})
}

// readTable reads every key from outside. The first time, that creates the table.
func (t *harness) readTable() {
	if !t.plan.has(tables) {
		return
	}
	ctx, cancel := context.WithTimeout(t.t.Context(), recoveryTimeout)
	defer cancel()
	entities, err := t.plan.openTable(ctx, t.work.outside.conn)
	require.NoError(t.t, err)
	c := &tableClient{actor: &actor{workload: t.work, clientHost: t.work.outside, name: "the last read"}, table: entities, known: map[string]table.Version{}}
	defer c.close(entities)
	for _, key := range tableKeys {
		if err := errors.Join(c.get(ctx, key), c.history(ctx, key)); err != nil {
			t.report(violations{{lost, fmt.Sprintf("key %q of the table cannot be read: %v", key, err)}})
		}
	}
}

func (w *workload) startTableClients() {
	for i := range tableClients {
		impatience := impatientCalls
		w.spawn(fmt.Sprint("table", i), true, func(a *actor) bool { return a.useTable(&impatience, i == 0) })
	}
}

// tableClient is one instance of a client of the table.
type tableClient struct {
	*actor
	table *table.Table[int]
	// view, if there is one, must show the client its own writes.
	view *table.View[int]
	// known is each key's version, as the client last heard it.
	known map[string]table.Version
}

// useTable ends with an append to every key.
func (a *actor) useTable(impatience *int, withView bool) (finished bool) {
	c := &tableClient{actor: a, known: map[string]table.Version{}}
	var err error
	if c.table, err = a.plan.openTable(a.readPhase, a.conn); a.failed("open the table", err) {
		return false
	}
	defer a.close(c.table)
	if withView {
		if c.view, err = table.OpenView[int](a.readPhase, a.conn, tableTopic, table.ViewConfig{Logger: a.log.logger(a.name)}); a.failed("open a view", err) {
			return false
		}
		defer a.close(c.view)
	}
	for ; a.stillRunning() && !a.faultsOver(); a.rest(time.Second) {
		key := pick(a.Rand, tableKeys...)
		for range 1 + a.IntN(3) {
			a.failed("table", c.callAtRandom(key, impatience))
		}
	}
	for _, key := range tableKeys {
		if a.failed("table", c.write(a.readPhase, key, table.Any, 1)) {
			return false
		}
	}
	return true
}

func (c *tableClient) callAtRandom(key string, impatience *int) error {
	ctx, kind, patience := c.readPhase, c.IntN(10), time.Hour
	// A read that is given up costs the checker nothing, and frees the client to try another leader.
	if kind < 4 || *impatience > 0 && c.IntN(3) == 0 {
		patience = 2 * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch {
	case kind < 3:
		return c.get(ctx, key)
	case kind < 4:
		return c.history(ctx, key)
	}
	known := c.known[key]
	err := c.write(ctx, key, pick(c.Rand, known, known, known, known, table.Absent, table.Any), pick(c.Rand, 0, 1, 1, 1, 1, 3))
	if errors.Is(err, rillog.ErrOutcomeUnknown) {
		*impatience--
	}
	if errors.Is(err, table.ErrConflict) {
		return c.get(ctx, key)
	}
	return err
}

// begin enters a call in the history, and gives it values that no other call has.
func (c *tableClient) begin(op *tableOp, values int) {
	c.h.record(func(now tick) {
		op.began, op.client = now, c.name
		for i := range values {
			op.values = append(op.values, 10*int(now)+i)
		}
		c.h.tableOps = append(c.h.tableOps, op)
	})
}

func (c *tableClient) end(op *tableOp, o outcome, note func()) {
	c.h.record(func(now tick) {
		op.ended, op.outcome = now, o
		note()
	})
	c.log.detailf("%v", op)
}

// write appends so many values, or for none deletes the key.
func (c *tableClient) write(ctx context.Context, key string, expected table.Version, values int) (err error) {
	op := &tableOp{kind: writeOp, key: key, expected: expected}
	c.begin(op, values)
	var version table.Version
	if values == 0 {
		version, err = c.table.Delete(ctx, key, expected)
	} else {
		version, err = c.table.Append(ctx, key, expected, op.values...)
	}
	o := c.outcome(err)
	c.end(op, o, func() { op.version, op.conflict = version, o == notDone && errors.Is(err, table.ErrConflict) })
	if err != nil {
		return err
	}
	c.known[key] = version
	return c.readOwnWrite(ctx, op)
}

func (c *tableClient) readOwnWrite(ctx context.Context, write *tableOp) error {
	if c.view == nil {
		return nil
	}
	if err := c.view.Await(ctx, write.key, write.version); err != nil {
		return err
	}
	op := &tableOp{kind: viewOp, key: write.key, expected: write.version}
	c.begin(op, 0)
	e, err := c.view.Get(write.key)
	return c.endRead(op, e, err)
}

func (c *tableClient) get(ctx context.Context, key string) error {
	op := &tableOp{kind: getOp, key: key}
	c.begin(op, 0)
	e, err := c.table.Get(ctx, key)
	if err = c.endRead(op, e, err); err == nil {
		c.known[key] = e.Version
	}
	return err
}

func (c *tableClient) endRead(op *tableOp, e table.Entry[int], err error) error {
	var values []int
	if err == nil {
		values = []int{e.Value}
	} else if errors.Is(err, table.ErrNotFound) {
		err = nil
	}
	c.end(op, outcomeOf(err), func() { op.values, op.version = values, e.Version })
	return err
}

func (c *tableClient) history(ctx context.Context, key string) error {
	op := &tableOp{kind: historyOp, key: key, partial: c.plan.has(latestOnly)}
	c.begin(op, 0)
	var values []int
	var versions []table.Version
	var last table.Entry[int]
	var err error
	for last, err = range c.table.History(ctx, key) {
		if err != nil {
			break
		}
		values, versions = append(values, last.Value), append(versions, last.Version) // a delete has the zero value, which is deletedValue
	}
	c.end(op, outcomeOf(err), func() { op.values, op.versions, op.version = values, versions, last.Version })
	return err
}
