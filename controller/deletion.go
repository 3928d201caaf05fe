package controller

import (
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
)

// A topic is deleted in steps, each of which a new controller can repeat:
//
//  1. Commit the order under /admin/delete_topics. This is the commit point.
//  2. Take the topic out of every image, and have each replica deleted.
//  3. Remove the partition states, in as many commits as they need.
//  4. Remove the assignment, the settings and the order, in one commit.
//
// A deletion is one attempt at steps 2 to 4, which callers wait for.
type deletion struct {
	// ended says that nothing more can be done for now: the topic is gone, a step
	// has failed, or only absent brokers have replicas left.
	ended bool
	err   error
}

type deleteTopic metadata.TopicRef

func (e deleteTopic) run(r *reign) (metadata.TopicRef, condition, error) {
	t, err := r.findToDelete(metadata.TopicRef(e))
	if err != nil {
		return metadata.TopicRef(e), nil, err
	}
	ref := metadata.TopicRef{Name: t.name, ID: t.id}
	if err := r.orderDeletion(t); err != nil {
		return ref, nil, err
	}
	if r.deletions[t] == nil {
		r.deletions[t] = new(deletion)
	}
	attempt, told := r.deletions[t], r.told(t)
	return ref, func() (bool, error) {
		if !attempt.ended || attempt.err != nil {
			return false, unfinished(attempt.err)
		}
		return told()
	}, nil
}

// findToDelete also finds a topic that is being deleted, so that a request can be repeated.
func (r *reign) findToDelete(ref metadata.TopicRef) (*topic, error) {
	c := r.cluster
	if r.host.DisableTopicDeletion {
		return nil, fmt.Errorf("%w by delete.topic.enable", rillog.ErrTopicDeletionDisabled)
	}
	if ref.Name == "" && ref.ID != (rillog.TopicID{}) {
		for _, t := range c.topics {
			if t.id == ref.ID {
				return r.findToDelete(metadata.TopicRef{Name: t.name})
			}
		}
		return nil, fmt.Errorf("%w: %s", rillog.ErrUnknownTopicID, ref.ID)
	}
	t := c.topics[ref.Name]
	switch {
	case t == nil:
		return c.find(ref.Name)
	case kafka.IsInternal(t.name):
		return nil, fmt.Errorf("%w: %s holds the broker's own state, and cannot be deleted", rillog.ErrInvalidTopic, t.name)
	}
	return t, nil
}

func (r *reign) orderDeletion(t *topic) error {
	if !t.deleting {
		if err := r.put(metadata.DeletionKey(t.name), metadata.Encode(metadata.NewDeletion(t.id))); err != nil {
			return err
		}
	}
	return r.publish(t)
}

// replicasLeft counts a deleted topic's replicas that may still exist.
func (t *topic) replicasLeft() (left, ineligible int) {
	for _, p := range t.partitions {
		for _, replica := range p.replicas {
			if replica.phase != deletionSuccessful {
				left++
			}
			if replica.phase == deletionIneligible {
				ineligible++
			}
		}
	}
	return left, ineligible
}

func (r *reign) advanceDeletion(t *topic) {
	switch left, ineligible := t.replicasLeft(); left {
	case 0:
		err := r.removeKeys(t)
		if r.endAttempt(t, err); err != nil {
			r.stalledTopics[t] = none{}
			r.retryLater("deleting a topic", t.name, err)
			return
		}
		r.host.Logger.Info("topic deleted", "topic", t.name, "id", t.id.String())
	case ineligible:
		r.endAttempt(t, nil)
	}
}

func (r *reign) endAttempt(t *topic, err error) {
	if attempt := r.deletions[t]; attempt != nil {
		attempt.ended, attempt.err = true, err
		delete(r.deletions, t)
	}
}

func (r *reign) removeKeys(t *topic) error {
	keys := r.cluster.keys
	if err := r.commitInParts(keys.remove(append(r.cluster.offsetKeysOf(t.name), stateKeys(t.name, 0, len(t.partitions))...)...)); err != nil {
		return err
	}
	return r.commit(keys.remove(metadata.AssignmentKey(t.name), metadata.SettingsKey(t.name), metadata.DeletionKey(t.name))...)
}
