package broker_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/internal/cluster"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// peerMessage is a command or a controller request, with the JSON that follows its header.
type peerMessage struct {
	key      int16
	op, body string
}

func toJSON[V any](t *testing.T, value V) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func validCommands(t *testing.T, image *metadata.Image) []peerMessage {
	stamp := controller.Stamp{ClusterID: image.ClusterID, ControllerID: 1, ControllerEpoch: 1, BrokerEpoch: image.Brokers[0].Epoch, Sequence: 1 << 40}
	command := func(op, body string) peerMessage {
		return peerMessage{wire.KeyCommand, op, fmt.Sprintf(`{"Stamp":%s,"Body":%s}`, toJSON(t, stamp), body)}
	}
	var all []peerMessage
	for _, topic := range []*metadata.Topic{image.Topic("t"), image.Topic(kafka.OffsetsTopic)} {
		tp, p := rillog.TopicPartition{Topic: topic.Name}, topic.Partitions[0]
		role := partition.Role{
			TopicPartition: tp, TopicID: topic.ID, Leader: 1, LeaderEpoch: p.LeaderEpoch + 1, PartitionEpoch: p.PartitionEpoch + 1,
			Replicas: []int32{1, 2, 3}, ISR: []int32{1}, MinISR: 1, ELR: []int32{2}, Adding: []int32{3}, Removing: []int32{2}, Config: topic.Config,
		}
		all = append(all,
			command("LeaderAndIsr", toJSON(t, cluster.Roles{role})),
			command("StopReplica", toJSON(t, []partition.Stop{{TopicPartition: tp, TopicID: topic.ID, PartitionEpoch: p.PartitionEpoch}})),
			command("Survey", toJSON(t, []partition.Ref{{TopicPartition: tp, TopicID: topic.ID}})),
			command("UpdateMetadata", toJSON(t, metadata.Delta{
				ClusterID: image.ClusterID, Brokers: image.Brokers, Pending: []string{"t"}, Topics: map[string]*metadata.Topic{topic.Name: topic},
				Partitions: map[string]map[int32]partition.State{topic.Name: {0: p}},
				Shared:     &metadata.Shared{Values: map[string][]byte{metadata.ClusterSettingsKey: []byte(`{"version":1,"config":{}}`)}},
			})))
	}
	return all
}

func validControllerRequests(t *testing.T, image *metadata.Image) []peerMessage {
	topic, sender := image.Topic("t"), partition.BrokerSession{ID: 1, Epoch: image.Brokers[0].Epoch}
	p, ref := topic.Partitions[0], partition.Ref{TopicPartition: rillog.TopicPartition{Topic: "t"}, TopicID: topic.ID}
	report := func(body string) string { return fmt.Sprintf(`{"From":%s,"Body":%s}`, toJSON(t, sender), body) }
	bodies := map[string]string{
		"CreateTopic":         toJSON(t, controller.NewTopic{Name: "u", Partitions: 1, ReplicationFactor: 1, Settings: map[string]string{"retention.ms": "1"}}),
		"DeleteTopic":         toJSON(t, controller.TopicRef{Name: "t", ID: topic.ID}),
		"AddPartitions":       toJSON(t, controller.NewPartitions{Topic: "t", Total: 2, Assignment: [][]int32{{1}}}),
		"AlterSettings":       toJSON(t, controller.SettingsChange{Topic: "t", Edits: []topicconfig.Edit{{Name: "retention.ms", Value: "1"}}}),
		"ElectLeaders":        toJSON(t, controller.Election{Partitions: []rillog.TopicPartition{ref.TopicPartition}}),
		"Reassign":            toJSON(t, []controller.Reassignment{{TopicPartition: ref.TopicPartition, Replicas: []int32{1}}}),
		"WriteShared":         toJSON(t, []controller.SharedWrite{{Key: metadata.ClusterSettingsKey, New: []byte(`{"version":1,"config":{}}`)}}),
		"EnsureInternalTopic": toJSON(t, kafka.TransactionTopic),
		"Told":                "1",
		"ReadConsumerKeys":    toJSON(t, metadata.ConsumersPrefix),
		"ClaimGroupKeys":      toJSON(t, controller.GroupLeadership{}),
		"AlterISR":            report(toJSON(t, []partition.Proposal{{Ref: ref, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: []partition.BrokerSession{sender}}})),
		"Forfeit":             report(toJSON(t, []partition.Ref{ref})),
		"SetStanding":         report(toJSON(t, metadata.BrokerActive)),
	}
	var all []peerMessage
	for _, op := range slices.Sorted(maps.Keys(bodies)) {
		all = append(all, peerMessage{wire.KeyControllerRequest, op, bodies[op]})
	}
	return all
}

