//! Administering topics, and what all of administration's replies share.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    ApiKey, BrokerId, CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest,
    CreateTopicsResponse, DeleteRecordsRequest, DeleteRecordsResponse, DeleteTopicsRequest,
    DeleteTopicsResponse, MetadataRequest, MetadataResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::{TopicMetadata, code, put, response, text, topic, topic_name};
use crate::description::{PartitionDescription, TopicDescription};
use crate::error::{Error, ErrorCode};
use crate::types::{TopicId, TopicPartition};
use crate::wire::{Call, Output, WireError, millis};

#[derive(Debug)]
pub(crate) struct AdminReply<T = ()> {
    pub(crate) error: ErrorCode,
    explanation: Option<String>,
    /// Meaningless if there is an error.
    value: T,
}

impl<T> AdminReply<T> {
    pub(super) fn new(error: i16, explanation: &Option<StrBytes>, value: T) -> Self {
        Self { error: code(error), explanation: explanation.as_ref().map(|text| text.to_string()), value }
    }

    pub(crate) fn accepted(self, doing: impl fmt::Display) -> Result<T, Error> {
        match self.error {
            ErrorCode::NONE => Ok(self.value),
            code => Err(Error::refused(code, doing).explained(self.explanation.as_deref())),
        }
    }
}

/// The answer to a request about one thing.
pub(super) fn only<T>(answers: &[T]) -> Result<&T, WireError> {
    match answers {
        [answer] => Ok(answer),
        _ => Err(WireError::new(format_args!("it has {} answers to one question", answers.len()))),
    }
}

/// One topic, or with `None` all that may be described.
#[derive(Debug)]
pub(crate) struct DescribeTopics(pub(crate) Option<Arc<str>>);

impl Call for DescribeTopics {
    type Reply = Vec<(TopicMetadata, TopicDescription)>;

