package quota

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// Enforce counts the record batches, and the appends and reads of tables, that pass through inner. No request is refused or
// delayed: a client over its quota is told to pause, and its connection is not read meanwhile.
func Enforce(inner wire.Handler, view *metadata.View, naming secure.Naming) wire.Handler {
	e := &enforcer{Handler: inner, view: view, naming: naming, seed: maphash.MakeSeed()}
	e.index.Store(newIndex(nil, naming))
	return e
}

type enforcer struct {
	wire.Handler
	view   *metadata.View
	naming secure.Naming
	index  atomic.Pointer[index]
	seed   maphash.Seed

	produced, fetched buckets
}

func (e *enforcer) Handle(ctx context.Context, from wire.Caller, req kmsg.Request) rillog.Reply {
	// Without principals every client counts as a peer, and quotas by client id still apply.
	if from.Host == "" || from.Throttle == nil || from.Peer && from.Principal != secure.Anonymous {
		return e.Handler.Handle(ctx, from, req)
	}
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		if a := e.accountOf(e.current().produce, from); a.rate > 0 {
			return e.produce(ctx, from, req, a)
		}
	case *kmsg.FetchRequest:
		if a := e.accountOf(e.current().fetch, from); a.rate > 0 {
			return e.fetch(ctx, from, req, a)
		}
	case *wire.Private:
		if req.Kind == wire.KeyTable {
			if a := e.accountOf(e.current().produce, from); a.rate > 0 {
				charge(&e.produced, a, len(req.Body), from.Throttle)
			}
		} else if a := e.accountOf(e.current().fetch, from); a.rate > 0 && req.Kind == wire.KeyTableQuery {
			return e.readTable(ctx, from, req, a)
		}
	}
	return e.Handler.Handle(ctx, from, req)
}

func (e *enforcer) current() *index {
	x := e.index.Load()
	if shared := e.view.Image().Shared; x.of != shared {
		x = newIndex(shared, e.naming)
		e.index.Store(x)
	}
	return x
}

// accountOf has no rate for a client without a quota. A default gives each user or client id its own bucket.
func (e *enforcer) accountOf(l limits, from wire.Caller) account {
	if len(l) == 0 {
		return account{}
	}
	user := userOf(cmp.Or(from.Canonical, secure.Anonymous))
	quota, rate := l.find(user, from.ClientID)
	var sharers entity
	if quota.user.given {
		sharers.user = named(user)
	}
	if quota.client.given {
		sharers.client = named(from.ClientID)
	}
	return account{own: maphash.Comparable(e.seed, sharers), shared: maphash.Comparable(e.seed, quota), rate: rate}
}

func (e *enforcer) produce(ctx context.Context, from wire.Caller, req *kmsg.ProduceRequest, a account) rillog.Reply {
	bytes := 0
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			bytes += len(req.Topics[i].Partitions[j].Records)
		}
	}
	throttle := from.Throttle
	charge(&e.produced, a, bytes, throttle)
	reply := e.Handler.Handle(ctx, from, req)
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := reply(ctx)
		if produced, ok := resp.(*kmsg.ProduceResponse); ok {
			produced.ThrottleMillis = millisLeft(throttle)
		}
		return resp, err
	}
}

// fetch takes at most a second's worth, or one batch, so that pauses are short.
func (e *enforcer) fetch(ctx context.Context, from wire.Caller, req *kmsg.FetchRequest, a account) rillog.Reply {
	req.MaxBytes = min(req.MaxBytes, int32(min(a.rate, math.MaxInt32)))
	req.MinBytes = min(req.MinBytes, req.MaxBytes)
	reply, throttle := e.Handler.Handle(ctx, from, req), from.Throttle
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := reply(ctx)
		if fetched, ok := resp.(*kmsg.FetchResponse); ok {
			bytes := 0
			for i := range fetched.Topics {
				for j := range fetched.Topics[i].Partitions {
					bytes += len(fetched.Topics[i].Partitions[j].RecordBatches)
				}
			}
			charge(&e.fetched, a, bytes, throttle)
			fetched.ThrottleMillis = millisLeft(throttle)
		}
		return resp, err
	}
}

func (e *enforcer) readTable(ctx context.Context, from wire.Caller, req *wire.Private, a account) rillog.Reply {
	reply, throttle := e.Handler.Handle(ctx, from, req), from.Throttle
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := reply(ctx)
		if read, ok := resp.(*wire.PrivateReply); ok {
			charge(&e.fetched, a, len(read.Body), throttle)
		}
		return resp, err
	}
}

func charge(s *buckets, a account, bytes int, throttle *wire.Throttle) {
	if bytes == 0 {
		return
	}
	now := time.Now()
	if pause := s.charge(a, bytes, now); pause > 0 {
		throttle.Extend(now.Add(pause))
	}
}

func millisLeft(throttle *wire.Throttle) int32 {
	return int32(max(0, time.Until(throttle.Until()).Milliseconds()))
}
