package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const offsetsHeader = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"

func TestGroupsAreListedDescribedAndDeleted(t *testing.T) {
	eachTarget(t, func(t *testing.T, sh shell) {
		sh.feed("a\nb\nc\n", "produce --topic t")
		sh.feed("d\n", "produce --topic u")
		sh.run("consume --topic t --group g --from-beginning --max-messages 1")
		sh.run("groups --reset-offsets --group g --group h --topic u --to-earliest --execute")

		assert.Equal(t, "g\nh\n", sh.run("groups --list"))
		assert.Equal(t, "t\nu\n", sh.run("topics --list --exclude-internal"))
		assert.Equal(t, []string{"GROUP STATE", "g Empty", "h Empty"}, sh.table("groups --list --state empty"))
		assert.JSONEq(t, "[]", sh.run("groups --list --state Stable --json"))
		assert.Equal(t, []string{"GROUP TYPE", "g classic", "h classic"}, sh.table("groups --list --type"))
		assert.JSONEq(t, "[]", sh.run("groups --list --state Empty --type consumer --json"))
		assert.Equal(t, []string{offsetsHeader, "g t 0 1 3 2 - - -", "g u 0 0 1 1 - - -", "h u 0 0 1 1 - - -"}, sh.table("groups --describe --all-groups"))

		sh.run("groups --delete-offsets --group g --topic u")
		assert.JSONEq(t, `[{"group":"g","topic":"t","partition":0,"current_offset":1,"log_end_offset":3,"lag":2,"consumer_id":"","host":"","client_id":""}]`,
			sh.run("groups --describe --group g --json"))
		sh.run("groups --delete --group g")
		sh.fails("groups --describe --group g", `"g": unknown group`)
		sh.fails("groups --delete --group g --group h", `(?s)deleted group h.*"g": unknown group`)
		assert.Empty(t, sh.run("groups --list"))
	})
}

func TestALiveGroupShowsItsMembersAndRefusesChanges(t *testing.T) {
	t.Parallel()
	sh := onServer(t)
	sh.run("topics --create --topic t --partitions 2")
	member := sh.start(nil, "consume --topic t --group g --from-beginning --consumer-property client.id=me"+
		" --consumer-property partition.assignment.strategy=org.apache.kafka.clients.consumer.RoundRobinAssignor")
	sh.feed("a\n", "produce --topic t")
	member.stdout.await(t, "a\n")

	assert.Equal(t, "g 1 roundrobin Stable 1", sh.table("groups --describe --group g --state")[1])
	assert.Regexp(t, `^g me\S+ - \S*127.0.0.1 me 2 t:0,1$`, sh.table("groups --describe --group g --members --verbose")[1])
	sh.fails("groups --delete --group g", "group has members")
	sh.fails("groups --delete-offsets --group g --topic t", "subscribed")
	sh.fails("groups --reset-offsets --group g --topic t --to-earliest --execute", "has 1 member")

	member.interrupt()
	assert.Zero(t, member.wait())
	assert.Empty(t, sh.run("consume --topic t --group g --from-beginning --until-end"))
}

func TestAGroupOnTheConsumerProtocolIsListedAndDescribed(t *testing.T) {
	t.Parallel()
	sh := onServer(t)
	sh.run("topics --create --topic t --partitions 2")
	member := sh.start(nil, "consume --topic t --group g --from-beginning --consumer-property group.protocol=consumer --consumer-property group.remote.assignor=range")
	sh.feed("a\n", "produce --topic t")
	member.stdout.await(t, "a\n")

	assert.Equal(t, []string{"GROUP TYPE STATE", "g consumer Stable"}, sh.table("groups --list --type consumer --state"))
	assert.Equal(t, "g 1 range Stable 1", sh.table("groups --describe --group g --state")[1])
	assert.Regexp(t, ` 2 t:0,1$`, sh.table("groups --describe --group g --members --verbose")[1])
	member.interrupt()
	assert.Zero(t, member.wait())
}

func TestOffsetsAreResetOnlyWithExecuteAndWithinTheLog(t *testing.T) {
	t.Parallel()
	sh := onServer(t)
	sh.run("topics --create --topic t --partitions 2")
	sh.feed("a\nb\nc\nd\n", "produce --topic t --partition 0")
	const reset = "groups --reset-offsets --group g "
	sh.fails(reset+"--topic t --shift-by 1", "t-0: the group has no offset to shift")
	sh.fails(reset+"--topic t:2 --to-latest", "no partition 2")
	sh.fails(reset+"--all-topics --to-latest", "unknown group")
	assert.Equal(t, []string{"GROUP TOPIC PARTITION NEW-OFFSET", "g t 0 2"}, sh.table(reset+"--topic t:0 --to-offset 2 --execute"))

	for flags, want := range map[string]string{
		"--topic t --to-earliest":                          "t,0,0\nt,1,0\n",
		"--topic t --to-current":                           "t,0,2\nt,1,0\n",
		"--all-topics --to-latest --dry-run":               "t,0,4\n",
		"--all-topics --to-offset 99":                      "t,0,4\n",
		"--all-topics --shift-by -1":                       "t,0,1\n",
		"--all-topics --shift-by -9":                       "t,0,0\n",
		"--all-topics --shift-by 9223372036854775807":      "t,0,4\n",
		"--all-topics --by-duration P1D":                   "t,0,0\n",
		"--all-topics --to-datetime 2999-01-01T00:00:00.0": "t,0,4\n",
	} {
		assert.Equal(t, want, sh.run(reset+"--export "+flags), flags)
	}
	assert.Equal(t, []string{offsetsHeader, "g t 0 2 4 2 - - -"}, sh.table("groups --describe --group g"))

	sh.fails(reset+"--execute --from-file "+writeFile(t, "t,0,1\nt,1,x\n"), `line 2: "x" is not an offset`)
	sh.run(reset + "--execute --from-file " + writeFile(t, "\uFEFFg,t,0,3\r\nother,t,0,1\r\n"))
	assert.Equal(t, "d\n", sh.run("consume --topic t --group g --until-end"))
}

func TestTimesAreReadAsKafkaReadsThem(t *testing.T) {
	for _, text := range []string{"2026-01-31T08:00:00.250", "2026-01-31 08:00:00.250Z", "2026-01-31T09:00:00.250+01:00", "2026-01-31T06:00:00.250-02"} {
		got, err := parseDatetime(text)
		require.NoError(t, err)
		assert.Equal(t, time.Date(2026, 1, 31, 8, 0, 0, 250e6, time.UTC), got.UTC(), text)
	}
	for _, text := range []string{"P1DT2H30M", "pt26h30m", "PT95400.0S", "26h30m"} {
		got, err := parseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, 26*time.Hour+30*time.Minute, got, text)
	}
	for _, text := range []string{"", "P1M", "-1h", "PT", "5"} {
		_, err := parseDuration(text)
		assert.Error(t, err, text)
	}
}

func TestNamesCannotBreakATableOrSteerATerminal(t *testing.T) {
	assert.Equal(t, "größe", printable("größe"))
	assert.Equal(t, `"a\tb\x1b[2J"`, printable("a\tb\x1b[2J"))
	assert.Equal(t, `"\xff"`, printable("\xff"))
}
