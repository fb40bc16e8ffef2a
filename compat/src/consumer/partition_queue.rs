use std::sync::Arc;

use kafka_txn::TopicPartition;

use super::{BaseConsumer, ConsumerContext};
use crate::bell::Bell;
use crate::error::KafkaResult;
use crate::message::BorrowedMessage;
use crate::util::{Deadline, Timeout};

/// The records of one partition, apart from the consumer's main queue. That must still be polled, for rebalances,
/// errors and the other callbacks.
pub struct PartitionQueue<C>
where
    C: ConsumerContext,
{
    pub(super) consumer: Arc<BaseConsumer<C>>,
    pub(super) key: TopicPartition,
    pub(super) bell: Arc<Bell>,
}

crate::opaque_debug!(PartitionQueue<C> where C: ConsumerContext);

impl<C> PartitionQueue<C>
where
    C: ConsumerContext,
{
    /// The partition's next record or its end, if one comes in time.
    pub fn poll<T: Into<Timeout>>(&self, timeout: T) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        let pop = || self.consumer.pop(Some(&self.key));
        pop().or_else(|| self.bell.wait_for(Deadline::after(timeout), pop))
    }

    /// As [`BaseConsumer::set_nonempty_callback`].
    pub fn set_nonempty_callback<F>(&mut self, f: F)
    where
        F: Fn() + Send + Sync + 'static,
    {
        self.bell.set_nonempty_callback(Some((Arc::new(f), self.consumer.client.link.runtime.clone())));
    }
}

impl<C> Drop for PartitionQueue<C>
where
    C: ConsumerContext,
{
    fn drop(&mut self) {
        self.bell.set_nonempty_callback(None);
    }
}
