package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

// Op is an operation that brokers ask of the active controller, with arguments A
// and result R. Its one declaration, beside its handler, is all that local calls,
// forwarding and serving need. A and R cross the wire as JSON.
//
// An error means that nothing was changed, unless it is an ErrOutcomeUnknown.
//
// The operations, and the types of their arguments and results, are wiring, and
// may change. Applications use a [Controller].
type Op[A, R any] struct {
	// name is the operation's on the wire, and never changes.
	name string
	// eventName is what its times are recorded under, in Stats and the metrics.
	eventName string
	traits    Traits
	handle    handler[A, R]
}

// handler runs on the event loop. It may return a condition for its caller to
// await, so that the loop never waits for a broker.
type handler[A, R any] func(*activeController, A) (R, condition, error)

// Traits says how an operation is forwarded. It is wiring, and may change.
type Traits struct {
	// Idempotent operations are sent again when their outcome is unknown.
	Idempotent bool
	// Visible operations return once their change shows on the caller's broker.
	Visible bool
	// Urgent operations never wait for a connection behind the others.
	Urgent bool
	// Harmless operations change nothing that their caller could care about if they fail.
	Harmless bool
	// Ordered operations are refused once a later one from the same broker has arrived.
	Ordered bool
	// AwaitsJoin operations are repeated while the controller does not count their broker as alive.
	AwaitsJoin bool
}

// Caller takes a request to a controller: an Engine to its own, and a broker to
// whichever is active. It is wiring, and may change.
type Caller interface {
	Call(ctx context.Context, req Request) error
}

// Request is a [Call] of any operation. It is wiring, and may change.
type Request interface {
	Name() string
	Traits() Traits
	MarshalArgs() ([]byte, error)
	UnmarshalArgs(data []byte) error
	MarshalResult() ([]byte, error)
	// UnmarshalResult replaces the whole result, which an earlier try may have set.
	UnmarshalResult(data []byte) error
	run(ctx context.Context, e *Engine) error
}

// Call is an operation with its arguments and, afterwards, its result. It is wiring, and may change.
type Call[A, R any] struct {
	*Op[A, R]
	Args   A
	Result R
}

// operations finds an operation by its wire name. Only declare writes it, as the package is initialized.
var operations = map[string]func() Request{}

func declare[A, R any](name string, traits Traits, handle handler[A, R]) *Op[A, R] {
	op := &Op[A, R]{name, strings.ToLower(name[:1]) + name[1:], traits, handle}
	operations[name] = func() Request { return &Call[A, R]{Op: op} }
	return op
}

// timedAs is for an operation whose event name is not its wire name in lower camel case.
func (op *Op[A, R]) timedAs(eventName string) *Op[A, R] {
	op.eventName = eventName
	return op
}

// NewRequest returns an empty request for the operation with this wire name. It is wiring, and may change.
func NewRequest(name string) (Request, error) {
	if newRequest := operations[name]; newRequest != nil {
		return newRequest(), nil
	}
	return nil, fmt.Errorf("%w: controller request %.50q", rillog.ErrUnsupportedVersion, name)
}

// OpPing shows that a broker answers. It has no handler, so it does not wait for the event loop.
var OpPing = declare[none, none]("Ping", Traits{Idempotent: true, Urgent: true, Harmless: true}, nil)

// Name is the operation's on the wire.
func (op *Op[A, R]) Name() string { return op.name }

// Traits says how the operation is forwarded.
func (op *Op[A, R]) Traits() Traits { return op.traits }

// Call runs the operation on the controller that via reaches.
func (op *Op[A, R]) Call(ctx context.Context, via Caller, args A) (R, error) {
	c := &Call[A, R]{Op: op, Args: args}
	err := via.Call(ctx, c)
	return c.Result, err
}

// MarshalArgs implements Request.
func (c *Call[A, R]) MarshalArgs() ([]byte, error) { return json.Marshal(c.Args) }

// UnmarshalArgs implements Request.
func (c *Call[A, R]) UnmarshalArgs(data []byte) error { return json.Unmarshal(data, &c.Args) }

// MarshalResult implements Request.
func (c *Call[A, R]) MarshalResult() ([]byte, error) { return json.Marshal(c.Result) }

// UnmarshalResult implements Request.
func (c *Call[A, R]) UnmarshalResult(data []byte) error {
	c.Result = *new(R)
	return json.Unmarshal(data, &c.Result)
}

func (c *Call[A, R]) run(ctx context.Context, e *Engine) (err error) {
	if c.handle == nil {
		return nil
	}
	c.Result, err = submit(ctx, e, c.eventName, func(ac *activeController) (R, condition, error) { return c.handle(ac, c.Args) })
	return err
}

// Call implements Caller. It fails with ErrNotController unless this engine is the
// active controller. A change shows in this broker's view and replicas when it returns.
func (e *Engine) Call(ctx context.Context, req Request) error {
	if !chans.Closed(e.attached) {
		return fmt.Errorf("%w: it is not part of a broker", rillog.ErrNotController)
	}
	return req.run(ctx, e)
}
