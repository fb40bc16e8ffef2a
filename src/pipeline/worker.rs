//! Running one partition's records through its processor. This is the pipeline's hot path.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::config::{OnReject, Settings};
use super::effects::Effects;
use super::error::{Cause, PipelineError, PipelineErrorKind, ProcessError, Verdict};
use super::outlet::{Handles, Outlet};
use super::processor::Step;
use super::replay::Trace;
use crate::consumer::{Batch, ConsumedRecord};
use crate::error::Error;
use crate::types::{Position, TopicPartition};

/// A checkpoint comes early when output and changes of this size are waiting for it.
pub(super) const CHECKPOINT_BYTES: usize = 16 << 20;
/// The pause between the two runs of a replay check, so that a clock in milliseconds shows.
const REPLAY_GAP: Duration = Duration::from_millis(2);

/// What all workers may still do before the next checkpoint.
#[derive(Debug)]
pub(super) struct Allowance(AtomicU64);

/// The workers share one task, so the count needs no atomic step.
impl Allowance {
    pub(super) fn new(records: u64) -> Arc<Self> {
        Arc::new(Self(AtomicU64::new(records)))
    }

    pub(super) fn set(&self, records: u64) {
        self.0.store(records, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn left(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    fn take_one(&self) -> bool {
        self.left().checked_sub(1).map(|left| self.set(left)).is_some()
    }
}

/// One turn of a worker, which covers at most one batch.
pub(super) struct Turn<S> {
    pub(super) settings: Arc<Settings>,
    pub(super) allowance: Arc<Allowance>,
    pub(super) checkpoint_at: Instant,
    /// A fresh processor, if this batch is to be replayed.
    pub(super) twin: Option<S>,
}

/// Why a turn ended at a record.
#[derive(Debug)]
pub(super) enum Interruption {
    Retry(Cause),
    /// The record at this offset was processed, and its output was refused.
    Unsent(i64, Error),
    /// What came before the record is good.
    Stop(PipelineError),
    /// Nothing since the last checkpoint can be trusted.
    Poisoned(PipelineError),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) records: u64,
    pub(super) rejected: u64,
}

pub(super) struct Shift<S> {
    pub(super) worker: Box<Worker<S>>,
    pub(super) tally: Tally,
    pub(super) result: Result<(), Interruption>,
}

pub(super) struct Worker<S> {
    processor: S,
    pub(super) effects: Effects,
    pub(super) backlog: VecDeque<Batch>,
    /// The records of the first batch that are finished.
    finished: usize,
    /// The offset of the record that a processor has, or had last.
    at: i64,
    pub(super) outlet: Option<Outlet>,
    handles: Handles,
}

impl<S: Step> Worker<S> {
    pub(super) fn new(processor: S, effects: Effects) -> Box<Self> {
        Box::new(Self {
            processor,
            effects,
            backlog: VecDeque::new(),
            finished: 0,
            at: 0,
            outlet: None,
            handles: Handles::new(),
        })
    }

    pub(super) fn partition(&self) -> &TopicPartition {
        &self.effects.buffer.source.partition
    }

    /// Where the unfinished records begin, if there are any.
    pub(super) fn unfinished(&self) -> Option<Position> {
        let mut records = self.backlog.front()?.iter();
        match self.finished.checked_sub(1) {
            Some(last) => records.nth(last).map(|record| record.next_position()),
            None => records.next().map(|first| Position::new(first.offset())),
        }
    }

    /// Forgets all that happened since the last checkpoint.
    pub(super) fn roll_back(&mut self, processor: S) {
        (self.processor, self.finished, self.outlet) = (processor, 0, None);
        self.backlog.clear();
        self.handles.clear();
        self.effects.buffer.take();
        self.effects.state.undo(0);
    }

    pub(super) async fn work(mut self: Box<Self>, turn: Turn<S>) -> Shift<S> {
        let mut tally = Tally::default();
        let result = AssertUnwindSafe(self.work_on_batch(turn, &mut tally)).catch_unwind().await;
        let result = result.unwrap_or_else(|panic| {
            let error = PipelineError::new(PipelineErrorKind::Panicked, panic_message(&*panic));
            Err(Interruption::Poisoned(error.at("the processor panicked at", self.partition(), self.at)))
        });
        if self.backlog.front().is_some_and(|batch| batch.len() == self.finished) {
            self.backlog.pop_front();
            self.finished = 0;
        }
        Shift { worker: self, tally, result }
    }

    async fn work_on_batch(&mut self, mut turn: Turn<S>, tally: &mut Tally) -> Result<(), Interruption> {
        let Some(batch) = self.backlog.front().cloned() else { return Ok(()) };
        let mut pace = Pace::new(turn.checkpoint_at);
        let mut rehearsed = match turn.twin.take() {
            Some(twin) => {
                Some(Box::pin(self.rehearse(twin, &batch, &turn.allowance, &mut pace)).await?.into_iter())
            }
            None => None,
        };
        let mut records = batch.iter().skip(self.finished);
        loop {
            let Some(record) = records.next() else { return Ok(()) };
            // What was rehearsed has had its allowance, and is finished whatever the time.
            let expected = match &mut rehearsed {
                Some(traces) => match traces.next() {
                    None => return Ok(()),
                    trace => trace,
                },
                None if turn.allowance.take_one() => None,
                None => return Ok(()),
            };
            self.at = record.offset();
            self.effects.begin(&record);
            let result = self.processor.step(record, &mut self.effects).await;
            let rejection = conclude(result, &mut self.effects, &record)?;
            if let Some(expected) = expected {
                compare(&expected, rejection.is_some(), &self.effects, &record)?;
            }
            if let Some(reason) = rejection {
                reject(&turn.settings.on_reject, reason, &mut self.effects, &record)
                    .map_err(Interruption::Stop)?;
                tally.rejected += 1;
            }
            self.finished += 1;
            tally.records += 1;
            if let Some(outlet) = &mut self.outlet
                && let Some(next) = outlet.drain_at_once(&mut self.effects.buffer, &mut self.handles)
            {
                let sent = outlet.drain(&mut self.effects.buffer, next, &mut self.handles).await;
                sent.map_err(|error| Interruption::Unsent(record.offset(), error))?;
            }
            if pace.must_yield() {
                tokio::task::yield_now().await;
            }
            if rehearsed.is_none() && pace.is_over(&self.effects) {
                return Ok(());
            }
        }
    }

    /// Runs the next records through `twin`, and takes back all that it did.
    async fn rehearse(
        &mut self,
        mut twin: S,
        batch: &Batch,
        allowance: &Allowance,
        pace: &mut Pace,
    ) -> Result<Vec<Trace>, Interruption> {
        let (outputs, changes) = (self.effects.buffer.mark(), self.effects.state.changes());
        let (mut traces, mut result) = (Vec::new(), Ok(()));
        let mut records = batch.iter().skip(self.finished);
        while let Some(record) = records.next().filter(|_| allowance.take_one()) {
            self.at = record.offset();
            self.effects.begin(&record);
            let stepped = twin.step(record, &mut self.effects).await;
            match conclude(stepped, &mut self.effects, &record) {
                Ok(None) => traces.push(Trace::of(&self.effects)),
                Ok(Some(_)) => traces.push(Trace::Rejected),
                Err(interruption) => result = Err(interruption),
            }
            if pace.must_yield() {
                tokio::task::yield_now().await;
            }
            if result.is_err() || pace.is_over(&self.effects) {
                break;
            }
        }
        self.effects.buffer.cut_back(outputs);
        self.effects.state.undo(changes);
        // A record that failed comes first in the next turn.
        if traces.is_empty() {
            result?;
        }
        tokio::time::sleep(REPLAY_GAP).await;
        Ok(traces)
    }
}

/// Keeps the record's effects or takes them back. Returns the reason if the record was rejected.
#[inline]
pub(super) fn conclude(
    result: Result<(), ProcessError>,
    effects: &mut Effects,
    record: &ConsumedRecord<'_>,
) -> Result<Option<Cause>, Interruption> {
    match (result, effects.check_limits()) {
        (Ok(()), Ok(())) => Ok(None),
        (result, limits) => conclude_failure(result, limits, effects, record),
    }
}

#[cold]
fn conclude_failure(
    result: Result<(), ProcessError>,
    limits: Result<(), PipelineError>,
    effects: &mut Effects,
    record: &ConsumedRecord<'_>,
) -> Result<Option<Cause>, Interruption> {
    effects.discard();
    let stop =
        |error: PipelineError, what| Interruption::Stop(error.at(what, record.partition(), record.offset()));
    // Past a limit the processor's writes were ignored, so what it made of that means nothing.
    limits.map_err(|error| stop(error, "cannot process"))?;
    match result.map_err(ProcessError::into_parts) {
        Ok(()) => Ok(None),
        Err((Verdict::Reject, cause)) => Ok(Some(cause)),
        Err((Verdict::Retry, cause)) => Err(Interruption::Retry(cause)),
        Err((Verdict::Stop, cause)) => {
            Err(stop(PipelineError::new(PipelineErrorKind::Stopped, cause), "the processor failed at"))
        }
    }
}

#[cold]
pub(super) fn reject(
    policy: &OnReject,
    reason: Cause,
    effects: &mut Effects,
    record: &ConsumedRecord<'_>,
) -> Result<(), PipelineError> {
    tracing::debug!(partition = %record.partition(), offset = record.offset(), "the processor rejected a record");
    match policy {
        OnReject::Stop => {
            let error = PipelineError::new(PipelineErrorKind::Rejected, reason);
            return Err(error.at("the processor rejected", record.partition(), record.offset()));
        }
        OnReject::Skip => {}
        OnReject::DeadLetter(topic) => effects.dead_letter(topic, record, &reason),
    }
    Ok(())
}

fn compare(
    expected: &Trace,
    rejected: bool,
    effects: &Effects,
    record: &ConsumedRecord<'_>,
) -> Result<(), Interruption> {
    let found = if rejected { Trace::Rejected } else { Trace::of(effects) };
    expected.difference(&found).map_or(Ok(()), |difference| {
        let error = PipelineError::new(PipelineErrorKind::Diverged, difference);
        Err(Interruption::Poisoned(error.at("two runs differ at", record.partition(), record.offset())))
    })
}

fn panic_message(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("no message").to_owned()
}

/// Watches the time for a processor that never waits, and so never lets the pipeline's timer or the heartbeats run.
/// The clock is read after each record while records are slow, and rarely while they are quick.
struct Pace {
    checkpoint_at: Instant,
    read_at: Instant,
    yielded_at: Instant,
    stride: u32,
    left: u32,
}

impl Pace {
    const QUICK: Duration = Duration::from_micros(100);
    const LONGEST_STRIDE: u32 = 32;
    const LONGEST_WITHOUT_YIELD: Duration = Duration::from_millis(10);

    fn new(checkpoint_at: Instant) -> Self {
        let now = Instant::now();
        Self { checkpoint_at, read_at: now, yielded_at: now, stride: 1, left: 1 }
    }

    /// Counts a record.
    #[inline]
    fn must_yield(&mut self) -> bool {
        self.left -= 1;
        self.left == 0 && self.read_clock()
    }

    fn read_clock(&mut self) -> bool {
        let now = Instant::now();
        self.stride =
            if now - self.read_at < Self::QUICK { (self.stride * 2).min(Self::LONGEST_STRIDE) } else { 1 };
        (self.read_at, self.left) = (now, self.stride);
        let must_yield = now - self.yielded_at > Self::LONGEST_WITHOUT_YIELD;
        if must_yield {
            self.yielded_at = now;
        }
        must_yield
    }

    /// Whether it is time for a checkpoint.
    #[inline]
    fn is_over(&self, effects: &Effects) -> bool {
        self.read_at >= self.checkpoint_at || effects.uncommitted_bytes() >= CHECKPOINT_BYTES
    }
}
