package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/properties"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

// scratchFile returns a function that saves data, always under the same name.
func scratchFile(f *testing.F) func(t *testing.T, data string) string {
	path := filepath.Join(f.TempDir(), "file")
	return func(t *testing.T, data string) string {
		require.NoError(t, os.WriteFile(path, []byte(data), 0o600))
		return path
	}
}

// Reading settings opens no file that they name, and no socket.
func FuzzSettingsFiles(f *testing.F) {
	f.Add("node.id=1\nlog.retention.hours : 24\n# note\nlisteners=PLAINTEXT://127.0.0.1:9092\nbroker.rack=a\\\n  \\u00e9")
	f.Add("listeners=SASL_PLAINTEXT://127.0.0.1:0\nsasl.enabled.mechanisms=PLAIN\nsasl.jaas.config=PlainLoginModule required user_a=\"b\";")
	f.Add("acks=all\nlinger.ms=5\nmax.poll.records=10\nauto.offset.reset=by_duration:PT1H")
	save := scratchFile(f)
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := readProperties(save(t, text))
		if err != nil {
			return
		}
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\uFEFF") {
			windows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			require.NoError(t, err)
			same, err := readProperties(save(t, windows))
			require.NoError(t, err)
			require.Equal(t, settings, same)
		}
		if _, err := properties.Parse(settings); err != nil {
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		}
		for key, value := range settings {
			if err := new(producer.Config).Set(key, value); err != nil {
				require.ErrorIs(t, err, rillog.ErrInvalidConfig)
			}
			if err := new(consumer.Config).Set(key, value); err != nil {
				require.ErrorIs(t, err, rillog.ErrInvalidConfig)
			}
		}
	})
}

func FuzzPlanFiles(f *testing.F) {
	f.Add(`{"version":1,"topics":[{"topic":"t"}],"partitions":[{"topic":"t","partition":0,"replicas":[1,2],"log_dirs":["any"]}]}`)
	f.Add("\"a,b\",t,0,5\r\ng, t, 1, -1\n")
	save := scratchFile(f)
	f.Fuzz(func(t *testing.T, text string) {
		if file := new(planFile); file.decode(strings.NewReader(text)) == nil {
			topics, _ := file.topics()
			require.NotContains(t, topics, "")
			plan, _ := file.assignments()
			for _, a := range plan {
				require.True(t, a.Topic != "" && a.Partition >= 0 && slices.Min(a.Replicas) >= 0, "%+v", a)
			}
		}
		moves, err := readPlan(save(t, text))
		if err != nil {
			return
		}
		for i := range moves {
			moves[i].NewOffset = max(0, moves[i].NewOffset) // as a reset does, before it exports
		}
		var written strings.Builder
		require.NoError(t, writePlan(&written, moves, true))
		again, err := readPlan(save(t, written.String()))
		require.NoError(t, err)
		require.Equal(t, moves, again)
	})
}

// No byte of a line is lost on its way into a record.
func FuzzInputLines(f *testing.F) {
	f.Add([]byte("a:1,b:2\tkey\tvalue\r\n\t\t\nlast"))
	format, err := parseLineFormat([]string{"parse.key=true", "parse.headers=true"})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 64
		_ = eachLine(bytes.NewReader(input), limit, func(_ int64, line []byte) error {
			require.LessOrEqual(t, len(line), limit+len("\r\n"))
			if r, err := format.parse(line); err == nil {
				var headers []string
				for _, h := range r.Headers {
					headers = append(headers, h.Key+":"+string(h.Value))
				}
				require.Equal(t, string(line), strings.Join(headers, ",")+"\t"+string(r.Key)+"\t"+string(r.Value))
			}
			return nil
		})
	})
}

func FuzzFlagValues(f *testing.F) {
	for _, text := range []string{"a=[1,2],b=3", "1@host:1", "t:0,1", "1:2", "P1DT2H3.5S", "2026-01-31T08:00:00.000+01", `a"b\c`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, _ := parseSettingList(text)
		require.NotContains(t, settings, "")
		if node, err := parseRaftNode(text); err == nil {
			again, err := parseRaftNode(fmt.Sprint(node.ID, "@", node.Addr))
			require.NoError(t, err)
			require.Equal(t, node, again)
		}
		if scopes, err := parseScopes([]string{text}); err == nil {
			require.Len(t, scopes[0].partitions, strings.Count(text[len(scopes[0].topic):], ",")+min(1, strings.Count(text, ":")))
		}
		if ids, err := parseBrokerIDs(text, ":"); err == nil {
			require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), strings.Count(text, ":")+1)
		}
		if d, err := parseDuration(text); err == nil {
			again, err := parseDuration(d.String())
			require.NoError(t, err)
			require.Equal(t, d, again)
		}
		_, _ = parseDatetime(text)
		_, _ = secure.ParseJAAS(text)
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		options, err := secure.ParseJAAS(`PlainLoginModule required password="` + quoted + `";`)
		require.NoError(t, err)
		require.Equal(t, map[string]string{"password": text}, options)
	})
}

func FuzzADirectorysIdentity(f *testing.F) {
	f.Add("version=1\ncluster.id=c\nnode.id=1\ncoordinator=watch\n")
	f.Add("version=1\ncluster.id=c\nnode.id=-1\ncoordinator=watch\n")
	f.Fuzz(func(t *testing.T, body string) {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New(1)
			require.NoError(t, vfs.MkdirAll(disk, "/data"))
			checksummed := fmt.Appendf(nil, "%scrc32=%08x\n", body, crc32.ChecksumIEEE([]byte(body)))
			require.NoError(t, vfs.WriteFile(disk, "/data/broker.properties", checksummed))
			_, err := broker.Open(t.Context(), broker.Config{Dir: "/data", FS: disk})
			// The new coordinator has a cluster id that nobody could guess.
			require.True(t, slices.ContainsFunc([]error{rillog.ErrCorrupt, rillog.ErrNewerFormat, rillog.ErrInconsistentClusterID},
				func(kind error) bool { return errors.Is(err, kind) }), "%v", err)
			kept, err := disk.Peek("/data/broker.properties")
			require.NoError(t, err)
			require.Equal(t, checksummed, kept)
		})
	})
}
