package raft

// Leader returns the node that this one takes for the Raft leader, or -1, and
// the term in which it last saw the leader change. Each election raises the
// term. The Raft leader need not be the controller.
func (c *Coordinator) Leader() (id int32, term uint64) {
	v := c.currentView()
	if v.leader.Name == "" {
		return -1, v.term
	}
	return v.leader.Name.id(), v.term
}
