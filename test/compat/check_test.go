package compat_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

// check changes nothing.
func (s *deployment) check(want *contents) {
	s.checkTopics(want)
	s.checkRecords(want)
	s.checkOffsets(want)
	s.checkTransactions(want)
	s.checkQueue(want)
	s.checkSecurity()
	if want.v2 != nil {
		s.checkV2(want.v2)
	}
}

func (s *deployment) checkTopics(want *contents) {
	ctx := s.Context()
	listed, err := s.admin.ListTopics(ctx)
	require.NoError(s, err)
	require.Equal(s, slices.Sorted(slices.Values(append(want.topicNames(), want.otherTopics...))), slices.DeleteFunc(listed, func(name string) bool {
		return strings.HasPrefix(name, "queue.") || strings.HasPrefix(name, "__")
	}))
	for _, topic := range want.topics {
		info, err := s.admin.DescribeTopic(ctx, topic.Name)
		require.NoError(s, err)
		require.Len(s, info.Partitions, topic.Partitions)
		if topic.Name == "events" {
			require.Equal(s, s.generatedIDs.EventsID, info.ID)
		}
		settings, err := s.admin.TopicSettings(ctx, topic.Name)
		require.NoError(s, err)
		s.requireSettings(topic.Settings, settings, admin.SourceTopic)
	}
	settings, err := s.admin.ClusterSettings(ctx)
	require.NoError(s, err)
	s.requireSettings(clusterSettings, settings, admin.SourceCluster)
}

func settingsFrom(source admin.Source, settings []admin.Setting) map[string]string {
	given := map[string]string{}
	for _, setting := range settings {
		if setting.Source == source {
			given[setting.Name] = setting.Value
		}
	}
	return given
}

func (s *deployment) requireSettings(want map[string]string, settings []admin.Setting, source admin.Source) {
	given := settingsFrom(source, settings)
	require.True(s, maps.Equal(want, given), "want %v, got %v", want, given)
}

func (s *deployment) checkRecords(want *contents) {
	s.requireRecords(want.records, consumer.Config{Topics: want.topicNames()})
	s.requireRecords(slices.Concat(want.records, want.hidden), consumer.Config{Topics: want.topicNames(), ReadUncommitted: true})

	const offset = 13
	found, err := s.admin.OffsetsAt(s.Context(), "events", event(2*offset).Timestamp)
	require.NoError(s, err)
	require.Equal(s, []admin.Offset{{Topic: "events", Offset: offset}, {Topic: "events", Partition: 1, Offset: offset}}, found)
}

func (s *deployment) requireRecords(want []consumer.Record, cfg consumer.Config) {
	got, err := s.read(s.conn, cfg)
	require.NoError(s, err)
	byPartition := func(a, b consumer.Record) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}
	slices.SortStableFunc(got, byPartition)
	require.Equal(s, slices.SortedFunc(slices.Values(want), func(a, b consumer.Record) int {
		return cmp.Or(byPartition(a, b), cmp.Compare(a.Offset, b.Offset))
	}), got)
}

func (s *deployment) checkOffsets(want *contents) {
	for group, offsets := range want.offsets {
		info, err := s.admin.DescribeGroup(s.Context(), group)
		require.NoError(s, err)
		got := map[int32]int64{}
		for _, p := range info.Partitions {
			require.Equal(s, "events", p.Topic)
			got[p.Partition] = p.Committed
		}
		require.Equal(s, offsets, got, group)
	}
}

// checkTransactions allows a coordinator that has just loaded the time to send its last markers again.
func (s *deployment) checkTransactions(want *contents) {
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		for id, state := range want.transactions {
			info, err := s.admin.DescribeTransaction(s.Context(), id)
			require.NoError(c, err)
			require.Equal(c, state, info.State, id)
		}
	}, time.Second, 10*time.Millisecond)
}

func (s *deployment) checkQueue(want *contents) {
	q := queue.NewAdmin(s.conn, "emails")
	stats, err := q.Stats(s.Context())
	require.NoError(s, err)
	stats.OldestAge = 0
	require.Equal(s, want.jobs, stats)
	var dead []queue.DeadLetter
	for d, err := range q.DeadLetters(s.Context()) {
		require.NoError(s, err)
		require.WithinRange(s, d.EnqueuedAt, epoch, d.FailedAt)
		require.WithinRange(s, d.FailedAt, epoch, reopenAt)
		d.EnqueuedAt, d.FailedAt = time.Time{}, time.Time{}
		dead = append(dead, d)
	}
	require.Equal(s, []queue.DeadLetter{{ID: "dead", Args: []byte(`"dead"`), Error: "refused", Attempts: 1}}, dead)
}

