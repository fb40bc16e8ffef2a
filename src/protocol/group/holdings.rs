//! The partitions that a member owns, and how much of that the application has been told.
//!
//! ```text
//! Granted ──► Ready ──► Reading ──► Recalled ──► Revoking ──► Released
//!      offset found   told      group wants   told     guard dropped
//!                               it back
//! ```
//!
//! The application gets the difference between what it was told and what is true, so no queue of events can
//! grow or go stale.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::error::{Error, ErrorKind};
use crate::lean::Inserted;
use crate::types::{CommittedOffset, TopicId, TopicPartition};
use crate::wire::ByTopicId;

/// One unbroken spell of owning one partition. If the partition comes back it has another lease, since it may
/// have had another owner in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lease(u64);

pub(crate) type Leases = BTreeMap<TopicPartition, Lease>;

/// What the application must hear next.
#[derive(Debug)]
pub(crate) enum Change {
    /// It dropped their guard, so this is only for tidying up.
    Released(Vec<TopicPartition>),
    Lost(Vec<TopicPartition>),
    Revoking(Leases),
    Assigned(BTreeMap<TopicPartition, Option<CommittedOffset>>),
}

#[derive(Debug)]
enum Stage {
    Granted,
    Ready(Option<CommittedOffset>),
    Reading,
    Recalled,
    Revoking,
    /// It stays ours until the commits that were queued for it have been answered.
    Released,
}

#[derive(Debug)]
struct Holding {
    lease: Lease,
    topic_id: Option<TopicId>,
    stage: Stage,
}

