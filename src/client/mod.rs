//! The connection to a cluster, from which producers and consumers are made.

#[cfg(feature = "admin")]
mod admin;
mod builder;
#[cfg(feature = "groups")]
mod group;
mod lookup;
mod prepared;
#[cfg(feature = "raw")]
mod raw;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "admin")]
pub use admin::{NewPartitions, NewTopic};
pub use builder::ClientBuilder;
#[cfg(feature = "raw")]
pub use raw::RawFetch;

use crate::config::{ConsumerConfig, ProducerConfig};
use crate::consumer::Consumer;
use crate::driver::consumer::SharedFetcher;
use crate::driver::control::Control;
use crate::driver::producer::Owner;
use crate::driver::{Environment, now};
use crate::error::Error;
use crate::producer::Producer;
use crate::protocol::routing::Target;
use crate::protocol::{Pacing, Retry, Tick};
use crate::transaction::TransactionalProducer;
use crate::types::validate_id;
use crate::wire::Typed;

/// A Kafka cluster. Clones are cheap and share their connections.
///
/// Each producer and consumer has connections and a background task of its own, on the runtime on which
/// the client connected, and outlives the client if need be.
///
/// All of a client's futures are safe to cancel, though a request that was sent may still take effect.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    environment: Environment,
    control: Control,
}

impl Client {
    /// Starts from one or more bootstrap addresses. Each item is `host:port`, or several of those with
    /// commas between them.
    pub fn builder(bootstrap: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
        ClientBuilder::new(bootstrap)
    }

    /// An idempotent producer: retries neither double nor reorder its records.
    pub async fn producer(&self, config: ProducerConfig) -> Result<Producer, Error> {
        self.start_producer(&config, None).await.map(Producer::new)
    }

    /// A producer that writes in transactions. This fences any earlier producer with the same
    /// `transactional_id` and aborts its open transaction, perhaps even if the future is dropped.
    pub async fn transactional_producer(
        &self,
        transactional_id: &str,
        config: ProducerConfig,
    ) -> Result<TransactionalProducer, Error> {
        validate_id("transactional id", transactional_id)?;
        let id: Arc<str> = transactional_id.into();
        let owner = self.start_producer(&config, Some(id.clone())).await?;
        Ok(TransactionalProducer::new(owner, self.clone(), id))
    }

    async fn start_producer(
        &self,
        config: &ProducerConfig,
        transactional_id: Option<Arc<str>>,
    ) -> Result<Owner, Error> {
        let Inner { environment, control } = &*self.0;
        let settings = config.resolve(&environment.settings, transactional_id.is_some())?;
        Owner::start(settings, transactional_id, control.cluster(), environment).await
    }

    /// A consumer with no partitions yet.
    pub fn consumer(&self, config: ConsumerConfig) -> Result<Consumer, Error> {
        config.validate()?;
        let fetcher = SharedFetcher::spawn(config.clone(), self.0.control.cluster(), &self.0.environment);
        Ok(Consumer::new(self.clone(), fetcher, &config))
    }

    /// A name that no other process will draw.
    #[cfg(feature = "admin")]
    pub(crate) fn random_id(&self) -> String {
        format!("{:016x}", self.0.environment.seed())
    }

    pub(crate) fn operation_timeout(&self) -> Duration {
        self.0.environment.settings.operation_timeout
    }

    /// One attempt at a call that is harmless to repeat.
    async fn call<C: Typed>(&self, target: Target, call: C) -> Result<C::Reply, Error> {
        self.0.control.call(target, call).await.map_err(Error::from)
    }

    async fn retrying<T, F>(&self, failure: &str, attempt: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.retrying_for(self.operation_timeout(), failure, attempt).await
    }

    /// Repeats `attempt` until it succeeds, fails for good, or `limit` has passed.
    async fn retrying_for<T, F>(
        &self,
        limit: Duration,
        failure: &str,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let environment = &self.0.environment;
        let (mut retry, mut pacing) =
            (Retry::default(), Pacing::new(&environment.settings, environment.seed()));
        let attempts = async {
            loop {
                match attempt().await {
                    Ok(value) => return Ok(value),
                    Err(error) => retry.failed(now(), error, &mut pacing),
                }
                if let Some(error) = retry.hopeless(&mut Tick::new(now()), &pacing) {
                    return Err(error);
                }
                tokio::time::sleep_until(retry.not_before().unwrap_or_else(now).into()).await;
            }
        };
        let result = tokio::time::timeout(limit, attempts).await;
        result.unwrap_or_else(|_| {
            Err(Error::timed_out(format_args!("{failure} within {limit:?}"), retry.last_error()))
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("settings", &self.0.environment.settings).finish_non_exhaustive()
    }
}
