package broker_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/secure/securetest"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestAGroupIDMayFillItsLimitButNotPassIt(t *testing.T) {
	b := open(t, simdisk.New(1), broker.Config{Groups: broker.Groups{OffsetsPartitions: 1}})
	sent := send(t, newProducer(t, b), "orders", 1, 10)
	require.Equal(t, sent, read(t, b, "orders", strings.Repeat("g", 1024)))
	require.ErrorIs(t, b.Controller().DeleteGroup(t.Context(), strings.Repeat("g", 1025)), base.ErrInvalidGroupID)
}

func TestAPEMFileMayFillItsLimitButIsNotCutShort(t *testing.T) {
	files := issue(securetest.NewAuthority(t), "b")
	pem, err := os.ReadFile(files.CAFile)
	require.NoError(t, err)
	load := func(size int) error {
		require.NoError(t, os.WriteFile(files.CAFile, append(bytes.Repeat([]byte("\n"), size-len(pem)), pem...), 0o600))
		_, err := secure.Load(secure.Files(*files), nil)
		return err
	}
	require.NoError(t, load(4<<20))
	require.ErrorContains(t, load(4<<20+1), "larger than 4194304 bytes")
}

func TestAStrangerGetsEightRequests(t *testing.T) {
	c := connect(t, openSecured(t, withACLs()))
	for range 8 {
		answerTo[*kmsg.ApiVersionsResponse](t, c, kmsg.NewPtrApiVersionsRequest())
	}
	_, err := c.ask(kmsg.NewPtrApiVersionsRequest())
	require.Error(t, err)
}
