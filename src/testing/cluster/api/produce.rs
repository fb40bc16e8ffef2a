use std::collections::BTreeSet;
use std::io;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::{Call, retry_while_concurrent, text};
use crate::testing::cluster::batch::Batch;
use crate::testing::cluster::records::Codec;
use crate::testing::cluster::shared::Shared;
use crate::testing::cluster::state::{Guarded, Refusal, State, millis};
use crate::testing::cluster::topics::TopicPartition;

const ZSTD_SINCE: i16 = 7;
const LEADER_HINTS_SINCE: i16 = 10;
const ABORTABLE_SINCE: i16 = 11;
const TRANSACTION_VERSION_2_SINCE: i16 = 12;
const TOPIC_IDS_SINCE: i16 = 13;

/// With acks = 0 there is no response, and closing the connection is the only way to report a failure.
pub(super) async fn handle(
    shared: &Shared,
    call: Call,
    request: &ProduceRequest,
) -> io::Result<Option<ProduceResponse>> {
    let response = retry_while_concurrent(shared, |state, last| attempt(state, call, request, last)).await;
    if request.acks != 0 {
        return Ok(Some(response));
    }
    let mut partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    match partitions.find(|partition| partition.error_code != 0) {
        Some(failed) => {
            Err(io::Error::other(format!("a Produce with acks = 0 met error {}", failed.error_code)))
        }
        None => Ok(None),
    }
}

/// Appends nothing until the coordinator has answered for every partition.
fn attempt(state: &mut State, call: Call, request: &ProduceRequest, last: bool) -> Option<ProduceResponse> {
    let mut admitted = Vec::new();
    for topic in &request.topic_data {
        admitted.extend(topic.partition_data.iter().map(|data| admit(state, call, request, topic, data)));
    }
    let mut refusals = admitted.iter().filter_map(|outcome| outcome.as_ref().err());
    if !last && refusals.any(|refusal| refusal.error == ResponseError::ConcurrentTransactions) {
        return None;
    }

    let mut admitted = admitted.into_iter();
    let mut response = ProduceResponse::default();
    let mut hinted = BTreeSet::new();
    for topic in &request.topic_data {
        let mut partitions = Vec::new();
        for (data, outcome) in topic.partition_data.iter().zip(&mut admitted) {
            let appended = outcome.and_then(|(target, batch)| append(state, request.acks, &target, &batch));
            let mut partition = appended.unwrap_or_else(refused).with_index(data.index);
            if partition.error_code == ResponseError::NotLeaderOrFollower.code()
                && call.version >= LEADER_HINTS_SINCE
                && let Some(hint) = leader_hint(state, call, topic, data.index)
            {
                hinted.insert(hint.leader_id.0);
                partition.current_leader = hint;
            }
            partitions.push(partition);
        }
        let named =
            TopicProduceResponse::default().with_name(topic.name.clone()).with_topic_id(topic.topic_id);
        response.responses.push(named.with_partition_responses(partitions));
    }
    let endpoints = state.brokers.all().filter(|(id, _)| hinted.contains(id)).map(|(id, broker)| {
        NodeEndpoint::default()
            .with_node_id(id.into())
            .with_host(text(broker.address.host()))
            .with_port(broker.address.port().into())
    });
    Some(response.with_node_endpoints(endpoints.collect()))
}

fn topic_name<'a>(
    state: &'a State,
    call: Call,
    topic: &'a TopicProduceData,
) -> Result<&'a str, ResponseError> {
    if call.version >= TOPIC_IDS_SINCE { state.topic_name(topic.topic_id) } else { Ok(&topic.name) }
}

