use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{AsTopic, Producer};
use crate::driver::producer::{Appended, Cell, ScopeId};
use crate::error::{DeliveryError, Error, Undelivered};
use crate::protocol::idempotence::BatchId;
use crate::record::Record;

/// Sends through a shared [`Producer`], and reports on exactly its own records, without a future for each.
///
/// If it is never finished, its records are still delivered, and their failures go to
/// [`Producer::close`].
#[derive(Debug)]
#[must_use = "a scope reports failures only through `finish`"]
pub struct Scope {
    producer: Producer,
    /// Our runs of records in each unresolved batch.
    batches: BTreeMap<BatchId, (Arc<Cell>, Vec<Range<u32>>)>,
    failures: Option<Undelivered>,
    /// Names the copy of `failures` that `close` would report.
    id: Option<ScopeId>,
    refusals: Option<Undelivered>,
}

impl Scope {
    pub(super) fn new(producer: Producer) -> Self {
        Self { producer, batches: BTreeMap::new(), failures: None, id: None, refusals: None }
    }

    /// As [`Producer::send`]. An error here is also counted by [`finish`](Self::finish).
    pub async fn send(&mut self, topic: &(impl AsTopic + ?Sized), record: Record<'_>) -> Result<(), Error> {
        let sent = self.producer.shared().send(0, topic.destination().0, record).await;
        let Appended { batch, place, .. } = sent.inspect_err(|error| self.count_refused(error, 1))?;
        let index = place.index();
        let (_, runs) =
            self.batches.entry(batch.cell.batch).or_insert_with(|| (batch.cell.clone(), Vec::new()));
        match runs.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => runs.push(index..index + 1),
        }
        self.collect_resolved();
        Ok(())
    }

    pub(crate) fn count_refused(&mut self, cause: &Error, records: u64) {
        Undelivered::add(&mut self.refusals, &DeliveryError::NotWritten(cause.clone()), records);
    }

    /// Sends without lingering, and waits for this scope's records only.
    pub async fn finish(mut self) -> Result<(), Undelivered> {
        self.producer.shared().gate.hurry();
        while let Some((cell, _)) = self.batches.values().next() {
            cell.resolved().await;
            self.collect_resolved();
        }
        self.end(true);
        if let Some(refusals) = self.refusals.take() {
            refusals.add_to(&mut self.failures);
        }
        self.failures.take().map_or(Ok(()), Err)
    }

    fn collect_resolved(&mut self) {
        while let Some(oldest) = self.batches.first_entry().filter(|oldest| oldest.get().0.is_resolved()) {
            let (cell, runs) = oldest.remove();
            let mut found = None;
            runs.iter().for_each(|run| cell.report_range(run, &mut found));
            if let Some(found) = found {
                let id = *self.id.get_or_insert((cell.batch, runs[0].start));
                self.producer.shared().unreported().scope_collected(id, found.clone());
                found.add_to(&mut self.failures);
            }
        }
    }

    fn end(&mut self, reported: bool) {
        if let Some(id) = self.id.take() {
            self.producer.shared().unreported().scope_ended(id, reported);
        }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.end(false);
    }
}
