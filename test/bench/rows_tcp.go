package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"
)

const (
	tcpPartitions = 16
	// bulkLinger is franz-go's default.
	bulkLinger = 10 * time.Millisecond
	// jitRuns is how many run lengths the JVM gets to compile its request path.
	jitRuns = 5
)

// kafkaComparison is Rillog against Apache Kafka. Without the peer, Kafka's parts are nil.
type kafkaComparison struct {
	*bench
	kafka   *kafka
	brokers map[string]*tcpBroker
}

func (b *bench) compareWithKafka(ctx context.Context) (d *kafkaComparison, err error) {
	if d = (&kafkaComparison{bench: b, brokers: map[string]*tcpBroker{}}); !b.alone {
		d.kafka, err = b.findKafka(ctx)
	}
	return d, err
}

// overTCP starts one JVM for all its loads, and warms it up once.
func (b *bench) overTCP(ctx context.Context) (rows []row, err error) {
	d, err := b.compareWithKafka(ctx)
	if err != nil {
		return nil, err
	}
	if b.wants("tcp-senders") || b.wants("tcp-bulk") {
		err = d.withBoth(ctx, func() (err error) {
			rows, err = d.loads(ctx)
			return err
		})
	}
	if err == nil && b.wants("tcp-launch") {
		var launch row
		if launch, err = d.launches(ctx); err == nil {
			rows = append(rows, launch)
		}
	}
	return rows, err
}

func (d *kafkaComparison) withBoth(ctx context.Context, f func() error) error {
	return d.withBroker(ctx, kindRillog, launchRillog, func(ours *tcpBroker) error {
		if d.brokers[kindRillog] = ours; d.alone {
			return f()
		}
		return d.withBroker(ctx, kindKafka, d.kafka.launch, func(theirs *tcpBroker) error {
			d.brokers[kindKafka] = theirs
			return f()
		})
	})
}

func (d *kafkaComparison) loads(ctx context.Context) (rows []row, err error) {
	if !d.alone {
		tagged(ctx, "warm-up", func(ctx context.Context) { err = d.warmUp(ctx, d.brokers[kindKafka]) })
		if err != nil {
			return nil, fmt.Errorf("warm Kafka up: %w", err)
		}
	}
	for _, part := range []struct {
		name string
		run  func(context.Context, spec) ([]row, error)
	}{{"tcp-senders", d.durable}, {"tcp-bulk", d.bulk}} {
		if !d.wants(part.name) {
			continue
		}
		for _, partitions := range d.partitionsOr(tcpPartitions) {
			for _, size := range d.sizes {
				more, err := part.run(ctx, specOf("", size, partitions))
				if rows = append(rows, more...); err != nil {
					return rows, err
				}
			}
		}
	}
	return rows, nil
}

// warmUp starts with small requests without syncs, and a consumer at their
// heels. The loads themselves make too few requests for the compiler to notice.
func (d *kafkaComparison) warmUp(ctx context.Context, t *tcpBroker) error {
	s := spec{Kind: kindKafka, Size: slices.Min(d.sizes), Partitions: tcpPartitions, NoSync: true}
	err := t.withTopic(ctx, s, 0, func(st *franzStore, sent *tally) error {
		stop, err := st.follow(ctx)
		if err != nil {
			return err
		}
		defer stop()
		_, err = waitingSenders(64)(ctx, st, sent, jitRuns*d.duration)
		return err
	})
	for _, size := range d.sizes {
		if s.Size = size; err == nil && d.wants("tcp-bulk") {
			_, err = d.bulkRun(ctx, t, s)
		}
	}
	if err == nil && d.wants("tcp-senders") {
		_, err = d.durableRun(ctx, t, s)
	}
	return err
}

// pair interleaves run on both brokers, and fills in a row for each figure that it gives.
func (d *kafkaComparison) pair(ctx context.Context, s spec, run func(context.Context, spec) ([]float64, error), rows ...row) ([]row, error) {
	enter := func(kind string, column func(*row) *[]float64) *side {
		s := s
		s.Kind = kind
		return &side{spec: s, run: func(ctx context.Context) (float64, error) {
			figures, err := run(ctx, s)
			if err != nil {
				return 0, err
			}
			for i, figure := range figures {
				*column(&rows[i]) = append(*column(&rows[i]), figure)
			}
			return figures[0], nil
		}}
	}
	ours, theirs := enter(kindRillog, func(r *row) *[]float64 { return &r.ours }), enter(kindKafka, func(r *row) *[]float64 { return &r.theirs })
	if err := d.interleave(ctx, rows[0].title, ours, theirs); err != nil {
		return nil, err
	}
	for i := range rows {
		if rows[i].size, rows[i].peer = s.Size, "Apache Kafka"; d.kafka != nil {
			rows[i].setup = d.kafka.version
		}
	}
	return rows, nil
}

