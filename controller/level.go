package controller

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
)

// levelOf is the highest feature level that this session of a broker supports, once it has said so.
func (ac *activeController) levelOf(b metadata.Broker) (level metadata.Level, answered bool) {
	if b.ID == ac.host.Self.ID {
		return metadata.LatestLevel, true
	}
	if c := ac.probes[b.ID]; c != nil && c.broker == b {
		level = c.level
	}
	return level, level > 0
}

// supportsLevel reports whether the broker has answered, and is not too old for the cluster.
func (ac *activeController) supportsLevel(b metadata.Broker) bool {
	level, _ := ac.levelOf(b)
	return level >= ac.cluster.level
}

// finalizeLevel raises the feature level to the highest that every broker supports.
// A broker that is down counts with the level of its registration. A live one
// must have answered, since it may have gone back to an older release.
func (ac *activeController) finalizeLevel() {
	c := ac.cluster
	if c.level == metadata.LatestLevel || ac.mustResign != nil || ac.levelStalled {
		return
	}
	supported := map[int32]metadata.Level{}
	for id, known := range c.known {
		supported[id] = known.MaxLevel.OrFirst()
	}
	for _, b := range c.members {
		// The registration must agree, or the new level would make the broker count as dead.
		level, answered := ac.levelOf(b)
		if supported[b.ID] = min(supported[b.ID], level); !answered {
			return
		}
	}
	level, outdated := metadata.LatestLevel, []int32(nil)
	for _, id := range slices.Sorted(maps.Keys(supported)) {
		if level = min(level, supported[id]); supported[id] < metadata.LatestLevel {
			outdated = append(outdated, id)
		}
	}
	if len(outdated) > 0 && !slices.Equal(outdated, ac.outdated) {
		ac.cfg.Logger.Warn("the feature level stays until these brokers have joined in this release; "+
			"for one that is gone for good, start a broker with its id on an empty directory", "brokers", outdated, metadata.LevelName, c.level)
	}
	if ac.outdated = outdated; level <= c.level {
		return
	}
	if err := ac.put(metadata.ClusterIDKey, metadata.Encode(c.identity.At(level))); err != nil {
		ac.levelStalled = true
		ac.retryLater("finalizing the feature level", fmt.Sprint(level), err)
		return
	}
	ac.cfg.Logger.Info("finalized the feature level", metadata.LevelName, level)
}
