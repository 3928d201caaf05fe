package jobs

import (
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

const (
	// maxDestinations bounds the topics with follow-ups under way, each of which has a goroutine and a producer.
	maxDestinations = 1000
	// A round must fit whole in what a full disk still takes.
	roundBytes, fullRoundBytes = 4 << 20, 128 << 10
)

var errTooManyDestinations = fmt.Errorf("the queue has follow-ups under way for its limit of %d topics and queues", maxDestinations)

// outbox holds the follow-ups for other queues and topics, until a forwarder has delivered them.
type outbox struct {
	byTopic map[string]*destination
	of      map[*entry]*destination
	// notify is nil during the load.
	notify func(topic string)
}

type destination struct {
	topic   string
	pending entryHeap
}

func (o *outbox) start(notify func(topic string)) {
	o.notify = notify
	for topic := range o.byTopic {
		notify(topic)
	}
}

// claimDestination reports whether the draft may add a follow-up for a topic, and if so counts that topic under the limit.
func (d *draft) claimDestination(topic string) bool {
	underWay := d.m.outbox.byTopic
	if underWay[topic] != nil || d.destinations[topic] {
		return true
	}
	if len(underWay)+len(d.destinations) >= maxDestinations {
		return false
	}
	if d.destinations == nil {
		d.destinations = map[string]bool{}
	}
	d.destinations[topic] = true
	return true
}

func (o *outbox) add(e *entry, topic string) {
	d := o.byTopic[topic]
	if d == nil {
		d = &destination{topic: topic}
		if o.byTopic[topic] = d; o.notify != nil {
			o.notify(topic)
		}
	}
	e.when, o.of[e] = 0, d // in order of seq
	d.pending.push(e)
}

func (o *outbox) remove(e *entry) {
	d := o.of[e]
	delete(o.of, e)
	if d.pending.remove(e); len(d.pending) == 0 {
		delete(o.byTopic, d.topic)
	}
}

// round is follow-ups for one topic that one transaction may be delivering. It is stored before that
// begins, and the transaction commits its number as an offset. So however late, the offset says whether they arrived.
type round struct {
	number int64
	seqs   []int64
	// jobs is not stored.
	jobs []*protocol.Job
}

func (r *round) Fields(c *protocol.Codec) {
	protocol.Int(c, 1, &r.number)
	c.Ints(2, &r.seqs, protocol.MaxBatch)
}

// outboxState is where the delivery to a topic stands.
type outboxState struct {
	// round is the number of the one that has not ended, or 0.
	round   int64
	pending bool
}

func (m *machine) outboxState(topic string) outboxState {
	var r round
	m.get(roundSetting, topic, &r)
	return outboxState{r.number, m.outbox.byTopic[topic] != nil}
}

var errRoundChanged = fmt.Errorf("%w: another forwarder has been at work", rillog.ErrNotLeader)

// beginRound takes the oldest follow-ups for a topic. It is empty if there are none.
func (m *machine) beginRound(topic string, limit int) (round, error) {
	d, r := m.outbox.byTopic[topic], round{number: m.log.next + 1}
	if m.outboxState(topic).round != 0 {
		return round{}, errRoundChanged
	}
	if d == nil {
		return round{}, nil
	}
	most := int64(roundBytes)
	if m.env.disk.Full() {
		most = fullRoundBytes
	}
	var taken []*entry
	for bytes := int64(0); len(d.pending) > 0 && len(taken) < limit && bytes < most; {
		e := d.pending[0]
		d.pending.remove(e)
		taken, bytes = append(taken, e), bytes+e.weight.bytes()
		r.seqs, r.jobs = append(r.seqs, e.seq), append(r.jobs, m.read(e))
	}
	for _, e := range taken {
		d.pending.push(e)
	}
	return r, m.write(set(roundSetting, topic, &r))
}

// endRound drops the round's follow-ups if they were delivered, buries them for a refusal, and else keeps them for the next.
func (m *machine) endRound(topic string, number int64, delivered bool, refusal error) error {
	var r round
	if m.get(roundSetting, topic, &r); r.number != number {
		return errRoundChanged
	}
	d := m.draft(essential)
	if delivered {
		d.add(record{drop: &drop{r.seqs}})
	} else if refusal != nil {
		for _, seq := range r.seqs {
			if e := m.bySeq.get(seq); e != nil && e.state == protocol.Outgoing {
				j := m.read(e)
				m.buryFollowUp(j, refusal)
				d.put(j)
			}
		}
	}
	d.add(unset(roundSetting, topic))
	return d.write()
}

func (m *machine) buryFollowUp(j *protocol.Job, cause error) {
	j.State, j.Finished, j.Error = protocol.Dead, m.wall(), protocol.CutError(fmt.Sprintf("deliver to %s: %v", j.Destination(), cause))
	m.env.logger.Error("follow-up cannot be delivered, and goes to the dead letters", "error", j.Error)
}
