package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/rillog/rillog/consumer/table"
)

const (
	maxAmount    = 1_000_000_000
	maxNameBytes = 128
	requestTime  = 10 * time.Second
)

// api writes to the table, and reads balances from the projection.
type api struct {
	events   *table.Table[event]
	balances *table.View[account]
}

type balance struct {
	account
	Version table.Version `json:"version"`
}

func (a api) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /accounts/{name}/deposits", a.change(deposited))
	mux.Handle("POST /accounts/{name}/withdrawals", a.change(withdrawn))
	mux.Handle("GET /accounts/{name}", handler(a.show))
	mux.Handle("GET /accounts/{name}/events", handler(a.history))
	mux.Handle("GET /accounts", handler(a.list))
	return mux
}

var errBadRequest = errors.New("an amount is from 1 to 1000000000, a version is a number, and a name or Idempotency-Key has at most 128 bytes")

func (a api) change(eventType string) handler {
	return func(r *http.Request) (any, error) {
		name, request := r.PathValue("name"), r.Header.Get("Idempotency-Key")
		amount, err := strconv.ParseInt(r.FormValue("amount"), 10, 64)
		if err != nil || amount < 1 || amount > maxAmount || max(len(name), len(request)) > maxNameBytes {
			return nil, errBadRequest
		}
		version, err := record(r.Context(), a.events, name, event{Type: eventType, Amount: amount, Request: request})
		if err != nil {
			return nil, err
		}
		return a.balanceAt(r.Context(), name, version)
	}
}

// show takes ?version=N, with which a caller reads its own write from any instance of the service.
func (a api) show(r *http.Request) (any, error) {
	version, err := strconv.ParseInt(r.FormValue("version"), 10, 64)
	if err != nil && r.FormValue("version") != "" {
		return nil, errBadRequest
	}
	return a.balanceAt(r.Context(), r.PathValue("name"), table.Version(version))
}

// balanceAt waits until the projection, which follows the table a moment behind, has seen the version.
func (a api) balanceAt(ctx context.Context, name string, version table.Version) (balance, error) {
	if err := a.balances.Await(ctx, name, version); err != nil {
		return balance{}, err
	}
	e, err := a.balances.Get(name)
	return balance{e.Value, e.Version}, err
}

func (a api) history(r *http.Request) (any, error) {
	var events []event
	for e, err := range a.events.History(r.Context(), r.PathValue("name")) {
		if err != nil {
			return nil, err
		}
		events = append(events, e.Value)
	}
	if events == nil {
		return nil, table.ErrNotFound
	}
	return events, nil
}

func (a api) list(*http.Request) (any, error) {
	all := map[string]int64{}
	for e, err := range a.balances.All() {
		if err != nil {
			return nil, err
		}
		all[e.Key] = e.Value.Balance
	}
	return all, nil
}

// handler answers with its result as JSON, or with the status of its error.
type handler func(*http.Request) (any, error)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTime)
	defer cancel()
	switch result, err := h(r.WithContext(ctx)); {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // it fails only if the client has gone
	case errors.Is(err, errBadRequest):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, errOverdrawn):
		http.Error(w, err.Error(), http.StatusConflict)
	case errors.Is(err, table.ErrNotFound):
		http.Error(w, "no such account", http.StatusNotFound)
	default: // a change may have been stored, which its Idempotency-Key makes safe to find out by repeating
		slog.Error("a request failed", "error", err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}
