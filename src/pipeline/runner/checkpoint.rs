//! Making the work since the last checkpoint final.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::Instant;

use super::recovery::Setback;
use super::{Destination, Halt, IDLE_INTERVAL, Pending, Runner, store};
use crate::error::{Error, ErrorKind};
use crate::pipeline::error::PipelineError;
use crate::pipeline::guarantee::Order;
use crate::pipeline::lanes::Lanes;
use crate::pipeline::patience::Streak;
use crate::pipeline::processor::Step;
use crate::pipeline::worker::Shift;
use crate::transaction::{GroupOffsets, Writer};
use crate::types::{Position, TopicPartition};

const REPEAT_INTERVAL: Duration = Duration::from_secs(5);

pub(super) type Positions = BTreeMap<TopicPartition, Position>;

impl<S: Step, M: FnMut(&TopicPartition) -> S, W: Future<Output = Shift<S>>> Runner<S, M, W> {
    /// Returns the cause if the checkpoint did not succeed and the pipeline can go on.
    pub(super) async fn checkpoint(&mut self) -> Result<Option<PipelineError>, Halt> {
        if self.settings.order == Order::Unordered {
            self.commit_in_background(self.read_positions())?;
        }
        self.barrier().await?;
        let outcome = match self.settings.order {
            Order::Together | Order::OutputFirst => self.commit_finished().await,
            Order::OffsetsFirst | Order::Unordered => self.deliver().await,
        };
        let setback = match outcome {
            Ok(()) => None,
            Err(setback) => Some(self.recover(setback).await?),
        };
        if setback.is_none() {
            self.succeeded();
            self.repeat_offsets();
        }
        self.start_afresh();
        if self.settings.order == Order::OffsetsFirst
            && self.handle.shutdown_at().is_none()
            && self.pending.unclaimed == 0
        {
            // Only markers have been read since the last claim.
            self.claim().await?;
        }
        Ok(setback)
    }

    /// Under the weaker guarantees, `finishes_backlog` also processes what is committed already.
    pub(super) async fn last_checkpoint(&mut self, finishes_backlog: bool) -> Result<(), Halt> {
        if finishes_backlog {
            self.work_off_backlog().await?;
        }
        let setback = self.checkpoint().await?;
        if self.settings.order == Order::Unordered {
            self.commit_offsets(self.read_positions()).await.or_else(ignore_rebalance)?;
        }
        if let Some(commit) = self.background_commit.take() {
            commit.await.or_else(ignore_rebalance)?;
        }
        // After a rebalance, the next owner does the work again.
        let is_rebalance = |error: &PipelineError| {
            error.cause().downcast_ref().is_some_and(|it: &Error| it.kind() == ErrorKind::Rebalanced)
        };
        // Past the end, the work was not asked for, and the next run does it.
        let is_spare = self.handle.progress().remaining == Some(0) && !self.settings.order.commits_ahead();
        setback
            .filter(|error| !is_spare && !is_rebalance(error))
            .map_or(Ok(()), |error| Err(error.context("the last checkpoint failed").into()))
    }

    /// Lets each worker finish the record that it is at. The group is not polled meanwhile, so a processor that
    /// hangs costs the instance its partitions.
    pub(super) async fn barrier(&mut self) -> Result<(), Halt> {
        self.allowance.set(0);
        while let Some(shift) = self.turns.next().await {
            self.end_turn(shift)?;
        }
        Ok(())
    }

    /// The partitions that have been processed further than their checkpoint. With no record left, the consumer's
    /// position counts, since it has also passed the markers that follow.
    fn finished_positions(&self) -> Positions {
        let read = self.consumer.offsets();
        let finished = read.positions().filter_map(|(partition, read)| {
            let position =
                self.lanes.by_partition.get(partition)?.worker.as_ref()?.unfinished().unwrap_or(read);
            self.has_moved(partition, position).then(|| (partition.clone(), position))
        });
        finished.collect()
    }

    pub(super) fn has_moved(&self, partition: &TopicPartition, position: Position) -> bool {
        let lane = self.lanes.by_partition.get(partition);
        lane.is_some_and(|lane| {
            lane.committed.is_none_or(|committed| committed.offset() != position.offset())
        })
    }

    async fn commit_finished(&mut self) -> Result<(), Setback> {
        let positions = self.finished_positions();
        if positions.is_empty() && self.pending.tally.records == 0 {
            return Ok(());
        }
        // Output must never be committed without the offsets of its input.
        let owned = self.consumer.assignment();
        if let Some((partition, _)) = self
            .lanes
            .by_partition
            .iter()
            .find(|(it, lane)| lane.is_ahead && owned.binary_search(it).is_err())
        {
            let why = format_args!("{partition} has left with work uncommitted");
            return Err(Setback::Halt(Error::new(ErrorKind::InvalidState, why).into()));
        }
        self.commit(&positions).await?;
        self.handle.update().checkpoints += 1;
        self.note_committed(&positions);
        if matches!(self.destination, Destination::Store(_)) {
            self.mirror();
        }
        Ok(())
    }

