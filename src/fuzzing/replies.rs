//! Every call's decoder, at every version that the client speaks.
//!
//! The input is a byte that picks the call, a byte that picks the version, and a reply without its size
//! and correlation id. After the byte 255 comes a message between group members instead.

use std::time::Duration;

use bytes::Bytes;

#[cfg(feature = "groups")]
use super::members;
use crate::batch::HEADER_BYTES;
use crate::types::{
    CommittedOffset, Isolation, Position, ProducerIdentity, TopicId, TopicPartition, TransactionVersion,
};
use crate::wire::*;

pub(super) const TIME: Duration = Duration::from_secs(1);
#[cfg(feature = "groups")]
const BETWEEN_MEMBERS: u8 = 255;

/// The short name and the small id are easy for a fuzzer to put in a reply.
fn partition() -> TopicPartition {
    TopicPartition::new("t", 0)
}

fn topic_id() -> Option<TopicId> {
    TopicId::new(1)
}

fn transactor(version: TransactionVersion) -> Transactor {
    Transactor { id: "t".into(), identity: ProducerIdentity { producer_id: 0, epoch: 0 }, version }
}

fn question<T>(about: T) -> Vec<Question<T>> {
    vec![Question { partition: partition(), leader_epoch: 0, about }]
}

fn fetch() -> Request {
    let wanted = |partition, topic_id| FetchPartition { partition, topic_id, leader_epoch: 0, offset: 0 };
    let in_fixtures = TopicPartition::new("transactions", 0);
    Request::from(Fetch {
        rack: None,
        isolation: Isolation::ReadCommitted,
        max_wait: TIME,
        min_bytes: 1,
        max_bytes: 1 << 20,
        partition_max_bytes: 1 << 20,
        max_batch_bytes: 1 << 20,
        partitions: vec![wanted(partition(), topic_id()), wanted(in_fixtures, TopicId::new(2))],
    })
}

fn produce() -> Request {
    let (header, body) = ([0; HEADER_BYTES], Bytes::new());
    let batch = ProduceBatch { partition: partition(), topic_id: topic_id(), header, body, tag: (0, 0) };
    Produce { transaction: None, timeout: TIME, batches: vec![batch] }.into()
}

fn commit_offsets(version: TransactionVersion) -> Request {
    TxnOffsetCommit { from: transactor(version), group: "g".into(), member: None, offsets: offsets() }.into()
}

fn offsets() -> Vec<(TopicPartition, CommittedOffset)> {
    vec![(partition(), Position::new(0).into())]
}

