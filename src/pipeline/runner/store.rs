//! A sink that keeps the offsets itself, in the same transaction as the output.

use std::collections::BTreeMap;

use futures_util::FutureExt;

use super::checkpoint::Positions;
use super::recovery::Setback;
use super::{Destination, Halt, Runner, interruptible};
use crate::pipeline::error::{PipelineError, ProcessError};
use crate::pipeline::lanes::Lanes;
use crate::pipeline::patience::pause_after;
use crate::pipeline::processor::Step;
use crate::pipeline::sink::Advance;
use crate::pipeline::worker::Shift;
use crate::types::{Position, StoredOffset, TopicPartition};

impl<S: Step, M: FnMut(&TopicPartition) -> S, W: Future<Output = Shift<S>>> Runner<S, M, W> {
    /// Takes in what the store said to a commit.
    pub(super) fn store_answered(
        &mut self,
        answer: Result<(), ProcessError>,
        advances: &[Advance],
    ) -> Result<(), Setback> {
        let result = answer.map_err(Setback::from);
        self.is_store_in_doubt = matches!(result, Err(Setback::Sink(_)));
        result.map_err(|setback| match setback {
            Setback::Halt(Halt::Fail(error)) => Setback::Halt(error.context(describe(advances)).into()),
            other => other,
        })
    }

    /// The offsets in the sink, if it is a store. This waits out its outages.
    pub(super) async fn stored_offsets(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<Option<BTreeMap<TopicPartition, StoredOffset>>, Halt> {
        let mut failures = 0;
        loop {
            let Destination::Store(store) = &mut self.destination else { return Ok(None) };
            let read = interruptible(&self.handle, store.offsets(&self.settings.group, partitions)).await?;
            match read.map_err(Setback::from) {
                Ok(stored) => return Ok(Some(stored)),
                Err(Setback::Halt(halt)) => return Err(halt),
                Err(Setback::Sink(cause)) => self.note_setback(&cause),
                Err(Setback::Kafka(cause) | Setback::Unsettled(cause)) => self.note_setback(&cause),
            }
            failures += 1;
            interruptible(&self.handle, tokio::time::sleep(pause_after(failures))).await?;
        }
    }

    /// Moves partitions that have no work pending to where the store says, if the sink is one.
    pub(super) async fn follow_store(&mut self, partitions: &[TopicPartition]) -> Result<(), Halt> {
        let Some(stored) = self.stored_offsets(partitions).await? else { return Ok(()) };
        self.is_store_in_doubt = false;
        for partition in partitions {
            let Some(lane) = self.lanes.by_partition.get_mut(partition) else { continue };
            let why = match stored.get(partition) {
                None if lane.committed.is_none() => continue,
                None => "is gone",
                Some(it)
                    if it.topic_id().zip(lane.source.topic_id).is_some_and(|(then, now)| then != now) =>
                {
                    "is of an earlier topic: it was deleted and created again"
                }
                Some(it) => {
                    lane.committed = Some(it.position());
                    self.consumer.seek(partition, it.position().into())?;
                    continue;
                }
            };
            return Err(PipelineError::state(format_args!("the sink's offset for {partition} {why}")).into());
        }
        self.mirror();
        Ok(())
    }

    /// Copies a store's offsets to the group, for lag monitors. Nothing depends on it, so it may fail.
    pub(super) fn mirror(&mut self) {
        let commit = self.consumer.commit(self.checkpoint_offsets()).map(|result| {
            result
                .unwrap_or_else(|error| tracing::debug!(%error, "the offsets were not copied to the group"));
            Ok(())
        });
        self.background_commit = Some(commit.boxed());
    }
}

/// From each partition's last checkpoint to its position.
pub(super) fn advances<S>(lanes: &Lanes<S>, positions: &Positions) -> Vec<Advance> {
    let advance = |(partition, &position): (&TopicPartition, &Position)| {
        let lane = lanes.by_partition.get(partition)?;
        let next = StoredOffset::new(position, lane.source.topic_id);
        Some(Advance { partition: partition.clone(), expected: lane.committed.map(Position::offset), next })
    };
    positions.iter().filter_map(advance).collect()
}

fn describe(advances: &[Advance]) -> String {
    let range = |it: &Advance| {
        format!("{} offsets {}..{}", it.partition, it.expected.unwrap_or(0), it.next.position().offset())
    };
    let more = if advances.len() > 10 { " and more" } else { "" };
    format!("committing {}{more}", advances.iter().take(10).map(range).collect::<Vec<_>>().join(", "))
}
