package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog/consumer/table"
)

// event is something that happened to an account. The events are all that is stored.
type event struct {
	Type   string `json:"type"`
	Amount int64  `json:"amount,omitempty"`
	// Request is the caller's name for the change, which makes a repeat harmless.
	Request string `json:"request,omitempty"`
}

const (
	opened    = "opened"
	deposited = "deposited"
	withdrawn = "withdrawn"
)

var errOverdrawn = errors.New("the balance is too low")

// account is what its events add up to.
type account struct {
	Balance int64 `json:"balance"`
}

func apply(a account, e table.Entry[event]) (account, error) {
	switch e.Value.Type {
	case opened:
	case deposited:
		a.Balance += e.Value.Amount
	case withdrawn:
		a.Balance -= e.Value.Amount
	default:
		return a, fmt.Errorf("unknown event %q", e.Value.Type)
	}
	return a, nil
}

// record appends a deposit or a withdrawal, and returns its version. It decides on the account's
// history, and appends only if that is still the whole of it. So no number of
// goroutines or processes can overdraw an account, and none needs a lock.
func record(ctx context.Context, events *table.Table[event], name string, change event) (table.Version, error) {
	state, version := account{}, table.Absent
	for {
		// After a conflict, this reads only the events that came in between.
		for e, err := range events.HistoryFrom(ctx, name, version+1) {
			if err == nil {
				state, err = apply(state, e)
			}
			if err != nil {
				return 0, err
			}
			if version = e.Version; change.Request != "" && e.Value.Request == change.Request {
				return version, nil
			}
		}
		changes := []event{change}
		switch {
		case change.Type == withdrawn && change.Amount > state.Balance:
			return 0, errOverdrawn
		case version == table.Absent:
			changes = []event{{Type: opened}, change} // both or neither
		}
		if written, err := events.Append(ctx, name, version, changes...); !errors.Is(err, table.ErrConflict) {
			return written, err
		}
	}
}
