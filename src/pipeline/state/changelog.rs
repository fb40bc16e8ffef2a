//! A compacted topic in which each partition holds the state of the input partition of the same number.

use std::sync::Arc;

use super::format::{Checkpoint, Encoder, Item, decode};
use super::{Budget, State};
use crate::client::{Client, NewTopic};
use crate::config::ConsumerConfig;
use crate::error::{Error, ErrorKind};
use crate::pipeline::config::Settings;
use crate::pipeline::error::PipelineError;
use crate::pipeline::outputs::Source;
use crate::pipeline::patience::patiently;
use crate::record::Record;
use crate::transaction::Writer;
use crate::types::{Position, Start, TopicPartition, validate_topic};

/// Several partitions are restored at once, each with a consumer of its own.
const RESTORE_BUFFER_BYTES: usize = 8 << 20;

/// The changelog of one input partition.
#[derive(Clone, Debug)]
pub(in crate::pipeline) struct Changelog {
    partition: TopicPartition,
    group: Arc<str>,
    source: Source,
}

pub(in crate::pipeline) fn topic_for(settings: &Settings, input: &str) -> Result<String, PipelineError> {
    let name = format!("{}-{input}-changelog", settings.changelog_prefix);
    validate_topic(&name)
        .map_err(|error| PipelineError::from(error).context("set another changelog prefix"))?;
    Ok(name)
}

/// Creates the changelog of `input` if it is missing, and otherwise checks that it can hold the state.
pub(in crate::pipeline) async fn prepare(
    client: &Client,
    settings: &Settings,
    input: &str,
) -> Result<(), PipelineError> {
    // It would get a changelog in turn, which the pattern would match too.
    if input
        .strip_prefix(&format!("{}-", settings.changelog_prefix))
        .is_some_and(|it| it.ends_with("-changelog"))
    {
        return Err(PipelineError::config(format_args!(
            "the input includes `{input}`, which is named as this pipeline's changelogs are: narrow it, or set another changelog prefix"
        )));
    }
    let name = topic_for(settings, input)?;
    let wanted = patiently(|| client.partitions(input)).await?.len();
    let new = NewTopic::new(&name).partitions(wanted as i32).config("cleanup.policy", "compact");
    let denial = match patiently(|| client.create_topic(new.clone())).await {
        Ok(()) => return Ok(()),
        Err(error) if error.kind() == ErrorKind::TopicExists => None,
        // Whoever may not create topics is not told whether this one exists.
        Err(error) if error.kind() == ErrorKind::Authorization => Some(error),
        Err(error) => return Err(error.into()),
    };
    let found = match (patiently(|| client.partitions(&name)).await, denial) {
        (Err(error), Some(denial)) if error.kind() == ErrorKind::UnknownTopic => return Err(denial.into()),
        (found, _) => found?.len(),
    };
    if found != wanted {
        let why = "keys would be parted from their state";
        return Err(PipelineError::state(format_args!(
            "changelog `{name}` has {found} partitions and `{input}` has {wanted}, so {why}"
        )));
    }
    let configs = patiently(|| client.topic_config(&name)).await?;
    match configs.get("cleanup.policy").map_or("", |policy| policy.trim()) {
        "compact" => Ok(()),
        policy => Err(PipelineError::state(format_args!(
            "changelog `{name}` has cleanup.policy={policy}, but only `compact` keeps state for ever"
        ))),
    }
}

impl Changelog {
    pub(in crate::pipeline) fn new(settings: &Settings, source: Source) -> Result<Self, PipelineError> {
        let partition =
            TopicPartition::new(topic_for(settings, source.partition.topic())?, source.partition.partition());
        Ok(Self { partition, group: settings.group.clone(), source })
    }

    /// Adds to a transaction what has changed since the last one, and the input position that it stands for.
    pub(in crate::pipeline) async fn write(
        &self,
        writer: &Writer,
        state: &State,
        position: Position,
    ) -> Result<(), Error> {
        let checkpoint = Checkpoint {
            position,
            topic_id: self.source.topic_id,
            keys: state.len() as u64,
            group: self.group.to_string(),
            topic: self.source.partition.topic().into(),
        };
        let mut items: Vec<_> =
            state.changed(0).into_iter().map(|(key, value)| Item::Entry { key, value }).collect();
        items.push(Item::Checkpoint(checkpoint));
        let (topic, mut encoder) = (writer.topic(self.partition.topic()).await?, Encoder::default());
        for item in &items {
            let (key, value) = encoder.encode(item);
            let record = value.map_or(Record::default(), Record::new).key(key);
            writer.send(&topic, record.partition(self.partition.partition())).await?;
        }
        Ok(())
    }

