//! Every property of librdkafka 2.16, with its range and its default.

use super::property::Property;
use super::property::Treatment::{self, Harmless, Honoured, Refused, RefusedWithOAuth, RefusedWithTls};
use super::property::Values::{self, Acks, AnyOf, Decimal, Flag, OneOf, Pointer, Secret, Text, Whole};

const fn row(
    names: &'static [&'static str],
    values: Values,
    default: &'static str,
    treatment: Treatment,
) -> Property {
    Property { names, values, default, treatment }
}

const INT: i64 = i32::MAX as i64;
const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

const FEATURES: Values = AnyOf(&[
    "gzip",
    "snappy",
    "ssl",
    "sasl",
    "regex",
    "lz4",
    "sasl_plain",
    "sasl_scram",
    "zstd",
    "sasl_oauthbearer",
]);
const DEBUG: Values = AnyOf(&[
    "generic",
    "broker",
    "topic",
    "metadata",
    "feature",
    "queue",
    "msg",
    "protocol",
    "cgrp",
    "security",
    "fetch",
    "interceptor",
    "plugin",
    "consumer",
    "admin",
    "eos",
    "mock",
    "assignor",
    "conf",
    "telemetry",
    "all",
]);
const PARTITIONERS: Values = OneOf(&[
    "random",
    "consistent",
    "consistent_random",
    "murmur2",
    "murmur2_random",
    "fnv1a",
    "fnv1a_random",
]);
const OPENSSL: Treatment = RefusedWithTls("TLS is done by rustls, with its own choices");
const OWN_TOKENS: Treatment = RefusedWithOAuth("fetch tokens in `ClientContext::generate_oauth_token`");

