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

// activeController is the state of one term, in which this broker is the controller.
// Only the event loop touches it.
type activeController struct {
	*Engine
	// ctx ends with the term, and stops its send queues.
	ctx    context.Context
	cancel context.CancelFunc
	term   coordinator.Term

	sendQueues map[int32]*sendQueue // one for each of liveBrokers
	probes     map[int32]*probe     // one for each member but this broker
	// unreachable lists the brokers that are passed over because they have stopped answering.
	unreachable []int32
	witnesses   witnesses
	// liveBrokers is the cluster's set as it was last acted on.
	liveBrokers liveBrokers
	waiters     []waiter

	// These three are the backlog: the partitions to review, in this order. unseen has the whole topics
	// that the term began with, so that taking over costs nothing for each partition.
	leaderless []*partitionInfo
	unseen     []*topic
	backlog    []*partitionInfo
	// dueTopics holds the topics whose deletion or assignment may have a step to take.
	dueTopics map[*topic]none
	deletions map[*topic]*deletion

	// retrying says that the timer runs, for stalled, for stalledTopics, and for
	// brokers and operators' requests that are still to be taken up.
	retrying      bool
	stalled       map[*partitionInfo]none
	stalledTopics map[*topic]none
	// warned keeps a kind of step that goes on failing from being logged at every try.
	warned map[string]bool

	// expiringTokens says that the timer for delegation tokens runs.
	expiringTokens bool

	// outdated lists the brokers that were last logged as holding the feature level back.
	outdated []int32
	// levelStalled says that finalizing a level failed, and waits for the retry timer.
	levelStalled bool

	// skipsProducerIDs says that the next block of producer ids is the first since the metadata was loaded.
	skipsProducerIDs bool

	// writeTokens holds the last one issued for each partition of the offsets topic.
	writeTokens map[int32]WriteToken

	// counts holds the running totals of the term.
	counts Stats
	// mustResign is set by a commit after which cluster may differ from what is stored.
	// The engine resigns before the next event.
	mustResign error
}

func newActiveController(e *Engine, term coordinator.Term) *activeController {
	ctx, cancel := context.WithCancel(e.lifetime)
	return &activeController{Engine: e, ctx: ctx, cancel: cancel, term: term, sendQueues: map[int32]*sendQueue{}, probes: map[int32]*probe{},
		dueTopics: map[*topic]none{}, deletions: map[*topic]*deletion{},
		stalled: map[*partitionInfo]none{}, stalledTopics: map[*topic]none{}, warned: map[string]bool{}}
}

// checkCluster refuses metadata that is not this broker's, or is no longer anybody's.
func (e *Engine) checkCluster() error {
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
func (ac *activeController) begin() error {
	c := ac.cluster
	if len(c.broken) > 0 {
		return c.broken[slices.Min(slices.Collect(maps.Keys(c.broken)))]
	}
	if err := ac.checkCluster(); err != nil {
		return err
	}
	if ac.skipsProducerIDs = c.identity.ID != ""; c.identity.ID == "" {
		if err := ac.put(metadata.ClusterIDKey, metadata.Encode(metadata.NewClusterID())); err != nil {
			return err
		}
	}
	for name, err := range c.unreadable {
		ac.cfg.Logger.Error("topic is offline: its metadata cannot be read", "topic", name, "error", err)
	}
	for _, t := range c.topics {
		ac.adoptTopic(t)
	}
	if err := ac.removeReplacedFromISRs(); err != nil {
		return err
	}
	ac.updateProbes()
	if err := ac.registerBrokers(); err != nil && !ac.isLive(ac.host.Self.ID) {
		return err
	}
	ac.catchUpWithLogs()
	ac.storeFallbacks(c.sortedTopics()...)
	ac.liveBrokers = c.liveBrokers
	ac.openSendQueues()
	ac.serveRequests()
	ac.reviewBacklogSlice()
	ac.scheduleRebalance()
	ac.scheduleTokenExpiry()
	return ac.mustResign
}

// adoptTopic puts all the partitions of a topic from before this term in the backlog.
func (ac *activeController) adoptTopic(t *topic) {
	if t.config == nil {
		_, err := topicconfig.Parse(ac.cluster.defaultsFor(t), t.settings)
		ac.cfg.Logger.Error("topic is offline until its settings are corrected", "topic", t.name, "error", err)
	}
	t.unreviewed, t.seen, t.inherited = len(t.partitions), 0, len(t.partitions)
	if t.inherited > 0 {
		ac.unseen = append(ac.unseen, t)
	}
}

// end fails everything that still waits on this term.
func (ac *activeController) end(cause error) {
	ac.cancel()
	for _, w := range ac.waiters {
		w.done.fire(unfinished(cause))
	}
}

// awaitBacklog waits until the work that the term began with is done, as far as this broker can do it.
func (ac *activeController) awaitBacklog() (none, condition, error) {
	return none{}, func() (bool, error) {
		q := ac.sendQueues[ac.host.Self.ID]
		return !ac.hasBacklog() && (q == nil || q.idle()), nil
	}, nil
}

// retryLater is for a step whose caller has noted what to repeat.
func (ac *activeController) retryLater(doing, subject string, err error) {
	ac.startRetryTimer()
	if !ac.warned[doing] && ac.mustResign == nil && ac.ctx.Err() == nil {
		ac.warned[doing] = true
		ac.cfg.Logger.Warn("controller failed at "+doing+", and will keep trying", "for", subject, "error", err)
	}
}

func (ac *activeController) startRetryTimer() {
	if !ac.retrying {
		ac.retrying = true
		ac.retry.Reset(retryInterval)
	}
}

// tryAgain repeats the steps that failed.
func (ac *activeController) tryAgain() {
	failing := len(ac.stalled)+len(ac.stalledTopics) > 0 || ac.levelStalled
	ac.retrying, ac.levelStalled = false, false
	for p := range ac.stalled {
		ac.addToBacklog(p)
	}
	maps.Copy(ac.dueTopics, ac.stalledTopics)
	clear(ac.stalled)
	clear(ac.stalledTopics)
	ac.brokersChanged()
	ac.serveRequests()
	if failing {
		ac.startRetryTimer() // if nothing fails meanwhile, the trouble is over
	} else if !ac.retrying {
		clear(ac.warned)
	}
}
