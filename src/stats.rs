//! Snapshots of what a producer or a consumer has done. Counters only rise; subtract two snapshots for a rate.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::types::{ProducerIdentity, TopicPartition};

/// A producer since it started. Everything is counted per batch, so records cost nothing extra.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProducerStats {
    /// The producer id and the epoch under which it writes, unless it is waiting for new ones.
    pub identity: Option<ProducerIdentity>,
    /// The part of [`buffer_bytes`](crate::ProducerConfig::buffer_bytes) that is in use.
    pub buffered_bytes: usize,
    /// The transactions that committed, each timed from the call to commit.
    pub commits: Latency,
    /// The transactions that did not commit, and never will.
    pub aborts: u64,
    /// Produce requests, by broker id.
    pub brokers: BTreeMap<i32, BrokerStats>,
    /// Every partition that a record was sent to.
    pub partitions: BTreeMap<TopicPartition, WriteStats>,
}

/// A producer's writes to one partition.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WriteStats {
    /// Records that the broker accepted, whether or not their transaction committed.
    pub records: u64,
    /// The size of their batches, after compression.
    pub bytes: u64,
    /// Records that were given up, as not written or as unknown.
    pub failed_records: u64,
    /// Attempts at a batch that were refused or not answered. Most are retried.
    pub failed_attempts: u64,
    /// Batches that are open, waiting or in flight.
    pub queued_batches: usize,
    /// For each accepted batch, the time from its first record to the broker's answer.
    pub latency: Latency,
}

/// A consumer since it started.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConsumerStats {
    /// [`ReadStats::records`] of every partition that was ever assigned.
    pub records: u64,
    /// [`ReadStats::bytes`] of the same.
    pub bytes: u64,
    /// The part of [`buffer_bytes`](crate::ConsumerConfig::buffer_bytes) that holds fetched batches.
    pub buffered_bytes: usize,
    /// Fetch requests, by broker id. Their latency includes the broker's wait for records.
    pub brokers: BTreeMap<i32, BrokerStats>,
    /// The partitions that are assigned now, each since it was assigned.
    pub partitions: BTreeMap<TopicPartition, ReadStats>,
}

/// A consumer's reads from one partition.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadStats {
    /// Records in the batches that were fetched for delivery. After a seek or a pause, some count again.
    pub records: u64,
    /// The size of those batches, as fetched.
    pub bytes: u64,
    /// Batches that wait for `recv`.
    pub queued_batches: usize,
    /// As [`Consumer::lag`](crate::Consumer::lag).
    pub lag: Option<u64>,
    /// The follower that the leader has [named](crate::ConsumerConfig::rack) to read from, if any.
    pub follower: Option<i32>,
}

/// The requests to one broker that carry records.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BrokerStats {
    /// Those that wait for an answer.
    pub in_flight: usize,
    /// Those that ended without one.
    pub unanswered: u64,
    /// Those that were answered.
    pub latency: Latency,
}

/// How often something happened, and how long it took.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Latency {
    /// How often.
    pub count: u64,
    /// The sum of the times.
    pub total: Duration,
    /// The longest time.
    pub max: Duration,
}

impl Latency {
    pub(crate) fn add(&mut self, time: Duration) {
        *self =
            Self { count: self.count + 1, total: self.total.saturating_add(time), max: self.max.max(time) };
    }
}
