package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// model drives a machine at random, and knows from the answers alone what must become of each job.
type model struct {
	*rig
	rand *rand.Rand
	// jobs has those that must run, by the label that begins their arguments.
	jobs    map[string]*modelJob
	made    int
	ids     []string
	workers [3]modelWorker
	// outgoing counts the deliveries of each follow-up for the topic.
	outgoing map[string]int
}

type modelJob struct {
	key string
	// rank orders the jobs of a key that were due at once and never moved. It is 0 for the others.
	rank int
	// excused says that it was cancelled or died, and so may not succeed.
	done, excused bool
}

type modelWorker struct {
	session, seen int64
	runs          map[int64]protocol.Job
}

const (
	labelSize  = 8
	modelTopic = "events"
)

func labelOf(j *protocol.Job) string { return string(j.Args[:labelSize]) }

func (o *model) chance(in int) bool { return o.rand.IntN(in) == 0 }

func (o *model) someOf(in int, prefix string, values int) string {
	if !o.chance(in) {
		return ""
	}
	return fmt.Sprint(prefix, o.rand.IntN(values))
}

func (o *model) plainJob(size int) protocol.Job {
	o.made++
	return protocol.Job{Args: append(fmt.Appendf(nil, "%0*d", labelSize, o.made), make([]byte, size)...)}
}

func (o *model) anyJob() protocol.Job {
	j := o.plainJob(o.rand.IntN(1 << o.rand.IntN(18)))
	j.Key, j.Tenant, j.Name, j.Unique = o.someOf(2, "key", 5), o.someOf(4, "tenant", 3), o.someOf(4, "id", 1<<30), o.someOf(6, "unique", 5)
	if o.chance(6) {
		j.Kind, j.Priority = "k", o.rand.IntN(3)-1
	}
	if o.chance(5) {
		j.Delay, j.UniqueFor = 1+o.rand.Int64N(20_000), o.rand.Int64N(20_000)
	}
	return j
}

// insist repeats a request until no write of it is refused.
func (o *model) insist(req protocol.Request) *protocol.Response {
	o.serial++
	for req.Serial = o.serial; ; {
		resp, err := o.try(req)
		if err == nil {
			return resp
		}
		require.ErrorIs(o.t, err, rillog.ErrNotEnoughReplicas)
	}
}

func (o *model) add(jobs []protocol.Job) {
	req := protocol.Request{Op: protocol.OpEnqueue, Caller: o.rand.Int64N(3), Jobs: encodeAll(jobs...)}
	resp := o.insist(req)
	if o.chance(8) { // the reply is lost
		o.reload()
		req.Serial = o.serial
		require.Equal(o.t, resp, o.call(req))
	}
	for _, receipt := range resp.Receipts {
		seq := receipt.First
		for i, j := range jobs[:receipt.Count] {
			if slices.ContainsFunc(receipt.NotAdded, func(n protocol.NotAdded) bool { return n.Index == i }) {
				continue
			}
			job := &modelJob{key: j.Key}
			if j.Key != "" && j.Delay == 0 {
				job.rank = int(seq)
			}
			o.jobs[labelOf(&j)], o.ids = job, append(o.ids, cmp.Or(j.Name, protocol.DefaultID(receipt.Nonce, seq)))
			seq++
		}
		jobs = jobs[receipt.Count:]
	}
}

func (o *model) outcomeOf(token int64, calm bool) protocol.Outcome {
	out := protocol.Outcome{Lease: token, Verdict: protocol.Succeeded}
	switch {
	case calm:
	case o.chance(4):
		out.Verdict, out.Delay = protocol.Retry+protocol.Verdict(o.rand.IntN(4)), o.rand.Int64N(2)*o.rand.Int64N(5000)
	case o.chance(8):
		own, record := o.plainJob(0), o.plainJob(o.rand.IntN(9000))
		own.Queue, own.Key, record.Topic = "q", o.someOf(2, "key", 5), modelTopic
		out.FollowUps = encodeAll(own, record)
	}
	return out
}

