//! Where a consumer must go back to when a transaction that carried its offsets does not commit.
//!
//! An abort does not move a consumer. One that read on would commit offsets past the aborted input next
//! time, and so lose it without any error. The opposite mistake is to commit output whose input has moved
//! to another member, which then processes it again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::lock;
use crate::error::{Error, ErrorKind};
use crate::lean::{Inserted, VecMap};
use crate::types::{Position, TopicPartition};

type Positions = BTreeMap<TopicPartition, Position>;

/// Shared by a consumer and the producers that commit its offsets.
#[derive(Clone, Debug, Default)]
pub(crate) struct RewindPoints(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    inner: Mutex<Inner>,
    claim_ended: Notify,
}

#[derive(Debug, Default)]
struct Inner {
    /// For each partition that has handed out records.
    partitions: BTreeMap<TopicPartition, Checkpoint>,
    /// Partitions whose records since the checkpoint are in no transaction that can still commit.
    stale: BTreeSet<TopicPartition>,
    /// A partition that the group took away while some of its records were not committed.
    orphan: Option<TopicPartition>,
    /// A group for which a commit's outcome was never learnt, so that only the broker knows.
    in_doubt: Option<Arc<str>>,
    claims: VecMap<u64, Positions>,
    claims_made: u64,
}

#[derive(Debug)]
struct Checkpoint {
    /// The last committed position, or else the first.
    position: Position,
    /// Where the latest batch that was handed out began.
    latest_batch: i64,
}

impl RewindPoints {
    pub(crate) fn is_stale(&self) -> bool {
        !lock(&self.0.inner).stale.is_empty()
    }

    pub(crate) fn ensure_current(&self) -> Result<(), Error> {
        lock(&self.0.inner).stale.first().map_or(Ok(()), |partition| {
            let why =
                format_args!("a transaction with the offsets of {partition} did not commit: call `rewind`");
            Err(Error::new(ErrorKind::InvalidState, why))
        })
    }

    /// Fails unless the consumer's offsets cover all that it handed out since its last checkpoint.
    pub(crate) fn ensure_whole(&self) -> Result<(), Error> {
        lock(&self.0.inner).orphan.as_ref().map_or(Ok(()), |partition| {
            let why = format_args!("{partition} left this member with records uncommitted: call `rewind`");
            Err(Error::new(ErrorKind::Rebalanced, why))
        })
    }

    pub(crate) fn handed_out(&self, partition: &TopicPartition, from: Position) {
        let first = Checkpoint { position: from, latest_batch: from.offset };
        lock(&self.0.inner).partitions.entry(partition.clone()).or_insert(first).latest_batch = from.offset;
    }

    /// The partition was moved or removed, so no earlier transaction has a say in where it is.
    pub(crate) fn forget(&self, partition: &TopicPartition) {
        let mut inner = lock(&self.0.inner);
        inner.partitions.remove(partition);
        inner.stale.remove(partition);
        for positions in inner.claims.values_mut() {
            positions.remove(partition);
        }
    }

    /// The group has taken the partition away.
    #[cfg(feature = "groups")]
    pub(crate) fn taken_away(&self, partition: &TopicPartition) {
        let mut inner = lock(&self.0.inner);
        if inner.partitions.get(partition).is_some_and(|it| it.position.offset <= it.latest_batch) {
            inner.orphan = Some(partition.clone());
        }
    }

    /// Waits until no commit that may still succeed holds offsets.
    pub(crate) async fn settled(&self) {
        loop {
            let claim_ended = self.0.claim_ended.notified();
            if lock(&self.0.inner).claims.is_empty() {
                return;
            }
            claim_ended.await;
        }
    }

    /// The positions to go back to, and the group whose committed offsets may be ahead of them.
    pub(crate) fn targets(&self) -> (Positions, Option<Arc<str>>) {
        let inner = lock(&self.0.inner);
        let positions = inner.partitions.iter().map(|(partition, it)| (partition.clone(), it.position));
        (positions.inserted(), inner.in_doubt.clone())
    }

    pub(crate) fn rewound(&self) {
        let mut inner = lock(&self.0.inner);
        let claims = std::mem::take(&mut inner.claims);
        *inner = Inner { claims, claims_made: inner.claims_made, ..Inner::default() };
    }
}

/// What fails with a commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stake {
    /// The output, so the input must be read again.
    Transaction,
    /// Only the offsets, which the next commit makes up for.
    #[cfg(feature = "groups")]
    Offsets,
}

/// A consumer's offsets on their way to being committed. Unless it is told otherwise, dropping it means that
/// they were not, so no path to an abort can forget the consumer.
#[derive(Debug)]
pub(crate) struct Claim {
    rewind_points: RewindPoints,
    number: u64,
    group: Arc<str>,
    stake: Stake,
    committed: bool,
}

impl Claim {
    pub(crate) fn new(
        rewind_points: RewindPoints,
        group: Arc<str>,
        positions: Positions,
        stake: Stake,
    ) -> Self {
        let mut inner = lock(&rewind_points.0.inner);
        inner.claims_made += 1;
        let number = inner.claims_made;
        inner.claims.insert(number, positions);
        drop(inner);
        Self { rewind_points, number, group, stake, committed: false }
    }

    pub(crate) fn committed(mut self) {
        self.committed = true;
    }

    pub(crate) fn never_known(self) {
        lock(&self.rewind_points.0.inner).in_doubt = Some(self.group.clone());
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Inner { partitions, stale, claims, .. } = &mut *lock(&self.rewind_points.0.inner);
        self.rewind_points.0.claim_ended.notify_waiters();
        for (partition, position) in claims.remove(&self.number).unwrap_or_default() {
            if self.committed {
                // The same work, done again from memory, needs no rewind either.
                stale.remove(&partition);
                partitions.entry(partition).and_modify(|checkpoint| checkpoint.position = position);
            } else if self.stake == Stake::Transaction {
                stale.insert(partition);
            }
        }
    }
}
