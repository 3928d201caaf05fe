package broker

import (
	"cmp"
	"strings"

	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/replica"
)

// Fetching governs how consumers' fetches are served.
type Fetching struct {
	// Sessions is how many consumers may have a fetch session, in which a fetch costs only what
	// has changed (max.incremental.fetch.session.cache.slots). Zero means 1,000.
	Sessions int
	// DisableSessions grants none (max.incremental.fetch.session.cache.slots=0).
	DisableSessions bool
	// LeaderOnly keeps a consumer that names its rack from reading a follower
	// there (replica.selector.class=LeaderSelector).
	LeaderOnly bool
}

func (f *Fetching) sessionSlots() conf.Value {
	v := conf.Count(&f.Sessions).Then(func() { f.DisableSessions = false }).Or("0", func() { f.DisableSessions = true })
	count := v.Format
	v.Format = func() string {
		if f.DisableSessions {
			return "0"
		}
		return count()
	}
	return v
}

// selector takes the names of Kafka's two classes, with or without their package.
func (f *Fetching) selector() conf.Value {
	v := conf.OneOf(&f.LeaderOnly, map[string]bool{"LeaderSelector": true, "RackAwareReplicaSelector": false})
	parse := v.Parse
	v.Parse = func(text string) error { return parse(strings.TrimPrefix(text, "org.apache.kafka.common.replica.")) }
	return v
}

// startData serves the requests that read and write partitions.
func (s *services) startData(transactions api.TxnCoordinators) api.Data {
	f := s.cfg.Fetching
	slots := cmp.Or(f.Sessions, replica.DefaultFetchSessions)
	if f.DisableSessions {
		slots = 0
	}
	sessions := replica.NewFetchSessions(s.replicas, slots)
	s.onClose(sessions.Close)
	data := api.Data{Replicas: s.replicas, Sessions: sessions, View: s.view, LeaderOnly: f.LeaderOnly, Transactions: transactions}
	s.route(data.Routes()...)
	s.route(api.Tables{Data: data}.Routes()...)
	return data
}
