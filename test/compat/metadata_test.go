package compat_test

import (
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/client"
)

// This file has the metadata that is new in v2: tokens, quotas and fallbacks.

// tokenFacts is what the broker chose for a token. The times are in Unix milliseconds.
type tokenFacts struct {
	ID, HMAC        string
	Issued, Expires int64
}

const tokenLifetime = 3 * time.Hour

func (s *deployment) token() admin.Token {
	t := s.generatedIDs.Token
	return admin.Token{
		ID: t.ID, HMAC: rillog.Secret(t.HMAC), Owner: "User:alice", Requester: "User:broker", Renewers: []string{"User:bob"},
		Issued: time.UnixMilli(t.Issued), Expires: time.UnixMilli(t.Expires), MaxExpires: time.UnixMilli(t.Issued).Add(tokenLifetime),
	}
}

// fillTokens leaves one that was renewed, and nothing of another.
func (s *deployment) fillTokens() {
	ctx, requester := s.Context(), admin.New(s.dial(brokerLogin))
	removed, err := requester.CreateToken(ctx, admin.NewToken{})
	require.NoError(s, err)
	require.NoError(s, requester.ExpireToken(ctx, removed.HMAC, 0))
	t, err := requester.CreateToken(ctx, admin.NewToken{Owner: "User:alice", Renewers: []string{"User:bob"}, MaxLifetime: tokenLifetime})
	require.NoError(s, err)
	s.generatedIDs.Token = tokenFacts{ID: t.ID, HMAC: string(t.HMAC), Issued: t.Issued.UnixMilli()}
	s.renewToken()
}

func (s *deployment) renewToken() {
	expires, err := s.admin.RenewToken(s.Context(), s.token().HMAC, time.Hour)
	require.NoError(s, err)
	require.WithinDuration(s, time.Now().Add(time.Hour), expires, time.Second)
	s.generatedIDs.Token.Expires = expires.UnixMilli()
}

func (s *deployment) checkToken() {
	listed, err := s.admin.ListTokens(s.Context())
	require.NoError(s, err)
	require.Equal(s, []admin.Token{s.token()}, listed)

	conn := s.dial(s.token().Login(rillog.ScramSHA256))
	s.requireAlicesRights(conn)
	s.requireThrottled(conn)
}

var quotas = []admin.Quota{
	{ClientID: "bulk/loader", ProduceRate: 5 << 20},
	{User: admin.DefaultEntity, ClientID: "reports", ProduceRate: 1 << 20, FetchRate: 4 << 20},
	{User: "alice", ClientID: "slow", FetchRate: 1},
}

func (s *deployment) fillQuotas() {
	for _, q := range quotas {
		require.NoError(s, s.admin.SetQuota(s.Context(), q))
	}
}

func (s *deployment) checkQuotas() {
	listed, err := s.admin.ListQuotas(s.Context())
	require.NoError(s, err)
	require.ElementsMatch(s, quotas, listed)
}

func (s *deployment) requireThrottled(alice rillog.Conn) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.PartitionMaxBytes = 1, 1
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: "events", TopicID: s.topicID("events"), Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	resp := callAs(s, alice, "slow", client.Leader("events", 1), req, func(r *kmsg.FetchResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	require.Positive(s, resp.ThrottleMillis)
}

// writersDefaults are given only to the brokers that write a set. They hold compaction back, so the topics keep them.
var writersDefaults = map[string]string{"delete.retention.ms": "172800000"}

func (s *deployment) checkFallback() {
	settings, err := s.admin.TopicSettings(s.Context(), "latest")
	require.NoError(s, err)
	require.Subset(s, settingsFrom(admin.SourceStatic, settings), writersDefaults)
}
