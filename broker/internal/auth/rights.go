package auth

import (
	"cmp"
	"slices"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/secure"
)

// index is the ACLs of one metadata.Shared, arranged for look-ups. It never changes.
type index struct {
	of      *metadata.Shared
	entries map[pattern][]entry // with canonical principals and hosts
	// lengths lists those of the prefixes, rising.
	lengths []int
}

func newIndex(shared *metadata.Shared, naming secure.Naming) *index {
	x := &index{of: shared, entries: aclsIn(shared)}
	for p, entries := range x.entries {
		for i := range entries {
			entries[i].principal = naming.Canonical(entries[i].principal)
			entries[i].host = cmp.Or(canonicalHost(entries[i].host), entries[i].host)
		}
		if p.match == prefixed {
			x.lengths = append(x.lengths, len(p.name))
		}
	}
	slices.Sort(x.lengths)
	x.lengths = slices.Compact(x.lengths)
	return x
}

func aclsIn(shared *metadata.Shared) map[pattern][]entry {
	acls := map[pattern][]entry{}
	for key, value := range shared.All() {
		if p, ok := patternOf(key); ok && len(value) > 0 {
			acls[p] = decodeEntries(p, value)
		}
	}
	return acls
}

// rights is what one caller may do.
type rights struct {
	acls            *index
	principal, host string // canonical
	// unlimited is for a super user, and for everyone while ACLs are off.
	unlimited bool
	// openIfNoACL opens the resources that no pattern covers.
	openIfNoACL bool
}

// may applies Kafka's rule: any denial wins, and then any permission.
func (r *rights) may(op operation, k kind, name string) bool {
	if r.unlimited {
		return true
	}
	// A queue's log holds what its inbox does, and is guarded by the same entries.
	if queue, ok := kafka.QueueOfLog(name); ok && k == topic {
		name = kafka.QueueInbox(queue)
	}
	var covered, allowed, denied bool
	applyACLs := func(p pattern) {
		for _, e := range r.acls.entries[p] {
			covered = true
			if (e.principal == r.principal || e.principal == everyone) && (e.host == wildcard || e.host == r.host) {
				denied = denied || e.permission == deny && (e.operation == op || e.operation == all)
				allowed = allowed || e.permission == allow && grants(e.operation, op)
			}
		}
	}
	applyACLs(pattern{k, literal, name})
	applyACLs(pattern{k, literal, wildcard})
	for _, n := range r.acls.lengths {
		if n > len(name) {
			break
		}
		applyACLs(pattern{k, prefixed, name[:n]})
	}
	return allowed && !denied || !covered && r.openIfNoACL
}

func grants(held, wanted operation) bool {
	return held == wanted || held == all ||
		wanted == describe && (held == read || held == write || held == remove || held == alter) ||
		wanted == describeConfigs && held == alterConfigs
}

// mayWriteSomeTopic tries one name for each pattern.
func (r *rights) mayWriteSomeTopic() bool {
	const unlisted = "\x00" // no topic's name has it, so no literal pattern is meant for it
	if r.may(write, topic, unlisted) {
		return true
	}
	for p := range r.acls.entries {
		name := p.name
		if p.match == prefixed {
			name += unlisted
		}
		if p.kind == topic && r.may(write, topic, name) {
			return true
		}
	}
	return false
}

// filterOperations clears the operations that the caller may not do from a response's bit field.
func (r *rights) filterOperations(operations int32, k kind, name string) int32 {
	for op := read; op <= idempotentWrite; op++ {
		if operations&(1<<op) != 0 && !r.may(op, k, name) {
			operations &^= 1 << op
		}
	}
	return operations
}
