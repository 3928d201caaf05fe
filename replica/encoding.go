package replica

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/partition"
)

// Both messages are sequences of varints, in which bytes follow their length. A
// request is a version, six fields and then reports to its end. A reply is one entry for each partition.
const protocolVersion = 1

var errMalformed = fmt.Errorf("%w: malformed replication message", rillog.ErrInvalidRequest)

// codec reads or writes, so that one function gives each layout both ways.
type codec struct {
	buf          []byte
	reading, bad bool
}

func number[N ~int8 | ~int16 | ~int32 | ~int64 | ~int](c *codec, fields ...*N) {
	for _, f := range fields {
		if !c.reading {
			c.buf = binary.AppendVarint(c.buf, int64(*f))
			continue
		}
		v, n := binary.Varint(c.buf)
		if *f = N(v); n <= 0 || int64(*f) != v {
			c.bad = true
			return
		}
		c.buf = c.buf[n:]
	}
}

// bytes reads without copying.
func (c *codec) bytes(b *[]byte) {
	n := len(*b)
	switch number(c, &n); {
	case !c.reading:
		c.buf = append(c.buf, *b...)
	case c.bad || n < 0 || n > len(c.buf):
		c.bad = true
	case n > 0:
		*b, c.buf = c.buf[:n:n], c.buf[n:]
	}
}

func (c *codec) flag(b *bool) {
	var n int8
	if *b {
		n = 1
	}
	number(c, &n)
	*b = n != 0
}

func (c *codec) head(r *fetchRequest) {
	v := protocolVersion
	number(c, &v, &r.Allowance)
	number(c, &r.From.ID)
	number(c, &r.From.Epoch, &r.Session, &r.Sequence)
	number[time.Duration](c, &r.MaxWait)
	c.bad = c.bad || v != protocolVersion || r.Allowance < partition.Unlimited
}

func (c *codec) report(r *fetchReport) {
	number(c, &r.Slot)
	number(c, &r.Kind)
	switch r.Kind {
	case reportAttach:
		topic, id := []byte(r.Replica.Topic), r.Replica.TopicID[:]
		c.bytes(&topic)
		c.bytes(&id)
		number(c, &r.Replica.Partition)
		if c.bad = c.bad || len(id) != len(rillog.TopicID{}); !c.bad {
			r.Replica.Topic, r.Replica.TopicID = string(topic), rillog.TopicID(id)
		}
		fallthrough
	case reportAdvance:
		at := &r.Position
		number(c, &at.LeaderEpoch, &at.PartitionEpoch, &at.LastEpoch)
		number(c, &at.Start, &at.Synced, &at.End, &at.PurgeToken)
		c.bad = c.bad || at.LeaderEpoch < 0 || at.Start < 0 || at.Start > at.Synced || at.Synced > at.End
	case reportRefuseTruncate:
		number(c, &r.Refusal.Offset, &r.Refusal.HighWatermark)
		c.bad = c.bad || r.Refusal.Offset < 0 || r.Refusal.Offset >= r.Refusal.HighWatermark
	case reportConfirm:
		number(c, &r.Probe)
	case reportLeave, reportWriteFailed, reportFull:
	default:
		c.bad = true
	}
}

func (c *codec) reply(s *partition.FollowerReply) {
	number(c, &s.Slot)
	number(c, &s.Action)
	switch s.Action {
	case partition.ActionAppend:
		number(c, &s.Start, &s.HighWatermark)
		c.flag(&s.FollowerThrottled)
		c.bytes(&s.Data)
	case partition.ActionTruncate:
		number(c, &s.Epoch)
		number(c, &s.Offset)
	case partition.ActionRestart:
		number(c, &s.Offset, &s.Purged, &s.PurgeToken)
		c.bytes(&s.Data)
	case partition.ActionProbe:
		number(c, &s.Offset)
	case partition.ActionRefuse:
		var text []byte
		code, message := errcode.Encode(s.Err)
		if message != nil {
			text = []byte(*message)
		}
		number(c, &code)
		c.bytes(&text)
		if c.reading {
			s.Err = errcode.Decode(code, new(string(text)))
		}
		c.bad = c.bad || s.Err == nil
	default:
		c.bad = true
	}
	c.bad = c.bad || s.Offset < 0
}

// decodeRequest keeps no reference to body.
func decodeRequest(body []byte) (r fetchRequest, err error) {
	c := codec{buf: body, reading: true}
	for c.head(&r); !c.bad && len(c.buf) > 0; {
		r.Reports = append(r.Reports, fetchReport{})
		c.report(&r.Reports[len(r.Reports)-1])
	}
	if c.bad {
		return fetchRequest{}, errMalformed
	}
	return r, nil
}

// encodeReply copies the replies into one body.
func encodeReply(replies []partition.FollowerReply) *pool.Buffer {
	size := 0
	for i := range replies {
		size += len(replies[i].Data) + 64
	}
	body := pool.Get(int64(size))
	c := codec{buf: body.Bytes[:0]}
	for i := range replies {
		c.reply(&replies[i])
	}
	if len(c.buf) > cap(body.Bytes) { // long errors outgrew it
		body = pool.Get(int64(len(c.buf)))
		copy(body.Bytes, c.buf)
	}
	body.Bytes = body.Bytes[:len(c.buf)]
	return body
}

// decodeReply appends to replies, whose Data points into body.
func decodeReply(replies []partition.FollowerReply, body []byte) ([]partition.FollowerReply, error) {
	c := codec{buf: body, reading: true}
	for !c.bad && len(c.buf) > 0 {
		replies = append(replies, partition.FollowerReply{})
		c.reply(&replies[len(replies)-1])
	}
	if c.bad {
		return nil, errMalformed
	}
	return replies, nil
}