impl Holding {
    fn is_with_application(&self) -> bool {
        matches!(self.stage, Stage::Reading | Stage::Recalled | Stage::Revoking)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Holdings {
    held: BTreeMap<TopicPartition, Holding>,
    /// Gone, and the application does not know yet.
    lost: Leases,
    released: BTreeSet<TopicPartition>,
    leases_made: u64,
    /// Since when some partition has been on its way out.
    draining_since: Option<Instant>,
    has_news: bool,
}

impl Holdings {
    pub(super) fn grant(&mut self, partition: TopicPartition, topic_id: Option<TopicId>) {
        if !self.held.contains_key(&partition) {
            tracing::info!(%partition, "the group assigns a partition");
        }
        self.leases_made += 1;
        let lease = Lease(self.leases_made);
        self.held.entry(partition).or_insert(Holding { lease, topic_id, stage: Stage::Granted });
    }

    /// Asks for the partitions back that `stays` refuses. Those that the application never saw go at once.
    pub(super) fn recall(&mut self, now: Instant, stays: impl Fn(&TopicPartition, Option<TopicId>) -> bool) {
        self.held.retain(|partition, holding| match holding.stage {
            Stage::Granted | Stage::Ready(_) => stays(partition, holding.topic_id),
            Stage::Reading if !stays(partition, holding.topic_id) => {
                tracing::info!(%partition, "the group wants a partition back");
                holding.stage = Stage::Recalled;
                self.draining_since.get_or_insert(now);
                self.has_news = true;
                true
            }
            _ => true,
        });
    }

    /// Returns the partitions that had not been lost meanwhile.
    pub(crate) fn release(&mut self, leases: &Leases) -> Vec<TopicPartition> {
        let mut released = Vec::new();
        for (partition, &lease) in leases {
            if let Some(holding) = self.held.get_mut(partition).filter(|holding| holding.lease == lease) {
                holding.stage = Stage::Released;
                released.push(partition.clone());
            }
        }
        self.released.extend(released.iter().cloned());
        self.has_news = true;
        released
    }

    pub(super) fn drop_released(&mut self, is_being_committed: impl Fn(&TopicPartition) -> bool) {
        if self.draining_since.is_some() {
            self.held.retain(|partition, it| {
                !matches!(it.stage, Stage::Released) || is_being_committed(partition)
            });
            self.check_drained();
        }
    }

    pub(super) fn lose_all(&mut self) {
        self.lose(|_, _| true);
    }

    pub(super) fn lose(&mut self, is_gone: impl Fn(&TopicPartition, Option<TopicId>) -> bool) {
        self.held.retain(|partition, holding| {
            let is_gone = is_gone(partition, holding.topic_id);
            if is_gone && holding.is_with_application() {
                tracing::info!(%partition, "a partition is lost");
                self.lost.insert(partition.clone(), holding.lease);
                self.has_news = true;
            }
            !is_gone
        });
        self.check_drained();
    }

    fn check_drained(&mut self) {
        let is_leaving =
            |it: &Holding| matches!(it.stage, Stage::Recalled | Stage::Revoking | Stage::Released);
        self.draining_since.take_if(|_| !self.held.values().any(is_leaving));
    }

    pub(super) fn draining_since(&self) -> Option<Instant> {
        self.draining_since
    }

    /// Whether the application has been told all there is, and nothing is on its way in or out.
    pub(super) fn is_settled(&self) -> bool {
        self.lost.is_empty() && self.held.values().all(|holding| matches!(holding.stage, Stage::Reading))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.held.keys()
    }

    pub(super) fn by_topic_id(&self) -> ByTopicId {
        let mut topics = ByTopicId::new();
        for (partition, holding) in &self.held {
            if let Some(id) = holding.topic_id {
                topics.get_or_default(id).insert(partition.partition);
            }
        }
        topics
    }

    /// The partitions whose committed offset is still to be looked up.
    pub(super) fn granted(&self) -> Leases {
        let granted = self.held.iter().filter(|(_, holding)| matches!(holding.stage, Stage::Granted));
        granted.map(|(partition, holding)| (partition.clone(), holding.lease)).inserted()
    }

    pub(super) fn found(
        &mut self,
        partition: &TopicPartition,
        lease: Lease,
        offset: Option<CommittedOffset>,
    ) {
        if let Some(holding) = self.held.get_mut(partition).filter(|holding| holding.lease == lease) {
            holding.stage = Stage::Ready(offset);
            self.has_news = true;
        }
    }

    /// What the application believes that it owns.
    pub(crate) fn believed(&self) -> Leases {
        let held = self.held.iter().filter(|(_, holding)| holding.is_with_application());
        held.map(|(partition, holding)| (partition.clone(), holding.lease))
            .chain(self.lost.clone())
            .inserted()
    }

    pub(crate) fn is_revoking(&self, partition: &TopicPartition) -> bool {
        self.held.get(partition).is_some_and(|it| matches!(it.stage, Stage::Revoking | Stage::Released))
    }

    /// Fails unless the application still has each partition under its lease.
    pub(super) fn ensure_owned(&self, leases: &Leases) -> Result<(), Error> {
        self.ensure(leases, Holding::is_with_application)
    }

    /// As [`Self::ensure_owned`], for a commit that was queued before the partitions were released.
    pub(super) fn ensure_held(&self, leases: &Leases) -> Result<(), Error> {
        self.ensure(leases, |_| true)
    }

    fn ensure(&self, leases: &Leases, counts: impl Fn(&Holding) -> bool) -> Result<(), Error> {
        let is_ours =
            |partition, lease| self.held.get(partition).is_some_and(|it| it.lease == lease && counts(it));
        match leases.iter().find(|(partition, lease)| !is_ours(*partition, **lease)) {
            Some((partition, _)) => Err(not_owned(partition)),
            None => Ok(()),
        }
    }

    pub(crate) fn has_news(&self) -> bool {
        self.has_news
    }

    /// Departures come first, since a partition may have left and come back.
    pub(crate) fn next_change(&mut self) -> Option<Change> {
        if !self.has_news {
            return None;
        }
        if !self.released.is_empty() {
            return Some(Change::Released(std::mem::take(&mut self.released).into_iter().collect()));
        }
        if !self.lost.is_empty() {
            return Some(Change::Lost(std::mem::take(&mut self.lost).into_keys().collect()));
        }
        let mut recalled = Leases::new();
        for (partition, holding) in self.held.iter_mut().filter(|(_, it)| matches!(it.stage, Stage::Recalled))
        {
            holding.stage = Stage::Revoking;
            recalled.insert(partition.clone(), holding.lease);
        }
        if !recalled.is_empty() {
            return Some(Change::Revoking(recalled));
        }
        let mut ready = BTreeMap::new();
        for (partition, holding) in &mut self.held {
            if let Stage::Ready(offset) = &mut holding.stage {
                ready.insert(partition.clone(), offset.take());
                holding.stage = Stage::Reading;
            }
        }
        self.has_news = false;
        (!ready.is_empty()).then_some(Change::Assigned(ready))
    }
}

pub(crate) fn not_owned(partition: &TopicPartition) -> Error {
    Error::new(ErrorKind::Rebalanced, format_args!("{partition} is no longer assigned to this member"))
}
