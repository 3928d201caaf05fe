package properties_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/properties"
	"github.com/rillog/rillog/broker/security"
)

// parse takes KEY=VALUE pairs with white space between them.
func parse(text string) (properties.Parsed, error) {
	given := map[string]string{}
	for _, pair := range strings.Fields(text) {
		key, value, _ := strings.Cut(pair, "=")
		given[key] = value
	}
	return properties.Parse(given)
}

func mustParse(t *testing.T, text string) properties.Parsed {
	t.Helper()
	p, err := parse(text)
	require.NoError(t, err)
	return p
}

func TestKafkasStockSettingsLoadWithAWarningForEachIgnoredKey(t *testing.T) {
	const used = `socket.request.max.bytes=104857600 log.dirs=/tmp/kafka-logs num.partitions=1 log.retention.hours=168
		log.segment.bytes=1073741824 log.retention.check.interval.ms=300000
		listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL `
	const ignored = `num.network.threads=3 num.io.threads=8 socket.send.buffer.bytes=102400 socket.receive.buffer.bytes=102400
		num.recovery.threads.per.data.dir=1 offsets.topic.replication.factor=1 transaction.state.log.replication.factor=1
		transaction.state.log.min.isr=1 `
	for _, c := range []struct{ used, ignored, listen, advertised string }{
		{used: "broker.id=0 group.initial.rebalance.delay.ms=0", ignored: "zookeeper.connect=localhost:2181 zookeeper.connection.timeout.ms=18000"},
		{
			used: `node.id=1 listeners=PLAINTEXT://:9092,CONTROLLER://:9093
				advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093`,
			ignored: `process.roles=broker,controller controller.quorum.bootstrap.servers=localhost:9093
				controller.quorum.voters=1@localhost:9093 inter.broker.listener.name=PLAINTEXT controller.listener.names=CONTROLLER
				share.coordinator.state.topic.replication.factor=1 share.coordinator.state.topic.min.isr=1`,
			listen: ":9092", advertised: "localhost:9092",
		},
	} {
		p := mustParse(t, used+ignored+c.used+" "+c.ignored)
		assert.Equal(t, c.listen, p.Listen)
		assert.Equal(t, c.advertised, p.Config.AdvertisedAddr)
		assert.Equal(t, "/tmp/kafka-logs", p.Config.Dir)
		assert.Equal(t, map[string]string{"retention.ms": "604800000", "segment.bytes": "1073741824"}, p.Config.TopicDefaults)

		var warned, want []string
		for _, warning := range p.Warnings {
			warned = append(warned, strings.Fields(warning)[0])
		}
		for _, pair := range strings.Fields(ignored + c.ignored) {
			want = append(want, strings.Split(pair, "=")[0])
		}
		assert.ElementsMatch(t, want, warned)
	}
}

func TestEveryPropertyReachesItsField(t *testing.T) {
	p := mustParse(t, `log.dir=ignored log.dirs=data broker.rack=r1 auto.create.topics.enable=false delete.topic.enable=false
		num.partitions=2 log.retention.check.interval.ms=3 log.cleaner.backoff.ms=4 message.max.bytes=5
		socket.request.max.bytes=6 queued.max.request.bytes=7 max.connections=8 connections.max.idle.ms=9
		group.min.session.timeout.ms=10 group.max.session.timeout.ms=11 group.initial.rebalance.delay.ms=12 group.max.size=13
		offset.metadata.max.bytes=14 offsets.topic.num.partitions=15 offsets.retention.minutes=16
		offsets.retention.check.interval.ms=17 offsets.storage=zookeeper`)
	const ms = time.Millisecond
	assert.Equal(t, properties.Parsed{Security: &security.Config{}, Config: broker.Config{
		Security: &security.Config{},
		Dir:      "data", Rack: "r1", DisableAutoCreate: true, DisableTopicDeletion: true,
		Partitions: 2, RetentionCheckInterval: 3 * ms, CompactionCheckInterval: 4 * ms, TopicDefaults: map[string]string{"max.message.bytes": "5"},
		Limits: broker.Limits{RequestBytes: 6, MemoryBytes: 7, Connections: 8, IdleTimeout: 9 * ms},
		Groups: broker.Groups{
			MinSessionTimeout: 10 * ms, MaxSessionTimeout: 11 * ms, InitialRebalanceDelay: 12 * ms, MaxSize: 13, OffsetMetadataBytes: 14,
			OffsetsPartitions: 15, OffsetsRetention: 16 * time.Minute, OffsetsRetentionCheckInterval: 17 * ms, OffsetsInCoordinator: true,
		},
	}}, p)
}

func TestTheFinestUnitOfTimeWins(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"log.retention.hours=1 log.retention.minutes=2 log.retention.ms=3": {"retention.ms": "3"},
		"log.retention.hours=1 log.retention.minutes=2":                    {"retention.ms": "120000"},
		"log.retention.hours=-1":                                           {"retention.ms": "-1"},
		"log.roll.hours=1":                                                 {"segment.ms": "3600000"},
		"log.roll.hours=1 log.roll.ms=5":                                   {"segment.ms": "5"},
	} {
		assert.Equal(t, want, mustParse(t, text).Config.TopicDefaults, text)
	}
}

