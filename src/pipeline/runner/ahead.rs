//! The two weaker guarantees, under which offsets are committed ahead of their records' processing.

use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::checkpoint::Positions;
use super::{Halt, Runner};
use crate::error::Error;
use crate::pipeline::processor::Step;
use crate::pipeline::worker::Shift;
use crate::types::TopicPartition;

impl<S: Step, M: FnMut(&TopicPartition) -> S, W: Future<Output = Shift<S>>> Runner<S, M, W> {
    /// At most once: commits all that was read, and only when that is acknowledged lets it be processed.
    pub(super) async fn claim(&mut self) -> Result<(), Halt> {
        let positions = self.read_positions();
        if !positions.is_empty() {
            if let Err(cause) = self.commit_offsets(positions.clone()).await {
                self.streak.judge(&cause)?;
                self.back_off(&cause);
                return Ok(());
            }
            self.handle.update().checkpoints += 1;
            self.note_committed(&positions);
        }
        self.pending.unclaimed = 0;
        let lanes = self.lanes.by_partition.iter_mut().filter(|(_, lane)| !lane.unclaimed.is_empty());
        let claimed: Vec<_> =
            lanes.map(|(partition, lane)| (partition.clone(), std::mem::take(&mut lane.unclaimed))).collect();
        for (partition, batches) in claimed {
            self.lanes.hand_over(&partition, batches);
        }
        Ok(())
    }

    /// One is under way at a time. It counts as committed until it fails, and then the next covers every partition.
    pub(super) fn commit_in_background(&mut self, moved: Positions) -> Result<(), Error> {
        let previous = self.background_commit.as_mut().map(|commit| commit.now_or_never());
        match previous {
            Some(None) => return Ok(()),
            Some(Some(Err(error))) => {
                self.background_commit = None;
                self.streak.judge(&error)?;
                self.lanes.by_partition.values_mut().for_each(|lane| lane.committed = None);
                return Ok(());
            }
            _ => self.background_commit = None,
        }
        if !moved.is_empty() {
            self.note_committed(&moved);
            self.handle.update().checkpoints += 1;
            self.background_commit = Some(self.consumer.commit(self.consumer.offsets_at(moved)).boxed());
        }
        Ok(())
    }

    /// Processes the records whose offsets may be committed, since no other instance would.
    pub(super) async fn work_off_backlog(&mut self) -> Result<(), Halt> {
        while self.settings.order.commits_ahead() && (self.lanes.has_backlog() || !self.turns.is_empty()) {
            if self.is_checkpoint_due() {
                self.flush().await?;
            }
            let rested_at = self.lanes.wake(Instant::now());
            self.start_turns().await?;
            match self.turns.next().await {
                Some(shift) => self.end_turn(shift)?,
                None => {
                    tokio::time::sleep_until(rested_at.unwrap_or(self.calm_until).max(self.calm_until)).await
                }
            }
        }
        Ok(())
    }

    /// A checkpoint that commits no offsets.
    pub(super) async fn flush(&mut self) -> Result<(), Halt> {
        self.barrier().await?;
        match self.deliver().await {
            Ok(()) => self.succeeded(),
            Err(setback) => drop(self.recover(setback).await?),
        }
        self.start_afresh();
        Ok(())
    }

    pub(super) fn abandon(&self, outputs: u64) {
        if self.settings.order.commits_ahead() {
            self.handle.update().abandoned += outputs;
        }
    }

    /// The partitions that the consumer has read further than their checkpoint.
    pub(super) fn read_positions(&self) -> Positions {
        let read = self.consumer.offsets();
        let moved = read.positions().filter(|(partition, position)| self.has_moved(partition, *position));
        moved.map(|(partition, position)| (partition.clone(), position)).collect()
    }
}