/// Between them, these speak every version of every call.
pub(super) const CALLS: &[fn() -> Request] = {
    use TransactionVersion::{V1, V2};
    &[
        fetch,
        || {
            Metadata { topics: vec!["t".into(), "orders".into(), "missing".into()], create_topics: false }
                .into()
        },
        || ApiVersions::PREFERRED.into(),
        produce,
        || FindCoordinator(CoordinatorKey::Group("g".into())).into(),
        || {
            ListOffsets { isolation: Isolation::ReadCommitted, partitions: question(OffsetQuery::Latest) }
                .into()
        },
        || OffsetForLeaderEpoch { partitions: question(0) }.into(),
        || OffsetFetch { group: "g".into(), partitions: vec![partition()] }.into(),
        || InitProducerId { transactional_id: None, transaction_timeout: TIME, current: None }.into(),
        || AddPartitionsToTxn { from: transactor(V1), partitions: vec![partition()] }.into(),
        || AddOffsetsToTxn { from: transactor(V1), group: "g".into() }.into(),
        || commit_offsets(V1),
        || commit_offsets(V2),
        || EndTxn { from: transactor(V1), commit: true }.into(),
        || EndTxn { from: transactor(V2), commit: true }.into(),
        || DescribeTransaction { id: "t".into() }.into(),
        || SaslHandshake { mechanism: "PLAIN" }.into(),
        || SaslAuthenticate(crate::config::Secret(Bytes::new())).into(),
        #[cfg(feature = "admin")]
        || {
            let (name, replicas, configs, dry_run) = ("t".into(), Vec::new(), Vec::new(), false);
            CreateTopic {
                name,
                partitions: 1,
                replication_factor: 1,
                replicas,
                configs,
                dry_run,
                timeout: TIME,
            }
            .into()
        },
        #[cfg(feature = "admin")]
        || DeleteTopic { name: "t".into(), timeout: TIME }.into(),
        #[cfg(feature = "admin")]
        || DescribeTopics(None).into(),
        #[cfg(feature = "admin")]
        || DescribeConfigs(crate::ConfigResource::AllBrokers).into(),
        #[cfg(feature = "admin")]
        || {
            AlterConfigs { resource: crate::ConfigResource::AllBrokers, changes: crate::ConfigChanges::new() }
                .into()
        },
        #[cfg(feature = "admin")]
        || {
            CreatePartitions { name: "t".into(), total: 2, replicas: None, dry_run: false, timeout: TIME }
                .into()
        },
        #[cfg(feature = "admin")]
        || DeleteRecords { partition: partition(), before: 0, timeout: TIME }.into(),
        #[cfg(feature = "admin")]
        || ListTransactions(crate::TransactionFilter::new()).into(),
        #[cfg(feature = "admin")]
        || DescribeProducers(vec![partition()]).into(),
        #[cfg(feature = "admin")]
        || {
            WriteAbortMarker {
                partition: partition(),
                identity: transactor(V1).identity,
                coordinator_epoch: 0,
            }
            .into()
        },
        #[cfg(all(feature = "admin", feature = "groups"))]
        || ListGroups.into(),
        #[cfg(all(feature = "admin", feature = "groups"))]
        || DescribeClassicGroup("g".into()).into(),
        #[cfg(all(feature = "admin", feature = "groups"))]
        || DescribeConsumerGroup("g".into()).into(),
        #[cfg(all(feature = "admin", feature = "groups"))]
        || DeleteGroup("g".into()).into(),
        #[cfg(all(feature = "admin", feature = "groups"))]
        || AllOffsets("g".into()).into(),
        #[cfg(all(feature = "admin", feature = "groups"))]
        || DeleteOffsets { group: "g".into(), partitions: vec![partition()] }.into(),
        #[cfg(feature = "groups")]
        members::join,
        #[cfg(feature = "groups")]
        members::sync,
        #[cfg(feature = "groups")]
        || Heartbeat { group: "g".into(), member: members::member() }.into(),
        #[cfg(feature = "groups")]
        || LeaveGroup { group: "g".into(), member: members::member() }.into(),
        #[cfg(feature = "groups")]
        members::heartbeat,
        #[cfg(feature = "groups")]
        || OffsetCommit { group: "g".into(), member: None, offsets: offsets() }.into(),
        #[cfg(feature = "groups")]
        || ListTopics(None).into(),
    ]
};

/// For each call and version, the fixtures and the skeletons that decode. There is at least one.
pub fn seeds() -> Vec<Vec<u8>> {
    let captured = ["fetch", "metadata", "api-versions"].map(super::fixtures);
    let skeletons = skeletons();
    let mut seeds = Vec::new();
    for (call, request) in CALLS.iter().enumerate() {
        for (version, number) in request().versions().enumerate() {
            let input = |reply: &[u8]| [&[call as u8, version as u8], reply].concat();
            let valid = |seed: &Vec<u8>| run(seed) > 0;
            let real = captured.get(call).into_iter().flatten().map(|(_, frame)| input(&frame[8..]));
            let before = seeds.len();
            seeds.extend(real.filter(valid));
            seeds.extend(skeletons.iter().map(|reply| input(reply)).find(valid));
            assert!(seeds.len() > before, "{} v{number} has no seed", request().name());
        }
    }
    #[cfg(feature = "groups")]
    seeds.extend(members::seeds().into_iter().map(|message| [vec![BETWEEN_MEMBERS], message].concat()));
    seeds
}

