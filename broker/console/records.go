package console

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/producer"
)

const (
	recordsPerPage = 25
	// searchedPartitions keeps a link, which has an offset for each, within what servers take.
	searchedPartitions = 1000
)

type recordList struct {
	Topic string
	// Only is the partition that is shown, or nil for several.
	Only       *span
	Partitions int
	Rows       []recordRow
	// Unfinished says that the search ran out of time or bytes, so that the next page may have what belongs on this one.
	Unfinished bool
	// Indexed says that the key was looked up in a table's index, and so exactly.
	Indexed bool
	// These are links. Earlier and Later are empty at the ends.
	First, Earlier, Later, Latest string
}

// records is the bare form until a topic is named.
func (c *Console) records(ctx context.Context, p *page) (*recordList, error) {
	p.Title, p.Section = "Records", "records"
	if p.Param("topic") == "" {
		return nil, nil
	}
	t, err := p.topic(p.Param("topic"))
	if err != nil {
		return nil, err
	}
	partitions, err := p.partitions(t)
	if err != nil {
		return nil, err
	}
	s := &search{cluster: c.dial(), coder: c.coder, matches: keyMatcher(p.query.Get("key")), budget: searchBytes}
	defer s.cluster.Close()
	s.likely = int(producer.PartitionForKey([]byte(p.Param("key")), int32(len(partitions))))
	s.index = c.findIndex(ctx, t, spellings(p.query.Get("key")))
	if err := c.place(ctx, p, s, partitions); err != nil {
		return nil, err
	}
	p.warn(s.run(ctx))

	list := &recordList{Topic: t.Name, Partitions: len(partitions), Rows: s.rows, Unfinished: s.unfinished, Indexed: s.index != nil}
	link := url.Values{"view": {"records"}, "topic": {t.Name}}
	if len(partitions) == 1 {
		list.Only = &s.spans[0]
		link.Set("partition", fmt.Sprint(partitions[0].Partition))
	}
	if s.matches != nil {
		link.Set("key", p.query.Get("key"))
	}
	list.Latest = "?" + link.Encode()
	if slices.ContainsFunc(s.spans, func(s span) bool { return s.low > s.Start }) {
		list.First = list.Latest + "&after=" + cursor(s.spans, func(span) int64 { return 0 })
		list.Earlier = list.Latest + "&before=" + cursor(s.spans, func(s span) int64 { return s.low })
	}
	if slices.ContainsFunc(s.spans, func(s span) bool { return s.high < s.End }) {
		list.Later = list.Latest + "&after=" + cursor(s.spans, func(s span) int64 { return s.high })
	}
	return list, nil
}

// partitions gives the one that the query names, or else all.
func (p *page) partitions(t *metadata.Topic) ([]rillog.TopicPartition, error) {
	if p.Param("partition") != "" && !strings.EqualFold(p.Param("partition"), "all") {
		id, err := p.number("partition", 0, int64(len(t.Partitions)-1))
		return partitionsOf(t, int(id), int(id)+1), err
	}
	if len(t.Partitions) > searchedPartitions {
		return nil, fmt.Errorf("%w: name a partition, since this topic has more than %s", errBadQuery, grouped(searchedPartitions))
	}
	return partitionsOf(t, 0, len(t.Partitions)), nil
}

// spellings takes a key as it is stored or as it is shown.
func spellings(typed string) [][]byte {
	trimmed := strings.TrimSpace(typed)
	if trimmed == "" {
		return nil
	}
	keys := [][]byte{[]byte(typed), []byte(trimmed)}
	if unescaped, err := strconv.Unquote(`"` + strings.ReplaceAll(trimmed, `"`, `\"`) + `"`); err == nil {
		keys = append(keys, []byte(unescaped))
	}
	return slices.CompactFunc(keys, bytes.Equal)
}

// keyMatcher takes any spelling, in any case. It is nil for no key.
func keyMatcher(typed string) func(key []byte) bool {
	keys := spellings(typed)
	if keys == nil {
		return nil
	}
	return func(key []byte) bool {
		// EqualFold takes all invalid bytes for the same one.
		return slices.ContainsFunc(keys, func(s []byte) bool {
			return bytes.EqualFold(s, key) && (bytes.Equal(s, key) || utf8.Valid(s) && utf8.Valid(key))
		})
	}
}

// cursor is a place in the topic: an offset for each partition, in order.
func cursor(spans []span, offset func(span) int64) string {
	offsets := make([]string, len(spans))
	for i, s := range spans {
		offsets[i] = strconv.FormatInt(offset(s), 10)
	}
	return strings.Join(offsets, ".")
}

