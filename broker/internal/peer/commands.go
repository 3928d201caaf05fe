package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

const (
	// commandPatience is how long a broker may take over one command.
	commandPatience = 10 * time.Second
	// commandReplicas is the most replicas in one command, so that each is quick.
	commandReplicas = 500
)

const (
	opLeaderAndIsr   = "LeaderAndIsr"
	opUpdateMetadata = "UpdateMetadata"
	opStopReplica    = "StopReplica"
	opSurvey         = "Survey"
)

type command[B any] struct {
	Stamp metadata.Stamp `json:"Stamp"`
	Body  B              `json:"Body"`
}

// Reach is the metadata.Candidate's.
func (m *Member) Reach(b metadata.Broker) (metadata.Peer, error) {
	if b.ID == m.cfg.Self.ID {
		return orders{m}, nil
	}
	return remote{m.commands, b}, nil
}

// remote is another broker.
type remote struct {
	line *line
	to   metadata.Broker
}

func send[R, B any](ctx context.Context, r remote, op string, s metadata.Stamp, body B) (result R, err error) {
	err = r.line.call(ctx, errand{op: op, cluster: s.ClusterID, to: r.to, patience: commandPatience}, command[B]{s, body}, &result)
	return result, err
}

// sendEach returns an answer for each item.
func sendEach[R any, S ~[]I, I any](ctx context.Context, r remote, op string, s metadata.Stamp, items S) ([]R, error) {
	all := make([]R, 0, len(items))
	for chunk := range slices.Chunk(items, commandReplicas) {
		answers, err := send[[]R](ctx, r, op, s, chunk)
		if err != nil {
			return nil, err
		}
		if len(answers) != len(chunk) {
			return nil, fmt.Errorf("%w: broker %d gave %d answers to %d orders", rillog.ErrUnknownServer, r.to.ID, len(answers), len(chunk))
		}
		all = append(all, answers...)
	}
	return all, nil
}

// Greet is on the wire a survey of no replicas, which every release answers.
func (r remote) Greet(ctx context.Context, s metadata.Stamp) (metadata.Level, error) {
	var a answer
	err := r.line.ask(ctx, errand{op: opSurvey, cluster: s.ClusterID, to: r.to, patience: commandPatience}, command[[]partition.Ref]{Stamp: s}, &a)
	return a.MaxLevel.OrFirst(), err
}

func (r remote) LeaderAndIsr(ctx context.Context, s metadata.Stamp, roles []partition.Role) ([]error, error) {
	return fromFaults(sendEach[*fault](ctx, r, opLeaderAndIsr, s, metadata.Roles(roles)))
}

func (r remote) StopReplica(ctx context.Context, s metadata.Stamp, stops []partition.Stop) ([]error, error) {
	return fromFaults(sendEach[*fault](ctx, r, opStopReplica, s, stops))
}

func (r remote) Survey(ctx context.Context, s metadata.Stamp, replicas []partition.Ref) ([]log.End, error) {
	return sendEach[log.End](ctx, r, opSurvey, s, replicas)
}

func (r remote) UpdateMetadata(ctx context.Context, s metadata.Stamp, d metadata.Delta) error {
	_, err := send[none](ctx, r, opUpdateMetadata, s, d)
	return err
}

// HandleCommand serves wire.KeyCommand.
func (m *Member) HandleCommand(ctx context.Context, body []byte) ([]byte, error) {
	h, payload, err := m.receive(body)
	if err != nil || h.More {
		return nil, err
	}
	o := orders{m}
	switch h.Op {
	case opLeaderAndIsr:
		return obey(h, payload, func(c command[metadata.Roles]) ([]*fault, error) {
			if slices.ContainsFunc(c.Body, func(r partition.Role) bool { return r.Config == nil || !named(r.TopicPartition) }) {
				return nil, fmt.Errorf("%w: a role lacks its settings or a legal name", rillog.ErrInvalidRequest)
			}
			return toFaults(o.LeaderAndIsr(ctx, c.Stamp, c.Body))
		})
	case opStopReplica:
		return obey(h, payload, func(c command[[]partition.Stop]) ([]*fault, error) {
			if slices.ContainsFunc(c.Body, func(s partition.Stop) bool { return !named(s.TopicPartition) }) {
				return nil, fmt.Errorf("%w: a stop lacks a legal name", rillog.ErrInvalidRequest)
			}
			return toFaults(o.StopReplica(ctx, c.Stamp, c.Body))
		})
	case opSurvey:
		var c command[[]partition.Ref]
		switch err := decodeArgs(h.Op, payload, &c); {
		case err != nil:
			return nil, err
		case len(c.Body) == 0:
			level, err := o.Greet(ctx, c.Stamp)
			return json.Marshal(answer{Fault: toFault(err), MaxLevel: level})
		case slices.ContainsFunc(c.Body, func(r partition.Ref) bool { return !named(r.TopicPartition) }):
			return encodeAnswer(nil, fmt.Errorf("%w: a replica lacks a legal name", rillog.ErrInvalidRequest))
		}
		return encodeAnswer(o.Survey(ctx, c.Stamp, c.Body))
	case opUpdateMetadata:
		return obey(h, payload, func(c command[metadata.Delta]) (none, error) {
			for name, t := range c.Body.Topics {
				// Keys are placed by dividing by their number.
				if t != nil && len(t.Partitions) == 0 {
					return none{}, fmt.Errorf("%w: topic %.50q has no partitions", rillog.ErrInvalidRequest, name)
				}
			}
			return none{}, o.UpdateMetadata(ctx, c.Stamp, c.Body)
		})
	}
	return nil, fmt.Errorf("%w: command %.50q", rillog.ErrUnsupportedVersion, h.Op)
}

// named guards the directory, where a partition's name becomes a path.
func named(tp rillog.TopicPartition) bool {
	return tp.Partition >= 0 && kafka.CheckTopicName(tp.Topic) == nil
}

func obey[B, R any](h header, payload []byte, act func(command[B]) (R, error)) ([]byte, error) {
	var c command[B]
	if err := decodeArgs(h.Op, payload, &c); err != nil {
		return nil, err
	}
	return encodeAnswer(act(c))
}

// receive refuses a piece that is meant for another broker. The payload is nil while h.More.
func (m *Member) receive(body []byte) (h header, payload []byte, err error) {
	h, piece, err := decodePiece(body)
	if err != nil {
		return h, nil, err
	}
	if self := m.cfg.Self; h.To != self.ID || h.Directory != self.Directory {
		return h, nil, fmt.Errorf("%w: the address is that of broker %d with directory %s, not of broker %d with directory %.50s",
			rillog.ErrNetwork, self.ID, self.Directory, h.To, h.Directory)
	}
	payload, err = m.pieces.add(h, piece)
	return h, payload, err
}
