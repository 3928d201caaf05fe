package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

const produceKeyed = "produce --property parse.key=true --property key.separator== --topic "

func TestKeyPrintsTheSameWithAndWithoutAnIndex(t *testing.T) {
	eachTarget(t, func(t *testing.T, sh shell) {
		sh.run("topics --create --topic plain --partitions 2")
		sh.run("topics --create --topic table --partitions 2 --config rillog.table=true")
		home := producer.PartitionForKey([]byte("a"), 2)
		for _, topic := range []string{"plain", "table"} {
			sh.feed("a=1\nA=2\nb=3\nc=4\nd=5\na=6\n", produceKeyed+topic)
			read := "consume --key a --topic " + topic + " "
			for flags, want := range map[string]string{
				"--from-beginning --until-end":                                    "1\n6\n",
				"--from-beginning --until-end --isolation-level read_uncommitted": "1\n6\n",
				"--from-beginning --max-messages 1":                               "1\n",
				"--until-end":                                                     "",
				fmt.Sprint("--until-end --offset 1 --partition ", home):           "6\n",
				fmt.Sprint("--until-end --offset 0 --partition ", 1-home):         "",
			} {
				assert.Equal(t, want, sh.run(read+flags), "%s %s", topic, flags)
			}
			sh.fails(fmt.Sprint(read, "--until-end --offset 99 --partition ", home), "out of range")
		}
		assert.Equal(t, sh.run("consume --key b --include table --from-beginning --until-end --json"), sh.run("consume --key b --topic table --from-beginning --until-end --json"))
	})
}

func TestKeyInATableIsReadFromTheIndexAndThenFollowed(t *testing.T) {
	t.Parallel()
	sh := onServer(t)
	sh.run("topics --create --topic t --partitions 1 --config rillog.table=true")
	sh.feed("a=1\n"+strings.Repeat("b=2\n", 100), produceKeyed+"t")

	// Any other key would show here, since only the command's loop leaves those out.
	conn, err := remote.Dial(t.Context(), remote.Config{Brokers: sh.target[1:]})
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close(t.Context())) }()
	index, err := (&consumeFlags{cmd: consumeCommand(), topic: "t", key: "a"}).findIndex(t.Context(), conn, consumer.Config{})
	require.NoError(t, err)
	require.NotNil(t, index)
	c, err := consumer.New(conn, consumer.Config{Topics: []string{"t"}})
	require.NoError(t, err)
	defer func() { require.NoError(t, c.Close(t.Context())) }()
	var keys []string
	for rec, err := range index.before(c, c.CatchUp)(t.Context()) {
		require.NoError(t, err)
		keys = append(keys, string(rec.Key))
	}
	assert.Equal(t, []string{"a"}, keys)

	follower := sh.start(nil, "consume --topic t --key a --from-beginning --max-messages 2")
	follower.stdout.await(t, "1\n")
	sh.feed("b=3\na=4\n", produceKeyed+"t")
	require.Zero(t, follower.wait(), follower.stderr.String())
	assert.Equal(t, "1\n4\n", follower.stdout.String())
}
