package stream

import (
	"fmt"
	"sort"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/batch"
)

// mostErrorBytes is what an error's text keeps in a letter that has to be cut. It may quote the whole value.
const mostErrorBytes = 1024

// letter is an undecodable record on its way to a dead-letter topic.
type letter struct {
	topic    string
	original consumer.Record
	why      string
	// compacted gives the letter a key of its own and a value, or the topic would refuse it or remove it.
	compacted bool
}

func sizeOf(rec rillog.Record) int { return batch.SizeAlone(rec.Key, rec.Value, rec.Headers) }

func header(name, value string) rillog.Header {
	return rillog.Header{Key: "rillog." + name, Value: []byte(value)}
}

// address says where the original is. No topic's name has a slash.
func (l letter) address() []byte {
	return fmt.Appendf(nil, "%s/%d/%d", l.original.Topic, l.original.Partition, l.original.Offset)
}

func (l letter) addressHeaders() []rillog.Header {
	return []rillog.Header{
		header("topic", l.original.Topic),
		header("partition", strconv.Itoa(int(l.original.Partition))),
		header("offset", strconv.FormatInt(l.original.Offset, 10)),
	}
}

// whole leaves nothing out.
func (l letter) whole() rillog.Record { return l.build(l.original.Record, l.why, nil) }

// build dates the letter with the time of sending. The topic's limits and
// retention could refuse or remove it for the original's.
func (l letter) build(kept rillog.Record, why string, truncated []string) rillog.Record {
	rec := rillog.Record{Topic: l.topic, Key: kept.Key, Value: kept.Value}
	rec.Headers = append(append(rec.Headers, kept.Headers...), l.addressHeaders()...)
	rec.Headers = append(rec.Headers, header("error", why))
	if !kept.Timestamp.IsZero() {
		rec.Headers = append(rec.Headers, header("timestamp", strconv.FormatInt(kept.Timestamp.UnixMilli(), 10)))
	}
	if len(truncated) > 0 {
		rec.Headers = append(rec.Headers, header("truncated", strings.Join(truncated, ",")))
	}
	if l.compacted {
		if rec.Key = l.address(); kept.Key != nil {
			rec.Headers = append(rec.Headers, rillog.Header{Key: "rillog.key", Value: kept.Key})
		}
		if rec.Value == nil {
			rec.Value = []byte{}
		}
	}
	return rec
}

// cut keeps at most n bytes each of the key, the value, the headers and the error.
func (l letter) cut(n int) rillog.Record {
	kept, why := l.original.Record, l.why
	var truncated []string
	if len(kept.Key) > n {
		kept.Key, truncated = kept.Key[:n], append(truncated, "key")
	}
	if len(kept.Value) > n {
		kept.Value, truncated = kept.Value[:n], append(truncated, "value")
	}
	kept.Headers = nil
	room := n
	for _, h := range l.original.Headers {
		const lengths = 2 // so that empty headers count too
		if size := len(h.Key) + len(h.Value) + lengths; size <= room {
			kept.Headers, room = append(kept.Headers, h), room-size
		}
	}
	if len(kept.Headers) < len(l.original.Headers) {
		truncated = append(truncated, "headers")
	}
	if most := min(n, mostErrorBytes); len(why) > most {
		why, truncated = strings.ToValidUTF8(why[:most], ""), append(truncated, "error")
	}
	return l.build(kept, why, truncated)
}

// least is the smallest letter that still says where the original is.
func (l letter) least() rillog.Record {
	return rillog.Record{Topic: l.topic, Key: l.address(), Value: []byte{}}
}

// within returns as much as fits into an uncompressed batch of limit bytes, or else least.
func (l letter) within(limit int) rillog.Record {
	if rec := l.whole(); sizeOf(rec) <= limit {
		return rec
	}
	// The search has tried the n before the one that it returns.
	if n := sort.Search(limit, func(n int) bool { return sizeOf(l.cut(n)) > limit }); n > 0 {
		return l.cut(n - 1)
	}
	rec := l.least()
	if rec.Headers = l.addressHeaders(); sizeOf(rec) <= limit {
		return rec
	}
	if rec.Key = nil; !l.compacted && sizeOf(rec) <= limit {
		return rec
	}
	return l.least()
}
