package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/partition/topicconfig"
)

var errReloaded = errors.New("the coordinator sent its whole state again")

// reign is this broker's time as the active controller. Only the goroutine that
// drains the queue touches it.
type reign struct {
	*engine
	// ctx ends with the reign, and stops its outboxes.
	ctx    context.Context
	cancel context.CancelFunc
	term   coordinator.Term

	outboxes map[int32]*outbox  // one for each broker on the roster
	contacts map[int32]*contact // one for each member but this broker
	// silent lists the brokers that are passed over because they have stopped answering.
	silent []int32
	// roster is the cluster's as it was last acted on.
	roster  roster
	waiters []waiter

	// These hold the partitions to review, in this order. unseen has whole topics,
	// so that taking over costs nothing for each partition.
	leaderless []*partitionInfo
	unseen     []*topic
	backlog    []*partitionInfo
	// due holds the topics whose deletion or assignment may have a step to take.
	due       map[*topic]none
	deletions map[*topic]*deletion

	// retrying says that the timer runs, for stalled, for stalledTopics, and for
	// brokers and operators' requests that are still to be taken up.
	retrying      bool
	stalled       map[*partitionInfo]none
	stalledTopics map[*topic]none
	// warned keeps a kind of step that goes on failing from being logged at every try.
	warned map[string]bool

	// outdated lists the brokers that were last logged as holding the feature level back.
	outdated []int32
	// levelStalled says that finalizing a level failed, and waits for the retry timer.
	levelStalled bool

	// skipsProducerIDs says that the next block of producer ids is the first since the metadata was loaded.
	skipsProducerIDs bool

	// tickets holds the last one issued for each partition of the offsets topic.
	tickets map[int32]metadata.Ticket

	// counts holds the running totals of the reign.
	counts metadata.Stats
	// over is set by a commit after which cluster may differ from what is stored.
	// The engine resigns before the next event.
	over error
}

func newReign(e *engine, term coordinator.Term) *reign {
	ctx, cancel := context.WithCancel(e.life)
	return &reign{engine: e, ctx: ctx, cancel: cancel, term: term, outboxes: map[int32]*outbox{}, contacts: map[int32]*contact{},
		due: map[*topic]none{}, deletions: map[*topic]*deletion{},
		stalled: map[*partitionInfo]none{}, stalledTopics: map[*topic]none{}, warned: map[string]bool{}}
}

// checkCluster refuses metadata that is not this broker's, or is no longer anybody's.
func (e *engine) checkCluster() error {
	stored := e.cluster.identity
	if stored.Closed != "" {
		return fmt.Errorf("%w: %s", rillog.ErrInconsistentClusterID, stored.Closed)
	}
	if own := e.host.ClusterID; own != "" && own != stored.ID {
		return fmt.Errorf("%w: the data directory belongs to cluster %s, but the coordinator holds %s",
			rillog.ErrInconsistentClusterID, own, cmp.Or(stored.ID, "no cluster: its data is missing, or it is the wrong one"))
	}
	return nil
}

// begin puts every partition in the backlog, whose review finishes whatever the
// last controller left half done. Requests are served meanwhile.
func (r *reign) begin() error {
	c := r.cluster
	if len(c.broken) > 0 {
		return c.broken[slices.Min(slices.Collect(maps.Keys(c.broken)))]
	}
	if err := r.checkCluster(); err != nil {
		return err
	}
	if r.skipsProducerIDs = c.identity.ID != ""; c.identity.ID == "" {
		if err := r.put(metadata.ClusterIDKey, metadata.Encode(metadata.NewClusterID())); err != nil {
			return err
		}
	}
	for name, err := range c.unreadable {
		r.host.Logger.Error("topic is offline: its metadata cannot be read", "topic", name, "error", err)
	}
	for _, t := range c.topics {
		r.takeUp(t)
	}
	if err := r.disownReplaced(); err != nil {
		return err
	}
	r.keepInTouch()
	if err := r.admit(); err != nil && !r.onRoster(r.host.Self.ID) {
		return err
	}
	r.catchUpWithLogs()
	r.storeFallbacks(c.sortedTopics()...)
	r.roster = c.roster
	r.openOutboxes()
	r.serveRequests()
	r.work()
	r.scheduleRebalance()
	return r.over
}

// takeUp starts a topic that this reign has not seen from nothing.
func (r *reign) takeUp(t *topic) {
	if t.config == nil {
		_, err := topicconfig.Parse(r.cluster.defaultsFor(t), t.settings)
		r.host.Logger.Error("topic is offline until its settings are corrected", "topic", t.name, "error", err)
	}
	t.unreviewed, t.seen, t.inherited = len(t.partitions), 0, len(t.partitions)
	if t.inherited > 0 {
		r.unseen = append(r.unseen, t)
	}
}

// end fails everything that still waits on this reign.
func (r *reign) end(cause error) {
	r.cancel()
	for _, w := range r.waiters {
		w.done.fire(unfinished(cause))
	}
}

// resume waits until the work that the reign began with is done, as far as this broker can do it.
type resume struct{}

func (resume) run(r *reign) (none, condition, error) {
	return none{}, func() (bool, error) {
		o := r.outboxes[r.host.Self.ID]
		return !r.hasBacklog() && (o == nil || o.idle()), nil
	}, nil
}

// retryLater is for a step whose caller has noted what to repeat.
func (r *reign) retryLater(doing, subject string, err error) {
	r.startRetryTimer()
	if !r.warned[doing] && r.over == nil && r.ctx.Err() == nil {
		r.warned[doing] = true
		r.host.Logger.Warn("controller failed at "+doing+", and will keep trying", "for", subject, "error", err)
	}
}

func (r *reign) startRetryTimer() {
	if !r.retrying {
		r.retrying = true
		r.retry.Reset(retryInterval)
	}
}

// tryAgain repeats the steps that failed.
func (r *reign) tryAgain() {
	failing := len(r.stalled)+len(r.stalledTopics) > 0 || r.levelStalled
	r.retrying, r.levelStalled = false, false
	for p := range r.stalled {
		r.reconsider(p)
	}
	maps.Copy(r.due, r.stalledTopics)
	clear(r.stalled)
	clear(r.stalledTopics)
	r.brokersChanged()
	r.serveRequests()
	if failing {
		r.startRetryTimer() // if nothing fails meanwhile, the trouble is over
	} else if !r.retrying {
		clear(r.warned)
	}
}
