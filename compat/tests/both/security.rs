//! OAuth tokens, and logging in to a secured broker.

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rdkafka::client::OAuthToken;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, FutureProducer, Producer};
use rdkafka::util::current_time_millis;
use rdkafka::{ClientConfig, ClientContext, Offset};

use crate::base_producer::{outcome, record};
use crate::future_producer;
use crate::support::{
    BRIEF, Bed, LONG, Properties, Recorder, SilentBroker, TICK, configure, take, text, wait_until, within,
};

const OAUTH: Properties = &[("security.protocol", "sasl_plaintext"), ("sasl.mechanism", "OAUTHBEARER")];

/// Issues unsigned tokens, which the secured broker accepts, or fails if it has no lifetime to give them.
#[derive(Clone, Default)]
struct Issuer {
    lifetime_ms: Option<i64>,
    /// The configuration given with each call.
    calls: Arc<Mutex<Vec<Option<String>>>>,
    recorder: Recorder,
}

impl Issuer {
    fn lasting(lifetime_ms: i64) -> Self {
        Self { lifetime_ms: Some(lifetime_ms), ..Self::default() }
    }

    fn calls(&self) -> Vec<Option<String>> {
        self.calls.lock().unwrap().clone()
    }
}

fn base64_url(text: &str) -> String {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let digits = text.as_bytes().chunks(3).flat_map(|chunk| {
        let bits =
            chunk.iter().zip([16, 8, 0]).map(|(&byte, shift)| usize::from(byte) << shift).sum::<usize>();
        (0..=chunk.len()).map(move |index| char::from(DIGITS[(bits >> (18 - 6 * index)) & 63]))
    });
    digits.collect()
}

