package broker

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
)

// startAdmin serves the requests that describe and change the cluster.
func (s *services) startAdmin() {
	var caller controller.Caller = s.member
	if s.cfg.DisableTopicDeletion {
		caller = withoutDeletion{caller}
	}
	s.route(api.Admin{
		BrokerID: s.self.ID, View: s.view, Controller: caller, AutoCreateTopics: !s.cfg.DisableAutoCreate,
		TopicDefaults: s.cfg.TopicDefaults, BrokerSettings: s.cfg.describe(s.node(), s.protection.SecurityPolicy), BrokerDefaults: describeDefaults(),
	}.Routes()...)
}

// withoutDeletion refuses deletions that this broker is asked for, whatever the active controller allows.
type withoutDeletion struct{ controller.Caller }

func (w withoutDeletion) Call(ctx context.Context, req controller.Request) error {
	if req.Name() == controller.OpDeleteTopic.Name() {
		return fmt.Errorf("%w by delete.topic.enable", rillog.ErrTopicDeletionDisabled)
	}
	return w.Caller.Call(ctx, req)
}
