package controller

import (
	"bytes"
	"fmt"
	"maps"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/partition/topicconfig"
)

func (c *cluster) shared() *metadata.Shared {
	if c.sharedCopy == nil {
		c.sharedCopy = &metadata.Shared{Values: maps.Clone(c.sharedValues)}
	}
	return c.sharedCopy
}

// clusterDefaults picks from the cluster's settings those that are defaults for topics.
func clusterDefaults(value []byte) (map[string]string, error) {
	defaults := map[string]string{}
	if len(value) == 0 {
		return defaults, nil
	}
	v, err := metadata.Decode[metadata.Settings](value)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", rillog.ErrInvalidConfig, err.Error())
	}
	for _, name := range []string{"min.insync.replicas", "unclean.leader.election.enable"} {
		if value, set := v.Config[name]; set {
			defaults[name] = value
		}
	}
	_, err = topicconfig.Parse(defaults)
	return defaults, err
}

func checkShared(key string, value []byte) error {
	if !metadata.IsShared(key) {
		return fmt.Errorf("%w: key %q is not a shared one", rillog.ErrInvalidRequest, key)
	}
	if !strings.HasPrefix(key, metadata.BrokerSettingsPrefix) {
		return nil
	}
	_, err := clusterDefaults(value)
	return err
}

// OpWriteShared is atomic. It fails with ErrInvalidUpdateVersion if an Old is stale.
var OpWriteShared = declare("WriteShared", Traits{Visible: true}, (*activeController).writeShared)

func (ac *activeController) writeShared(writes []SharedWrite) (none, condition, error) {
	c := ac.cluster
	var changes []coordinator.Change
	for _, w := range writes {
		if err := checkShared(w.Key, w.New); err != nil {
			return none{}, nil, err
		}
		if !bytes.Equal(w.Old, c.sharedValues[w.Key]) {
			ac.prioritize() // so that the caller can read the present value
			return none{}, nil, fmt.Errorf("%w: key %s", rillog.ErrInvalidUpdateVersion, w.Key)
		}
		if !bytes.Equal(w.Old, w.New) {
			changes = append(changes, c.keys.write(w.Key, w.New))
		}
	}
	defaults := c.defaults
	if err := ac.commit(changes...); err != nil {
		return none{}, nil, err
	}
	ac.scheduleTokenExpiry()
	if !ac.defaultsChangedFrom(defaults) {
		return none{}, ac.appliedLocally(), nil
	}
	var applied condition
	return none{}, func() (bool, error) {
		if applied == nil && !ac.hasBacklog() {
			applied = ac.appliedLocally(c.sortedTopics()...)
		}
		if applied == nil {
			return false, nil
		}
		return applied()
	}, nil
}

// defaultsChangedFrom has every topic reviewed and sent again if they did.
func (ac *activeController) defaultsChangedFrom(old map[string]string) bool {
	if maps.Equal(old, ac.cluster.defaults) {
		return false
	}
	for _, t := range ac.cluster.topics {
		ac.announceTopic(t)
		for _, p := range t.partitions {
			ac.addToBacklog(p)
		}
	}
	return true
}
