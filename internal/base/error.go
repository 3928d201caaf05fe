// Package base holds what every layer shares: the error values and the seal on
// a connection. The root package gives the public ones their names.
package base

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Error is one kind of failure. Kinds are compared by identity, with errors.Is.
type Error struct {
	code      int16
	retriable bool
	text      string
	// name stands for the kind on the wire, if it has no code to itself.
	name string
}

func (e *Error) Error() string { return e.text }

// Code is Kafka's error code, or -1 for a kind that Kafka lacks.
func (e *Error) Code() int16 { return e.code }

// Name is the fixed name under which a kind without a code of its own crosses the wire, or empty.
func (e *Error) Name() string { return e.name }

// Named returns the kind with this Name, or nil.
func Named(name string) *Error { return byName[name] }

// Retriable reports whether the same call may succeed later, unchanged.
func (e *Error) Retriable() bool { return e.retriable }

// Retriable reports whether err is of a kind that may pass by itself.
func Retriable(err error) bool {
	kind, ok := errors.AsType[*Error](err)
	return ok && kind.retriable
}

// IsAny reports whether err is of one of the kinds.
func IsAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// Code is the protocol's code for err: 0 for nil, else that of the first kind
// in its tree that has one.
func Code(err error) int16 {
	if err == nil {
		return 0
	}
	if code := firstCode(err); code != noCode {
		return code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, ErrOutcomeUnknown) {
		return ErrTimeout.code
	}
	return noCode
}

func firstCode(err error) int16 {
	switch e := err.(type) { //nolint:errorlint // this is the walk that errors.As does, with a condition
	case *Error:
		return e.code
	case interface{ Unwrap() error }:
		return firstCode(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			if code := firstCode(inner); code != noCode {
				return code
			}
		}
	}
	return noCode
}

// Encode gives the code and message fields of a reply. Decode undoes it.
func Encode(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	text := err.Error()
	if len(text) > maxMessage {
		// An error may quote a client's input, and old versions give a string 15 bits of length.
		text = strings.ToValidUTF8(text[:maxMessage/2]+"..."+text[len(text)-maxMessage/2:], "")
	}
	// Kafka's replies have no other field for the finer kinds, so the message must name just those that apply.
	for _, finer := range spelledOut {
		switch is, says := errors.Is(err, finer), strings.Contains(text, finer.name); {
		case is && !says:
			text = finer.name + ": " + text
		case says && !is:
			text = strings.ReplaceAll(text, finer.name, strings.ReplaceAll(finer.name, " ", "_"))
		}
	}
	return Code(err), &text
}

const maxMessage = 2048

// Decode turns a reply's code and message, which may be nil, into an error:
// nil for code 0.
func Decode(code int16, message *string) error {
	if code == 0 {
		return nil
	}
	kind, ok := byCode[code]
	if !ok {
		kind = &Error{code: code, text: fmt.Sprintf("Kafka error code %d", code)}
	}
	if message == nil || *message == "" {
		return kind
	}
	decoded := &decodedError{text: *message}
	// The finer kinds come first, so that errors.As finds their advice on retrying.
	for _, finer := range spelledOut {
		if strings.Contains(*message, finer.name) {
			decoded.kinds = append(decoded.kinds, finer)
		}
	}
	if len(decoded.kinds) == 0 && !strings.Contains(*message, kind.text) {
		decoded.text = kind.text + ": " + *message
	}
	decoded.kinds = append(decoded.kinds, kind)
	return decoded
}

type decodedError struct {
	text  string
	kinds []error
}

func (e *decodedError) Error() string   { return e.text }
func (e *decodedError) Unwrap() []error { return e.kinds }
