package compat_test

import (
	"slices"
	"time"

	"github.com/rillog/rillog/controller/admin"
)

// This file lists what the sets hold from v2 on, beside all that v1 holds.

var v2Topics = []admin.Topic{
	{Name: "deposits", Partitions: 1},
	{Name: "sent", Partitions: 1, Settings: map[string]string{"compression.type": "zstd", "compression.zstd.level": "1", "segment.jitter.ms": "5", "preallocate": "true"}},
}

// v2Contents is the part of contents that changes as a set is used.
type v2Contents struct {
	accounts, profiles entries
	totals             map[string]int64
	reports            reportsState
	backlog            int64
	// memberOffset is what the group on the consumer protocol has committed.
	memberOffset int64
}

func (c *contents) addV2() {
	c.topics = slices.Concat(c.topics, v2Topics)
	c.otherTopics = []string{"accounts", "profiles", "bank-totals-deposits-changelog"}
	for offset := range int64(depositCount) {
		c.records = append(c.records, deposit(offset))
	}
	c.records = append(c.records, note("sent", 0, 0))
	c.transactions["converted"] = "CompleteAbort"
	c.v2 = &v2Contents{
		accounts: storedAccounts(), profiles: storedProfiles(), totals: storedTotals(),
		reports: storedReports(), backlog: backlogCount, memberOffset: firstMemberOffset,
	}
}

func (s *deployment) fillV2BeforeRestart() {
	s.beginAtLatest()
	s.createTopics(v2Topics)
	s.fillTables()
	s.runStream(0, depositCount/2)
	s.fillBacklog()
	s.fillReports()
	s.fillQuotas()
	// A transaction is stored as complete only after a while. Until then a restart sends its markers again, which moves later offsets.
	time.Sleep(time.Second)
}

func (s *deployment) fillV2AfterRestart() {
	s.fillTablesAgain()
	s.runStream(depositCount/2, depositCount)
	s.fillTokens()
	s.leaveReportsUnfinished()
	s.leaveMember()
}

func (s *deployment) checkV2(want *v2Contents) {
	s.checkTables(want)
	s.checkReports(want)
	s.checkBacklog(want)
	s.checkMemberOffset(want)
	s.checkToken()
	s.checkQuotas()
	s.checkFallback()
}

func (s *deployment) writeMoreV2(want *contents) {
	s.resumeMember(want)
	s.resumeAtLatest(want)
	s.writeMoreToTables(want.v2)
	s.resumeStream(want)
	s.workReports(want)
	s.renewToken()
}

// finishV2 does what had to wait for jobsDue, on top of what writeMoreV2 wrote.
func (s *deployment) finishV2(want *contents) {
	s.resumeStream(want)
	s.workDueReports(want.v2)
	s.workBacklog(want.v2)
}
