//! `ClientConfig`: its map, librdkafka's defaults and aliases, and bad properties.

use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::config::{FromClientConfig, RDKafkaLogLevel};
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseProducer, FutureProducer};
use rdkafka::types::RDKafkaConfRes::{RD_KAFKA_CONF_INVALID, RD_KAFKA_CONF_UNKNOWN};

use crate::support::{Properties, SilentBroker, configure};

fn create<T: FromClientConfig>(properties: Properties) -> KafkaResult<()> {
    configure(&SilentBroker::new().address(), properties).create::<T>().map(drop)
}

#[test]
fn the_map_holds_only_what_was_set() {
    let mut config: ClientConfig = [("a".to_owned(), "1".to_owned())].into_iter().collect();
    config.set("b", "2").set("b".to_owned(), "3".to_owned()).set("c", "4").remove("c").remove("absent");
    config.extend([("d".to_owned(), "5".to_owned())]);
    assert_eq!(config.clone().config_map(), [("a", "1"), ("b", "3"), ("d", "5")].into());
    assert_eq!((config.get("b"), config.get("linger.ms")), (Some("3"), None));
    assert!(ClientConfig::default().config_map().is_empty());
    assert!(matches!(config.set_log_level(RDKafkaLogLevel::Notice).log_level, RDKafkaLogLevel::Notice));
}

#[test]
fn secrets_stay_out_of_debug_output_and_the_map() {
    for name in
        ["sasl.password", "ssl.key.password", "ssl.keystore.password", "sasl.oauthbearer.client.secret"]
    {
        let mut config = ClientConfig::new();
        config.set(name, "hunter2").set("client.id", "visible");
        let shown = format!("{config:?} {:?}", config.config_map());
        assert!(shown.contains("visible") && !shown.contains("hunter2"), "{shown}");
        assert!(config.config_map().contains_key(name));
        assert_eq!(config.get(name), Some("hunter2"));
    }
}

#[test]
fn the_native_config_knows_the_defaults() {
    let native = ClientConfig::new().create_native_config().unwrap();
    for (name, value) in [
        ("auto.commit.interval.ms", "5000"),
        ("batch.num.messages", "10000"),
        ("batch.size", "1000000"),
        ("client.id", "rdkafka"),
        ("compression.codec", "none"),
        ("enable.auto.commit", "true"),
        ("enable.auto.offset.store", "true"),
        ("enable.partition.eof", "false"),
        ("fetch.wait.max.ms", "500"),
        ("group.protocol", "classic"),
        ("heartbeat.interval.ms", "3000"),
        ("isolation.level", "read_committed"),
        ("linger.ms", "5"),
        ("max.poll.interval.ms", "300000"),
        ("message.max.bytes", "1000000"),
        ("partition.assignment.strategy", "range,roundrobin"),
        ("queue.buffering.max.kbytes", "1048576"),
        ("queue.buffering.max.messages", "100000"),
        ("security.protocol", "plaintext"),
        ("session.timeout.ms", "45000"),
        ("socket.timeout.ms", "60000"),
        ("statistics.interval.ms", "0"),
        ("transaction.timeout.ms", "60000"),
    ] {
        assert_eq!(native.get(name).as_deref(), Ok(value), "{name}");
    }
    // The real library knows the defaults of a topic's properties only once one of them is set.
    let native = ClientConfig::new().set("request.timeout.ms", "1000").create_native_config().unwrap();
    for (name, value) in
        [("message.timeout.ms", "300000"), ("partitioner", "consistent_random"), ("acks", "-1")]
    {
        assert_eq!(native.get(name).as_deref(), Ok(value), "{name}");
    }
    let unknown = native.get("no.such.property");
    assert!(
        matches!(&unknown, Err(KafkaError::ClientConfig(RD_KAFKA_CONF_UNKNOWN, _, name, _)) if name == "no.such.property"),
        "{unknown:?}"
    );
}

#[test]
fn aliases_and_spellings_name_one_value() {
    for (set, value, get, expected) in [
        ("bootstrap.servers", "127.0.0.1:1", "metadata.broker.list", "127.0.0.1:1"),
        ("queue.buffering.max.ms", "0.5", "linger.ms", "0.5"),
        ("compression.type", "LZ4", "compression.codec", "lz4"),
        ("delivery.timeout.ms", "700", "message.timeout.ms", "700"),
        ("sasl.mechanism", "PLAIN", "sasl.mechanisms", "PLAIN"),
        ("max.partition.fetch.bytes", "4096", "fetch.message.max.bytes", "4096"),
        ("acks", "all", "request.required.acks", "-1"),
        ("security.protocol", "SASL_SSL", "security.protocol", "sasl_ssl"),
        ("enable.partition.eof", "1", "enable.partition.eof", "true"),
        ("enable.auto.commit", "FALSE", "enable.auto.commit", "false"),
    ] {
        let native = ClientConfig::new().set(set, value).create_native_config().unwrap();
        assert_eq!(native.get(get).as_deref(), Ok(expected), "{set}");
    }
}