// poll ends some of a worker's runs, or when calm all of them well, and takes new ones.
func (o *model) poll(w *modelWorker, idle int, calm bool) {
	if w.session == 0 {
		*w = modelWorker{session: 1 + o.rand.Int64N(1<<60), runs: map[int64]protocol.Job{}}
	}
	var outcomes []protocol.Outcome
	for _, token := range slices.Sorted(maps.Keys(w.runs)) {
		if calm || !o.chance(4) {
			outcomes = append(outcomes, o.outcomeOf(token, calm))
		}
	}
	req := pollOf(w.session, w.seen, idle, outcomes...)
	if w.seen != 0 {
		req.Poll.Worker = protocol.Worker{}
	}
	resp, err := o.try(req)
	for ; err != nil; resp, err = o.try(req) {
		require.ErrorIs(o.t, err, rillog.ErrNotEnoughReplicas)
	}
	if resp.SessionGone {
		w.session, w.runs = 0, nil
		return
	}
	for _, out := range outcomes {
		o.settle(w.runs[out.Lease], out)
		delete(w.runs, out.Lease)
	}
	if !calm && o.chance(10) {
		return // the reply is lost, and its leases must come again
	}
	for _, l := range resp.Leases {
		require.Greater(o.t, l.Token, w.seen)
		j := o.decode(l.Job)
		if w.seen = l.Token; j.State == protocol.Stopping {
			j.Args = make([]byte, labelSize)
		} else {
			o.checkStart(&j)
		}
		w.runs[l.Token] = j
	}
}

func (o *model) settle(j protocol.Job, out protocol.Outcome) {
	job := o.jobs[labelOf(&j)]
	switch {
	case job == nil: // it came cancelled
	case out.Verdict == protocol.Bury:
		job.excused, job.rank = true, 0
	case out.Verdict == protocol.Succeeded:
		if now := o.m.job(j.Seq); now != nil && now.State == protocol.Cancelled {
			return
		}
		job.done = true
		for _, data := range out.FollowUps {
			if f := o.decode(data); f.Topic == "" {
				o.jobs[labelOf(&f)] = &modelJob{key: f.Key}
			} else {
				o.outgoing[labelOf(&f)] += 0
			}
		}
	}
}

func (o *model) checkStart(j *protocol.Job) {
	job := o.jobs[labelOf(j)]
	require.NotNil(o.t, job, "job %s runs, and was never added", labelOf(j))
	require.False(o.t, job.done, "job %s runs after it was acknowledged", labelOf(j))
	if job.rank == 0 {
		return
	}
	for label, other := range o.jobs {
		if other.key == job.key && other.rank != 0 && other.rank < job.rank && !other.done && !other.excused {
			require.Failf(o.t, "a key is out of order", "job %s starts before %s has ended", labelOf(j), label)
		}
	}
}

func (o *model) listed(f protocol.Filter) (jobs []protocol.Job) {
	for f.Limit = protocol.MaxPage; ; {
		resp := o.call(protocol.Request{Op: protocol.OpList, Filter: f})
		for _, data := range resp.Jobs {
			jobs = append(jobs, o.decode(data))
		}
		if f.From = resp.Next; f.From == 0 {
			return jobs
		}
	}
}

// control cancels or moves one job.
func (o *model) control() {
	if len(o.ids) == 0 {
		return
	}
	id := o.ids[len(o.ids)-1-o.rand.IntN(min(len(o.ids), 1<<o.rand.IntN(12)))]
	found := o.call(protocol.Request{Op: protocol.OpGet, Name: id}).Jobs
	if len(found) == 0 {
		return
	}
	switch j := o.decode(found[0]); {
	case j.State.Finished():
	case j.State == protocol.Running || o.chance(2):
		o.jobs[labelOf(&j)].excused = true
		o.insist(protocol.Request{Op: protocol.OpCancel, Name: id})
	default:
		o.jobs[labelOf(&j)].rank = 0
		_, _ = o.try(protocol.Request{Op: protocol.OpReschedule, Name: id, At: o.now.Wall + o.rand.Int64N(9000) - 3000}) // either way it must run
	}
}

