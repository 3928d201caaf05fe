package inbox

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/controller/admin"
)

const (
	clientID = "rillog-inbox"
	// fetchBytes bounds what is read ahead, and intakeBytes what is handed over at once.
	fetchBytes  = 1 << 20
	intakeBytes = 1 << 20
	// idleWait keeps an idle inbox cheap. A record ends the wait at once.
	idleWait = 30 * time.Second
)

// Take stores chunks, and returns once they are durable. After an error the Reader must be closed.
type Take func(context.Context, []protocol.Chunk) error

// Reader reads the committed jobs in a queue's topics. It is not safe for concurrent use.
type Reader struct {
	// ForwardOnly makes CatchUp fail at a record before its position, where otherwise that is taken for a new job in a log
	// that was cut. It is for a caller that cannot rule out a former leader, to which the position is out of range.
	ForwardOnly bool

	conn     rillog.Conn
	topics   Topics
	consumer *consumer.Consumer
	sources  map[rillog.TopicPartition]*source
	// moving says that the records may be the first release's, whose state and ids must carry over.
	moving bool
	// markerDue asks for a Trim though no job was taken. The consumer passes markers and aborted records
	// without a word, and they may follow the last job or come without any.
	markerDue bool

	chunks []protocol.Chunk
	// chunkBytes is the size of the last chunk, and bytes that of all.
	chunkBytes, bytes int
}

type source struct {
	name string
	// read is the position after the chunks that were made, and taken after those that were stored.
	read, taken, trimmed int64
	old                  oldState
}

// Open begins at the stored positions. With moving, it leaves out the jobs that the first release has ended.
func Open(ctx context.Context, conn rillog.Conn, topics Topics, positions []protocol.Position, moving bool) (*Reader, error) {
	r := &Reader{conn: conn, topics: topics, sources: map[rillog.TopicPartition]*source{}, moving: moving && topics.IsOld()}
	var states map[rillog.TopicPartition]*oldState
	var err error
	if r.moving {
		if states, err = loadOldStates(ctx, conn, topics); err != nil {
			return nil, err
		}
	}
	stored := map[string]int64{}
	for _, p := range positions {
		stored[p.Source] = p.Next
	}
	starts := map[rillog.TopicPartition]int64{}
	for _, topic := range topics.sources() {
		for partition := range topic.Partitions {
			tp, name := rillog.TopicPartition{Topic: topic.Name, Partition: partition}, topic.Source(partition)
			s := &source{name: name, read: stored[name], taken: stored[name]}
			if old := states[tp]; old != nil {
				if s.old = *old; old.floor() > s.read {
					r.advance(s, old.floor(), nil)
				}
			}
			r.sources[tp], starts[tp] = s, s.read
		}
	}
	r.consumer, err = openConsumer(ctx, conn, starts)
	return r, err
}

func openConsumer(ctx context.Context, conn rillog.Conn, starts map[rillog.TopicPartition]int64) (*consumer.Consumer, error) {
	c, err := consumer.New(conn, consumer.Config{
		Partitions: slices.Collect(maps.Keys(starts)), Start: consumer.AtOffset(0), OutOfRange: consumer.ResetEarliest, ClientID: clientID,
		MaxPollRecords: protocol.MaxBatch, FetchMaxBytes: fetchBytes, PartitionMaxBytes: fetchBytes, FetchMaxWait: idleWait, MetadataMaxAge: 2 * idleWait,
	})
	if err != nil {
		return nil, err
	}
	for tp, offset := range starts {
		if offset == 0 {
			continue
		}
		if err := c.Seek(ctx, tp, consumer.AtOffset(offset)); err != nil {
			closeConsumer(c)
			return nil, err
		}
	}
	return c, nil
}

// closeConsumer cannot block or fail: a consumer without a group has nothing to write.
func closeConsumer(c *consumer.Consumer) { _ = c.Close(context.Background()) }

// Close drops what was read and not taken.
func (r *Reader) Close() { closeConsumer(r.consumer) }

func (r *Reader) sourceOf(rec *consumer.Record) *source {
	return r.sources[rillog.TopicPartition{Topic: rec.Topic, Partition: rec.Partition}]
}

// convert reports false for a job that has ended.
func (r *Reader) convert(rec *consumer.Record) (*source, protocol.Job, bool) {
	s, j := r.sourceOf(rec), jobOf(rec)
	if rec.Topic == r.topics.Dead.Name {
		j.State, j.Finished = protocol.Dead, writtenAt(rec)
	}
	if r.moving && j.Name == "" {
		j.Name = idByPlace(rec)
	}
	unfinished := s.old.restore(&j, rec.Offset)
	return s, j, unfinished
}

