//! Read, process, write. `docs/pipelines.md` is the manual, and [`runner`] the place to start reading.

mod audit;
mod config;
mod effects;
mod end;
mod error;
mod guarantee;
mod handle;
mod lanes;
mod outlet;
mod outputs;
mod patience;
#[cfg(feature = "postgres")]
mod postgres;
mod processor;
mod random;
mod replay;
mod runner;
mod sink;
mod state;
mod transactor;
mod worker;

use std::pin::pin;
use std::sync::Arc;

pub use audit::{Audit, AuditReport};
use config::Settings;
pub use config::{OnReject, PipelineConfig};
pub use effects::Effects;
use end::End;
pub use error::{PipelineError, PipelineErrorKind, ProcessError};
use futures_util::future::{Either, select};
pub use guarantee::Guarantee;
pub use handle::{PipelineHandle, Progress};
pub use outputs::{Output, OutputId, Outputs};
use patience::patiently;
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
pub use processor::Processor;
use processor::{Closure, Step, Typed};
pub use random::Random;
use runner::Runner;
use sink::SinkKind;
pub use sink::{Advance, Sink, TransactionalStore};
pub use state::State;
use tokio::time::{Instant, sleep_until, timeout_at};
use worker::Worker;

use crate::client::Client;
use crate::config::{Selection, Topics};
use crate::consumer::ConsumedRecord;
use crate::types::TopicPartition;

impl Client {
    /// A pipeline from `input` to Kafka topics. All instances that name the same `group` share the input.
    pub fn pipeline(
        &self,
        group: &str,
        input: impl Into<Topics>,
        config: PipelineConfig,
    ) -> Result<Pipeline, PipelineError> {
        self.pipeline_into(Sink::kafka(), group, input, config)
    }

    /// As [`pipeline`](Self::pipeline), into any sink. A guarantee that the source or the sink cannot give is refused.
    pub fn pipeline_into(
        &self,
        sink: Sink,
        group: &str,
        input: impl Into<Topics>,
        config: PipelineConfig,
    ) -> Result<Pipeline, PipelineError> {
        let (input, settings) = (input.into(), config.resolve(group, sink.kind())?);
        input.validate()?;
        if settings.stops_at_end && names(&input).is_empty() {
            return Err(PipelineError::config("a pattern has no end: to stop at the end, name the topics"));
        }
        Ok(Pipeline {
            client: self.clone(),
            input,
            settings: Arc::new(settings),
            sink,
            handle: PipelineHandle::new(),
        })
    }
}

/// Reads a group's share of some topics, gives each record to a processor, and writes what that sends.
///
/// ```no_run
/// # async fn example(client: kafka_txn::Client) -> Result<(), kafka_txn::PipelineError> {
/// use kafka_txn::{PipelineConfig, ProcessError, Record};
///
/// let pipeline = client.pipeline("shouters", "whispers", PipelineConfig::new())?; // exactly once
/// pipeline
///     .run(async move |record, effects| {
///         let text = record.value().ok_or_else(|| ProcessError::reject("it has no value"))?;
///         effects.send("shouts", Record::new(&text.to_ascii_uppercase()));
///         Ok(())
///     })
///     .await?;
/// # Ok(()) }
/// ```
///
/// It recovers by itself from aborts, rebalances, timeouts, commits of unknown outcome and outages. It stops for a
/// fault that will not pass, and for a newer instance with its [name](PipelineConfig::name).
#[derive(Debug)]
#[must_use = "a pipeline does nothing until it is run"]
pub struct Pipeline {
    client: Client,
    input: Topics,
    settings: Arc<Settings>,
    sink: Sink,
    handle: PipelineHandle,
}

impl Pipeline {
    /// What the whole path from source to sink gives. It is at least what was asked for.
    pub fn guarantee(&self) -> Guarantee {
        self.settings.guarantee
    }

    /// For watching the run and ending it.
    pub fn handle(&self) -> PipelineHandle {
        self.handle.clone()
    }

