package wire

import (
	"time"

	"github.com/rillog/rillog/internal/chans"
)

// alterGrace is how long a connection outlives its password while it is changing users itself.
// Without the answer, a user who changes its own password would take that for a failure.
const alterGrace = 5 * time.Second

// revoked says why the connection's login has ceased to hold, or is nil.
func (c *serverConn) revoked() error {
	if c.check == nil {
		return nil
	}
	_, err := c.check()
	return err
}

// awaitAlters delays the close of a revoked connection while it has requests that alter users.
// The writer closes it as soon as they are answered.
func (c *serverConn) awaitAlters() {
	if c.altering.Load() > 0 {
		chans.Sleep(c.lifetime, alterGrace)
	}
}

// endWhenRevoked ends even a connection that is idle, or waits in a fetch.
func (c *serverConn) endWhenRevoked() {
	for c.lifetime.Err() == nil {
		again, err := c.check()
		if err != nil {
			c.awaitAlters()
			c.end(err)
			return
		}
		_ = chans.Await(c.lifetime, again) // the loop checks c.lifetime
	}
}
