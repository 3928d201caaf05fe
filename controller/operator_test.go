package controller_test

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/test/coordinators"
)

// operate writes a key behind the controller's back, as zkCli would.
func (r *rig) operate(key, value string) {
	r.t.Helper()
	term := *r.coord.term.Load()
	require.NoError(r.t, term.Commit(r.t.Context(), []coordinator.Change{{Key: key, Value: []byte(value), Version: coordinator.AnyVersion}}))
}

func (r *rig) stored(key string) string {
	value, err := controller.Stored(r.t.Context(), r.Engine, key)
	require.NoError(r.t, err)
	return value
}

// echoed waits until the coordinator has told the controller of all its own commits.
func (r *rig) echoed() {
	r.settle()
	block, err := controller.OpReserveProducerIDs.Call(r.t.Context(), r, struct{}{})
	require.NoError(r.t, err)
	r.until("the commit is echoed", func() bool { return r.stored(metadata.ProducerIDsKey) == string(metadata.Encode(block)) })
}

func (r *rig) untilOrders(text string) {
	r.t.Helper()
	r.until("orders is "+text, func() bool { return r.topic("orders") != nil && spell(r.orders()) == text })
	r.echoed()
}

func TestAnOperatorsRequestsAreCarriedOut(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.operate("/config/topics/orders", `{"version":1,"config":{"min.insync.replicas":"1"}}`)
		r.operate("/brokers/topics/orders", `{"version":1,"partitions":{"0":[1,2]}}`)
		r.untilOrders("leader 1 replicas [1 2] isr [1 2] min 1")
		id := r.topic("orders").ID

		r.operate("/config/topics/orders", `{"version":1,"config":{}}`)
		r.untilOrders("leader 1 replicas [1 2] isr [1 2] min 2")
		r.operate(metadata.ReassignmentKey, `{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[2,1]}]}`)
		r.untilOrders("leader 1 replicas [2 1] isr [1 2] min 2")
		r.operate(metadata.PreferredElectionKey, `{"version":1,"partitions":[{"topic":"orders","partition":0},{"topic":"other","partition":0}]}`)
		r.untilOrders("leader 2 replicas [2 1] isr [1 2] min 2")

		r.operate("/brokers/topics/orders", `{"version":1,"partitions":{"0":[3,1],"1":[3,1]}}`)
		r.until("there are two partitions", func() bool { return len(r.topic("orders").Partitions) == 2 })
		r.untilOrders("leader 2 replicas [2 1] isr [1 2] min 2")
		assert.Equal(t, id, r.topic("orders").ID)

		r.operate("/admin/delete_topics/orders", `{}`)
		r.untilRoles(0)
		assert.EqualValues(t, 1, r.stats().Epoch)
		for key := range r.storedKeys() {
			assert.False(t, strings.Contains(key, "orders") || strings.HasPrefix(key, "/admin"), key)
		}
	})
}

func TestRequestsWrittenWhileThereIsNoControllerAreCarriedOutByTheNext(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.create("old", 1)
		r.overwrite("/admin/delete_topics/old", `{"version":1}`)
		r.overwrite("/brokers/topics/orders", `{"partitions":{"0":[1]}}`)
		r.overwrite(metadata.ReassignmentKey, `{"partitions":`)
		r.up(1)
		r.want("leader 1 replicas [1] isr [1] min 1")
		assert.Len(t, r.peer.roles(), 1)
		assert.NotContains(t, r.storedKeys(), metadata.ReassignmentKey)
	})
}

// refusals counts the log's lines about them.
type refusals struct{ atomic.Int32 }

func (c *refusals) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "is refused") {
		c.Add(1)
	}
	return len(line), nil
}

func TestMalformedWritesAreLoggedAndUndone(t *testing.T) {
	coordinators.OnEachBackend(t, func(t *testing.T, b coordinators.Backend) {
		r, logged := newRig(t, b, 1), new(refusals)
		r.cfg.Logger = slog.New(slog.NewTextHandler(logged, nil))
		r.up(1, 2)
		r.assign(1, 2)
		_, err := controller.OpEnsureInternalTopic.Call(t.Context(), r, kafka.OffsetsTopic)
		require.NoError(t, err)
		r.echoed()
		image := r.host.View.Image()
		for i, w := range [][2]string{
			{"/brokers/topics/new", `not json`},
			{"/brokers/topics/new", `{"partitions":{"1":[1]}}`},
			{"/brokers/topics/new", `{"partitions":{"0":[9]}}`},
			{"/brokers/topics/ORDERS", `{"partitions":{"0":[1]}}`},
			{"/brokers/topics/__transaction_state", `{"partitions":{"0":[1]}}`},
			{"/brokers/topics/orders", `{"partitions":{"0":[2]}}`},
			{"/brokers/topics/orders", ``},
			{"/brokers/topics/orders/partitions/0/state", `{"version":1,"leader":2,"isr":[2]}`},
			{"/config/topics/orders", `{"config":{"retention.ms":"soon"}}`},
			{"/config/topics/__consumer_offsets", `{"config":{}}`},
			{"/admin/delete_topics/orders", `please`},
			{"/admin/delete_topics/absent", `{}`},
			{"/admin/delete_topics/__consumer_offsets", `{}`},
			{metadata.ReassignmentKey, `{"partitions":[{"topic":"orders","replicas":[2]}]}`},
			{metadata.ReassignmentKey, `{"partitions":[{"topic":"orders","partition":0}]}`},
			{metadata.PreferredElectionKey, `[]`},
			{metadata.ClusterIDKey, ``},
			{metadata.ClusterSettingsKey, `{"config":{"min.insync.replicas":"none"}}`},
			{metadata.RegistrationKey(2), ``},
		} {
			before := r.stored(w[0])
			r.operate(w[0], w[1])
			r.until(w[0]+" is refused", func() bool { return logged.Load() == int32(i+1) })
			r.echoed()
			require.Equal(t, before, r.stored(w[0]), w)
		}
		assert.Equal(t, image, r.host.View.Image())
		assert.EqualValues(t, 1, r.stats().Epoch)
		r.down(1)
		assert.Len(t, r.host.View.Image().Topics(), 2)
		r.want("leader 2 replicas [1 2] isr [2] min 2 elr [1]")
	})
}

func TestAnUnreadableTopicIsServedAgainOnceItIsMended(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.assign(1)
		r.overwrite("/config/topics/orders", `[]`)
		r.up(1)
		r.operate("/config/topics/orders", `{"config":{}}`)
		r.untilOrders("leader 1 replicas [1] isr [1] min 1")
	})
}

func TestABrokerThatIsGoneForGoodCanBeForgotten(t *testing.T) {
	withBrokers(t, 2, func(_ *testing.T, r *rig) {
		r.down(2)
		r.echoed()
		r.operate(metadata.RegistrationKey(2), "")
		r.echoed()
		r.create("orders", 1)
		r.want("leader 1 replicas [1] isr [1] min 1")
	})
}
