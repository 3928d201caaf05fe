package auth

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
)

func TestNamesAndCredentialsAreTakenAtTheirLimitsAndRefusedJustPast(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	user := func(name string, iterations, salt int) error {
		return Admin{}.checkEdits(name, []userEdit{{1, &kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Iterations: int32(iterations), Salt: make([]byte, salt), SaltedPassword: make([]byte, 32)}}})
	}
	for name, c := range map[string]struct {
		try  func(past int) error
		says string
	}{
		"resource": {func(past int) error { return onTopic(literal, text(1024+past), entry{alice, "*", read, allow}).check() }, "1024"},
		"principal": {func(past int) error {
			return onTopic(literal, "t", entry{"User:" + text(1019+past), "*", read, allow}).check()
		}, "1024"},
		"user":              {func(past int) error { return user(text(1024+past), 4096, 1) }, "1024"},
		"salt":              {func(past int) error { return user("u", 4096, 1024+past) }, "1024"},
		"fewest iterations": {func(past int) error { return user("u", 4096-past, 1) }, "4096"},
		"most iterations":   {func(past int) error { return user("u", 16384+past, 1) }, "16384"},
	} {
		require.NoError(t, c.try(0), name)
		require.ErrorContains(t, c.try(1), c.says, name)
	}
}

// lastWrite is a controller that takes every shared value.
type lastWrite struct {
	value []byte
}

func (c *lastWrite) Call(_ context.Context, req controller.Request) error {
	c.value = req.(*controller.Call[[]controller.SharedWrite, struct{}]).Args[0].New
	return nil
}

func TestTheACLsOfOneResourceAreBounded(t *testing.T) {
	c := new(lastWrite)
	store := func(size int) error {
		return api.UpdateShared(t.Context(), metadata.NewView(), c, "/key", func([]byte) ([]byte, error) { return make([]byte, size), nil })
	}
	require.ErrorContains(t, store(512<<10+1), "524288")
	require.Empty(t, c.value)
	require.NoError(t, store(512<<10))
	require.NotEmpty(t, c.value)
}
