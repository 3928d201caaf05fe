package jobs

import (
	"container/list"
	"slices"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

// suspectPriority is that of a job which must run alone, because its process keeps dying.
const suspectPriority = protocol.MaxPriority + 1

type laneID struct {
	tenant, kind string
	priority     int
}

// lane holds the jobs of one tenant, kind and priority that wait only for a limit or a worker.
type lane struct {
	id     laneID
	tenant *tenant
	kind   *kind
	ready  entryQueue
	// entries counts those that point here, in any state.
	entries int
	// turn is the lane's place in its rotation, and nil unless a job of it may start.
	turn *list.Element
}

type tenant struct {
	name    string
	lanes   []*lane
	running int
	// served is higher for a tenant that had its turn later.
	served uint64
	// blocked says that it is paused, or runs as many jobs as it may.
	blocked bool
}

type kind struct {
	lanes int
	// rotations has one for each priority with a job that may start, highest first.
	rotations []*rotation
}

// rotation lists lanes in the order of their tenants' turns.
type rotation struct {
	priority int
	list.List
}

// lanes chooses the next job to run: by priority, then by the turns of tenants, then by age.
type lanes struct {
	byID    map[laneID]*lane
	tenants map[string]*tenant
	kinds   map[string]*kind
	paused  map[string]bool
	// perTenant, unless 0, bounds the running jobs of each named tenant.
	perTenant int
	turns     uint64
	// last is the one that was acquired last, and is most often wanted next.
	last *lane
}

func newLanes() lanes {
	return lanes{byID: map[laneID]*lane{}, tenants: map[string]*tenant{}, kinds: map[string]*kind{}, paused: map[string]bool{}}
}

// acquire returns a lane, which is kept until the matching release.
func (s *lanes) acquire(id laneID) *lane {
	l := s.last
	if l == nil || l.entries == 0 || l.id != id {
		l = s.byID[id]
	}
	if l == nil {
		l = &lane{id: id, tenant: s.tenants[id.tenant], kind: s.kinds[id.kind]}
		if l.tenant == nil {
			l.tenant = &tenant{name: id.tenant, served: s.turns, blocked: s.paused[id.tenant]}
			s.tenants[id.tenant] = l.tenant
		}
		if l.kind == nil {
			l.kind = new(kind)
			s.kinds[id.kind] = l.kind
		}
		s.byID[id], l.tenant.lanes = l, append(l.tenant.lanes, l)
		l.kind.lanes++
	}
	if l.entries++; s.last != l {
		s.last = l
	}
	return l
}

func (s *lanes) release(l *lane) {
	if l.entries--; l.entries > 0 {
		return
	}
	delete(s.byID, l.id)
	if l.tenant.lanes = slices.DeleteFunc(l.tenant.lanes, func(other *lane) bool { return other == l }); len(l.tenant.lanes) == 0 {
		delete(s.tenants, l.id.tenant)
	}
	if l.kind.lanes--; l.kind.lanes == 0 {
		delete(s.kinds, l.id.kind)
	}
}

// rotation returns the place of the lane's rotation among those of its kind, and whether it is there.
func (l *lane) rotation() (int, bool) {
	return slices.BinarySearchFunc(l.kind.rotations, l.id.priority, func(r *rotation, priority int) int { return priority - r.priority })
}

// update puts the lane in its rotation or takes it out, as its jobs and its tenant allow.
func (l *lane) update() {
	eligible := l.ready.len() > 0 && !l.tenant.blocked
	if eligible == (l.turn != nil) {
		return
	}
	k := l.kind
	i, found := l.rotation()
	if !found {
		k.rotations = slices.Insert(k.rotations, i, &rotation{priority: l.id.priority})
	}
	if r := k.rotations[i]; eligible {
		l.turn = r.PushBack(l)
	} else if r.Remove(l.turn); r.Len() == 0 {
		k.rotations, l.turn = slices.Delete(k.rotations, i, i+1), nil
	} else {
		l.turn = nil
	}
}

// review follows a change of what may block a tenant.
func (s *lanes) review(t *tenant) {
	blocked := t.name != "" && (s.paused[t.name] || s.perTenant > 0 && t.running >= s.perTenant)
	if blocked != t.blocked {
		t.blocked = blocked
		for _, l := range t.lanes {
			l.update()
		}
	}
}

func (s *lanes) pause(name string, paused bool) {
	if delete(s.paused, name); paused {
		s.paused[name] = true
	}
	if t := s.tenants[name]; t != nil {
		s.review(t)
	}
}

func (s *lanes) limit(perTenant int) {
	if perTenant != s.perTenant {
		s.perTenant = perTenant
		for _, t := range s.tenants {
			s.review(t)
		}
	}
}

// next returns the job that a worker for these kinds should run, or nil. It passes over priorities above highest.
func (s *lanes) next(kinds []protocol.Kind, highest int) *entry {
	var best *lane
	for _, wanted := range kinds {
		k := s.kinds[wanted.Name]
		if k == nil {
			continue
		}
		if i := slices.IndexFunc(k.rotations, func(r *rotation) bool { return r.priority <= highest }); i >= 0 {
			if l, _ := k.rotations[i].Front().Value.(*lane); best == nil || l.precedes(best) {
				best = l
			}
		}
	}
	if best == nil {
		return nil
	}
	return best.ready.first()
}

func (l *lane) precedes(other *lane) bool {
	switch {
	case l.id.priority != other.id.priority:
		return l.id.priority > other.id.priority
	case l.tenant.served != other.tenant.served:
		return l.tenant.served < other.tenant.served
	}
	return l.ready.first().before(other.ready.first())
}

// serve ends a tenant's turn, for every kind, so that more kinds bring it no more turns.
func (s *lanes) serve(t *tenant) {
	s.turns++
	t.served = s.turns
	for _, l := range t.lanes {
		if l.turn != nil {
			i, _ := l.rotation()
			l.kind.rotations[i].MoveToBack(l.turn)
		}
	}
}
