// Package protocol holds what a queue's clients and its broker share: jobs, requests, their
// encoding and their limits. It is wiring, and may change. The encoding may only gain fields.
package protocol

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/rillog/rillog"
)

// Message lists its fields once, in rising order of number, for both encoding and decoding.
//
// The bytes are those of Protocol Buffers, with zigzag integers. A zero field is left out,
// and a field of an unknown number is passed over.
type Message interface{ Fields(c *Codec) }

// Codec writes or reads one message.
type Codec struct {
	buf      []byte
	decoding bool
	// read is how much of buf has been decoded. Slicing buf instead would cost a write barrier for each field.
	read int
	// tag is that of the field to be read next, or else noTag.
	tag uint64
	bad bool
}

const (
	varintType = 0
	bytesType  = 2
	// noTag lies above every tag. So one comparison, which is inlined, passes over the many fields that a message lacks.
	noTag = math.MaxUint64
)

// ErrMalformed reports bytes that are no message.
var ErrMalformed = fmt.Errorf("%w: a queue's message is malformed, or lists too many of something", rillog.ErrInvalidRequest)

// Append encodes m at the end of buf.
func Append(buf []byte, m Message) []byte {
	c := writing(buf)
	m.Fields(&c)
	return c.buf
}

// Decode fills in m, which must be zero. Its byte slices point into data.
func Decode(data []byte, m Message) error {
	var c Codec
	c.startReading(data)
	m.Fields(&c)
	return c.finish()
}

func writing(buf []byte) Codec { return Codec{buf: buf, tag: noTag} }

func (c *Codec) startReading(data []byte) {
	c.buf, c.read, c.decoding = data, 0, true
	c.readTag()
}

func (c *Codec) finish() error {
	for c.tag != noTag {
		c.skip()
	}
	if c.bad {
		return ErrMalformed
	}
	return nil
}

func (c *Codec) fail() { c.read, c.tag, c.bad = len(c.buf), noTag, true }

func (c *Codec) uvarint() uint64 {
	n, size := binary.Uvarint(c.buf[c.read:])
	if size <= 0 {
		c.fail()
		return 0
	}
	c.read += size
	return n
}

func (c *Codec) readTag() {
	if c.read == len(c.buf) {
		c.tag = noTag
	} else if c.tag = uint64(c.buf[c.read]); c.tag-1 < 0x7f {
		c.read++
	} else if c.tag = c.uvarint(); c.tag == 0 || c.tag == noTag {
		c.fail()
	}
}

func (c *Codec) readVarint() int64 {
	n := c.uvarint()
	c.readTag()
	return int64(n>>1) ^ -int64(n&1)
}

func (c *Codec) readBytes() []byte {
	n := c.uvarint()
	if n > uint64(len(c.buf)-c.read) {
		c.fail()
		return nil
	}
	end := c.read + int(n)
	value := c.buf[c.read:end:end]
	c.read = end
	c.readTag()
	return value
}

func (c *Codec) skip() {
	switch c.tag & 7 {
	case varintType:
		c.readVarint()
	case bytesType:
		c.readBytes()
	default:
		c.fail()
	}
}

// at moves to a field, and reports whether the message has it.
func (c *Codec) at(tag uint64) bool {
	for c.tag < tag {
		c.skip()
	}
	return c.tag == tag
}

// count says how often a field of bytes is repeated, and fails the message past a limit.
func (c *Codec) count(number uint64, limit int) (n int) {
	c.at(number<<3 | bytesType)
	for ahead := *c; ahead.tag == number<<3|bytesType; ahead.skip() {
		if n++; n > limit {
			c.fail()
			return 0
		}
	}
	return n
}

func (c *Codec) writeLength(number uint64, n int) {
	c.buf = binary.AppendUvarint(binary.AppendUvarint(c.buf, number<<3|bytesType), uint64(n))
}

// Int is an integer field.
func Int[T integer](c *Codec, number uint64, v *T) {
	if *v != 0 || c.tag>>3 <= number {
		intField(c, number, v)
	}
}

type integer interface {
	~int | ~int64 | ~int32 | ~uint8
}

