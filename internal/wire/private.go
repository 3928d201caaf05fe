package wire

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/pool"
)

// firstPrivateKey is far above Kafka's keys.
const firstPrivateKey int16 = 30000

// The keys of Rillog's own requests.
const (
	// KeyCommand carries the controller's messages to a broker.
	KeyCommand = firstPrivateKey + iota
	// KeyControllerRequest carries a broker's calls to the controller.
	KeyControllerRequest
	// KeyReplicate carries a follower's fetch.
	KeyReplicate
	// KeyBackup carries a client's request for a live backup.
	KeyBackup
	// KeyQueue carries a client's request to a job queue, and KeyQueueQuery one that changes nothing.
	KeyQueue
	KeyQueueQuery
	// KeyTable carries a client's append to a table, and KeyTableQuery its other requests.
	KeyTable
	KeyTableQuery
)

// IsPrivate reports whether the key is one of Rillog's own.
func IsPrivate(key int16) bool { return KindOf(key).Is(private) }

// Private is a request of Rillog's own, in Kafka's framing. Its sender and its
// handler agree on the body.
type Private struct {
	Kind, Version int16
	Body          []byte
}

// Key implements kmsg.Request, as do the methods below.
func (p *Private) Key() int16                 { return p.Kind }
func (p *Private) MaxVersion() int16          { return 0 }
func (p *Private) SetVersion(v int16)         { p.Version = v }
func (p *Private) GetVersion() int16          { return p.Version }
func (p *Private) IsFlexible() bool           { return false }
func (p *Private) AppendTo(dst []byte) []byte { return append(dst, p.Body...) }
func (p *Private) ReadFrom(src []byte) error  { p.Body = src; return nil }
func (p *Private) ResponseKind() kmsg.Response {
	return &PrivateReply{Kind: p.Kind, Version: p.Version}
}

// PrivateReply answers a Private. Err refuses the whole request, and crosses
// TCP as a code, a length and a message ahead of the body.
type PrivateReply struct {
	Kind, Version int16
	Err           error
	Body          []byte
	// Memory, if set, holds Body. Whoever is last to need that may release it.
	Memory *pool.Buffer
}

// Key implements kmsg.Response, as do the methods below.
func (p *PrivateReply) Key() int16         { return p.Kind }
func (p *PrivateReply) MaxVersion() int16  { return 0 }
func (p *PrivateReply) SetVersion(v int16) { p.Version = v }
func (p *PrivateReply) GetVersion() int16  { return p.Version }
func (p *PrivateReply) IsFlexible() bool   { return false }
func (p *PrivateReply) RequestKind() kmsg.Request {
	return &Private{Kind: p.Kind, Version: p.Version}
}

func (p *PrivateReply) AppendTo(dst []byte) []byte { return append(p.AppendHead(dst), p.Body...) }

// AppendHead appends all that comes before the body.
func (p *PrivateReply) AppendHead(dst []byte) []byte {
	code, message := errcode.Encode(p.Err)
	if message == nil {
		message = new("")
	}
	dst = binary.BigEndian.AppendUint16(dst, uint16(code))
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(*message)))
	return append(dst, *message...)
}

func (p *PrivateReply) ReadFrom(src []byte) error {
	const head = 4
	if len(src) < head || len(src) < head+int(binary.BigEndian.Uint16(src[2:])) {
		return errors.New("the reply is cut short")
	}
	end := head + int(binary.BigEndian.Uint16(src[2:]))
	p.Err, p.Body = errcode.Decode(int16(binary.BigEndian.Uint16(src)), new(string(src[head:end]))), src[end:]
	return nil
}
