package group

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// process names one run of a broker, from Open to Close. It stands in for the host of members that
// call the broker in process, and so cannot outlive it.
type process struct{ broker, run string }

func newProcess(brokerID int32) process {
	return process{broker: fmt.Sprintf("/in-process/%d/", brokerID), run: rand.Text()[:8]}
}

func (p process) host() string { return p.broker + p.run }

// isEarlierRun reports whether host is an earlier run of the same broker.
func (p process) isEarlierRun(host string) bool {
	run, ok := strings.CutPrefix(host, p.broker)
	return ok && run != p.run
}
