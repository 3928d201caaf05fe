package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rillog/rillog/controller/admin"
)

func parsePlan(text string) ([]admin.Assignment, error) {
	file := &planFile{name: "plan"}
	if err := file.decode(strings.NewReader(text)); err != nil {
		return nil, err
	}
	return file.assignments()
}

func TestAPlanIsReadHoweverItWasSaved(t *testing.T) {
	const plan = "{\"partitions\":[\r\n{\"topic\":\"t\",\"partition\":1,\"replicas\":[2,0],\"log_dirs\":[\"any\",\"any\"]}]}"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plan)
	require.NoError(t, err)
	for _, text := range []string{plan, "\ufeff" + plan, utf16} {
		got, err := parsePlan(text)
		require.NoError(t, err)
		assert.Equal(t, []admin.Assignment{{Topic: "t", Partition: 1, Replicas: []int32{2, 0}}}, got)
	}
}

func TestAPlanThatCouldBeMisreadIsRefused(t *testing.T) {
	entries := func(list string) string { return "{\"version\":1,\"partitions\":[\n" + list + "]}" }
	const good = `{"topic":"t","partition":0,"replicas":[1]}`
	for _, c := range []struct{ text, cause string }{
		{" \n", "it is empty"},
		{entries("{\"topic\":\"\xe9\"}"), "line 2 is not UTF-8"},
		{`{"version":2,"partitions":[]}`, "version is 2"},
		{`{"topics":[{"topic":"t"}]}`, `has no "partitions"`},
		{`[]`, "found array in place of an object"},
		{entries(good) + "\n" + entries(good), "line 3: .* one JSON object"},
		{entries(good + "," + good), "lists t-0 twice"},
		{entries(`{"topic":"t","replicas":[1]}`), `entry 1 needs .* "partition"`},
		{entries(`{"topic":"t","partition":"0","replicas":[1]}`), "line 2: .*partition: found string in place of a whole number"},
		{entries(`{"topic":"t","partition":0,"replica":[1]}`), `t-0 has no "replicas"`},
		{entries(`{"topic":"t","partition":0,"replicas":[1,null]}`), "null, negative or repeated"},
		{entries(`{"topic":"t","partition":0,"replicas":[1],"log_dirs":["/disk2"]}`), "log_dirs"},
	} {
		_, err := parsePlan(c.text)
		require.Error(t, err, c.text)
		assert.Regexp(t, c.cause, err.Error())
	}
}
