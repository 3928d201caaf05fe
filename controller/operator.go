package controller

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
)

var errOwnKey = errors.New("only the controller writes this key")

// handleForeignWrites takes what others wrote during the term. A write that is no valid
// request is logged and undone, so that the next controller does not find it.
func (ac *activeController) handleForeignWrites(news []foreignWrite) {
	var undo []coordinator.Change
	var later []foreignWrite
	reject := func(w foreignWrite, why error) {
		ac.cfg.Logger.Error("a write to the coordinator is refused, and undone", "key", w.Key, "error", why)
		undo = append(undo, ac.cluster.keys.write(w.Key, w.before))
	}
	for _, w := range news {
		if bytes.Equal(w.Value, w.before) {
			continue
		}
		if err := ac.checkForeignWrite(w); err != nil {
			reject(w, err)
		} else {
			later = append(later, w)
		}
	}
	// Nothing else may be committed while a key differs from what the cluster holds.
	ac.cluster.hasForeignWrite = true
	if err := ac.commitInParts(undo); err != nil {
		ac.mustResign = errors.Join(ac.mustResign, err)
	}
	for _, w := range later {
		// A write that this loop has replaced was dealt with by doing so.
		if ac.mustResign == nil && bytes.Equal(ac.cluster.keys.get(w.Key).Value, w.Value) {
			ac.accept(w.Entry)
		}
	}
	ac.cluster.hasForeignWrite = ac.mustResign != nil
	if len(later) > 0 {
		ac.serveRequests()
	}
}

func (ac *activeController) checkForeignWrite(w foreignWrite) error {
	c := ac.cluster
	kind, tp := metadata.ParseKey(w.Key)
	t := c.topics[tp.Topic]
	switch kind {
	case metadata.KindClusterID, metadata.KindProducerIDs, metadata.KindReelection:
		return errOwnKey
	case metadata.KindRegistration:
		if _, alive := c.member(tp.Partition); w.Version != 0 || alive || len(c.partitionsOn[tp.Partition])+len(c.unreadable) > 0 {
			return errors.New("a broker's record can only be removed, and only once it is down and known to have no replicas")
		}
	case metadata.KindShared:
		return checkShared(w.Key, w.Value)
	case metadata.KindState:
		if t != nil {
			return errOwnKey
		}
	case metadata.KindDeletion:
		if t != nil && t.deleting {
			return errors.New("the deletion has begun")
		}
	case metadata.KindSettings:
		if t != nil {
			v, err := decode[metadata.Settings](w.Entry)
			if err == nil {
				_, err = c.decideSettings(t, SettingsChange{Replace: true, Edits: editsFor(v.Config)})
			}
			return err
		}
	case metadata.KindAssignment:
		if t != nil {
			_, err := c.decideAddedPartitions(t, w.Entry)
			return err
		}
	default:
	}
	return nil
}

// decideAddedPartitions returns the partitions that an operator added to a topic's assignment.
func (c *cluster) decideAddedPartitions(t *topic, e coordinator.Entry) ([][]int32, error) {
	v, err := decode[metadata.Assignment](e)
	switch {
	case err != nil:
		return nil, err
	case t.deleting:
		return nil, errors.New("the topic is being deleted")
	case v.TopicID != "" && v.ID() != t.id:
		return nil, errors.New("a topic's id cannot change")
	case len(v.Partitions) <= len(t.partitions):
		return nil, fmt.Errorf("partitions can only be added here; move replicas with %s, and delete the topic with %s", metadata.ReassignmentKey, metadata.DeletionKey(t.name))
	}
	return c.decideGrowth(t, NewPartitions{Total: int32(len(v.Partitions)), Assignment: v.Replicas()[len(t.partitions):]})
}

