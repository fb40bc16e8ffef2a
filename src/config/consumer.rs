use std::sync::Arc;
use std::time::Duration;

use super::{GIB, MIB, TIMEOUT, check};
use crate::error::Error;
use crate::types::{Isolation, validate_id};

/// Settings of a [`Consumer`](crate::Consumer).
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerConfig {
    pub(crate) isolation: Isolation,
    pub(crate) out_of_range: OutOfRange,
    pub(crate) fetch_max_wait: Duration,
    pub(crate) fetch_min_bytes: usize,
    pub(crate) fetch_max_bytes: usize,
    pub(crate) partition_max_bytes: usize,
    pub(crate) buffer_bytes: usize,
    pub(crate) max_batch_bytes: usize,
    pub(crate) rack: Option<Arc<str>>,
    /// Set by a property that no consumer here can honour.
    pub(crate) refusal: Option<Error>,
}

/// What a consumer does when its position is no longer in the log: retention removed it, the log was
/// truncated, or the topic was created anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutOfRange {
    /// `recv` reports it, again and again, until the partition is sought or unassigned.
    #[default]
    Fail,
    /// Go on from the first record. After a truncation, go on from where the log was cut.
    Beginning,
    /// Go on from the end. After a truncation, go on from where the log was cut.
    End,
}

impl Default for ConsumerConfig {
    fn default() -> Self {
        Self {
            isolation: Isolation::default(),
            out_of_range: OutOfRange::default(),
            fetch_max_wait: Duration::from_millis(500),
            fetch_min_bytes: 1,
            fetch_max_bytes: 16 * MIB,
            partition_max_bytes: MIB,
            buffer_bytes: 64 * MIB,
            max_batch_bytes: 64 * MIB,
            rack: None,
            refusal: None,
        }
    }
}

impl ConsumerConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which records are delivered. Default: read_committed.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// What to do when a position is no longer in the log. Default: fail.
    pub fn out_of_range(self, out_of_range: OutOfRange) -> Self {
        Self { out_of_range, ..self }
    }

    /// How long a broker may hold a fetch that has too little to return. Default: 500 ms.
    pub fn fetch_max_wait(self, fetch_max_wait: Duration) -> Self {
        Self { fetch_max_wait, ..self }
    }

    /// How much a broker collects before it answers a fetch early. Default: 1.
    pub fn fetch_min_bytes(self, fetch_min_bytes: usize) -> Self {
        Self { fetch_min_bytes, ..self }
    }

    /// The most to ask of one broker at once. No more than 4 MiB or an eighth of the
    /// [buffer](Self::buffer_bytes) is asked, whichever is larger. Default: 16 MiB.
    pub fn fetch_max_bytes(self, fetch_max_bytes: usize) -> Self {
        Self { fetch_max_bytes, ..self }
    }

    /// The most to ask of one partition at once. Default: 1 MiB.
    pub fn partition_max_bytes(self, partition_max_bytes: usize) -> Self {
        Self { partition_max_bytes, ..self }
    }

    /// The memory for records fetched ahead of `recv`, which stay compressed. A broker exceeds it only
    /// to return one whole batch. Default: 64 MiB.
    pub fn buffer_bytes(self, buffer_bytes: usize) -> Self {
        Self { buffer_bytes, ..self }
    }

    /// The largest batch that is accepted, as fetched and after decompression. Default: 64 MiB.
    pub fn max_batch_bytes(self, max_batch_bytes: usize) -> Self {
        Self { max_batch_bytes, ..self }
    }

    /// Where this consumer runs, in the words of the brokers' `broker.rack`. It then reads from a replica in
    /// that rack, if the brokers have a `replica.selector.class`. Default, and if empty: only from leaders.
    pub fn rack(self, rack: &str) -> Self {
        Self { rack: (!rack.is_empty()).then(|| rack.into()), ..self }
    }

    /// Checks the settings as [`Client::consumer`](crate::Client::consumer) will, without a cluster.
    pub fn validate(&self) -> Result<(), Error> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        self.rack.iter().try_for_each(|rack| validate_id("rack", rack))?;
        check("the fetch wait", self.fetch_max_wait, TIMEOUT)?;
        check("the minimum fetch size", self.fetch_min_bytes, 0..=GIB)?;
        check("the maximum fetch size", self.fetch_max_bytes, 1..=i32::MAX as usize)?;
        check("the fetch size per partition", self.partition_max_bytes, 1..=i32::MAX as usize)?;
        check("the buffer size", self.buffer_bytes, 1024..=usize::MAX >> 4)?;
        check("the batch size limit", self.max_batch_bytes, 1..=GIB)
    }
}