func TestUntidyValuesMeanWhatCleanOnesDo(t *testing.T) {
	p, err := properties.Parse(map[string]string{
		"auto.create.topics.enable": "FALSE \t", "num.partitions ": " 3\r", "listeners": " plaintext://[::1]:9092 , ",
	})
	require.NoError(t, err)
	assert.Equal(t, mustParse(t, "auto.create.topics.enable=false num.partitions=3 listeners=PLAINTEXT://[::1]:9092"), p)
}

func TestKafkasWaysOfSayingNoneAreUnderstood(t *testing.T) {
	p := mustParse(t, `broker.id=-1 queued.max.request.bytes=-1 connections.max.idle.ms=-1 log.cleaner.backoff.ms=9223372036854775807
		ssl.client.auth=none connections.max.reauth.ms=0 authorizer.class.name= security.inter.broker.protocol=PLAINTEXT`)
	assert.Zero(t, p.Config.ID)
	assert.Zero(t, p.Config.Limits.MemoryBytes)
	assert.Greater(t, min(p.Config.Limits.IdleTimeout, p.Config.CompactionCheckInterval), 50*365*24*time.Hour)
	assert.Len(t, p.Warnings, 2)
}

func TestOnlyTheFirstClientListenerIsUsed(t *testing.T) {
	p := mustParse(t, `listeners=OUTER://:1,INNER://:2 advertised.listeners=INNER://inner:2,OUTER://outer:1
		listener.security.protocol.map=OUTER:PLAINTEXT,INNER:PLAINTEXT`)
	assert.Equal(t, ":1", p.Listen)
	assert.Equal(t, "outer:1", p.Config.AdvertisedAddr)
	require.Len(t, p.Warnings, 1)
	assert.Contains(t, p.Warnings[0], "INNER is ignored")
}

func TestBadPropertiesAreRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"log.retension.hours=1":               `did you mean "log.retention.hours"?`,
		"num.io.thread=1":                     `did you mean "num.io.threads"?`,
		"retention.ms=1":                      `did you mean "log.retention.ms"?`,
		"colour=blue":                         `unknown broker setting "colour"`,
		"=*":                                  `unknown broker setting ""`,
		"num.partitions=0":                    `num.partitions is "0" but must be a whole number from 1`,
		"num.partitions=10001":                "the limit is 10000",
		"log.retention.hours=1w":              `log.retention.hours is "1w"`,
		"log.roll.hours=0":                    `log.roll.hours is "0"`,
		"log.segment.bytes=":                  `log.segment.bytes is ""`,
		"auto.create.topics.enable=yes":       "must be true or false",
		"broker.id=1 node.id=2":               "must agree with broker.id",
		"log.dirs=a,b":                        "must name one directory",
		"group.max.session.timeout.ms=1":      "below group.min.session.timeout.ms",
		"ssl.keystore.location=k":             "ssl.keystore.location is a security setting",
		"sasl.enabled.mechanisms=PLAIN":       "security setting",
		"authorizer.class.name=A":             "StandardAuthorizer is supported",
		"listener.name.x.ssl.client.auth=yes": "security setting",
		"security.inter.broker.protocol=SSL":  "needs the broker's certificate",
		"listeners=PLAINTEXT://:1,SSL://:2":   "needs SSL",
		"listeners=localhost:9092":            "not NAME://HOST:PORT",
		"listeners=PLAINTEXT://:70000":        "not NAME://HOST:PORT",
		"listeners=OUTER://:1":                "gives no known protocol",
		"listener.security.protocol.map=A":    "not NAME:PROTOCOL",

		"listeners=PLAINTEXT://:1 listener.security.protocol.map=PLAINTEXT:SASL_SSL":                       "needs sasl.enabled.mechanisms",
		"listeners=PLAINTEXT://:1 advertised.listeners=A://a:1 listener.security.protocol.map=A:PLAINTEXT": "not among listeners",
	} {
		_, err := parse(text)
		require.ErrorIs(t, err, rillog.ErrInvalidConfig, text)
		require.ErrorContains(t, err, want)
		assert.Equal(t, 1, strings.Count(err.Error(), rillog.ErrInvalidConfig.Error()), err)
	}
}

func TestReplicationPropertiesReachTheirFields(t *testing.T) {
	const ms = time.Millisecond
	p := mustParse(t, "replica.lag.time.max.ms=1 replica.lag.max.messages=2 replica.fetch.wait.max.ms=3 disk.timeout.ms=4")
	assert.Equal(t, broker.Replication{MaxLag: ms, MaxLagRecords: 2, FetchWait: 3 * ms, DiskTimeout: 4 * ms}, p.Config.Replication)
	for _, bad := range []string{"replica.lag.time.max.ms", "replica.lag.max.messages", "replica.fetch.wait.max.ms", "disk.timeout.ms"} {
		_, err := parse(bad + "=-1")
		assert.ErrorContains(t, err, bad)
	}
}

func TestParsedSecurityCanBeChangedInPlace(t *testing.T) {
	p, everywhere := mustParse(t, ""), &net.TCPAddr{IP: net.IPv4zero}
	require.ErrorIs(t, p.Config.CheckListener(everywhere), rillog.ErrInvalidConfig)
	p.Security.AllowUnauthenticated = true
	assert.NoError(t, p.Config.CheckListener(everywhere))
}
