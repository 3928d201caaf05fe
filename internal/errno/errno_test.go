package errno_test

import (
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/errno"
)

func TestAClosedPortRefuses(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	// The near end of a connection holds its port, so that nobody else can listen there.
	holder, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)

	_, err = net.Dial("tcp", holder.LocalAddr().String())
	require.True(t, errno.Refused(err), err)
	require.False(t, errno.BrokenPipe(err))
	require.NoError(t, holder.Close())
	require.NoError(t, listener.Close())
}

func TestAPipeWithoutAReaderIsBroken(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, r.Close())

	_, err = w.Write([]byte("x"))
	require.True(t, errno.BrokenPipe(err), err)
	require.False(t, errno.Full(err))
	require.NoError(t, w.Close())
}
