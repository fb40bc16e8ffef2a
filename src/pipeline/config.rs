use std::sync::Arc;
use std::time::Duration;

use super::error::PipelineError;
use super::guarantee::{Guarantee, Order, weakest_link};
use super::sink::SinkKind;
use crate::config::{GroupConfig, OutOfRange, ProducerConfig, TIMEOUT, check, check_at_most};
use crate::properties::Properties;
use crate::types::{validate_id, validate_topic};

/// A crashed instance without a name holds readers back for this long.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
/// And it holds up its whole group for this long, its own restart included.
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

/// What becomes of a record that the processor [rejects](crate::ProcessError::reject). None of its own output or
/// changes to state are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnReject {
    /// The pipeline commits what came before, and stops with the record's place.
    #[default]
    Stop,
    /// The pipeline goes on.
    Skip,
    /// The record goes to the sink like any output, with this as its topic. The headers
    /// `dead-letter.topic`, `.partition`, `.offset` and `.reason` are added to its own.
    DeadLetter(String),
}

/// Settings of a [`Pipeline`](crate::Pipeline).
#[derive(Clone, Debug)]
#[must_use]
pub struct PipelineConfig {
    guarantee: Guarantee,
    name: Option<Arc<str>>,
    group: GroupConfig,
    producer: ProducerConfig,
    checkpoint_interval: Option<Duration>,
    checkpoint_records: u64,
    concurrency: usize,
    on_reject: OnReject,
    stops_at_end: bool,
    shutdown_timeout: Duration,
    max_output_bytes: usize,
    state_bytes: Option<usize>,
    changelog_prefix: Option<String>,
    replay_one_in: u32,
}

impl Default for PipelineConfig {
    fn default() -> Self {
        Self {
            guarantee: Guarantee::default(),
            name: None,
            group: GroupConfig::default(),
            producer: ProducerConfig::default(),
            checkpoint_interval: None,
            checkpoint_records: 1_000_000,
            concurrency: 1,
            on_reject: OnReject::default(),
            stops_at_end: false,
            shutdown_timeout: Duration::from_secs(30),
            max_output_bytes: 64 << 20,
            state_bytes: None,
            changelog_prefix: None,
            replay_one_in: 0,
        }
    }
}

