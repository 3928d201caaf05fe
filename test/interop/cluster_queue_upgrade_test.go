package interop

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// queueService is three programs that each embed a broker, enqueue all the time, and work the queue.
// Of its cluster it uses only the addresses and directories.
type queueService struct {
	*cluster
	runs string
	apps map[int32]*app
	// endLoad has a function for each app that is being given jobs.
	endLoad map[int32]func()

	mu sync.Mutex
	// sent has each key's jobs in their order.
	sent []appJob
}

func (s *queueService) servers() string {
	return strings.Join(slices.Collect(maps.Values(s.addrs)), ",")
}

func (s *queueService) launchApp(id int32, release string) {
	peers := []string{s.raftAddrs[1], s.raftAddrs[2], s.raftAddrs[3]}
	s.apps[id] = launchApp(s.T, release, "-id", fmt.Sprint(id), "-dir", s.dirs[id], "-listen", s.addrs[id], "-peers", strings.Join(peers, ","), "-runs", s.runs)
	s.brokers[id] = &server{process: s.apps[id].process}
}

// nextJob is in turn keyed, keyed and retried, delayed, and plain. Each owner has keys of its own.
func (s *queueService) nextJob(owner string) appJob {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.sent)
	j := appJob{Name: fmt.Sprint(owner, "-", n), Key: fmt.Sprint(owner, "-key-", n%3)}
	switch n % 10 {
	case 3:
		j.RetryAfter = 30 * time.Millisecond
	case 4:
		j.Key, j.RetryAfter = "", 200*time.Millisecond
	case 5:
		j.Key, j.Due = "", time.Now().Add(1500*time.Millisecond)
	case 6:
		j.Key = ""
	}
	s.sent = append(s.sent, j)
	return j
}

func (s *queueService) startLoad(id int32) {
	a, done := s.apps[id], make(chan struct{})
	a.awaitLog(s.T, "the queue is open")
	var sending sync.WaitGroup
	sending.Go(func() {
		const most, window = 5000, 20
		for tick := time.Tick(20 * time.Millisecond); a.sent < most; {
			select {
			case <-done:
				return
			case <-tick:
				if a.sent-len(a.stdout.lines()) < window && !assert.NoError(s, a.send(s.nextJob(fmt.Sprint("app", id)))) {
					return
				}
			}
		}
	})
	s.endLoad[id] = sync.OnceFunc(func() { close(done); sending.Wait() })
	s.Cleanup(s.endLoad[id])
}

// enqueueEachSort has a program that embeds no broker enqueue a job of each sort.
func (s *queueService) enqueueEachSort(a *app, owner string) {
	later := appJob{Name: owner + "-later", Due: time.Now().Add(2 * time.Second)}
	jobs := []appJob{later, {Name: owner + "-plain"}, {Name: owner + "-first", Key: owner, RetryAfter: 100 * time.Millisecond}, {Name: owner + "-second", Key: owner}}
	s.mu.Lock()
	s.sent = append(s.sent, jobs...)
	s.mu.Unlock()
	a.enqueue(s.T, jobs...)
}

// catchUp waits for every job that has been sent so far to succeed.
func (s *queueService) catchUp() {
	s.Helper()
	s.mu.Lock()
	left := map[string]bool{}
	for _, j := range s.sent {
		left[j.Name] = true
	}
	s.mu.Unlock()
	defer func() { assert.Empty(s, left, "these jobs did not run") }()
	await(s.T, "the jobs to run", func() bool {
		for _, a := range s.apps {
			require.False(s, a.ended(), "%s has ended", a.name)
		}
		for _, r := range runsIn(s.T, s.runs) {
			if r.succeeded() {
				delete(left, r.Job.Name)
			}
		}
		return len(left) == 0
	})
}

func (a *app) ended() bool {
	select {
	case <-a.exited:
		return true
	default:
		return false
	}
}

func (s *queueService) upgrade(id int32) {
	s.endLoad[id]()
	s.apps[id].stop(s.T)
	s.launchApp(id, thisRelease)
	s.startLoad(id)
	s.settle("queue.emails.jobs", "queue.emails.delayed", "queue.emails.dead", "queue.emails.state", "__consumer_offsets")
}

