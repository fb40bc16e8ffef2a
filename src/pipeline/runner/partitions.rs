//! Partitions that come and go.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::restore::Shelf;
use super::{Destination, Halt, Runner, interruptible};
use crate::group::Revocation;
use crate::pipeline::effects::Effects;
use crate::pipeline::error::PipelineError;
use crate::pipeline::lanes::{Lane, Lanes};
use crate::pipeline::outputs::Source;
use crate::pipeline::patience::patiently;
use crate::pipeline::processor::Step;
use crate::pipeline::state::State;
use crate::pipeline::state::changelog::{self, Changelog};
use crate::pipeline::worker::{Shift, Worker};
use crate::types::{CommittedOffset, Position, Start, TopicPartition};

impl<S: Step, M: FnMut(&TopicPartition) -> S, W: Future<Output = Shift<S>>> Runner<S, M, W> {
    pub(super) async fn assigned(
        &mut self,
        assigned: BTreeMap<TopicPartition, Option<CommittedOffset>>,
    ) -> Result<(), Halt> {
        // What follows may wait, which an open transaction must not.
        if self.pending.has_begun {
            self.checkpoint().await?;
        }
        if let Destination::Transaction(transactor) = &mut self.destination {
            interruptible(&self.handle, transactor.ensure_no_successor()).await??;
        }
        let (mut topic_ids, mut shelf) = (BTreeMap::new(), std::mem::take(&mut self.shelf));
        for (partition, committed) in &assigned {
            if !topic_ids.contains_key(partition.topic()) {
                topic_ids.insert(partition.topic(), self.inspect_topic(partition.topic()).await?);
            }
            let source = Source { partition: partition.clone(), topic_id: topic_ids[partition.topic()] };
            let mut lane = Lane::new(source.clone(), committed.as_ref().map(CommittedOffset::position));
            lane.changelog =
                self.budget.as_ref().map(|_| Changelog::new(&self.settings, source.clone())).transpose()?;
            let state = match lane.changelog {
                Some(_) => shelf.take(&lane),
                None => Some(State::new(None)),
            };
            self.lanes.add(lane);
            match state {
                Some(state) => self.hire(source, state),
                None => self.to_restore.push_back(partition.clone()),
            }
        }
        drop(shelf);
        let partitions: Vec<_> = assigned.keys().cloned().collect();
        if matches!(self.destination, Destination::Store(_)) {
            for partition in &partitions {
                if let Some(lane) = self.lanes.by_partition.get_mut(partition) {
                    lane.committed = None;
                }
                self.settings.member.start.map_or(Ok(()), |start| self.consumer.seek(partition, start))?;
            }
            self.follow_store(&partitions).await?;
        }
        for partition in &partitions {
            self.fix_origin(partition).await?;
        }
        self.start_restores();
        self.report_lanes();
        Ok(())
    }

    /// Returns the topic's id, and sees to its changelog.
    async fn inspect_topic(&mut self, topic: &str) -> Result<Option<u128>, Halt> {
        let (client, settings) = (&self.client, &self.settings);
        let inspected = async move {
            if settings.state_bytes.is_some() {
                changelog::prepare(client, settings, topic).await?;
            }
            Ok::<_, PipelineError>(patiently(|| client.describe_topic(topic)).await?.id())
        };
        Ok(interruptible(&self.handle, inspected).await??)
    }

    pub(super) fn hire(&mut self, source: Source, state: State) {
        let processor = (self.make_processor)(&source.partition);
        self.lanes
            .park(Worker::new(processor, Effects::new(source, state, self.settings.max_output_bytes)), None);
    }

    /// A start such as "the end" means another place each time it is asked for, so it is committed at once.
    pub(super) async fn fix_origin(&mut self, partition: &TopicPartition) -> Result<(), Halt> {
        let is_new = |lane: &Lane<S>| lane.worker.is_some() && lane.committed.is_none();
        let start = self.settings.member.start;
        if !self.lanes.by_partition.get(partition).is_some_and(is_new) || start == Some(Start::Beginning) {
            return Ok(());
        }
        if start.is_none() {
            return Err(
                PipelineError::config(format!("{partition} has no offset, and no start is set")).into()
            );
        }
        let origin = loop {
            match interruptible(&self.handle, self.consumer.position(partition)).await? {
                Ok(position) => break position,
                Err(error) => self.input_failed(error)?,
            }
        };
        if let Some(lane) = self.lanes.by_partition.get_mut(partition) {
            lane.origin = Some(origin);
        }
        self.checkpoint_at = Instant::now();
        Ok(())
    }

    /// The transaction ends before the guard is dropped, so it carries a generation that is still good.
    pub(super) async fn revoking(&mut self, revocation: Revocation) -> Result<(), Halt> {
        let partitions: Vec<_> = revocation.partitions().cloned().collect();
        self.revocation = Some(revocation);
        self.work_off_backlog().await?;
        self.checkpoint().await?;
        self.revocation = None;
        for partition in &partitions {
            self.to_restore.retain(|other| other != partition);
            if let Some(lane) = self.lanes.remove(partition) {
                self.shelf.put(lane);
            }
        }
        // What a member gives up while it keeps the rest is going to another.
        if !self.lanes.by_partition.is_empty() {
            self.shelf = Shelf::default();
        }
        self.start_afresh();
        Ok(())
    }

    pub(super) async fn lost(&mut self, lost: &[TopicPartition]) -> Result<(), Halt> {
        if self.settings.order.commits_ahead() {
            self.lanes.by_partition.values_mut().for_each(|lane| lane.unclaimed.clear());
            self.work_off_backlog().await?;
            self.flush().await?;
        }
        // A worker that is stopped in the middle of a record is of no more use, and nor is its partition.
        let has_others = self.lanes.by_partition.keys().any(|partition| !lost.contains(partition));
        self.drop_lanes().await;
        if has_others {
            self.consumer.rejoin();
        }
        self.start_afresh();
        Ok(())
    }

    /// Starts over from the group's stable offsets and the changelogs.
    pub(super) async fn give_up_partitions(&mut self) {
        self.drop_lanes().await;
        self.consumer.rejoin();
    }

    async fn drop_lanes(&mut self) {
        self.turns.clear();
        self.to_restore.clear();
        self.lanes = Lanes::new();
        if let Destination::Transaction(transactor) = &mut self.destination {
            transactor.lost_membership();
        }
        if self.pending.has_begun && !self.settings.order.commits_ahead() {
            self.abort().await;
        }
    }

    pub(super) fn report_lanes(&mut self) {
        let isolation = self.settings.member.consumer.isolation;
        let lag = |partition, lane: &Lane<S>| {
            let log = self.consumer.watermarks(partition)?;
            let from = lane.checkpoint().map_or(log.log_start_offset(), Position::offset);
            Some(log.end(isolation).saturating_sub(from).max(0) as u64)
        };
        let lanes = &self.lanes.by_partition;
        let lag = lanes.iter().map(|(partition, lane)| (partition.clone(), lag(partition, lane))).collect();
        let mut progress = self.handle.update();
        progress.lag = lag;
        progress
            .restoring
            .retain(|partition, _| lanes.get(partition).is_some_and(|lane| lane.restoring.is_some()));
        progress.state_bytes = self.budget.as_ref().map_or(0, |budget| budget.used());
    }
}
