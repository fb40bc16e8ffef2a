//! Producers: one that is polled, one with a thread that polls, and one with futures.
//!
//! All of them are idempotent and wait for every in-sync replica, whatever their properties say.

pub mod base_producer;
pub mod future_producer;
mod opaques;
mod outbox;
mod purge;
mod record;
mod threaded;
mod transactions;

use std::sync::Arc;

#[doc(inline)]
pub use base_producer::{BaseProducer, BaseRecord, DeliveryResult, ThreadedProducer};
#[doc(inline)]
pub use future_producer::{DeliveryFuture, FutureProducer, FutureRecord};
pub use purge::PurgeConfig;

use crate::client::{Client, ClientContext};
use crate::consumer::ConsumerGroupMetadata;
use crate::error::KafkaResult;
use crate::topic_partition_list::TopicPartitionList;
use crate::util::{IntoOpaque, Timeout};

/// The program's side of a producer.
pub trait ProducerContext<Part: Partitioner = NoCustomPartitioner>: ClientContext {
    /// What travels with each record to [`delivery`](Self::delivery).
    type DeliveryOpaque: IntoOpaque;

    /// Called once for each record that `send` accepted, in the order of each partition.
    fn delivery(&self, delivery_result: &DeliveryResult<'_>, delivery_opaque: Self::DeliveryOpaque);

    /// What takes the place of the property `partitioner`. It sees records without a key only if
    /// `sticky.partitioning.linger.ms` is 0.
    fn get_custom_partitioner(&self) -> Option<&Part> {
        None
    }
}

/// No partition. From a [`Partitioner`], it fails the record.
pub const PARTITION_UA: i32 = -1;

/// Chooses partitions.
pub trait Partitioner {
    /// A number below `partition_cnt`. This runs in `send`, or in a later poll if the topic was not known yet, and
    /// must neither block nor use the producer.
    fn partition(
        &self,
        topic_name: &str,
        key: Option<&[u8]>,
        partition_cnt: i32,
        is_partition_available: impl Fn(i32) -> bool,
    ) -> i32;
}

/// The type of the partitioner that a context does not have.
#[derive(Clone, Debug)]
pub struct NoCustomPartitioner {}

impl Partitioner for NoCustomPartitioner {
    fn partition(&self, _: &str, _: Option<&[u8]>, _: i32, _: impl Fn(i32) -> bool) -> i32 {
        PARTITION_UA
    }
}

/// A context that ignores delivery reports.
#[derive(Clone, Debug)]
pub struct DefaultProducerContext;

impl ClientContext for DefaultProducerContext {}

impl ProducerContext<NoCustomPartitioner> for DefaultProducerContext {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, _: Self::DeliveryOpaque) {}
}

/// What all producers can do, apart from sending.
///
/// A transactional call fails with [`KafkaError::Transaction`](crate::error::KafkaError::Transaction), whose
/// [class](crate::error::RDKafkaError) says what to do next: call again, abort, or give the producer up.
pub trait Producer<C = DefaultProducerContext, Part = NoCustomPartitioner>
where
    Part: Partitioner,
    C: ProducerContext<Part>,
{
    /// The client underneath.
    fn client(&self) -> &Client<C>;

    /// The program's context.
    fn context(&self) -> &Arc<C> {
        self.client().context()
    }

    /// How many records were sent and have not been reported.
    fn in_flight_count(&self) -> i32;

    /// Ends all lingering, and polls until every record has been reported.
    fn flush<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()>;

    /// Gives records up. The next polls report them as purged, and a transaction that loses one must be aborted.
    fn purge(&self, flags: PurgeConfig);

    /// Takes the property `transactional.id` from any earlier producer, and ends that one's transaction.
    fn init_transactions<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()>;

    /// Begins a transaction. A transactional producer sends only inside one.
    fn begin_transaction(&self) -> KafkaResult<()>;

    /// Makes the next offsets to read part of the transaction. They are refused if the group has taken one of the
    /// partitions from the consumer since `cgm` was made.
    fn send_offsets_to_transaction<T: Into<Timeout>>(
        &self,
        offsets: &TopicPartitionList,
        cgm: &ConsumerGroupMetadata,
        timeout: T,
    ) -> KafkaResult<()>;

    /// Flushes, and commits if every record has succeeded. After a retriable error the outcome is open, and only
    /// calling this again settles it.
    fn commit_transaction<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()>;

    /// Purges the transaction's records and aborts it.
    fn abort_transaction<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()>;
}

/// The methods of [`Producer`], for a type that wraps another in the field `producer`.
macro_rules! delegate_producer {
    ($context:ty) => {
        fn client(&self) -> &$crate::client::Client<$context> {
            self.producer.client()
        }

        fn in_flight_count(&self) -> i32 {
            self.producer.in_flight_count()
        }

        fn flush<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()> {
            self.producer.flush(timeout)
        }

        fn purge(&self, flags: $crate::producer::PurgeConfig) {
            self.producer.purge(flags);
        }

        fn init_transactions<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()> {
            self.producer.init_transactions(timeout)
        }

        fn begin_transaction(&self) -> KafkaResult<()> {
            self.producer.begin_transaction()
        }

        fn send_offsets_to_transaction<T: Into<Timeout>>(
            &self,
            offsets: &$crate::TopicPartitionList,
            cgm: &$crate::consumer::ConsumerGroupMetadata,
            timeout: T,
        ) -> KafkaResult<()> {
            self.producer.send_offsets_to_transaction(offsets, cgm, timeout)
        }

        fn commit_transaction<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()> {
            self.producer.commit_transaction(timeout)
        }

        fn abort_transaction<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()> {
            self.producer.abort_transaction(timeout)
        }
    };
}
use delegate_producer;
