package wire

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// kmsg allocates an array by its declared length, which it checks only against
// the bytes that remain. So a frame can cost many times its size, and the
// server guards against that in two ways. It scans a Produce, which may be
// large, before kmsg sees it. Other requests are kept small, decoded one at a
// time unless tiny, and measured afterwards.
const (
	// worstExpansion bounds the bytes that kmsg allocates for each that it reads.
	worstExpansion = 256
	// tinyFrame is the largest request that is decoded concurrently with others.
	tinyFrame = 4 << 10

	// A decoded request may take this many times its frame, plus expansionSlack.
	produceExpansion = 2
	otherExpansion   = 16
	expansionSlack   = 16 << 10
	// maxProduceCost is room for a quarter of a million partitions.
	maxProduceCost = 16 << 20

	entryCost = 64  // a topic or partition of a Produce
	tagCost   = 384 // an unknown tag, at worst with a map of its own
)

// decodedLimit is the most memory that a request may take beside its frame.
func decodedLimit(kind *Kind, size int64) int64 {
	if kind.Is(carriesBatches) {
		return min(size*produceExpansion, maxProduceCost) + expansionSlack
	}
	if kind.Is(private) {
		return expansionSlack // its body is decoded by its handler
	}
	return size*otherExpansion + expansionSlack
}

// decoder is a semaphore that lets one request above tinyFrame be decoded at a time.
type decoder chan struct{}

// decode fills in req, which then points into body, and returns the further memory that it takes.
func (sem decoder) decode(ctx context.Context, req kmsg.Request, body []byte) (cost int64, err error) {
	_, isProduce := req.(*kmsg.ProduceRequest)
	kind := KindOf(req.Key())
	limit := decodedLimit(kind, int64(len(body)))
	switch {
	case isProduce:
		if cost, err = scanProduce(body, req.GetVersion(), req.IsFlexible()); err == nil && cost <= limit {
			err = req.ReadFrom(body)
		}
	case len(body) > tinyFrame && !kind.Is(private):
		select {
		case sem <- struct{}{}:
			defer func() { <-sem }()
		case <-ctx.Done():
			return 0, ctx.Err()
		}
		fallthrough
	default:
		if err = req.ReadFrom(body); err == nil {
			cost = footprint(reflect.ValueOf(req))
		}
	}
	name := kmsg.NameForKey(req.Key())
	if err != nil {
		return 0, fmt.Errorf("%w: %s version %d: %w", errMalformed, name, req.GetVersion(), err)
	}
	if cost > limit {
		return 0, fmt.Errorf("%w: a %s of %d bytes takes %d when decoded", errMalformed, name, len(body), cost)
	}
	return cost, nil
}

var errCutShort = errors.New("it declares more than it holds")

// scanProduce checks that a Produce holds all that it declares, and returns
// what kmsg will allocate for it.
func scanProduce(body []byte, version int16, flexible bool) (cost int64, err error) {
	const acksAndTimeout, partitionIndex = 6, 4
	c := cursor{rest: body, flexible: flexible}
	if version >= 3 {
		cost += int64(len(c.take(c.length(2)))) // transactional id
	}
	c.take(acksAndTimeout)
	for topics := c.length(4); topics > 0 && !c.bad; topics-- {
		if version >= 13 {
			c.take(16) // topic id
		} else {
			cost += int64(len(c.take(c.length(2))))
		}
		for partitions := c.length(4); partitions > 0 && !c.bad; partitions-- {
			c.take(partitionIndex)
			c.take(c.length(4))
			cost += entryCost + tagCost*c.skipTags()
		}
		cost += entryCost + tagCost*c.skipTags()
	}
	if cost += tagCost * c.skipTags(); c.bad {
		return 0, errCutShort
	}
	return cost, nil
}

// footprint estimates the memory that v points to. Byte slices are left out,
// since kmsg does not copy them.
func footprint(v reflect.Value) (size int64) {
	switch v.Kind() {
	case reflect.String:
		return int64(v.Len())
	case reflect.Map:
		return int64(v.Len()) * tagCost
	case reflect.Pointer:
		if !v.IsNil() {
			return int64(v.Type().Elem().Size()) + footprint(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			size += footprint(v.Field(i))
		}
	case reflect.Slice:
		if elem := v.Type().Elem(); elem.Kind() != reflect.Uint8 {
			size = int64(v.Cap()) * int64(elem.Size())
			for i := range v.Len() {
				size += footprint(v.Index(i))
			}
		}
	}
	return size
}
