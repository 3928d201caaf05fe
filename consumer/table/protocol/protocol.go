// Package protocol holds the requests that a table's clients send to brokers, in the queue's
// encoding. It is wiring, and may change. The encoding may only gain fields.
package protocol

import (
	"fmt"
	"math"
	"time"

	"github.com/rillog/rillog"
	codec "github.com/rillog/rillog/consumer/queue/protocol"
)

// Op is what a Request asks for. Its numbers are on the wire.
type Op uint8

// The operations.
const (
	// OpDescribe asks any broker whether a topic is a table.
	OpDescribe Op = iota + 1
	// OpCheck asks a leader whether its records are fit for a table.
	OpCheck
	OpGet
	OpHistory
	OpAppend
)

// The limits of one message.
const (
	MaxConditions = 4096
	// PageBytes is about how much one OpHistory returns.
	PageBytes = 256 << 10
	BriefWait = 500 * time.Millisecond
)

// ErrMalformed reports bytes that are no message.
var ErrMalformed = fmt.Errorf("%w: a table's message is malformed, or has too many conditions", rillog.ErrInvalidRequest)

// Request is the body of a request about one partition.
type Request struct {
	Op        Op
	Topic     string
	Partition int32
	// Key goes with OpGet and OpHistory, and the offset From with OpHistory and OpCheck.
	Key  []byte
	From int64

	// Batch is an idempotent producer's. It is written if all the conditions hold, and else none of it.
	Batch       []byte
	Conditions  []Condition
	LeaderEpoch int32
	// Attempt counts the producer's requests from 1. InDoubt says that one with this batch went unanswered.
	Attempt int64
	InDoubt bool

	// Partitions goes with OpCheck.
	Partitions int32

	// TopicID, unless it is empty, keeps the request from another topic of the same name.
	TopicID []byte
	// Brief asks for ErrTimeout after BriefWait, since other requests wait behind this one.
	Brief bool
}

// Fields implements the encoding.
func (r *Request) Fields(c *codec.Codec) {
	codec.Int(c, 1, &r.Op)
	c.String(2, &r.Topic)
	codec.Int(c, 3, &r.Partition)
	c.Bytes(4, &r.Key)
	codec.Int(c, 5, &r.From)
	c.Bytes(6, &r.Batch)
	codec.List(c, 7, &r.Conditions, MaxConditions)
	codec.Int(c, 8, &r.LeaderEpoch)
	codec.Int(c, 9, &r.Attempt)
	c.Bool(10, &r.InDoubt)
	codec.Int(c, 11, &r.Partitions)
	c.Bytes(12, &r.TopicID)
	c.Bool(13, &r.Brief)
}

// Condition is the version that a key must have, or 0 if it must be absent.
type Condition struct {
	Key     []byte
	Version int64
}

// Fields implements the encoding.
func (k *Condition) Fields(c *codec.Codec) {
	c.Bytes(1, &k.Key)
	codec.Int(c, 2, &k.Version)
}

// Response answers a Request.
type Response struct {
	// NotTable refuses the request.
	NotTable bool
	// Records answer OpGet and OpHistory. More says that there may be later ones.
	Records []Record
	More    bool
	// Offset is where a batch was written, or where an OpCheck goes on.
	Offset int64
	// Conflicts has the indexes of the conditions that kept the batch from being written.
	Conflicts []int64

	// Setting answers OpDescribe and OpCheck: it is the topic's value of rillog.table, or empty.
	Setting string
	// Partitions answers OpDescribe, and End, where the log ends, OpCheck.
	Partitions int32
	End        int64
}

// Fields implements the encoding.
func (r *Response) Fields(c *codec.Codec) {
	c.Bool(1, &r.NotTable)
	codec.List(c, 2, &r.Records, PageBytes)
	c.Bool(3, &r.More)
	codec.Int(c, 4, &r.Offset)
	c.Ints(5, &r.Conflicts, MaxConditions)
	c.String(6, &r.Setting)
	codec.Int(c, 7, &r.Partitions)
	codec.Int(c, 8, &r.End)
}

// Record is one of a key's records.
type Record struct {
	Offset int64
	// Timestamp is in Unix milliseconds, or -1.
	Timestamp     int64
	LogAppendTime bool
	Value         []byte
	Headers       []Header
}

// Fields implements the encoding.
func (r *Record) Fields(c *codec.Codec) {
	codec.Int(c, 1, &r.Offset)
	codec.Int(c, 2, &r.Timestamp)
	c.Bool(3, &r.LogAppendTime)
	c.Bytes(4, &r.Value)
	codec.List(c, 5, &r.Headers, math.MaxInt32)
}

// Header is one of a record's headers.
type Header rillog.Header

// Fields implements the encoding.
func (h *Header) Fields(c *codec.Codec) {
	c.String(1, &h.Key)
	c.Bytes(2, &h.Value)
}

// Encode returns the bytes of a request or a response, which carries about size bytes of keys and values.
func Encode(m codec.Message, size int) []byte { return codec.Append(make([]byte, 0, 64+size), m) }

// Decode fills in m, which must be zero. Its byte slices point into data.
func Decode(data []byte, m codec.Message) error {
	if codec.Decode(data, m) != nil {
		return ErrMalformed
	}
	return nil
}
