package peer

import (
	"context"
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// fault is an error on the wire, with every kind that it has, in order.
type fault struct {
	Text  string `json:"Text"`
	Kinds []kind `json:"Kinds"`
}

// kind is Kafka's code, or the name of a kind that has no code to itself.
type kind struct {
	Code int16  `json:"Code,omitempty"`
	Own  string `json:"Own,omitempty"`
}

func toFault(err error) *fault {
	if err == nil {
		return nil
	}
	f := &fault{Text: err.Error()}
	f.collect(err)
	return f
}

//nolint:errorlint // this is the walk that errors.Is does
func (f *fault) collect(err error) {
	// The callee's closing and contexts are not the caller's.
	switch err {
	case rillog.ErrClosed:
		err = rillog.ErrNetwork
	case context.Canceled, context.DeadlineExceeded:
		err = rillog.ErrTimeout
	}
	switch e := err.(type) {
	case *rillog.Error:
		if errcode.Name(e) != "" {
			f.Kinds = append(f.Kinds, kind{Own: errcode.Name(e)})
		} else {
			f.Kinds = append(f.Kinds, kind{Code: e.Code()})
		}
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			f.collect(inner)
		}
	case error:
		f.collect(errors.Unwrap(e))
	}
}

func (f *fault) err() error {
	if f == nil {
		return nil
	}
	e := &remoteError{text: f.Text}
	for _, k := range f.Kinds {
		if own := errcode.Named(k.Own); own != nil {
			e.kinds = append(e.kinds, own)
		} else if k.Code != 0 {
			e.kinds = append(e.kinds, errcode.Decode(k.Code, nil))
		}
	}
	return e
}

type remoteError struct {
	text  string
	kinds []error
}

func (e *remoteError) Error() string   { return e.text }
func (e *remoteError) Unwrap() []error { return e.kinds }

func toFaults(errs []error, err error) ([]*fault, error) {
	faults := make([]*fault, len(errs))
	for i, e := range errs {
		faults[i] = toFault(e)
	}
	return faults, err
}

func fromFaults(faults []*fault, err error) ([]error, error) {
	if err != nil {
		return nil, err
	}
	errs := make([]error, len(faults))
	for i, f := range faults {
		errs[i] = f.err()
	}
	return errs, nil
}
