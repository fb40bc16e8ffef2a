use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::{Call, text};
use crate::testing::cluster::followers::Follower;
use crate::testing::cluster::log::{Excerpt, Log};
use crate::testing::cluster::shared::Shared;
use crate::testing::cluster::state::State;
use crate::testing::cluster::topics::Partition;

const FOLLOWERS_SINCE: i16 = 11;
const TOPIC_IDS_SINCE: i16 = 13;
const LEADER_HINTS_SINCE: i16 = 16;
/// Kafka's default for `fetch.max.bytes`.
const MAX_RESPONSE_BYTES: i32 = 55 * 1024 * 1024;

pub(super) async fn handle(shared: &Shared, call: Call, request: &FetchRequest) -> FetchResponse {
    // No session is ever granted, so there is none to continue.
    if !matches!(request.session_epoch, -1 | 0) {
        return FetchResponse::default().with_error_code(ResponseError::FetchSessionIdNotFound.code());
    }
    let patience = Duration::from_millis(request.max_wait_ms.try_into().unwrap_or(0));
    shared.park(patience, |state, last| attempt(state, call, request, last)).await
}

fn attempt(state: &State, call: Call, request: &FetchRequest, last: bool) -> Option<FetchResponse> {
    let max_bytes = request.max_bytes.clamp(0, MAX_RESPONSE_BYTES) as usize;
    let mut size = 0;
    let mut reads = Vec::new();
    for topic in &request.topics {
        for wanted in &topic.partitions {
            let room = max_bytes.saturating_sub(size).min(wanted.partition_max_bytes.max(0) as usize);
            let outcome = topic_name(state, call, topic)
                .and_then(|name| replica(state, call, name, wanted))
                .and_then(|partition| {
                    let lag = Some(partition.follower).filter(|_| partition.leader != Some(call.broker));
                    let (committed, lag) = (request.isolation_level == 1, lag.unwrap_or_default());
                    let (data, excerpt) = read(&partition.log, lag, wanted, committed, room, size == 0)?;
                    Ok(match nearer_replica(state, call, partition, &request.rack_id) {
                        Some(id) => (data.with_preferred_read_replica(id.into()), Excerpt::default()),
                        None => (data, excerpt),
                    })
                });
            let (data, excerpt) = outcome.unwrap_or_else(|error| (refused(error), Excerpt::default()));
            size += excerpt.size;
            reads.push((data.with_partition_index(wanted.partition), excerpt));
        }
    }
    let urgent = reads.iter().any(|(data, _)| {
        data.error_code != 0 || data.diverging_epoch.end_offset >= 0 || data.preferred_read_replica.0 >= 0
    });
    if !(last || urgent || reads.is_empty() || size >= request.min_bytes.max(0) as usize) {
        return None;
    }

    let mut reads = reads.into_iter();
    let mut response = FetchResponse::default();
    let mut hinted = BTreeSet::new();
    for topic in &request.topics {
        let mut partitions = Vec::new();
        for (mut data, excerpt) in reads.by_ref().take(topic.partitions.len()) {
            data.records = Some(Bytes::from(excerpt.pieces.concat()));
            if let Some(hint) = leader_hint(state, call, topic, &data) {
                hinted.insert(hint.leader_id.0);
                data.current_leader = hint;
            }
            partitions.push(data);
        }
        let named =
            FetchableTopicResponse::default().with_topic(topic.topic.clone()).with_topic_id(topic.topic_id);
        response.responses.push(named.with_partitions(partitions));
    }
    let endpoints = state.brokers.all().filter(|(id, _)| hinted.contains(id)).map(|(id, broker)| {
        NodeEndpoint::default()
            .with_node_id(id.into())
            .with_host(text(broker.address.host()))
            .with_port(broker.address.port().into())
    });
    Some(response.with_node_endpoints(endpoints.collect()))
}

fn topic_name<'a>(state: &'a State, call: Call, topic: &'a FetchTopic) -> Result<&'a str, ResponseError> {
    if call.version >= TOPIC_IDS_SINCE { state.topic_name(topic.topic_id) } else { Ok(&topic.topic) }
}

