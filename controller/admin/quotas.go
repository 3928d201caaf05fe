package admin

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// DefaultEntity, as a Quota's User or ClientID, stands for each one that has no quota of its own.
const DefaultEntity = "<default>"

// Quota limits what a user, a client id or the pair of them may send to and read from each broker.
type Quota struct {
	// User is a principal's name, without "User:". Either it or ClientID may be empty.
	User, ClientID string
	// ProduceRate (producer_byte_rate) and FetchRate (consumer_byte_rate) are bytes per second. Zero sets none.
	ProduceRate, FetchRate int64
}

// SetQuota replaces both rates of a user or client id. With both zero it removes the quota.
func (c *Client) SetQuota(ctx context.Context, q Quota) error {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: []kmsg.AlterClientQuotasRequestEntryOp{
		{Key: kafka.ProduceQuota, Value: float64(q.ProduceRate), Remove: q.ProduceRate == 0},
		{Key: kafka.FetchQuota, Value: float64(q.FetchRate), Remove: q.FetchRate == 0},
	}}
	for _, part := range []kmsg.AlterClientQuotasRequestEntryEntity{{Type: kafka.UserEntity, Name: &q.User}, {Type: kafka.ClientEntity, Name: &q.ClientID}} {
		switch *part.Name {
		case "":
			continue
		case DefaultEntity:
			part.Name = nil
		}
		entry.Entity = append(entry.Entity, part)
	}
	req := &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
	return c.do(ctx, fmt.Sprintf("set the quota of user %q and client id %q", q.User, q.ClientID), func(ctx context.Context, s *session) error {
		err := changeIdempotent(ctx, s, client.Any(), req, func(resp *kmsg.AlterClientQuotasResponse) error {
			return only(resp.Entries, func(e kmsg.AlterClientQuotasResponseEntry) error { return errcode.Decode(e.ErrorCode, e.ErrorMessage) })
		})
		if err == nil {
			s.awaitVisible(ctx, func(ctx context.Context) bool {
				quotas, err := s.listQuotas(ctx)
				stored := Quota{User: q.User, ClientID: q.ClientID}
				if i, ok := slices.BinarySearchFunc(quotas, q, compareQuotas); ok {
					stored = quotas[i]
				}
				return err != nil || float64(stored.ProduceRate) == float64(q.ProduceRate) && float64(stored.FetchRate) == float64(q.FetchRate)
			})
		}
		return err
	})
}

// ListQuotas lists those on bytes per second, sorted by user and then by client id.
func (c *Client) ListQuotas(ctx context.Context) ([]Quota, error) {
	return get(ctx, c, "list quotas", func(ctx context.Context, s *session) ([]Quota, error) { return s.listQuotas(ctx) })
}

func (s *session) listQuotas(ctx context.Context) (found []Quota, err error) {
	err = query(ctx, s, client.Any(), kmsg.NewPtrDescribeClientQuotasRequest(), func(resp *kmsg.DescribeClientQuotasResponse) error {
		found = nil
		for _, e := range resp.Entries {
			if q := quotaIn(e); q.ProduceRate > 0 || q.FetchRate > 0 {
				found = append(found, q)
			}
		}
		return errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
	})
	slices.SortFunc(found, compareQuotas)
	return found, err
}

func compareQuotas(a, b Quota) int {
	return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.ClientID, b.ClientID))
}

func quotaIn(e kmsg.DescribeClientQuotasResponseEntry) (q Quota) {
	for _, part := range e.Entity {
		switch name := *cmp.Or(part.Name, new(DefaultEntity)); part.Type {
		case kafka.UserEntity:
			q.User = name
		case kafka.ClientEntity:
			q.ClientID = name
		}
	}
	for _, v := range e.Values {
		rate := int64(math.MaxInt64) // which a float64 rounds up
		if v.Value < math.MaxInt64 {
			rate = int64(v.Value)
		}
		switch v.Key {
		case kafka.ProduceQuota:
			q.ProduceRate = rate
		case kafka.FetchQuota:
			q.FetchRate = rate
		}
	}
	return q
}
