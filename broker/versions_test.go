package broker_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/test/manual"
)

// askAt sends a request at a version of its own choice, which must not be a flexible one.
func askAt[R kmsg.Response](t *testing.T, b *broker.Broker, version int16, req kmsg.Request) R {
	t.Helper()
	conn, err := net.Dial("tcp", b.Addr())
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	req.SetVersion(version)
	_, err = conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1))
	require.NoError(t, err)
	var head struct{ Size, ID int32 }
	require.NoError(t, binary.Read(conn, binary.BigEndian, &head))
	body := make([]byte, head.Size-4)
	_, err = io.ReadFull(conn, body)
	require.NoError(t, err)
	resp := req.ResponseKind()
	require.NoError(t, resp.ReadFrom(body))
	return resp.(R)
}

func TestTheDocumentedRequestsAreTheAdvertisedOnes(t *testing.T) {
	b := open(t, simdisk.New(1), broker.Config{Listener: listen(t)})
	var advertised, documented []string
	for _, k := range askAt[*kmsg.ApiVersionsResponse](t, b, 0, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		name := kmsg.NameForKey(k.ApiKey)
		if wire.IsPrivate(k.ApiKey) {
			name = "Private"
		}
		advertised = append(advertised, fmt.Sprintln(k.ApiKey, name, k.MinVersion, k.MaxVersion))
	}
	for _, row := range manual.Read(t, "docs/kafka.md").Rows("Key") {
		documented = append(documented, fmt.Sprintln(row["Key"], row["Request"], row["Oldest"], row["Newest"]))
	}
	require.NotEmpty(t, advertised)
	assert.ElementsMatch(t, advertised, documented)
}

func TestZstdIsKeptFromVersionsThatPredateIt(t *testing.T) {
	b := open(t, simdisk.New(1), broker.Config{Listener: listen(t)})
	createTopic(t, b, "t", nil)
	var builder batch.Builder
	builder.Reset(nil)
	batch.Add(&builder, time.Now().UnixMilli(), nil, value(0, 1000), nil)
	compressed, err := builder.Finish(batch.NoProducer(), batch.Zstd, new(batch.Coder))
	require.NoError(t, err)

	produce := func(version int16) error {
		req := &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: "t",
			Partitions: []kmsg.ProduceRequestTopicPartition{{Records: compressed}}}}}
		return errcode.Decode(askAt[*kmsg.ProduceResponse](t, b, version, req).Topics[0].Partitions[0].ErrorCode, nil)
	}
	require.ErrorIs(t, produce(6), rillog.ErrUnsupportedCompression)
	require.NoError(t, produce(7))

	fetch := func(version int16) kmsg.FetchResponseTopicPartition {
		req := kmsg.NewPtrFetchRequest()
		req.Topics = []kmsg.FetchRequestTopic{{Topic: "t",
			Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 20}}}}
		return askAt[*kmsg.FetchResponse](t, b, version, req).Topics[0].Partitions[0]
	}
	refused := fetch(9)
	assert.Equal(t, errcode.Of(rillog.ErrUnsupportedCompression), refused.ErrorCode)
	assert.Empty(t, refused.RecordBatches)
	assert.Len(t, fetch(10).RecordBatches, len(compressed))
}

func TestAClientLearnsWhereAnEarlierLeaderEpochEnded(t *testing.T) {
	disk := simdisk.New(1)
	b := open(t, disk, broker.Config{})
	send(t, newProducer(t, b), "t", 3, 10)
	require.NoError(t, b.Close(t.Context()))
	b = open(t, disk, broker.Config{Listener: listen(t)})
	send(t, newProducer(t, b), "t", 2, 10)

	req := &kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: "t",
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}, {Partition: 1, CurrentLeaderEpoch: -1}}}}}
	assert.Equal(t, []kmsg.OffsetForLeaderEpochResponseTopicPartition{
		{EndOffset: 3},
		{Partition: 1, ErrorCode: errcode.Of(rillog.ErrUnknownTopicOrPartition), LeaderEpoch: -1, EndOffset: -1},
	}, askAt[*kmsg.OffsetForLeaderEpochResponse](t, b, 3, req).Topics[0].Partitions)
}