    /// Runs until it is [shut down](PipelineHandle::shutdown), reaches its
    /// [end](PipelineConfig::stop_at_current_end) or cannot go on. Each partition gets a clone of `process`, which is
    /// a [`Processor`] in all but name.
    ///
    /// To spawn the future, write the closure as `async move`. Dropping the future is a crash, which the guarantee covers.
    pub async fn run<F>(self, process: F) -> Result<Progress, PipelineError>
    where
        F: AsyncFnMut(ConsumedRecord<'_>, &mut Effects) -> Result<(), ProcessError> + Clone,
    {
        self.run_steps(move |_: &TopicPartition| Closure(process.clone())).await
    }

    /// As [`run`](Self::run), with a processor from `make` for each partition.
    pub async fn run_processors<P: Processor>(
        self,
        mut make: impl FnMut(&TopicPartition) -> P,
    ) -> Result<Progress, PipelineError> {
        self.run_steps(move |partition: &TopicPartition| Typed(make(partition))).await
    }

    async fn run_steps<S: Step>(
        self,
        make: impl FnMut(&TopicPartition) -> S,
    ) -> Result<Progress, PipelineError> {
        let Self { client, input, settings, sink, handle } = self;
        let surveyed =
            handle.unless_shut_down(survey(&client, &input, &settings, sink.kind(), &handle)).await;
        let Some(end) = surveyed.transpose()? else { return Ok(handle.progress()) };
        if handle.progress().remaining == Some(0) {
            return Ok(handle.progress());
        }
        let consumer = client.group_consumer(&settings.group, input, settings.member.clone())?;
        let mut runner =
            Runner::new(client, settings.clone(), handle.clone(), consumer, sink, make, Worker::work);

        let limit = settings.shutdown_timeout;
        let overdue = async { sleep_until(handle.shutdown_requested().await + limit).await };
        let result = match select(pin!(runner.run(end)), pin!(overdue)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(PipelineError::new(
                PipelineErrorKind::TimedOut,
                format!("the shutdown took over {limit:?}"),
            )),
        };
        let result = match (result, runner.doubt()) {
            (result, None) => result,
            (result, Some(doubt)) => {
                let error = result.err().unwrap_or_else(|| doubt.into());
                Err(error
                    .context("the last checkpoint may or may not be committed")
                    .with_kind(PipelineErrorKind::Unknown))
            }
        };
        // What is left to do only spares others a wait, so a shutdown cuts it short.
        let began = Instant::now();
        let overdue = async { sleep_until(handle.shutdown_requested().await.min(began) + limit).await };
        let _ = timeout_at(began + limit, select(pin!(runner.close()), pin!(overdue))).await;
        result.map(|()| handle.progress())
    }
}

/// The topics that are named. A pattern names none.
fn names(topics: &Topics) -> Vec<Arc<str>> {
    match &topics.0 {
        Selection::Named(names) => names.iter().cloned().collect(),
        Selection::Matching(_) => Vec::new(),
    }
}

/// Checks the topics before anyone is fenced, and finds the end if the run stops there.
async fn survey(
    client: &Client,
    input: &Topics,
    settings: &Settings,
    sink: SinkKind,
    handle: &PipelineHandle,
) -> Result<Option<Arc<End>>, PipelineError> {
    let topics = names(input);
    for topic in &topics {
        match settings.state_bytes {
            Some(_) => state::changelog::prepare(client, settings, topic).await?,
            None => drop(patiently(|| client.partitions(topic)).await?),
        }
    }
    if !settings.stops_at_end {
        return Ok(None);
    }
    let end = End::now(client, &topics, settings.member.consumer.isolation).await?;
    // A predecessor's pending offsets would hold this up until it is fenced, and a store's offsets are elsewhere.
    let remaining = match settings.named_id.is_some() || sink == SinkKind::Transactional {
        true => end.remaining(&Default::default()),
        false => end.look(client, &settings.group).await?,
    };
    handle.update().remaining = Some(remaining);
    Ok(Some(end))
}
