package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/producer"
)

func (a *actor) producerConfig() producer.Config {
	return producer.Config{
		ClientID:        a.name,
		Compression:     pick(a.Rand, producer.NoCompression, producer.NoCompression, producer.Snappy),
		BatchSize:       pick(a.Rand, 0, 300),
		RequestTimeout:  pick(a.Rand, time.Second, 3*time.Second, 8*time.Second),
		DeliveryTimeout: pick(a.Rand, 8*time.Second, 30*time.Second),
		MaxBlock:        5 * time.Second,
	}
}

// payload is a record's value, which its reader can tell from any other.
// A few are large enough to bypass the journal.
func payload(id int) []byte {
	if id%211 == 100 {
		return bytes.Repeat(fmt.Append(nil, id, ";"), 35_000)
	}
	return bytes.Repeat(fmt.Append(nil, id, ";"), 1+id%40)
}

// send hands one record to the producer, and records its outcome when that comes.
func (a *actor) send(p *producer.Producer, to topicPartition, txn *call) *write {
	w := &write{topicPartition: to, producer: a.name, txn: txn, offset: -1}
	if to.topic == keyedTopic {
		w.key, w.tombstone = fmt.Sprint("k", a.IntN(12)), a.IntN(4) == 0
	}
	a.h.record(func(now tick) {
		w.id, w.began = len(a.h.writes), now
		a.h.writes = append(a.h.writes, w)
	})
	rec := rillog.Record{
		Topic: to.topic, Route: rillog.ToPartition(to.partition), Key: []byte(w.key),
		Headers: []rillog.Header{{Key: "id", Value: strconv.AppendInt(nil, int64(w.id), 10)}},
	}
	if !w.tombstone {
		rec.Value = payload(w.id)
	}
	clientHost := a.clientHost
	answer := func(o outcome, pos rillog.Position, err error) {
		a.h.record(func(now tick) { w.ended, w.outcome, w.offset = now, o, pos.Offset })
		if err != nil {
			a.log.printf("%s: send #%d to %v: %v", w.producer, w.id, to, err)
		} else {
			a.log.detailf("%s: #%d is at %v@%d", w.producer, w.id, to, pos.Offset)
		}
	}
	if err := p.SendAsync(a.readPhase, rec, func(pos rillog.Position, err error) { answer(clientHost.outcome(err), pos, err) }); err != nil {
		answer(notDone, rillog.Position{Offset: -1}, err) // it never left the client, even if that has died since
	}
	return w
}

func (a *actor) outcomes(writes []*write) (all map[outcome]int) {
	all = map[outcome]int{}
	a.h.record(func(tick) {
		for _, w := range writes {
			all[w.outcome]++
		}
	})
	return all
}

// produce writes bursts without waiting for them. It ends with a record in every partition.
func (a *actor) produce() (finished bool) {
	p, err := producer.New(a.h.watchEpochs(a.conn, a.name), a.producerConfig())
	if a.failed("open", err) {
		return false
	}
	defer a.close(p)
	usedPartitions := a.plan.written()
	for a.stillRunning() && !a.faultsOver() {
		for range 1 + a.IntN(3) {
			to := pick(a.Rand, usedPartitions...)
			for range 1 + a.IntN(3) {
				a.send(p, to, nil)
			}
			sleep(a.readPhase, between(a.Rand, 0, 2*a.plan.latency))
		}
		a.rest(time.Second)
	}
	for ; a.stillRunning(); sleep(a.readPhase, time.Second) {
		var last []*write
		for _, to := range usedPartitions {
			last = append(last, a.send(p, to, nil))
		}
		if !a.failed("flush", p.Flush(a.readPhase)) && a.outcomes(last)[done] == len(last) {
			return true
		}
	}
	return false
}

// transact commits, aborts and now and then outstays its timeout. It ends with a commit.
func (a *actor) transact(n int) (finished bool) {
	cfg := a.producerConfig()
	cfg.TransactionalID, cfg.TransactionTimeout = fmt.Sprint("txn", n), pick(a.Rand, 3*time.Second, 15*time.Second)
	if a.plan.has(sharedTxnID) {
		cfg.TransactionalID = "twin"
		a.rest(4 * time.Second)
	}
	p, err := producer.New(a.conn, cfg)
	if a.failed("open", err) {
		return false
	}
	defer a.close(p)
	for ; a.stillRunning(); a.rest(time.Second) {
		last := a.faultsOver()
		err := p.Begin(a.readPhase)
		if err == nil {
			err = a.transaction(p, last)
		}
		if !a.failed("transaction", err) && last {
			return true
		}
		if errors.Is(err, rillog.ErrProducerFenced) {
			break
		}
	}
	return false
}

func (a *actor) transaction(p *producer.Producer, last bool) error {
	txn := &call{}
	// The first record is never compacted, so it tells what came of an unknown commit.
	writes := []*write{a.send(p, a.plan.randomPartition(a.Rand, ledgerTopic), txn)}
	for range 1 + a.IntN(4) {
		if !last && a.IntN(4) == 0 {
			a.rest(pick(a.Rand, 20*time.Millisecond, 500*time.Millisecond, 500*time.Millisecond, 4*time.Second))
		}
		writes = append(writes, a.send(p, pick(a.Rand, a.plan.transactional()...), txn))
	}
	if !last && a.IntN(2) == 0 {
		a.failed("flush", p.Flush(a.readPhase))
	}
	if a.outcomes(writes)[notDone] > 0 || !last && a.IntN(4) == 0 {
		a.h.answer(txn, notDone)
		a.log.detailf("%s: aborts the transaction of #%d", a.name, writes[0].id)
		if err := p.Abort(a.readPhase); err != nil || !last {
			return err
		}
		return errors.New("a record was refused")
	}
	ctx, cancel := context.WithTimeout(a.readPhase, pick(a.Rand, time.Second, time.Minute))
	defer cancel()
	err := p.Commit(ctx)
	a.h.answer(txn, a.outcome(err))
	a.log.detailf("%s: the commit of #%d is %v", a.name, writes[0].id, a.outcome(err))
	return err
}
