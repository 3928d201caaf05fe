package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/controller/admin"
)

func TestKeysHeadersAndNullsSurviveAndPrintAsKafkaPrintsThem(t *testing.T) {
	eachTarget(t, func(t *testing.T, sh shell) {
		sh.feed("a:1,b:NIL\tk=v=w\nNIL\t=NIL\n\xff\n", "produce --topic t --property parse.key=TRUE --property key.separator=="+
			" --property parse.headers=true --property null.marker=NIL --property ignore.error=true")
		const read = "consume --topic t --from-beginning --until-end"
		assert.Regexp(t, `^CreateTime:\d{13}\tv=w\n`, sh.run(read+" --property print.timestamp=true"))
		assert.Equal(t, "Partition:0|Offset:0|a:1,b:null|k|v=w\nPartition:0|Offset:1|NO_HEADERS||null\nPartition:0|Offset:2|NO_HEADERS|null|\xff\n",
			sh.run(read+" --property print.key=true --property print.headers=true --property print.offset=true"+
				" --property print.partition=true --property key.separator=|"))
		assert.Equal(t, "k;;-;", sh.run(read+" --property print.key=true --property print.value=false --property line.separator=; --property null.literal=-"))

		lines := strings.Split(sh.run(read+" --json"), "\n")
		require.Len(t, lines, 4)
		assert.Regexp(t, `^{"topic":"t","partition":0,"offset":0,"timestamp":\d{13},"key":"k","value":"v=w",`+
			`"headers":\[{"key":"a","value":"1"},{"key":"b","value":null}]}$`, lines[0])
		assert.Contains(t, lines[1], `"key":"","value":null,"headers":[]`)
		assert.Contains(t, lines[2], `"key":null,"value":{"base64":"/w=="}`)
	})
}

func TestNumbersArePrintedByTheirDeserializer(t *testing.T) {
	t.Parallel()
	sh := onDirectory(t)
	sh.feed("\x00\x00\x01\x00\n", "produce --topic t")
	const read = "consume --topic t --from-beginning --until-end --property value.deserializer="
	assert.Equal(t, "256\n", sh.run(read+"org.apache.kafka.common.serialization.IntegerDeserializer"))
	sh.fails(read+"long", "t-0, offset 0: value")
}

func TestConsumeStartsAndStopsWhereItIsTold(t *testing.T) {
	eachTarget(t, func(t *testing.T, sh shell) {
		sh.run("topics --create --topic t --partitions 2")
		sh.feed("a\nb\nc\n", "produce --topic t --partition 1")
		sh.feed("d\n", "produce --topic other")
		for flags, want := range map[string]string{
			"--topic t --until-end":                                                "",
			"--topic t --timeout-ms 20":                                            "",
			"--topic t --from-beginning --max-messages 0":                          "",
			"--topic t --from-beginning --max-messages 2":                          "a\nb\n",
			"--topic t --partition 1 --offset 1 --until-end":                       "b\nc\n",
			"--topic t --partition 0 --offset earliest --until-end":                "",
			"--include o.* --from-beginning --until-end":                           "d\n",
			"--topic t --consumer-property auto.offset.reset=earliest --until-end": "a\nb\nc\n",
		} {
			assert.Equal(t, want, sh.run("consume "+flags), flags)
		}
		sh.fails("consume --topic typo --until-end", `topic "typo" does not exist`)
		sh.fails("consume --topic t --partition 2", `topic "t" has no partition 2`)
		sh.fails("consume --topic t --partition 1 --offset 9 --until-end", "out of range")
		sh.fails("consume --topic t --consumer-property colour=red", `unknown consumer setting "colour"`)
	})
}

func TestAGroupGoesOnAfterTheLastRecordPrinted(t *testing.T) {
	eachTarget(t, func(t *testing.T, sh shell) {
		sh.feed("a\nb\nc\n", "produce --topic t")
		const read = "consume --topic t --group g --from-beginning "
		assert.Equal(t, "a\n", sh.run(read+"--max-messages 1 --consumer-property enable.auto.commit=false"))
		assert.Equal(t, "a\nb\n", sh.run(read+"--max-messages 2"))
		assert.Equal(t, "c\n", sh.run(read+"--until-end"))
		assert.Empty(t, sh.run(read+"--until-end"))
	})
}

