package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rillog/rillog/consumer/internal/member"
	"github.com/rillog/rillog/internal/errcode"
)

func (c *Consumer) membership() member.Config {
	cfg := member.Config{
		Group: c.cfg.Group, InstanceID: c.cfg.InstanceID, Topics: c.cfg.Topics,
		SessionTimeout: c.cfg.SessionTimeout, HeartbeatInterval: c.cfg.HeartbeatInterval,
		MaxPollInterval: c.cfg.MaxPollInterval, MetadataMaxAge: c.cfg.MetadataMaxAge, Logger: c.cfg.Logger,
		ConsumerProtocol: c.cfg.Protocol == ConsumerProtocol,
		Latest:           c.cfg.Start == Latest(), Committed: c.committed,
		Assigned: func(keys []TopicPartition) error { return c.call("OnAssign", c.cfg.OnAssign, keys) },
		Lost:     func(keys []TopicPartition) error { return c.call("OnLost", c.cfg.OnLost, keys) },
		Revoked: func(keys []TopicPartition) error {
			if c.cfg.Commit == CommitDone {
				c.awaitDone(keys)
			}
			c.noteCommit(c.commitOnLeaving(c.lifetime))
			err := c.call("OnRevoke", c.cfg.OnRevoke, keys)
			c.noteCommit(c.commitAfterRevoke())
			return err
		},
	}
	if c.cfg.joins() {
		for _, a := range c.cfg.Assignors {
			cfg.Strategies = append(cfg.Strategies, string(a))
		}
	}
	return cfg
}

func (c *Consumer) call(name string, callback Callback, keys []TopicPartition) error {
	if callback == nil || len(keys) == 0 {
		return nil
	}
	if err := callback(context.WithValue(c.lifetime, callbackKey{}, c), slices.Clone(keys)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (c *Consumer) revokeAll() error {
	keys, lost := c.member.Owned()
	if lost {
		return c.call("OnLost", c.cfg.OnLost, keys)
	}
	return errors.Join(c.call("OnRevoke", c.cfg.OnRevoke, keys), c.commitAfterRevoke())
}

// assignChosen starts Config.Partitions, from the group's offsets if there is a group.
func (c *Consumer) assignChosen(ctx context.Context) {
	keys := c.cfg.Partitions
	for failures := 1; ; failures++ {
		var err error
		if c.member != nil {
			err = c.member.Resume(ctx, keys)
		} else if err = c.fetcher.Refresh(ctx); err == nil {
			c.fetcher.Assign(keys, nil, nil)
		}
		if err == nil || c.client.Pause(ctx, failures) != nil {
			return
		}
		if errcode.Retriable(err) {
			c.cfg.Logger.Warn("consumer cannot find where to start, and will retry", "error", err)
		} else {
			c.fetcher.Report(err)
		}
	}
}
