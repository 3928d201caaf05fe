package quota

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

const (
	maxEntities  = 10_000
	maxNameBytes = 1024
	// ipEntity is Kafka's third type of entity. None has a quota here.
	ipEntity = "ip"
)

// Admin serves the requests that describe and change quotas.
type Admin struct {
	View       *metadata.View
	Controller controller.Caller
}

// Routes lists the requests that it serves.
func (a Admin) Routes() []api.Route { return []api.Route{api.Direct(a.describe), api.Direct(a.alter)} }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", rillog.ErrInvalidRequest, fmt.Sprintf(format, args...))
}

// partOf is nil for a type that is neither a user nor a client id.
func (e *entity) partOf(entityType string) *part {
	switch entityType {
	case kafka.UserEntity:
		return &e.user
	case kafka.ClientEntity:
		return &e.client
	}
	return nil
}

func entityOf(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e entity, err error) {
	for _, given := range parts {
		switch p := e.partOf(given.Type); {
		case p == nil:
			return e, invalid("quotas are set for a user or a client-id, not for %.50q", given.Type)
		case p.given:
			return e, invalid("the entity has %s twice", given.Type)
		case given.Name == nil:
			*p = byDefault
		case *given.Name == "" || len(*given.Name) > maxNameBytes || !utf8.ValidString(*given.Name):
			return e, invalid("the name of a %s must be UTF-8 of 1 to %d bytes", given.Type, maxNameBytes)
		default:
			*p = named(*given.Name)
		}
	}
	if len(parts) == 0 {
		return e, invalid("the entity has neither a user nor a client-id")
	}
	return e, nil
}

func checkName(name string) error {
	if name != kafka.ProduceQuota && name != kafka.FetchQuota {
		return invalid("the quotas are %s and %s, and %.50q is not supported", kafka.ProduceQuota, kafka.FetchQuota, name)
	}
	return nil
}

func checkRate(name string, rate float64) error {
	if rate < 1 || rate > math.MaxInt64 || rate != math.Trunc(rate) {
		return cmp.Or(checkName(name), invalid("%s is %v, but must be a whole number above 0", name, rate))
	}
	return checkName(name)
}

func checkOps(ops []kmsg.AlterClientQuotasRequestEntryOp) error {
	seen := map[string]bool{}
	for _, op := range ops {
		err := checkName(op.Key)
		if !op.Remove {
			err = checkRate(op.Key, op.Value)
		}
		if err != nil {
			return err
		}
		if seen[op.Key] {
			return invalid("%s is given twice", op.Key)
		}
		seen[op.Key] = true
	}
	return nil
}

// alter makes all of one entity's changes, or none.
func (a Admin) alter(ctx context.Context, _ wire.Caller, req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.ControllerWait)
	defer cancel()
	resp, seen := &kmsg.AlterClientQuotasResponse{Version: req.Version}, map[entity]bool{}
	for _, entry := range req.Entries {
		e, err := entityOf(entry.Entity)
		if err == nil && seen[e] {
			err = invalid("the entity is given twice")
		}
		err = cmp.Or(err, checkOps(entry.Ops), a.View.Image().Level.Require(metadata.Level2, "a quota"))
		if seen[e] = true; err == nil && !req.ValidateOnly {
			err = api.UpdateShared(ctx, a.View, a.Controller, e.key(), func(old []byte) ([]byte, error) { return a.edit(old, entry.Ops) })
		}
		resp.Entries = append(resp.Entries, AnswerTo(entry, err))
	}
	return resp
}

func (a Admin) edit(old []byte, ops []kmsg.AlterClientQuotasRequestEntryOp) ([]byte, error) {
	r := decodeRates(old)
	for _, op := range ops {
		if r[op.Key] = op.Value; op.Remove {
			delete(r, op.Key)
		}
	}
	if len(old) == 0 && len(r) > 0 && a.View.Image().Shared.Count(metadata.QuotaPrefix) >= maxEntities {
		return nil, fmt.Errorf("%w: %d users and client ids have quotas, which is the limit; use a default", rillog.ErrPolicyViolation, maxEntities)
	}
	return r.encode(), nil
}

// AnswerTo is the part of a response that gives one entry's outcome.
func AnswerTo(entry kmsg.AlterClientQuotasRequestEntry, err error) (out kmsg.AlterClientQuotasResponseEntry) {
	for _, p := range entry.Entity {
		out.Entity = append(out.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: p.Type, Name: p.Name})
	}
	out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
	return out
}

func (a Admin) describe(_ context.Context, _ wire.Caller, req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	resp := &kmsg.DescribeClientQuotasResponse{Version: req.Version}
	if resp.ErrorCode, resp.ErrorMessage = errcode.Encode(checkFilter(req.Components)); resp.ErrorCode != 0 {
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // null is for an error
	all := storedIn(a.View.Image().Shared)
	keys := map[string]entity{}
	for e := range all {
		if e.matches(req) {
			keys[e.key()] = e
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		resp.Entries = append(resp.Entries, describeEntry(keys[key], all[keys[key]]))
	}
	return resp
}

func checkFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, c := range components {
		switch {
		case new(entity).partOf(c.EntityType) == nil && c.EntityType != ipEntity:
			return fmt.Errorf("%w: there are no entities of the type %.50q", rillog.ErrUnsupportedVersion, c.EntityType)
		case seen[c.EntityType]:
			return invalid("the filter has %s twice", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny || (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return invalid("the filter for %s must have a name, or else match the default or any", c.EntityType)
		}
		seen[c.EntityType] = true
	}
	return nil
}

func (e entity) matches(filter *kmsg.DescribeClientQuotasRequest) bool {
	for _, c := range filter.Components {
		p := e.partOf(c.EntityType)
		if p == nil || !p.given || c.MatchType == kmsg.QuotasMatchTypeDefault && !p.isDefault || c.Match != nil && *p != named(*c.Match) {
			return false
		}
		*p = part{}
	}
	return !filter.Strict || e == entity{}
}

func describeEntry(e entity, r rates) (out kmsg.DescribeClientQuotasResponseEntry) {
	for _, entityType := range []string{kafka.UserEntity, kafka.ClientEntity} {
		if p := e.partOf(entityType); p.isDefault {
			out.Entity = append(out.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		} else if p.given {
			out.Entity = append(out.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &p.name})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		out.Values = append(out.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: name, Value: r[name]})
	}
	return out
}