func (o *model) removeDead(op protocol.Op) {
	req := protocol.Request{Op: op}
	for _, j := range o.listed(protocol.Filter{State: protocol.Dead}) {
		job := o.jobs[labelOf(&j)]
		job.excused, job.rank = op == protocol.OpDiscard, 0
		req.Seqs, req.FinishedAt = append(req.Seqs, j.Seq), append(req.FinishedAt, j.Finished)
	}
	o.insist(req)
}

// forward begins a round, or ends the open one.
func (o *model) forward(delivered bool) {
	var r round
	if !o.m.get(roundSetting, modelTopic, &r) {
		_, _ = o.m.beginRound(modelTopic, protocol.MaxBatch) // one that is refused is begun later
		return
	}
	var labels []string
	for _, seq := range r.seqs {
		labels = append(labels, labelOf(o.m.read(o.m.bySeq.get(seq))))
	}
	if o.m.endRound(modelTopic, r.number, delivered, nil) == nil && delivered {
		for _, label := range labels {
			require.Contains(o.t, o.outgoing, label)
			o.outgoing[label]++
		}
	}
}

func (o *model) step() {
	switch n := o.rand.IntN(100); {
	case n < 22:
		jobs := make([]protocol.Job, 1+o.rand.IntN(8))
		for i := range jobs {
			jobs[i] = o.anyJob()
		}
		o.add(jobs)
	case n < 24:
		jobs := make([]protocol.Job, o.rand.IntN(backlogFrom)+1)
		for i := range jobs {
			jobs[i] = o.plainJob(o.rand.IntN(200))
		}
		o.add(jobs)
	case n < 60:
		o.poll(&o.workers[o.rand.IntN(len(o.workers))], o.rand.IntN(1<<o.rand.IntN(10)), false)
	case n < 70:
		o.control()
	case n < 72:
		o.removeDead(protocol.OpResend + protocol.Op(o.rand.IntN(2)))
	case n < 76:
		o.insist(protocol.Request{Op: protocol.OpPause + protocol.Op(o.rand.IntN(2)), Filter: protocol.Filter{Key: o.someOf(2, "key", 5), Tenant: o.someOf(1, "tenant", 3)}})
	case n < 77:
		o.insist(protocol.Request{Op: protocol.OpSetLimits, Limits: protocol.Limits{RunningPerTenant: o.rand.IntN(3)}})
		o.insist(protocol.Request{Op: protocol.OpSetHistory, History: protocol.History{Jobs: 1000 * o.rand.IntN(3)}})
	case n < 82:
		o.forward(o.chance(2))
	case n < 84:
		o.log.full = !o.log.full
	case n < 87:
		o.compareWithReplay()
	default:
		o.pass(time.Duration(o.rand.IntN(3000)) * time.Millisecond)
	}
	require.NoError(o.t, o.m.err)
}

// durableState is what a load must bring back. It leaves out what is forgotten without a record: history and receipts.
type durableState struct {
	jobs     map[int64]string
	heads    map[keyID]int64
	ready    map[int64]laneID
	uniques  map[int64]bool
	settings map[settingKey]string
	leases   map[int64]int
}

// stateOf also holds the machine's counts against what they count.
func stateOf(t testing.TB, m *machine) durableState {
	s := durableState{map[int64]string{}, map[keyID]int64{}, map[int64]laneID{}, map[int64]bool{}, map[settingKey]string{}, map[int64]int{}}
	note := func(j protocol.Job) {
		j.Plain, j.Args = false, j.Args[:min(len(j.Args), labelSize)]
		s.jobs[j.Seq] = string(j.Encode())
	}
	var live, plain int64
	var counts [len(m.counts)]int64
	running := map[*key]int{}
	for e := range m.bySeq.from(0) {
		live += e.weight.bytes()
		counts[e.state]++
		if m.leases[e] != nil && e.key != nil {
			running[e.key]++
			require.Equal(t, 1, running[e.key], "two jobs of a key run")
		}
		if e.is(holdsUnique) && e.state != protocol.Dead {
			s.uniques[e.seq] = true
		}
		if e.state != protocol.Done && e.state != protocol.Cancelled {
			note(*m.read(e))
		}
	}
	for offset := m.backlog.next; offset < m.log.next && plain < m.backlog.count; offset++ {
		if j := m.plainAt(offset); j != nil {
			note(*j)
			live, plain, s.ready[offset] = live+weightOf(len(m.valueAt(offset))).bytes(), plain+1, laneID{}
		}
	}
	for key, each := range m.settings {
		if live += each.weight.bytes(); key.typ != receiptSetting {
			s.settings[key] = string(each.value)
		}
	}
	for id, k := range m.keys {
		if k.head != nil {
			s.heads[id] = k.head.seq
		}
	}
	for id, l := range m.lanes.byID {
		require.Equal(t, l.ready.len() > 0 && !l.tenant.blocked, l.turn != nil)
		for _, e := range slices.Concat(l.ready.sorted, l.ready.others) {
			if e != nil {
				s.ready[e.seq] = id
			}
		}
	}
	for id, each := range m.sessions {
		s.leases[id] = len(each.leases)
	}
	require.NoError(t, m.err)
	require.Equal(t, counts, m.counts)
	require.Equal(t, plain, m.backlog.count)
	require.Equal(t, live, m.space.live)
	return s
}