#[test]
fn an_unknown_property_is_refused_by_name_by_every_client() {
    let properties = &[("no.such.property", "value")];
    for result in [
        create::<BaseProducer>(properties),
        create::<FutureProducer>(properties),
        create::<BaseConsumer>(properties),
        create::<AdminClient<DefaultClientContext>>(properties),
    ] {
        let Err(KafkaError::ClientConfig(kind, text, name, value)) = result else { panic!("{result:?}") };
        assert_eq!(
            (kind, name.as_str(), value.as_str()),
            (RD_KAFKA_CONF_UNKNOWN, "no.such.property", "value")
        );
        assert!(text.contains("no.such.property"), "{text}");
    }
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for property in [
        ("acks", "most"),
        ("auto.offset.reset", "middle"),
        ("batch.num.messages", "0"),
        ("compression.type", "brotli"),
        ("debug", "everything"),
        ("enable.idempotence", "perhaps"),
        ("group.protocol", "modern"),
        ("isolation.level", "serializable"),
        ("linger.ms", "-1"),
        ("linger.ms", "soon"),
        ("message.max.bytes", "999"),
        ("message.timeout.ms", ""),
        ("partitioner", "fair"),
        ("security.protocol", "tls"),
        ("session.timeout.ms", "3600001"),
        ("transaction.timeout.ms", "999"),
    ] {
        let result = ClientConfig::new().set(property.0, property.1).create_native_config().map(drop);
        let Err(KafkaError::ClientConfig(kind, _, name, value)) = result else {
            panic!("{property:?}: {result:?}")
        };
        assert_eq!((kind, (name.as_str(), value.as_str())), (RD_KAFKA_CONF_INVALID, property));
    }
    assert!(matches!(create::<BaseProducer>(&[("client.id", "nul\0")]), Err(KafkaError::Nul(_))));
}

#[track_caller]
fn assert_creation_fails<T: FromClientConfig>(properties: Properties, culprit: &str) {
    let result = create::<T>(properties);
    let named = matches!(&result, Err(KafkaError::ClientCreation(text)) if text.contains(culprit));
    assert!(named, "{properties:?}: {result:?}");
}

#[test]
fn contradictions_fail_a_producers_creation() {
    let fails = assert_creation_fails::<BaseProducer>;
    fails(&[("enable.idempotence", "true"), ("acks", "1")], "acks");
    fails(&[("enable.idempotence", "true"), ("max.in.flight", "6")], "max.in.flight");
    fails(&[("enable.idempotence", "true"), ("retries", "0")], "retries");
    fails(&[("transactional.id", "id"), ("enable.idempotence", "false")], "enable.idempotence");
    fails(&[("transactional.id", "id"), ("message.timeout.ms", "60001")], "transaction.timeout.ms");
    fails(&[("message.timeout.ms", "100"), ("linger.ms", "200")], "linger.ms");
}

#[test]
fn contradictions_fail_a_consumers_creation() {
    let fails = assert_creation_fails::<BaseConsumer>;
    let group = ("group.id", "group");
    fails(
        &[group, ("max.poll.interval.ms", "10000"), ("session.timeout.ms", "20000")],
        "max.poll.interval.ms",
    );
    fails(&[group, ("partition.assignment.strategy", "fair")], "partition.assignment.strategy");
    fails(
        &[group, ("partition.assignment.strategy", "range,cooperative-sticky")],
        "partition.assignment.strategy",
    );
    fails(&[group, ("group.protocol", "consumer"), ("session.timeout.ms", "20000")], "session.timeout.ms");
}

#[test]
fn incomplete_security_settings_fail_creation() {
    let fails = assert_creation_fails::<BaseProducer>;
    let (sasl, tls) = (("security.protocol", "sasl_plaintext"), ("security.protocol", "ssl"));
    fails(&[sasl, ("sasl.mechanism", "PLAIN")], "sasl.username");
    fails(&[sasl, ("sasl.mechanism", "SCRAM-SHA-256"), ("sasl.username", "user")], "sasl.password");
    fails(&[sasl, ("sasl.mechanism", "ROT13")], "ROT13");
    fails(&[tls, ("ssl.ca.location", "/no/such/file.pem")], "ssl.ca.location");
    fails(&[tls, ("ssl.certificate.pem", "garbage"), ("ssl.key.pem", "garbage")], ".pem");
}

#[test]
fn a_map_shared_by_all_kinds_of_client_is_accepted() {
    let properties = &[
        ("api.version.request", "true"),
        ("auto.offset.reset", "smallest"),
        ("broker.address.family", "v4"),
        ("client.rack", "rack"),
        ("compression.level", "3"),
        ("connections.max.idle.ms", "0"),
        ("fetch.min.bytes", "1"),
        ("group.id", "group"),
        ("linger.ms", "10"),
        ("log.connection.close", "false"),
        ("metadata.max.age.ms", "60000"),
        ("queued.max.messages.kbytes", "1024"),
        ("queued.min.messages", "1000"),
        ("reconnect.backoff.max.ms", "1000"),
        ("retries", "5"),
        ("retry.backoff.ms", "50"),
        ("sasl.kerberos.kinit.cmd", "true"),
        ("sasl.kerberos.service.name", "kafka"),
        ("socket.keepalive.enable", "true"),
        ("socket.nagle.disable", "true"),
        ("ssl.ca.location", "probe"),
    ];
    assert_eq!(create::<BaseProducer>(properties), Ok(()));
    assert_eq!(create::<BaseConsumer>(properties), Ok(()));
    assert_eq!(create::<AdminClient<DefaultClientContext>>(properties), Ok(()));
}

#[test]
fn a_client_can_be_created_without_brokers() {
    assert!(ClientConfig::new().create::<BaseProducer>().is_ok());
    assert!(ClientConfig::new().create::<BaseConsumer>().is_ok());
}
