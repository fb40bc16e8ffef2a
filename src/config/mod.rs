//! Settings, and the checks that they make sense together.

mod client;
mod compression;
mod consumer;
#[cfg(feature = "groups")]
mod group;
mod partitioner;
mod producer;
mod sasl;

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) use client::ClientSettings;
pub use compression::Compression;
pub use consumer::{ConsumerConfig, OutOfRange};
#[cfg(feature = "groups")]
pub use group::{Assignor, GroupConfig, GroupProtocol, Topics};
#[cfg(feature = "groups")]
pub(crate) use group::{GroupSettings, Selection};
pub use partitioner::Partitioner;
pub use producer::ProducerConfig;
pub(crate) use producer::{ProducerSettings, ProducerTimeouts};
pub(crate) use sasl::{Credentials, Proof, Secret, Source};
pub use sasl::{OAuthToken, Password, PasswordMechanism, Sasl};

use crate::error::Error;

/// The protocol counts milliseconds in 31 bits. The limit also keeps sums of instants from overflowing.
const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);
const DELAY: RangeInclusive<Duration> = Duration::ZERO..=LONGEST;
pub(crate) const TIMEOUT: RangeInclusive<Duration> = Duration::from_millis(1)..=LONGEST;

const MIB: usize = 1 << 20;
pub(crate) const GIB: usize = 1 << 30;

pub(crate) fn check<T: PartialOrd + Debug>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    Err(Error::config(format_args!("{name} is {value:?}, but must be from {least:?} to {most:?}")))
}

/// Refuses two settings that contradict each other, naming both.
pub(crate) fn check_at_most<T: PartialOrd + Debug>(
    lesser: (&str, T),
    greater: (&str, T),
) -> Result<(), Error> {
    let ((name, value), (limit_name, limit)) = (lesser, greater);
    if value <= limit {
        return Ok(());
    }
    Err(Error::config(format_args!("{name} ({value:?}) must not exceed {limit_name} ({limit:?})")))
}