// compareWithReplay loads the log from any start that a replica could have, and may go on with that machine.
func (o *model) compareWithReplay() {
	floor := o.m.space.floor(o.m.log.next)
	log := o.log.from(floor - o.rand.Int64N(floor+1)>>o.rand.IntN(16))
	loaded, err := o.load(log)
	require.NoError(o.t, err)
	o.m.Advance(o.now)
	require.Equal(o.t, stateOf(o.t, o.m), stateOf(o.t, loaded))
	if o.chance(2) {
		log.refuse, log.full = o.log.refuse, o.log.full
		o.m, o.log = loaded, log
	}
}

// drain ends the faults, and works until nothing is left.
func (o *model) drain() {
	o.log.refuse, o.log.full = nil, false
	for i := range 5 {
		o.call(protocol.Request{Op: protocol.OpResume, Filter: protocol.Filter{Key: fmt.Sprint("key", i)}})
		o.call(protocol.Request{Op: protocol.OpResume, Filter: protocol.Filter{Tenant: fmt.Sprint("tenant", i)}})
	}
	for turns := 0; ; turns++ {
		s := o.m.stats()
		if s.Waiting+s.Running+s.Delayed+s.FollowUps == 0 {
			return
		}
		require.Less(o.t, turns, 2000, "the queue stalls with %+v", s)
		o.poll(&o.workers[0], 500, true)
		o.forward(true)
		o.pass(time.Second)
	}
}

func runModel(t testing.TB, seed uint64, steps int) *model {
	o := &model{rig: newRig(t), rand: rand.New(rand.NewPCG(seed, 0)), jobs: map[string]*modelJob{}, outgoing: map[string]int{}}
	o.log.refuse = func() bool { return o.chance(25) }
	for range steps {
		o.step()
	}
	return o
}

// FuzzModel takes a seed.
func FuzzModel(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		o := runModel(t, seed, 500)
		o.drain()
		o.compareWithReplay()
		o.removeDead(protocol.OpDiscard)
		for label, job := range o.jobs {
			require.True(t, job.done || job.excused, "job %s is lost", label)
		}
		for label, deliveries := range o.outgoing {
			require.Equal(t, 1, deliveries, "follow-up %s", label)
		}
		for range 30 {
			o.pass(time.Minute)
		}
		require.Less(t, o.m.space.total, 2*o.m.space.live+2*leastGain, "the space comes back")
	})
}

// FuzzLostBatches takes a seed, by which it removes batches as a repair does. What is left must load, and be worked off.
func FuzzLostBatches(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		o := runModel(t, seed, 200)
		o.log.refuse, o.log.full = nil, false
		for i := range o.log.batches {
			if o.chance(10) {
				o.log.lose(i)
			}
		}
		o.reload()
		require.NoError(t, o.m.configure(func(c *config) { c.moved = true }))
		for turns := 0; len(o.finish(protocol.MaxBatch)) > 0 || turns < 20; turns++ {
			require.Less(t, turns, 2000)
			o.pass(2 * time.Second)
		}
		stateOf(t, o.m)
	})
}
