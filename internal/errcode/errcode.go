// Package errcode carries errors across the wire, as Kafka's codes and fixed names.
package errcode

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rillog/rillog"
)

const noCode = -1

// names stand on the wire for the kinds that have no code to themselves. They never
// change: brokers and clients of every release match them, while an error's text may be reworded.
var names = map[error]string{
	rillog.ErrLocked:         "directory is in use",
	rillog.ErrNewerFormat:    "data is from a newer version of Rillog",
	rillog.ErrOutcomeUnknown: "outcome is unknown",
	rillog.ErrDiskFull:       "disk is full",
}

// spelledOut lists the kinds that Decode recognizes by their name in a message.
var spelledOut = []error{rillog.ErrDiskFull, rillog.ErrOutcomeUnknown}

// Name is the fixed name of a kind without a code of its own, or empty.
func Name(kind error) string { return names[kind] }

// Named returns the kind with this Name, or nil.
func Named(name string) error {
	for kind, its := range names {
		if its == name {
			return kind
		}
	}
	return nil
}

// Retriable reports whether err is of a kind that may pass by itself.
func Retriable(err error) bool {
	kind, ok := errors.AsType[*rillog.Error](err)
	return ok && kind.Retriable()
}

// IsAny reports whether err is of one of the kinds.
func IsAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// Of is the protocol's code for err: 0 for nil, else that of the first kind
// in its tree that has one.
func Of(err error) int16 {
	if err == nil {
		return 0
	}
	if code := firstCode(err); code != noCode {
		return code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, rillog.ErrOutcomeUnknown) {
		return firstCode(rillog.ErrTimeout)
	}
	return noCode
}

func firstCode(err error) int16 {
	switch e := err.(type) { //nolint:errorlint // this is the walk that errors.As does, with a condition
	case *rillog.Error:
		return e.Code()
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
		switch is, says := errors.Is(err, finer), strings.Contains(text, names[finer]); {
		case is && !says:
			text = names[finer] + ": " + text
		case says && !is:
			text = strings.ReplaceAll(text, names[finer], strings.ReplaceAll(names[finer], " ", "_"))
		}
	}
	return Of(err), &text
}

const maxMessage = 2048

// Decode turns a reply's code and message, which may be nil, into an error:
// nil for code 0.
func Decode(code int16, message *string) error {
	if code == 0 {
		return nil
	}
	kind := rillog.ErrorForCode(code)
	if message == nil || *message == "" {
		return kind
	}
	decoded := &decodedError{text: *message}
	// The finer kinds come first, so that errors.As finds their advice on retrying.
	for _, finer := range spelledOut {
		if strings.Contains(*message, names[finer]) {
			decoded.kinds = append(decoded.kinds, finer)
		}
	}
	if len(decoded.kinds) == 0 && !strings.Contains(*message, kind.Error()) {
		decoded.text = kind.Error() + ": " + *message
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
