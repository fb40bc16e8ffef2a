use std::time::Duration;

use super::{BaseConsumer, Consumer, RebalanceProtocol};
use crate::client::ClientContext;
use crate::error::{KafkaError, KafkaResult};
use crate::logging;
use crate::topic_partition_list::TopicPartitionList;
use crate::types::RDKafkaRespErr::{
    self, RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS, RD_KAFKA_RESP_ERR__REVOKE_PARTITIONS,
};
use crate::util::Timeout;

/// What a group asks of its member.
#[derive(Clone, Debug)]
pub enum Rebalance<'a> {
    /// To read these partitions. An offset that is set in the list is where that one starts.
    Assign(&'a TopicPartitionList),
    /// To give these partitions up.
    Revoke(&'a TopicPartitionList),
    /// The rebalance has failed.
    Error(KafkaError),
}

/// The program's side of a consumer. Its methods run inside a poll of the consumer's main queue.
pub trait ConsumerContext: ClientContext + Sized {
    /// Applies a rebalance, between [`pre_rebalance`](Self::pre_rebalance) and
    /// [`post_rebalance`](Self::post_rebalance). A program that overrides it assigns and unassigns by itself, and
    /// the group waits for revoked partitions until it does.
    fn rebalance(
        &self,
        base_consumer: &BaseConsumer<Self>,
        err: RDKafkaRespErr,
        tpl: &mut TopicPartitionList,
    ) {
        let rebalance = match err {
            RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Rebalance::Assign(tpl),
            RD_KAFKA_RESP_ERR__REVOKE_PARTITIONS => Rebalance::Revoke(tpl),
            code => Rebalance::Error(KafkaError::Rebalance(code.into())),
        };
        self.pre_rebalance(base_consumer, &rebalance);
        let is_incremental = matches!(base_consumer.rebalance_protocol(), RebalanceProtocol::Cooperative);
        let applied = match (&rebalance, is_incremental) {
            (Rebalance::Assign(list), true) => base_consumer.incremental_assign(list),
            (Rebalance::Assign(list), false) => base_consumer.assign(list),
            (_, true) => {
                base_consumer.give_up(tpl);
                Ok(())
            }
            (_, false) => base_consumer.unassign(),
        };
        if let Err(error) = applied {
            logging::error!(target: "rdkafka::consumer", "the rebalance was not applied: {error}");
        }
        self.post_rebalance(base_consumer, &rebalance);
    }

    /// Runs before the assignment changes. Offsets of revoked partitions can still be committed here.
    #[allow(unused_variables)]
    fn pre_rebalance(&self, base_consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {}

    /// Runs after the assignment has changed.
    #[allow(unused_variables)]
    fn post_rebalance(&self, base_consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {}

    /// Gets the result of each automatic or asynchronous commit, once.
    #[allow(unused_variables)]
    fn commit_callback(&self, result: KafkaResult<()>, offsets: &TopicPartitionList) {}

    /// How long a blocked poll may leave logs, errors and statistics waiting. Here they never wait.
    fn main_queue_min_poll_interval(&self) -> Timeout {
        Timeout::After(Duration::from_secs(1))
    }
}

/// A context that follows every rebalance, and only logs.
#[derive(Clone, Debug, Default)]
pub struct DefaultConsumerContext;

impl ClientContext for DefaultConsumerContext {}

impl ConsumerContext for DefaultConsumerContext {}
