// Package coordinatortest is the suite that defines [coordinator.Coordinator].
// A backend that passes it can be given to a broker.
//
//	func TestMyBackend(t *testing.T) {
//		coordinatortest.Run(t, coordinatortest.Backend{New: func(t *testing.T) coordinatortest.Cluster {
//			return coordinatortest.Cluster{Open: newEmptyBackend(t).Open}
//		}})
//	}
package coordinatortest

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rillog/rillog/coordinator"
)

// Brokers is the number of handles that each test opens. Their ids start at 1.
const Brokers = 3

// Backend is what [Run] tests.
type Backend struct {
	// New makes an empty cluster for one test, and frees it with t.Cleanup.
	New func(t *testing.T) Cluster
	// Synctest runs each test, and New, in a bubble of testing/synctest.
	// Otherwise the tests run in real time, one after another.
	Synctest bool
	// Patience bounds each test, and must be several times what it takes to
	// notice a dead member. Zero means 10 minutes in a bubble, or else 1 minute.
	Patience time.Duration
}

// Cluster controls one backend. The suite calls its functions one at a time.
// Only Open is required, but a fault that is nil goes untested.
type Cluster struct {
	// Open returns the handle of a broker. The suite opens them all before the
	// first Join, so Open must not wait for the others. It also closes them.
	Open func(ctx context.Context, id int32) (coordinator.Coordinator, error)
	// Expire makes the backend give up on the live session of a broker. When it
	// returns, the broker must be able to reach the backend.
	Expire func(ctx context.Context, id int32) error
	// Isolate cuts a broker's handle off from all else, until Heal. A backend
	// without a network leaves both nil.
	Isolate, Heal func(id int32)
	// Restart crashes whatever stores the cluster's state, as harshly as it can.
	// The suite then closes the handles, ignoring errors, and opens new ones.
	Restart func(ctx context.Context) error
}

// testCase checks one part of the interface's contract.
type testCase struct {
	name  string
	check func(*testRun)
}

func testCases() []testCase {
	return []testCase{
		{"FirstMemberLeadsAnEmptyCluster", firstMemberLeads},
		{"ControllerIsSentMembers", controllerIsSentMembers},
		{"EachJoinHasAHigherEpoch", eachJoinHasAHigherEpoch},
		{"OnlyTheSameDirectoryTakesOverAnID", onlySameDirectoryTakesOver},
		{"ResignedMemberStaysACandidate", resignedMemberStaysACandidate},
		{"LostControllerIsFencedAndReplaced", lostControllerIsReplaced},
		{"CancelledReaderMissesNothing", cancelledReaderMissesNothing},
		{"ClosedHandleEndsItsSessions", closedHandleEndsItsSessions},
		{"KeysBehaveAsAVersionedMap", keysBehaveAsAMap},
		{"ConflictChangesNothing", conflictChangesNothing},
		{"BadCommitIsRefusedWhole", badCommitIsRefusedWhole},
		{"LargestCommitsAreTaken", largestCommitsAreTaken},
		{"KeysAndEpochsOutliveTheHandles", keysAndEpochsOutliveHandles},
		{"FencedWritesAreLinearizable", fencedWritesAreLinearizable},
	}
}

// Run tests b, with a subtest and a new cluster for each part of the
// interface's contract. Call it outside any synctest bubble.
func Run(t *testing.T, b Backend) {
	for _, p := range testCases() {
		t.Run(p.name, func(t *testing.T) {
			if err := b.run(t, p); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// run returns the way in which b failed the case, or nil.
func (b Backend) run(t *testing.T, p testCase) (err error) {
	switch {
	case b.New == nil:
		return errors.New("the Backend has no New")
	case b.Synctest:
		synctest.Test(t, func(t *testing.T) { err = runCase(t.Context(), b.New(t), cmp.Or(b.Patience, 10*time.Minute), p) })
		return err
	default:
		return runCase(t.Context(), b.New(t), cmp.Or(b.Patience, time.Minute), p)
	}
}
