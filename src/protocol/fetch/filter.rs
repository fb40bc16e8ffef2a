//! The read_committed filter.
//!
//! A broker returns everything below the last stable offset, aborted records included, with a list of the
//! aborted transactions that overlap it. Dropping those is the client's job. The list also covers
//! transactions that began before the fetch, so the filter carries no state from one reply to the next.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::batch::{Marker, RawBatch};
use crate::error::Error;
use crate::lean::sort_by_key;
use crate::wire::AbortedTransaction;

/// A batch of one partition's reply, and whether its records are for the application.
#[derive(Debug)]
pub(crate) struct Sifted {
    pub(crate) batch: RawBatch,
    pub(crate) deliver: bool,
}

/// Walks the whole batches of a reply. It must not be used after an error.
#[derive(Debug)]
pub(crate) struct Filter {
    log: Bytes,
    /// Aborted transactions that have not begun yet, the earliest last.
    upcoming: Vec<AbortedTransaction>,
    /// Producers that are inside an aborted transaction. The id alone counts: a marker written for a
    /// timeout or a successor has a higher epoch than the records that it ends.
    aborting: BTreeSet<i64>,
}

impl Filter {
    pub(crate) fn new(log: Bytes, mut aborted: Vec<AbortedTransaction>) -> Self {
        // Brokers promise no order.
        sort_by_key(&mut aborted, |transaction| std::cmp::Reverse(transaction.first_offset));
        Self { log, upcoming: aborted, aborting: BTreeSet::new() }
    }

    pub(crate) fn next_batch(&mut self) -> Result<Option<Sifted>, Error> {
        let Some(batch) = RawBatch::split_from(&mut self.log)? else { return Ok(None) };
        while let Some(begun) =
            self.upcoming.pop_if(|transaction| transaction.first_offset <= batch.last_offset())
        {
            self.aborting.insert(begun.producer_id);
        }
        let aborting = batch.producer_id().filter(|producer| self.aborting.contains(producer));
        if let Some(producer) = aborting
            && batch.marker()? == Some(Marker::Abort)
        {
            self.aborting.remove(&producer);
        }
        let aborted = aborting.is_some() && batch.is_transactional();
        Ok(Some(Sifted { deliver: !aborted && !batch.is_control() && batch.record_count() != 0, batch }))
    }
}
