package integration_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
)

// addJobs gives the inbox three jobs, of which its former leader has one.
func (r *rig) addJobs() {
	job := rillog.Record{Topic: inboxTopic, Value: []byte("job")}
	r.send(r.current, job, 3)
	r.send(r.former, job, 1)
}

// makeOld gives the queue the first release's topics, whose state says that two jobs have ended.
func (r *rig) makeOld() {
	const inboxState, format, term, next = 8, 1, 1, 2
	r.create(kafka.QueueDelayed(queue), 7)
	r.create(kafka.QueueDead(queue), 1)
	r.create(stateTopic, inboxState+1)
	r.send(r.current, rillog.Record{
		Topic: stateTopic, Route: rillog.ToPartition(inboxState), Key: []byte(r.view.Image().Topic(inboxTopic).ID.String()), Value: []byte{format, term, next},
	}, 1)
}

func TestAFormerLeaderOfTheInboxMakesNoJobBeTakenTwice(t *testing.T) {
	simulated(t, func(t *testing.T, r *rig) {
		r.addJobs()
		r.lead("")
		require.EqualValues(t, 3, r.stats().Waiting)
		r.lead(inboxTopic) // to which the stored position is out of range
		assert.EqualValues(t, 3, r.stats().Waiting)
	})
}

func TestAFormerLeaderMakesAMoveTakeNoJobThatHasEnded(t *testing.T) {
	for _, lagging := range []string{inboxTopic, kafka.QueueDelayed(queue), kafka.QueueDead(queue), stateTopic} {
		t.Run(lagging, func(t *testing.T) {
			simulated(t, func(t *testing.T, r *rig) {
				r.addJobs()
				r.makeOld()
				r.lead(lagging)
				assert.EqualValues(t, 1, r.stats().Waiting)
				assert.EqualValues(t, 3, r.call(protocol.Request{Op: protocol.OpPositions}).Positions[0].Next)
			})
		})
	}
}

func TestAFormerCoordinatorHidesNoOldWorkerFromAMove(t *testing.T) {
	simulated(t, func(t *testing.T, r *rig) {
		r.addJobs()
		r.makeOld()
		worker, err := consumer.New(r.current, consumer.Config{Topics: []string{inboxTopic}, Group: kafka.QueueGroup(queue), ClientID: kafka.OldQueueClientID})
		require.NoError(t, err)
		r.closeLater(worker.Close)
		_, err = worker.Poll(r.ctx)
		require.NoError(t, err)

		r.lead(kafka.OffsetsTopic)
		assert.Contains(t, r.call(protocol.Request{Op: protocol.OpStats}).Waiting, "still has workers of the first release")
	})
}

func TestAFollowUpReachesAPartitionThatTheViewLacks(t *testing.T) {
	simulated(t, func(t *testing.T, r *rig) {
		r.addJobs()
		r.create("out", 2)
		r.learn(map[string]*metadata.Topic{"out": topicOf("out", 1)})
		r.undelivered = map[string]*metadata.Topic{"out": topicOf("out", 2)}
		r.lead("")

		poll := protocol.Request{Op: protocol.OpPoll, Caller: 1, Serial: 1, Poll: protocol.Poll{
			Worker: protocol.Worker{TimeoutMillis: 10_000, MaxCrashes: 3, Kinds: []protocol.Kind{{MaxAttempts: 1}}}, Idle: 1,
		}}
		lease, followUp := r.call(poll).Leases[0], protocol.Job{Topic: "out", Partition: 2} // which counts from 1
		poll.Serial, poll.Poll.Idle = 2, 0
		poll.Poll.Outcomes = []protocol.Outcome{{Lease: lease.Token, Verdict: protocol.Succeeded, FollowUps: [][]byte{followUp.Encode()}}}
		r.call(poll)
		time.Sleep(time.Second)

		assert.Zero(t, r.stats().Dead)
		p, err := r.current.Partition("out", 1)
		require.NoError(t, err)
		assert.Positive(t, p.Offsets().End)
	})
}

func TestAQueueLogsThatItWaitsForTheController(t *testing.T) {
	for name, moved := range map[string]bool{"before its move": false, "after its move": true} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, r *rig) {
				if moved {
					r.lead("")
				}
				r.addJobs()
				r.change(func() { r.noController = true })
				r.lead("")
				time.Sleep(time.Minute)
				assert.Contains(t, r.log(), "queue cannot read its inbox")

				r.change(func() { r.noController = false })
				time.Sleep(time.Minute)
				assert.EqualValues(t, 3, r.stats().Waiting)
			})
		})
	}
}
