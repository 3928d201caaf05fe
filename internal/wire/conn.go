package wire

import "github.com/rillog/rillog"

// NewConn returns the Conn whose clients use d.
func NewConn(d rillog.Dialer) rillog.Conn { return dialerConn{d} }

type dialerConn struct{ d rillog.Dialer }

func (c dialerConn) Dialer() rillog.Dialer { return c.d }