// garble makes an edit for each two bytes, of which one picks a place and the other
// what to put there. It keeps to JSON's types, as few changes of a byte would.
func garble(body string, edits []byte) string {
	places := regexp.MustCompile(`"[^"]*":?|\[[-\d,]*\]|-?[\d.]+|true|false`)
	for ; len(edits) >= 2; edits = edits[2:] {
		all := places.FindAllStringIndex(body, -1)
		if len(all) == 0 {
			break
		}
		at := all[int(edits[0])%len(all)]
		choices := []string{"0", "-1", "1", "2", "7", "2147483647", "-2147483648", "9223372036854775807", "-9223372036854775808"}
		switch old := body[at[0]:at[1]]; {
		case old[len(old)-1] == ':': // an unknown name leaves a field out
			choices = []string{`"unknown":`, `"t":`, `"__consumer_offsets":`, `"__transaction_state":`, `"-1":`, `"7":`}
		case old[0] == '"':
			choices = []string{`""`, `"t"`, `"__consumer_offsets"`, `"__transaction_state"`, `"unknown"`, `"*"`, `"../t"`, `"/"`}
		case old[0] == '[':
			choices = []string{"[]", "[1]", "[2]", "[1,1]", "[1,2]", "[-1]"}
		case old == "true" || old == "false":
			choices = []string{"true", "false"}
		}
		body = body[:at[0]] + choices[int(edits[1])%len(choices)] + body[at[1]:]
	}
	return body
}

// sendGarbled sends a message in process, where nothing recovers a panic, and then uses
// what it may have touched. Those uses may fail, but the broker must close, and serve when opened again.
func sendGarbled(t *testing.T, valid func(*testing.T, *metadata.Image) []peerMessage, which uint8, edits []byte) {
	disk, cfg := simdisk.New(1), broker.Config{Groups: broker.Groups{OffsetsPartitions: 1}}
	b := open(t, disk, cfg)
	p := newProducer(t, b)
	send(t, p, "t", 2, 10)
	read(t, b, "t", "g")
	try := func(use func(ctx context.Context) error) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return use(ctx)
	}

	image, dialer := b.ClusterImage(), b.Dialer()
	all := valid(t, image)
	m := all[int(which)%len(all)]
	body := fmt.Sprintf(`{"Op":%q,"Cluster":%q,"To":1,"Directory":%q}`+"\n%s", m.op, image.ClusterID, image.Brokers[0].Directory, garble(m.body, edits))
	t.Log(body)
	link, err := dialer.Dial(t.Context(), dialer.Seeds()[0], "fuzz")
	require.NoError(t, err)
	err = try(func(ctx context.Context) error {
		reply, err := link.Send(ctx, &wire.Private{Kind: m.key, Body: []byte(body)})
		require.NoError(t, err)
		resp, err := reply(ctx)
		if err != nil {
			return err
		}
		answer := resp.(*wire.PrivateReply)
		if bytes.Contains(answer.Body, []byte(`"Fault"`)) {
			return errors.New(string(answer.Body))
		}
		return answer.Err
	})
	if len(edits) == 0 {
		require.NoError(t, err, "the message was meant to be valid")
	}

	a := admin.New(b)
	for _, use := range []func(ctx context.Context) error{
		func(ctx context.Context) error { return errorOf(p.Send(ctx, rillog.Record{Topic: "t"})) },
		func(ctx context.Context) error { return errorOf(a.OffsetsAt(ctx, "t", time.Now())) },
		func(ctx context.Context) error { return errorOf(a.TopicSettings(ctx, "t")) },
		func(ctx context.Context) error { return errorOf(a.ListLogDirs(ctx)) },
		func(ctx context.Context) error { return errorOf(a.DescribeGroup(ctx, "g")) },
		func(ctx context.Context) error { return a.ResetOffsets(ctx, "g", []admin.Offset{{Topic: "t"}}) },
		func(ctx context.Context) error { return errorOf(a.DescribeTransaction(ctx, "x")) },
	} {
		_ = try(use)
	}
	time.Sleep(time.Minute) // for retention, compaction and the review of followers
	b.Stats()
	_ = try(p.Close)
	require.NoError(t, b.Close(t.Context()))

	send(t, newProducer(t, open(t, disk, cfg)), "still-serving", 1, 10)
}

func errorOf[R any](_ R, err error) error { return err }

func FuzzMalformedCommands(f *testing.F) {
	for which := range uint8(8) {
		f.Add(which, []byte{})
	}
	f.Add(uint8(7), []byte{41, 0}) // the topic of offsets has no partitions
	f.Fuzz(func(t *testing.T, which uint8, edits []byte) {
		synctest.Test(t, func(t *testing.T) { sendGarbled(t, validCommands, which, edits) })
	})
}

func FuzzMalformedControllerRequests(f *testing.F) {
	for which := range uint8(14) {
		f.Add(which, []byte{})
	}
	f.Fuzz(func(t *testing.T, which uint8, edits []byte) {
		synctest.Test(t, func(t *testing.T) { sendGarbled(t, validControllerRequests, which, edits) })
	})
}
