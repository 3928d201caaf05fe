package wire

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/pool"
)

// Caller says who sent a request.
type Caller struct {
	ClientID string
	// Host is the remote IP address, or empty for a caller in this process.
	Host string
	// Trusted marks a caller in another process that has the rights of this one, and so no Host. It may outlive the broker.
	Trusted bool
	// Principal is who a caller over TCP has proved to be, such as User:alice.
	// It is empty if the listener has no security.
	Principal string
	// Canonical is the principal in the spelling that is compared.
	Canonical string
	// Peer says that the principal is a broker's.
	Peer bool
	// AuthorizeCreate, unless nil, is asked before a Metadata request creates a topic.
	AuthorizeCreate func(topic string) error
	// MayDescribe, unless nil, says which topics a subscription's pattern may match. It is safe for concurrent use.
	MayDescribe func(topic string) bool
	// Authorize, unless nil, must be asked for the rights that a fetch or a private request's body needs. It answers as of the call of Handle.
	Authorize Authorize
	// Loans is memory for a Reply to use, which is taken back once its response
	// is written. It is nil in this process, where the caller keeps the response.
	Loans *pool.Loans
	// Throttle holds up the connection's next request. It is nil in this process.
	Throttle *Throttle
	// ByToken says that the principal logged in with a delegation token.
	ByToken bool
}

// Authorize refuses a caller a right.
type Authorize = func(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) error

// Handler is the broker's end of a Link.
type Handler interface {
	// Versions gives the range served for a request key.
	Versions(key int16) (lowest, highest int16, ok bool)
	// Handle does the part of a request whose order matters, such as an append,
	// and leaves all waiting to the Reply. An error from the Reply ends a TCP
	// connection. The batches of a Produce are valid only until Handle returns.
	Handle(ctx context.Context, from Caller, req kmsg.Request) rillog.Reply
}