/// Followers serve only in a cluster with racks, or once one is chosen.
fn replica<'a>(
    state: &'a State,
    call: Call,
    topic: &str,
    wanted: &FetchPartition,
) -> Result<&'a Partition, ResponseError> {
    match state.led_partition(call.broker, topic, wanted.partition, wanted.current_leader_epoch) {
        Err(error @ ResponseError::NotLeaderOrFollower) if call.version >= FOLLOWERS_SINCE => {
            let partition = state.partition(topic, wanted.partition)?;
            let serves = !state.settings.racks.is_empty() || partition.follower.broker == Some(call.broker);
            if serves { Ok(partition) } else { Err(error) }
        }
        led => led,
    }
}

/// KIP-392. Only a leader chooses, and it prefers itself.
fn nearer_replica(state: &State, call: Call, partition: &Partition, rack: &str) -> Option<i32> {
    let is_near = |id: &i32| match partition.follower.broker {
        Some(chosen) => *id == chosen && call.version >= FOLLOWERS_SINCE,
        None => {
            !rack.is_empty() && state.settings.racks.get(*id as usize).is_some_and(|theirs| theirs == rack)
        }
    };
    partition.leader.filter(|leader| *leader == call.broker && !is_near(leader))?;
    state.brokers.running().find(is_near)
}

fn read(
    log: &Log,
    lag: Follower,
    wanted: &FetchPartition,
    read_committed: bool,
    max_bytes: usize,
    at_least_one: bool,
) -> Result<(PartitionData, Excerpt), ResponseError> {
    let from = wanted.fetch_offset;
    let start = log.start_offset().max(lag.log_start.unwrap_or(0));
    let end = log.end_offset().min(lag.high_watermark.unwrap_or(i64::MAX));
    let data = PartitionData::default()
        .with_high_watermark(end)
        .with_last_stable_offset(log.last_stable_offset().min(end))
        .with_log_start_offset(start)
        .with_aborted_transactions(None);
    if from < start {
        return Err(ResponseError::OffsetOutOfRange);
    }
    if wanted.last_fetched_epoch >= 0 {
        let (epoch, end_offset) =
            log.end_of_epoch(wanted.last_fetched_epoch).ok_or(ResponseError::OffsetOutOfRange)?;
        if epoch < wanted.last_fetched_epoch || end_offset < from {
            let diverging = EpochEndOffset::default().with_epoch(epoch).with_end_offset(end_offset);
            return Ok((data.with_diverging_epoch(diverging), Excerpt::default()));
        }
    }
    if from > end {
        return Err(ResponseError::OffsetOutOfRange);
    }
    let excerpt = log.read(from, log.visible_end(read_committed).min(end), max_bytes, at_least_one);
    let aborted = log.aborted_in(from, &excerpt).map(|range| {
        AbortedTransaction::default()
            .with_producer_id(range.producer_id.into())
            .with_first_offset(range.first_offset)
    });
    let aborted = read_committed.then(|| aborted.collect());
    Ok((data.with_aborted_transactions(aborted), excerpt))
}

fn refused(error: ResponseError) -> PartitionData {
    PartitionData::default()
        .with_error_code(error.code())
        .with_high_watermark(-1)
        .with_aborted_transactions(None)
}

/// KIP-951.
fn leader_hint(
    state: &State,
    call: Call,
    topic: &FetchTopic,
    data: &PartitionData,
) -> Option<LeaderIdAndEpoch> {
    let stale = [ResponseError::NotLeaderOrFollower.code(), ResponseError::FencedLeaderEpoch.code()];
    if call.version < LEADER_HINTS_SINCE || !stale.contains(&data.error_code) {
        return None;
    }
    let partition = state.partition(topic_name(state, call, topic).ok()?, data.partition_index).ok()?;
    let hint = LeaderIdAndEpoch::default().with_leader_id(partition.leader?.into());
    Some(hint.with_leader_epoch(partition.log.leader_epoch()))
}