// Jobs yields the jobs that there are when its loop begins, and takes none.
func (r *Reader) Jobs(ctx context.Context) iter.Seq2[protocol.Job, error] {
	return func(yield func(protocol.Job, error) bool) {
		for rec, err := range r.consumer.CatchUp(ctx) {
			if err != nil {
				yield(protocol.Job{}, err)
				return
			}
			s, j, unfinished := r.convert(&rec)
			if s.old.marks[rec.Offset].running {
				j.State = protocol.Running
			}
			if unfinished && !yield(j, nil) {
				return
			}
		}
	}
}

// CatchUp hands over the records that there are when it begins, and counts the jobs among them.
func (r *Reader) CatchUp(ctx context.Context, take Take) (jobs int, err error) {
	for rec, err := range r.consumer.CatchUp(ctx) {
		if err != nil {
			return jobs, err
		}
		if s := r.sourceOf(&rec); r.ForwardOnly && rec.Offset < s.read {
			return jobs, fmt.Errorf("%w: %s-%d went back from offset %d to %d; its leader has been replaced, or has lost records",
				rillog.ErrOffsetOutOfRange, rec.Topic, rec.Partition, s.read, rec.Offset)
		}
		if r.add(&rec) {
			jobs++
		}
		if err := r.handOverIfFull(ctx, take); err != nil {
			return jobs, err
		}
	}
	return jobs, r.handOver(ctx, take)
}

// Poll waits for records until wait ends, or for idleWait, and hands them over under ctx.
func (r *Reader) Poll(ctx, wait context.Context, take Take) error {
	wait, cancel := context.WithTimeout(wait, idleWait)
	defer cancel()
	records, err := r.consumer.Poll(wait)
	if err != nil && (wait.Err() == nil || ctx.Err() != nil) {
		return err
	}
	r.markerDue = r.markerDue || len(records) == 0
	for i := range records {
		r.add(&records[i])
		if err := r.handOverIfFull(ctx, take); err != nil {
			return err
		}
	}
	return r.handOver(ctx, take)
}

func (r *Reader) add(rec *consumer.Record) (isJob bool) {
	s, j, unfinished := r.convert(rec)
	var encoded []byte
	if unfinished {
		encoded = j.Encode()
	}
	r.advance(s, rec.Offset+1, encoded)
	return unfinished
}

// advance moves a source's position in the last chunk, or in a new one. Job may be nil.
func (r *Reader) advance(s *source, next int64, job []byte) {
	last := len(r.chunks) - 1
	if last < 0 || r.chunks[last].Source != s.name || r.chunkBytes+len(job) > protocol.ChunkSize || len(r.chunks[last].Jobs) == protocol.MaxBatch {
		r.chunks, r.chunkBytes = append(r.chunks, protocol.Chunk{Position: protocol.Position{Source: s.name}, From: s.read}), 0
		last++
	}
	chunk := &r.chunks[last]
	if chunk.Next, s.read = next, next; job != nil {
		chunk.Jobs = append(chunk.Jobs, job)
		r.chunkBytes, r.bytes = r.chunkBytes+len(job), r.bytes+len(job)
	}
}

func (r *Reader) handOverIfFull(ctx context.Context, take Take) error {
	if r.bytes < intakeBytes && len(r.chunks) < protocol.MaxChunks {
		return nil
	}
	return r.handOver(ctx, take)
}

func (r *Reader) handOver(ctx context.Context, take Take) error {
	for chunks := range slices.Chunk(r.chunks, protocol.MaxChunks) {
		if err := take(ctx, chunks); err != nil {
			return err
		}
	}
	r.chunks, r.bytes = nil, 0
	for _, s := range r.sources {
		s.taken = s.read
	}
	return nil
}

// Untrimmed reports whether Trim has anything to do.
func (r *Reader) Untrimmed() bool {
	for _, s := range r.sources {
		if s.taken > s.trimmed {
			return true
		}
	}
	return r.markerDue
}

// skipMarkers counts as taken the markers and aborted records that the consumer has passed.
// One of them at a partition's end would keep its whole segment. All that was read must have been taken.
func (r *Reader) skipMarkers(ctx context.Context) error {
	positions, err := r.consumer.Positions(ctx)
	if err != nil {
		return err
	}
	for tp, position := range positions {
		r.sources[tp].taken = position
	}
	r.markerDue = false
	return nil
}

// Trim deletes the records that have been taken.
func (r *Reader) Trim(ctx context.Context) error {
	if len(r.chunks) == 0 {
		if err := r.skipMarkers(ctx); err != nil {
			return err // a position may be going back, after the log was cut
		}
	}
	var errs []error
	for tp, s := range r.sources {
		if s.taken <= s.trimmed {
			continue
		}
		if _, err := admin.New(r.conn).DeleteRecords(ctx, tp.Topic, tp.Partition, s.taken); err != nil {
			errs = append(errs, err)
		} else {
			s.trimmed, r.markerDue = s.taken, true
		}
	}
	return errors.Join(errs...)
}
