//! Defects in requests and replies. Each function gives the body to use, or `None` to change nothing.

use bytes::Bytes;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::*;
use kafka_txn::ErrorCode;

use crate::defect::Defect::*;
use crate::wire::{Call, Wire};
use crate::{batches, fetches};

pub(crate) fn request(wire: &Wire, call: &Call) -> Option<Bytes> {
    let kept_epoch = wire.seen().kept_epoch;
    match call.api {
        ApiKey::Produce => call.edit(&call.body, |request: &mut ProduceRequest| {
            for partition in request.topic_data.iter_mut().flat_map(|topic| &mut topic.partition_data) {
                let (mut batches, _) = batches::split(partition.records.as_deref().unwrap_or_default());
                for batch in &mut batches {
                    kept_epoch.into_iter().for_each(|epoch| batch.set_epoch(epoch));
                    if wire.has(NoSequences) {
                        batch.forget_producer();
                    }
                }
                partition.records = Some(batches::join(batches));
            }
        }),
        ApiKey::AddPartitionsToTxn => {
            let epoch = kept_epoch?;
            call.edit(&call.body, |it: &mut AddPartitionsToTxnRequest| it.v3_and_below_producer_epoch = epoch)
        }
        ApiKey::AddOffsetsToTxn => {
            let epoch = kept_epoch?;
            call.edit(&call.body, |request: &mut AddOffsetsToTxnRequest| request.producer_epoch = epoch)
        }
        ApiKey::TxnOffsetCommit => {
            let epoch = kept_epoch?;
            call.edit(&call.body, |request: &mut TxnOffsetCommitRequest| request.producer_epoch = epoch)
        }
        ApiKey::EndTxn => call.edit(&call.body, |request: &mut EndTxnRequest| {
            wire.seen().commit_attempts += usize::from(request.committed);
            request.committed = (request.committed || wire.has(AlwaysCommits)) && !wire.has(AlwaysAborts);
            request.producer_epoch = kept_epoch.unwrap_or(request.producer_epoch);
        }),
        ApiKey::OffsetFetch if wire.has(UnstableOffsets) => {
            call.edit(&call.body, |request: &mut OffsetFetchRequest| request.require_stable = false)
        }
        _ => None,
    }
}

/// The reply to a request that is kept from the broker.
pub(crate) fn instead_of_asking(wire: &Wire, call: &Call) -> Option<Bytes> {
    match call.api {
        ApiKey::TxnOffsetCommit if wire.has(ForgetsOffsets) => success(call),
        ApiKey::EndTxn if wire.has(AbortsLocally) && !call.read::<EndTxnRequest>(&call.body)?.committed => {
            success(call)
        }
        ApiKey::InitProducerId if wire.has(KeepsEpoch) => {
            let held = call.read(&call.body).filter(|it: &InitProducerIdRequest| it.producer_id.0 >= 0)?;
            wire.seen().kept_epoch.get_or_insert(held.producer_epoch);
            let bumped = InitProducerIdResponse::default().with_producer_id(held.producer_id);
            call.write(&bumped.with_producer_epoch(held.producer_epoch.checked_add(1)?))
        }
        _ => None,
    }
}

/// The reply to a request whose connection is lost.
pub(crate) fn instead_of_silence(wire: &Wire, call: &Call) -> Option<Bytes> {
    wire.seen().unanswered_produce |= call.api == ApiKey::Produce;
    wire.seen().failed_fetch |= call.api == ApiKey::Fetch;
    success(call).filter(|_| wire.has(AssumesDelivery))
}

fn success(call: &Call) -> Option<Bytes> {
    match call.api {
        ApiKey::Produce => {
            let topics = call.read::<ProduceRequest>(&call.body)?.topic_data.into_iter().map(|topic| {
                let stored = PartitionProduceResponse::default().with_base_offset(-1);
                let partitions = topic.partition_data.iter().map(|it| stored.clone().with_index(it.index));
                let reply =
                    TopicProduceResponse::default().with_name(topic.name).with_topic_id(topic.topic_id);
                reply.with_partition_responses(partitions.collect())
            });
            call.write(&ProduceResponse::default().with_responses(topics.collect()))
        }
        ApiKey::TxnOffsetCommit => {
            let topics = call.read::<TxnOffsetCommitRequest>(&call.body)?.topics.into_iter().map(|topic| {
                let stored = TxnOffsetCommitResponsePartition::default();
                let partitions =
                    topic.partitions.iter().map(|it| stored.clone().with_partition_index(it.partition_index));
                TxnOffsetCommitResponseTopic::default()
                    .with_name(topic.name)
                    .with_partitions(partitions.collect())
            });
            call.write(&TxnOffsetCommitResponse::default().with_topics(topics.collect()))
        }
        ApiKey::EndTxn => call.write(&EndTxnResponse::default()),
        _ => None,
    }
}

pub(crate) fn reply(wire: &Wire, call: &Call, body: &Bytes) -> Option<Bytes> {
    match call.api {
        ApiKey::ApiVersions if wire.has(KeepsEpoch) => {
            call.edit(body, |reply: &mut ApiVersionsResponse| reply.finalized_features.clear())
        }
        ApiKey::Produce => call.edit(body, |reply: &mut ProduceResponse| {
            let partitions = reply.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
            for partition in partitions.filter(|partition| partition.error_code != 0) {
                if wire.has(IgnoresProduceErrors) {
                    partition.error_code = 0;
                } else if wire.has(RetriesAtTheBack) {
                    partition.error_code = ErrorCode::INVALID_RECORD.number();
                }
            }
        }),
        ApiKey::InitProducerId => call.edit(body, |reply: &mut InitProducerIdResponse| {
            wire.seen().refused_init |= reply.error_code != 0;
            if wire.has(GivesUpWhenBusy) && reply.error_code == ErrorCode::CONCURRENT_TRANSACTIONS.number() {
                reply.error_code = ErrorCode::PRODUCER_FENCED.number();
            }
        }),
        ApiKey::EndTxn if wire.has(IgnoresEndErrors) => {
            call.edit(body, |reply: &mut EndTxnResponse| reply.error_code = 0)
        }
        ApiKey::TxnOffsetCommit if wire.has(IgnoresOffsetErrors) => success(call),
        ApiKey::OffsetFetch => call.edit(body, |reply: &mut OffsetFetchResponse| {
            let forget = |(error, offset): (&mut i16, &mut i64)| {
                if wire.has(IgnoresGroupOffsets) || (wire.has(IgnoresLookupErrors) && *error != 0) {
                    (*error, *offset) = (0, -1);
                }
            };
            // Version 8 moved the topics into groups.
            let old = reply.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            old.map(|it| (&mut it.error_code, &mut it.committed_offset)).for_each(forget);
            let topics = reply.groups.iter_mut().flat_map(|group| &mut group.topics);
            let new = topics.flat_map(|topic| &mut topic.partitions);
            new.map(|it| (&mut it.error_code, &mut it.committed_offset)).for_each(forget);
        }),
        ApiKey::Fetch => call.edit(body, |reply: &mut FetchResponse| {
            let partitions = reply.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
            partitions.for_each(|partition| fetches::misread(wire, partition));
        }),
        _ => None,
    }
}
