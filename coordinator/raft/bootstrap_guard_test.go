package raft

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
)

func TestNoClusterFormsWhileABrokerIsOpening(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		slow := c.nodes[3]
		slow.Describe().ReportBrokerState(coordinator.BrokerOpening)
		time.Sleep(time.Minute)
		require.Empty(c, c.nodes[1].disk.stable.cluster())
		require.EqualValues(c, -1, slow.status().BootstrapNode, "which is all that a bootstrap node of the first release heeds")

		slow.Describe().ReportBrokerState(coordinator.BrokerEmpty)
		c.leader()
	})
}

func TestANodeWhoseBrokerHasDataJoinsAClusterThatExists(t *testing.T) {
	for _, id := range []int32{1, 3} {
		simulate(t, 3, func(c *cluster) {
			c.start(1, 2, 3)
			c.converge()
			c.wipe(id)
			c.start(id)
			c.nodes[id].Describe().ReportBrokerState(coordinator.BrokerHasData)
			c.join(id)
		})
	}
}

func TestALateReportDoesNotUndoAnEarlierOne(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.start(1, 2, 3)
		c.nodes[3].Describe().ReportBrokerState(coordinator.BrokerEmpty)
		c.nodes[3].Describe().ReportBrokerState(coordinator.BrokerOpening)
		c.leader()
	})
}

// Nothing of package broker is involved, as when an application does the wiring.
func TestAControllerAloneKeepsABrokerWithDataFromFormingACluster(t *testing.T) {
	for _, hasData := range []bool{false, true} {
		simulate(t, 3, func(c *cluster) {
			c.start(1, 2, 3)
			engine, err := controller.Start(c.ctx, c.nodes[3], controller.Config{})
			require.NoError(c, err)
			defer func() { require.NoError(c, engine.Close(c.ctx)) }()
			time.Sleep(time.Minute)
			require.Empty(c, c.nodes[1].disk.stable.cluster())

			host := controller.Host{
				Self: metadata.Broker{ID: 3, Directory: "three"}, View: metadata.NewView(),
				Reach: func(metadata.Broker) (controller.Peer, error) { return nil, rillog.ErrNetwork },
			}
			if hasData {
				host.ExistingData = &controller.ExistingData{Refusal: errors.New("elected by an empty cluster")}
			}
			require.NoError(c, engine.Attach(host))
			if !hasData {
				c.leader()
				return
			}
			require.ErrorIs(c, c.nodes[3].Ready(c.ctx), rillog.ErrInconsistentClusterID)
			time.Sleep(time.Minute)
			require.Empty(c, c.nodes[1].disk.stable.cluster())
		})
	}
}
