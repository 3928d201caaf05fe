package integration_test

import (
	"testing"

	"github.com/rillog/rillog/broker/brokertest"
)

func TestAnUncleanElectionLosesNothingIfItsWinnerDiedInSyncWithTheRest(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 4}, func(t *testing.T, c *brokertest.Cluster) {
		ids := c.Others(c.Controller())
		o := newOrders(t, c, oneEnough(), ids[0], ids[1], ids[2])
		o.send(3)
		o.Kill(o.c)
		o.awaitISR(o.a, o.a, o.b) // the controller cannot know that nothing is committed from here on
		o.Kill(o.b)
		o.awaitISR(o.a, o.a)
		o.Kill(o.a)
		o.Restart(o.b, o.c)
		o.staysOffline(o.a)

		o.set("unclean.leader.election.enable", "true")
		o.send(1)
		o.Restart(o.a)
		o.verifyEach()
	})
}
