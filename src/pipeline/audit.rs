//! Processing finished input again, and comparing the result with what was committed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use super::effects::Effects;
use super::error::{PipelineError, PipelineErrorKind, ProcessError};
use super::outputs::{Mark, Source};
use super::patience::pause_after;
use super::processor::{Closure, Processor, Step, Typed};
use super::replay::{Written, shown};
use super::sink::SinkKind;
use super::state::changelog::Changelog;
use super::state::{Budget, State};
use super::worker::{Interruption, conclude, reject};
use super::{Pipeline, names};
use crate::config::ConsumerConfig;
use crate::consumer::{ConsumedRecord, Consumer};
use crate::record::TimestampType;
use crate::types::{Start, TopicPartition};

/// About what remembering an output costs beside its bytes.
const OUTPUT_OVERHEAD: usize = 300;
/// How often a record is tried when the processor asks for a retry.
const ATTEMPTS: u32 = 20;

/// Replays input that a pipeline has committed, and checks that its output topics and its state hold the same result.
/// It joins no group and writes nothing.
///
/// Since it runs later, it also catches what a [replay check](crate::PipelineConfig::replay_check) cannot, such as a
/// clock that is read in days. Outputs are matched by content, so their topics must still hold them all.
#[derive(Debug)]
#[must_use = "an audit does nothing until it is run"]
pub struct Audit {
    pipeline: Pipeline,
    ranges: BTreeMap<TopicPartition, Range<i64>>,
    own_topics: BTreeSet<String>,
    memory_bytes: usize,
}

/// What an audit found to agree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditReport {
    /// The input records that were replayed.
    pub inputs: u64,
    /// Their outputs, each of which was found.
    pub outputs: u64,
    /// The partitions whose state was compared, which is those that were replayed up to their checkpoint.
    pub states: u64,
}

impl Pipeline {
    /// An audit of what this pipeline's group has committed, instead of a run.
    pub fn audit(self) -> Audit {
        Audit { pipeline: self, ranges: BTreeMap::new(), own_topics: BTreeSet::new(), memory_bytes: 1 << 30 }
    }
}

/// For each output, the inputs that gave it. What changes it is `#[inline]`, so that only a program that audits
/// compiles this map.
type Expected = BTreeMap<Written, VecDeque<(TopicPartition, i64)>>;

#[derive(Default)]
struct Findings {
    expected: Expected,
    bytes: usize,
    report: AuditReport,
}

impl Audit {
    /// Audits these offsets of a partition, as far as they are committed. With no range given, all committed input
    /// is audited. With state, the records before the range are replayed too, to build it.
    ///
    /// If the group's [start](crate::GroupConfig::start) is the end, or none, only ranges can say where the pipeline
    /// began. With state, each must then begin there.
    pub fn range(mut self, partition: TopicPartition, offsets: Range<i64>) -> Self {
        self.ranges.insert(partition, offsets);
        self
    }

    /// Says that all of `topic` comes from the audited input, so that a record in it which the replay does not give
    /// is a difference too.
    pub fn sole_writer_of(mut self, topic: &str) -> Self {
        self.own_topics.insert(topic.into());
        self
    }

    /// The memory for the replay's output. Default: 1 GiB.
    pub fn memory_bytes(self, memory_bytes: usize) -> Self {
        Self { memory_bytes, ..self }
    }

