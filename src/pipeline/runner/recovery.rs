//! Going back to the last checkpoint after one has failed.

use tokio::time::Instant;

use super::{Destination, Halt, Runner};
use crate::error::{CommitError, Error};
use crate::pipeline::error::{Cause, PipelineError, PipelineErrorKind, ProcessError, Verdict};
use crate::pipeline::patience::pause_after;
use crate::pipeline::processor::Step;
use crate::pipeline::worker::Shift;
use crate::types::TopicPartition;

/// Why a checkpoint did not succeed.
pub(super) enum Setback {
    Kafka(Error),
    /// The commit may have landed, and only the stable offsets can tell.
    Unsettled(Error),
    Sink(Cause),
    Halt(Halt),
}

impl From<ProcessError> for Setback {
    fn from(error: ProcessError) -> Self {
        match error.into_parts() {
            (Verdict::Retry, cause) => Self::Sink(cause),
            (_, cause) => Self::Halt(
                PipelineError::new(PipelineErrorKind::Stopped, cause).context("the sink failed").into(),
            ),
        }
    }
}

impl From<CommitError> for Setback {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Aborted(cause) | CommitError::Fatal(cause) => Self::Kafka(cause),
            CommitError::Unknown(cause) => Self::Unsettled(cause),
        }
    }
}

impl<S: Step, M: FnMut(&TopicPartition) -> S, W: Future<Output = Shift<S>>> Runner<S, M, W> {
    /// Goes back to the last checkpoint, unless the guarantee forbids repeats. Returns the cause.
    pub(super) async fn recover(&mut self, setback: Setback) -> Result<PipelineError, Halt> {
        let is_unsettled = matches!(setback, Setback::Unsettled(_));
        let cause = match setback {
            Setback::Halt(halt) => return Err(halt),
            Setback::Sink(cause) => PipelineError::new(PipelineErrorKind::Stopped, cause),
            Setback::Kafka(cause) | Setback::Unsettled(cause) => {
                self.streak.judge(&cause).map_err(|cause| self.blame(cause))?;
                cause.into()
            }
        };
        self.back_off(&cause);
        if is_unsettled {
            self.give_up_partitions().await;
        } else if !self.settings.order.commits_ahead() {
            self.records_per_checkpoint =
                (self.pending.tally.records.min(self.records_per_checkpoint) / 2).max(1);
            self.roll_back().await?;
        }
        Ok(cause)
    }

    pub(super) fn back_off(&mut self, cause: &dyn std::fmt::Display) {
        self.note_setback(cause);
        self.streak.failures = self.streak.failures.saturating_add(1);
        self.calm_until = Instant::now() + pause_after(self.streak.failures);
    }

    fn blame(&mut self, cause: Error) -> PipelineError {
        match self.pending.refused.take().filter(|(_, _, refusal)| refusal.kind() == cause.kind()) {
            Some((partition, offset, refusal)) => {
                PipelineError::from(refusal).at("cannot write the output of", &partition, offset)
            }
            None => cause.into(),
        }
    }

    /// Takes the input, the state and the processors back to the last checkpoint.
    async fn roll_back(&mut self) -> Result<(), Halt> {
        self.abort().await;
        let ahead = self.lanes.by_partition.iter().filter(|(_, lane)| lane.is_ahead);
        let ahead: Vec<_> = ahead.map(|(partition, _)| partition.clone()).collect();
        for partition in ahead {
            self.lanes.unschedule(&partition);
            let Some(lane) = self.lanes.by_partition.get_mut(&partition) else { continue };
            lane.is_ahead = false;
            if let Some(worker) = &mut lane.worker {
                worker.roll_back((self.make_processor)(&partition));
            }
            lane.checkpoint().map_or(Ok(()), |position| self.consumer.seek(&partition, position.into()))?;
        }
        self.lanes.workers().for_each(|worker| worker.outlet = None);
        // A store's commit may have landed, and a zombie's may have come first.
        let partitions: Vec<_> = self.lanes.by_partition.keys().cloned().collect();
        self.follow_store(&partitions).await
    }

    pub(super) async fn abort(&mut self) {
        self.handle.update().aborts += 1;
        if let Destination::Transaction(transactor) = &mut self.destination {
            transactor.abort().await;
        }
    }
}