/// The checks that come before the log's own: permissions, leadership and the transaction.
fn admit(
    state: &mut State,
    call: Call,
    request: &ProduceRequest,
    topic: &TopicProduceData,
    data: &PartitionProduceData,
) -> Result<(TopicPartition, Batch), Refusal> {
    let batch = Batch::from_request(&data.records.clone().unwrap_or_default());
    let mut transactional_id = None;
    if batch.as_ref().is_ok_and(Batch::is_transactional) {
        let id =
            request.transactional_id.as_ref().ok_or(ResponseError::TransactionalIdAuthorizationFailed)?;
        state.authorize(Guarded::TransactionalId, id)?;
        transactional_id = Some(id);
    }
    let target = TopicPartition::new(topic_name(state, call, topic)?, data.index);
    state.permitted_partition(&target.topic, target.index)?;
    let batch = batch?;
    if batch.codec()? == Codec::Zstd && call.version < ZSTD_SINCE {
        return Err(ResponseError::UnsupportedCompressionType.into());
    }
    if !(-1..=1).contains(&request.acks) {
        return Err(ResponseError::InvalidRequiredAcks.into());
    }
    state.led_partition(call.broker, &target.topic, target.index, -1)?;
    let Some(producer) = batch.producer() else { return Ok((target, batch)) };

    let version_2 = call.version >= TRANSACTION_VERSION_2_SINCE;
    let ask_coordinator = version_2 || state.verifies_writes(call.broker);
    let idle_since_ms = state.wall_clock_ms().saturating_sub(millis(state.settings.producer_id_expiry));
    let producers = &mut state.partition_mut(&target.topic, target.index)?.log.producers;
    producers.expire(producer.id, idle_since_ms);
    // A transaction that is open in the partition needs no second look, even if it is already decided.
    if let Some(id) = transactional_id.filter(|_| ask_coordinator && !producers.in_transaction(producer)) {
        producers.check_epoch(producer)?;
        producers.start_verification(producer, batch.base_sequence(), version_2);
        state.admit_write(id, producer, target.clone(), version_2).map_err(|error| match error {
            // Producers of version 1 do not expect a coordinator's error here, but retry this one.
            ResponseError::ConcurrentTransactions if !version_2 => Refusal::new(
                ResponseError::NotEnoughReplicas,
                "the previous transaction is still being ended",
            ),
            other => call.abortable_from(ABORTABLE_SINCE, other).into(),
        })?;
    }
    Ok((target, batch))
}

fn append(
    state: &mut State,
    acks: i16,
    target: &TopicPartition,
    batch: &Batch,
) -> Result<PartitionProduceResponse, Refusal> {
    let now_ms = state.wall_clock_ms();
    let config =
        state.topics.get(&target.topic).ok_or(ResponseError::UnknownTopicOrPartition)?.config.clone();
    // Kafka 4 never demands more replicas than the partition has.
    if acks == -1
        && state.brokers.running().count() < config.min_in_sync_replicas.min(state.brokers.all().count())
    {
        return Err(ResponseError::NotEnoughReplicas.into());
    }
    let partition = state.partition_mut(&target.topic, target.index)?;
    let response = PartitionProduceResponse::default().with_log_start_offset(partition.log.start_offset());
    let mut store = || {
        let batch = batch.validated(&config, now_ms)?;
        if let Some(original) = partition.log.producers.duplicate_of(&batch, partition.snapshot_end()) {
            // Kafka reports the original's timestamp as an append time, whatever the topic's type.
            return Ok((original.base_offset, original.max_timestamp));
        }
        partition.log.producers.check_next(&batch)?;
        Ok((partition.log.append(&batch, now_ms), if config.log_append_time { now_ms } else { -1 }))
    };
    Ok(match store() {
        Ok((base_offset, append_time)) => {
            response.with_base_offset(base_offset).with_log_append_time_ms(append_time)
        }
        Err(refusal) => refused(refusal).with_log_start_offset(response.log_start_offset),
    })
}

fn refused(refusal: Refusal) -> PartitionProduceResponse {
    let blame = |&position| BatchIndexAndErrorMessage::default().with_batch_index(position);
    PartitionProduceResponse::default()
        .with_record_errors(refusal.records.iter().map(blame).collect())
        .with_error_code(refusal.error.code())
        .with_error_message(refusal.message.map(Into::into))
        .with_base_offset(-1)
}

/// KIP-951.
fn leader_hint(state: &State, call: Call, topic: &TopicProduceData, index: i32) -> Option<LeaderIdAndEpoch> {
    let partition = state.partition(topic_name(state, call, topic).ok()?, index).ok()?;
    let hint = LeaderIdAndEpoch::default().with_leader_id(partition.leader?.into());
    Some(hint.with_leader_epoch(partition.log.leader_epoch()))
}
