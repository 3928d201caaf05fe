package main

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryEverydayRowRuns(t *testing.T) {
	for name, lines := range map[string]int{
		"few": 4, "producers": 1, "topics": 1, "followed": 1, "append": 1, "txn": 1, "codecs": 3, "lookup": 1, "delivery": 1, "commit": 1,
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			require.NoError(t, run(t.Context(), append(strings.Fields("-time 30ms -pairs 1 -stored 1 -dir"), t.TempDir(), name), &out, io.Discard))
			assert.Equal(t, lines, strings.Count(out.String(), "| 450 B |"), out.String())
		})
	}
}

func TestEventsAreJSONOfTheStatedSizes(t *testing.T) {
	for stamp := range uint64(2000) {
		value := appendEvent(nil, stamp)
		require.True(t, json.Valid(value), "%s", value)
		require.InDelta(t, 450, len(value), 250)
		require.Equal(t, stamp, eventStamp(value))
	}
}

func TestCheckNoticesDamagedEventsAndHalfATransaction(t *testing.T) {
	sent := eventSpec(kindRillog, &eventShape{Twice: true}).tally()
	p := sent.generator()
	whole := p.next()
	p.commit()
	require.NoError(t, sent.check(t.Context(), listStore{values: [][]byte{whole, whole}}))
	for _, values := range [][][]byte{{whole}, {whole, whole[:len(whole)-1]}, {whole, nil}} {
		assert.Error(t, sent.check(t.Context(), listStore{values: values}))
	}
}
