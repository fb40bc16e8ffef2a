use std::time::Duration;

use crate::status::{TransactionDescription, TransactionState};
use crate::types::{ProducerIdentity, TopicPartition};

/// Which transactional ids to list. An id must pass every condition that is set.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TransactionFilter {
    pub(crate) states: Vec<TransactionState>,
    pub(crate) producer_ids: Vec<i64>,
    pub(crate) older_than: Option<Duration>,
}

impl TransactionFilter {
    /// Every id that a coordinator remembers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Those in this state, or in any other that is named.
    pub fn state(mut self, state: TransactionState) -> Self {
        self.states.push(state);
        self
    }

    /// The one with this producer id, and those with any other that is named.
    pub fn producer_id(mut self, producer_id: i64) -> Self {
        self.producer_ids.push(producer_id);
        self
    }

    /// Those whose latest transaction began longer ago than this, whether or not it has ended. It needs
    /// Kafka 3.8.
    pub fn older_than(self, age: Duration) -> Self {
        Self { older_than: Some(age), ..self }
    }
}

/// One line of the list of transactional ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionListing {
    pub(crate) transactional_id: String,
    pub(crate) producer_id: i64,
    pub(crate) state: TransactionState,
}

impl TransactionListing {
    /// The id.
    pub fn transactional_id(&self) -> &str {
        &self.transactional_id
    }

    /// The producer id that holds it, which is what a partition's log shows.
    pub fn producer_id(&self) -> i64 {
        self.producer_id
    }

    /// The state of its latest transaction.
    pub fn state(&self) -> TransactionState {
        self.state
    }
}

/// What a partition remembers of one idempotent or transactional producer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProducerDescription {
    pub(crate) identity: ProducerIdentity,
    pub(crate) last_sequence: Option<i32>,
    pub(crate) last_timestamp: Option<i64>,
    pub(crate) open_since: Option<i64>,
    /// Of its latest marker, or -1.
    pub(crate) coordinator_epoch: i32,
}

impl ProducerDescription {
    /// The producer id, and the newest epoch that the partition has seen.
    pub fn identity(&self) -> ProducerIdentity {
        self.identity
    }

    /// The sequence of its last record under that epoch.
    pub fn last_sequence(&self) -> Option<i32> {
        self.last_sequence
    }

    /// The timestamp of its last batch or marker, in milliseconds since the Unix epoch. A record's
    /// timestamp is whatever its producer says.
    pub fn last_timestamp(&self) -> Option<i64> {
        self.last_timestamp
    }

    /// The first offset of the transaction that it has open in the partition.
    pub fn transaction_start_offset(&self) -> Option<i64> {
        self.open_since
    }
}

/// A transaction that is open in a partition, and that no coordinator will end there (KIP-664).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HangingTransaction {
    pub(crate) partition: TopicPartition,
    pub(crate) start_offset: i64,
    pub(crate) producer: ProducerDescription,
    pub(crate) owner: Option<(String, TransactionDescription)>,
}

impl HangingTransaction {
    /// The partition whose readers it holds back.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Its first offset, which no read_committed reader can pass.
    pub fn start_offset(&self) -> i64 {
        self.start_offset
    }

    /// Its producer, as the partition knows it.
    pub fn producer(&self) -> &ProducerDescription {
        &self.producer
    }

    /// The transactional id that has its producer id, and what the coordinator says of that. `None` if no
    /// coordinator remembers the producer id.
    pub fn owner(&self) -> Option<(&str, &TransactionDescription)> {
        self.owner.as_ref().map(|(id, description)| (id.as_str(), description))
    }
}