#[rustfmt::skip]
pub(super) static TABLE: &[Property] = &[
    // Connections.
    row(&["builtin.features"], FEATURES, "gzip,snappy,ssl,sasl,regex,lz4,sasl_plain,sasl_scram,zstd,sasl_oauthbearer", Honoured),
    row(&["client.id"], Text, "rdkafka", Honoured),
    row(&["client.rack"], Text, "", Honoured),
    row(&["metadata.broker.list", "bootstrap.servers"], Text, "", Honoured),
    row(&["allow.auto.create.topics"], Flag, "false", Honoured),
    row(&["broker.address.family"], OneOf(&["any", "v4", "v6"]), "any", Honoured),
    row(&["retry.backoff.ms"], Whole(1, 300_000), "100", Honoured),
    row(&["retry.backoff.max.ms"], Whole(1, 300_000), "1000", Honoured),
    row(&["socket.connection.setup.timeout.ms"], Whole(1000, INT), "30000", Honoured),
    row(&["socket.keepalive.enable"], Flag, "false", Honoured),
    row(&["socket.nagle.disable"], Flag, "true", Honoured),
    row(&["socket.receive.buffer.bytes"], Whole(0, 100_000_000), "0", Honoured),
    row(&["socket.send.buffer.bytes"], Whole(0, 100_000_000), "0", Honoured),
    row(&["socket.timeout.ms"], Whole(10, 300_000), "60000", Honoured),
    row(&["topic.metadata.propagation.max.ms"], Whole(0, HOUR), "30000", Honoured),
    row(&["topic.metadata.refresh.interval.ms"], Whole(-1, HOUR), "300000", Honoured),
    row(&["topic.blacklist"], Text, "", Refused("leave the topics out of the subscription's pattern")),
    row(&["api.version.fallback.ms"], Whole(0, 7 * DAY), "0", Harmless),
    row(&["api.version.request"], Flag, "true", Harmless),
    row(&["api.version.request.timeout.ms"], Whole(1, 300_000), "10000", Harmless),
    row(&["broker.address.ttl"], Whole(0, DAY), "1000", Harmless),
    row(&["broker.version.fallback"], Text, "0.10.0", Harmless),
    row(&["client.dns.lookup"], OneOf(&["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"]), "use_all_dns_ips", Harmless),
    row(&["client.software.name"], Text, "librdkafka", Harmless),
    row(&["client.software.version"], Text, "", Harmless),
    row(&["connections.max.idle.ms"], Whole(0, INT), "0", Harmless),
    row(&["enable.sparse.connections"], Flag, "true", Harmless),
    row(&["metadata.max.age.ms"], Whole(1, DAY), "900000", Harmless),
    row(&["metadata.recovery.rebootstrap.trigger.ms"], Whole(0, INT), "300000", Harmless),
    row(&["metadata.recovery.strategy"], OneOf(&["none", "rebootstrap"]), "rebootstrap", Harmless),
    row(&["metadata.request.timeout.ms"], Whole(10, 900_000), "10", Harmless),
    row(&["reconnect.backoff.jitter.ms"], Whole(0, HOUR), "0", Harmless),
    row(&["reconnect.backoff.max.ms"], Whole(0, HOUR), "10000", Harmless),
    row(&["reconnect.backoff.ms"], Whole(0, HOUR), "100", Harmless),
    row(&["socket.blocking.max.ms"], Whole(1, 60_000), "1000", Harmless),
    row(&["socket.max.fails"], Whole(0, 1_000_000), "1", Harmless),
    row(&["topic.metadata.refresh.fast.cnt"], Whole(0, 1000), "10", Harmless),
    row(&["topic.metadata.refresh.fast.interval.ms"], Whole(1, 60_000), "100", Harmless),
    row(&["topic.metadata.refresh.sparse"], Flag, "true", Harmless),

    // The library itself.
    row(&["debug"], DEBUG, "", Honoured),
    row(&["statistics.interval.ms"], Whole(0, DAY), "0", Honoured),
    row(&["test.mock.num.brokers"], Whole(0, 10_000), "0", Honoured),
    row(&["test.mock.broker.rtt"], Whole(0, HOUR), "0", Honoured),
    row(&["plugin.library.paths"], Text, "", Refused("plug-ins are written in C")),
    row(&["enable.metrics.push"], Flag, "true", Harmless),
    row(&["enable.random.seed"], Flag, "true", Harmless),
    row(&["enabled_events"], Whole(0, INT), "0", Harmless),
    row(&["internal.termination.signal"], Whole(0, 128), "0", Harmless),
    row(&["log.connection.close"], Flag, "true", Harmless),
    row(&["log.queue"], Flag, "false", Harmless),
    row(&["log.thread.name"], Flag, "true", Harmless),
    row(&["log_level"], Whole(0, 7), "6", Harmless),
    row(&[
        "opaque", "background_event_cb", "closesocket_cb", "connect_cb", "consume_cb", "default_topic_conf", "dr_cb",
        "dr_msg_cb", "error_cb", "interceptors", "log_cb", "msg_order_cmp", "oauthbearer_token_refresh_cb",
        "offset_commit_cb", "open_cb", "partitioner_cb", "rebalance_cb", "resolve_cb", "socket_cb",
        "ssl.certificate.verify_cb", "ssl_ca", "ssl_certificate", "ssl_engine_callback_data", "ssl_key", "stats_cb",
        "throttle_cb",
    ], Pointer, "", Refused("it is for C code")),

    // TLS.
    row(&["security.protocol"], OneOf(&["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"]), "plaintext", Honoured),
    row(&["ssl.ca.location"], Text, "", Honoured),
    row(&["ssl.ca.pem"], Text, "", Honoured),
    row(&["ssl.certificate.location"], Text, "", Honoured),
    row(&["ssl.certificate.pem"], Secret, "", Honoured),
    row(&["ssl.endpoint.identification.algorithm"], OneOf(&["none", "https"]), "https", Honoured),
    row(&["ssl.key.location"], Text, "", Honoured),
    row(&["ssl.key.password"], Secret, "", Honoured),
    row(&["ssl.key.pem"], Secret, "", Honoured),
    row(&["ssl.keystore.location"], Text, "", RefusedWithTls("convert the PKCS#12 file to PEM, for `ssl.key.location`")),
    row(&["ssl.keystore.password"], Secret, "", Harmless),
    row(&["enable.ssl.certificate.verification"], Flag, "true",
        RefusedWithTls("a broker's certificate is always verified, against `ssl.ca.location` if need be")),
    row(&["ssl.ca.certificate.stores"], Text, "Root", OPENSSL),
    row(&["ssl.cipher.suites"], Text, "", OPENSSL),
    row(&["ssl.crl.location"], Text, "", RefusedWithTls("revocation lists are not read")),
    row(&["ssl.curves.list"], Text, "", OPENSSL),
    row(&["ssl.engine.id"], Text, "dynamic", OPENSSL),
    row(&["ssl.engine.location"], Text, "", OPENSSL),
    row(&["ssl.providers"], Text, "", OPENSSL),
    row(&["ssl.sigalgs.list"], Text, "", OPENSSL),

    // SASL. The mechanism GSSAPI is refused, so the properties of Kerberos are never in use.
    row(&["sasl.mechanisms", "sasl.mechanism"], Text, "GSSAPI", Honoured),
    row(&["sasl.username"], Text, "", Honoured),
    row(&["sasl.password"], Secret, "", Honoured),
    row(&["sasl.oauthbearer.config"], Secret, "", Honoured),
    row(&["enable.sasl.oauthbearer.unsecure.jwt"], Flag, "false", Honoured),
    row(&["sasl.kerberos.keytab"], Text, "", Harmless),
    row(&["sasl.kerberos.kinit.cmd"], Text, "", Harmless),
    row(&["sasl.kerberos.min.time.before.relogin"], Whole(0, DAY), "60000", Harmless),
    row(&["sasl.kerberos.principal"], Text, "kafkaclient", Harmless),
    row(&["sasl.kerberos.service.name"], Text, "kafka", Harmless),
    row(&["sasl.oauthbearer.method"], OneOf(&["default", "oidc"]), "default", OWN_TOKENS),
    row(&["sasl.oauthbearer.metadata.authentication.type"], OneOf(&["none", "azure_imds", "aws_iam"]), "none", OWN_TOKENS),
    // These count only with the method `oidc`.
    row(&["https.ca.location"], Text, "", Harmless),
    row(&["https.ca.pem"], Text, "", Harmless),
    row(&["sasl.oauthbearer.assertion.algorithm"], OneOf(&["RS256", "ES256"]), "RS256", Harmless),
    row(&["sasl.oauthbearer.assertion.claim.aud"], Text, "", Harmless),
    row(&["sasl.oauthbearer.assertion.claim.exp.seconds"], Whole(1, INT), "300", Harmless),
    row(&["sasl.oauthbearer.assertion.claim.iss"], Text, "", Harmless),
    row(&["sasl.oauthbearer.assertion.claim.jti.include"], Flag, "false", Harmless),
    row(&["sasl.oauthbearer.assertion.claim.nbf.seconds"], Whole(0, INT), "60", Harmless),
    row(&["sasl.oauthbearer.assertion.claim.sub"], Text, "", Harmless),
    row(&["sasl.oauthbearer.assertion.file"], Text, "", Harmless),
    row(&["sasl.oauthbearer.assertion.jwt.template.file"], Text, "", Harmless),
    row(&["sasl.oauthbearer.assertion.private.key.file"], Text, "", Harmless),
    row(&["sasl.oauthbearer.assertion.private.key.passphrase"], Secret, "", Harmless),
    row(&["sasl.oauthbearer.assertion.private.key.pem"], Secret, "", Harmless),
    row(&["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"], Text, "", Harmless),
    row(&["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"], Secret, "", Harmless),
    row(&["sasl.oauthbearer.extensions"], Secret, "", Harmless),
    row(&["sasl.oauthbearer.grant.type"], OneOf(&["client_credentials", "urn:ietf:params:oauth:grant-type:jwt-bearer"]), "client_credentials", Harmless),
    row(&["sasl.oauthbearer.scope"], Text, "", Harmless),
    row(&["sasl.oauthbearer.sub.claim.name"], Text, "sub", Harmless),
    row(&["sasl.oauthbearer.token.endpoint.url"], Text, "", Harmless),

    // Producers.
    row(&["batch.num.messages"], Whole(1, 1_000_000), "10000", Honoured),
    row(&["batch.size"], Whole(1, INT), "1000000", Honoured),
    row(&["compression.codec", "compression.type"], OneOf(&["none", "gzip", "snappy", "lz4", "zstd", "inherit"]), "none", Honoured),
    row(&["delivery.report.only.error"], Flag, "false", Honoured),
    row(&["max.in.flight.requests.per.connection", "max.in.flight"], Whole(1, 1_000_000), "1000000", Honoured),
    row(&["message.max.bytes"], Whole(1000, 1_000_000_000), "1000000", Honoured),
    row(&["message.timeout.ms", "delivery.timeout.ms"], Whole(0, INT), "300000", Honoured),
    row(&["partitioner"], PARTITIONERS, "consistent_random", Honoured),
    row(&["queue.buffering.max.kbytes"], Whole(1, INT), "1048576", Honoured),
    row(&["queue.buffering.max.messages"], Whole(0, INT), "100000", Honoured),
    row(&["queue.buffering.max.ms", "linger.ms"], Decimal(0.0, 900_000.0), "5", Honoured),
    row(&["request.timeout.ms"], Whole(1, 900_000), "30000", Honoured),
    row(&["sticky.partitioning.linger.ms"], Whole(0, 900_000), "10", Honoured),
    row(&["transaction.timeout.ms"], Whole(1000, INT), "60000", Honoured),
    row(&["transactional.id"], Text, "", Honoured),
    row(&["enable.gapless.guarantee"], Flag, "false", Refused("only a transaction rules out gaps")),
    row(&["queuing.strategy"], OneOf(&["fifo", "lifo"]), "fifo", Refused("records keep their order")),
    row(&["compression.level"], Whole(-1, 12), "-1", Harmless),
    row(&["enable.idempotence"], Flag, "false", Harmless),
    row(&["message.copy.max.bytes"], Whole(0, 1_000_000_000), "65535", Harmless),
    row(&["message.send.max.retries", "retries"], Whole(0, INT), "2147483647", Harmless),
    row(&["produce.offset.report"], Flag, "false", Harmless),
    row(&["queue.buffering.backpressure.threshold"], Whole(1, 1_000_000), "1", Harmless),
    row(&["request.required.acks", "acks"], Acks, "-1", Harmless),

    // Consumers.
    row(&["auto.commit.interval.ms"], Whole(0, DAY), "5000", Honoured),
    row(&["auto.offset.reset"], OneOf(&["smallest=earliest=beginning", "largest=latest=end", "error"]), "largest", Honoured),
    row(&["enable.auto.commit"], Flag, "true", Honoured),
    row(&["enable.auto.offset.store"], Flag, "true", Honoured),
    row(&["enable.partition.eof"], Flag, "false", Honoured),
    row(&["fetch.max.bytes"], Whole(0, INT - 512), "52428800", Honoured),
    row(&["fetch.message.max.bytes", "max.partition.fetch.bytes"], Whole(1, 1_000_000_000), "1048576", Honoured),
    row(&["fetch.min.bytes"], Whole(0, INT), "1", Honoured),
    row(&["fetch.wait.max.ms"], Whole(0, 300_000), "500", Honoured),
    row(&["group.id"], Text, "", Honoured),
    row(&["group.instance.id"], Text, "", Honoured),
    row(&["group.protocol"], OneOf(&["classic", "consumer"]), "classic", Honoured),
    row(&["group.remote.assignor"], Text, "", Honoured),
    row(&["heartbeat.interval.ms"], Whole(1, HOUR), "3000", Honoured),
    row(&["isolation.level"], OneOf(&["read_uncommitted", "read_committed"]), "read_committed", Honoured),
    row(&["max.poll.interval.ms"], Whole(1, DAY), "300000", Honoured),
    row(&["partition.assignment.strategy"], Text, "range,roundrobin", Honoured),
    row(&["queued.max.messages.kbytes"], Whole(1, 2_097_151), "65536", Honoured),
    row(&["receive.message.max.bytes"], Whole(1000, INT), "100000000", Honoured),
    row(&["session.timeout.ms"], Whole(1, HOUR), "45000", Honoured),
    row(&["group.protocol.type"], Text, "consumer", Refused("only consumers' groups can be joined")),
    row(&["offset.store.method"], OneOf(&["none", "file", "broker"]), "broker", Refused("offsets are stored by the broker")),
    // As in rust-rdkafka, these concern kinds of consumer that it does not have.
    row(&["auto.commit.enable"], Flag, "true", Harmless),
    row(&["consume.callback.max.messages"], Whole(0, 1_000_000), "0", Harmless),
    row(&["max.poll.records"], Whole(1, INT), "500", Harmless),
    row(&["offset.store.path"], Text, ".", Harmless),
    row(&["offset.store.sync.interval.ms"], Whole(-1, DAY), "-1", Harmless),
    row(&["share.acknowledgement.mode"], Text, "implicit", Harmless),
    // Checksums are always verified, and prefetching is bounded in bytes.
    row(&["check.crcs"], Flag, "false", Harmless),
    row(&["coordinator.query.interval.ms"], Whole(1, HOUR), "600000", Harmless),
    row(&["fetch.error.backoff.ms"], Whole(0, 300_000), "500", Harmless),
    row(&["fetch.queue.backoff.ms"], Whole(0, 300_000), "1000", Harmless),
    row(&["queued.min.messages"], Whole(1, 10_000_000), "100000", Harmless),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_valid_as_it_stands() {
        for property in TABLE.iter().filter(|it| !matches!(it.values, Pointer)) {
            assert_eq!(
                property.read(property.default).as_deref(),
                Ok(property.default),
                "{}",
                property.names[0]
            );
        }
    }

    #[test]
    fn the_manual_names_every_property_that_is_not_honoured() {
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/migrating.md")).unwrap();
        let quoted: Vec<_> = manual.split('`').collect();
        for property in
            TABLE.iter().filter(|it| !matches!((it.treatment, it.values), (Honoured, _) | (_, Pointer)))
        {
            let covers = |text: &&str| {
                let family = text.strip_suffix('*').filter(|start| start.ends_with('.'));
                property
                    .names
                    .iter()
                    .any(|name| name == text || family.is_some_and(|it| name.starts_with(it)))
            };
            assert!(quoted.iter().any(covers), "{}", property.names[0]);
        }
    }
}
