//! Watching and stopping a pipeline from outside.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::types::TopicPartition;

/// Watches and stops a [`Pipeline`](crate::Pipeline). Clones are cheap.
#[derive(Clone, Debug)]
pub struct PipelineHandle(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    progress: Mutex<Progress>,
    shutdown_at: OnceLock<Instant>,
    shutting_down: Notify,
}

impl PipelineHandle {
    pub(super) fn new() -> Self {
        let progress = Mutex::new(Progress::default());
        Self(Arc::new(Shared { progress, shutdown_at: OnceLock::new(), shutting_down: Notify::new() }))
    }

    /// Asks the pipeline to commit what it has finished and to leave its group. `run` then returns.
    pub fn shutdown(&self) {
        self.0.shutdown_at.get_or_init(Instant::now);
        self.0.shutting_down.notify_waiters();
    }

    /// The figures so far.
    pub fn progress(&self) -> Progress {
        let mut progress = self.update().clone();
        progress.checkpoint_age = progress.checkpoint_at.map(|time| time.elapsed());
        progress
    }

    pub(super) fn update(&self) -> MutexGuard<'_, Progress> {
        self.0.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn shutdown_at(&self) -> Option<Instant> {
        self.0.shutdown_at.get().copied()
    }

    pub(super) async fn shutdown_requested(&self) -> Instant {
        loop {
            let notified = self.0.shutting_down.notified();
            if let Some(time) = self.shutdown_at() {
                return time;
            }
            notified.await;
        }
    }

    /// Gives `work` up as soon as it has to wait during a shutdown.
    pub(super) async fn unless_shut_down<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(self.shutdown_requested())).await {
            Either::Left((done, _)) => Some(done),
            Either::Right(_) => None,
        }
    }
}

/// What one instance of a pipeline has done, and how far behind it is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Input records that were processed, attempts that were later undone included.
    pub processed: u64,
    /// Input records whose processing a checkpoint has made final.
    pub committed: u64,
    /// Those among the committed that were skipped or sent to the dead-letter topic.
    pub rejected: u64,
    /// Output records that may not have been written and are not sent again, under the two weaker guarantees.
    pub abandoned: u64,
    /// Checkpoints that succeeded.
    pub checkpoints: u64,
    /// Times that the work since the last checkpoint was undone.
    pub aborts: u64,
    /// Times that the processor asked for a retry.
    pub retries: u64,
    /// The reason for the latest abort or retry.
    pub last_setback: Option<String>,
    /// How long ago all finished work was last known to be committed. `None` before the first time.
    pub checkpoint_age: Option<Duration>,
    /// For each partition that this instance has: the offsets between its checkpoint and the end of the input, or
    /// `None` until that is known.
    pub lag: BTreeMap<TopicPartition, Option<u64>>,
    /// For each partition whose state is being restored: the offsets of its changelog that are still to be read.
    pub restoring: BTreeMap<TopicPartition, u64>,
    /// The memory that the state is charged with.
    pub state_bytes: usize,
    /// In a run that [stops at the end](crate::PipelineConfig::stop_at_current_end): the offsets that the whole group
    /// has yet to commit.
    pub remaining: Option<u64>,
    pub(super) checkpoint_at: Option<Instant>,
}
