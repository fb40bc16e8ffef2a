use std::time::Duration;

use futures::executor::block_on;
use rdkafka::ClientConfig;
use rdkafka::admin::AdminOptions;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::util::Timeout;

use crate::support::{Bed, ClosedPort, Properties, Recorder, configure};

const TLS: (&str, &str) = ("security.protocol", "ssl");
const SASL: (&str, &str) = ("security.protocol", "sasl_plaintext");

fn refusal(properties: Properties) -> String {
    let error = configure(&ClosedPort::new().address(), properties).create::<BaseProducer>().unwrap_err();
    format!("{error} {error:?}")
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for properties in [
        &[("enable.gapless.guarantee", "true")][..],
        &[("queuing.strategy", "lifo")],
        &[("plugin.library.paths", "monitoring")],
        &[("topic.blacklist", "^secret")],
        &[("builtin.features", "sasl_gssapi")],
        &[("enable.ssl.certificate.verification", "false"), TLS],
        &[("ssl.crl.location", "revoked.pem"), TLS],
        &[("ssl.cipher.suites", "AES256"), TLS],
        &[("ssl.keystore.location", "client.p12"), TLS],
        &[("sasl.mechanism", "GSSAPI"), SASL],
        &[("sasl.oauthbearer.method", "oidc"), ("sasl.mechanism", "OAUTHBEARER"), SASL],
    ] {
        let refusal = refusal(properties);
        assert!(refusal.contains(properties[0].0), "{refusal}");
    }
}

#[test]
fn a_security_property_that_is_not_in_use_is_warned_of() {
    let unused = ["sasl.kerberos.service.name", "sasl.password", "ssl.ca.location"];
    let mut config = configure(&ClosedPort::new().address(), &unused.map(|name| (name, "hunter2")));
    config.set_log_level(RDKafkaLogLevel::Warning);
    let producer: BaseProducer<_> = config.create_with_context(Recorder::default()).unwrap();
    producer.poll(Duration::ZERO);
    let logs = format!("{:?}", producer.context().seen().logs);
    assert!(unused.iter().all(|name| logs.contains(name)) && !logs.contains("hunter2"), "{logs}");
}

#[test]
fn no_secret_is_shown() {
    for name in
        ["sasl.password", "ssl.key.pem", "sasl.oauthbearer.config", "sasl.jaas.config", "sasl.pasword"]
    {
        let shown = format!("{:?}", ClientConfig::new().set(name, "hunter2"));
        assert!(shown.contains(name) && !shown.contains("hunter2"), "{shown}");
    }
    let shown = format!("{:?}", ClientConfig::new().set("bootstrap.servers", "me:hunter2@a:1"));
    assert!(!shown.contains("hunter2"), "{shown}");
    let unsecured =
        [SASL, ("sasl.mechanism", "OAUTHBEARER"), ("enable.sasl.oauthbearer.unsecure.jwt", "true")];
    for properties in [
        &[("sasl.jaas.config", "password=hunter2")][..],
        &[("sasl.password", "hunter2\0")],
        &[("ssl.key.pem", "hunter2"), ("ssl.certificate.pem", "hunter2"), TLS],
        &[&unsecured[..], &[("sasl.oauthbearer.config", "hunter2")]].concat(),
    ] {
        let refusal = refusal(properties);
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn a_deletion_that_was_only_to_be_validated_is_not_sent() {
    let bed = Bed::new(1);
    let result = block_on(bed.admin.delete_topics(&[&bed.topic], &AdminOptions::new().validate_only(true)));
    assert!(matches!(result, Err(KafkaError::AdminOpCreation(_))), "{result:?}");
    assert_eq!(bed.partition_count(&bed.topic), 1);
}

#[test]
fn subtracting_a_longer_timeout_leaves_no_time() {
    for longer in [Timeout::After(Duration::MAX), Timeout::Never] {
        let mut timeout = Timeout::After(Duration::from_secs(1));
        timeout -= longer;
        assert_eq!(timeout, Timeout::After(Duration::ZERO));
    }
}

#[test]
#[ignore = "needs `kafka run --secured`"]
fn an_unsecured_token_logs_in() {
    let directory = std::path::PathBuf::from(std::env::var_os("KAFKA_CLUSTER_DIR").unwrap());
    let file = kafka_txn::Properties::load([directory.join("client.properties")], None::<&str>).unwrap();
    let (ca, recipe) =
        (directory.join("ca.pem"), "principal=admin scope=a,b lifeSeconds=600 extension_trace=on");
    let properties = [
        ("security.protocol", "sasl_ssl"),
        ("ssl.ca.location", ca.to_str().unwrap()),
        ("sasl.mechanism", "OAUTHBEARER"),
        ("enable.sasl.oauthbearer.unsecure.jwt", "true"),
        ("sasl.oauthbearer.config", recipe),
    ];
    let producer: BaseProducer =
        configure(file.get("bootstrap.servers").unwrap(), &properties).create().unwrap();
    assert!(producer.client().fetch_cluster_id(crate::support::LONG).is_some());
}

#[test]
#[ignore = "needs `kafka run --secured`"]
fn a_refused_login_is_not_tried_again_at_once() {
    let directory = std::path::PathBuf::from(std::env::var_os("KAFKA_CLUSTER_DIR").unwrap());
    let file = kafka_txn::Properties::from_file(directory.join("client.properties")).unwrap();
    let ca = directory.join("ca.pem");
    let properties = [
        ("security.protocol", "sasl_ssl"),
        ("ssl.ca.location", ca.to_str().unwrap()),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "admin"),
        ("sasl.password", "wrong"),
        ("transactional.id", "refused"),
    ];
    let producer: BaseProducer =
        configure(file.get("bootstrap.servers").unwrap(), &properties).create().unwrap();
    let began = std::time::Instant::now();
    for _ in 0..3 {
        let error = producer.init_transactions(crate::support::LONG).unwrap_err();
        assert_eq!(error.rdkafka_error_code(), Some(rdkafka::error::RDKafkaErrorCode::Authentication));
    }
    assert!(began.elapsed() >= Duration::from_secs(2));
}
