package interop

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// null stands for a null value, as kcat prints it.
const null = "NULL"

// message is what a test hands a client to send.
type message struct{ key, value string }

// record is what a client read.
type record struct {
	topic             string
	partition         int32
	offset, timestamp int64
	message
	headers string // as name=value, with commas between
}

// writing says what to send. Every record gets the header from=TOPIC.
type writing struct {
	topic, codec string
	messages     []message
}

// reading says what to read. The reader commits and leaves its group afterwards.
type reading struct {
	group  string
	topics []string
	count  int
	// oneBatch sets the fetch size so low that each reply holds a single batch.
	oneBatch bool
}

// client is one implementation of a Kafka client.
type client struct {
	name  string
	write func(*testing.T, *server, writing)
	read  func(*testing.T, *server, reading) []record
}

var clients = []client{
	{"rillog", writeWithRillog, readWithRillog},
	{"franz", writeWithFranz, readWithFranz},
	{"sarama", writeWithSarama, readWithSarama},
	{"kcat", writeWithKcat, readWithKcat},
	{"java", writeWithJava, readWithJava},
}

// codecs are in the order of their numbers in a batch's attributes.
var codecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// numbered makes messages whose values shrink under any codec even in a batch
// of one, since clients send a batch uncompressed otherwise. Some are tombstones.
func numbered(from, to int) []message {
	var messages []message
	for i := from; i < to; i++ {
		m := message{fmt.Sprint("clé-", i), strings.Repeat(fmt.Sprint(i, " värde "), 40) + "end"}
		if i%50 == 7 {
			m = message{m.key + strings.Repeat("-", 300), null}
		}
		messages = append(messages, m)
	}
	return messages
}

func (m message) bytes() (key, value []byte) {
	if m.value == null {
		return []byte(m.key), nil
	}
	return []byte(m.key), []byte(m.value)
}

func messageOf(key, value []byte) message {
	if value == nil {
		return message{string(key), null}
	}
	return message{string(key), string(value)}
}

// addHeader notes one more of the record's headers.
func (r *record) addHeader(name string, value []byte) {
	if r.headers != "" {
		r.headers += ","
	}
	r.headers += name + "=" + string(value)
}

// input is the standard input of a client that runs as a program.
func (w writing) input() string {
	var lines strings.Builder
	for _, m := range w.messages {
		key, value := m.bytes()
		fmt.Fprintf(&lines, "%s\t%s\n", key, value)
	}
	return lines.String()
}

// parseRecords picks the records out of such a program's output.
func parseRecords(t *testing.T, lines []string) []record {
	t.Helper()
	var records []record
	for _, line := range lines {
		f := strings.Split(line, "\t")
		if f[0] != "record" {
			continue
		}
		require.Len(t, f, 8, line)
		records = append(records, record{
			f[1], int32(number(t, f[2])), number(t, f[3]), number(t, f[4]), message{f[5], f[6]}, f[7],
		})
	}
	return records
}

func number(t *testing.T, text string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(text, 10, 64)
	require.NoError(t, err)
	return n
}

// byPartition sorts records, keeping the order in which each partition's came.
func byPartition(records []record) []record {
	return slices.SortedStableFunc(slices.Values(records), func(a, b record) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
}

// requireSame reports only the first difference, as the lists are long.
func requireSame[T comparable](t *testing.T, want, got []T) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		require.Equal(t, want[i], got[i], "at index %d", i)
	}
	if len(got) != len(want) {
		t.Fatalf("got %d items, want %d", len(got), len(want))
	}
}

func messagesOf(records []record) []message {
	messages := make([]message, len(records))
	for i, r := range records {
		messages[i] = r.message
	}
	return messages
}

// nextOffsets returns, by partition, what a reader of the records should commit.
func nextOffsets(records []record, topic string) map[int32]int64 {
	next := map[int32]int64{}
	for _, r := range records {
		if r.topic == topic {
			next[r.partition] = max(next[r.partition], r.offset+1)
		}
	}
	return next
}
