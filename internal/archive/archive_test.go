package archive

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

type file struct{ name, data string }

type collected []file

func (c *collected) Begin(name string) error {
	*c = append(*c, file{name: name})
	return nil
}

func (c *collected) Write(p []byte) (int, error) {
	(*c)[len(*c)-1].data += string(p)
	return len(p), nil
}

func pack(t testing.TB, files ...file) []byte {
	var buf bytes.Buffer
	w := NewWriter(&buf, 7)
	for _, f := range files {
		require.NoError(t, w.WriteFile(f.name, []byte(f.data)))
	}
	require.NoError(t, w.Finish())
	return buf.Bytes()
}

func unpack(data []byte) (files collected, err error) {
	r, err := NewReader(bytes.NewReader(data))
	if err == nil {
		err = r.Extract(&files, nil)
	}
	return files, err
}

func TestFilesOfAnySizeComeBack(t *testing.T) {
	files := collected{{"empty", ""}, {"a-0/big", strings.Repeat("xyz", maxPayload)}, {"small", "s"}}
	got, err := unpack(pack(t, files...))
	require.NoError(t, err)
	require.Equal(t, files, got)
}

func TestEveryChangeToAnArchiveIsRefused(t *testing.T) {
	good := pack(t, file{"a", "one"}, file{"b/c", "two"})
	bad := [][]byte{append(slices.Clone(good), 0), slices.Repeat(good, 2)}
	for i := range good {
		for bit := range 8 {
			flipped := slices.Clone(good)
			flipped[i] ^= 1 << bit
			bad = append(bad, flipped)
		}
		for j := i + 1; j <= len(good); j++ { // any stretch, and so any whole frame and any ending
			bad = append(bad, slices.Concat(good[:i], good[j:]))
		}
	}
	for _, name := range []string{"", ".", "..", "../a", "/a", "a/../b", "a/b/c", `a\b`, "C:a", "a\x00", "a./b", "a/"} {
		bad = append(bad, pack(t, file{name, "x"}))
	}
	for _, data := range bad {
		_, err := unpack(data)
		require.ErrorIs(t, err, rillog.ErrCorrupt, "%q", data)
	}
}

func TestALaterVersionIsToldFromDamage(t *testing.T) {
	var buf bytes.Buffer
	w := NewWriter(io.Discard, 0)
	w.out.Reset(&buf)
	w.sum = 0
	require.NoError(t, w.frame(kindHead, be.AppendUint32(nil, version+1)))
	require.NoError(t, w.Finish())
	_, err := unpack(append([]byte(magic), buf.Bytes()...))
	require.ErrorIs(t, err, rillog.ErrNewerFormat)
}

// FuzzReader reads the input as it is, and then as frames with good checksums, which a fuzzer cannot find.
func FuzzReader(f *testing.F) {
	f.Add(pack(f, file{"a", "one"}, file{"b/c", ""}))
	f.Add([]byte("Na/b|Ddata|N..|E"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var framed bytes.Buffer
		w := NewWriter(&framed, 0)
		for frame := range bytes.SplitSeq(data, []byte("|")) {
			if len(frame) > 0 {
				require.NoError(t, w.frame(frame[0], frame[1:]))
			}
		}
		require.NoError(t, w.Finish())
		for _, input := range [][]byte{data, framed.Bytes()} {
			files, err := unpack(input)
			for _, f := range files {
				require.False(t, strings.HasPrefix(f.name, "/") || slices.Contains(strings.Split(f.name, "/"), ".."), f.name)
			}
			if err == nil {
				again, err := unpack(pack(t, files...))
				require.NoError(t, err)
				require.Equal(t, files, again)
			}
		}
	})
}

func TestABackupIsReadOnceInBoundedPiecesAndNotHeldForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewServer(t.Context(), func(_ context.Context, w io.Writer) error {
			_, err := w.Write(make([]byte, 3*pieceSize))
			return err
		})
		defer func() { require.NoError(t, s.Close(t.Context())) }()
		ask := func(body []byte, want error) []byte {
			t.Helper()
			reply, err := s.Handle(t.Context(), body)
			require.ErrorIs(t, err, want)
			return reply
		}
		token := ask(nil, nil)
		at := func(position uint64) []byte { return be.AppendUint64(slices.Clone(token), position) }
		ask(nil, rillog.ErrPolicyViolation)
		ask([]byte("short"), rillog.ErrInvalidRequest)
		ask(make([]byte, tokenSize+8), rillog.ErrInvalidRequest)
		require.Len(t, ask(at(0), nil), pieceSize)
		ask(at(0), rillog.ErrInvalidRequest)
		time.Sleep(idleTimeout + time.Second)
		ask(at(pieceSize), rillog.ErrTimeout)

		ask(ask(nil, nil), rillog.ErrTimeout) // given up
		token = ask(nil, nil)
		for i := range uint64(3) {
			require.Len(t, ask(at(i*pieceSize), nil), pieceSize)
		}
		require.Empty(t, ask(at(3*pieceSize), nil))
		ask(nil, nil) // left for Close to end
	})
}
