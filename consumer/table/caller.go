package table

import (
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

// caller sends a table's requests.
type caller struct {
	client *client.Client
	topic  string
}

func newCaller(conn rillog.Conn, topic string) *caller {
	return &caller{client: client.New(conn.Dialer(), client.Options{ClientID: "rillog-table", RetryTimeout: forEver}), topic: topic}
}

// query repeats a request that changes nothing until its partition's leader answers.
func (c *caller) query(ctx context.Context, req *protocol.Request) (resp *protocol.Response, err error) {
	err = c.client.Retry(ctx, func() error {
		resp, _, err = c.attempt(ctx, req)
		return err
	})
	return resp, err
}

// attempt also reports a failure after which the request may have taken effect.
func (c *caller) attempt(ctx context.Context, req *protocol.Request) (resp *protocol.Response, unknown bool, err error) {
	resp, written := new(protocol.Response), false
	_, unknown, err = client.Attempt(ctx, c.client, client.Leader(c.topic, req.Partition), c.encode(req), 0, func(reply *wire.PrivateReply) error {
		err := decodeReply(reply, resp)
		if written = errors.Is(err, rillog.ErrOutcomeUnknown); written {
			// It is the cause that says whether to try again, and where.
			return fmt.Errorf("%w, after the write", rillog.ErrorForCode(errcode.Of(err)))
		}
		return err
	})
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
	req.Topic = c.topic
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
