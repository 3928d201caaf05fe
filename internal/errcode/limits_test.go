package errcode

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALongErrorLosesItsMiddleOnTheWire(t *testing.T) {
	half := strings.Repeat("x", 1024)
	for text, want := range map[string]string{half + half: half + half, half + "m" + half: half + "..." + half} {
		_, message := Encode(errors.New(text))
		require.Equal(t, want, *message)
	}
}
