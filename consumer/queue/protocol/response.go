package protocol

// Response is the body of a queue's answer. It may come beside an error.
type Response struct {
	// Waiting, unless empty, says why the queue takes no request yet. Nothing was done.
	Waiting string
	// UseInbox says that the wait may be long, so that jobs should go to the inbox meanwhile.
	UseInbox bool
	// Receipts cover a prefix of the jobs, in order.
	Receipts []Receipt
	Leases   []Lease
	// Revoked lists the leases whose jobs were cancelled.
	Revoked []int64
	// SessionGone says that the session has ended, and its jobs have gone to others.
	SessionGone bool
	// SameProcess says that the worker and the leader can only fail together, so that an idle one may wait for long.
	SameProcess bool
	// Jobs holds each as Job.Encode gives it.
	Jobs [][]byte
	// Missing lists the watched jobs that the queue does not know.
	Missing []int64
	// Next is the From of the next page, or 0 after the last.
	Next      int64
	Count     int
	Stats     Stats
	Schedules []Schedule
	Positions []Position
	// Duplicates and NoRoom count the dead letters that were not resent: for their unique keys, and for the limit on destinations.
	Duplicates, NoRoom int

	// Memory, if set, holds the byte slices. It is not encoded.
	Memory interface{ Release() }
}

// Release is for whoever is last to need the byte slices. It is optional, and may be called once.
func (r *Response) Release() {
	if r.Memory != nil {
		r.Memory.Release()
	}
}

// Fields implements Message.
func (r *Response) Fields(c *Codec) {
	c.String(1, &r.Waiting)
	c.Bool(2, &r.UseInbox)
	List(c, 3, &r.Receipts, MaxChunks)
	List(c, 4, &r.Leases, MaxBatch)
	c.Ints(5, &r.Revoked, MaxBatch)
	c.Bool(6, &r.SessionGone)
	c.Blobs(7, &r.Jobs, MaxBatch)
	c.Ints(8, &r.Missing, MaxWatched)
	Int(c, 9, &r.Next)
	Int(c, 10, &r.Count)
	c.Nested(11, &r.Stats)
	List(c, 12, &r.Schedules, MaxSchedules)
	List(c, 13, &r.Positions, MaxWatched)
	c.Bool(14, &r.SameProcess)
	Int(c, 15, &r.Duplicates)
	Int(c, 16, &r.NoRoom)
}

// Size is about that of the encoded response.
func (r *Response) Size() int {
	size := 128
	for i := range r.Leases {
		size += 16 + len(r.Leases[i].Job)
	}
	for _, j := range r.Jobs {
		size += 4 + len(j)
	}
	return size
}

// Receipt is what became of some jobs of an enqueue. It is stored with them, and answers a repeat.
type Receipt struct {
	Serial int64
	Count  int
	// The jobs that were added have this Nonce, and each Seq from First on.
	First, Nonce int64
	NotAdded     []NotAdded
}

// Fields implements Message.
func (r *Receipt) Fields(c *Codec) {
	Int(c, 1, &r.Serial)
	Int(c, 2, &r.Count)
	Int(c, 3, &r.First)
	Int(c, 4, &r.Nonce)
	List(c, 5, &r.NotAdded, MaxBatch)
}

// NotAdded is a job that repeats the unique key of the job with ID, or that Refusal explains.
type NotAdded struct {
	// Index counts within the receipt.
	Index       int
	ID, Refusal string
}

// Fields implements Message.
func (n *NotAdded) Fields(c *Codec) {
	Int(c, 1, &n.Index)
	c.String(2, &n.ID)
	c.String(3, &n.Refusal)
}

// Stats has the fields of queue.Stats, which describes them, and the queue's settings.
type Stats struct {
	Waiting, Running, Delayed, Dead, FollowUps int64
	OldestMillis                               int64
	Processes                                  int
	Paused                                     bool
	Limits                                     Limits
}

// Fields implements Message.
func (s *Stats) Fields(c *Codec) {
	Int(c, 1, &s.Waiting)
	Int(c, 2, &s.Running)
	Int(c, 3, &s.Delayed)
	Int(c, 4, &s.Dead)
	Int(c, 5, &s.FollowUps)
	Int(c, 6, &s.OldestMillis)
	Int(c, 7, &s.Processes)
	c.Bool(8, &s.Paused)
	c.Nested(9, &s.Limits)
}