impl PipelineConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The least that the pipeline must promise. Default: exactly once.
    pub fn guarantee(self, guarantee: Guarantee) -> Self {
        Self { guarantee, ..self }
    }

    /// A name that this instance keeps across restarts, and that no other running instance has. A restart then
    /// fences its predecessor and takes its partitions at once. It is the member's instance id, and the
    /// transactional id is `{group}-{name}`.
    ///
    /// Without a name, any number of instances can share one configuration, and after a crash the others wait
    /// out its session and its transaction.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// How the input is read. Whatever this says, input that is gone before it was read is an error. For a
    /// classic member without a name, the session timeout here defaults to 10 s.
    ///
    /// This replaces what [`properties`](Self::properties) has set, so call that last.
    pub fn group(self, group: GroupConfig) -> Self {
        Self { group, ..self }
    }

    /// How output is written to Kafka. Here the transaction timeout defaults to 10 s.
    ///
    /// This replaces what [`properties`](Self::properties) has set, so call that last.
    pub fn producer(self, producer: ProducerConfig) -> Self {
        Self { producer, ..self }
    }

    /// Adds the properties that concern the group and the producer.
    pub fn properties(self, properties: &Properties) -> Self {
        Self {
            group: properties.apply_to_member(self.group),
            producer: properties.apply_to_producer(self.producer),
            ..self
        }
    }

    /// How long work goes uncommitted. Under exactly-once this is how stale the readers' view is, since they see
    /// no output before its checkpoint. It must fit twice in the transaction timeout. Default: 100 ms.
    pub fn checkpoint_interval(self, interval: Duration) -> Self {
        Self { checkpoint_interval: Some(interval), ..self }
    }

    /// The number of input records after which a checkpoint comes early. Default: 1,000,000.
    pub fn checkpoint_records(self, checkpoint_records: u64) -> Self {
        Self { checkpoint_records, ..self }
    }

    /// How many partitions are processed at once, each in order. They share the pipeline's task, so this helps a
    /// processor that waits, and not one that computes. Default: 1.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Default: stop.
    pub fn on_reject(self, on_reject: OnReject) -> Self {
        Self { on_reject, ..self }
    }

    /// Ends the run once the whole group has committed all the input that was there at its start. The topics must
    /// be named. Default: no.
    pub fn stop_at_current_end(self, stops_at_end: bool) -> Self {
        Self { stops_at_end, ..self }
    }

    /// How long a [shutdown](crate::PipelineHandle::shutdown) may take. Default: 30 s.
    pub fn shutdown_timeout(self, shutdown_timeout: Duration) -> Self {
        Self { shutdown_timeout, ..self }
    }

    /// The memory for one input record's output, which is held until the processor returns. Default: 64 MiB.
    pub fn max_output_bytes(self, max_output_bytes: usize) -> Self {
        Self { max_output_bytes, ..self }
    }

    /// Gives each input partition a [`State`](crate::State), with this much memory for all of them together. It
    /// needs exactly-once and the Kafka sink. Default: no state.
    pub fn state(self, budget_bytes: usize) -> Self {
        Self { state_bytes: Some(budget_bytes), ..self }
    }

    /// Each input topic's state is kept in the topic `{prefix}-{input}-changelog`, which is created if it is
    /// missing. Default: the group's id.
    pub fn changelog_prefix(self, prefix: &str) -> Self {
        Self { changelog_prefix: Some(prefix.into()), ..self }
    }

    /// Processes one batch in `one_in` twice from the same state, once with a fresh processor, and stops before the
    /// commit if output or state differ. Whatever else the processor does is done twice too. Default: 0, for never.
    pub fn replay_check(self, one_in: u32) -> Self {
        Self { replay_one_in: one_in, ..self }
    }

    /// Checks the settings as [`Client::pipeline`](crate::Client::pipeline) will, without a cluster.
    pub fn validate(&self, group: &str) -> Result<(), PipelineError> {
        self.clone().resolve(group, SinkKind::Kafka).map(drop)
    }

    pub(super) fn resolve(self, group: &str, sink: SinkKind) -> Result<Settings, PipelineError> {
        let mut member = self.group;
        let (order, guarantee) =
            weakest_link(self.guarantee, member.consumer.isolation, sink, self.state_bytes.is_some())?;
        // An instance id that was set as such asks for its place to be kept over a clean restart too.
        let keeps_place = member.instance_id.is_some();
        let name = self.name.or(member.instance_id.clone());
        member.instance_id = member.instance_id.or(name.clone());
        if name.is_none() {
            member.shorten_default_session(SESSION_TIMEOUT);
        }
        member.consumer.out_of_range = OutOfRange::Fail;
        member = member.monotonic_commits(order == Order::OffsetsFirst);
        member.resolve(group)?;
        let named_id =
            name.map(|name| validate_id("name", &name).map(|()| format!("{group}-{name}"))).transpose()?;
        named_id.as_deref().map_or(Ok(()), |id| validate_id("group id and name", id))?;

        let (mut producer, mut interval) =
            (self.producer, self.checkpoint_interval.unwrap_or(Duration::from_millis(100)));
        if (order, sink) == (Order::Together, SinkKind::Kafka) {
            let timeout = producer.default_transaction_timeout(TRANSACTION_TIMEOUT);
            producer.validate_transactional()?;
            interval = self.checkpoint_interval.unwrap_or(interval.min(timeout / 4));
            check_at_most(
                ("the checkpoint interval", interval),
                ("half the transaction timeout", timeout / 2),
            )?;
        } else {
            producer.validate()?;
        }
        check("the checkpoint interval", interval, TIMEOUT)?;
        check("the shutdown timeout", self.shutdown_timeout, TIMEOUT)?;
        check("the number of records per checkpoint", self.checkpoint_records, 1..=u64::MAX >> 1)?;
        check("the concurrency", self.concurrency, 1..=1 << 20)?;
        check("the limit on one record's output", self.max_output_bytes, 1..=1 << 30)?;
        if let OnReject::DeadLetter(topic) = &self.on_reject {
            validate_topic(topic)?;
        }
        Ok(Settings {
            group: group.into(),
            order,
            guarantee,
            named_id,
            keeps_place,
            member,
            producer,
            checkpoint_interval: interval,
            checkpoint_records: self.checkpoint_records,
            concurrency: self.concurrency,
            on_reject: self.on_reject,
            stops_at_end: self.stops_at_end,
            shutdown_timeout: self.shutdown_timeout,
            max_output_bytes: self.max_output_bytes,
            state_bytes: self.state_bytes,
            changelog_prefix: self.changelog_prefix.unwrap_or_else(|| group.into()),
            replay_one_in: self.replay_one_in,
        })
    }
}

/// A valid [`PipelineConfig`], with its defaults filled in.
#[derive(Debug)]
pub(super) struct Settings {
    pub(super) group: Arc<str>,
    pub(super) order: Order,
    pub(super) guarantee: Guarantee,
    /// The transactional id of an instance with a name.
    pub(super) named_id: Option<String>,
    pub(super) keeps_place: bool,
    pub(super) member: GroupConfig,
    pub(super) producer: ProducerConfig,
    pub(super) checkpoint_interval: Duration,
    pub(super) checkpoint_records: u64,
    pub(super) concurrency: usize,
    pub(super) on_reject: OnReject,
    pub(super) stops_at_end: bool,
    pub(super) shutdown_timeout: Duration,
    pub(super) max_output_bytes: usize,
    pub(super) state_bytes: Option<usize>,
    pub(super) changelog_prefix: String,
    pub(super) replay_one_in: u32,
}