    async fn commit(&mut self, positions: &Positions) -> Result<(), Setback> {
        match &mut self.destination {
            Destination::Transaction(transactor) => {
                let writer = transactor
                    .writer(&mut self.consumer)
                    .await
                    .map_err(|error| Setback::Halt(error.into()))?;
                write_changelogs(&writer, &mut self.lanes, positions).await.map_err(Setback::Kafka)?;
                transactor
                    .send_offsets(self.consumer.offsets_at(positions.clone()))
                    .await
                    .map_err(Setback::Kafka)?;
                self.topic_check.run(&self.client, self.lanes.topic_ids()).await?;
                Ok(transactor.commit().await?)
            }
            Destination::Store(store) => {
                let (advances, outputs) =
                    (store::advances(&self.lanes, positions), self.lanes.take_outputs());
                self.is_store_in_doubt = true;
                let answer = store.commit(&self.settings.group, &advances, &outputs).await;
                self.store_answered(answer, &advances)
            }
            Destination::Producer(_) | Destination::Function(_) => {
                self.deliver().await?;
                self.topic_check.run(&self.client, self.lanes.topic_ids()).await?;
                self.commit_offsets(positions.clone()).await.map_err(Setback::Kafka)
            }
        }
    }

    /// Outside transactions, a late copy of an old commit can move the group's offsets back. That costs only
    /// repeats, but the group would seem to lag until the next record came.
    fn repeat_offsets(&mut self) {
        let may_move_back = self.settings.order != Order::OffsetsFirst
            && !matches!(self.destination, Destination::Transaction(_));
        if may_move_back && self.offsets_repeated_at.elapsed() >= REPEAT_INTERVAL {
            self.offsets_repeated_at = Instant::now();
            drop(self.consumer.commit(self.checkpoint_offsets()));
        }
    }

    pub(super) fn checkpoint_offsets(&self) -> GroupOffsets {
        let lanes = self.lanes.by_partition.iter();
        self.consumer
            .offsets_at(lanes.filter_map(|(partition, lane)| Some((partition.clone(), lane.committed?))))
    }

    /// Waits until the output is written, where no transaction does that.
    pub(super) async fn deliver(&mut self) -> Result<(), Setback> {
        let mut result = Ok(());
        let outlets: Vec<_> = self.lanes.workers().filter_map(|worker| worker.outlet.take()).collect();
        for outlet in outlets {
            if let Err(undelivered) = outlet.finish().await {
                self.abandon(undelivered.not_written() + undelivered.unknown());
                result = result.and(Err(Setback::Kafka(undelivered.first().cause().clone())));
            }
        }
        if let Destination::Function(write) = &mut self.destination
            && let outputs = self.lanes.take_outputs()
            && let count @ 1.. = outputs.len()
        {
            result = write(outputs).await.inspect_err(|_| self.abandon(count as u64)).map_err(Setback::from);
        }
        result
    }

    pub(super) fn commit_offsets(
        &self,
        positions: Positions,
    ) -> impl Future<Output = Result<(), Error>> + use<S, M, W> {
        self.consumer.commit(self.consumer.offsets_at(positions))
    }

    pub(super) fn note_committed(&mut self, positions: &Positions) {
        for (partition, &position) in positions {
            if let Some(lane) = self.lanes.by_partition.get_mut(partition) {
                lane.committed = Some(position);
            }
        }
    }

    pub(super) fn succeeded(&mut self) {
        for lane in self.lanes.by_partition.values_mut() {
            let Some(worker) = &mut lane.worker else { continue };
            worker.effects.state.committed();
            worker.outlet = None;
            lane.is_ahead = !worker.backlog.is_empty();
        }
        if self.pending.tally.records > 0 {
            self.streak = Streak::default();
            self.records_per_checkpoint =
                (self.records_per_checkpoint * 2).min(self.settings.checkpoint_records);
        }
        let mut progress = self.handle.update();
        progress.committed += self.pending.tally.records;
        progress.rejected += self.pending.tally.rejected;
        if self.streak.failures == 0 {
            progress.checkpoint_at = Some(Instant::now());
        }
    }

    /// Begins the time until the next checkpoint.
    pub(super) fn start_afresh(&mut self) {
        let unclaimed =
            self.lanes.by_partition.values().flat_map(|lane| &lane.unclaimed).map(|batch| batch.len() as u64);
        self.pending = Pending { unclaimed: unclaimed.sum(), ..Pending::default() };
        self.allowance.set(self.records_per_checkpoint);
        self.checkpoint_at =
            Instant::now().max(self.calm_until) + self.settings.checkpoint_interval.max(IDLE_INTERVAL);
        self.shelf.drop_if_old();
        self.report_lanes();
    }
}

async fn write_changelogs<S>(
    writer: &Writer,
    lanes: &mut Lanes<S>,
    positions: &Positions,
) -> Result<(), Error> {
    for (partition, &position) in positions {
        let Some(lane) = lanes.by_partition.get_mut(partition) else { continue };
        if let (Some(changelog), Some(worker)) = (&lane.changelog, &mut lane.worker) {
            changelog.write(writer, &worker.effects.state, position).await?;
        }
    }
    Ok(())
}

fn ignore_rebalance(error: Error) -> Result<(), Error> {
    if error.kind() == ErrorKind::Rebalanced { Ok(()) } else { Err(error) }
}
