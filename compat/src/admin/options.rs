use std::time::Duration;

use crate::error::{KafkaError, KafkaResult};
use crate::util::Timeout;

const LONGEST: Timeout = Timeout::After(Duration::from_secs(3600));

/// What applies to one administrative request.
#[derive(Debug, Default)]
pub struct AdminOptions {
    pub(super) request_timeout: Option<Timeout>,
    operation_timeout: Option<Timeout>,
    pub(super) validate_only: bool,
    pub(super) broker_id: Option<i32>,
}

impl AdminOptions {
    /// The defaults.
    pub fn new() -> AdminOptions {
        Self::default()
    }

    /// How long the whole request may take, up to an hour. Default: `socket.timeout.ms`.
    pub fn request_timeout<T: Into<Timeout>>(self, timeout: Option<T>) -> Self {
        Self { request_timeout: timeout.map(Into::into), ..self }
    }

    /// How long a broker waits for its change to take effect. Here a request always waits for that, within the
    /// request timeout.
    pub fn operation_timeout<T: Into<Timeout>>(self, timeout: Option<T>) -> Self {
        Self { operation_timeout: timeout.map(Into::into), ..self }
    }

    /// Whether the broker only checks new topics, partitions or settings. A deletion is refused with it.
    pub fn validate_only(self, validate_only: bool) -> Self {
        Self { validate_only, ..self }
    }

    /// Makes the request wait until this broker runs. It still goes to the broker that can answer it.
    pub fn broker_id<T: Into<Option<i32>>>(self, broker_id: T) -> Self {
        Self { broker_id: broker_id.into(), ..self }
    }

    pub(super) fn check(&self) -> KafkaResult<()> {
        let is_too_long =
            |timeout: Option<Timeout>| timeout.is_some_and(|it| it > LONGEST && it != Timeout::Never);
        ensure(!is_too_long(self.request_timeout), "request_timeout must be at most an hour")?;
        ensure(!is_too_long(self.operation_timeout), "operation_timeout must be at most an hour")?;
        ensure(self.broker_id.is_none_or(|id| id >= 0), "a broker's id cannot be negative")
    }
}

pub(super) fn ensure(holds: bool, why: impl std::fmt::Display) -> KafkaResult<()> {
    if holds { Ok(()) } else { Err(KafkaError::AdminOpCreation(why.to_string())) }
}
