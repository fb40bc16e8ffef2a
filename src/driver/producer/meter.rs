//! Keeps a producer's [`ProducerStats`]. Each thing is counted before a caller can learn of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::gate::Message;
use super::{Shared, Turn};
use crate::driver::{lock, now};
use crate::error::ErrorCode;
use crate::protocol::idempotence::{BatchId, Resolved};
use crate::protocol::transaction::{Outcome, Status};
use crate::stats::{ProducerStats, WriteStats};
use crate::types::TopicPartition;
use crate::wire::Exchange;

pub(super) struct Meter {
    shared: Arc<Shared>,
    /// With when each got its first record.
    batches: BTreeMap<BatchId, (TopicPartition, Instant)>,
    ending_since: Option<Instant>,
    /// The latest transaction whose end was counted.
    counted: Turn,
}

impl Meter {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, batches: BTreeMap::new(), ending_since: None, counted: 0 }
    }

    pub(super) fn message(&mut self, now: Instant, message: &Message) {
        match message {
            Message::Opened { slot, cell, at } => {
                self.batches.insert(cell.batch, (slot.partition.clone(), *at));
                self.count(&slot.partition, |stats| stats.queued_batches += 1);
            }
            Message::End { .. } => self.ending_since = Some(now),
            _ => {}
        }
    }

    pub(super) fn reply(&self, exchange: &Exchange) {
        let Exchange::Produce(asked, result) = exchange else { return };
        for (index, batch) in asked.batches.iter().enumerate() {
            self.count(&batch.partition, |stats| match result.as_ref().map(|answers| answers[index].error) {
                Ok(ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER) => {
                    stats.bytes += (batch.header.len() + batch.body.len()) as u64;
                }
                _ => stats.failed_attempts += 1,
            });
        }
    }

    /// `unresolved` is how many of the batch's records had no result before `part`.
    pub(super) fn resolved(&mut self, part: &Resolved, unresolved: usize) {
        let Some((partition, opened)) = self.batches.get(&part.batch) else { return };
        let (records, is_last) = (part.records.len() as u64, part.records.len() >= unresolved);
        self.count(partition, |stats| {
            stats.queued_batches -= usize::from(is_last);
            if part.result.is_ok() {
                stats.records += records;
                stats.latency.add(now() - *opened);
            } else {
                stats.failed_records += records;
            }
        });
        if is_last {
            self.batches.remove(&part.batch);
        }
    }

    pub(super) fn status(&mut self, status: Option<&Status>) {
        let Some(Status { turn, outcome: Some(outcome), .. }) = status.filter(|it| it.turn > self.counted)
        else {
            return;
        };
        let mut stats = lock(&self.shared.stats);
        match outcome {
            Outcome::Committed => {
                stats.commits.add(self.ending_since.map(|it| now() - it).unwrap_or_default())
            }
            Outcome::Aborted(_) | Outcome::Aborting { .. } | Outcome::Failed(_) => stats.aborts += 1,
            _ => return,
        }
        (self.counted, self.ending_since) = (*turn, None);
    }

    fn count(&self, partition: &TopicPartition, change: impl FnOnce(&mut WriteStats)) {
        change(lock(&self.shared.stats).partitions.entry(partition.clone()).or_default());
    }
}

impl Shared {
    pub(crate) fn stats(&self) -> ProducerStats {
        let counted = lock(&self.stats).clone();
        let identity = self.status().identity;
        ProducerStats {
            identity,
            buffered_bytes: self.pool.in_use(),
            brokers: self.traffic.snapshot(),
            ..counted
        }
    }
}
