package zookeeper

import (
	"context"
	"net"
)

// WithServer puts serve at the far end of every connection, on a pipe that is closed when it returns.
func WithServer(ctx context.Context, serve func(net.Conn)) context.Context {
	return context.WithValue(ctx, dialKey{}, func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			serve(far)
			_ = far.Close()
		}()
		return near, nil
	})
}
