use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};

use super::{Call, text};
use crate::testing::cluster::state::{Guarded, State};
use crate::testing::cluster::topic_config::TopicConfig;
use crate::testing::cluster::topics::{Partition, Topic};

pub(super) fn handle(state: &mut State, call: Call, request: &MetadataRequest) -> MetadataResponse {
    let topics = match &request.topics {
        // In v0 an empty list stands for all topics.
        Some(wanted) if call.version > 0 || !wanted.is_empty() => {
            let create = request.allow_auto_topic_creation && state.settings.auto_create_topics;
            let mut seen = std::collections::BTreeSet::new();
            let distinct = wanted.iter().filter(|topic| seen.insert((&topic.name, topic.topic_id)));
            distinct.map(|topic| look_up(state, topic, create)).collect()
        }
        _ => {
            let permitted =
                state.topics.iter().filter(|(name, _)| state.authorize(Guarded::Topic, name).is_ok());
            permitted.map(|(name, topic)| describe(state, name, topic)).collect()
        }
    };
    let brokers = state.brokers.all().filter(|(_, broker)| broker.running).map(|(id, broker)| {
        MetadataResponseBroker::default()
            .with_node_id(id.into())
            .with_rack(
                state.settings.racks.get(id as usize).filter(|rack| !rack.is_empty()).map(|rack| text(rack)),
            )
            .with_host(text(broker.address.host()))
            .with_port(broker.address.port().into())
    });
    MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(text(&state.cluster_id)))
        .with_controller_id(state.brokers.pick(0).unwrap_or(-1).into())
        .with_topics(topics)
}

fn look_up(state: &mut State, wanted: &MetadataRequestTopic, create: bool) -> MetadataResponseTopic {
    let mut found = || {
        let name = match &wanted.name {
            Some(name) if wanted.topic_id.is_nil() => name.to_string(),
            _ => state.topic_name(wanted.topic_id)?.to_owned(),
        };
        state.authorize(Guarded::Topic, &name)?;
        if let Some(topic) = state.topics.get(&name) {
            return Ok(describe(state, &name, topic));
        }
        let partitions = state.settings.default_partitions;
        state.check_new_topic(&name, partitions).map_err(|refusal| refusal.error)?;
        if create {
            let config = TopicConfig::defaults(&state.settings);
            state.create_topic(&name, partitions, config).map_err(|refusal| refusal.error)?;
        }
        // Kafka creates a topic in the background, so the request that causes it never sees it.
        Err(ResponseError::UnknownTopicOrPartition)
    };
    found().unwrap_or_else(|error| {
        MetadataResponseTopic::default()
            .with_error_code(error.code())
            .with_name(wanted.name.clone())
            .with_topic_id(wanted.topic_id)
    })
}

fn describe(state: &State, name: &str, topic: &Topic) -> MetadataResponseTopic {
    let partitions = (0..)
        .zip(&topic.partitions)
        .map(|(index, partition)| describe_partition(state, topic, index, partition));
    MetadataResponseTopic::default()
        .with_name(Some(text(name)))
        .with_topic_id(topic.id)
        .with_partitions(partitions.collect())
}

fn describe_partition(
    state: &State,
    topic: &Topic,
    index: i32,
    partition: &Partition,
) -> MetadataResponsePartition {
    let mut replicas: Vec<_> =
        state.brokers.all().filter(|(_, it)| it.is_replica).map(|(id, _)| BrokerId(id)).collect();
    if let Some(count) = topic.replicas_shown {
        replicas.sort_by_key(|id| Some(id.0) < partition.leader);
        replicas.truncate(count);
    }
    let (in_sync, offline) = replicas.iter().partition(|id| state.brokers.is_running(id.0));
    MetadataResponsePartition::default()
        .with_error_code(partition.leader.map_or(ResponseError::LeaderNotAvailable.code(), |_| 0))
        .with_partition_index(index)
        .with_leader_id(partition.leader.unwrap_or(-1).into())
        .with_leader_epoch(partition.log.leader_epoch())
        .with_replica_nodes(replicas)
        .with_isr_nodes(in_sync)
        .with_offline_replicas(offline)
}
