//! Whatever is parsed from a user's text. Each parser gets the whole input.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use super::security;
use crate::envelope::resealed;
use crate::types::validate_topic;
use crate::{Address, Compression, ConsumerConfig, Error, PreparedToken, ProducerConfig, Properties};

/// One of each kind of value.
const PROPERTIES: [&str; 8] = [
    "bootstrap.servers=a:1,b\nclient.id=me\nretry.backoff.ms=5\nsecurity.protocol=PLAINTEXT",
    "linger.ms=0.5\ntopic.message.timeout.ms=12\ncompression.codec=lz4\npartitioner=consistent_random",
    "queue.buffering.max.kbytes=11\nmax.in.flight=2\nacks=-1\nenable.idempotence=true\nretries=3",
    "isolation.level=read_uncommitted\nauto.offset.reset=latest\nfetch.max.bytes=17",
    "group.protocol=consumer\npartition.assignment.strategy=range,roundrobin\nsession.timeout.ms=9",
    "\u{feff}# file\r\nsecurity.protocol : SASL_SSL\nsasl.jaas.config=a.PlainLoginModule required \\\n \
     username='a\\u00e9' password=\"b\\\\\"c\";",
    "security.protocol=ssl\nssl.ca.location=C:\\ca\nssl.keystore.location=k\nssl.enabled.protocols=TLSv1.3",
    "security.protocol=sasl_plaintext\nsasl.mechanism=oauthbearer\nsasl.oauthbearer.extensions=a=b\n\
     sasl.oauthbearer.token.endpoint.url=file:t",
];

const TOKEN: &str = include_str!("../../fixtures/tokens/v1-witness.txt");

/// One of each spelling.
pub fn seeds() -> Vec<Vec<u8>> {
    let addresses =
        ["broker-1.example:9093", " broker ", "PLAINTEXT://10.0.0.1:1", "[fe80::1%eth0]:9", "::1:9"];
    let codecs = Compression::ALL.map(|codec| codec.to_string());
    let texts = addresses.into_iter().chain(PROPERTIES).chain([TOKEN]).chain(security::SEEDS.iter().copied());
    texts.map(String::from).chain(codecs).map(String::into_bytes).collect()
}

/// Returns the number of parsers that accepted the input.
pub fn run(input: &[u8]) -> usize {
    let text = &*String::from_utf8_lossy(input);
    #[cfg(feature = "groups")]
    accepted(crate::Topics::matching(text));
    properties(Properties::parse(text.split('\n')))
        + properties(Properties::from_text(text))
        + security::scram(text)
        + security::pem(input)
        + round_trip::<Address>(text)
        + round_trip::<Compression>(text)
        + round_trip::<PreparedToken>(text)
        + round_trip::<PreparedToken>(&resealed(text))
        + accepted(validate_topic(text)).iter().count()
}

fn properties(parsed: Result<Properties, Error>) -> usize {
    let Some(properties) = accepted(parsed).filter(|it| format!("{it:?}") != "{}") else { return 0 };
    accepted(properties.validate_client());
    accepted(properties.apply_to_producer(ProducerConfig::new()).validate());
    accepted(properties.apply_to_consumer(ConsumerConfig::new()).validate());
    #[cfg(feature = "groups")]
    accepted(properties.apply_to_group(crate::GroupConfig::new()).validate());
    1
}

/// What was parsed is shown in a form that parses to the same.
fn round_trip<T: FromStr<Err = Error> + Display + Debug + PartialEq>(text: &str) -> usize {
    let Some(parsed) = accepted(text.parse::<T>()) else { return 0 };
    assert_eq!(accepted(printable(&parsed).parse()), Some(parsed));
    1
}

fn accepted<T>(result: Result<T, Error>) -> Option<T> {
    result.map_err(|error| printable(&error)).ok()
}

fn printable(value: &impl Display) -> String {
    let shown = value.to_string();
    assert!(!shown.contains(char::is_control), "{shown:?} could control a terminal");
    shown
}
