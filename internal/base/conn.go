package base

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/internal/pool"
)

// Node names a broker. A seed's ID is -1 when it is not known. Addr is empty
// for a broker without a listener.
type Node struct {
	ID   int32
	Addr string
}

// Reply waits for the answer to one request. Call it exactly once. An error
// means that the request may or may not have taken effect. The response is nil
// for a produce with acks=0, and otherwise belongs to the caller.
type Reply func(ctx context.Context) (kmsg.Response, error)

// Link is an ordered path to one broker: a function call in this process, a
// connection to any other. It is safe for concurrent use.
//
// Over TCP replies come in order, so a request that parks (a fetch, a join)
// needs a link of its own.
type Link interface {
	// Send sets the request's version to the highest that both ends know, and
	// hands it over. Requests take effect in the order of their Sends. An error
	// means that the broker did not get it.
	//
	// A broker in this process shares the request's memory until the Reply
	// returns. It stamps offsets and the leader epoch into produced batches,
	// and keeps no reference to them once Send returns.
	Send(ctx context.Context, req kmsg.Request) (Reply, error)
	// Close fails the replies that are still awaited.
	Close() error
}

// Dialer reaches the brokers of one cluster.
type Dialer interface {
	// Seeds lists brokers to ask for metadata.
	Seeds() []Node
	// Dial fails with ErrClosed once the dialer's owner has closed, as do the
	// Sends and Replies of its links. That error is final.
	Dial(ctx context.Context, node Node, clientID string) (Link, error)
	// Done is closed when the dialer's owner closes.
	Done() <-chan struct{}
	// Producers are drained by the dialer's owner before it closes.
	Producers() *Producers
}

// Caller says who sent a request.
type Caller struct {
	ClientID string
	// Host is the remote IP address, or empty for a caller in this process.
	Host string
	// Principal is who a caller over TCP has proved to be, such as User:alice.
	// It is empty if the listener has no security.
	Principal string
	// Canonical is the principal in the spelling that is compared.
	Canonical string
	// Peer says that the principal is a broker's.
	Peer bool
	// Loans is memory for a Reply to use, which is taken back once its response
	// is written. It is nil in this process, where the caller keeps the response.
	Loans *pool.Loans
}

// Handler is the broker's end of a Link.
type Handler interface {
	// Versions gives the range served for a request key.
	Versions(key int16) (lowest, highest int16, ok bool)
	// Handle does the part of a request whose order matters, such as an append,
	// and leaves all waiting to the Reply. An error from the Reply ends a TCP
	// connection. The batches of a Produce are valid only until Handle returns.
	Handle(ctx context.Context, from Caller, req kmsg.Request) Reply
}

// Conn is implemented only by embedding Seal.
type Conn interface {
	dialer() Dialer
	logger() *slog.Logger
}

// Seal makes the type that embeds it a Conn. Embed it through an unexported
// alias, so that it adds nothing to that type's API.
type Seal struct {
	d Dialer
	l *slog.Logger
}

// NewSeal wraps d.
func NewSeal(d Dialer) Seal { return Seal{d: d} }

// WithLogger gives a seal the logger of its owner, which may be nil.
func WithLogger(s Seal, l *slog.Logger) Seal { return Seal{s.d, l} }

func (s Seal) logger() *slog.Logger { return s.l }

// LoggerOf is for clients that have no logger of their own. It is never nil.
func LoggerOf(c Conn) *slog.Logger { return cmp.Or(c.logger(), slog.New(slog.DiscardHandler)) }

func (s Seal) dialer() Dialer { return s.d }

// DialerOf opens the seal.
func DialerOf(c Conn) Dialer { return c.dialer() }
