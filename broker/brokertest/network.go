package brokertest

import (
	"fmt"
	"time"
)

// Clients stands, in the place of a broker's id, for the machine of Conn and of
// every client on loopback.
const Clients int32 = -2

func hostName(id int32) string {
	if id == Clients {
		return "clients"
	}
	return fmt.Sprint("broker-", id)
}

// Isolate cuts a broker off from the other brokers and from the coordinator.
// Clients still reach it. Cuts are silent, and what they held arrives after Heal.
func (c *Cluster) Isolate(id int32) {
	c.t.Helper()
	c.isolate(c.machine("Isolate", id), true, true)
}

// Mute is Isolate one way: the broker hears the others, and is not heard.
func (c *Cluster) Mute(id int32) {
	c.t.Helper()
	c.isolate(c.machine("Mute", id), true, false)
}

// Deafen is Isolate the other way: the broker is heard, and hears nothing.
func (c *Cluster) Deafen(id int32) {
	c.t.Helper()
	c.isolate(c.machine("Deafen", id), false, true)
}

func (c *Cluster) isolate(m *machine, mute, deaf bool) {
	m.coordinatorCut, m.mute, m.deaf = true, m.mute || mute, m.deaf || deaf
	c.applyCuts()
}

// CutCoordinator cuts a broker off from the coordinator alone: on Raft, its node from the other nodes.
func (c *Cluster) CutCoordinator(id int32) {
	c.t.Helper()
	c.isolate(c.machine("CutCoordinator", id), false, false)
}

// Cut stops what two brokers send each other. Both keep the coordinator.
func (c *Cluster) Cut(a, b int32) {
	c.t.Helper()
	c.CutOneWay(a, b)
	c.CutOneWay(b, a)
}

// CutOneWay is one direction of Cut.
func (c *Cluster) CutOneWay(from, to int32) {
	c.t.Helper()
	c.path("Cut", from, to)
	c.cuts[[2]int32{from, to}] = true
	c.applyCuts()
}

// Delay makes what one broker sends another take this long.
func (c *Cluster) Delay(from, to int32, d time.Duration) {
	c.t.Helper()
	a, b := c.path("Delay", from, to)
	c.net.Delay(a, b, d)
}

// LoseReplies lets one broker's requests reach another, and drops the responses.
func (c *Cluster) LoseReplies(client, server int32) {
	c.t.Helper()
	c.net.LoseReplies(c.path("LoseReplies", client, server))
}

// Disconnect resets the connections that two brokers have now.
func (c *Cluster) Disconnect(a, b int32) {
	c.t.Helper()
	c.net.Reset(c.path("Disconnect", a, b))
}

// Heal ends every fault of the network. Pauses, and faults of disks, stay.
func (c *Cluster) Heal() {
	c.log.note("Heal")
	clear(c.cuts)
	for _, m := range c.machines {
		m.coordinatorCut, m.mute, m.deaf = false, false, false
	}
	c.net.Restore()
	c.applyCuts()
}

func (c *Cluster) path(doing string, from, to int32) (string, string) {
	c.t.Helper()
	for _, id := range []int32{from, to} {
		if id != Clients && c.find(id) == nil {
			c.t.Fatalf("brokertest: %s: there is no broker %d", doing, id)
		}
	}
	c.log.note("%s %s > %s", doing, hostName(from), hostName(to))
	return hostName(from), hostName(to)
}

// applyCuts makes the network's cuts those that the faults add up to.
func (c *Cluster) applyCuts() {
	for _, a := range c.machines {
		c.net.SetCut(hostName(Clients), hostName(a.id), a.paused || c.cuts[[2]int32{Clients, a.id}])
		c.net.SetCut(hostName(a.id), hostName(Clients), a.paused || c.cuts[[2]int32{a.id, Clients}])
		for _, b := range c.machines {
			if a != b {
				apart := a.paused || b.paused || a.mute || b.deaf
				c.net.SetCut(hostName(a.id), hostName(b.id), apart || c.cuts[[2]int32{a.id, b.id}])
				c.net.SetCut(raftHost(a.id), raftHost(b.id), apart || a.onlyCoordinatorCut() || b.onlyCoordinatorCut())
			}
		}
		if a.process != nil {
			a.process.coord.setFaults(a.coordinatorCut, a.paused)
		}
	}
}

func (m *machine) onlyCoordinatorCut() bool { return m.coordinatorCut && !m.mute && !m.deaf }
