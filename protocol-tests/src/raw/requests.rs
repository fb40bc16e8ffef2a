//! Requests about one thing each. Those that take a `version` changed their shape at some version.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use uuid::Uuid;

use super::{Committer, Producer, text};

const TIMEOUT_MS: i32 = 30_000;

/// ApiVersions.
pub fn api_versions() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("protocol-tests"))
        .with_client_software_version(text("0"))
}

/// Metadata. Before version 4, a broker may always `create` the topic.
pub fn metadata(version: i16, topic: &str, create: bool) -> MetadataRequest {
    MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(text(topic)))]))
        .with_allow_auto_topic_creation(create || version < 4)
}

/// FindCoordinator, for a group (`key_type` 0) or a transactional id (1).
pub fn find_coordinator(version: i16, key_type: i8, key: &str) -> FindCoordinatorRequest {
    let request = FindCoordinatorRequest::default().with_key_type(key_type);
    if version < 4 { request.with_key(text(key)) } else { request.with_coordinator_keys(vec![text(key)]) }
}

/// CreateTopics.
pub fn create_topic(
    name: &str,
    partitions: i32,
    replicas: i16,
    settings: &[(&str, &str)],
) -> CreateTopicsRequest {
    let configs = settings.iter().map(|(name, value)| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
    });
    let topic = CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(partitions)
        .with_replication_factor(replicas)
        .with_configs(configs.collect());
    CreateTopicsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![topic])
}

/// DeleteTopics.
pub fn delete_topic(version: i16, name: &str) -> DeleteTopicsRequest {
    let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
    match version {
        ..6 => request.with_topic_names(vec![text(name)]),
        _ => request.with_topics(vec![DeleteTopicState::default().with_name(Some(text(name)))]),
    }
}

/// Produce, with `acks=all`.
pub fn produce(topic: &str, topic_id: Uuid, partition: i32, records: Vec<u8>) -> ProduceRequest {
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(records.into()));
    let topic = TopicProduceData::default().with_name(text(topic)).with_topic_id(topic_id);
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(TIMEOUT_MS)
        .with_topic_data(vec![topic.with_partition_data(vec![data])])
}

/// Fetch, which does not wait.
pub fn fetch(topic: &str, topic_id: Uuid, partition: i32, offset: i64, isolation: i8) -> FetchRequest {
    let wanted = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_topic(text(topic)).with_topic_id(topic_id);
    FetchRequest::default()
        .with_isolation_level(isolation)
        .with_topics(vec![topic.with_partitions(vec![wanted])])
}

/// ListOffsets.
pub fn list_offset(topic: &str, partition: i32, timestamp: i64, isolation: i8) -> ListOffsetsRequest {
    let wanted = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
    ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_isolation_level(isolation)
        .with_topics(vec![ListOffsetsTopic::default().with_name(text(topic)).with_partitions(vec![wanted])])
}

/// DeleteRecords, for all before `offset`.
pub fn delete_records(topic: &str, partition: i32, offset: i64) -> DeleteRecordsRequest {
    let wanted = DeleteRecordsPartition::default().with_partition_index(partition).with_offset(offset);
    let topic = DeleteRecordsTopic::default().with_name(text(topic)).with_partitions(vec![wanted]);
    DeleteRecordsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![topic])
}

/// InitProducerId, from a new producer if `held` is `(-1, -1)`.
pub fn init_producer_id(id: Option<&str>, timeout_ms: i32, held: Producer) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(id.map(text))
        .with_transaction_timeout_ms(timeout_ms)
        .with_producer_id(held.0.into())
        .with_producer_epoch(held.1)
}

/// AddPartitionsToTxn, up to version 3.
pub fn add_partitions(
    id: &str,
    producer: Producer,
    topic: &str,
    partitions: &[i32],
) -> AddPartitionsToTxnRequest {
    let added =
        AddPartitionsToTxnTopic::default().with_name(text(topic)).with_partitions(partitions.to_vec());
    AddPartitionsToTxnRequest::default()
        .with_v3_and_below_transactional_id(text(id))
        .with_v3_and_below_producer_id(producer.0.into())
        .with_v3_and_below_producer_epoch(producer.1)
        .with_v3_and_below_topics(vec![added])
}

/// AddOffsetsToTxn.
pub fn add_offsets(id: &str, producer: Producer, group: &str) -> AddOffsetsToTxnRequest {
    AddOffsetsToTxnRequest::default()
        .with_transactional_id(text(id))
        .with_producer_id(producer.0.into())
        .with_producer_epoch(producer.1)
        .with_group_id(text(group))
}

/// EndTxn.
pub fn end_txn(id: &str, producer: Producer, commit: bool) -> EndTxnRequest {
    EndTxnRequest::default()
        .with_transactional_id(text(id))
        .with_producer_id(producer.0.into())
        .with_producer_epoch(producer.1)
        .with_committed(commit)
}

/// DescribeTransactions.
pub fn describe_transaction(id: &str) -> DescribeTransactionsRequest {
    DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)])
}

/// OffsetCommit.
pub fn offset_commit(from: Committer<'_>, topic: &str, partition: i32, offset: i64) -> OffsetCommitRequest {
    let partition =
        OffsetCommitRequestPartition::default().with_partition_index(partition).with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
    OffsetCommitRequest::default()
        .with_group_id(text(from.group))
        .with_generation_id_or_member_epoch(from.generation)
        .with_group_instance_id(from.instance.map(text))
        .with_member_id(text(from.member))
        .with_topics(vec![topic])
}

/// TxnOffsetCommit.
pub fn txn_offset_commit(
    id: &str,
    producer: Producer,
    from: Committer<'_>,
    topic: &str,
    partition: i32,
    offset: i64,
) -> TxnOffsetCommitRequest {
    let partition = TxnOffsetCommitRequestPartition::default()
        .with_partition_index(partition)
        .with_committed_offset(offset);
    let topic =
        TxnOffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
    TxnOffsetCommitRequest::default()
        .with_transactional_id(text(id))
        .with_group_id(text(from.group))
        .with_producer_id(producer.0.into())
        .with_producer_epoch(producer.1)
        .with_generation_id(from.generation)
        .with_group_instance_id(from.instance.map(text))
        .with_member_id(text(from.member))
        .with_topics(vec![topic])
}

/// OffsetFetch, for the partition that is `wanted` or else for all.
pub fn offset_fetch(
    version: i16,
    group: &str,
    wanted: Option<(&str, i32)>,
    require_stable: bool,
) -> OffsetFetchRequest {
    let request = OffsetFetchRequest::default().with_require_stable(require_stable);
    if version < 8 {
        let topics = wanted.map(|(topic, index)| {
            vec![
                OffsetFetchRequestTopic::default().with_name(text(topic)).with_partition_indexes(vec![index]),
            ]
        });
        return request.with_group_id(text(group)).with_topics(topics);
    }
    let topics = wanted.map(|(topic, index)| {
        vec![OffsetFetchRequestTopics::default().with_name(text(topic)).with_partition_indexes(vec![index])]
    });
    request
        .with_groups(vec![OffsetFetchRequestGroup::default().with_group_id(text(group)).with_topics(topics)])
}
