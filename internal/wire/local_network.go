package wire

import (
	"sync"

	"github.com/rillog/rillog/internal/chans"
)

// LocalNetwork lets the brokers of one cluster in one process reach each other
// without listeners. The zero value is ready, and nil connects nobody.
type LocalNetwork struct {
	mu      sync.Mutex
	brokers map[int32]*Local
}

func (s *LocalNetwork) find(id int32) *Local {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.brokers[id]; d != nil && !chans.Closed(d.done) {
		return d
	}
	delete(s.brokers, id)
	return nil
}

// Connect makes d reachable until it closes, and lets it reach the others. Call
// it before d is used. It reports false if an open broker has the same id.
func (s *LocalNetwork) Connect(d *Local) bool {
	if s == nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.brokers[d.self.ID]; old != nil && !chans.Closed(old.done) {
		return false
	}
	if s.brokers == nil {
		s.brokers = map[int32]*Local{}
	}
	s.brokers[d.self.ID], d.network = d, s
	return true
}
