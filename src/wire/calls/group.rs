//! The heartbeat of KIP-848, and what members of either protocol ask: to store offsets, and to list topics.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    ApiKey, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, MetadataRequest, MetadataResponse,
    OffsetCommitRequest, OffsetCommitResponse,
};
use uuid::Uuid;

use super::discovery::{TopicMetadata, topic};
use super::{align, by_topic, code, put, response, text, topic_name};
use crate::error::ErrorCode;
use crate::lean::{Inserted, VecMap};
use crate::types::{CommittedOffset, Member, TopicId, TopicPartition};
use crate::wire::{Call, Output, WireError, millis};

/// Partitions as KIP-848 names them.
pub(crate) type ByTopicId = VecMap<TopicId, BTreeSet<i32>>;

/// Every field is sent every time. Then no lost reply can leave the two sides with different ideas, and
/// every answer holds the assignment.
#[derive(Debug)]
pub(crate) struct GroupHeartbeat {
    pub(crate) group: Arc<str>,
    /// Epoch 0 joins. -1 leaves, and -2 is a static member that means to return.
    pub(crate) member: Member,
    pub(crate) rebalance_timeout: Duration,
    pub(crate) assignor: Option<Arc<str>>,
    pub(crate) topics: BTreeSet<Arc<str>>,
    pub(crate) owned: ByTopicId,
}

#[derive(Debug)]
pub(crate) struct GroupHeartbeatReply {
    pub(crate) error: ErrorCode,
    pub(crate) explanation: Option<String>,
    pub(crate) epoch: i32,
    pub(crate) interval: Duration,
    pub(crate) assignment: Option<ByTopicId>,
}

impl Call for GroupHeartbeat {
    type Reply = GroupHeartbeatReply;

    fn api_key(&self) -> i16 {
        ApiKey::ConsumerGroupHeartbeat as i16
    }

    /// Version 0 is a preview that Kafka 3 advertises even when it is switched off.
    fn versions(&self) -> RangeInclusive<i16> {
        1..=1
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let owned = self.owned.iter().map(|(id, numbers)| {
            TopicPartitions::default()
                .with_topic_id(Uuid::from_u128(id.get()))
                .with_partitions(numbers.iter().copied().collect())
        });
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(&self.group).into())
            .with_member_id(text(&self.member.id))
            .with_member_epoch(self.member.generation)
            .with_instance_id(self.member.instance.as_deref().map(text))
            .with_rebalance_timeout_ms(millis(self.rebalance_timeout))
            .with_server_assignor(self.assignor.as_deref().map(text))
            .with_subscribed_topic_names(Some(self.topics.iter().map(|name| topic_name(name)).collect()))
            .with_topic_partitions(Some(owned.collect()));
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<ConsumerGroupHeartbeatResponse>(body, version)?;
        let assignment = reply.assignment.map(|assignment| {
            let topics = assignment.topic_partitions.into_iter().filter_map(|topic| {
                let numbers = topic.partitions.into_iter().filter(|&number| number >= 0);
                Some((TopicId::new(topic.topic_id.as_u128())?, numbers.inserted()))
            });
            topics.collect()
        });
        let answer = GroupHeartbeatReply {
            error: code(reply.error_code),
            explanation: reply.error_message.map(|message| message.to_string()),
            epoch: reply.member_epoch,
            interval: Duration::from_millis(reply.heartbeat_interval_ms.try_into().unwrap_or(0)),
            assignment,
        };
        Ok((answer, reply.throttle_time_ms))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct OffsetCommit {
    pub(crate) group: Arc<str>,
    /// Without one, the coordinator takes the offsets only while the group has no members.
    pub(crate) member: Option<Member>,
    pub(crate) offsets: Vec<(TopicPartition, CommittedOffset)>,
}

impl Call for OffsetCommit {
    type Reply = Vec<ErrorCode>;

    fn api_key(&self) -> i16 {
        ApiKey::OffsetCommit as i16
    }

    /// Every broker with KIP-848 has version 9, which that needs.
    fn versions(&self) -> RangeInclusive<i16> {
        7..=9
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let topics =
            by_topic(&self.offsets, |(partition, _)| partition).into_iter().map(|(name, offsets)| {
                let partitions = offsets.iter().map(|(partition, committed)| {
                    OffsetCommitRequestPartition::default()
                        .with_partition_index(partition.partition)
                        .with_committed_offset(committed.position.offset)
                        .with_committed_leader_epoch(committed.position.leader_epoch.unwrap_or(-1))
                        .with_committed_metadata(Some(text(committed.metadata())))
                });
                OffsetCommitRequestTopic::default()
                    .with_name(topic_name(name))
                    .with_partitions(partitions.collect())
            });
        let member = self.member.as_ref();
        let request = OffsetCommitRequest::default()
            .with_group_id(text(&self.group).into())
            .with_member_id(text(member.map_or("", |member| &member.id)))
            .with_group_instance_id(member.and_then(|member| member.instance.as_deref()).map(text))
            .with_generation_id_or_member_epoch(member.map_or(-1, |member| member.generation))
            .with_topics(topics.collect());
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<OffsetCommitResponse>(body, version)?;
        let answers = reply.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| ((topic.name.as_str(), it.partition_index), code(it.error_code)))
        });
        Ok((align(self.offsets.iter().map(|(partition, _)| partition), answers)?, reply.throttle_time_ms))
    }
}

/// Metadata about these topics, or with `None` about all that are not Kafka's own.
#[derive(Debug)]
pub(crate) struct ListTopics(pub(crate) Option<BTreeSet<Arc<str>>>);

impl Call for ListTopics {
    type Reply = VecMap<Arc<str>, TopicMetadata>;

    fn api_key(&self) -> i16 {
        ApiKey::Metadata as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        7..=12
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let named = |name: &Arc<str>| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(self.0.as_ref().map(|names| names.iter().map(named).collect()))
            .with_allow_auto_topic_creation(false);
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<MetadataResponse>(body, version)?;
        let wanted = reply.topics.iter().filter(|it| self.0.is_some() || !it.is_internal);
        let topics = wanted.filter_map(|it| Some((Arc::from(it.name.as_ref()?.as_str()), it)));
        let topics = topics.map(|(name, it)| Ok((name, topic(it)?))).collect::<Result<_, WireError>>()?;
        Ok((topics, reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        16 << 20
    }
}
