package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table/protocol"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// propagationPatience is how long a change to a topic may be unknown to a broker.
const propagationPatience = 15 * time.Second

// keepRecords keeps a broker's defaults, present or future, from removing a table's records.
func keepRecords() map[string]string {
	return map[string]string{"retention.ms": "-1", "retention.bytes": "-1"}
}

func (cfg Config) topic(name string) admin.Topic {
	settings := keepRecords()
	// An unclean election would give out versions a second time.
	maps.Copy(settings, map[string]string{"cleanup.policy": "delete", "unclean.leader.election.enable": "false"})
	if cfg.LatestOnly {
		// The open segment is never compacted, and each that is must be indexed again.
		maps.Copy(settings, map[string]string{"cleanup.policy": "compact", "segment.bytes": "67108864"})
	}
	maps.Copy(settings, cfg.Settings)
	settings[kafka.TableSetting] = kafka.TableOn
	return admin.Topic{Name: name, Partitions: cfg.Partitions, ReplicationFactor: cfg.ReplicationFactor, Settings: settings}
}

// prepare makes the topic a table, and counts its partitions. It may run in many processes at once, and finishes what a crash left half done.
func (c *caller) prepare(ctx context.Context, conn rillog.Conn, cfg Config) (int32, error) {
	if cfg.Partitions < 0 || cfg.ReplicationFactor < 0 {
		return 0, fmt.Errorf("%w: Partitions and ReplicationFactor cannot be negative", rillog.ErrInvalidConfig)
	}
	if err := kafka.CheckTopicName(c.topic); err != nil {
		return 0, err
	}
	topics := admin.New(conn)
	d, err := c.describe(ctx)
	if errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
		err = c.awaitPropagation(ctx, func() error {
			if err := topics.CreateTopic(ctx, cfg.topic(c.topic)); err != nil && !errcode.IsAny(err, rillog.ErrTopicExists, rillog.ErrOutcomeUnknown) {
				return err
			}
			d, err = c.describe(ctx)
			return err
		})
	}
	if err == nil {
		err = c.awaitTopic(ctx)
	}
	switch {
	case err != nil:
		return 0, err
	case d.Setting == kafka.TableOn:
		return d.Partitions, nil
	}
	partitions, err := c.convert(ctx, topics, d)
	if err != nil {
		return 0, fmt.Errorf("convert the topic: %w", err)
	}
	conn.Dialer().Logger().Info("converted a topic to a table", "topic", c.topic)
	return partitions, nil
}

// awaitTopic gets the topic into the client's cache, after which no broker that lags can make it seem missing.
func (c *caller) awaitTopic(ctx context.Context) error {
	return c.awaitPropagation(ctx, func() error {
		topic, err := c.client.Topic(ctx, c.topic)
		if err == nil && c.id == nil {
			c.id = topic.ID[:]
		}
		return err
	})
}

var errNotYetSet = fmt.Errorf("%w: a broker does not have the topic's %s", rillog.ErrTimeout, kafka.TableSetting)

// awaitPropagation repeats try while a broker has not heard of the topic, or of its setting.
func (c *caller) awaitPropagation(ctx context.Context, try func() error) error {
	for began, rounds := time.Now(), 1; ; rounds++ {
		err := try()
		if !errcode.IsAny(err, rillog.ErrUnknownTopicOrPartition, errNotYetSet) || time.Since(began) > propagationPatience {
			return err
		}
		c.client.Rotate()
		if err := c.client.Sleep(ctx, client.Poll(rounds)); err != nil {
			return err
		}
	}
}

var errRefusesConversion = fmt.Errorf("%w: it has %s=%s; remove that setting to convert it", ErrNotTable, kafka.TableSetting, kafka.TableOff)

// convert first checks the keys without a change, so that a topic that is unfit is not disturbed.
// Then it has the leaders refuse new records that are out of place, and checks those that came in between.
func (c *caller) convert(ctx context.Context, topics *admin.Client, d *protocol.Response) (int32, error) {
	if d.Setting == kafka.TableOff {
		return 0, errRefusesConversion
	}
	checked := make([]int64, d.Partitions)
	if d.Setting == "" {
		if isTable, err := c.checkKeys(ctx, checked, false); err != nil || isTable {
			if isTable { // the broker that described it lags
				d, err = c.awaitSetting(ctx)
			}
			return d.Partitions, err
		}
		// This leaves alone a value that another process has set meanwhile.
		if err := topics.EnsureTopic(ctx, admin.Topic{Name: c.topic, Settings: map[string]string{kafka.TableSetting: kafka.TableConverting}}); err != nil {
			return 0, err
		}
		var err error
		if d, err = c.awaitSetting(ctx); err != nil {
			return 0, err
		}
		if int(d.Partitions) != len(checked) { // only now is their number fixed
			checked = make([]int64, d.Partitions)
		}
	}
	isTable, err := c.checkKeys(ctx, checked, true)
	if errors.Is(err, rillog.ErrInvalidRecord) {
		err = errors.Join(err, topics.ReconfigureTopic(ctx, c.topic, nil, kafka.TableSetting))
	} else if err != nil {
		err = fmt.Errorf("%w; the topic refuses what a table would, until Open is called again or its %s is removed", err, kafka.TableSetting)
	}
	if err != nil || isTable {
		return d.Partitions, err
	}
	if err := topics.EnsureTopic(ctx, admin.Topic{Name: c.topic, Settings: keepRecords()}); err != nil {
		return 0, err
	}
	return d.Partitions, topics.ReconfigureTopic(ctx, c.topic, map[string]string{kafka.TableSetting: kafka.TableOn})
}

// awaitSetting describes a topic that is known to be a table, or to be becoming one.
func (c *caller) awaitSetting(ctx context.Context) (d *protocol.Response, _ error) {
	err := c.awaitPropagation(ctx, func() (err error) {
		switch d, err = c.describe(ctx); {
		case err == nil && d.Setting == "":
			return errNotYetSet
		case err == nil && d.Setting == kafka.TableOff:
			return errRefusesConversion
		}
		return err
	})
	return d, err
}

// checkKeys moves each partition's offset in checked to its end, unless it finds that the topic is a table already.
// With final, that is the end after its leader began to refuse, and open transactions are waited for.
func (c *caller) checkKeys(ctx context.Context, checked []int64, final bool) (isTable bool, _ error) {
	for partition := range checked {
		req := &protocol.Request{Op: protocol.OpCheck, Partition: int32(partition), Partitions: int32(len(checked)), From: checked[partition]}
		for goal, stalls := int64(math.MaxInt64), 0; req.From < goal; {
			var resp *protocol.Response
			if err := c.awaitPropagation(ctx, func() (err error) {
				if resp, err = c.query(ctx, req); err == nil && final && resp.Setting == "" {
					return errNotYetSet
				}
				return err
			}); err != nil || resp.Setting == kafka.TableOn {
				return err == nil, err
			}
			stalled := resp.Offset == req.From
			if goal, req.From = min(goal, resp.End), resp.Offset; !stalled || req.From >= goal {
				stalls = 0
				continue
			}
			if stalls++; !final {
				break
			}
			if err := c.client.Sleep(ctx, client.Poll(stalls)); err != nil {
				return false, fmt.Errorf("%w, while waiting for offset %d of partition %d to be committed, or its transaction to end", err, req.From, partition)
			}
		}
		checked[partition] = req.From
	}
	return false, nil
}
