use std::sync::Arc;
use std::time::Duration;

use super::{DELAY, TIMEOUT, check, check_at_most};
use crate::address::Address;
use crate::error::Error;
use crate::types::validate_id;

/// What all connections of one client share. `ClientBuilder` documents the fields.
#[derive(Clone, Debug)]
pub(crate) struct ClientSettings {
    pub(crate) seeds: Vec<Address>,
    pub(crate) client_id: Arc<str>,
    pub(crate) bootstrap_timeout: Duration,
    pub(crate) connect_timeout: Duration,
    /// `None` lets a producer choose one that leaves time for a retry.
    pub(crate) request_timeout: Option<Duration>,
    pub(crate) operation_timeout: Duration,
    pub(crate) retry_backoff: Option<Duration>,
    pub(crate) max_retry_backoff: Option<Duration>,
    pub(crate) metadata_max_age: Duration,
    pub(crate) unknown_topic_timeout: Duration,
    /// Takes the place of that for a topic that a producer has asked the broker to create.
    pub(crate) new_topic_timeout: Duration,
    pub(crate) uses_tls: bool,
    pub(crate) sasl_mechanism: Option<&'static str>,
    pub(crate) is_observed: bool,
}

impl Default for ClientSettings {
    fn default() -> Self {
        Self {
            seeds: Vec::new(),
            client_id: "kafka-txn".into(),
            bootstrap_timeout: Duration::from_secs(5),
            connect_timeout: Duration::from_secs(10),
            request_timeout: None,
            operation_timeout: Duration::from_secs(60),
            retry_backoff: None,
            max_retry_backoff: None,
            metadata_max_age: Duration::from_secs(300),
            unknown_topic_timeout: Duration::from_secs(5),
            new_topic_timeout: Duration::from_secs(20),
            uses_tls: false,
            sasl_mechanism: None,
            is_observed: false,
        }
    }
}

impl ClientSettings {
    pub(crate) fn request_timeout(&self) -> Duration {
        self.request_timeout.unwrap_or(Duration::from_secs(30))
    }

    pub(crate) fn retry_backoff(&self) -> Duration {
        self.retry_backoff.unwrap_or(Duration::from_millis(20).min(self.max_retry_backoff()))
    }

    pub(crate) fn max_retry_backoff(&self) -> Duration {
        self.max_retry_backoff.unwrap_or(self.retry_backoff.unwrap_or_default().max(Duration::from_secs(1)))
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        validate_id("client id", &self.client_id)?;
        check("the bootstrap timeout", self.bootstrap_timeout, TIMEOUT)?;
        check("the connect timeout", self.connect_timeout, TIMEOUT)?;
        check("the request timeout", self.request_timeout(), TIMEOUT)?;
        check("the operation timeout", self.operation_timeout, TIMEOUT)?;
        check("the retry backoff", self.retry_backoff(), DELAY)?;
        check("the maximum retry backoff", self.max_retry_backoff(), TIMEOUT)?;
        check("the metadata age limit", self.metadata_max_age, TIMEOUT)?;
        check("the unknown topic timeout", self.unknown_topic_timeout, DELAY)?;
        check_at_most(
            ("the retry backoff `retry.backoff.ms`", self.retry_backoff()),
            ("the maximum retry backoff `retry.backoff.max.ms`", self.max_retry_backoff()),
        )
    }
}