    fn api_key(&self) -> i16 {
        ApiKey::Metadata as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        7..=12
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let named = |name| vec![MetadataRequestTopic::default().with_name(Some(topic_name(name)))];
        let request = MetadataRequest::default()
            .with_topics(self.0.as_deref().map(named))
            .with_allow_auto_topic_creation(false);
        put(&request, version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<MetadataResponse>(body, version)?;
        let topics = reply.topics.iter().map(|it| Ok((topic(it)?, description(it))));
        Ok((topics.collect::<Result<_, WireError>>()?, reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        64 << 20
    }
}

#[inline]
fn description(topic: &MetadataResponseTopic) -> TopicDescription {
    let mut partitions: Vec<_> = topic.partitions.iter().collect();
    partitions.sort_by_key(|partition| partition.partition_index);
    let partitions = partitions.into_iter().map(|partition| PartitionDescription {
        leader: Some(partition.leader_id.0).filter(|id| *id >= 0),
        replicas: partition.replica_nodes.iter().map(|id| id.0).collect(),
        in_sync: partition.isr_nodes.iter().map(|id| id.0).collect(),
    });
    TopicDescription {
        name: topic.name.as_ref().map(|name| name.to_string()).unwrap_or_default(),
        id: Some(topic.topic_id.as_u128()).filter(|id| *id != 0),
        internal: topic.is_internal,
        partitions: partitions.collect(),
    }
}

fn ids(brokers: &[i32]) -> Vec<BrokerId> {
    brokers.iter().copied().map(BrokerId).collect()
}

#[derive(Clone, Debug)]
pub(crate) struct CreateTopic {
    pub(crate) name: Arc<str>,
    /// -1 takes the broker's default, here and for the replication factor.
    pub(crate) partitions: i32,
    pub(crate) replication_factor: i16,
    pub(crate) replicas: Vec<Vec<i32>>,
    pub(crate) configs: Vec<(String, String)>,
    pub(crate) dry_run: bool,
    pub(crate) timeout: Duration,
}

impl Call for CreateTopic {
    type Reply = AdminReply<Option<TopicId>>;

    fn api_key(&self) -> i16 {
        ApiKey::CreateTopics as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        4..=7
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let config = |(name, value): &(String, String)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        };
        let assignment = |(index, brokers): (i32, &Vec<i32>)| {
            CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(ids(brokers))
        };
        let topic = CreatableTopic::default()
            .with_assignments((0..).zip(&self.replicas).map(assignment).collect())
            .with_name(topic_name(&self.name))
            .with_num_partitions(self.partitions)
            .with_replication_factor(self.replication_factor)
            .with_configs(self.configs.iter().map(config).collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_validate_only(self.dry_run)
            .with_timeout_ms(millis(self.timeout));
        put(&request, version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<CreateTopicsResponse>(body, version)?;
        let result = only(&reply.topics)?;
        let id = TopicId::new(result.topic_id.as_u128());
        Ok((AdminReply::new(result.error_code, &result.error_message, id), reply.throttle_time_ms))
    }

    fn patience(&self) -> Duration {
        self.timeout
    }
}

#[derive(Clone, Debug)]
pub(crate) struct DeleteTopic {
    pub(crate) name: Arc<str>,
    pub(crate) timeout: Duration,
}

impl Call for DeleteTopic {
    type Reply = AdminReply;

    fn api_key(&self) -> i16 {
        ApiKey::DeleteTopics as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        2..=5
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic_name(&self.name)])
            .with_timeout_ms(millis(self.timeout));
        put(&request, version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(AdminReply, i32), WireError> {
        let reply = response::<DeleteTopicsResponse>(body, version)?;
        let result = only(&reply.responses)?;
        Ok((AdminReply::new(result.error_code, &result.error_message, ()), reply.throttle_time_ms))
    }

    fn patience(&self) -> Duration {
        self.timeout
    }
}

#[derive(Clone, Debug)]
pub(crate) struct CreatePartitions {
    pub(crate) name: Arc<str>,
    pub(crate) total: i32,
    pub(crate) replicas: Option<Vec<Vec<i32>>>,
    pub(crate) dry_run: bool,
    pub(crate) timeout: Duration,
}

impl Call for CreatePartitions {
    type Reply = AdminReply;

    fn api_key(&self) -> i16 {
        ApiKey::CreatePartitions as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        1..=3
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let assignment =
            |brokers: &Vec<i32>| CreatePartitionsAssignment::default().with_broker_ids(ids(brokers));
        let topic = CreatePartitionsTopic::default()
            .with_name(topic_name(&self.name))
            .with_count(self.total)
            .with_assignments(self.replicas.as_ref().map(|all| all.iter().map(assignment).collect()));
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_validate_only(self.dry_run)
            .with_timeout_ms(millis(self.timeout));
        put(&request, version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(AdminReply, i32), WireError> {
        let reply = response::<CreatePartitionsResponse>(body, version)?;
        let result = only(&reply.results)?;
        Ok((AdminReply::new(result.error_code, &result.error_message, ()), reply.throttle_time_ms))
    }

    fn patience(&self) -> Duration {
        self.timeout
    }
}

#[derive(Debug)]
pub(crate) struct DeleteRecords {
    pub(crate) partition: TopicPartition,
    pub(crate) before: i64,
    pub(crate) timeout: Duration,
}

impl Call for DeleteRecords {
    /// Where the log starts now.
    type Reply = AdminReply<i64>;

    fn api_key(&self) -> i16 {
        ApiKey::DeleteRecords as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        1..=2
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let partition = DeleteRecordsPartition::default()
            .with_partition_index(self.partition.partition)
            .with_offset(self.before);
        let topic = DeleteRecordsTopic::default()
            .with_name(topic_name(&self.partition.topic))
            .with_partitions(vec![partition]);
        put(
            &DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(millis(self.timeout)),
            version,
            out,
        )
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<DeleteRecordsResponse>(body, version)?;
        let result = only(&only(&reply.topics)?.partitions)?;
        Ok((AdminReply::new(result.error_code, &None, result.low_watermark), reply.throttle_time_ms))
    }

    fn patience(&self) -> Duration {
        self.timeout
    }
}