func (s *deployment) checkSecurity() {
	listed, err := s.admin.ListACLs(s.Context(), admin.ACL{})
	require.NoError(s, err)
	require.ElementsMatch(s, acls, listed)
	users, err := s.admin.ListCredentials(s.Context())
	require.NoError(s, err)
	require.Equal(s, credentials, users)

	for _, c := range credentials {
		conn := s.dial(rillog.Login{Mechanism: c.Mechanism, User: c.User, Password: password})
		s.requireAlicesRights(conn)
		require.NoError(s, conn.Close(s.Context()))
	}
}

// requireAlicesRights asks in one request, since each call of the admin client would log in again, which is slow.
func (s *deployment) requireAlicesRights(conn rillog.Conn) {
	answers := map[string]error{}
	for _, topic := range s.describe(conn, "events", "empty") {
		answers[*topic.Topic] = errcode.Decode(topic.ErrorCode, nil)
	}
	require.Len(s, answers, 2)
	require.NoError(s, answers["events"])
	require.ErrorIs(s, answers["empty"], rillog.ErrTopicAuthorizationFailed)
}

// checkUnfinished looks for the member and the transaction that were left.
func (s *deployment) checkUnfinished() {
	group, err := s.admin.DescribeGroup(s.Context(), "live")
	require.NoError(s, err)
	require.Equal(s, "Stable", group.State)
	require.Len(s, group.Members, 1)
	require.Equal(s, "instance", group.Members[0].InstanceID)
	require.Equal(s, []admin.GroupPartition{{Topic: "large", Committed: -1, End: 1, Lag: -1, Member: group.Members[0].ID}}, group.Partitions)

	open, err := s.admin.DescribeTransaction(s.Context(), "pending")
	require.NoError(s, err)
	found := producerIdentity{open.ProducerID, open.ProducerEpoch}
	require.Equal(s, s.generatedIDs.Pending, found)
	require.Equal(s, 15*time.Minute, open.Timeout)
	require.Contains(s, open.Partitions, admin.TopicPartition{Topic: "ledger"})
}

// writeMore writes on top of each kind of state, and adds that to want.
func (s *deployment) writeMore(want *contents) {
	// The producer retries the five batches that it may have had in flight, from before and after the restart, and sends one more.
	for sequence := int32(paymentCount - 5); sequence <= paymentCount; sequence++ {
		s.sendIdempotent(sequence)
	}
	want.records = append(want.records, note("payments", 0, paymentCount))
	fresh := s.newIdentity()
	require.NotContains(s, []int64{s.generatedIDs.Idempotent.ID, s.generatedIDs.Pending.ID}, fresh.ID)

	s.commitPending()
	want.records, want.hidden = append(want.records, want.hidden[:2]...), want.hidden[2:]
	want.transactions["pending"], want.offsets["relay"][1] = "CompleteCommit", pendingOffset

	overwrite := version(latestKeys*latestRounds + 1)
	more := []consumer.Record{event(eventCount), event(eventCount + 1), overwrite, note("empty", 0, 0), note("unsynced", 0, 2)}
	s.send(producer.Config{}, more...)
	want.records = append(slices.DeleteFunc(want.records, func(rec consumer.Record) bool {
		return rec.Topic == overwrite.Topic && string(rec.Key) == string(overwrite.Key)
	}), more...)

	billing := want.offsets["billing"]
	s.requireRecords(slices.DeleteFunc(slices.Clone(want.records), func(rec consumer.Record) bool {
		return rec.Topic != "events" || rec.Offset < billing[rec.Partition]
	}), consumer.Config{Topics: []string{"events"}, Group: "billing"})
	billing[0], billing[1] = eventCount/2+1, eventCount/2+1

	s.work(run{"waiting", 1})
	want.jobs.Waiting = 0
	if want.v2 != nil {
		s.writeMoreV2(want)
	}
}
