package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/pool"
)

func (c *serverConn) readRequests() {
	defer close(c.pending)
	for c.lifetime.Err() == nil {
		h := pendingRequest{kind: &unknownKind}
		if err := c.readRequest(&h); err != nil {
			c.release(h, false)
			c.end(err)
			return
		}
		c.pending <- h // the writer drains it, whatever happens
	}
}

// readRequest reads and handles one request. If it fails, h still says what to release.
func (c *serverConn) readRequest(h *pendingRequest) (err error) {
	defer recoverPanic(&err)
	s := c.server
	size, err := c.readHead()
	if err != nil {
		return err
	}
	key, version := int16(binary.BigEndian.Uint16(c.head[4:])), int16(binary.BigEndian.Uint16(c.head[6:]))
	h.kind, h.id = KindOf(key), int32(binary.BigEndian.Uint32(c.head[8:]))
	if limit := s.limits.frameBytes(h.kind, c.peer); size > limit {
		return fmt.Errorf("%w: a %s of %d bytes is over the limit of %d (socket.request.max.bytes, queued.max.request.bytes)",
			errMalformed, kmsg.NameForKey(key), size, limit)
	}
	size -= fixedHeader
	if c.spareTimer != nil && key != kmsg.ApiVersions.Int16() {
		if !h.kind.Is(BrokersOnly) {
			return errTooMany
		}
		c.spareTimer.Stop()
	}

	lowest, highest, served := s.versions.Versions(key)
	if !h.kind.Known() || !served || version < lowest || version > highest {
		if h.reply, err = c.refuseUnserved(key, version); err != nil {
			return err
		}
		if _, err := c.reader.Discard(int(size)); err != nil {
			return fmt.Errorf("%w: %w", errHungUp, err)
		}
		return nil
	}
	req := h.kind.newRequest()
	req.SetVersion(version)
	if err := c.awaitThrottle(); err != nil {
		return err
	}
	if err := c.readBody(h, req, size); err != nil {
		return err
	}
	c.idle.Reset(s.limits.Idle)
	if h.query = !h.kind.Is(pipelined); h.query {
		c.queries <- struct{}{} // the writer frees a slot, whatever happens
	}
	if err := c.revoked(); err != nil {
		c.awaitAlters()
		return err
	}
	if h.alters = h.kind.Is(altersUsers); h.alters {
		c.altering.Add(1)
	}
	h.reply = s.handler.Handle(c.lifetime, c.from, req)
	h.frame.Release() // the batches are in the log
	h.frame = nil
	return nil
}

// readHead checks the size before it reads on, so that a client of another protocol is not kept waiting.
func (c *serverConn) readHead() (size int64, err error) {
	if err := c.read(c.head[:4]); err != nil {
		return 0, err
	}
	size = int64(int32(binary.BigEndian.Uint32(c.head[:])))
	if limit := c.server.limits.RequestBytes; size < fixedHeader || size > limit {
		refusal := fmt.Errorf("%w: its size is %d, and socket.request.max.bytes is %d", errMalformed, size, limit)
		if size < fixedHeader || size > ControlBytes || !c.peer {
			return 0, refusal
		}
		// A control request may exceed that limit. Its key must follow at once.
		defer time.AfterFunc(spareTimeout, func() { c.end(refusal) }).Stop()
	}
	return size, c.read(c.head[4:])
}

func (c *serverConn) readBody(h *pendingRequest, req kmsg.Request, size int64) error {
	// Handlers may keep the bytes of other requests, such as a member's metadata.
	reuse := h.kind.Is(carriesBatches)
	frameCost, decodedCost := size, decodedLimit(h.kind, size)
	if reuse {
		frameCost = pool.Capacity(size)
	}
	if err := c.accountFor(h.kind).reserve(c.lifetime, frameCost+decodedCost); err != nil {
		return err
	}
	h.held = frameCost + decodedCost
	var frame []byte
	if reuse {
		h.frame = pool.Get(size)
		frame = h.frame.Bytes[:size:size]
	} else {
		frame = make([]byte, size)
	}
	if err := c.read(frame); err != nil {
		return err
	}
	clientID, body, err := splitRequest(frame, req.IsFlexible())
	if err != nil {
		return err
	}
	if c.from.ClientID != string(clientID) {
		c.from.ClientID = string(clientID)
	}
	cost, err := c.server.decoder.decode(c.lifetime, req, body)
	if err != nil {
		return err
	}
	c.accountFor(h.kind).release(decodedCost-cost, false)
	h.held = frameCost + cost
	return nil
}

func (c *serverConn) read(p []byte) error {
	if _, err := io.ReadFull(c.reader, p); err != nil {
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	return nil
}
