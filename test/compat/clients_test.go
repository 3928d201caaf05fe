package compat_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

// dial connects as another process would.
func (s *deployment) dial(login rillog.Login) *remote.Conn {
	conn, err := remote.Dial(s.Context(), remote.Config{Brokers: []string{s.brokers[0].Addr()}, Dial: s.clientHost.Dial, Login: login})
	require.NoError(s, err)
	s.closeLast = append(s.closeLast, conn)
	return conn
}

func (s *deployment) send(cfg producer.Config, records ...consumer.Record) {
	p, err := producer.New(s.conn, cfg)
	require.NoError(s, err)
	s.closeLast = append(s.closeLast, p)
	s.sendBy(p, records...)
	require.NoError(s, p.Close(s.Context()))
}

// sendBy requires each record to land at its position.
func (s *deployment) sendBy(p *producer.Producer, records ...consumer.Record) {
	for _, rec := range records {
		rec.Route = rillog.ToPartition(rec.Partition)
		at, err := p.Send(s.Context(), rec.Record)
		require.NoError(s, err)
		require.Equal(s, rec.Position, at, rec.Topic)
	}
}

func (s *deployment) read(conn rillog.Conn, cfg consumer.Config) (records []consumer.Record, err error) {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	c, err := consumer.New(conn, cfg)
	require.NoError(s, err)
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	for rec, err := range c.CatchUp(ctx) {
		if err != nil {
			return nil, err
		}
		rec.Timestamp = rec.Timestamp.UTC()
		records = append(records, rec)
	}
	return records, nil
}

// awaitCompaction covers the lag of the topic latest, a pass that rolls its segment, and one that compacts it.
func (s *deployment) awaitCompaction() { time.Sleep(4 * time.Second) }

func (s *deployment) queue(name string) *queue.Queue[string] {
	q, err := queue.Open[string](s.Context(), s.conn, name, queue.Config{Partitions: 1})
	require.NoError(s, err)
	s.closeLast = append(s.closeLast, q)
	return q
}

// run is one call of a job's handler.
type run struct {
	job     string
	attempt int
}

// work requires these jobs to run, and no others.
func (s *deployment) work(want ...run) {
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Second)
	defer cancel()
	var (
		mu  sync.Mutex
		ran []run
	)
	q := s.queue("emails")
	require.NoError(s, q.Work(ctx, queue.WorkConfig{}, func(_ context.Context, job queue.Job[string]) error {
		mu.Lock()
		defer mu.Unlock()
		if job.ID != job.Args {
			s.Errorf("job %q has the id %q", job.Args, job.ID)
		}
		ran = append(ran, run{job.Args, job.Attempt})
		return nil
	}))
	require.NoError(s, q.Close(s.Context()))
	require.ElementsMatch(s, want, ran)
}

// The rest speaks Kafka's protocol, to act as a client that has outlived its brokers.

func call[R kmsg.Response](s *deployment, to client.Target, req kmsg.Request, code func(R) int16) R {
	return callAs(s, s.conn, "", to, req, code)
}

func callAs[R kmsg.Response](s *deployment, conn rillog.Conn, clientID string, to client.Target, req kmsg.Request, code func(R) int16) R {
	c := client.New(conn.Dialer(), client.Options{ClientID: clientID})
	defer c.Close()
	resp, err := client.Call(s.Context(), c, to, req, func(resp R) error { return errcode.Decode(code(resp), nil) })
	require.NoError(s, err)
	return resp
}

func (s *deployment) describe(conn rillog.Conn, topics ...string) []kmsg.MetadataResponseTopic {
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return callAs(s, conn, "", client.Any(), req, func(r *kmsg.MetadataResponse) int16 { return r.ErrorCode }).Topics
}

func (s *deployment) topicID(topic string) [16]byte { return s.describe(s.conn, topic)[0].TopicID }

func (s *deployment) newIdentity() producerIdentity {
	resp := call(s, client.Any(), kmsg.NewPtrInitProducerIDRequest(), func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
	return producerIdentity{resp.ProducerID, resp.ProducerEpoch}
}

// sendIdempotent sends the idempotent producer's batch, whose offset must be its sequence however often it is sent.
func (s *deployment) sendIdempotent(sequence int32) {
	rec := note("payments", 0, int64(sequence))
	var b batch.Builder
	batch.Add(&b, rec.Timestamp.UnixMilli(), rec.Key, rec.Value, rec.Headers)
	records, err := b.Finish(batch.Producer{ID: s.generatedIDs.Idempotent.ID, Epoch: s.generatedIDs.Idempotent.Epoch, Sequence: sequence}, batch.None, nil)
	require.NoError(s, err)
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.Topics = -1, []kmsg.ProduceRequestTopic{{Topic: rec.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}
	resp := call(s, client.Leader(rec.Topic, 0), req, func(r *kmsg.ProduceResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	require.Equal(s, rec.Offset, resp.Topics[0].Partitions[0].BaseOffset)
}

func (s *deployment) commitPending() {
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = "pending", s.generatedIDs.Pending.ID, s.generatedIDs.Pending.Epoch, true
	call(s, client.Transaction("pending"), req, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
}
