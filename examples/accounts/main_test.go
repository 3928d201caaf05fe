package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type service struct {
	t    *testing.T
	url  string
	stop func()
}

func start(t *testing.T, dir string) service {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(t, run(ctx, dir, listener)) //nolint:testifylint // not on the test's goroutine
		_ = listener.Close()                       // so that no request waits for a service that did not start
	})
	s := service{t, "http://" + listener.Addr().String(), func() {
		http.DefaultClient.CloseIdleConnections() // Shutdown waits 5 s for one that was never used
		cancel()
		running.Wait()
	}}
	t.Cleanup(s.stop)
	return s
}

// call returns the status and the body.
func (s service) call(method, path, idempotencyKey string) (int, string) {
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, nil)
	require.NoError(s.t, err)
	req.Header.Set("Idempotency-Key", idempotencyKey)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(s.t, err)
	defer func() { assert.NoError(s.t, resp.Body.Close()) }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return resp.StatusCode, strings.TrimSpace(string(body))
}

func (s service) ok(method, path, idempotencyKey string) string {
	code, body := s.call(method, path, idempotencyKey)
	require.Equal(s.t, http.StatusOK, code, body)
	return body
}

func TestEachAnswerShowsItsOwnWriteAndARestartRebuildsTheBalances(t *testing.T) {
	dir := t.TempDir()
	s := start(t, dir)
	var got balance
	for i := range int64(20) {
		require.NoError(t, json.Unmarshal([]byte(s.ok("POST", "/accounts/ada/deposits?amount=5", "")), &got))
		require.Equal(t, 5*(i+1), got.Balance)
	}
	s.ok("POST", "/accounts/bob/deposits?amount=7", "")
	s.stop()

	s = start(t, dir)
	assert.JSONEq(t, `{"ada": 100, "bob": 7}`, s.ok("GET", "/accounts", ""))
	assert.JSONEq(t, fmt.Sprintf(`{"balance": 100, "version": %d}`, got.Version), s.ok("GET", fmt.Sprint("/accounts/ada?version=", got.Version), ""))
	assert.JSONEq(t, `[{"type": "opened"}, {"type": "deposited", "amount": 7}]`, s.ok("GET", "/accounts/bob/events", ""))
}

func TestWithdrawalsThatRaceNeverOverdrawAndARepeatCountsOnce(t *testing.T) {
	s := start(t, t.TempDir())
	var racing sync.WaitGroup
	for range 8 {
		racing.Go(func() { s.ok("POST", "/accounts/ada/deposits?amount=100", "salary") })
	}
	racing.Wait()
	var paid atomic.Int32
	for range 16 {
		racing.Go(func() {
			if code, body := s.call("POST", "/accounts/ada/withdrawals?amount=30", ""); code == http.StatusOK {
				paid.Add(1)
			} else {
				assert.Equal(t, http.StatusConflict, code, body)
			}
		})
	}
	racing.Wait()
	assert.EqualValues(t, 3, paid.Load())
	assert.JSONEq(t, `{"ada": 10}`, s.ok("GET", "/accounts", ""))
}

func TestBadRequestsChangeNothing(t *testing.T) {
	s := start(t, t.TempDir())
	for request, want := range map[string]int{
		"POST /accounts/ada/deposits?amount=-1":   http.StatusBadRequest,
		"POST /accounts/ada/deposits":             http.StatusBadRequest,
		"POST /accounts/ada/withdrawals?amount=1": http.StatusConflict,
		"GET /accounts/ada?version=x":             http.StatusBadRequest,
		"GET /accounts/ada":                       http.StatusNotFound,
		"GET /accounts/ada/events":                http.StatusNotFound,
	} {
		method, path, _ := strings.Cut(request, " ")
		code, body := s.call(method, path, "")
		assert.Equal(t, want, code, "%s: %s", request, body)
	}
	assert.JSONEq(t, `{}`, s.ok("GET", "/accounts", ""))
}
