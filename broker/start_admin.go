package broker

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller/metadata"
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

type withoutDeletion struct{ metadata.Authority }

func (withoutDeletion) DeleteTopic(_ context.Context, ref metadata.TopicRef) (metadata.TopicRef, error) {
	return ref, fmt.Errorf("%w by delete.topic.enable", rillog.ErrTopicDeletionDisabled)
}
