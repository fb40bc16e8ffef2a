//! The states of a transactional producer. Each owns only what is meaningful in it.
//!
//! ```text
//! Initializing ──► Ready ──begin──► Open ──decided and drained──► Ending ──► Ready
//!      ▲                              └──── nothing was sent ───► Ready │
//!      └──────────────────── a new epoch is owed ───────────────────────┘      any ──► Fatal
//!
//! Open ──nothing was accepted──► Ending ──► Ending, in the next epoch ──► Ready      (version 2)
//!
//! Open ──drained──► Prepared ──decided──► Ending ──► Spent ──the next is wanted──► Ready
//!                                                      └──► Ending, again ──► Initializing
//! ```

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use crate::error::{Error, ErrorKind};
use crate::lean::VecMap;
use crate::protocol::offsets::Offsets;
use crate::types::{ProducerIdentity, TopicId, TopicPartition};
use crate::wire::Transactor;

#[derive(Debug)]
pub(super) enum State {
    /// With an identity, only its next epoch is wanted. Without, any predecessor is fenced.
    Initializing(Option<ProducerIdentity>),
    Ready(Transactor),
    Open(Open),
    /// Everything is written, and whoever holds the token decides.
    Prepared(Transactor, Footprint),
    Ending(Ending),
    /// A prepared transaction has ended. With the identity that its end granted, under version 2.
    Spent(Ending, Option<ProducerIdentity>),
    Fatal(Error),
}

#[derive(Debug)]
pub(super) struct Open {
    pub(super) from: Transactor,
    /// Every partition that has had a batch, and whether it may be written.
    pub(super) partitions: BTreeMap<TopicPartition, bool>,
    /// The topics of those partitions, with the id that each had when it was first written.
    pub(super) topics: VecMap<Arc<str>, Option<TopicId>>,
    /// The groups that the coordinator knows to be part of the transaction. Version 1 only.
    pub(super) groups: BTreeSet<Arc<str>>,
    /// Groups for which a copy of an accepted TxnOffsetCommit may still be on its way.
    pub(super) groups_in_doubt: BTreeSet<Arc<str>>,
    pub(super) offsets: VecDeque<QueuedOffsets>,
    pub(super) footprint: Footprint,
    /// Why it cannot commit. The broker would commit whatever got through, so this is ours to enforce.
    pub(super) doom: Option<Error>,
    /// Set once nothing more can be added: when its outcome must be reported at the latest.
    pub(super) report_by: Option<Instant>,
    /// Unless it is doomed, it ends up prepared instead of committed.
    pub(super) two_phase: bool,
}

/// The marks that a transaction has left outside this process.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Footprint {
    pub(super) started: Started,
    /// A request may still arrive late, or a partition's sequence has a hole. Under version 1 the next
    /// transaction must then have a new epoch, or it could inherit either.
    pub(super) taints_epoch: bool,
    /// A write or offsets were accepted, so the transaction was open at our epoch. A successor must then spend the
    /// next epoch on aborting it, and cannot hold that one.
    pub(super) was_open: bool,
}

/// Whether the coordinator has the transaction on its books.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Started {
    #[default]
    No,
    Maybe,
    Yes,
}

/// Group offsets that wait to become part of the transaction.
#[derive(Debug)]
pub(super) struct QueuedOffsets {
    /// Names them in [`Transactions::next_offsets_result`](super::Transactions::next_offsets_result).
    pub(super) token: u64,
    pub(super) offsets: Offsets,
    pub(super) queued_at: Instant,
    /// Whether an attempt went unanswered.
    pub(super) unanswered: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Ending {
    pub(super) purpose: Purpose,
    pub(super) from: Transactor,
    pub(super) footprint: Footprint,
    /// The cause if the transaction is being aborted, or `None` if it is being committed.
    pub(super) abort: Option<Error>,
    /// A commit may have been applied. Only the coordinator's confirmation of an outcome clears this.
    pub(super) in_doubt: bool,
    pub(super) report_by: Instant,
}

/// Why EndTxn is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    OnePhase,
    SecondPhase,
    /// The outcome is known and reported. The answer shows whether the epoch is still ours.
    Confirmation,
    /// The outcome is known and reported. An empty abort trades an epoch that may be shared for the next.
    Renewal,
}

impl Purpose {
    pub(super) fn decides_outcome(self) -> bool {
        matches!(self, Self::OnePhase | Self::SecondPhase)
    }
}

/// A transaction that waits for its second phase.
#[derive(Clone, Debug)]
pub(crate) enum Promise {
    /// The coordinator never heard of it.
    Empty,
    Open(Transactor),
}

/// What is known about how the latest transaction ended.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Committed,
    Aborted(Error),
    /// It will never commit, but the coordinator has not confirmed the abort in time.
    Aborting {
        cause: Error,
        delay: Error,
    },
    /// Not committed, and the producer is finished.
    Failed(Error),
    /// The coordinator has not answered in time. It is still being asked.
    Undecided(Error),
    /// It may be committed, and the producer is finished, so it will never know.
    Unknowable(Error),
}

/// What the producer's handle needs to know.
#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    /// The number of the latest transaction, from 1.
    pub(crate) turn: u64,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) prepared: Option<Promise>,
    pub(crate) ready: bool,
    pub(crate) fatal: Option<Error>,
    pub(crate) identity: Option<ProducerIdentity>,
    pub(crate) last_error: Option<Error>,
    /// A copy of an InitProducerId may still be on its way.
    pub(crate) stray_init: bool,
}

impl Open {
    pub(super) fn new(from: Transactor) -> Self {
        Self {
            from,
            partitions: BTreeMap::new(),
            topics: VecMap::new(),
            groups: BTreeSet::new(),
            groups_in_doubt: BTreeSet::new(),
            offsets: VecDeque::new(),
            footprint: Footprint::default(),
            doom: None,
            report_by: None,
            two_phase: false,
        }
    }

    /// The first cause is the one that is reported.
    pub(super) fn doom(&mut self, cause: &Error) {
        self.doom.get_or_insert_with(|| cause.clone());
    }

    /// Notices a topic that was replaced, even if nothing more is written to the partitions that it lost.
    pub(super) fn watch_topics(&mut self, current_id: impl Fn(&str) -> Option<TopicId>) {
        let replaced = self.topics.iter_mut().find_map(|(name, first)| {
            let current = current_id(name)?;
            (*first.get_or_insert(current) != current).then(|| name.clone())
        });
        if let Some(name) = replaced {
            self.lose_topic(&name);
        }
    }

    /// The abort marker makes the new topic expect sequence 0, which takes a new epoch.
    pub(super) fn lose_topic(&mut self, name: &str) {
        let why = format_args!("topic `{name}` was deleted and created again in the transaction");
        self.doom(&Error::new(ErrorKind::TopicRecreated, why));
        self.footprint.taints_epoch = true;
    }

    pub(super) fn started(&mut self, started: Started) {
        self.footprint.started = self.footprint.started.max(started);
    }
}
