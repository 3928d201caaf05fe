package admin

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// Broker is a live member of the cluster.
type Broker struct {
	ID int32
	// Addr is the advertised HOST:PORT, or empty for a broker without a listener.
	Addr string
	// Rack is broker.rack. Only [Client.ListBrokers] fills it in.
	Rack string
}

// LogDir is one data directory of one broker.
type LogDir struct {
	Broker int32
	Path   string
	// Err is why the directory is out of use, if it is.
	Err error
	// Replicas are sorted by topic and partition.
	Replicas []ReplicaSize
}

// ReplicaSize is the room that a partition's segments take in one directory.
type ReplicaSize struct {
	Topic     string
	Partition int32
	Bytes     int64
}

// ListBrokers lists the live brokers, sorted by ID.
func (c *Client) ListBrokers(ctx context.Context) ([]Broker, error) {
	return get(ctx, c, "list brokers", func(ctx context.Context, s *session) ([]Broker, error) { return s.brokers(ctx) })
}

// ListLogDirs lists the data directories of all live brokers.
func (c *Client) ListLogDirs(ctx context.Context) ([]LogDir, error) {
	return get(ctx, c, "describe data directories", func(ctx context.Context, s *session) ([]LogDir, error) {
		answers, err := askAll(ctx, s, kmsg.NewPtrDescribeLogDirsRequest(), func(resp *kmsg.DescribeLogDirsResponse) int16 { return resp.ErrorCode })
		var dirs []LogDir
		for _, a := range answers {
			for _, dir := range a.resp.Dirs {
				dirs = append(dirs, logDirOf(a.broker, dir))
			}
		}
		return dirs, err
	})
}

func logDirOf(broker int32, from kmsg.DescribeLogDirsResponseDir) LogDir {
	dir := LogDir{Broker: broker, Path: from.Dir, Err: errcode.Decode(from.ErrorCode, nil)}
	for _, t := range from.Topics {
		for _, p := range t.Partitions {
			dir.Replicas = append(dir.Replicas, ReplicaSize{t.Topic, p.Partition, p.Size})
		}
	}
	slices.SortFunc(dir.Replicas, func(a, b ReplicaSize) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return dir
}

// answer is one broker's response.
type answer[R kmsg.Response] struct {
	broker int32
	resp   R
}

// askAll queries every live broker. A failure starts it all again, since the
// broker may have died and its duties gone to one that has answered already.
func askAll[R kmsg.Response](ctx context.Context, s *session, req kmsg.Request, code func(R) int16) ([]answer[R], error) {
	var answers []answer[R]
	err := s.Retry(ctx, func() error {
		answers = nil
		brokers, err := s.brokers(ctx)
		if err != nil {
			return err
		}
		for _, b := range brokers {
			resp, err := client.Do(ctx, s.Client, client.Broker(b.ID), req, func(resp R) error { return failFast(errcode.Decode(code(resp), nil)) })
			if err != nil {
				return fmt.Errorf("broker %d: %w", b.ID, err)
			}
			answers = append(answers, answer[R]{b.ID, resp})
		}
		return nil
	})
	return answers, err
}

func (s *session) brokers(ctx context.Context) ([]Broker, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	var brokers []Broker
	err := query(ctx, s, client.Any(), req, func(resp *kmsg.MetadataResponse) error {
		if len(resp.Brokers) == 0 {
			return fmt.Errorf("%w: it has not joined its cluster", rillog.ErrBrokerNotAvailable)
		}
		for _, b := range resp.Brokers {
			broker := Broker{ID: b.NodeID, Rack: text(b.Rack)}
			if b.Host != "" && b.Port > 0 {
				broker.Addr = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
			}
			brokers = append(brokers, broker)
		}
		return nil
	})
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, err
}

var errNoSuchBroker = fmt.Errorf("%w: no live broker has that id", rillog.ErrBrokerNotAvailable)

// checkAlive fails for good, where a request to the broker would wait for it to appear.
func (s *session) checkAlive(ctx context.Context, id int32) error {
	brokers, err := s.brokers(ctx)
	if err == nil && !slices.ContainsFunc(brokers, func(b Broker) bool { return b.ID == id }) {
		return client.Final(errNoSuchBroker)
	}
	return err
}
