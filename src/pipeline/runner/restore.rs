//! Getting a new partition its state: from the shelf, or else from its changelog.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::abortable;
use tokio::time::Instant;

use super::{Halt, Runner, interruptible};
use crate::pipeline::error::PipelineError;
use crate::pipeline::lanes::Lane;
use crate::pipeline::outputs::Source;
use crate::pipeline::patience::patiently;
use crate::pipeline::processor::Step;
use crate::pipeline::state::State;
use crate::pipeline::worker::Shift;
use crate::types::{Position, TopicPartition};

const RESTORES_AT_ONCE: usize = 4;
/// How long the state of a revoked partition is kept if no assignment follows.
const SHELF_LIFE: Duration = Duration::from_secs(60);

pub(super) struct Restored(TopicPartition, Result<(State, Option<Position>), PipelineError>);

/// The state of revoked partitions, which an eager rebalance mostly hands straight back.
#[derive(Default)]
pub(super) struct Shelf {
    /// With the offset that each stands at.
    states: BTreeMap<Source, (i64, State)>,
    filled_at: Option<Instant>,
}

impl Shelf {
    pub(super) fn put<S>(&mut self, mut lane: Lane<S>) {
        if let (Some(_), Some(worker), Some(position)) = (&lane.changelog, lane.worker.take(), lane.committed)
        {
            self.states.insert(lane.source.clone(), (position.offset(), worker.effects.state));
            self.filled_at = Some(Instant::now());
        }
    }

    /// State follows from the input that it has seen, so it is good while the offset has not moved.
    pub(super) fn take<S>(&mut self, lane: &Lane<S>) -> Option<State> {
        let (offset, state) = self.states.remove(&lane.source)?;
        (lane.committed?.offset() == offset).then_some(state)
    }

    pub(super) fn drop_if_old(&mut self) {
        if self.filled_at.is_some_and(|time| time.elapsed() > SHELF_LIFE) {
            *self = Self::default();
        }
    }
}

impl<S: Step, M: FnMut(&TopicPartition) -> S, W: Future<Output = Shift<S>>> Runner<S, M, W> {
    pub(super) fn start_restores(&mut self) {
        while self.restores.len() < RESTORES_AT_ONCE
            && let Some(partition) = self.to_restore.pop_front()
        {
            let Some(lane) = self.lanes.by_partition.get_mut(&partition) else { continue };
            let (Some(changelog), Some(budget)) = (lane.changelog.clone(), self.budget.clone()) else {
                continue;
            };
            let (client, handle) = (self.client.clone(), self.handle.clone());
            let (restore, abort) = abortable(async move {
                let report = |left| _ = handle.update().restoring.insert(partition.clone(), left);
                let result = changelog.restore(&client, budget, report).await;
                Restored(partition, result)
            });
            lane.restoring = Some(abort);
            self.restores.push(restore.map(Result::ok).boxed());
        }
    }

    /// `None` if the partition left first.
    pub(super) async fn restored(&mut self, restored: Option<Restored>) -> Result<(), Halt> {
        self.start_restores();
        let Some(Restored(partition, result)) = restored else { return Ok(()) };
        let Some(lane) = self.lanes.by_partition.get_mut(&partition) else { return Ok(()) };
        lane.restoring = None;
        let Some(changelog) = &lane.changelog else { return Ok(()) };
        let source = lane.source.clone();
        let (state, position) =
            match result.and_then(|(state, own)| Ok((state, changelog.reconcile(lane.committed, own)?))) {
                Ok(agreed) => agreed,
                Err(error) => return self.restore_failed(&partition, error).await,
            };
        if let Some(position) = position.filter(|_| lane.committed.is_none()) {
            lane.origin = Some(position);
            self.consumer.seek(&partition, position.into())?;
        }
        self.hire(source, state);
        if position.is_none() {
            self.fix_origin(&partition).await?;
        }
        self.report_lanes();
        Ok(())
    }

    /// If the partition has moved on meanwhile, its new owner's checkpoints explain any disagreement.
    async fn restore_failed(&mut self, partition: &TopicPartition, error: PipelineError) -> Result<(), Halt> {
        let (client, group) = (&self.client, &self.settings.group);
        let stable = patiently(|| client.committed_positions(group, std::slice::from_ref(partition)));
        let stable = interruptible(&self.handle, stable).await??;
        if stable.get(partition)
            == self.lanes.by_partition.get(partition).and_then(|lane| lane.committed.as_ref())
        {
            return Err(Halt::Stop(error));
        }
        self.give_up_partitions().await;
        self.start_afresh();
        Ok(())
    }
}