/// Replies are mostly alike: some fixed fields, one topic with one partition, and more fixed fields. One
/// of these fits each call, in either encoding.
fn skeletons() -> Vec<Vec<u8>> {
    let by_id = [&[2][..], &1u128.to_be_bytes(), &[2]].concat();
    let described = b"\x02\0\0\x02t\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01";
    let created = b"\x02\x02t\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
    // One result that is not a topic's, as in most of administration.
    let results: [&[u8]; 5] = [
        b"\0\0\0\x01",
        b"\x02\0\0\0\0\x01",
        b"\x02\0\0\0\0\0\0\0\0\x02\x02t\x02",
        b"\x02\0\0\x01\x01\x01\x01\x01",
        b"\x02\0\0\0\x01\x01\0\0\0\0\0\0\0\0\x01\x01",
    ];
    // The second has the flag that JoinGroup gained in version 9.
    let joined: [&[u8]; 2] = [b"\x06range\x02m\x02m\x02\x02m\0\x01", b"\x06range\x02m\0\x02m\x02\x02m\0\x01"];
    let middles: [&[u8]; 9] = [
        b"\0\0\0\x01\0\x01t\0\0\0\x01",
        b"\x02\x02t\x02",
        &by_id,
        described,
        created,
        joined[0],
        joined[1],
        b"\x01",
        b"",
    ];
    let mut skeletons = Vec::new();
    for middle in middles.into_iter().chain(results) {
        for before in 0..16 {
            skeletons.push([&vec![0; before], middle, &[0; 64]].concat());
            // An empty array, which is not a zero in the flexible encoding, may follow.
            skeletons.extend(
                (0..40).map(|gap| [&vec![0; before], middle, &vec![0; gap], &[1], &[0; 32]].concat()),
            );
        }
    }
    skeletons
}

/// Returns 1 if the reply decoded.
pub fn run(input: &[u8]) -> usize {
    #[cfg(feature = "groups")]
    if let [BETWEEN_MEMBERS, message @ ..] = input {
        return members::run(message);
    }
    let [call, version, reply @ ..] = input else { return 0 };
    let request = CALLS[usize::from(*call) % CALLS.len()]();
    let versions = request.versions();
    let version = versions.start() + i16::from(*version) % (versions.end() - versions.start() + 1);
    let Ok((exchange, _)) = request.decode(version, 0, [&[0; 4], reply].concat().into()) else { return 0 };
    // Callers index the answers by the position of their questions.
    let (questions, answers) = match exchange {
        Exchange::Fetch(asked, Ok(reply)) => (asked.partitions.len(), reply.partitions.len()),
        Exchange::Metadata(asked, Ok(reply)) => (asked.topics.len(), reply.topics.len()),
        Exchange::Produce(asked, Ok(reply)) => (asked.batches.len(), reply.len()),
        Exchange::ListOffsets(asked, Ok(reply)) => (asked.partitions.len(), reply.len()),
        Exchange::OffsetForLeaderEpoch(asked, Ok(reply)) => (asked.partitions.len(), reply.len()),
        Exchange::OffsetFetch(asked, Ok(Ok(reply))) => (asked.partitions.len(), reply.len()),
        Exchange::AddPartitionsToTxn(asked, Ok(reply)) => (asked.partitions.len(), reply.len()),
        Exchange::TxnOffsetCommit(asked, Ok(reply)) => (asked.offsets.len(), reply.len()),
        #[cfg(feature = "groups")]
        Exchange::OffsetCommit(asked, Ok(reply)) => (asked.offsets.len(), reply.len()),
        _ => return 1,
    };
    assert_eq!(questions, answers);
    1
}
