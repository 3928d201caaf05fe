package compat_test

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func (s *deployment) fillBeforeRestart() {
	ctx := s.Context()
	s.createTopics(append([]admin.Topic{{Name: "deleted", Partitions: 1}}, topics...))
	info, err := s.admin.DescribeTopic(ctx, "events")
	require.NoError(s, err)
	s.generatedIDs.EventsID = info.ID
	require.NoError(s, s.admin.ReconfigureCluster(ctx, clusterSettings))
	require.NoError(s, s.admin.CreateACLs(ctx, acls...))
	for _, c := range credentials {
		require.NoError(s, s.admin.SetPassword(ctx, c, password))
	}

	s.sendEvents(0, eventCount/2)
	s.send(producer.Config{}, note("deleted", 0, 0), note("unsynced", 0, 0))
	for offset := range int64(latestKeys*latestRounds + 1) {
		s.send(producer.Config{DisableIdempotence: true}, version(offset))
	}
	s.generatedIDs.Idempotent = s.newIdentity()
	for sequence := range int32(paymentCount / 2) {
		s.sendIdempotent(sequence)
	}
	s.commitAndAbort(0)
	s.fillQueue()
	s.commit("relay", map[int32]int64{1: 2})
	s.commit("billing", map[int32]int64{0: 8, 1: 8})
	s.fillV2BeforeRestart()
	if s.snapshotted {
		s.forceSnapshot()
	}
}

func (s *deployment) fillAfterRestart() {
	ctx := s.Context()
	s.awaitCompaction()
	s.sendEvents(eventCount/2, eventCount)
	s.send(producer.Config{}, large(), note("unsynced", 0, 1))
	_, err := s.admin.DeleteRecords(ctx, "events", 0, eventsStart)
	require.NoError(s, err)
	require.NoError(s, s.admin.DeleteTopic(ctx, "deleted"))
	for sequence := int32(paymentCount / 2); sequence < paymentCount; sequence++ {
		s.sendIdempotent(sequence)
	}
	s.commitAndAbort(4)
	s.commit("billing", stored(firstRelease).offsets["billing"])

	q := s.queue("emails")
	s.enqueue(q, "waiting")
	require.NoError(s, q.Close(ctx))
	s.fillV2AfterRestart()
	s.leaveUnfinished()
	s.awaitReplicas()
}

func (s *deployment) createTopics(topics []admin.Topic) {
	for _, topic := range topics {
		require.NoError(s, s.admin.CreateTopic(s.Context(), topic))
	}
}

// sendEvents takes each compression in turn.
func (s *deployment) sendEvents(from, to int) {
	codecs := []producer.Compression{producer.NoCompression, producer.Gzip, producer.Snappy, producer.LZ4, producer.Zstd}
	for i := from; i < to; i++ {
		s.send(producer.Config{Compression: codecs[i%len(codecs)]}, event(i))
	}
}

func (s *deployment) commitAndAbort(offset int64) {
	p, err := producer.New(s.conn, producer.Config{TransactionalID: "settled"})
	require.NoError(s, err)
	for i, end := range []func(context.Context) error{p.Commit, p.Abort} {
		require.NoError(s, p.Begin(s.Context()))
		s.sendBy(p, note("ledger", 0, offset+2*int64(i)), note("ledger", 1, offset+2*int64(i)))
		require.NoError(s, end(s.Context()))
	}
	require.NoError(s, p.Close(s.Context()))
}

func (s *deployment) commit(group string, offsets map[int32]int64) {
	cfg, positions := consumer.Config{Group: group, Commit: consumer.CommitManual}, map[consumer.TopicPartition]int64{}
	for partition, offset := range offsets {
		tp := consumer.TopicPartition{Topic: "events", Partition: partition}
		cfg.Partitions, positions[tp] = append(cfg.Partitions, tp), offset
	}
	c, err := consumer.New(s.conn, cfg)
	require.NoError(s, err)
	require.NoError(s, errors.Join(c.CommitOffsets(s.Context(), positions), c.Close(s.Context())))
}

// leaveUnfinished leaves a member in its group, and a transaction open with a record and an offset.
func (s *deployment) leaveUnfinished() {
	ctx := s.Context()
	member, err := consumer.New(s.conn, consumer.Config{Topics: []string{"large"}, Group: "live", InstanceID: "instance", Commit: consumer.CommitManual})
	require.NoError(s, err)
	// A broker that closes would abort a transaction of its own process.
	conn := s.dial(brokerLogin)
	relay, err := consumer.New(conn, consumer.Config{
		Partitions: []consumer.TopicPartition{{Topic: "events", Partition: 1}}, Group: "relay", Commit: consumer.CommitManual,
	})
	require.NoError(s, err)
	p, err := producer.New(conn, producer.Config{TransactionalID: "pending", TransactionTimeout: 15 * time.Minute})
	require.NoError(s, err)
	s.closeLast = append(s.closeLast, member, relay, p)

	_, err = member.Poll(ctx)
	require.NoError(s, err)
	for rec, err := range relay.Records(ctx) {
		require.NoError(s, err)
		if rec.Offset == pendingOffset-1 {
			break
		}
	}
	require.NoError(s, p.Begin(ctx))
	s.sendBy(p, note("ledger", 0, openAt))
	require.NoError(s, p.AddOffsets(ctx, relay))
	s.send(producer.Config{}, note("ledger", 0, behindAt))
	info, err := s.admin.DescribeTransaction(ctx, "pending")
	require.NoError(s, err)
	s.generatedIDs.Pending = producerIdentity{info.ProducerID, info.ProducerEpoch}
}

// fillQueue leaves a job in each state but waiting.
func (s *deployment) fillQueue() {
	q := s.queue("emails")
	s.enqueue(q, "retried in place", queue.Key("key"))
	for _, job := range []string{"done", "dead", "discarded", "retried"} {
		s.enqueue(q, job)
	}
	s.enqueue(q, "later", queue.At(jobsDue))
	ctx, cancel := context.WithTimeout(s.Context(), 10*time.Second)
	defer cancel()
	require.NoError(s, q.Work(ctx, queue.WorkConfig{}, func(_ context.Context, job queue.Job[string]) error {
		switch job.Args {
		case "done":
			return nil
		case "discarded":
			time.Sleep(time.Second) // behind the other dead letter, so that it cannot just be deleted
			fallthrough
		case "dead":
			return queue.Permanent(errors.New("refused"))
		}
		return queue.RetryAfter(time.Until(jobsDue), errors.New("not yet"))
	}))
	n, err := q.Discard(s.Context(), func(d queue.DeadLetter) bool { return d.ID == "discarded" })
	require.NoError(s, err)
	require.Equal(s, 1, n)
	require.NoError(s, q.Close(s.Context()))
}

func (s *deployment) enqueue(q *queue.Queue[string], job string, options ...queue.Option) {
	_, err := q.Enqueue(s.Context(), job, append(options, queue.ID(job))...)
	require.NoError(s, err)
}

// forceSnapshot commits until Raft has taken a snapshot.
func (s *deployment) forceSnapshot() {
	for i := range 2048 {
		require.NoError(s, s.admin.ReconfigureTopic(s.Context(), "empty", map[string]string{"retention.bytes": strconv.Itoa(i % 2)}))
	}
	require.NoError(s, s.admin.ReconfigureTopic(s.Context(), "empty", nil, "retention.bytes"))
	time.Sleep(10 * time.Second)
	snapshots, err := filepath.Glob(filepath.Join(s.dir("raft", 1), "*snapshot"))
	require.NoError(s, err)
	require.Len(s, snapshots, 1)
}
