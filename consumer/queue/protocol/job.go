package protocol

import (
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// State is where a job stands. The numbers are stored.
type State uint8

// The states.
const (
	Waiting State = iota + 1
	Delayed
	Running
	Done
	Dead
	Cancelled
	// Stopping is a cancelled job whose handler has not returned. It still holds its key and its worker.
	Stopping
	// Outgoing is a follow-up that has yet to reach another queue or a topic.
	Outgoing
)

// Finished reports whether the job will not run again by itself.
func (s State) Finished() bool { return s >= Done && s <= Stopping }

// Job is a job as it is sent, stored and listed. Times are Unix milliseconds.
type Job struct {
	// Seq is the offset of the job's first record in its queue's log.
	Seq int64
	// Nonce makes a default id differ from those of every other queue.
	Nonce int64
	State State
	// Due is when the job came or comes due. It orders the jobs of a key.
	Enqueued, Due, Finished int64
	// Attempts leaves out a run that is under way.
	Attempts int
	// Plain marks a job that the backlog's cursor stands for. It is not encoded: its record's type says so.
	Plain bool

	// Name is the id that the caller chose, if any.
	Name, Key, Tenant, Kind string
	Priority                int
	Unique                  string
	UniqueUntil             int64
	// Delay and UniqueFor count from when the broker takes the job, which sets Due and UniqueUntil from them.
	Delay, UniqueFor int64

	// Crashes counts the runs in a row whose end was never recorded.
	Crashes int
	// Started says that the job has run, and so stays ahead of the others of its key.
	Started bool
	// Session and Lease are set while a worker has the job.
	Session, Lease int64
	Error          string
	Result         []byte

	// A follow-up names a Queue or a Topic. That for a topic has its value in Args, its timestamp
	// in Due, and a Partition that is 0 for any, or else one more than the number.
	Queue, Topic string
	Partition    int64
	RecordKey    []byte

	// Headers is what AppendHeader makes.
	Headers []byte
	Args    []byte
}

// Fields implements Message.
func (j *Job) Fields(c *Codec) {
	Int(c, 1, &j.Seq)
	Int(c, 2, &j.Nonce)
	Int(c, 3, &j.State)
	Int(c, 4, &j.Enqueued)
	Int(c, 5, &j.Due)
	Int(c, 6, &j.Finished)
	Int(c, 7, &j.Attempts)
	c.Bytes(8, &j.Args)
	c.String(10, &j.Name)
	c.String(11, &j.Key)
	c.String(12, &j.Tenant)
	c.String(13, &j.Kind)
	Int(c, 14, &j.Priority)
	c.Bytes(15, &j.Headers)
	c.String(16, &j.Unique)
	Int(c, 17, &j.UniqueUntil)
	Int(c, 18, &j.Delay)
	Int(c, 19, &j.UniqueFor)
	Int(c, 20, &j.Crashes)
	c.Bool(21, &j.Started)
	Int(c, 22, &j.Session)
	Int(c, 23, &j.Lease)
	c.String(24, &j.Error)
	c.Bytes(25, &j.Result)
	c.String(26, &j.Queue)
	c.String(27, &j.Topic)
	Int(c, 28, &j.Partition)
	c.Bytes(29, &j.RecordKey)
}

// Append is the function of that name, without allocating.
func (j *Job) Append(buf []byte) []byte {
	c := writing(buf)
	j.Fields(&c)
	return c.buf
}

// Encode returns the job in memory of its own.
func (j *Job) Encode() []byte { return j.Append(make([]byte, 0, j.Size())) }

// Decode is the function of that name, without allocating.
func (j *Job) Decode(data []byte) error {
	var c Codec
	c.startReading(data)
	j.Fields(&c)
	return c.finish()
}

// SeqOf reads only the Seq of an encoded job, and checks nothing.
func SeqOf(encoded []byte) (seq int64) {
	var c Codec
	c.startReading(encoded)
	Int(&c, 1, &seq)
	return seq
}

// Size is about that of the encoded job.
func (j *Job) Size() int {
	const numbers = 56
	return numbers + len(j.Args) + len(j.Headers) + len(j.Name) + len(j.Key) + len(j.Tenant) + len(j.Kind) +
		len(j.Unique) + len(j.Error) + len(j.Result) + len(j.Queue) + len(j.Topic) + len(j.RecordKey)
}

// Stamp gives a caller's job its times and its state, as it is taken.
func (j *Job) Stamp(now int64) {
	if j.Unique != "" && j.UniqueFor > 0 {
		j.UniqueUntil = now + j.UniqueFor
	}
	j.Enqueued, j.Due, j.State = now, max(j.Due, now+j.Delay), Waiting
	if j.Delay, j.UniqueFor = 0, 0; j.Due > now {
		j.State = Delayed
	}
}

// Destination is the topic that a follow-up goes to, and empty for any other job.
func (j *Job) Destination() string {
	if j.Queue != "" {
		return kafka.QueueInbox(j.Queue)
	}
	return j.Topic
}

// ID is what callers know the job by.
func (j *Job) ID() string {
	if j.Name != "" {
		return j.Name
	}
	return DefaultID(j.Nonce, j.Seq)
}

// DefaultID says where its job is, so that the queue needs no index of such ids.
func DefaultID(nonce, seq int64) string {
	var raw [16]byte
	var text [32]byte
	binary.BigEndian.PutUint64(raw[:], uint64(nonce))
	binary.BigEndian.PutUint64(raw[8:], uint64(seq))
	hex.Encode(text[:], raw[:])
	return string(text[:])
}

// SeqOfID reports whether an id has the form of a default one, and if so where it points.
func SeqOfID(id string) (int64, bool) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != 16 {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(raw[8:])), true
}

// CutError shortens an error's text to what is kept.
func CutError(text string) string {
	if len(text) > MaxErrorSize {
		return strings.ToValidUTF8(text[:MaxErrorSize], "")
	}
	return text
}

type header rillog.Header

func (h *header) Fields(c *Codec) {
	c.String(1, &h.Key)
	c.Bytes(2, &h.Value)
}

// AppendHeader adds a header to those of a Job.
func AppendHeader(headers []byte, h rillog.Header) []byte {
	c := writing(headers)
	c.writeNested(1, (*header)(&h), true)
	return c.buf
}

// DecodeHeaders undoes AppendHeader. The values point into data.
func DecodeHeaders(data []byte) (headers []rillog.Header, err error) {
	var c Codec
	c.startReading(data)
	for c.at(1<<3 | bytesType) {
		var h header
		c.readNested(&h)
		headers = append(headers, rillog.Header(h))
	}
	return headers, c.finish()
}
