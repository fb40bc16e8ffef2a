//! No failure goes unnoticed: one that no delivery or scope has reported is reported by `close`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::error::{DeliveryError, Undelivered};
use crate::protocol::idempotence::{BatchId, Resolved};

/// The failed parts of one batch. They are apart from its cell, so that watching them keeps no record in memory.
#[derive(Debug)]
pub(crate) struct Failures {
    parts: Vec<(Range<u32>, DeliveryError)>,
    /// The records that someone has been told about: those not written, then those unknown.
    reported: [AtomicU32; 2],
}

impl Failures {
    pub(super) fn among(parts: &[Resolved]) -> Option<Arc<Self>> {
        let failed = |part: &Resolved| Some((part.records.clone(), part.result.clone().err()?));
        let parts: Vec<_> = parts.iter().filter_map(failed).collect();
        (!parts.is_empty()).then(|| Arc::new(Self { parts, reported: Default::default() }))
    }

    pub(crate) fn count_reported(&self, failure: &DeliveryError, records: u32) {
        self.reported(failure).fetch_add(records, Ordering::Relaxed);
    }

    /// Adds the failures among `records` to `tally`. They now count as reported.
    pub(crate) fn report_range(&self, records: &Range<u32>, tally: &mut Option<Undelivered>) {
        for (failed, failure) in &self.parts {
            let count = failed.end.min(records.end).saturating_sub(failed.start.max(records.start));
            self.count_reported(failure, count);
            Undelivered::add(tally, failure, count.into());
        }
    }

    fn reported(&self, failure: &DeliveryError) -> &AtomicU32 {
        &self.reported[usize::from(matches!(failure, DeliveryError::Unknown(_)))]
    }

    fn tally_unreported(&self, tally: &mut Option<Undelivered>) {
        for (failed, failure) in &self.parts {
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
    held: Vec<Arc<Failures>>,
    /// How many were held after they were last looked through.
    held_at_last_look: usize,
    tally: Option<Undelivered>,
    /// What unfinished scopes have collected, each under the batch and record of its first failure.
    scopes: BTreeMap<ScopeId, Option<Undelivered>>,
}

impl Unreported {
    pub(super) fn watch(&mut self, failures: Arc<Failures>) {
        self.held.push(failures);
        // Failures that only we hold will never be reported, so a count can take its place.
        if self.held.len() > 2 * self.held_at_last_look {
            for failures in self.held.extract_if(.., |failures| Arc::get_mut(failures).is_some()) {
                failures.tally_unreported(&mut self.tally);
            }
            self.held_at_last_look = self.held.len();
        }
    }

    pub(crate) fn scope_collected(&mut self, scope: ScopeId, failures: Undelivered) {
        failures.add_to(self.scopes.entry(scope).or_default());
    }

    pub(crate) fn scope_ended(&mut self, scope: ScopeId, reported: bool) {
        self.scopes
            .remove(&scope)
            .flatten()
            .filter(|_| !reported)
            .into_iter()
            .for_each(|it| it.add_to(&mut self.tally));
    }

    pub(crate) fn take(&mut self) -> Option<Undelivered> {
        std::mem::take(&mut self.scopes)
            .into_values()
            .flatten()
            .for_each(|failures| failures.add_to(&mut self.tally));
        self.held.drain(..).for_each(|failures| failures.tally_unreported(&mut self.tally));
        self.tally.take()
    }
}
