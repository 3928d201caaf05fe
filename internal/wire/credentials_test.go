package wire

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// expiringSessions keeps to Kafka's rules for one connection whose SASL sessions end.
type expiringSessions struct {
	lifetime, loginTakes time.Duration
	refuseFrom           int // the first login to fail, if any

	began, ends     time.Time
	loggingIn       bool
	logins, records int
}

func (s *expiringSessions) handle(_ context.Context, _ Caller, req kmsg.Request) rillog.Reply {
	switch req := req.(type) {
	case *kmsg.SASLHandshakeRequest:
		if s.logins > 1 && time.Since(s.began) < time.Second {
			return answer(&kmsg.SASLHandshakeResponse{Version: req.Version, ErrorCode: errcode.Of(rillog.ErrIllegalSASLState)})
		}
		s.began, s.loggingIn = time.Now(), true
		return answer(req.ResponseKind())
	case *kmsg.SASLAuthenticateRequest:
		time.Sleep(s.loginTakes)
		resp := &kmsg.SASLAuthenticateResponse{Version: req.Version, SessionLifetimeMillis: s.lifetime.Milliseconds()}
		if s.logins++; s.logins == s.refuseFrom {
			resp.ErrorCode = errcode.Of(rillog.ErrAuthenticationFailed)
		}
		s.ends, s.loggingIn = time.Now().Add(s.lifetime), false
		return answer(resp)
	}
	if s.loggingIn || !time.Now().Before(s.ends) {
		return func(context.Context) (kmsg.Response, error) { return nil, errors.New("no session") }
	}
	s.records++
	return answer(nil)
}

func (s *expiringSessions) link(t *testing.T) rillog.Link {
	script := newScript(s.handle)
	for _, key := range []kmsg.Key{kmsg.SASLHandshake, kmsg.SASLAuthenticate} {
		script.versions[key.Int16()] = kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: 1}
	}
	r := newRig(t, script, Limits{})
	r.remote.SetCredentials(rillog.Credentials{Mechanism: "PLAIN", LogIn: func(exchange func([]byte) ([]byte, error)) error {
		_, err := exchange(nil)
		return err
	}})
	return r.link()
}

func TestNoUnacknowledgedRecordIsSentPastTheEndOfASession(t *testing.T) {
	for _, lifetime := range []time.Duration{300 * time.Millisecond, time.Second, 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s := &expiringSessions{lifetime: lifetime}
			link := s.link(t)
			for i := range 200 {
				if time.Sleep(50 * time.Millisecond); i == 100 {
					time.Sleep(time.Minute)
				}
				_, err := roundTrip(t.Context(), link, produce(0, nil))
				require.NoError(t, err)
			}
			synctest.Wait()
			assert.Equal(t, 200, s.records, lifetime)
			assert.Less(t, s.logins, 100, lifetime)
		})
	}
}

func TestASenderThatGivesUpDuringALoginLeavesTheLinkUsable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &expiringSessions{lifetime: time.Minute, loginTakes: 2 * time.Second}
		link := s.link(t)
		time.Sleep(time.Minute)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := link.Send(impatient, produce(0, nil))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = roundTrip(t.Context(), link, produce(0, nil))
		require.NoError(t, err)
		synctest.Wait()
		assert.Equal(t, 1, s.records)
	})
}

func TestARefusedSecondLoginFailsTheSendThatAwaitsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := (&expiringSessions{lifetime: time.Minute, refuseFrom: 2}).link(t)
		time.Sleep(time.Minute)
		_, err := link.Send(t.Context(), produce(0, nil))
		require.ErrorIs(t, err, rillog.ErrNetwork)
		require.ErrorContains(t, err, "authentication failed")
	})
}
