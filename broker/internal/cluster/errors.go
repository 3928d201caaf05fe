package cluster

import (
	"context"
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// wireError is an error on the wire, with every kind that it has, in order.
type wireError struct {
	Text  string `json:"Text"`
	Kinds []kind `json:"Kinds"`
}

// kind is Kafka's code, or the name of a kind that has no code to itself.
type kind struct {
	Code int16  `json:"Code,omitempty"`
	Own  string `json:"Own,omitempty"`
}

func toWireError(err error) *wireError {
	if err == nil {
		return nil
	}
	w := &wireError{Text: err.Error()}
	w.collect(err)
	return w
}

//nolint:errorlint // this is the walk that errors.Is does
func (w *wireError) collect(err error) {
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
			w.Kinds = append(w.Kinds, kind{Own: errcode.Name(e)})
		} else {
			w.Kinds = append(w.Kinds, kind{Code: e.Code()})
		}
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			w.collect(inner)
		}
	case error:
		w.collect(errors.Unwrap(e))
	}
}

func (w *wireError) err() error {
	if w == nil {
		return nil
	}
	e := &remoteError{text: w.Text}
	for _, k := range w.Kinds {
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

func toWireErrors(errs []error, err error) ([]*wireError, error) {
	encoded := make([]*wireError, len(errs))
	for i, e := range errs {
		encoded[i] = toWireError(e)
	}
	return encoded, err
}

func fromWireErrors(encoded []*wireError, err error) ([]error, error) {
	if err != nil {
		return nil, err
	}
	errs := make([]error, len(encoded))
	for i, w := range encoded {
		errs[i] = w.err()
	}
	return errs, nil
}