// fullDisk takes so many writes.
type fullDisk int

func (d *fullDisk) Write(p []byte) (int, error) {
	if *d--; *d < 0 {
		return 0, errors.New("no space left")
	}
	return len(p), nil
}

func TestARecordThatCouldNotBePrintedFailsTheCommandAndIsNotCommitted(t *testing.T) {
	t.Parallel()
	sh := onDirectory(t)
	sh.feed("a\nb\nc\n", "produce --topic t")
	sh.run("consume --topic t --from-beginning --group g --max-messages 1")
	for _, flags := range []string{"--until-end", "", "--group g", "--group g --until-end", "--group g --max-messages 1"} {
		var stderr text
		var room fullDisk
		args := append(strings.Fields("consume --topic t --from-beginning "+flags), sh.target...)
		assert.Equal(t, exitFailure, run(t.Context(), args, nil, &room, &stderr), flags)
		assert.Equal(t, 1, strings.Count(stderr.String(), "write standard output: no space left"), "%s: %s", flags, &stderr)
	}
	assert.Equal(t, "b\nc\n", sh.run("consume --topic t --group g --until-end"))
}

func TestAGroupsRecordsShareWrites(t *testing.T) {
	t.Parallel()
	const records = 5000
	sh := onDirectory(t)
	sh.feed(strings.Repeat("x\n", records), "produce --topic t")
	var stderr text
	room := fullDisk(records / 5)
	args := append(strings.Fields("consume --topic t --from-beginning --group g --until-end"), sh.target...)
	require.Zero(t, run(t.Context(), args, nil, &room, &stderr), stderr.String())
	assert.Empty(t, sh.run("consume --topic t --from-beginning --group g --until-end"))
}

func TestAnInterruptedGroupCommitsWhatItPrinted(t *testing.T) {
	t.Parallel()
	sh := onServer(t)
	sh.feed("a\nb\n", "produce --topic t")
	const read = "consume --topic t --group g --from-beginning"
	follower := sh.start(nil, read)
	follower.stdout.await(t, "a\nb\n")
	follower.interrupt()
	require.Zero(t, follower.wait(), follower.stderr.String())
	sh.feed("c\n", "produce --topic t")
	assert.Equal(t, "c\n", sh.run(read+" --until-end"))
}

func TestAGroupIsToldOfRecordsThatWereDeletedUnread(t *testing.T) {
	t.Parallel()
	sh := onServer(t)
	sh.feed("a\nb\nc\n", "produce --topic t")
	const read = "consume --topic t --group g --from-beginning --until-end"
	require.Equal(t, "a\n", sh.run(read+" --max-messages 1"))
	conn, err := remote.Dial(t.Context(), remote.Config{Brokers: sh.target[1:]})
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close(t.Context())) }()
	_, err = admin.New(conn).DeleteRecords(t.Context(), "t", 0, 2)
	require.NoError(t, err)

	sh.fails(read, "out of range.*auto.offset.reset=earliest")
	assert.Equal(t, "c\n", sh.run(read+" --consumer-property auto.offset.reset=earliest"))
}

func TestATimestampThatTheBrokerSetIsLabelledSo(t *testing.T) {
	t.Parallel()
	sh := onDirectory(t)
	sh.run("topics --create --topic t --config message.timestamp.type=LogAppendTime")
	sh.feed("a\n", "produce --topic t")
	sh.run("configs --alter --topic t --delete-config message.timestamp.type")
	sh.feed("b\n", "produce --topic t")
	assert.Regexp(t, `^LogAppendTime:\d{13}\ta\nCreateTime:\d{13}\tb\n$`, sh.run("consume --topic t --from-beginning --until-end --property print.timestamp=true"))
}