    /// The committed state, and the input position that it stands for. `report` is told how many offsets remain.
    pub(in crate::pipeline) async fn restore(
        &self,
        client: &Client,
        budget: Arc<Budget>,
        mut report: impl FnMut(u64),
    ) -> Result<(State, Option<Position>), PipelineError> {
        let partition = &self.partition;
        let bounds = patiently(|| client.watermarks(std::slice::from_ref(partition))).await?;
        // A marker that is late, or a zombie's open transaction, holds the last stable offset below committed state.
        let end = bounds.get(partition).map_or(0, |log| log.high_watermark());
        let (mut state, mut latest) = (State::new(Some(budget)), None);
        if end == 0 {
            return Ok((state, None));
        }
        let mut consumer = client.consumer(ConsumerConfig::new().buffer_bytes(RESTORE_BUFFER_BYTES))?;
        consumer.assign(partition.clone(), Start::Beginning)?;
        consumer.stop_at(partition, Some(end))?;
        report(end as u64);
        loop {
            let batch = match consumer.recv().await {
                Ok(Some(batch)) => batch,
                Ok(None) => break,
                Err(error) if error.is_retriable() && error.kind() != ErrorKind::TopicRecreated => {
                    tracing::warn!(%error, "the pipeline waits for a changelog");
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            for record in &batch {
                let unreadable = |why| {
                    PipelineError::state(format_args!(
                        "cannot read offset {} of changelog {partition}: {why}",
                        record.offset()
                    ))
                };
                match decode(record.key(), record.value()).map_err(unreadable)? {
                    Item::Entry { key, value } => drop(state.set(key, value.map(Into::into))),
                    Item::Checkpoint(checkpoint) => latest = Some(checkpoint),
                }
            }
            state
                .check_budget()
                .map_err(|error| error.context(format_args!("restoring {}", self.source.partition)))?;
            report(batch.iter().last().map_or(0, |last| end - last.offset() - 1) as u64);
        }
        let position = self.verify(&state, latest)?;
        Ok((state, position))
    }

    fn verify(&self, state: &State, latest: Option<Checkpoint>) -> Result<Option<Position>, PipelineError> {
        let (changelog, input) = (&self.partition, self.source.partition.topic());
        let why = match latest {
            None if state.is_empty() => return Ok(None),
            None => "has state and no checkpoint".to_owned(),
            Some(it) if it.group != *self.group || it.topic != input => {
                format!("belongs to group `{}` and topic `{}`", it.group, it.topic)
            }
            Some(it) if it.topic_id.zip(self.source.topic_id).is_some_and(|(then, now)| then != now) => {
                format!("is of an earlier topic: `{input}` was deleted and created again")
            }
            Some(it) if it.keys != state.len() as u64 => {
                format!("holds {} keys, but {} were committed", state.len(), it.keys)
            }
            Some(it) => return Ok(Some(it.position)),
        };
        Err(PipelineError::state(format_args!("changelog {changelog} {why}")))
    }

    /// Where the input goes on, given the group's stable offset and the changelog's.
    pub(in crate::pipeline) fn reconcile(
        &self,
        group: Option<Position>,
        own: Option<Position>,
    ) -> Result<Option<Position>, PipelineError> {
        // A group's offsets expire, and a changelog does not.
        let Some(committed) = group.filter(|it| own.is_none_or(|own| own.offset() != it.offset())) else {
            return Ok(own);
        };
        let own = own.map_or("is empty".to_owned(), |own| format!("stands at offset {}", own.offset()));
        Err(PipelineError::state(format_args!(
            "group `{}` has offset {} for {}, but changelog {} {own}: to start over, delete both",
            self.group,
            committed.offset(),
            self.source.partition,
            self.partition
        )))
    }
}
