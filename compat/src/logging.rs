//! Where the default callbacks write: the `log` crate, or `tracing` with that feature. The target is
//! rust-rdkafka's, so that a program's filters keep working.

#[cfg(not(feature = "tracing"))]
use log::{Level, debug, log_enabled as enabled, warn};
#[cfg(not(feature = "tracing"))]
pub(crate) use log::{error, info};
#[cfg(feature = "tracing")]
use tracing::{Level, debug, enabled, warn};
#[cfg(feature = "tracing")]
pub(crate) use tracing::{error, info};

use crate::config::RDKafkaLogLevel;

#[cfg(not(feature = "tracing"))]
const LEVELS: [Level; 3] = [Level::Debug, Level::Info, Level::Warn];
#[cfg(feature = "tracing")]
const LEVELS: [Level; 3] = [Level::DEBUG, Level::INFO, Level::WARN];

pub(crate) fn write(level: RDKafkaLogLevel, facility: &str, message: &str) {
    match level as i32 {
        ..=3 => error!(target: "librdkafka", "librdkafka: {facility} {message}"),
        4 => warn!(target: "librdkafka", "librdkafka: {facility} {message}"),
        5 | 6 => info!(target: "librdkafka", "librdkafka: {facility} {message}"),
        _ => debug!(target: "librdkafka", "librdkafka: {facility} {message}"),
    }
}

/// The most detailed level that the program's logger takes.
pub(crate) fn enabled_level() -> RDKafkaLogLevel {
    match () {
        () if enabled!(target: "librdkafka", LEVELS[0]) => RDKafkaLogLevel::Debug,
        () if enabled!(target: "librdkafka", LEVELS[1]) => RDKafkaLogLevel::Info,
        () if enabled!(target: "librdkafka", LEVELS[2]) => RDKafkaLogLevel::Warning,
        () => RDKafkaLogLevel::Error,
    }
}
