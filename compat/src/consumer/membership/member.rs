//! One membership, retold as librdkafka's rebalance callbacks.
//!
//! [`kafka_txn`] announces a share in pieces and an empty one not at all, whereas a program expects one callback per
//! rebalance. And it takes partitions away one by one, whereas an eager program gives up all or none.

use std::collections::BTreeSet;
use std::time::Instant;

use kafka_txn::{GroupConsumer, GroupEvent, Revocation, TopicPartition};

pub(super) struct Member {
    pub(super) consumer: GroupConsumer,
    /// What the program has been given, if it has been given anything since it last gave up all.
    pub(super) announced: Option<BTreeSet<TopicPartition>>,
    /// Held, and not yet given to the program.
    gained: BTreeSet<TopicPartition>,
    /// The member id and the generation of the last announcement.
    pub(super) announced_in: Option<kafka_txn::Membership>,
    /// No further event is taken while there is one, so the program's commits count under the old assignment.
    pub(super) departure: Option<Departure>,
    pub(super) is_quitting: bool,
    pub(super) polled_at: Instant,
    is_eager: bool,
    is_classic: bool,
}

pub(super) struct Departure {
    pub(super) partitions: BTreeSet<TopicPartition>,
    pub(super) is_lost: bool,
    pub(super) is_told: bool,
    _held: Option<Revocation>,
}

pub(in crate::consumer) enum Change {
    Assign(BTreeSet<TopicPartition>),
    Revoke(BTreeSet<TopicPartition>),
}

impl Member {
    pub(super) fn new(consumer: GroupConsumer, is_eager: bool, is_classic: bool) -> Self {
        let (announced, gained, announced_in, departure, is_quitting) = Default::default();
        let polled_at = Instant::now();
        Self {
            consumer,
            announced,
            gained,
            announced_in,
            departure,
            is_quitting,
            polled_at,
            is_eager,
            is_classic,
        }
    }

    pub(super) fn take(&mut self, event: GroupEvent) {
        match event {
            GroupEvent::Assigned(partitions) => self.gained.extend(partitions.into_keys()),
            GroupEvent::Revoking(held) => self.depart(held.partitions().cloned().collect(), Some(held)),
            GroupEvent::Lost(partitions) => self.depart(partitions.into_iter().collect(), None),
            _ => {}
        }
    }

    /// `held` keeps the partitions this member's. Without it they are lost.
    fn depart(&mut self, leaving: BTreeSet<TopicPartition>, held: Option<Revocation>) {
        self.gained.retain(|key| !leaving.contains(key));
        let Some(announced) = self.announced.as_ref().filter(|it| !it.is_disjoint(&leaving)) else { return };
        let partitions = if self.is_eager { announced.clone() } else { announced & &leaving };
        self.gained.extend(partitions.difference(&leaving).cloned());
        self.departure = Some(Departure { partitions, is_lost: held.is_none(), is_told: false, _held: held });
    }

    /// Takes everything from the program, though the group has not asked for it.
    pub(super) fn give_up_all(&mut self) {
        let announced = self.announced.clone().filter(|it| self.is_eager || !it.is_empty());
        if let Some(partitions) = announced.filter(|_| self.departure.is_none()) {
            let is_lost = self.consumer.membership().is_none();
            self.departure = Some(Departure { partitions, is_lost, is_told: false, _held: None });
        }
    }

    fn has_share_to_announce(&self) -> bool {
        // A member's epoch under KIP-848 also rises when nothing changes for it.
        let is_new = |now: &kafka_txn::Membership| {
            self.announced_in.as_ref().is_none_or(|it| self.is_classic && it != now)
        };
        !self.is_quitting
            && self.consumer.is_stable()
            && (!self.gained.is_empty() || self.consumer.membership().is_some_and(|now| is_new(&now)))
    }

    pub(super) fn has_change(&self) -> bool {
        self.departure.as_ref().map_or_else(|| self.has_share_to_announce(), |it| !it.is_told)
    }

    pub(super) fn next_change(&mut self) -> Option<Change> {
        if self.departure.is_none() && self.has_share_to_announce() {
            match &self.announced {
                Some(announced) if self.is_eager => {
                    self.gained.extend(announced.iter().cloned());
                    self.give_up_all();
                }
                _ => {
                    self.announced_in = self.consumer.membership();
                    self.announced.get_or_insert_default().extend(self.gained.iter().cloned());
                    return Some(Change::Assign(std::mem::take(&mut self.gained)));
                }
            }
        }
        let departure = self.departure.as_mut().filter(|it| !it.is_told)?;
        departure.is_told = true;
        Some(Change::Revoke(departure.partitions.clone()))
    }

    /// The program has answered the revocation, so the group may have the partitions.
    pub(super) fn release(&mut self) {
        let Some(departure) = self.departure.take_if(|it| it.is_told) else { return };
        self.announced =
            self.announced.take().filter(|_| !self.is_eager).map(|it| &it - &departure.partitions);
    }
}
