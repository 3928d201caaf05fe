package jobs

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// A value in a queue's log is the byte logFormat, a recordType, and a protocol.Message.
//
// Every record of a job or a setting is whole, and replaces the one before. Leases, drops and
// adoptions follow the records that they speak of. So the log may begin anywhere before its first live record.
const (
	logFormat  = 1
	recordHead = 2
)

type recordType byte

const (
	jobRecord recordType = iota + 1
	// plainRecord is the first record of a job of the backlog, which can so be found without decoding.
	plainRecord
	leaseRecord
	dropRecord
	adoptRecord
	settingRecord
)

// record has one of its fields set.
type record struct {
	job     *protocol.Job
	leases  *grant
	drop    *drop
	adopt   *adoption
	setting *settingChange
}

// grant leases jobs to a session.
type grant struct {
	session      int64
	seqs, tokens []int64
}

func (g *grant) Fields(c *protocol.Codec) {
	protocol.Int(c, 1, &g.session)
	c.Ints(2, &g.seqs, protocol.MaxBatch)
	c.Ints(3, &g.tokens, protocol.MaxBatch)
}

// drop removes jobs, with no history.
type drop struct{ seqs []int64 }

func (d *drop) Fields(c *protocol.Codec) { c.Ints(1, &d.seqs, protocol.MaxBatch) }

// adoption gives entries to the backlog's jobs below an offset, or with only to the one just below it.
type adoption struct {
	to   int64
	only bool
}

func (a *adoption) Fields(c *protocol.Codec) {
	protocol.Int(c, 1, &a.to)
	c.Bool(2, &a.only)
}

// settingChange stores a value, or with nil removes it.
type settingChange struct {
	settingKey
	value []byte
}

func (s *settingChange) Fields(c *protocol.Codec) {
	protocol.Int(c, 1, &s.typ)
	c.String(2, &s.name)
	c.Bytes(3, &s.value)
}

func (r record) append(buf []byte) []byte {
	head := func(t recordType) []byte { return append(buf, logFormat, byte(t)) }
	switch {
	case r.job != nil && r.job.Plain:
		return r.job.Append(head(plainRecord))
	case r.job != nil:
		return r.job.Append(head(jobRecord))
	case r.leases != nil:
		return protocol.Append(head(leaseRecord), r.leases)
	case r.drop != nil:
		return protocol.Append(head(dropRecord), r.drop)
	case r.adopt != nil:
		return protocol.Append(head(adoptRecord), r.adopt)
	}
	return protocol.Append(head(settingRecord), r.setting)
}

// typeOf is 0 for a value that is too short to have one.
func typeOf(value []byte) recordType {
	if len(value) < recordHead {
		return 0
	}
	return recordType(value[1])
}

func holdsJob(value []byte) bool { return typeOf(value) == jobRecord || typeOf(value) == plainRecord }

var errBadRecord = fmt.Errorf("%w: it is not a record of a queue", rillog.ErrCorrupt)

// decodeRecord puts a job in scratch. The result points into value.
func decodeRecord(value []byte, scratch *protocol.Job) (r record, err error) {
	if len(value) < recordHead || value[0] < logFormat {
		return r, errBadRecord
	}
	body, typ := value[recordHead:], recordType(value[1])
	if value[0] > logFormat || typ > settingRecord {
		return r, fmt.Errorf("%w: a queue's record has format %d and type %d", rillog.ErrNewerFormat, value[0], typ)
	}
	valid := true
	switch typ {
	case jobRecord, plainRecord:
		r.job, *scratch = scratch, protocol.Job{Plain: typ == plainRecord}
		err = r.job.Decode(body)
		leased := r.job.State == protocol.Running || r.job.State == protocol.Stopping
		valid = r.job.State >= protocol.Waiting && r.job.State <= protocol.Outgoing && (!leased || r.job.Lease > 0)
	case leaseRecord:
		r.leases = new(grant)
		err = protocol.Decode(body, r.leases)
		valid = len(r.leases.seqs) == len(r.leases.tokens) && !slices.ContainsFunc(r.leases.tokens, func(token int64) bool { return token <= 0 })
	case dropRecord:
		r.drop = new(drop)
		err = protocol.Decode(body, r.drop)
	case adoptRecord:
		r.adopt = new(adoption)
		err = protocol.Decode(body, r.adopt)
	case settingRecord:
		r.setting = new(settingChange)
		err = protocol.Decode(body, r.setting)
	default:
		valid = false
	}
	if err != nil || !valid {
		return record{}, errBadRecord
	}
	return r, nil
}
