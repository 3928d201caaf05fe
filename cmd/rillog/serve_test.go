package main

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

// configure returns what serve would run with. It binds nothing.
func configure(t *testing.T, line string) (cfg broker.Config, address, warnings string, err error) {
	var f serveFlags
	var stderr text
	cmd := f.command()
	cmd.SetErr(&stderr)
	require.NoError(t, cmd.ParseFlags(strings.Fields(line)))
	s, err := f.settings(cmd)
	return s.Config, s.listen, stderr.String(), err
}

func TestServeListensOnLoopbackUnlessToldOtherwise(t *testing.T) {
	_, address, _, err := configure(t, "--data-dir d")
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.1:9092", address)
}

func TestKafkasStockFileLoadsAndFlagsOverrideIt(t *testing.T) {
	const stock = "--config testdata/server.properties"
	cfg, address, warnings, err := configure(t, stock)
	require.NoError(t, err)
	assert.Equal(t, ":9092", address)
	assert.Equal(t, "localhost:9092", cfg.AdvertisedAddr)
	assert.Equal(t, "/tmp/kraft-combined-logs", cfg.Dir)
	assert.Contains(t, warnings, "warning: num.io.threads is ignored")

	for _, listen := range []string{"--listen 127.0.0.1:0", "--override listeners=PLAINTEXT://127.0.0.1:0"} {
		cfg, address, _, err = configure(t, stock+" --data-dir d --id 7 --override broker.id=3 --override num.partitions=4 "+listen)
		require.NoError(t, err)
		assert.Equal(t, "127.0.0.1:0", address)
		require.Equal(t, "localhost:0", cfg.AdvertisedAddr, "clients would be sent to the file's port")
		assert.Equal(t, "d", cfg.Dir)
		assert.EqualValues(t, 7, cfg.ID)
		assert.Equal(t, 4, cfg.Partitions)
	}

	sh := onServer(t, strings.Fields(stock+" --id 0 --override num.partitions=2 --override advertised.listeners=PLAINTEXT://127.0.0.1:0")...)
	sh.feed("a\n", "produce --topic t")
	assert.Contains(t, strings.Join(sh.table("topics --describe"), "\n"), "\nt 1 0 0 0 ")
}

func TestAnAdvertisedPortOfItsOwnIsKept(t *testing.T) {
	file := writeFile(t, "listeners=PLAINTEXT://:9092\nadvertised.listeners=PLAINTEXT://gateway.invalid:443\n")
	cfg, _, _, err := configure(t, "--data-dir d --listen 127.0.0.1:0 --config "+file)
	require.NoError(t, err)
	assert.Equal(t, "gateway.invalid:443", cfg.AdvertisedAddr)
}

func TestAnOverrideBeatsTheSameSettingUnderAnotherName(t *testing.T) {
	cfg, _, _, err := configure(t, "--override log.retention.hours=1 --override log.dir=b --config "+writeFile(t, "log.retention.ms=5\nlog.dirs=a"))
	require.NoError(t, err)
	assert.Equal(t, "3600000", cfg.TopicDefaults["retention.ms"])
	assert.Equal(t, "b", cfg.Dir)
}

func TestAPropertiesFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "log.dirs=données/${x}\n# a comment\nauto.create.topics.enable=false\nlog.cleanup.policy=compact,\\\n  delete\nnum.partitions=3\n"
	want := broker.Config{Dir: "données/${x}", DisableAutoCreate: true, Partitions: 3, TopicDefaults: map[string]string{"cleanup.policy": "compact,delete"}}
	want.Security = &security.Config{}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, content := range map[string]string{
		"clean":            clean,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order mark":  "\uFEFF" + crlf,
		"two files joined": strings.Replace(clean, "num.", "\uFEFFnum.", 1),
		"UTF-16LE":         utf16(t, unicode.LittleEndian, crlf),
		"UTF-16BE":         utf16(t, unicode.BigEndian, clean),
		"escaped":          strings.ReplaceAll(clean, "é", `\u00e9`),
		"trailing spaces":  strings.ReplaceAll(clean, "\n", " \t\u00a0\r\n"),
		"spaced colons":    strings.ReplaceAll(clean, "=", " : "),
		"capitals":         strings.ReplaceAll(clean, "false", "FALSE"),
		"no final newline": strings.TrimSpace(clean),
	} {
		cfg, _, warnings, err := configure(t, "--config "+writeFile(t, content))
		require.NoError(t, err, name)
		assert.Equal(t, want, cfg, name)
		assert.Empty(t, warnings, name)
	}
}

func TestServeRefusesBadSettingsBeforeItCreatesAnything(t *testing.T) {
	sh := onDirectory(t)
	const serve = "serve --listen 127.0.0.1:0 --config "
	for content, cause := range map[string]string{
		"num.partitons=3":                `did you mean "num.partitions"`,
		"num.partitions=many":            "num.partitions",
		"ssl.keystore.location=/k.jks":   "security setting",
		"listeners=SSL://127.0.0.1:0":    "needs the broker's certificate",
		"a\x00=\x001\x00":                "line 1 has NUL bytes",
		"# caf\xe9\nlog.dirs=donn\xe9es": "line 2 is not UTF-8: save the file as UTF-8",
		`log.dirs=C:\users`:              "invalid unicode literal",
	} {
		sh.fails(serve+writeFile(t, content), cause)
	}
	sh.fails(serve+"missing.properties", "missing.properties")
	sh.fails("serve --listen 127.0.0.1", "missing port")
	assert.NoDirExists(t, sh.target[1])
	shell{t, nil}.feedFails("", "serve --listen 127.0.0.1:0", exitUsage, "give --data-dir")
}

func TestATemporaryBrokerDeletesNothingThatTheOwnerWouldKeep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, disk := t.Context(), simdisk.New(1)
		owner, err := broker.Open(ctx, broker.Config{Dir: "data", FS: disk, TopicDefaults: map[string]string{"retention.ms": "-1"}})
		require.NoError(t, err)
		p, err := producer.New(owner, producer.Config{})
		require.NoError(t, err)
		_, err = p.Send(ctx, rillog.Record{Topic: "t", Value: []byte("old"), Timestamp: time.Now().AddDate(-1, 0, 0)})
		require.NoError(t, err)
		require.NoError(t, errors.Join(p.Close(ctx), owner.Close(ctx)))

		cfg := temporaryBrokerConfig("data", nil)
		cfg.FS = disk
		visitor, err := broker.Open(ctx, cfg)
		require.NoError(t, err)
		time.Sleep(time.Hour)
		starts, err := admin.New(visitor).StartOffsets(ctx, "t")
		require.NoError(t, errors.Join(err, visitor.Close(ctx)))
		assert.Zero(t, starts[0].Offset)
	})
}
