//! The `util` and `types` modules.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rdkafka::types::RDKafkaApiKey;
use rdkafka::util::{Timeout, current_time_millis, get_rdkafka_version, millis_to_epoch};

fn after(seconds: u64) -> Timeout {
    Timeout::After(Duration::from_secs(seconds))
}

#[test]
fn timeouts_convert_compare_and_subtract() {
    let second = Duration::from_secs(1);
    assert_eq!(
        [Timeout::from(second), Some(second).into(), None.into()],
        [after(1), after(1), Timeout::Never]
    );
    assert!(after(1) < after(2) && after(u64::MAX) < Timeout::Never);
    for (mut timeout, left) in [(after(3), after(2)), (Timeout::Never, Timeout::Never)] {
        timeout -= after(1);
        assert_eq!(timeout, left);
    }
}

#[test]
fn times_count_milliseconds_from_the_epoch() {
    assert_eq!(millis_to_epoch(UNIX_EPOCH + Duration::from_micros(1_999)), 1);
    assert_eq!(millis_to_epoch(UNIX_EPOCH - Duration::from_secs(1)), 0);
    let (before, now) = (millis_to_epoch(SystemTime::now()), current_time_millis());
    assert!((before..=millis_to_epoch(SystemTime::now())).contains(&now));
}

#[test]
fn the_version_is_one_of_librdkafka_2_in_both_forms() {
    let (number, text) = get_rdkafka_version();
    let [major, minor, patch, _] = number.to_be_bytes();
    assert_eq!(major, 2);
    assert!(text.starts_with(&format!("{major}.{minor}.{patch}")), "{text}");
}

#[test]
fn api_keys_are_the_protocols_numbers() {
    let keys =
        [RDKafkaApiKey::Produce, RDKafkaApiKey::ApiVersion, RDKafkaApiKey::EndTxn, RDKafkaApiKey::Envelope];
    assert_eq!(keys.map(i16::from), [0, 18, 26, 58]);
}
