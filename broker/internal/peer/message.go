// Package peer makes a broker a member of its cluster. It carries the
// controller's commands to brokers and their petitions to the controller, and
// keeps a broker that is out of the cluster from serving.
package peer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
)

// A message is JSON, sent in pieces of at most pieceBytes, each a request:
//
//	header JSON, newline, piece
//
// The response to the last piece is an answer. The others' are empty.
const (
	pieceBytes = wire.ControlBytes / 2
	// maxPartialBytes and maxPartial bound the messages that are still arriving.
	maxPartialBytes = 256 << 20
	maxPartial      = 64
	// partialLife is how long a message may wait for its next piece.
	partialLife = time.Minute
)

type header struct {
	Op string `json:"Op"`
	// Cluster, To and Directory say whom the sender means, as addresses get reused.
	Cluster   string `json:"Cluster"`
	To        int32  `json:"To"`
	Directory string `json:"Directory"`
	From      int32  `json:"From"`
	// Run is random for each process, and Serial rises with each of its messages.
	Run    string `json:"Run"`
	Serial uint64 `json:"Serial"`
	Offset int    `json:"Offset"`
	More   bool   `json:"More"`
}

// jsonValue is what encoding/json takes: to decode into, a pointer. Callers keep
// the types. Type parameters here would compile all this again for each message.
type jsonValue = any

type answer struct {
	Result jsonValue `json:"Result"`
	Fault  *fault    `json:"Fault,omitempty"`
	// MaxLevel is in the answer to a greeting.
	MaxLevel metadata.Level `json:"MaxLevel,omitempty"`
}

func encodeAnswer(result jsonValue, err error) ([]byte, error) {
	return json.Marshal(answer{Result: result, Fault: toFault(err)})
}

func decodeArgs(op string, payload []byte, args jsonValue) error {
	if err := json.Unmarshal(payload, args); err != nil {
		return fmt.Errorf("%w: %s: %w", rillog.ErrInvalidRequest, op, err)
	}
	return nil
}

func encodePiece(h header, piece []byte) ([]byte, error) {
	head, err := json.Marshal(h)
	return slices.Concat(head, []byte{'\n'}, piece), err
}

func decodePiece(body []byte) (h header, piece []byte, err error) {
	head, piece, _ := bytes.Cut(body, []byte{'\n'})
	err = decodeArgs("header", head, &h)
	return h, piece, err
}

// assembler joins pieces. When it is full, the stalest message makes way.
type assembler struct {
	mu      sync.Mutex
	partial []partial // the latest to grow is last
}

type partial struct {
	run    string
	serial uint64
	data   []byte
	grown  time.Time
}

// add returns the whole message, if the piece is its last.
func (a *assembler) add(h header, piece []byte) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.partial = slices.DeleteFunc(a.partial, func(p partial) bool { return time.Since(p.grown) > partialLife })
	if h.Offset == 0 && !h.More {
		return piece, nil
	}
	var data []byte
	if i := slices.IndexFunc(a.partial, func(p partial) bool { return p.run == h.Run && p.serial == h.Serial }); i >= 0 {
		data = a.partial[i].data
		a.partial = slices.Delete(a.partial, i, i+1)
	}
	switch {
	case len(data) != h.Offset:
		return nil, fmt.Errorf("%w: the start of the message is no longer held", rillog.ErrNetwork)
	case len(data)+len(piece) > maxPartialBytes:
		return nil, fmt.Errorf("%w: the message is over %d bytes", rillog.ErrInvalidRequest, maxPartialBytes)
	}
	if data = append(data, piece...); !h.More {
		return data, nil
	}
	a.partial = append(a.partial, partial{h.Run, h.Serial, data, time.Now()})
	for len(a.partial) > maxPartial || a.held() > maxPartialBytes {
		a.partial = slices.Delete(a.partial, 0, 1)
	}
	return nil, nil
}

func (a *assembler) held() (total int) {
	for _, p := range a.partial {
		total += len(p.data)
	}
	return total
}
