//! What a transaction coordinator says about a transactional id.

use std::time::Duration;

use crate::types::{ProducerIdentity, TopicPartition};

/// The state of a transactional id's latest transaction, under the coordinator's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransactionState {
    /// A producer has taken the id and has not begun a transaction.
    Empty,
    /// Open.
    Ongoing,
    /// Committed, and the markers are being written.
    PrepareCommit,
    /// Aborted, and the markers are being written.
    PrepareAbort,
    /// Committed.
    CompleteCommit,
    /// Aborted.
    CompleteAbort,
    /// Being aborted because it timed out or a newer producer wants the id.
    PrepareEpochFence,
    /// The id has expired and is being removed.
    Dead,
    /// A state that this client does not know. A later release may name it.
    Unknown,
}

impl TransactionState {
    const KNOWN: [Self; 8] = [
        Self::Empty,
        Self::Ongoing,
        Self::PrepareCommit,
        Self::PrepareAbort,
        Self::CompleteCommit,
        Self::CompleteAbort,
        Self::PrepareEpochFence,
        Self::Dead,
    ];

    /// The coordinator's name for it, such as `CompleteCommit`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::PrepareCommit => "PrepareCommit",
            Self::PrepareAbort => "PrepareAbort",
            Self::CompleteCommit => "CompleteCommit",
            Self::CompleteAbort => "CompleteAbort",
            Self::PrepareEpochFence => "PrepareEpochFence",
            Self::Dead => "Dead",
            Self::Unknown => "Unknown",
        }
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::KNOWN.into_iter().find(|state| state.name() == name).unwrap_or(Self::Unknown)
    }

    /// Whether the outcome is decided and its markers are still to be written.
    pub(crate) fn is_ending(self) -> bool {
        matches!(self, Self::PrepareCommit | Self::PrepareAbort | Self::PrepareEpochFence)
    }
}

/// A transactional id as its coordinator knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionDescription {
    pub(crate) state: TransactionState,
    pub(crate) identity: ProducerIdentity,
    pub(crate) timeout: Duration,
    pub(crate) started_at: Option<i64>,
    pub(crate) partitions: Vec<TopicPartition>,
}

impl TransactionDescription {
    /// The state of the latest transaction.
    pub fn state(&self) -> TransactionState {
        self.state
    }

    /// The producer id and the epoch that hold the transactional id.
    pub fn identity(&self) -> ProducerIdentity {
        self.identity
    }

    /// How long a transaction may stay open.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// When the latest transaction began, in milliseconds since the Unix epoch.
    pub fn started_at(&self) -> Option<i64> {
        self.started_at
    }

    /// The partitions that still wait for its marker.
    pub fn partitions(&self) -> &[TopicPartition] {
        &self.partitions
    }
}