func intField[T integer](c *Codec, number uint64, v *T) {
	if !c.decoding {
		c.buf = binary.AppendVarint(binary.AppendUvarint(c.buf, number<<3), int64(*v))
	} else if c.at(number << 3) {
		n := c.readVarint()
		if *v = T(n); int64(*v) != n {
			c.fail()
		}
	}
}

// Bool is a field that is true or absent.
func (c *Codec) Bool(number uint64, v *bool) {
	if *v || c.tag>>3 <= number {
		c.boolField(number, v)
	}
}

func (c *Codec) boolField(number uint64, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if Int(c, number, &n); c.decoding {
		*v = n != 0
	}
}

// String is a field of any bytes.
func (c *Codec) String(number uint64, v *string) {
	if *v != "" || c.tag>>3 <= number {
		c.stringField(number, v)
	}
}

func (c *Codec) stringField(number uint64, v *string) {
	if !c.decoding {
		c.writeLength(number, len(*v))
		c.buf = append(c.buf, *v...)
	} else if c.at(number<<3 | bytesType) {
		*v = string(c.readBytes())
	}
}

// Bytes is a field that keeps nil and empty apart.
func (c *Codec) Bytes(number uint64, v *[]byte) {
	if *v != nil || c.tag>>3 <= number {
		c.bytesField(number, v)
	}
}

func (c *Codec) bytesField(number uint64, v *[]byte) {
	if !c.decoding {
		c.writeLength(number, len(*v))
		c.buf = append(c.buf, *v...)
	} else if c.at(number<<3 | bytesType) {
		*v = c.readBytes()
	}
}

// Ints is a list of at most limit integers, packed as differences.
func (c *Codec) Ints(number uint64, v *[]int64, limit int) {
	var packed []byte
	var last int64
	if !c.decoding && len(*v) > 0 {
		packed = make([]byte, 0, binary.MaxVarintLen64+len(*v))
		for _, n := range *v {
			packed, last = binary.AppendVarint(packed, n-last), n
		}
	}
	for c.Bytes(number, &packed); c.decoding && len(packed) > 0; {
		step, size := binary.Varint(packed)
		if size <= 0 || len(*v) == limit {
			c.fail()
			return
		}
		last += step
		*v, packed = append(*v, last), packed[size:]
	}
}

// Blobs is a list of at most limit byte strings.
func (c *Codec) Blobs(number uint64, v *[][]byte, limit int) {
	if !c.decoding {
		for _, blob := range *v {
			c.writeLength(number, len(blob))
			c.buf = append(c.buf, blob...)
		}
		return
	}
	if n := c.count(number, limit); n > 0 {
		*v = make([][]byte, n)
	}
	for i := range *v {
		(*v)[i] = c.readBytes()
	}
}

// Nested is a message within a message.
func (c *Codec) Nested(number uint64, m Message) {
	if !c.decoding {
		c.writeNested(number, m, false)
	} else if c.at(number<<3 | bytesType) {
		c.readNested(m)
	}
}

func (c *Codec) writeNested(number uint64, m Message, evenEmpty bool) {
	before := len(c.buf)
	c.writeLength(number, 0)
	start := len(c.buf)
	m.Fields(c)
	switch size := len(c.buf) - start; {
	case size == 0 && !evenEmpty:
		c.buf = c.buf[:before]
	case size < 0x80:
		c.buf[start-1] = byte(size)
	default:
		var length [binary.MaxVarintLen64]byte
		c.buf = slices.Replace(c.buf, start-1, start, binary.AppendUvarint(length[:0], uint64(size))...)
	}
}

func (c *Codec) readNested(m Message) {
	data := c.readBytes()
	outer := *c
	c.startReading(data)
	if m.Fields(c); c.finish() == nil {
		*c = outer
	}
}

// List is a list of at most limit messages. The limit bounds what a hostile message can allocate.
func List[T any, P interface {
	*T
	Message
}](c *Codec, number uint64, v *[]T, limit int) {
	if !c.decoding {
		for i := range *v {
			c.writeNested(number, P(&(*v)[i]), true)
		}
		return
	}
	if n := c.count(number, limit); n > 0 {
		*v = make([]T, n)
	}
	for i := range *v {
		c.readNested(P(&(*v)[i]))
	}
}
