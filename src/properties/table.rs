//! Every property that is known. `docs/configuration.md` lists the same names.

#[cfg(feature = "groups")]
use super::group::{assignors, group, protocol};
use super::security::{mechanism, names_verified, security_protocol, tls_versions};
use super::value::Kind::{self, Inert, Only, Scoped, Secret, Sets};
use super::value::Scope::{Consumer, GroupConsumer, Member, Producer};
use super::value::{
    boolean, choice, client, codec, consumer, delay, id, integer, isolation, kibibytes, long_timeout, number,
    out_of_range, partitioner, producer, timeout, unless_empty,
};
use crate::client::ClientBuilder as B;
#[cfg(feature = "groups")]
use crate::config::GroupConfig as G;
use crate::config::{ConsumerConfig as C, GIB, ProducerConfig as P};

pub(super) struct Row {
    /// All mean the same.
    pub(super) names: &'static [&'static str],
    pub(super) kind: Kind,
}

const fn row(names: &'static [&'static str], kind: Kind) -> Row {
    Row { names, kind }
}

type Check = fn(&str) -> super::value::Read<()>;

const INT: usize = i32::MAX as usize;
const ANY: Check = |_| Ok(());
const FLAG: Check = |it| boolean(it).map(drop);
const COUNT: Check = |it| number(it, 0..=INT).map(drop);
const BY_DURATION: Check = |it| it.strip_prefix("by_duration:").map(drop).ok_or_else(String::new);
const TEXT: Kind = Inert(ANY);
const INTEGER: Kind = Inert(integer);
const BOOLEAN: Kind = Inert(FLAG);
const ID: Kind = Inert(|it| id(it).map(drop));

/// A build without groups accepts and refuses the same values, so that one file serves every program.
macro_rules! of_group {
    ($read:expr, otherwise $unused:expr) => {{
        #[cfg(feature = "groups")]
        let kind = Sets($read);
        #[cfg(not(feature = "groups"))]
        let kind = $unused;
        kind
    }};
}

const ASSIGNORS: Kind = of_group!(|it| group(G::assignors, assignors(it)), otherwise TEXT);

/// The beginnings of names that concern the Schema Registry's client, which shares Confluent Cloud's file.
pub(super) const OF_THE_REGISTRY: [&str; 3] = ["schema.registry.", "basic.auth.", "bearer.auth."];