func (d *kafkaComparison) durable(ctx context.Context, s spec) ([]row, error) {
	return d.pair(ctx, s,
		func(ctx context.Context, s spec) ([]float64, error) { return d.durableRun(ctx, d.brokers[s.Kind], s) },
		row{title: "Over TCP: 64 durable senders, " + plural(s.Partitions, "partition"), unit: unitRate, goal: atLeast(3, 3)})
}

func (d *kafkaComparison) durableRun(ctx context.Context, t *tcpBroker, s spec) (figures []float64, err error) {
	s.NoSync = false
	err = t.withTopic(ctx, s, 0, func(st *franzStore, sent *tally) error {
		rate, err := d.warmed(waitingSenders(64))(ctx, st, sent)
		if figures = []float64{rate}; err == nil {
			tagged(ctx, "check", func(ctx context.Context) { err = sent.check(ctx, st) })
		}
		return err
	})
	return figures, err
}

func (d *kafkaComparison) bulk(ctx context.Context, s spec) ([]row, error) {
	on := ", " + plural(s.Partitions, "partition")
	return d.pair(ctx, s,
		func(ctx context.Context, s spec) ([]float64, error) { return d.bulkRun(ctx, d.brokers[s.Kind], s) },
		row{title: "Over TCP: bulk produce without syncing" + on, unit: unitRate, goal: atLeast(1.2, 1.2)},
		row{title: "Over TCP: broker CPU to produce" + on, unit: "ms/GB", goal: atMost(0.5)},
		row{title: "Over TCP: bulk consume" + on, unit: unitRate, goal: atLeast(1.2, 1.2)},
		row{title: "Over TCP: broker CPU to consume" + on, unit: "ms/GB", goal: atMost(0.5)},
		row{title: "Over TCP: peak resident memory in bulk" + on, unit: "MiB", goal: atMost(0.1)})
}

// bulkRun fills a topic and then consumes it, and gives the figures of bulk's rows.
func (d *kafkaComparison) bulkRun(ctx context.Context, t *tcpBroker, s spec) (figures []float64, err error) {
	s.NoSync = true
	// metered adds the rate of work, which says how many records it moved, and the broker's CPU time for them.
	metered := func(work func(*countdown) (uint64, error)) error {
		before, err := t.cpuAtRest()
		if err != nil {
			return err
		}
		run := startCountdown(d.duration)
		records, err := work(run)
		rate := run.rate(records)
		after, cpuErr := t.cpuAtRest()
		figures = append(figures, rate, (after-before).Seconds()*1000/(float64(records)*float64(s.Size)/1e9))
		return errors.Join(err, cpuErr)
	}
	err = t.withTopic(ctx, s, bulkLinger, func(st *franzStore, sent *tally) error {
		_, err := bulkRate(ctx, st, sent, d.duration/warmUpShare)
		if err = errors.Join(err, t.resetPeak()); err != nil {
			return err
		}
		if err := metered(func(*countdown) (uint64, error) {
			before := sent.count.Load()
			_, err := bulkRate(ctx, st, sent, d.duration)
			return sent.count.Load() - before, err
		}); err != nil {
			return err
		}
		// The kernel's writing back must not slow the reading.
		syscall.Sync()
		if err := metered(func(run *countdown) (records uint64, err error) {
			for ; err == nil && (records == 0 || !run.over.Load()); records += sent.count.Load() {
				err = sent.check(ctx, st)
			}
			return records, err
		}); err != nil {
			return err
		}
		peak, err := t.peakMiB()
		figures = append(figures, peak)
		return err
	})
	return figures, err
}

func (d *kafkaComparison) launches(ctx context.Context) (row, error) {
	rows, err := d.pair(ctx, specOf("", d.sizes[0], 1), d.launchRun,
		row{title: "Over TCP: launch to the first acknowledgement", unit: "ms", goal: atMost(0.1)})
	if err != nil {
		return row{}, err
	}
	return rows[0], nil
}

func (d *kafkaComparison) launchRun(ctx context.Context, s spec) (figures []float64, err error) {
	launch := launchRillog
	if s.Kind == kindKafka {
		launch = d.kafka.launch
	}
	err = d.withBroker(ctx, s.Kind, launch, func(t *tcpBroker) error {
		st, err := openFranz(ctx, t.addr, topic, s, 0)
		if err != nil {
			return err
		}
		defer st.client.Close()
		sent := newTally(s.Size)
		p := sent.generator()
		if err := st.send(ctx, p.next()); err != nil {
			return err
		}
		figures = []float64{microsecondsSince(t.launched) / 1000}
		p.commit()
		return sent.check(ctx, st)
	})
	return figures, err
}
