package main

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOperatorIsToldOfDivergedLogsAndChoosesOne(t *testing.T) {
	sh, c := onThreeBrokers(t)
	sh.run("topics --create --topic t --replica-assignment 2:3 --config min.insync.replicas=1")
	c.Stop(2)
	restore := c.CopyDisk(2)
	c.Restart(2)
	c.Settle()
	sh.feed("first\n", "produce --topic t")
	c.Stop(3, 2)
	restore()
	c.Restart(2)
	c.Settle()
	sh.feed("second\n", "produce --topic t")
	c.Restart(3)
	c.Await("the cause to be described", func() bool {
		described := sh.start(nil, "topics --describe --topic t")
		return described.wait() == 0 && strings.Contains(described.stderr.String(), "t-0 is offline: the logs of brokers 2 and 3 have diverged")
	})
	assert.Contains(t, decode[[]topicView](t, sh.run("topics --describe --json"))[0].Partitions[0].OfflineReason, "--leader ID")

	sh.feedFails("", "elect --topic t --partition 0 --leader 3", exitUsage, "--leader needs")
	assert.Equal(t, "t 0 elected", sh.table("elect --election-type unclean --topic t --partition 0 --leader 3")[1])
	c.Settle()
	assert.Equal(t, "first\n", sh.all("t"))

	var dumped string
	for _, name := range c.Files(2) {
		if path.Ext(path.Dir(name)) == ".aside" {
			dumped += shell{t: t}.run("dump --print-data-log " + writeFile(t, string(c.ReadFile(2, name))))
		}
	}
	require.Contains(t, dumped, "second")
}
