package faults

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/batch"
)

// producerAt is a producer id in one partition.
type producerAt struct {
	topicPartition
	id int64
}

// sentEpoch is the highest epoch that a client has sent, whatever came of it.
type sentEpoch struct {
	client string
	epoch  int16
}

// watchEpochs returns a Conn that notes the epochs which a client's producer sends.
func (h *history) watchEpochs(conn rillog.Conn, client string) rillog.Conn {
	return watchRequests(conn, func(req kmsg.Request, reply rillog.Reply) rillog.Reply {
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			h.record(func(tick) { h.noteEpochs(produce, client) })
		}
		return reply
	})
}

func (h *history) noteEpochs(req *kmsg.ProduceRequest, client string) {
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			from := batch.Batch(p.Records).Producer()
			key := producerAt{topicPartition{topic.Topic, p.Partition}, from.ID}
			h.epochsSent[key] = sentEpoch{client, max(from.Epoch, h.epochsSent[key].epoch)}
		}
	}
}

func describeProducer(p admin.ProducerInfo) string {
	return fmt.Sprintf("%s-%d: producer %d, epoch %d, sequence %d, open from %d", p.Topic, p.Partition, p.ID, p.Epoch, p.LastSequence, p.TransactionStart)
}

// oldEpochs has the first description of each producer that some replicas may have forgotten.
type oldEpochs map[producerAt]string

// excuses reports whether another replica may lack p: its records are all deleted, and a later epoch may have
// replaced it there and then been cut. The replicas that do know it must still agree.
func (old oldEpochs) excuses(h *history, p admin.ProducerInfo) (excused bool) {
	key := producerAt{topicPartition{p.Topic, p.Partition}, p.ID}
	h.record(func(tick) {
		sent, c := h.epochsSent[key], h.final[key.topicPartition]
		excused = sent.epoch > p.Epoch && c.start > 0 && !slices.ContainsFunc(c.all, func(e entry) bool { return h.writes[e.id].producer == sent.client })
	})
	if excused && old[key] == "" {
		old[key] = describeProducer(p)
	}
	return excused && old[key] == describeProducer(p)
}

func TestOnlyADeletedEpochThatWasReplacedMayBeForgotten(t *testing.T) {
	h, old := newHistory(), oldEpochs{}
	h.writes = []*write{{producer: "p"}, {producer: "other"}}
	p := admin.ProducerInfo{Topic: trimmedTopic, ID: 7}
	excused := func(sent int16, c content) bool {
		h.epochsSent[producerAt{trimmed0, p.ID}], h.final[trimmed0] = sentEpoch{"p", sent}, c
		return old.excuses(h, p)
	}
	deleted := content{start: 1, all: []entry{{1, 1}}}
	assert.True(t, excused(1, deleted))
	assert.False(t, excused(0, deleted), "it sent no later epoch")
	assert.False(t, excused(1, content{start: 1, all: []entry{{1, 0}}}), "one of its records is left")
	assert.False(t, excused(1, content{}), "nothing was deleted")
	p.LastSequence++
	assert.False(t, excused(1, deleted), "two replicas know different sequences")
}
