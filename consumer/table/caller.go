package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table/protocol"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// forEver leaves it to its context to end a call.
const forEver = 100 * 365 * 24 * time.Hour

var errNeedsRillog = fmt.Errorf("%w: a table needs the index by key of a Rillog broker, which Apache Kafka and Rillog's first release lack", rillog.ErrUnsupportedVersion)

var errReplaced = fmt.Errorf("%w: the table was deleted, and this is another of its name; open it again", rillog.ErrInconsistentTopicID)

// caller sends a table's requests.
type caller struct {
	client *client.Client
	// patient takes the queries that must wait. Replies come in order on a link, so on client they would hold up other partitions.
	patient *client.Client
	topic   string
	// id is the topic's, once it is known.
	id []byte
}

func newCaller(conn rillog.Conn, topic string) *caller {
	c := client.New(conn.Dialer(), client.Options{ClientID: "rillog-table", RetryTimeout: forEver})
	return &caller{client: c, patient: c.Dedicated(0), topic: topic}
}

// query repeats a request that changes nothing until its partition's leader answers.
func (c *caller) query(ctx context.Context, req *protocol.Request) (resp *protocol.Response, err error) {
	via := c.client
	err = c.client.Retry(ctx, func() error {
		req.Brief = via == c.client && req.Op != protocol.OpCheck
		if resp, _, err = c.attempt(ctx, via, req); errors.Is(err, rillog.ErrTimeout) {
			via = c.patient
		}
		return err
	})
	return resp, err
}

// attempt also reports a failure after which the request may have taken effect.
func (c *caller) attempt(ctx context.Context, via *client.Client, req *protocol.Request) (resp *protocol.Response, unknown bool, err error) {
	resp, written := new(protocol.Response), false
	_, unknown, err = client.Attempt(ctx, via, client.Leader(c.topic, req.Partition), c.encode(req), 0, func(reply *wire.PrivateReply) error {
		err := decodeReply(reply, resp)
		if written = errors.Is(err, rillog.ErrOutcomeUnknown); written {
			// It is the cause that says whether to try again, and where.
			return fmt.Errorf("%w, after the write", rillog.ErrorForCode(errcode.Of(err)))
		}
		return err
	})
	if errors.Is(err, rillog.ErrInconsistentTopicID) {
		// It may be the leader that lags, so another broker is asked too.
		if topic, lookupErr := c.client.Topic(ctx, c.topic); lookupErr == nil && !bytes.Equal(topic.ID[:], c.id) {
			err = client.Final(errReplaced)
		}
	}
	return resp, unknown || written, err
}

// describe asks any broker what the topic is.
func (c *caller) describe(ctx context.Context) (resp *protocol.Response, err error) {
	err = c.client.Retry(ctx, func() error {
		resp = new(protocol.Response)
		_, err := client.DoAny(ctx, c.client, c.encode(&protocol.Request{Op: protocol.OpDescribe}), func(reply *wire.PrivateReply) error {
			return decodeReply(reply, resp)
		})
		switch {
		case errors.Is(err, rillog.ErrUnsupportedVersion):
			return errNeedsRillog
		case errors.Is(err, rillog.ErrUnknownTopicOrPartition):
			return client.Final(err)
		case err == nil && resp.Partitions <= 0:
			return protocol.ErrMalformed
		}
		return err
	})
	return resp, err
}

func (c *caller) encode(req *protocol.Request) *wire.Private {
	req.Topic, req.TopicID = c.topic, c.id
	raw := &wire.Private{Kind: wire.KeyTableQuery, Body: protocol.Encode(req, len(req.Topic)+len(req.Key)+len(req.Batch)+32*len(req.Conditions))}
	if req.Op == protocol.OpAppend {
		raw.Kind = wire.KeyTable
	}
	return raw
}

func decodeReply(reply *wire.PrivateReply, resp *protocol.Response) error {
	if err := protocol.Decode(reply.Body, resp); err != nil {
		return client.Unknown(err)
	}
	if resp.NotTable {
		return ErrNotTable
	}
	return reply.Err
}
