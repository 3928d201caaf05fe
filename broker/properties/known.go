package properties

import (
	"slices"
	"strings"
)

// ignoredKeys are Kafka's broker settings that Rillog has no use for. They load
// with a warning, so that any other name can be taken for a mistake.
var ignoredKeys = strings.Fields(`
	auto.include.jmx.reporter background.threads broker.heartbeat.interval.ms broker.id.generation.enable
	broker.session.timeout.ms client.quota.callback.class
	config.providers connection.failed.authentication.delay.ms control.plane.listener.name
	controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms controller.quorum.append.linger.ms
	controller.quorum.auto.join.enable controller.quorum.bootstrap.servers
	controller.quorum.election.backoff.max.ms controller.quorum.election.timeout.ms
	controller.quorum.fetch.timeout.ms controller.quorum.request.timeout.ms controller.quorum.retry.backoff.ms
	controller.quorum.voters controller.quota.window.num controller.quota.window.size.seconds
	controller.socket.timeout.ms delete.records.purgatory.purge.interval.requests early.start.listeners
	eligible.leader.replicas.enable fetch.max.bytes fetch.purgatory.purge.interval.requests
	group.consumer.assignors group.consumer.max.heartbeat.interval.ms
	group.consumer.max.session.timeout.ms group.consumer.max.size group.consumer.migration.policy
	group.consumer.min.heartbeat.interval.ms group.consumer.min.session.timeout.ms
	group.coordinator.append.linger.ms group.coordinator.new.enable
	group.coordinator.rebalance.protocols group.coordinator.threads group.share.delivery.count.limit
	group.share.enable group.share.heartbeat.interval.ms group.share.max.size
	group.share.partition.max.record.locks group.share.record.lock.duration.ms group.share.session.timeout.ms
	group.streams.heartbeat.interval.ms group.streams.max.size group.streams.num.standby.replicas
	group.streams.session.timeout.ms initial.broker.registration.timeout.ms inter.broker.listener.name
	inter.broker.protocol.version kafka.metrics.polling.interval.secs kafka.metrics.reporters
	leader.imbalance.per.broker.percentage log.cleaner.dedupe.buffer.size log.cleaner.enable
	log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size log.cleaner.io.max.bytes.per.second
	log.cleaner.threads log.dir.failure.timeout.ms log.flush.offset.checkpoint.interval.ms
	log.flush.scheduler.interval.ms log.flush.start.offset.checkpoint.interval.ms
	log.initial.task.delay.ms log.local.retention.bytes log.local.retention.ms log.message.downconversion.enable
	log.message.format.version log.message.timestamp.difference.max.ms log.preallocate log.remote.copy.lag.bytes
	log.remote.copy.lag.ms log.segment.delete.delay.ms max.connection.creation.rate max.connections.per.ip
	max.connections.per.ip.overrides max.request.partition.size.limit
	metadata.log.dir metadata.log.max.record.bytes.between.snapshots metadata.log.max.snapshot.interval.ms
	metadata.log.segment.bytes metadata.log.segment.ms metadata.max.idle.interval.ms metadata.max.retention.bytes
	metadata.max.retention.ms metric.reporters metrics.num.samples metrics.recording.level
	metrics.sample.window.ms num.io.threads num.network.threads num.recovery.threads.per.data.dir
	num.replica.alter.log.dirs.threads num.replica.fetchers offsets.commit.required.acks offsets.commit.timeout.ms
	offsets.load.buffer.size offsets.topic.compression.codec offsets.topic.replication.factor
	offsets.topic.segment.bytes process.roles producer.id.expiration.check.interval.ms producer.id.expiration.ms
	producer.purgatory.purge.interval.requests queued.max.requests quota.window.num quota.window.size.seconds
	remote.log.manager.task.interval.ms remote.log.metadata.manager.class.name
	remote.log.metadata.manager.listener.name remote.log.storage.manager.class.name
	remote.log.storage.manager.class.path remote.log.storage.system.enable replica.fetch.backoff.ms
	replica.fetch.max.bytes replica.fetch.min.bytes replica.fetch.response.max.bytes
	replica.high.watermark.checkpoint.interval.ms replica.socket.receive.buffer.bytes
	replica.socket.timeout.ms replication.quota.window.num replication.quota.window.size.seconds
	request.timeout.ms reserved.broker.max.id share.coordinator.state.topic.min.isr
	share.coordinator.state.topic.num.partitions share.coordinator.state.topic.replication.factor
	share.coordinator.state.topic.segment.bytes socket.connection.setup.timeout.max.ms
	socket.connection.setup.timeout.ms socket.listen.backlog.size socket.receive.buffer.bytes
	socket.send.buffer.bytes telemetry.max.bytes transaction.abort.timed.out.transaction.cleanup.interval.ms
	transaction.partition.verification.enable transaction.state.log.load.buffer.size transaction.state.log.min.isr
	transaction.state.log.replication.factor transaction.state.log.segment.bytes
	transaction.two.phase.commit.enable unstable.api.versions.enable unstable.feature.versions.enable
	zookeeper.connect zookeeper.connection.timeout.ms zookeeper.max.in.flight.requests
	zookeeper.metadata.migration.enable zookeeper.session.timeout.ms zookeeper.sync.time.ms
`)

// securityKeys and securityPrefixes are left to parseSecurity, which refuses those that it does not read.
var (
	securityKeys = strings.Fields(`
		allow.everyone.if.no.acl.found allow.unauthenticated broker.principals
		alter.config.policy.class.name authorizer.class.name
		connections.max.reauth.ms create.topic.policy.class.name principal.builder.class
		security.inter.broker.protocol security.protocol security.providers super.users
		zookeeper.clientCnxnSocket zookeeper.set.acl
	`)
	securityPrefixes = []string{"ssl.", "sasl.", "delegation.token.", "password.encoder.", "zookeeper.ssl."}
)

func isSecurityKey(key string) bool {
	return slices.Contains(securityKeys, key) ||
		slices.ContainsFunc(securityPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) ||
		strings.HasPrefix(key, listenerPrefix) && (strings.Contains(key, ".ssl.") || strings.Contains(key, ".sasl."))
}

// asksForNothing reports whether a security key merely spells out that it is off.
func asksForNothing(key, value string) bool {
	switch key {
	case "connections.max.reauth.ms":
		return value == "0"
	case "ssl.client.auth":
		return strings.EqualFold(value, "none")
	case "zookeeper.set.acl":
		return strings.EqualFold(value, "false")
	default:
		return value == ""
	}
}
