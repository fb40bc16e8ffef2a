//! The result of a batch, which all its records' deliveries share.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use crate::driver::lock;
use crate::error::{DeliveryError, Undelivered};
use crate::lean::VecMap;
use crate::protocol::idempotence::{Ack, BatchId, Resolved};

#[derive(Debug)]
pub(crate) struct Cell {
    pub(crate) batch: BatchId,
    pub(crate) was_sent: AtomicBool,
    /// One part, unless the batch was split.
    parts: OnceLock<Vec<Resolved>>,
    waiters: Mutex<Vec<Waker>>,
    /// The failed records that someone has been told about: those not written, then those unknown.
    reported: [AtomicU32; 2],
}

impl Cell {
    pub(super) fn new(batch: BatchId) -> Arc<Self> {
        Arc::new(Self {
            batch,
            was_sent: AtomicBool::new(false),
            parts: OnceLock::new(),
            waiters: Mutex::default(),
            reported: Default::default(),
        })
    }

    /// `parts` cover all records.
    pub(super) fn resolve(&self, parts: Vec<Resolved>) {
        let _ = self.parts.set(parts);
        let waiters = std::mem::take(&mut *lock(&self.waiters));
        waiters.into_iter().for_each(Waker::wake);
    }

    #[inline]
    pub(crate) fn is_resolved(&self) -> bool {
        self.parts.get().is_some()
    }

    pub(crate) async fn resolved(&self) {
        let mut place = None;
        std::future::poll_fn(|cx| self.poll_resolved(cx, &mut place)).await;
    }

    /// `place` remembers the caller's waker, so that polling again does not add another.
    #[inline]
    pub(crate) fn poll_resolved(&self, cx: &mut Context<'_>, place: &mut Option<NonZeroU32>) -> Poll<()> {
        if self.is_resolved() {
            return Poll::Ready(());
        }
        let mut waiters = lock(&self.waiters);
        // `resolve` sets the parts before it takes the lock, so either it sees the waker or we see them.
        if self.is_resolved() {
            return Poll::Ready(());
        }
        match place.and_then(|place| waiters.get_mut(place.get() as usize - 1)) {
            Some(waker) => waker.clone_from(cx.waker()),
            None => {
                waiters.push(cx.waker().clone());
                *place = NonZeroU32::new(waiters.len() as u32);
            }
        }
        Poll::Pending
    }

    /// The result of one record, with the acknowledgement adjusted to be its own.
    #[inline]
    pub(crate) fn result(&self, record: u32) -> Option<Result<Ack, DeliveryError>> {
        let part = self.parts.get()?.iter().find(|part| part.records.contains(&record))?;
        let own = |ack: &Ack| Ack {
            base_offset: ack.base_offset.map(|base| base + i64::from(record - part.records.start)),
            ..*ack
        };
        Some(part.result.as_ref().map(own).map_err(DeliveryError::clone))
    }

    pub(crate) fn count_reported(&self, failure: &DeliveryError, records: u32) {
        self.reported(failure).fetch_add(records, Ordering::Relaxed);
    }

    /// Adds the failures among `records` to `tally`. They now count as reported.
    pub(crate) fn report_range(&self, records: &Range<u32>, tally: &mut Option<Undelivered>) {
        for (failed, failure) in self.failures() {
            let count = failed.end.min(records.end).saturating_sub(failed.start.max(records.start));
            self.count_reported(failure, count);
            Undelivered::add(tally, failure, count.into());
        }
    }

    fn failures(&self) -> impl Iterator<Item = (&Range<u32>, &DeliveryError)> {
        self.parts
            .get()
            .into_iter()
            .flatten()
            .filter_map(|part| Some((&part.records, part.result.as_ref().err()?)))
    }

    fn reported(&self, failure: &DeliveryError) -> &AtomicU32 {
        &self.reported[usize::from(matches!(failure, DeliveryError::Unknown(_)))]
    }

    fn tally_unreported(&self, tally: &mut Option<Undelivered>) {
        for (failed, failure) in self.failures() {
            let reported = self.reported(failure);
            let covered = reported.load(Ordering::Relaxed).min(failed.len() as u32);
            reported.fetch_sub(covered, Ordering::Relaxed);
            Undelivered::add(tally, failure, (failed.len() as u32 - covered).into());
        }
    }
}

pub(crate) type ScopeId = (BatchId, u32);

/// Failures that nobody has been told about yet, kept for `close`.
#[derive(Debug, Default)]
pub(crate) struct Unreported {
    /// Failed batches for which a delivery may still be awaited.
    held: Vec<Arc<Cell>>,
    /// How many were held after they were last looked through.
    held_at_last_look: usize,
    tally: Option<Undelivered>,
    /// What unfinished scopes have collected, each under the batch and record of its first failure.
    scopes: VecMap<ScopeId, Option<Undelivered>>,
}

impl Unreported {
    pub(super) fn watch(&mut self, cell: Arc<Cell>) {
        self.held.push(cell);
        // A cell that only we hold will never be reported, so a count can take its place.
        if self.held.len() > 2 * self.held_at_last_look {
            for cell in self.held.extract_if(.., |cell| Arc::get_mut(cell).is_some()) {
                cell.tally_unreported(&mut self.tally);
            }
            self.held_at_last_look = self.held.len();
        }
    }

    pub(crate) fn scope_collected(&mut self, scope: ScopeId, failures: Undelivered) {
        failures.add_to(self.scopes.get_or_default(scope));
    }

    pub(crate) fn scope_ended(&mut self, scope: ScopeId, reported: bool) {
        self.scopes
            .remove(&scope)
            .flatten()
            .filter(|_| !reported)
            .into_iter()
            .for_each(|it| it.add_to(&mut self.tally));
    }

    pub(crate) fn total(&mut self) -> Option<Undelivered> {
        std::mem::take(&mut self.scopes)
            .into_values()
            .flatten()
            .for_each(|failures| failures.add_to(&mut self.tally));
        self.held.drain(..).for_each(|cell| cell.tally_unreported(&mut self.tally));
        self.tally.clone()
    }
}
