use std::time::Duration;

use super::{ClientSettings, Compression, DELAY, GIB, MIB, Partitioner, TIMEOUT, check, check_at_most};
use crate::error::Error;
use crate::types::Sequence;

/// Settings of a [`Producer`](crate::Producer) or a [`TransactionalProducer`](crate::TransactionalProducer).
///
/// Idempotence and `acks=all` are always on. A default adapts to the settings that are given, so only two
/// explicit settings can contradict each other.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ProducerConfig {
    pub(crate) compression: Compression,
    pub(crate) partitioner: Partitioner,
    pub(crate) existing_topics_only: bool,
    /// Set by a property that no producer can honour.
    pub(crate) refusal: Option<Error>,
    keeps_records: bool,
    linger: Option<Duration>,
    batch_bytes: Option<usize>,
    max_record_bytes: Option<usize>,
    buffer_bytes: Option<usize>,
    max_in_flight: Option<usize>,
    delivery_timeout: Option<Duration>,
    transaction_timeout: Option<Duration>,
    max_block: Option<Duration>,
    first_sequence: Sequence,
}

impl ProducerConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The codec for batches. Default: none.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// How keys map to partitions. Default: as in the Java client.
    pub fn partitioner(self, partitioner: Partitioner) -> Self {
        Self { partitioner, ..self }
    }

    /// Whether a send to a missing topic asks for it, on a broker that creates topics on demand.
    /// Default: yes.
    pub fn create_missing_topics(self, create: bool) -> Self {
        Self { existing_topics_only: !create, ..self }
    }

    /// How long a batch waits for more records. A flush or a commit ends the wait. Default: 5 ms.
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger: Some(linger), ..self }
    }

    /// The size, before compression, at which a batch is full. A larger record gets a batch of its own,
    /// and a batch that the broker finds too large is split. Default: 1,000,000.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        Self { batch_bytes: Some(bytes), ..self }
    }

    /// The largest record that `send` accepts, counting key, value and headers before compression.
    /// Default: 1 MiB, about what a broker takes by default.
    pub fn max_record_bytes(self, bytes: usize) -> Self {
        Self { max_record_bytes: Some(bytes), ..self }
    }

    /// The memory for records that are not yet acknowledged. When it is full, `send` waits. Room
    /// for batches to grow counts too, and above 8 MiB so does their bookkeeping.
    ///
    /// A sender that is quicker than the brokers keeps it full, so a smaller one lowers latency. Default: 32 MiB.
    pub fn buffer_bytes(self, bytes: usize) -> Self {
        Self { buffer_bytes: Some(bytes), ..self }
    }

    /// Whether each [`Delivery`](crate::Delivery) hands [its record](crate::Delivery::record) back, so that the
    /// program needs no copy to deal with a failure. Default: no.
    ///
    /// A batch then fills the [buffer](Self::buffer_bytes) until all its deliveries are dropped, and its
    /// compressed form takes memory beside the buffer until it is acknowledged. So a task that collects more
    /// deliveries than the buffer holds blocks its own `send`.
    pub fn keep_records(self, keep: bool) -> Self {
        Self { keeps_records: keep, ..self }
    }

    /// Unanswered batches per partition, from 1 to 5: a broker recognizes only its last five as
    /// duplicates. Default: 5.
    pub fn max_in_flight(self, batches: usize) -> Self {
        Self { max_in_flight: Some(batches), ..self }
    }

    /// How long a record is retried, counted from the first record of its batch. Default: 2 minutes, or
    /// the transaction timeout.
    pub fn delivery_timeout(self, timeout: Duration) -> Self {
        Self { delivery_timeout: Some(timeout), ..self }
    }

    /// How long a transaction may stay open before the broker aborts it. It is also how long a crashed
    /// producer without a successor holds back readers. Default: 1 minute.
    pub fn transaction_timeout(self, timeout: Duration) -> Self {
        Self { transaction_timeout: Some(timeout), ..self }
    }

    /// The longest that one call waits: `send` for memory or metadata, and building a transactional
    /// producer, `begin`, `commit`, `abort` and `settle` for the cluster. Default: 1 minute, or the
    /// delivery timeout if that is longer.
    pub fn max_block(self, timeout: Duration) -> Self {
        Self { max_block: Some(timeout), ..self }
    }

    /// Starts each partition at this sequence, so that a test can reach the wrap at 2^31.
    #[cfg(feature = "_internals")]
    #[doc(hidden)]
    pub fn first_sequence(self, sequence: u32) -> Self {
        Self { first_sequence: Sequence::default().after(sequence), ..self }
    }

    /// Checks the settings as [`Client::producer`](crate::Client::producer) will, without a cluster.
    pub fn validate(&self) -> Result<(), Error> {
        self.resolve(&ClientSettings::default(), false).map(drop)
    }

    /// Checks the settings as [`Client::transactional_producer`](crate::Client::transactional_producer) will,
    /// without a cluster.
    pub fn validate_transactional(&self) -> Result<(), Error> {
        self.resolve(&ClientSettings::default(), true).map(drop)
    }

    /// Lowers the default of the transaction timeout, and returns the timeout that results.
    #[cfg(feature = "pipeline")]
    pub(crate) fn default_transaction_timeout(&mut self, default: Duration) -> Duration {
        let least = self.delivery_timeout.unwrap_or(self.linger.unwrap_or_default().saturating_mul(2));
        *self.transaction_timeout.get_or_insert(least.max(default))
    }

    fn buffer_limit(&self) -> usize {
        self.buffer_bytes.unwrap_or(self.max_record_bytes.unwrap_or(0).saturating_mul(2).max(32 * MIB))
    }

    pub(crate) fn record_limit(&self) -> usize {
        self.max_record_bytes.unwrap_or(self.buffer_limit().clamp(1, MIB))
    }

    pub(crate) fn resolve(
        &self,
        client: &ClientSettings,
        transactional: bool,
    ) -> Result<ProducerSettings, Error> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        self.compression.ensure_built()?;
        let in_flight = self.max_in_flight.unwrap_or(5);
        check("the number of batches in flight", in_flight, 1..=5)?;

        let (buffer, record) = (self.buffer_limit(), self.record_limit());
        let batch = self.batch_bytes.unwrap_or(1_000_000);
        check("the record size limit", record, 1..=GIB / 2)?;
        check("the buffer size", buffer, 1024..=usize::MAX >> 4)?;
        check("the batch size", batch, 0..=GIB)?;
        check_at_most(
            ("the record size limit `max.request.size`", record),
            ("the buffer size `buffer.memory`", buffer),
        )?;

        Ok(ProducerSettings {
            compression: self.compression,
            partitioner: self.partitioner.clone(),
            create_topics: !self.existing_topics_only,
            // One batch that took all the memory would stop sending while it is in flight.
            batch_bytes: batch.min(buffer / 2),
            max_record_bytes: record,
            buffer_bytes: buffer,
            keeps_records: self.keeps_records,
            max_in_flight: in_flight,
            first_sequence: self.first_sequence,
            timeouts: self.timeouts(client, transactional)?,
        })
    }

    fn timeouts(&self, client: &ClientSettings, transactional: bool) -> Result<ProducerTimeouts, Error> {
        const MINUTE: Duration = Duration::from_secs(60);
        let least = self.linger.unwrap_or_default().saturating_mul(2).min(*TIMEOUT.end());
        let transaction =
            self.transaction_timeout.unwrap_or(self.delivery_timeout.unwrap_or(least).max(MINUTE));
        let delivery =
            self.delivery_timeout.unwrap_or(if transactional { transaction } else { least.max(2 * MINUTE) });
        let linger = self.linger.unwrap_or(Duration::from_millis(5).min(delivery / 2));
        let block = self.max_block.unwrap_or(delivery.max(MINUTE));
        if transactional {
            if self.transaction_timeout.is_some() {
                check("the transaction timeout", transaction, TIMEOUT)?;
            }
            check_at_most(
                ("the delivery timeout `delivery.timeout.ms`", delivery),
                ("the transaction timeout `transaction.timeout.ms`", transaction),
            )?;
        }
        check("the delivery timeout", delivery, TIMEOUT)?;
        check("the linger time", linger, DELAY)?;
        check("the limit on blocking", block, TIMEOUT)?;
        check_at_most(
            ("the linger time `linger.ms`", linger),
            ("half the delivery timeout `delivery.timeout.ms`", delivery / 2),
        )?;
        // A lost reply must be noticed while there is still time to ask again.
        let leaves_a_retry = (delivery / 2).clamp(Duration::from_secs(1), Duration::from_secs(30));
        let request = client.request_timeout.unwrap_or(leaves_a_retry);
        Ok(ProducerTimeouts { linger, delivery, transaction, block, request })
    }
}

/// A valid [`ProducerConfig`], with its defaults filled in.
#[derive(Clone, Debug)]
pub(crate) struct ProducerSettings {
    pub(crate) compression: Compression,
    pub(crate) partitioner: Partitioner,
    pub(crate) create_topics: bool,
    pub(crate) batch_bytes: usize,
    pub(crate) max_record_bytes: usize,
    pub(crate) buffer_bytes: usize,
    pub(crate) keeps_records: bool,
    pub(crate) max_in_flight: usize,
    pub(crate) first_sequence: Sequence,
    pub(crate) timeouts: ProducerTimeouts,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ProducerTimeouts {
    pub(crate) linger: Duration,
    pub(crate) delivery: Duration,
    pub(crate) transaction: Duration,
    pub(crate) block: Duration,
    pub(crate) request: Duration,
}
