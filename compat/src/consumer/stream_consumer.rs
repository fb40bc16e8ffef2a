//! The consumer that is a stream.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use event_listener::EventListener;
use futures_util::Stream;

use super::base_consumer::{PartitionQueue, Polled};
use super::{
    BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata, DefaultConsumerContext,
    RebalanceProtocol,
};
use crate::client::Client;
use crate::config::{ClientConfig, FromClientConfig, FromClientConfigAndContext};
use crate::error::{KafkaError, KafkaResult};
use crate::groups::GroupList;
use crate::message::BorrowedMessage;
use crate::metadata::Metadata;
use crate::topic_partition_list::{Offset, TopicPartitionList};
use crate::util::{AsyncRuntime, DefaultRuntime, Timeout};

/// The records and errors of one queue. It never ends, and dropping it loses nothing.
pub struct MessageStream<'a, C: ConsumerContext> {
    consumer: &'a BaseConsumer<C>,
    /// `None` for the main queue.
    queue: Option<&'a PartitionQueue<C>>,
    listener: Option<EventListener>,
}

crate::opaque_debug!(MessageStream<'a, C> where C: ConsumerContext);

impl<'a, C: ConsumerContext> MessageStream<'a, C> {
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<KafkaResult<BorrowedMessage<'a>>> {
        loop {
            let (polled, bell) = match self.queue {
                Some(queue) => (self.consumer.pop(Some(&queue.key)).map(Polled::Item), &queue.bell),
                None => (self.consumer.look(), &self.consumer.client.link.events.bell),
            };
            match (polled, &mut self.listener) {
                (Some(Polled::Item(item)), _) => return Poll::Ready(item),
                // Other futures of this task may be waiting for what the callback did.
                (Some(Polled::CalledBack), _) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                (None, Some(listener)) => ready!(Pin::new(listener).poll(cx)),
                (None, None) => {}
            }
            self.listener = Some(bell.listen());
        }
    }

    async fn first(mut self) -> KafkaResult<BorrowedMessage<'a>> {
        std::future::poll_fn(|cx| self.poll_item(cx)).await
    }
}

impl<'a, C: ConsumerContext> Stream for MessageStream<'a, C> {
    type Item = KafkaResult<BorrowedMessage<'a>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_item(cx).map(Some)
    }
}

/// A [`BaseConsumer`] for any executor. Waiting on one of its streams counts as polling, and its callbacks run there.
#[must_use = "the consumer stops when it is dropped"]
pub struct StreamConsumer<C = DefaultConsumerContext, R = DefaultRuntime>
where
    C: ConsumerContext,
{
    base: Arc<BaseConsumer<C>>,
    runtime: PhantomData<R>,
}

crate::opaque_debug!(StreamConsumer<C, R> where C: ConsumerContext);

impl<R> FromClientConfig for StreamConsumer<DefaultConsumerContext, R>
where
    R: AsyncRuntime,
{
    fn from_config(config: &ClientConfig) -> KafkaResult<Self> {
        Self::from_config_and_context(config, DefaultConsumerContext)
    }
}

impl<C, R> FromClientConfigAndContext<C> for StreamConsumer<C, R>
where
    C: ConsumerContext + 'static,
    R: AsyncRuntime,
{
    fn from_config_and_context(config: &ClientConfig, context: C) -> KafkaResult<Self> {
        Ok(Self {
            base: Arc::new(BaseConsumer::from_config_and_context(config, context)?),
            runtime: PhantomData,
        })
    }
}

impl<C, R> StreamConsumer<C, R>
where
    C: ConsumerContext + 'static,
{
    /// The main queue. Several streams of it share its records among them.
    pub fn stream(&self) -> MessageStream<'_, C> {
        MessageStream { consumer: &self.base, queue: None, listener: None }
    }

    /// The next record or error of the main queue. Dropping the future loses nothing.
    pub async fn recv(&self) -> Result<BorrowedMessage<'_>, KafkaError> {
        self.stream().first().await
    }

    /// As [`BaseConsumer::split_partition_queue`].
    pub fn split_partition_queue(
        self: &Arc<Self>,
        topic: &str,
        partition: i32,
    ) -> Option<StreamPartitionQueue<C, R>> {
        Some(StreamPartitionQueue {
            queue: self.base.split_partition_queue(topic, partition)?,
            _consumer: self.clone(),
        })
    }
}

