package peer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAMessageMayFillItsLimitButNotPassIt(t *testing.T) {
	const limit = 256 << 20
	start := make([]byte, limit-1, limit) // never touched, so it takes no memory
	finish := func(last string) error {
		a := assembler{partial: []partial{{data: start, grown: time.Now()}}}
		_, err := a.add(header{Offset: len(start)}, []byte(last))
		return err
	}
	require.NoError(t, finish("a"))
	require.ErrorContains(t, finish("ab"), "268435456")
}
