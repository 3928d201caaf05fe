package zookeeper

import (
	"context"
	"net"
)

// WithServer puts serve at the far end of every connection, on a pipe that is closed when it returns.
func WithServer(cfg Config, serve func(net.Conn)) Config {
	cfg.dial = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			serve(far)
			_ = far.Close()
		}()
		return near, nil
	}
	return cfg
}
