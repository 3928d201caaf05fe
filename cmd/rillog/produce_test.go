package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestGosAPIFilesComeBackByteForByte(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), "api", "go1*.txt"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	var input []byte
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		input = append(input, data...)
	}
	eachTarget(t, func(t *testing.T, sh shell) {
		sh.feed(string(input), "produce --topic api")
		got := sh.all("api")
		require.Len(t, got, len(input))
		same := got == string(input)
		assert.True(t, same, "the bytes differ")
	})
}

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestLinesAreReadHoweverTheyWereSaved(t *testing.T) {
	for input, want := range map[string][]string{
		"":                            nil,
		"\uFEFF":                      nil,
		"\n":                          {""},
		"a\n\nb\n":                    {"a", "", "b"},
		"a\r\n\r\nb\r\n":              {"a", "", "b"},
		"a\nb":                        {"a", "b"},
		"\uFEFFa\xff\r\nb":            {"a\xff", "b"},
		" a\t\n\x00\xff\ra\n\uFEFF\n": {" a\t", "\x00\xff\ra", "\uFEFF"},
		"\xef\n":                      {"\xef"},
		"12345678\r\n":                {"12345678"},

		utf16(t, unicode.LittleEndian, "é\r\n😀"): {"é", "😀"},
		utf16(t, unicode.BigEndian, "é\nb\n"):    {"é", "b"},
	} {
		var got []string
		require.NoError(t, eachLine(iotest.OneByteReader(strings.NewReader(input)), 8, func(_ int64, line []byte) error {
			assert.NotNil(t, line)
			got = append(got, string(line))
			return nil
		}))
		assert.Equal(t, want, got, "%q", input)
	}
}

func TestAShortFirstLineDoesNotWaitForMoreInput(t *testing.T) {
	for _, line := range []string{"", "a"} {
		more := errors.New("more input was awaited")
		input := io.MultiReader(strings.NewReader(line+"\n"), iotest.ErrReader(more))
		seen := errors.New("seen")
		require.ErrorIs(t, eachLine(input, 8, func(_ int64, got []byte) error {
			assert.Equal(t, line, string(got))
			return seen
		}), seen)
	}
}

func TestALineCutShortByAFailedReadIsNotSent(t *testing.T) {
	t.Parallel()
	sh := onDirectory(t)
	j := sh.start(io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(errors.New("bad sector"))), "produce --topic t")
	assert.Equal(t, exitFailure, j.wait())
	assert.Equal(t, "rillog: read line 2: bad sector (1 record acknowledged)\n", j.stderr.String())
	assert.Equal(t, "whole\n", sh.all("t"))
}

func TestLinesMayBeAsLongAsTheTopicAllows(t *testing.T) {
	eachTarget(t, func(t *testing.T, sh shell) {
		const overhead = 72 // of a batch with one record of this size
		longest := strings.Repeat("x", usualRecordLimit-overhead) + "\n"
		sh.feedFails("a\n"+longest+"y"+longest+"b\n", "produce --topic t", exitFailure, `line 3: .*too large.*\(2 records acknowledged\)`)
		huge := strings.Repeat("z", 2<<20) + "\n"
		sh.feedFails("c\n"+huge+"d\n", "produce --topic t", exitFailure, `line 2: .*too large.*1048588 bytes \(1 record acknowledged\)`)
		sh.run("topics --alter --topic t --config max.message.bytes=3000000")
		sh.feed(huge, "produce --topic t")
		assert.Len(t, sh.all("t"), len("a\n"+longest+"c\n"+huge))
	})
}

func TestProduceFailsWhenTheBrokerRefusesARecord(t *testing.T) {
	eachTarget(t, func(t *testing.T, sh shell) {
		sh.run("topics --create --topic t --config cleanup.policy=compact")
		sh.feedFails("no key\n", "produce --topic t", exitFailure, `line 1: .*invalid record.*\(0 records acknowledged\)`)
		sh.feedFails("x\n", "produce --topic t --partition 1", exitFailure, "line 1: .*partition")
		sh.feedFails("k\tv\nbare\n", "produce --topic t --sync --property parse.key=true", exitFailure, `line 2: key.separator "\\t" is missing`)
		sh.fails("produce --topic a/b", "invalid topic")
		sh.fails("produce --topic t --producer-property ssl.ca.location=ca.pem", "ssl.ca.location is not supported with security.protocol=PLAINTEXT")
		assert.Equal(t, "v\n", sh.all("t"))
	})
}

func TestProduceSendsEachLineAsItComesAndStopsAtASignal(t *testing.T) {
	t.Parallel()
	sh := onServer(t)
	keyboard, typing := io.Pipe()
	t.Cleanup(func() { assert.NoError(t, typing.Close()) })
	sh.run("topics --create --topic t")
	reader, writer := sh.start(nil, "consume --topic t --from-beginning"), sh.start(keyboard, "produce --topic t")
	_, err := io.WriteString(typing, "a\n")
	require.NoError(t, err)
	reader.stdout.await(t, "^a\n$")

	writer.interrupt()
	assert.Equal(t, exitFailure, writer.wait())
	assert.Contains(t, writer.stderr.String(), "(1 record acknowledged)")
	reader.interrupt()
	assert.Zero(t, reader.wait())
}

func TestEveryCodecIsUsedAndReadBack(t *testing.T) {
	t.Parallel()
	sh := onDirectory(t)
	line := strings.Repeat("squeeze ", 100) + "\n"
	for _, flags := range []string{
		"--compression-codec", "--compression-codec snappy", "--compression-codec=lz4",
		"--producer.config " + writeFile(t, "compression.type=zstd\nsecurity.protocol=PLAINTEXT\n"),
	} {
		sh.feed(line, "produce --topic t "+flags)
	}
	assert.Equal(t, strings.Repeat(line, 4), sh.all("t"))
	assert.Regexp(t, "(?s)gzip.*snappy.*lz4.*zstd", shell{t, nil}.run("dump "+firstSegment(sh)))
}
