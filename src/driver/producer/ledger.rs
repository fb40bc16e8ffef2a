//! The batches whose fate is not yet known, and the cells that wait for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cell::Cell;
use super::slot::OpenBatch;
use crate::error::{DeliveryError, Error};
use crate::protocol::idempotence::{BatchId, Resolved};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    entries: BTreeMap<BatchId, Entry>,
    next: BatchId,
}

#[derive(Debug)]
struct Entry {
    cell: Arc<Cell>,
    /// Known once the batch is sealed.
    records: u32,
    parts: Vec<Resolved>,
}

impl Ledger {
    pub(super) fn opened(&mut self, cell: Arc<Cell>) {
        self.next = BatchId(cell.batch.0 + 1);
        self.entries.insert(cell.batch, Entry { cell, records: 0, parts: Vec::new() });
    }

    pub(super) fn sealed(&mut self, batch: &OpenBatch) {
        if let Some(entry) = self.entries.get_mut(&batch.id()) {
            entry.records = batch.builder.count();
        }
    }

    pub(super) fn sent(&self, batch: BatchId) {
        if let Some(entry) = self.entries.get(&batch) {
            entry.cell.was_sent.store(true, Ordering::Release);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Every batch with a lower id is resolved.
    pub(super) fn resolved_below(&self) -> BatchId {
        self.entries.first_key_value().map_or(self.next, |(&oldest, _)| oldest)
    }

    /// How many of a sealed batch's records have no result yet.
    pub(super) fn unresolved(&self, batch: BatchId) -> usize {
        self.entries.get(&batch).map_or(0, |entry| {
            (entry.records as usize).saturating_sub(entry.parts.iter().map(|part| part.records.len()).sum())
        })
    }

    /// Returns the cell if this completes it with a failure in it.
    pub(super) fn resolve(&mut self, part: Resolved) -> Option<Arc<Cell>> {
        let batch = part.batch;
        let entry = self.entries.get_mut(&batch)?;
        entry.parts.reserve_exact(1);
        entry.parts.push(part);
        if entry.parts.iter().map(|part| part.records.len()).sum::<usize>() < entry.records as usize {
            return None;
        }
        let Entry { cell, parts, .. } = self.entries.remove(&batch)?;
        let failed = parts.iter().any(|part| part.result.is_err());
        cell.resolve(parts);
        failed.then_some(cell)
    }

    /// Resolves everything as unknown, which is never untrue. All batches must be sealed.
    pub(super) fn give_up(&mut self, cause: &Error) -> impl Iterator<Item = Arc<Cell>> {
        std::mem::take(&mut self.entries).into_iter().map(|(batch, Entry { cell, records, .. })| {
            cell.resolve(vec![Resolved {
                batch,
                records: 0..records,
                result: Err(DeliveryError::Unknown(cause.clone())),
            }]);
            cell
        })
    }
}