#[rustfmt::skip]
pub(super) static TABLE: &[Row] = &[
    // Arguments, for the caller to read.
    row(&["bootstrap.servers", "metadata.broker.list"], TEXT),
    row(&["transactional.id"], ID),
    row(&["group.id"], ID),

    row(&["client.id"],
        Sets(|it| unless_empty(it, client(|builder, id: String| builder.client_id(&id), id(it))))),
    row(&["bootstrap.timeout.ms"], Sets(|it| client(B::bootstrap_timeout, timeout(it)))),
    row(&["socket.connection.setup.timeout.ms"], Sets(|it| client(B::connect_timeout, timeout(it)))),
    row(&["request.timeout.ms", "socket.timeout.ms"], Sets(|it| client(B::request_timeout, timeout(it)))),
    row(&["default.api.timeout.ms"], Sets(|it| client(B::operation_timeout, timeout(it)))),
    row(&["retry.backoff.ms", "reconnect.backoff.ms"], Sets(|it| client(B::retry_backoff, delay(it)))),
    row(&["retry.backoff.max.ms", "reconnect.backoff.max.ms"],
        Sets(|it| client(B::max_retry_backoff, timeout(it)))),
    row(&["metadata.max.age.ms", "topic.metadata.refresh.interval.ms"],
        Sets(|it| client(B::metadata_max_age, timeout(it)))),
    row(&["topic.metadata.propagation.max.ms"], Sets(|it| client(B::unknown_topic_timeout, delay(it)))),

    row(&["compression.type", "compression.codec"],
        Scoped(Producer, |it| choice(it, &[("inherit", ())]), &Sets(|it| producer(P::compression, codec(it))))),
    row(&["partitioner"], Sets(|it| producer(P::partitioner, partitioner(it)))),
    row(&["allow.auto.create.topics"], Sets(|it| producer(P::create_missing_topics, boolean(it)))),
    row(&["linger.ms", "queue.buffering.max.ms"], Sets(|it| producer(P::linger, delay(it)))),
    row(&["batch.size"], Scoped(Producer, COUNT, &Sets(|it| producer(P::batch_bytes, number(it, 0..=GIB))))),
    row(&["max.request.size", "message.max.bytes"],
        Scoped(Producer, COUNT, &Sets(|it| producer(P::max_record_bytes, number(it, 1..=GIB / 2))))),
    row(&["buffer.memory"], Sets(|it| producer(P::buffer_bytes, number(it, 1024..=usize::MAX >> 4)))),
    row(&["queue.buffering.max.kbytes"], Sets(|it| producer(P::buffer_bytes, kibibytes(it)))),
    row(&["max.in.flight.requests.per.connection", "max.in.flight"],
        Scoped(Producer, COUNT, &Sets(|it| producer(P::max_in_flight, number(it, 1..=5))))),
    row(&["delivery.timeout.ms", "message.timeout.ms"],
        Scoped(Producer, COUNT, &Sets(|it| producer(P::delivery_timeout, timeout(it))))),
    row(&["transaction.timeout.ms"], Sets(|it| producer(P::transaction_timeout, timeout(it)))),
    row(&["max.block.ms"], Scoped(Producer, COUNT, &Sets(|it| producer(P::max_block, long_timeout(it))))),

    row(&["client.rack"],
        Sets(|it| unless_empty(it, consumer(|config, rack: String| config.rack(&rack), id(it))))),
    row(&["isolation.level"], Sets(|it| consumer(C::isolation, isolation(it)))),
    row(&["auto.offset.reset"], Scoped(Consumer, BY_DURATION, &Sets(|it| consumer(C::out_of_range, out_of_range(it))))),
    row(&["fetch.max.wait.ms", "fetch.wait.max.ms"],
        Scoped(Consumer, COUNT, &Sets(|it| consumer(C::fetch_max_wait, timeout(it))))),
    row(&["fetch.min.bytes"], Sets(|it| consumer(C::fetch_min_bytes, number(it, 0..=GIB)))),
    row(&["fetch.max.bytes"], Scoped(Consumer, COUNT, &Sets(|it| consumer(C::fetch_max_bytes, number(it, 1..=INT))))),
    row(&["max.partition.fetch.bytes", "fetch.message.max.bytes"],
        Scoped(Consumer, COUNT, &Sets(|it| consumer(C::partition_max_bytes, number(it, 1..=INT))))),
    row(&["queued.max.messages.kbytes"], Sets(|it| consumer(C::buffer_bytes, kibibytes(it)))),
    row(&["receive.message.max.bytes"],
        Sets(|it| consumer(C::max_batch_bytes, number(it, 1..=INT).map(|bytes| bytes.min(GIB))))),

    row(&["group.instance.id"],
        of_group!(|it| group(|config, id: String| config.instance_id(&id), id(it)), otherwise ID)),
    row(&["group.protocol"], of_group!(|it| group(G::protocol, protocol(it)),
        otherwise Inert(|it| choice(it, &[("classic", ()), ("consumer", ())])))),
    row(&["partition.assignment.strategy"], Scoped(Member, ANY, &ASSIGNORS)),
    row(&["group.remote.assignor"],
        of_group!(|it| group(|config, name: String| config.broker_assignor(&name), id(it)), otherwise ID)),
    row(&["session.timeout.ms"],
        of_group!(|it| group(G::session_timeout, timeout(it)), otherwise Inert(|it| timeout(it).map(drop)))),
    row(&["heartbeat.interval.ms"],
        of_group!(|it| group(G::heartbeat_interval, timeout(it)), otherwise Inert(|it| timeout(it).map(drop)))),
    row(&["max.poll.interval.ms"],
        of_group!(|it| group(G::max_poll_interval, timeout(it)), otherwise Inert(|it| timeout(it).map(drop)))),

    // Read together, by `security`.
    row(&["security.protocol"], Inert(|it| security_protocol(it).map(drop))),
    row(&["sasl.mechanism", "sasl.mechanisms"], Inert(|it| mechanism(it).map(drop))),
    row(&["sasl.username"], Secret),
    row(&["sasl.password"], Secret),
    row(&["sasl.jaas.config"], Secret),
    row(&["sasl.oauthbearer.token.endpoint.url"], Secret),
    row(&["sasl.oauthbearer.extensions"], Secret),
    row(&["ssl.ca.location", "ssl.truststore.location"], TEXT),
    row(&["ssl.ca.pem", "ssl.truststore.certificates"], Secret),
    row(&["ssl.certificate.location"], TEXT),
    row(&["ssl.certificate.pem", "ssl.keystore.certificate.chain"], Secret),
    row(&["ssl.key.location"], Secret),
    row(&["ssl.key.pem", "ssl.keystore.key"], Secret),
    row(&["ssl.keystore.location"], Secret),
    row(&["ssl.key.password"], Secret),
    row(&["ssl.endpoint.identification.algorithm"], Inert(|it| names_verified(it).map(drop))),
    row(&["ssl.enabled.protocols"], Inert(|it| tls_versions(it).map(drop))),

    // Guarantees that cannot be switched off.
    row(&["acks", "request.required.acks"],
        Scoped(Producer, COUNT, &Only(&["all", "-1"], "fewer acknowledgements can lose records"))),
    row(&["enable.idempotence"],
        Scoped(Producer, FLAG, &Only(&["true", "1"], "retries without idempotence can double records"))),
    row(&["retries", "message.send.max.retries"],
        Scoped(Producer, COUNT, &Inert(|it| number(it, 1..=INT).map(drop)))),
    row(&["enable.auto.commit", "auto.commit.enable"],
        Scoped(GroupConsumer, FLAG, &Only(&["false", "0"], "offsets are committed only on request, or by a pipeline"))),
    row(&["enable.gapless.guarantee"],
        Scoped(Producer, FLAG, &Only(&["false", "0"], "only a transaction rules out gaps"))),
    row(&["partitioner.ignore.keys"],
        Scoped(Producer, FLAG, &Only(&["false"], "`partitioner=random` is what ignores keys"))),
    row(&["partitioner.class"], Scoped(Producer, ANY, &Only(&[], "only `partitioner` makes that choice"))),
    row(&["transaction.two.phase.commit.enable"],
        Scoped(Producer, FLAG, &Only(&["false"], "a transaction is prepared without it"))),
    row(&["config.providers"], Only(&[""], "no value is looked up elsewhere")),
    row(&["interceptor.classes", "plugin.library.paths"], Only(&[""], "plug-ins are not supported")),
    row(&["enable.ssl.certificate.verification"],
        Only(&["true", "1"], "a broker's certificate is always verified, against `ssl.ca.location` if need be")),
    row(&["ssl.cipher.suites"], Only(&[""], "ciphers are chosen in code, with `ClientBuilder::rustls_0_23`")),
    row(&["ssl.crl.location"], Only(&[""], "revocation lists are given in code, with `ClientBuilder::rustls_0_23`")),

    // A store is judged by what it holds.
    row(&["ssl.keystore.type"], TEXT),
    row(&["ssl.keystore.password"], Secret),
    row(&["ssl.truststore.type"], TEXT),
    row(&["ssl.truststore.password"], Secret),
    row(&["ssl.protocol"], TEXT),
    row(&["ssl.keymanager.algorithm"], TEXT),
    row(&["ssl.trustmanager.algorithm"], TEXT),

    // Kept for the caller to read, unlike the rest of the Schema Registry's.
    row(&["schema.registry.url"], Secret),
    row(&["basic.auth.credentials.source", "schema.registry.basic.auth.credentials.source"], TEXT),
    row(&["basic.auth.user.info", "schema.registry.basic.auth.user.info"], Secret),

    // Tuning of things that this client does not have, or decides by itself.
    row(&["api.version.fallback.ms"], INTEGER),
    row(&["api.version.request"], BOOLEAN),
    row(&["api.version.request.timeout.ms"], INTEGER),
    row(&["auto.commit.interval.ms"], INTEGER),
    row(&["auto.include.jmx.reporter"], BOOLEAN),
    row(&["auto.register.schemas"], BOOLEAN),
    row(&["batch.num.messages"], INTEGER),
    row(&["broker.address.family"], TEXT),
    row(&["broker.address.ttl"], INTEGER),
    row(&["broker.version.fallback"], TEXT),
    row(&["check.crcs"], BOOLEAN),
    row(&["client.dns.lookup"], TEXT),
    row(&["client.software.name"], TEXT),
    row(&["client.software.version"], TEXT),
    row(&["compression.gzip.level"], INTEGER),
    row(&["compression.level"], INTEGER),
    row(&["compression.lz4.level"], INTEGER),
    row(&["compression.zstd.level"], INTEGER),
    row(&["connections.max.idle.ms"], INTEGER),
    row(&["coordinator.query.interval.ms"], INTEGER),
    row(&["debug"], TEXT),
    row(&["delivery.report.only.error"], BOOLEAN),
    row(&["enable.auto.offset.store"], BOOLEAN),
    row(&["enable.metrics.push"], BOOLEAN),
    row(&["enable.partition.eof"], BOOLEAN),
    row(&["exclude.internal.topics"], BOOLEAN),
    row(&["fetch.error.backoff.ms"], INTEGER),
    row(&["fetch.queue.backoff.ms"], INTEGER),
    row(&["key.deserializer"], TEXT),
    row(&["key.serializer"], TEXT),
    row(&["log.connection.close"], BOOLEAN),
    row(&["log.queue"], BOOLEAN),
    row(&["log.thread.name"], BOOLEAN),
    row(&["log_level"], INTEGER),
    row(&["max.poll.records"], INTEGER),
    row(&["message.copy.max.bytes"], INTEGER),
    row(&["metadata.max.idle.ms"], INTEGER),
    row(&["metadata.recovery.rebootstrap.trigger.ms"], INTEGER),
    row(&["metadata.recovery.strategy"], TEXT),
    row(&["metric.reporters"], TEXT),
    row(&["metrics.num.samples"], INTEGER),
    row(&["metrics.recording.level"], TEXT),
    row(&["metrics.sample.window.ms"], INTEGER),
    row(&["offset.store.method"], TEXT),
    row(&["partitioner.adaptive.partitioning.enable"], BOOLEAN),
    row(&["partitioner.availability.timeout.ms"], INTEGER),
    row(&["queue.buffering.backpressure.threshold"], INTEGER),
    row(&["queue.buffering.max.messages"], INTEGER),
    row(&["queued.min.messages"], INTEGER),
    row(&["receive.buffer.bytes", "socket.receive.buffer.bytes"], INTEGER),
    row(&["reconnect.backoff.jitter.ms"], INTEGER),
    row(&["send.buffer.bytes", "socket.send.buffer.bytes"], INTEGER),
    row(&["socket.blocking.max.ms"], INTEGER),
    row(&["socket.connection.setup.timeout.max.ms"], INTEGER),
    row(&["socket.keepalive.enable"], BOOLEAN),
    row(&["socket.max.fails"], INTEGER),
    row(&["socket.nagle.disable"], BOOLEAN),
    row(&["specific.avro.reader"], BOOLEAN),
    row(&["statistics.interval.ms"], INTEGER),
    row(&["sticky.partitioning.linger.ms"], INTEGER),
    row(&["topic.metadata.refresh.fast.interval.ms"], INTEGER),
    row(&["topic.metadata.refresh.sparse"], BOOLEAN),
    row(&["use.latest.version"], BOOLEAN),
    row(&["value.deserializer"], TEXT),
    row(&["value.serializer"], TEXT),
];
