package protocol

// Op says what a Request asks. The numbers are sent.
type Op uint8

// The operations. Each names the fields of the Request that it reads, and then those of the Response.
const (
	// OpOpen goes to any broker, and makes sure that the queue has a log: Create; Waiting.
	OpOpen Op = iota + 1
	// OpEnqueue adds jobs once, however often it is repeated: Caller, Serial, Jobs, Positions; Receipts.
	OpEnqueue
	// OpPoll reports outcomes, asks for jobs and keeps a session alive: Caller, Serial, WaitMillis, Poll; Leases, Revoked, SessionGone.
	OpPoll
	// OpWake ends the wait of an OpPoll or an OpWatch: Caller, Serial.
	OpWake
	// OpWatch waits until one of some jobs has finished: Caller, Serial, WaitMillis, Seqs; Jobs, and Missing.
	OpWatch
	// OpGet finds the newest job with an id: Name; Jobs.
	OpGet
	// OpList gives a page of jobs: Filter; Jobs, Next.
	OpList
	// OpStats counts: Stats.
	OpStats
	// OpCancel cancels the jobs with an id: Name; Count of those found.
	OpCancel
	// OpCancelAll cancels the jobs of a key or a tenant: Filter; Count.
	OpCancelAll
	// OpReschedule moves the jobs with an id: Name, At; Count of those found.
	OpReschedule
	// OpResend and OpDiscard act on dead letters that are as they were listed: Seqs, FinishedAt; Count, Duplicates, NoRoom.
	OpResend
	OpDiscard
	// OpPause and OpResume act on a key, a tenant or with neither the queue: Filter.
	OpPause
	OpResume
	// OpSetLimits and OpSetHistory replace a setting: Limits; History.
	OpSetLimits
	OpSetHistory
	// OpSchedule stores a schedule: Schedule.
	OpSchedule
	// OpUnschedule removes one: Name; Count.
	OpUnschedule
	// OpSchedules lists those whose names follow Name: Schedules.
	OpSchedules
	// OpPositions says how far the queue has read each source: Positions.
	OpPositions
	// OpIntake adds what was read from sources: Chunks.
	OpIntake
)

// ReadOnly reports whether the operation changes nothing.
func (op Op) ReadOnly() bool {
	return op == OpWatch || op == OpGet || op == OpList || op == OpStats || op == OpSchedules || op == OpPositions
}

// Request is the body of a request to a queue.
type Request struct {
	Queue string
	Op    Op
	// Clock, unless 0, is the time of day for the queue to go by.
	Clock int64
	// Caller is random, and Serial rises with each of its requests that is not a repeat.
	Caller, Serial int64
	WaitMillis     int64
	// Jobs holds each as Job.Encode gives it.
	Jobs [][]byte
	// Positions is what the caller has written to the inbox, which must be taken first.
	Positions []Position
	Poll      Poll
	// Create allows a log for an inbox that is not part of a queue yet.
	Create           bool
	Name             string
	At               int64
	Seqs, FinishedAt []int64
	Filter           Filter
	Limits           Limits
	History          History
	Schedule         Schedule
	Chunks           []Chunk
}

// Fields implements Message.
func (r *Request) Fields(c *Codec) {
	c.String(1, &r.Queue)
	Int(c, 2, &r.Op)
	Int(c, 3, &r.Clock)
	Int(c, 4, &r.Caller)
	Int(c, 5, &r.Serial)
	Int(c, 6, &r.WaitMillis)
	c.Blobs(7, &r.Jobs, MaxBatch)
	List(c, 8, &r.Positions, MaxWatched)
	c.Nested(9, &r.Poll)
	c.Bool(10, &r.Create)
	c.String(11, &r.Name)
	Int(c, 12, &r.At)
	c.Ints(13, &r.Seqs, MaxWatched)
	c.Ints(14, &r.FinishedAt, MaxBatch)
	c.Nested(15, &r.Filter)
	c.Nested(16, &r.Limits)
	c.Nested(17, &r.History)
	c.Nested(18, &r.Schedule)
	List(c, 19, &r.Chunks, MaxChunks)
}

// Position is the next offset to read in a partition, which Source names by its topic's id and its number.
type Position struct {
	Source string
	Next   int64
}

// Fields implements Message.
func (p *Position) Fields(c *Codec) {
	c.String(1, &p.Source)
	Int(c, 2, &p.Next)
}

// Chunk is jobs that were read from a source. They are stored with its new position, and only if that was From.
type Chunk struct {
	Position
	From int64
	Jobs [][]byte
}

// Fields implements Message.
func (k *Chunk) Fields(c *Codec) {
	k.Position.Fields(c)
	Int(c, 3, &k.From)
	c.Blobs(4, &k.Jobs, MaxBatch)
}

// Filter picks jobs. A zero field picks all.
type Filter struct {
	State             State
	Key, Tenant, Kind string
	// From is the lowest Seq, and Limit the most jobs.
	From  int64
	Limit int
}

// Fields implements Message.
func (f *Filter) Fields(c *Codec) {
	Int(c, 1, &f.State)
	c.String(2, &f.Key)
	c.String(3, &f.Tenant)
	c.String(4, &f.Kind)
	Int(c, 5, &f.From)
	Int(c, 6, &f.Limit)
}

// Limits has the fields of queue.Limits, which describes them.
type Limits struct{ Running, PerSecond, RunningPerTenant int }

// Fields implements Message.
func (l *Limits) Fields(c *Codec) {
	Int(c, 1, &l.Running)
	Int(c, 2, &l.PerSecond)
	Int(c, 3, &l.RunningPerTenant)
}

// History says how long finished jobs stay readable, and how many. Zero is the default.
type History struct {
	Millis int64
	Jobs   int
}

// Fields implements Message.
func (h *History) Fields(c *Codec) {
	Int(c, 1, &h.Millis)
	Int(c, 2, &h.Jobs)
}

// Missed says what becomes of the ticks that passed while a queue was down. The numbers are stored.
type Missed uint8

// The policies.
const (
	RunOnce Missed = iota
	SkipMissed
	RunEach
)

// Schedule enqueues Job at each tick of Spec.
type Schedule struct {
	Name, Spec string
	Missed     Missed
	Job        []byte
	// Last is when the schedule last fired or was set, and Next its next tick, or 0 if it has none.
	Last, Next int64
}

// Fields implements Message.
func (s *Schedule) Fields(c *Codec) {
	c.String(1, &s.Name)
	c.String(2, &s.Spec)
	Int(c, 3, &s.Missed)
	c.Bytes(4, &s.Job)
	Int(c, 5, &s.Last)
	Int(c, 6, &s.Next)
}
