package broker

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
)

// startAdmin serves the requests that describe and change the cluster.
func (a *assembly) startAdmin() {
	authority := a.authority
	if a.cfg.DisableTopicDeletion {
		authority = withoutDeletion{authority}
	}
	a.serve(api.Admin{
		BrokerID: a.self.ID, View: a.view, Controller: authority, AutoCreateTopics: !a.cfg.DisableAutoCreate,
		TopicDefaults: a.cfg.TopicDefaults, BrokerSettings: a.cfg.describe(a.self, a.broker.protection.SecurityPolicy), BrokerDefaults: describeDefaults(),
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