// place says where the search begins, and which way it goes. It leaves out partitions whose leaders do not answer.
func (c *Console) place(ctx context.Context, p *page, s *search, partitions []rillog.TopicPartition) error {
	from, err := c.origins(ctx, p, partitions)
	if err != nil {
		return err
	}
	s.backward = p.Param("offset")+p.Param("time")+p.Param("after") == ""
	ctx, cancel := halfTheTime(ctx)
	defer cancel()
	starts, ends, err := c.bounds(ctx, p.image, partitions)
	answered := 0
	for i, tp := range partitions {
		part := span{TopicPartition: tp, Start: offsetIn(starts, tp), End: offsetIn(ends, tp)}
		if part.Start < 0 || part.End < 0 {
			part.Start, part.End = from[i], from[i] // nothing is read, and the links keep its place
		} else {
			answered++
		}
		part.low = min(max(from[i], part.Start), part.End)
		part.high = part.low
		s.spans = append(s.spans, part)
	}
	if err != nil && answered > 0 {
		p.warn(fmt.Errorf("%d of %d partitions are left out: %w", len(partitions)-answered, len(partitions), err))
		return nil
	}
	return err
}

// origins gives each partition the offset that the query asks for, or one past any end.
func (c *Console) origins(ctx context.Context, p *page, partitions []rillog.TopicPartition) ([]int64, error) {
	given := slices.DeleteFunc([]string{"offset", "time", "after", "before"}, func(name string) bool { return p.Param(name) == "" })
	from := slices.Repeat([]int64{math.MaxInt64}, len(partitions))
	if len(given) == 0 {
		return from, nil
	}
	var err error
	switch name := given[0]; {
	case len(given) > 1:
		err = fmt.Errorf("%w: give only one of %s", errBadQuery, strings.Join(given, " and "))
	case name == "offset" && len(partitions) > 1:
		err = fmt.Errorf("%w: an offset needs a partition", errBadQuery)
	case name == "offset":
		from[0], err = p.number(name, 0, math.MaxInt64)
	case name == "time":
		err = c.atTime(ctx, p, partitions, from)
	default:
		offsets := strings.Split(p.Param(name), ".")
		clear(from) // a partition that is newer than the link is all after it
		for i, text := range offsets {
			offset, err := strconv.ParseInt(text, 10, 64)
			if err != nil || offset < 0 || i >= len(from) {
				return nil, fmt.Errorf("%w: the link does not fit this topic", errBadQuery)
			}
			from[i] = offset
		}
	}
	return from, err
}

func (c *Console) atTime(ctx context.Context, p *page, partitions []rillog.TopicPartition, from []int64) error {
	at, err := parseTime(p.Param("time"), p.Now, past)
	if err != nil {
		return err
	}
	ctx, cancel := halfTheTime(ctx)
	defer cancel()
	found, err := c.offsets(ctx, p.image, partitions, max(at.UnixMilli(), 0))
	if len(found) == 0 {
		return err
	}
	if err != nil {
		p.warn(fmt.Errorf("the time was not found in every partition: %w", err))
	}
	for i, tp := range partitions {
		if offset := offsetIn(found, tp); offset >= 0 {
			from[i] = offset
		}
	}
	return nil
}

type recordDetail struct {
	Topic string
	recordRow
}

// record is the page of one record, or one of its parts as a file.
func (c *Console) record(ctx context.Context, p *page) (*recordDetail, error) {
	p.Title, p.Section = "Record", "records"
	t, err := p.topic(p.Param("topic"))
	if err != nil {
		return nil, err
	}
	partition, err := p.number("partition", 0, int64(len(t.Partitions)-1))
	if err != nil {
		return nil, err
	}
	offset, err := p.number("offset", 0, math.MaxInt64-1)
	if err != nil {
		return nil, err
	}
	tp := rillog.TopicPartition{Topic: t.Name, Partition: int32(partition)}
	starts, ends, err := c.bounds(ctx, p.image, []rillog.TopicPartition{tp})
	if err != nil {
		return nil, err
	}
	r := reader{tp: tp, next: max(offset, starts[tp]), end: min(offset+1, ends[tp]), want: 1, whole: true, coder: c.coder}
	cluster := c.dial()
	defer cluster.Close()
	if err := r.read(ctx, cluster); err != nil {
		return nil, err
	}
	if len(r.rows) == 0 {
		return nil, fmt.Errorf("%w: %v has no record at offset %s", errNoPage, tp, grouped(offset))
	}
	if r.rows[0].Note != "" {
		return &recordDetail{t.Name, r.rows[0]}, p.offer("", nil)
	}
	return &recordDetail{t.Name, r.rows[0]}, p.offer(fmt.Sprintf("%v-%d", tp, offset), map[string][]byte{"key": r.key, "value": r.value})
}
