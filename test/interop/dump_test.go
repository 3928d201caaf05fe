package interop

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const dumpTool = "org.apache.kafka.tools.DumpLogSegments"

// gapNotes are printed for Kafka's own segments too: for what compaction
// removed, and for the first record of a segment that does not begin at 0.
var gapNotes = regexp.MustCompile(`(?m)^(Non-consecutive offsets in .*|  -?\d+ is followed by \d+)\n`)

func TestDumpLogSegmentsReadsOurFiles(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "plain", 1, map[string]string{"segment.bytes": "1048576", "index.interval.bytes": "512"})
	var sent []message
	for i := range 40 {
		messages := numbered(i*300, (i+1)*300)
		writeWithRillog(t, s, writing{"plain", codecs[i%len(codecs)], messages})
		sent = append(sent, messages...)
	}
	kept := writeAndCompact(t, s, "compacted")
	s.stop(t)

	for topic, want := range map[string][]message{"plain": sent, "compacted": messagesOf(kept)} {
		t.Run(topic, func(t *testing.T) {
			logs := s.files(t, topic, ".log")
			require.Greater(t, len(logs), 1, "segments")
			out := dump(t, logs, "--print-data-log")
			assert.Len(t, regexp.MustCompile(`(?m)^baseOffset: .* isvalid: true$`).FindAllString(out, -1), len(s.storedBatches(t, topic)))
			var got []message
			for _, m := range regexp.MustCompile(`(?m)^\| offset: .* key: (\S+)( payload: (.*))?$`).FindAllStringSubmatch(out, -1) {
				if m[2] == "" {
					m[3] = null
				}
				got = append(got, message{m[1], m[3]})
			}
			requireSame(t, want, got)

			// The tool checks every entry against the batch that it points to.
			indexes := slices.Concat(s.files(t, topic, ".index"), s.files(t, topic, ".timeindex"))
			require.Len(t, indexes, 2*len(logs))
			if *brokerKind == "kafka" && topic == "compacted" {
				return // Kafka's own time index then points at empty batches, which the tool reports
			}
			out = dump(t, indexes)
			assert.Regexp(t, `(?m)^offset: [1-9]\d* position: [1-9]`, out)
			assert.Regexp(t, `(?m)^timestamp: [1-9]\d* offset: [1-9]`, out)
			out = dump(t, s.files(t, topic, ".index"), "--index-sanity-check")
			assert.Equal(t, len(logs), strings.Count(out, "passed sanity check")+strings.Count(out, "is empty"), out)
		})
	}
}

// dump fails on any complaint, since the tool exits with 0 after most of them.
func dump(t *testing.T, files []string, flags ...string) string {
	t.Helper()
	p := startJava(t, "", dumpTool, append(flags, "--files", strings.Join(files, ","))...)
	out := p.finish(t)
	require.Empty(t, gapNotes.ReplaceAllString(p.stderr.String(), ""))
	require.Empty(t, regexp.MustCompile(`.*(isvalid: false|invalid bytes).*`).FindAllString(out, 3))
	return out
}