func (s *queueService) runsBy(release string) int {
	return len(slices.DeleteFunc(runsIn(s.T, s.runs), func(r appRun) bool { return r.Release != release }))
}

// checkRuns allows the first release its repeats, which a change of a partition's owner may cause.
func (s *queueService) checkRuns() {
	before, last := map[string]string{}, map[string]string{}
	for _, j := range s.sent {
		if j.Key != "" {
			before[j.Name], last[j.Key] = last[j.Key], j.Name
		}
	}
	succeeded, moved := map[string]string{"": firstRelease}, false
	for _, r := range runsIn(s.T, s.runs) {
		name := r.Job.Name
		require.Contains(s, succeeded, before[name], "%s overtook the job before it", name)
		require.False(s, r.At.Before(r.Job.Due.Truncate(time.Millisecond)), "%s was early", name)
		require.False(s, moved && r.Release == firstRelease, "the first release ran %s after the move", name)
		if moved = r.Release == thisRelease; moved {
			require.NotEqual(s, thisRelease, succeeded[name], "%s ran again", name)
		}
		if r.succeeded() {
			succeeded[name] = r.Release
		}
	}
	require.Len(s, succeeded, 1+len(s.sent))
}

func TestClusterThatWorksAQueueIsUpgradedUnderLoad(t *testing.T) {
	t.Parallel()
	s := &queueService{cluster: newCluster(t, onRaft), runs: filepath.Join(t.TempDir(), "runs"), apps: map[int32]*app{}, endLoad: map[int32]func(){}}
	buildNewApp(t)
	for _, id := range brokerIDs {
		s.launchApp(id, firstRelease)
	}
	for _, id := range brokerIDs {
		s.startLoad(id)
	}
	s.enqueueEachSort(startApp(t, firstRelease, "-servers", s.servers()), "before")
	s.catchUp()

	// The programs that are not upgraded yet work for all.
	for _, id := range brokerIDs[:2] {
		s.upgrade(id)
		s.apps[id].awaitLog(t, `worker gets no jobs.*(first release|level)`)
		s.catchUp()
	}

	// So does a last worker of the first release, though every broker is upgraded.
	straggler := startApp(t, firstRelease, "-servers", s.servers(), "-runs", s.runs)
	straggler.await(t, "it to join", func() bool {
		groups, err := s.admin().DescribeGroups(t.Context(), "queue."+appQueue)
		return err == nil && len(groups["queue."+appQueue].Members) == 2
	})
	s.upgrade(3)
	await(t, "the level to be final", func() bool { return s.levelOn(1) == 2 && s.levelOn(2) == 2 && s.levelOn(3) == 2 })
	newcomer := startApp(t, thisRelease, "-servers", s.servers(), "-runs", s.runs)
	newcomer.awaitLog(t, `worker gets no jobs.*queue.emails still has workers of the first release`)
	s.enqueueEachSort(newcomer, "waiting")
	s.catchUp()
	require.Zero(t, s.runsBy(thisRelease))

	// Its leaving starts the move, with jobs under way.
	s.enqueueEachSort(newcomer, "moving")
	straggler.stop(t)
	s.enqueueEachSort(newcomer, "moved") // on a slow machine it may have run all the others
	s.catchUp()
	require.NotZero(t, s.runsBy(thisRelease))

	late := launchApp(t, firstRelease, "-servers", s.servers(), "-runs", s.runs)
	await(t, "a broker to name the old worker", func() bool {
		return slices.ContainsFunc(slices.Concat(s.apps[1].stderr.lines(), s.apps[2].stderr.lines(), s.apps[3].stderr.lines()), func(line string) bool {
			return strings.Contains(line, "refused a worker of the first release") && strings.Contains(line, "queue=emails host=") && strings.Contains(line, "127.")
		})
	})
	require.Error(t, late.wait(t, patience))
	require.Contains(t, late.stderr.String(), `work queue "emails"`)
	s.enqueueEachSort(startApp(t, firstRelease, "-servers", s.servers()), "after")

	for _, end := range s.endLoad {
		end()
	}
	s.catchUp()
	newcomer.stop(t)
	s.checkRuns()
}