impl ClientContext for Issuer {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        self.calls.lock().unwrap().push(config.map(str::to_owned));
        let expiry = current_time_millis() + self.lifetime_ms.ok_or("the issuer is on strike")?;
        let claims = format!(r#"{{"sub":"admin","exp":{}}}"#, expiry / 1_000);
        let token = format!("{}.{}.", base64_url(r#"{"alg":"none"}"#), base64_url(&claims));
        Ok(OAuthToken { token, principal_name: "admin".to_owned(), lifetime_ms: expiry })
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.recorder.error(error, reason);
    }
}

impl ConsumerContext for Issuer {}

#[test]
fn a_token_is_asked_for_with_the_configuration_and_then_kept() {
    let (broker, issuer) = (SilentBroker::new(), Issuer::lasting(3_600_000));
    let mut config = configure(&broker.address(), OAUTH);
    config.set("sasl.oauthbearer.config", "scope=all");
    let consumer: BaseConsumer<Issuer> = config.create_with_context(issuer.clone()).unwrap();
    wait_until("the call", || consumer.poll(TICK).is_none() && !issuer.calls().is_empty());
    assert!(consumer.poll(BRIEF).is_none());
    assert_eq!(issuer.calls(), [Some("scope=all".to_owned())]);
}

#[test]
fn a_token_is_renewed_as_it_runs_out() {
    let (broker, issuer) = (SilentBroker::new(), Issuer::lasting(1_000));
    let _producer: FutureProducer<Issuer> =
        configure(&broker.address(), OAUTH).create_with_context(issuer.clone()).unwrap();
    wait_until("a renewal", || issuer.calls().starts_with(&[None, None]));
}

#[test]
fn a_failed_or_expired_token_is_an_authentication_error() {
    for (issuer, words) in [(Issuer::default(), "the issuer is on strike"), (Issuer::lasting(-1_000), "")] {
        let broker = SilentBroker::new();
        let _producer: FutureProducer<Issuer> =
            configure(&broker.address(), OAUTH).create_with_context(issuer.clone()).unwrap();
        wait_until("the error", || {
            let errors = &issuer.recorder.seen().errors;
            errors.iter().any(|it| it.0 == KafkaError::Global(Code::Authentication) && it.1.contains(words))
        });
    }
}

#[test]
fn no_token_is_asked_for_under_another_mechanism() {
    let (broker, issuer) = (SilentBroker::new(), Issuer::lasting(3_600_000));
    let consumer: BaseConsumer<Issuer> =
        configure(&broker.address(), &[]).create_with_context(issuer.clone()).unwrap();
    assert!(consumer.poll(BRIEF).is_none());
    assert_eq!(issuer.calls(), []);
    assert!(issuer.recorder.generate_oauth_token(None).is_err(), "a context has no tokens by default");
}

/// The launcher's settings for SASL over TLS, with changes.
fn secured(properties: Properties) -> ClientConfig {
    let directory =
        PathBuf::from(std::env::var_os("KAFKA_CLUSTER_DIR").expect("KAFKA_CLUSTER_DIR is not set"));
    let text = fs::read_to_string(directory.join("client.properties")).unwrap();
    let mut config = ClientConfig::new();
    config.set("ssl.ca.location", directory.join("ca.pem").to_str().unwrap());
    for (name, value) in
        text.lines().filter_map(|line| line.split_once('=')).chain(properties.iter().copied())
    {
        config.set(name, value);
    }
    config
}

fn wait_for_error(producer: &BaseProducer<Recorder>, code: Code) {
    wait_until("the error", || {
        producer.poll(TICK);
        producer.context().errors().contains(&KafkaError::Global(code))
    });
}

#[test]
#[ignore = "needs `kafka run --secured`"]
fn every_password_mechanism_commits_a_transaction_over_tls() {
    let bed = Bed::new(1);
    let mechanisms = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
    for mechanism in mechanisms {
        let config = secured(&[("sasl.mechanism", mechanism), ("transactional.id", &bed.group)]);
        let producer: BaseProducer<Recorder> = config.create_with_context(Recorder::default()).unwrap();
        producer.init_transactions(LONG).unwrap();
        producer.begin_transaction().unwrap();
        producer.send(record(&bed.topic, 0, mechanism)).unwrap();
        producer.commit_transaction(LONG).unwrap();
    }
    assert_eq!(text(&take(&bed.assigned(&[(0, Offset::Beginning)], &[]), 3)), mechanisms.join(" "));
}

#[test]
#[ignore = "needs `kafka run --secured`"]
fn a_wrong_password_is_reported_and_can_be_replaced() {
    let bed = Bed::new(1);
    let config = secured(&[("sasl.password", "wrong")]);
    let producer: BaseProducer<Recorder> = config.create_with_context(Recorder::default()).unwrap();
    wait_for_error(&producer, Code::Authentication);
    producer.client().sasl_set_credentials("admin", secured(&[]).get("sasl.password").unwrap()).unwrap();
    assert_eq!(outcome(&producer, record(&bed.topic, 0, "a")), Ok(()));
}

#[test]
#[ignore = "needs `kafka run --secured`"]
fn a_broker_that_the_systems_roots_do_not_know_is_refused() {
    let config = secured(&[("ssl.ca.location", "probe")]);
    let producer: BaseProducer<Recorder> = config.create_with_context(Recorder::default()).unwrap();
    wait_for_error(&producer, Code::SSL);
    assert!(producer.client().fetch_metadata(None, BRIEF).is_err());
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_generated_token_logs_in() {
    let (bed, issuer) = (Bed::new(1), Issuer::lasting(3_600_000));
    let config = secured(&[("sasl.mechanism", "OAUTHBEARER")]);
    let producer: FutureProducer<Issuer> = config.create_with_context(issuer.clone()).unwrap();
    within(producer.send(future_producer::record(&bed.topic, "a"), LONG)).await.unwrap();

    let consumer: BaseConsumer<Issuer> = config.create_with_context(issuer.clone()).unwrap();
    // The real library asks for a token only from within `poll`.
    wait_until("the consumer's token", || consumer.poll(TICK).is_none() && issuer.calls().len() == 2);
    assert_eq!(consumer.fetch_watermarks(&bed.topic, 0, LONG), Ok((0, 1)));
}