    /// Takes a processor as [`Pipeline::run`] does. A difference is an error of kind
    /// [`Diverged`](PipelineErrorKind::Diverged), which names the input record.
    pub async fn run<F>(self, process: F) -> Result<AuditReport, PipelineError>
    where
        F: AsyncFnMut(ConsumedRecord<'_>, &mut Effects) -> Result<(), ProcessError> + Clone,
    {
        self.run_steps(move |_: &TopicPartition| Closure(process.clone())).await
    }

    /// As [`run`](Self::run), with a processor from `make` for each partition.
    pub async fn run_processors<P: Processor>(
        self,
        mut make: impl FnMut(&TopicPartition) -> P,
    ) -> Result<AuditReport, PipelineError> {
        self.run_steps(move |partition: &TopicPartition| Typed(make(partition))).await
    }

    async fn run_steps<S: Step>(
        mut self,
        mut make: impl FnMut(&TopicPartition) -> S,
    ) -> Result<AuditReport, PipelineError> {
        if self.pipeline.sink.kind() != SinkKind::Kafka {
            return Err(PipelineError::config("an audit reads the output back, so the sink must be Kafka"));
        }
        let mut findings = Findings::default();
        for (partition, range) in self.scope().await? {
            self.replay(make(&partition), partition, range, &mut findings).await?;
        }
        let topics = findings.expected.keys().map(|output| output.topic.clone());
        for topic in topics.chain(self.own_topics.clone()).collect::<BTreeSet<_>>() {
            self.compare_topic(&topic, &mut findings.expected).await?;
        }
        Ok(findings.report)
    }

    async fn scope(&mut self) -> Result<BTreeMap<TopicPartition, Range<i64>>, PipelineError> {
        let mut ranges = self.ranges.clone();
        if ranges.is_empty() {
            if self.origin().is_none() {
                return Err(PipelineError::config(
                    "an audit needs its ranges, since the group's start does not say where the pipeline began",
                ));
            }
            for topic in names(&self.pipeline.input) {
                let partitions = self.pipeline.client.partitions(&topic).await?;
                ranges.extend(partitions.into_iter().map(|partition| (partition, 0..i64::MAX)));
            }
        }
        if ranges.is_empty() {
            return Err(PipelineError::config("an audit of topics that match a pattern needs its ranges"));
        }
        Ok(ranges)
    }

    /// Where the pipeline began, unless that depended on the moment.
    fn origin(&self) -> Option<Start> {
        self.pipeline.settings.member.start.filter(|&start| start != Start::End)
    }

    async fn replay<S: Step>(
        &mut self,
        mut processor: S,
        partition: TopicPartition,
        range: Range<i64>,
        findings: &mut Findings,
    ) -> Result<(), PipelineError> {
        let (client, settings) = (self.pipeline.client.clone(), self.pipeline.settings.clone());
        let source = Source {
            partition: partition.clone(),
            topic_id: client.describe_topic(partition.topic()).await?.id(),
        };
        let (stored, committed) = match Budget::of(&settings) {
            Some(budget) => {
                let changelog = Changelog::new(&settings, source.clone())?;
                let (state, position) = changelog.restore(&client, budget, |_| ()).await?;
                (Some(state), position)
            }
            None => (
                None,
                client
                    .committed_positions(&settings.group, std::slice::from_ref(&partition))
                    .await?
                    .remove(&partition),
            ),
        };
        let Some(committed) = committed.map(|position| position.offset()) else { return Ok(()) };
        let start = match self.origin() {
            // State can be built only from the very first record.
            Some(Start::Beginning) if stored.is_some() => Start::Offset(0),
            Some(origin) if stored.is_some() || self.ranges.is_empty() => origin,
            _ => Start::Offset(range.start),
        };
        let mut consumer = client.consumer(settings.member.consumer.clone())?;
        consumer.assign(partition.clone(), start)?;
        consumer.stop_at(&partition, Some(range.end.min(committed)))?;
        let state = State::new(Budget::of(&settings));
        let (mut effects, mut writers) =
            (Effects::new(source, state, settings.max_output_bytes), BTreeMap::new());
        while let Some(batch) = consumer.recv().await? {
            for record in &batch {
                if let Some(reason) = attempt(&mut processor, &mut effects, record).await? {
                    reject(&settings.on_reject, reason, &mut effects, &record)?;
                }
                for (key, value) in effects.state.changed(0) {
                    // A key that neither state has cannot differ, and no budget limits how many there have been.
                    match value.or_else(|| stored.as_ref()?.get(key)) {
                        Some(_) => writers.insert(key.to_vec(), record.offset()),
                        None => writers.remove(key),
                    };
                }
                if range.contains(&record.offset()) {
                    findings.note(&effects, &record, self.memory_bytes)?;
                }
                effects.state.committed();
                effects.buffer.clear();
            }
        }
        let Some(stored) = stored.filter(|_| range.end >= committed) else { return Ok(()) };
        findings.report.states += 1;
        let keys = effects.state.iter().chain(stored.iter()).map(|(key, _)| key);
        let Some(key) = keys.into_iter().find(|key| effects.state.get(key) != stored.get(key)) else {
            return Ok(());
        };
        let (was, is) = (shown(stored.get(key)), shown(effects.state.get(key)));
        let error = diverged(format!(
            "the state's key {} is committed as {was}, and the replay gives {is}",
            shown(Some(key))
        ));
        Err(match writers.get(key) {
            Some(&offset) => error.at("the replay differs by", &partition, offset),
            None => error.context(format_args!("the replay of {partition} differs")),
        })
    }

    async fn compare_topic(&mut self, topic: &str, expected: &mut Expected) -> Result<(), PipelineError> {
        let mut consumer = self.reader_of(topic).await?;
        // For each key that the replay wrote, a committed record that it did not.
        let mut strays: BTreeMap<_, Option<Written>> =
            expected.keys().filter(|it| it.topic == topic).map(|it| (it.key.clone(), None)).collect();
        let mut first_stray = None;
        while let Some(batch) = consumer.recv().await? {
            for record in &batch {
                let found = Written::new(topic, record.to_record());
                if !cross_off(expected, found.clone(), &record) {
                    if let Some(stray @ None) = strays.get_mut(&found.key) {
                        *stray = Some(found.clone());
                    }
                    first_stray.get_or_insert((record.partition().clone(), record.offset(), found));
                }
            }
        }
        let missing = expected
            .iter()
            .filter(|(it, _)| it.topic == topic)
            .filter_map(|(it, inputs)| Some((inputs.front()?, it)));
        if let Some(((partition, offset), output)) = missing.min() {
            let committed = strays.remove(&output.key).flatten();
            let instead =
                committed.map_or("it was not committed".into(), |it| format!("what was committed is {it}"));
            return Err(diverged(format!("the replay gives {output}, and {instead}")).at(
                "the replay differs at",
                partition,
                *offset,
            ));
        }
        first_stray.filter(|_| self.own_topics.contains(topic)).map_or(
            Ok(()),
            |(partition, offset, found)| {
                Err(diverged(format!(
                    "no input gives the committed record at offset {offset} of {partition}: {found}"
                )))
            },
        )
    }

    /// A committed transaction's markers may be late, so this reads up to the high watermark.
    async fn reader_of(&mut self, topic: &str) -> Result<Consumer, PipelineError> {
        let client = &self.pipeline.client;
        let mut consumer = client.consumer(ConsumerConfig::new())?;
        let partitions = consumer.assign_topic(topic, Start::Beginning).await?;
        for (partition, log) in client.watermarks(&partitions).await? {
            consumer.stop_at(&partition, Some(log.high_watermark()))?;
        }
        Ok(consumer)
    }
}

impl Findings {
    #[inline]
    fn note(
        &mut self,
        effects: &Effects,
        input: &ConsumedRecord<'_>,
        limit: usize,
    ) -> Result<(), PipelineError> {
        self.report.inputs += 1;
        for output in effects.buffer.since(Mark::default()) {
            self.report.outputs += 1;
            self.bytes += output.to_record().size() + OUTPUT_OVERHEAD;
            self.expected
                .entry(output.into())
                .or_default()
                .push_back((input.partition().clone(), input.offset()));
        }
        if self.bytes > limit {
            return Err(PipelineError::config(format_args!(
                "the replay's output exceeds {limit} bytes: audit smaller ranges"
            )));
        }
        Ok(())
    }
}

async fn attempt<S: Step>(
    processor: &mut S,
    effects: &mut Effects,
    record: ConsumedRecord<'_>,
) -> Result<Option<super::error::Cause>, PipelineError> {
    let mut failures = 0;
    loop {
        effects.begin(&record);
        let result = processor.step(record, effects).await;
        failures += 1;
        let error = match conclude(result, effects, &record) {
            Ok(rejection) => return Ok(rejection),
            Err(Interruption::Retry(_)) if failures < ATTEMPTS => {
                tokio::time::sleep(pause_after(failures)).await;
                continue;
            }
            Err(Interruption::Retry(cause)) => PipelineError::new(PipelineErrorKind::Stopped, cause),
            Err(Interruption::Unsent(_, error)) => error.into(),
            Err(Interruption::Stop(error) | Interruption::Poisoned(error)) => return Err(error),
        };
        return Err(error.at("the processor kept failing at", record.partition(), record.offset()));
    }
}

/// Returns whether the replay gave this record. A partition or a time that the processor did not set matches any,
/// and so does a time that the broker replaced.
#[inline]
fn cross_off(expected: &mut Expected, found: Written, record: &ConsumedRecord<'_>) -> bool {
    let (partition, timestamp) = (record.partition().partition(), found.timestamp);
    let is_brokers_time = record.timestamp_type() == TimestampType::LogAppendTime;
    let alike = Written { timestamp: None, partition: None, ..found.clone() }..=Written {
        timestamp: Some(i64::MAX),
        partition: Some(i32::MAX),
        ..found
    };
    let exact = Written { timestamp, ..alike.start().clone() }..=Written { timestamp, ..alike.end().clone() };
    let take = |expected: &mut Expected, range| {
        let mut candidates = expected.range(range).filter(|(it, _): &(&Written, _)| {
            it.partition.is_none_or(|it| it == partition)
                && (is_brokers_time || it.timestamp.is_none() || it.timestamp == timestamp)
        });
        let Some(output) = candidates.next().map(|(output, _)| output.clone()) else { return false };
        if expected.get_mut(&output).is_some_and(|inputs| inputs.pop_front().is_some() && inputs.is_empty()) {
            expected.remove(&output);
        }
        true
    };
    take(expected, exact) || take(expected, alike)
}

fn diverged(difference: String) -> PipelineError {
    PipelineError::new(PipelineErrorKind::Diverged, difference)
}
