package controller

import (
	"strings"
	"time"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
)

// tokenExpiryInterval is how long an expired delegation token may stay stored. Brokers refuse it meanwhile.
const tokenExpiryInterval = time.Minute

// tokenExpiryDue is the timer for the removal of expired tokens. It runs only while there are tokens.
type tokenExpiryDue struct{}

func (tokenExpiryDue) name() string { return "tokenExpiryDue" }

func (tokenExpiryDue) handle(e *Engine) {
	if e.active != nil {
		e.active.removeExpiredTokens()
	}
}

func (ac *activeController) scheduleTokenExpiry() {
	if !ac.expiringTokens && ac.cluster.shared().Count(metadata.TokenPrefix) > 0 {
		ac.expiringTokens = true
		ac.tokenExpiry.Reset(tokenExpiryInterval)
	}
}

func (ac *activeController) removeExpiredTokens() {
	var removals []coordinator.Change
	now := time.Now()
	for key, value := range ac.cluster.sharedValues {
		if !strings.HasPrefix(key, metadata.TokenPrefix) {
			continue
		}
		if token, err := metadata.DecodeToken(value); err == nil && token.Expired(now) {
			removals = append(removals, ac.cluster.keys.write(key, nil))
		}
	}
	if err := ac.commitInParts(removals); err != nil {
		ac.cfg.Logger.Warn("controller failed at removing expired delegation tokens, and will try again", "error", err)
	}
	ac.expiringTokens = false
	ac.scheduleTokenExpiry()
}