func (ac *activeController) accept(e coordinator.Entry) {
	c := ac.cluster
	kind, tp := metadata.ParseKey(e.Key)
	t, defaults := c.topics[tp.Topic], c.defaults
	switch {
	case kind == metadata.KindAssignment && t != nil:
		added, err := c.decideAddedPartitions(t, e)
		if have := len(t.partitions); err != nil || ac.extend(t, added) != nil && len(t.partitions) == have {
			ac.mustResign = errors.Join(ac.mustResign, fmt.Errorf("%s could not be taken up", e.Key))
		}
	case kind == metadata.KindDeletion, kind == metadata.KindAssignment && c.unreadable[tp.Topic] == nil:
		c.noteRequest(e)
	default:
		c.apply(e)
		ac.defaultsChangedFrom(defaults)
		if repaired := c.topics[tp.Topic]; t == nil && repaired != nil {
			ac.adoptTopic(repaired)
			if err := ac.removeReplacedFromISRs(); err != nil {
				ac.mustResign = errors.Join(ac.mustResign, err)
			}
			ac.announceTopic(repaired)
		} else if kind == metadata.KindSettings && t != nil {
			ac.storeFallbacks(t)
			_ = ac.publish(t) // what fails is stalled
		}
	}
}

// refusal is the reason why an operator's request can never be carried out.
type refusal struct{ error }

// serveRequests carries out what operators have asked for, and then removes or
// rewrites each request. Carrying one out twice does no harm.
func (ac *activeController) serveRequests() {
	c := ac.cluster
	for _, key := range slices.Sorted(maps.Keys(c.requests)) {
		if _, waiting := c.requests[key]; !waiting {
			continue
		}
		e := c.keys.get(key)
		err := ac.serve(e)
		if refused, ok := errors.AsType[refusal](err); ok {
			ac.cfg.Logger.Error("a request in the coordinator is refused, and removed", "key", key, "error", refused.error)
			err = nil
		}
		if _, waiting := c.requests[key]; waiting && err == nil {
			err = ac.commit(c.keys.remove(key)...)
		}
		if err != nil {
			ac.retryLater("carrying out a request", key, err)
		}
	}
}

func (ac *activeController) serve(e coordinator.Entry) error {
	var outcomes []PartitionResult
	var failure error
	switch kind, tp := metadata.ParseKey(e.Key); kind {
	case metadata.KindAssignment:
		t, err := ac.cluster.decideDraft(tp.Topic, e)
		if err != nil {
			return refusal{err}
		}
		_, failure = ac.commitNewTopic(t)
	case metadata.KindDeletion:
		_, malformed := decode[metadata.Deletion](e)
		t, err := ac.findToDelete(TopicRef{Name: tp.Topic})
		if err := errors.Join(malformed, err); err != nil {
			return refusal{err}
		}
		failure = ac.startDeletion(t)
	case metadata.KindReassignment:
		v, err := decode[metadata.ReassignmentRequest](e)
		if err != nil {
			return refusal{err}
		}
		var moves []Reassignment
		for _, p := range v.Partitions {
			moves = append(moves, Reassignment{TopicPartition: p.Named(), Replicas: p.Replicas})
		}
		outcomes, _, failure = ac.reassign(moves)
	default:
		v, err := decode[metadata.ElectionRequest](e)
		if err != nil {
			return refusal{err}
		}
		var election Election
		for _, p := range v.Partitions {
			election.Partitions = append(election.Partitions, p.Named())
		}
		var finish condition
		if outcomes, finish, failure = ac.electLeaders(election); failure == nil {
			_, failure = finish() // its first call completes the outcomes
		}
	}
	if failed := slices.DeleteFunc(outcomes, func(o PartitionResult) bool { return o.Code == 0 }); len(failed) > 0 {
		ac.cfg.Logger.Warn("part of a request in the coordinator was not carried out", "key", e.Key,
			"partitions", len(failed), "first", failed[0].String(), "error", failed[0].Message)
	}
	return failure
}

// decideDraft checks a topic that an operator wrote, with any settings that were written before it.
func (c *cluster) decideDraft(name string, e coordinator.Entry) (*topic, error) {
	v, malformed := decode[metadata.Assignment](e)
	settings, badSettings := decode[metadata.Settings](c.keys.get(metadata.SettingsKey(name)))
	if err := errors.Join(checkUserTopicName(name), malformed, badSettings); err != nil {
		return nil, err
	}
	return c.decideTopic(NewTopic{Name: name, Partitions: Default, ReplicationFactor: Default,
		Assignment: v.Replicas(), Settings: settings.Config})
}
