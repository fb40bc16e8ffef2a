//! Consumers: one that is polled, and one that is a stream.
//!
//! As in librdkafka, a consumer's group and its assignment are two things. The group only proposes partitions,
//! through [`ConsumerContext::rebalance`], and what is read is whatever that or the program assigns.

pub mod base_consumer;
mod commits;
mod context;
mod group_metadata;
mod lookups;
mod membership;
mod partition_queue;
mod reader;
mod shared;
pub mod stream_consumer;

use std::sync::Arc;

#[doc(inline)]
pub use base_consumer::BaseConsumer;
pub use context::{ConsumerContext, DefaultConsumerContext, Rebalance};
pub use group_metadata::ConsumerGroupMetadata;
#[doc(inline)]
pub use stream_consumer::{MessageStream, StreamConsumer};

use crate::client::Client;
use crate::error::KafkaResult;
use crate::groups::GroupList;
use crate::message::BorrowedMessage;
use crate::metadata::Metadata;
use crate::topic_partition_list::{Offset, TopicPartitionList};
use crate::util::Timeout;

/// Whether a commit waits for its result.
#[derive(Clone, Copy, Debug)]
pub enum CommitMode {
    /// It blocks, and returns the result.
    Sync = 0,
    /// It returns at once, and a later poll gives the result to [`ConsumerContext::commit_callback`].
    Async = 1,
}

/// How a group moves partitions.
#[derive(Debug)]
pub enum RebalanceProtocol {
    /// The consumer is in no group.
    None,
    /// Every rebalance takes all partitions away, and then gives a whole new assignment.
    Eager,
    /// A rebalance names only the partitions that come or go.
    Cooperative,
}

/// What all consumers can do, apart from receiving. Whatever concerns partitions needs the property `group.id`.
pub trait Consumer<C = DefaultConsumerContext>
where
    C: ConsumerContext,
{
    /// The client underneath.
    fn client(&self) -> &Client<C>;

    /// The program's context.
    fn context(&self) -> &Arc<C> {
        self.client().context()
    }

    /// What a transaction needs to commit this consumer's offsets. Take it anew for each.
    fn group_metadata(&self) -> Option<ConsumerGroupMetadata>;

    /// Joins the group for these topics, in place of any earlier ones. A name that starts with `^` is a pattern.
    fn subscribe(&self, topics: &[&str]) -> KafkaResult<()>;

    /// Leaves the group, once a poll has revoked the partitions.
    fn unsubscribe(&self);

    /// Reads exactly these partitions, each from its offset or else from the group's.
    fn assign(&self, assignment: &TopicPartitionList) -> KafkaResult<()>;

    /// Reads nothing.
    fn unassign(&self) -> KafkaResult<()>;

    /// Reads these partitions too.
    fn incremental_assign(&self, assignment: &TopicPartitionList) -> KafkaResult<()>;

    /// Stops reading these partitions.
    fn incremental_unassign(&self, assignment: &TopicPartitionList) -> KafkaResult<()>;

    /// Moves an assigned partition, and forgets its stored offset. This takes effect at once.
    fn seek<T: Into<Timeout>>(
        &self,
        topic: &str,
        partition: i32,
        offset: Offset,
        timeout: T,
    ) -> KafkaResult<()>;

    /// Moves several partitions. Each entry of the result has its own error.
    fn seek_partitions<T: Into<Timeout>>(
        &self,
        topic_partition_list: TopicPartitionList,
        timeout: T,
    ) -> KafkaResult<TopicPartitionList>;

    /// Commits the next offsets to read. A member commits only for the partitions that it holds.
    fn commit(&self, topic_partition_list: &TopicPartitionList, mode: CommitMode) -> KafkaResult<()>;

    /// Commits the stored offsets that are not committed yet.
    fn commit_consumer_state(&self, mode: CommitMode) -> KafkaResult<()>;

    /// Commits the offset after this message's, and so everything before it in its partition.
    fn commit_message(&self, message: &BorrowedMessage<'_>, mode: CommitMode) -> KafkaResult<()>;

    /// Stores `offset + 1` for the next commit of the consumer's state.
    fn store_offset(&self, topic: &str, partition: i32, offset: i64) -> KafkaResult<()>;

    /// Stores the offset after this message's.
    fn store_offset_from_message(&self, message: &BorrowedMessage<'_>) -> KafkaResult<()>;

    /// Stores offsets as they are. It needs `enable.auto.offset.store=false`.
    fn store_offsets(&self, tpl: &TopicPartitionList) -> KafkaResult<()>;

    /// The subscribed topics and patterns.
    fn subscription(&self) -> KafkaResult<TopicPartitionList>;

    /// The assigned partitions, with the offsets that they were assigned with.
    fn assignment(&self) -> KafkaResult<TopicPartitionList>;

    /// Whether the assigned partitions may be another member's already, so that they cannot be committed.
    fn assignment_lost(&self) -> bool;

    /// The group's offsets for the assigned partitions.
    fn committed<T>(&self, timeout: T) -> KafkaResult<TopicPartitionList>
    where
        T: Into<Timeout>,
        Self: Sized;

    /// The group's offsets for these partitions. This waits for a transaction that is about to change one.
    fn committed_offsets<T>(&self, tpl: TopicPartitionList, timeout: T) -> KafkaResult<TopicPartitionList>
    where
        T: Into<Timeout>;

    /// As [`offsets_for_times`](Self::offsets_for_times), with one time for all assigned partitions.
    fn offsets_for_timestamp<T>(&self, timestamp: i64, timeout: T) -> KafkaResult<TopicPartitionList>
    where
        T: Into<Timeout>,
        Self: Sized;

    /// Reads each entry's offset as a time, and replaces it with the first offset from then on, or with the end.
    fn offsets_for_times<T>(
        &self,
        timestamps: TopicPartitionList,
        timeout: T,
    ) -> KafkaResult<TopicPartitionList>
    where
        T: Into<Timeout>,
        Self: Sized;

    /// For each assigned partition, the offset after what was polled, past markers and aborted records. It is
    /// invalid until the partition has advanced.
    fn position(&self) -> KafkaResult<TopicPartitionList>;

    /// As [`Client::fetch_metadata`].
    fn fetch_metadata<T>(&self, topic: Option<&str>, timeout: T) -> KafkaResult<Metadata>
    where
        T: Into<Timeout>,
        Self: Sized;

    /// As [`Client::fetch_watermarks`].
    fn fetch_watermarks<T>(&self, topic: &str, partition: i32, timeout: T) -> KafkaResult<(i64, i64)>
    where
        T: Into<Timeout>,
        Self: Sized;

    /// As [`Client::fetch_group_list`].
    fn fetch_group_list<T>(&self, group: Option<&str>, timeout: T) -> KafkaResult<GroupList>
    where
        T: Into<Timeout>,
        Self: Sized;

    /// Delivers nothing of these partitions until they are resumed, even if they are assigned anew.
    fn pause(&self, partitions: &TopicPartitionList) -> KafkaResult<()>;

    /// Undoes [`pause`](Self::pause).
    fn resume(&self, partitions: &TopicPartitionList) -> KafkaResult<()>;

    /// The protocol of the group that the consumer is in.
    fn rebalance_protocol(&self) -> RebalanceProtocol;
}
