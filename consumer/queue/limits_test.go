package queue

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABookHoldsOnlySoManyRunningJobs(t *testing.T) {
	b := newBook(snapshot{})
	for offset := range int64(32_768) {
		require.True(t, b.hasRoom())
		b.admit(&entry{mark: mark{offset: offset}, phase: started})
	}
	require.False(t, b.hasRoom())
}
