package quota

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// viewWith gives the nth entity a produce rate of n, from 1.
func viewWith(level metadata.Level, entities ...entity) *metadata.View {
	shared := &metadata.Shared{Values: map[string][]byte{}}
	for i, e := range entities {
		shared.Values[e.key()] = rates{kafka.ProduceQuota: float64(i + 1)}.encode()
	}
	view := metadata.NewView()
	view.Apply(1, metadata.Delta{Full: true, Shared: shared, Level: level})
	return view
}

type silent struct{ wire.Handler }

func noResponse(context.Context) (kmsg.Response, error) { return nil, nil }

func (silent) Handle(context.Context, wire.Caller, kmsg.Request) rillog.Reply { return noResponse }

func enforcerOf(entities ...entity) *enforcer {
	return Enforce(silent{}, viewWith(metadata.Level2, entities...), secure.Subjects).(*enforcer)
}

func (e *enforcer) accountFor(user, clientID string) account {
	return e.accountOf(e.current().produce, wire.Caller{Canonical: secure.Subjects.Canonical(secure.User(user)), ClientID: clientID})
}

func TestQuotasHaveKafkasPrecedenceAndSharing(t *testing.T) {
	alice, app := named("CN=alice"), named("app")
	order := []entity{{alice, app}, {alice, byDefault}, {user: alice}, {byDefault, app}, {byDefault, byDefault}, {user: byDefault}, {client: app}, {client: byDefault}}
	for i, first := range order {
		e := enforcerOf(order[i:]...)
		assert.InDelta(t, 1, e.accountFor("cn = alice", "app").rate, 0, first)
		assert.Empty(t, e.current().fetch)

		e = enforcerOf(first)
		own := e.accountFor("CN=alice", "app").own
		assert.Equal(t, !first.client.given, own == e.accountFor("CN=alice", "other").own, "shared among client ids: %v", first)
		assert.Equal(t, !first.user.given, own == e.accountFor("CN=bob", "app").own, "shared among users: %v", first)
	}
}

func TestEverNewClientIDsTakeBoundedMemoryAndAreStillThrottled(t *testing.T) {
	e, now := enforcerOf(entity{client: byDefault}), time.Now()
	for i := range maxBuckets {
		require.Zero(t, e.produced.charge(e.accountFor("", fmt.Sprint(i)), 10, now))
	}
	for i := range 100 {
		require.Equal(t, min(maxPause, time.Duration(i)*burst), e.produced.charge(e.accountFor("", fmt.Sprint("more", i)), 10, now))
	}
	assert.Len(t, e.produced.byID, maxBuckets+1)
	assert.Zero(t, e.produced.charge(e.accountFor("", "later"), 10, now.Add(burst)))
	assert.Len(t, e.produced.byID, 2, "those that have refilled are forgotten")
}

func TestARaisedQuotaPaysOffTheDebt(t *testing.T) {
	var s buckets
	now := time.Now()
	assert.Equal(t, maxPause, s.charge(account{rate: 1}, 1e6, now))
	assert.Zero(t, s.charge(account{rate: 1e6}, 1e6, now))
}

func TestBadChangesAreRefusedByName(t *testing.T) {
	type (
		entry = kmsg.AlterClientQuotasRequestEntry
		parts = []kmsg.AlterClientQuotasRequestEntryEntity
		ops   = []kmsg.AlterClientQuotasRequestEntryOp
	)
	user, good := parts{{Type: "user"}}, ops{{Key: kafka.FetchQuota, Value: 1}}
	alter := func(level metadata.Level, e entry) error {
		resp := Admin{View: viewWith(level)}.alter(t.Context(), wire.Caller{}, &kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []entry{e}})
		out := resp.(*kmsg.AlterClientQuotasResponse).Entries[0]
		return errcode.Decode(out.ErrorCode, out.ErrorMessage)
	}
	for want, e := range map[string]entry{
		`not for "ip"`:                          {Entity: parts{{Type: "ip"}}, Ops: good},
		"has user twice":                        {Entity: append(user, user...), Ops: good},
		`"request_percentage" is not supported`: {Entity: user, Ops: ops{{Key: "request_percentage", Value: 0.5}}},
		"whole number":                          {Entity: user, Ops: ops{{Key: kafka.FetchQuota, Value: 1.5}}},
		"given twice":                           {Entity: user, Ops: append(good, good...)},
	} {
		require.ErrorContains(t, alter(metadata.Level2, e), want)
	}
	require.NoError(t, alter(metadata.Level2, entry{Entity: user, Ops: good}))
	require.ErrorIs(t, alter(metadata.Level1, entry{Entity: user, Ops: good}), rillog.ErrUnsupportedVersion)

	many := make([]entity, maxEntities)
	for i := range many {
		many[i].user = named(fmt.Sprint(i))
	}
	full := Admin{View: viewWith(metadata.Level2, many...)}
	_, err := full.edit(nil, good)
	require.ErrorIs(t, err, rillog.ErrPolicyViolation)
	_, err = full.edit(rates{kafka.ProduceQuota: 1}.encode(), good)
	require.NoError(t, err)
}

func BenchmarkEnforce(b *testing.B) {
	req := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("x")}}}}}
	from := wire.Caller{Host: "::1", ClientID: "app", Throttle: new(wire.Throttle)}
	for name, e := range map[string]*enforcer{"no quotas": enforcerOf(), "another's quota": enforcerOf(entity{client: named("other")}), "its own": enforcerOf(entity{client: byDefault})} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = e.Handle(b.Context(), from, req)(b.Context())
			}
		})
	}
}
