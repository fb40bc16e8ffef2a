//! The kinds of value that a property can have, and how each is read.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::client::ClientBuilder;
use crate::config::{Compression, ConsumerConfig, OutOfRange, Partitioner, ProducerConfig};
use crate::types::{Isolation, validate_id};

/// Says what would have been accepted.
pub(super) type Read<T> = Result<T, String>;
type Change<T> = Arc<dyn Fn(T) -> T + Send + Sync>;

/// A value that was read, ready to be applied.
#[derive(Clone)]
pub(super) enum Setting {
    Client(Change<ClientBuilder>),
    Producer(Change<ProducerConfig>),
    Consumer(Change<ConsumerConfig>),
    #[cfg(feature = "groups")]
    Group(Change<crate::config::GroupConfig>),
    /// Valid in other clients. This one refuses it where it would matter, for the reason given.
    Refused(Scope, String),
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Producer,
    Consumer,
    /// Of a group, be it a pipeline's.
    Member,
    /// A member whose commits nothing else decides.
    GroupConsumer,
}

/// What a property does with its text.
pub(super) enum Kind {
    Sets(fn(&str) -> Read<Setting>),
    /// The client always behaves as these values ask. Others are refused, for the reason given.
    Only(&'static [&'static str], &'static str),
    /// Checked, and without effect.
    Inert(fn(&str) -> Read<()>),
    /// Any text, which is never shown.
    Secret,
    /// A value that the check passes and the kind refuses is an error only in the scope.
    Scoped(Scope, fn(&str) -> Read<()>, &'static Kind),
}

impl Kind {
    pub(super) fn read(&self, text: &str) -> Read<Setting> {
        match self {
            Self::Sets(read) => read(text),
            Self::Only(values, _) if values.iter().any(|it| it.eq_ignore_ascii_case(text)) => {
                Ok(Setting::Nothing)
            }
            Self::Only([] | ["", ..], why) => Err(format!("{why}, so remove it")),
            Self::Only([value, ..], why) => Err(format!("{why}, so it must be `{value}`")),
            Self::Inert(check) => check(text).map(|()| Setting::Nothing),
            Self::Secret => Ok(Setting::Nothing),
            Self::Scoped(scope, check, kind) => kind.read(text).or_else(|why| match check(text) {
                Ok(()) => Ok(Setting::Refused(*scope, why)),
                Err(_) => Err(why),
            }),
        }
    }
}

pub(super) fn client<V: Clone + Send + Sync + 'static>(
    set: fn(ClientBuilder, V) -> ClientBuilder,
    value: Read<V>,
) -> Read<Setting> {
    value.map(|value| Setting::Client(Arc::new(move |builder| set(builder, value.clone()))))
}

pub(super) fn producer<V: Clone + Send + Sync + 'static>(
    set: fn(ProducerConfig, V) -> ProducerConfig,
    value: Read<V>,
) -> Read<Setting> {
    value.map(|value| Setting::Producer(Arc::new(move |config| set(config, value.clone()))))
}

pub(super) fn consumer<V: Clone + Send + Sync + 'static>(
    set: fn(ConsumerConfig, V) -> ConsumerConfig,
    value: Read<V>,
) -> Read<Setting> {
    value.map(|value| Setting::Consumer(Arc::new(move |config| set(config, value.clone()))))
}

pub(super) fn number(text: &str, range: RangeInclusive<usize>) -> Read<usize> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("use a whole number from {} to {}", range.start(), range.end()))
}

pub(super) fn kibibytes(text: &str) -> Read<usize> {
    number(text, 1..=(i32::MAX as usize).min(usize::MAX >> 14)).map(|kibibytes| kibibytes << 10)
}

/// librdkafka's `linger.ms` may have a fraction.
fn milliseconds(text: &str, least: f64) -> Read<Duration> {
    let time = text.parse().ok().filter(|time| (least..=f64::from(i32::MAX)).contains(time));
    time.map(|time: f64| Duration::from_micros((time * 1e3) as u64))
        .ok_or_else(|| format!("use a number of milliseconds from {least} to {}", i32::MAX))
}

pub(super) fn delay(text: &str) -> Read<Duration> {
    milliseconds(text, 0.0)
}

pub(super) fn timeout(text: &str) -> Read<Duration> {
    milliseconds(text, 1.0)
}

/// Java's way to say "for ever" is the largest `long`.
pub(super) fn long_timeout(text: &str) -> Read<Duration> {
    let is_longer = text.parse::<i64>().is_ok_and(|time| time > i32::MAX.into());
    if is_longer { Ok(Duration::from_millis(i32::MAX as u64)) } else { timeout(text) }
}

/// For a property whose default in Java is the empty text.
pub(super) fn unless_empty(text: &str, setting: Read<Setting>) -> Read<Setting> {
    if text.is_empty() { Ok(Setting::Nothing) } else { setting }
}

pub(super) fn id(text: &str) -> Read<String> {
    validate_id("id", text).map(|()| text.to_owned()).map_err(|error| error.to_string())
}

pub(super) fn choice<T: Clone>(text: &str, choices: &[(&str, T)]) -> Read<T> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
        format!("use one of {}", choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
    })
}

pub(super) fn boolean(text: &str) -> Read<bool> {
    choice(text, &[("true", true), ("false", false), ("1", true), ("0", false)])
}

pub(super) fn codec(text: &str) -> Read<Compression> {
    text.parse().map_err(|_| "use one of none, gzip, snappy, lz4, zstd".to_owned())
}

pub(super) fn isolation(text: &str) -> Read<Isolation> {
    use Isolation::{ReadCommitted, ReadUncommitted};
    choice(text, &[("read_committed", ReadCommitted), ("read_uncommitted", ReadUncommitted)])
}

pub(super) fn out_of_range(text: &str) -> Read<OutOfRange> {
    use OutOfRange::{Beginning, End, Fail};
    let java = [("earliest", Beginning), ("latest", End), ("none", Fail)];
    let librdkafka =
        [("smallest", Beginning), ("beginning", Beginning), ("largest", End), ("end", End), ("error", Fail)];
    choice(text, &[&java[..], &librdkafka[..]].concat())
}

/// librdkafka's names. Those without `random` send all keyless records to one partition.
pub(super) fn partitioner(text: &str) -> Read<Partitioner> {
    // Without `_random`, a missing key is hashed as an empty one, whose CRC is 0.
    let total = |hash: Partitioner| {
        Partitioner::custom(move |topic, key, count| {
            hash.partition(topic, Some(key.unwrap_or_default()), count).or(Some(0))
        })
    };
    let choices = [
        ("murmur2_random", Partitioner::murmur2()),
        ("consistent_random", Partitioner::crc32()),
        ("fnv1a_random", Partitioner::fnv1a()),
        ("murmur2", total(Partitioner::murmur2())),
        ("consistent", total(Partitioner::crc32())),
        ("fnv1a", total(Partitioner::fnv1a())),
        ("random", Partitioner::custom(|_, _, _| None)),
    ];
    choice(text, &choices)
}

pub(super) fn integer(text: &str) -> Read<()> {
    text.parse::<i64>().map(drop).map_err(|_| "use a whole number".to_owned())
}