/// Forwards methods to the field `base`. `T` is the type of a timeout.
macro_rules! forward {
    ($(fn $name:ident $(<$timeout:ident>)? ($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name $(<$timeout: Into<Timeout>>)? (&self, $($argument: $type),*) -> $result {
            self.base.$name($($argument),*)
        })*
    };
}

impl<C, R> Consumer<C> for StreamConsumer<C, R>
where
    C: ConsumerContext,
{
    forward! {
        fn client() -> &Client<C>;
        fn group_metadata() -> Option<ConsumerGroupMetadata>;
        fn subscribe(topics: &[&str]) -> KafkaResult<()>;
        fn assign(assignment: &TopicPartitionList) -> KafkaResult<()>;
        fn unassign() -> KafkaResult<()>;
        fn incremental_assign(assignment: &TopicPartitionList) -> KafkaResult<()>;
        fn incremental_unassign(assignment: &TopicPartitionList) -> KafkaResult<()>;
        fn seek<T>(topic: &str, partition: i32, offset: Offset, timeout: T) -> KafkaResult<()>;
        fn seek_partitions<T>(list: TopicPartitionList, timeout: T) -> KafkaResult<TopicPartitionList>;
        fn commit(list: &TopicPartitionList, mode: CommitMode) -> KafkaResult<()>;
        fn commit_consumer_state(mode: CommitMode) -> KafkaResult<()>;
        fn commit_message(message: &BorrowedMessage<'_>, mode: CommitMode) -> KafkaResult<()>;
        fn store_offset(topic: &str, partition: i32, offset: i64) -> KafkaResult<()>;
        fn store_offset_from_message(message: &BorrowedMessage<'_>) -> KafkaResult<()>;
        fn store_offsets(list: &TopicPartitionList) -> KafkaResult<()>;
        fn subscription() -> KafkaResult<TopicPartitionList>;
        fn assignment() -> KafkaResult<TopicPartitionList>;
        fn assignment_lost() -> bool;
        fn committed<T>(timeout: T) -> KafkaResult<TopicPartitionList>;
        fn committed_offsets<T>(list: TopicPartitionList, timeout: T) -> KafkaResult<TopicPartitionList>;
        fn offsets_for_timestamp<T>(timestamp: i64, timeout: T) -> KafkaResult<TopicPartitionList>;
        fn offsets_for_times<T>(timestamps: TopicPartitionList, timeout: T) -> KafkaResult<TopicPartitionList>;
        fn position() -> KafkaResult<TopicPartitionList>;
        fn fetch_metadata<T>(topic: Option<&str>, timeout: T) -> KafkaResult<Metadata>;
        fn fetch_watermarks<T>(topic: &str, partition: i32, timeout: T) -> KafkaResult<(i64, i64)>;
        fn fetch_group_list<T>(group: Option<&str>, timeout: T) -> KafkaResult<GroupList>;
        fn pause(partitions: &TopicPartitionList) -> KafkaResult<()>;
        fn resume(partitions: &TopicPartitionList) -> KafkaResult<()>;
        fn rebalance_protocol() -> RebalanceProtocol;
    }

    fn unsubscribe(&self) {
        self.base.unsubscribe();
    }
}

/// A [`PartitionQueue`] as a stream. The consumer's main queue must still be awaited, for its callbacks.
pub struct StreamPartitionQueue<C, R = DefaultRuntime>
where
    C: ConsumerContext,
{
    queue: PartitionQueue<C>,
    _consumer: Arc<StreamConsumer<C, R>>,
}

crate::opaque_debug!(StreamPartitionQueue<C, R> where C: ConsumerContext);

impl<C, R> StreamPartitionQueue<C, R>
where
    C: ConsumerContext,
{
    /// The partition's records, and its ends.
    pub fn stream(&self) -> MessageStream<'_, C> {
        MessageStream { consumer: &self.queue.consumer, queue: Some(&self.queue), listener: None }
    }

    /// The next of those. Dropping the future loses nothing.
    pub async fn recv(&self) -> Result<BorrowedMessage<'_>, KafkaError> {
        self.stream().first().await
    }
}
