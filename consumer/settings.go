package consumer

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/rillog/rillog/internal/conf"
)

// Set changes a field by its Kafka name, with the value spelled as in a properties file.
func (c *Config) Set(name, value string) error { return c.settings().Set("consumer", name, value) }

func (c *Config) settings() conf.Table {
	millis := func(field *time.Duration) conf.Value { return conf.Duration(field, time.Millisecond, 1, math.MaxInt32) }
	return conf.Table{
		"client.id":                     conf.String(&c.ClientID),
		"client.rack":                   conf.String(&c.Rack),
		"group.id":                      conf.String(&c.Group),
		"group.instance.id":             conf.String(&c.InstanceID),
		"group.protocol":                conf.OneOf(&c.Protocol, map[string]Protocol{"classic": ClassicProtocol, "consumer": ConsumerProtocol}),
		"group.remote.assignor":         conf.Func(c.parseRemoteAssignor),
		"partition.assignment.strategy": conf.Func(c.parseAssignors),
		"enable.auto.commit":            conf.OneOf(&c.Commit, map[string]CommitMode{"true": CommitAuto, "false": CommitManual}),
		"isolation.level":               conf.OneOf(&c.ReadUncommitted, map[string]bool{"read_committed": false, "read_uncommitted": true}),
		"auto.offset.reset": conf.OneOf(&c.OutOfRange, map[string]Reset{"earliest": ResetEarliest, "latest": ResetLatest}).Then(func() {
			if c.Start = Earliest(); c.OutOfRange == ResetLatest {
				c.Start = Latest()
			}
		}),

		"max.poll.records":          conf.Count(&c.MaxPollRecords),
		"fetch.max.bytes":           conf.Count(&c.FetchMaxBytes),
		"max.partition.fetch.bytes": conf.Count(&c.PartitionMaxBytes),
		"fetch.min.bytes":           conf.Count(&c.FetchMinBytes),

		"auto.commit.interval.ms": millis(&c.AutoCommitInterval),
		"session.timeout.ms":      millis(&c.SessionTimeout),
		"heartbeat.interval.ms":   millis(&c.HeartbeatInterval),
		"max.poll.interval.ms":    millis(&c.MaxPollInterval),
		"fetch.max.wait.ms":       millis(&c.FetchMaxWait),
		"metadata.max.age.ms":     millis(&c.MetadataMaxAge),
	}
}

// parseAssignors takes the protocol's names, and those of Java's classes.
func (c *Config) parseAssignors(list string) error {
	known := map[string]Assignor{"range": Range, "roundrobin": RoundRobin, "cooperative-sticky": CooperativeSticky, "cooperativesticky": CooperativeSticky}
	var assignors []Assignor
	for name := range strings.SplitSeq(list, ",") {
		assignor, ok := known[conf.ClassName(name, "Assignor")]
		if !ok {
			return errors.New("may list only range, roundrobin and cooperative-sticky")
		}
		assignors = append(assignors, assignor)
	}
	c.Assignors = assignors
	return nil
}

func (c *Config) parseRemoteAssignor(name string) error {
	assignor := Assignor(strings.TrimSpace(name))
	if assignor != Uniform && assignor != Range {
		return errors.New("must be uniform or range")
	}
	c.Assignors = []Assignor{assignor}
	return nil
}
