//! Refusals, damage and things that do not exist.

use kafka_txn::testing::{Api, Fault, Resource};
use kafka_txn::{ConsumerConfig, ErrorCode, ErrorKind, Position, Start, TopicPartition};
use protocol_tests::bed::{Bed, soon, unique};
use tokio::time::Instant;

use crate::support::*;

const UNKNOWN_LEADER_EPOCH: i16 = 75;
const PASSING: [i16; 10] = [3, 5, 6, 9, 56, 74, UNKNOWN_LEADER_EPOCH, 78, 100, 103];

#[tokio::test]
async fn a_passing_refusal_of_any_request_is_retried_unseen() {
    let bed = Bed::start().await;
    let (partition, client) = (partition_with(&bed, "a|b").await, bed.client().await);
    let stored = Start::from(Position::new(0).with_leader_epoch(0));
    let requests =
        [(Api::Fetch, stored), (Api::ListOffsets, Start::Beginning), (Api::OffsetForLeaderEpoch, stored)];
    for (api, start) in requests {
        for code in PASSING {
            let refusals = bed.faults.on(api).times(2).inject(Fault::error(code));
            let lookups = bed.faults.on(Api::Metadata).watch();
            let mut consumer = reader(&client, &partition, start);
            consumer.stop_at(&partition, Some(2)).unwrap();
            assert_eq!((&*drain(&mut consumer).await, refusals.hits()), ("a b", 2), "{api:?} {code}");
            if code != UNKNOWN_LEADER_EPOCH {
                soon(lookups.hit_times(2)).await;
            }
        }
    }
}

#[tokio::test]
async fn a_lost_or_broken_reply_neither_skips_nor_repeats() {
    let bed = Bed::start().await;
    let (partition, client) = (partition_with(&bed, "a|b|c").await, bed.client().await);
    for fault in [Fault::drop_request_and_cut(), Fault::drop_reply_and_cut(), Fault::cut_reply_after(100)] {
        let rule = bed.faults.on(Api::Fetch).skip(1).once().inject(fault);
        let config = ConsumerConfig::new().fetch_max_bytes(1);
        let mut consumer = reader_with(&client, &partition, Start::Beginning, config);
        consumer.stop_at(&partition, Some(3)).unwrap();
        assert_eq!((&*drain(&mut consumer).await, rule.hits()), ("a b c", 1));
    }
}

#[tokio::test]
async fn a_lasting_refusal_or_damage_is_reported_and_nothing_is_skipped() {
    let bed = Bed::start().await;
    let partition = partition_with(&bed, "a|b").await;
    let client = bed.builder().max_retry_backoff(SECOND / 20).connect().await.unwrap();
    for (fault, kind, code) in [
        (Fault::error(1), ErrorKind::OffsetOutOfRange, Some(1)),
        (Fault::error(2), ErrorKind::CorruptBatch, Some(2)),
        (Fault::error(29), ErrorKind::Authorization, Some(29)),
        (Fault::error(76), ErrorKind::Unsupported, Some(76)),
        (Fault::error(9999), ErrorKind::Broker, Some(9999)),
        (Fault::top_level_error(-1), ErrorKind::Broker, Some(-1)),
        (Fault::corrupt_records(65), ErrorKind::CorruptBatch, None),
        // Bytes, but not one whole batch.
        (Fault::cut_records(100), ErrorKind::CorruptBatch, None),
    ] {
        let rule = bed.faults.on(Api::Fetch).inject(fault);
        let mut consumer = reader(&client, &partition, Start::Offset(0));
        consumer.stop_at(&partition, Some(2)).unwrap();
        for _ in 0..2 {
            let error = failure(&mut consumer).await;
            assert_eq!((error.kind(), error.code()), (kind, code.map(ErrorCode::new)), "{error}");
            assert!(error.to_string().contains(&partition.to_string()), "{error}");
            assert_eq!(offset(&mut consumer, &partition).await, 0);
        }
        rule.remove();
        // One more failure may have been on its way.
        let first = soon(futures::StreamExt::next(&mut consumer.stream())).await.unwrap();
        assert_eq!(drain(&mut consumer).await, if first.is_ok() { "b" } else { "a b" });
    }
}

#[tokio::test(start_paused = true)]
async fn the_batches_before_a_damaged_one_and_other_partitions_are_still_delivered() {
    let world = World::new(1, 2).await;
    world.write(0, "a|b").await;
    world.faults.on(Api::Fetch).partition("t", 0).inject(Fault::corrupt_records(usize::MAX));
    let mut consumer = world.reader(ConsumerConfig::new()).await;
    assert_eq!(take(&mut consumer, 1).await, "a");
    assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::CorruptBatch);
    world.write(1, "other").await;
    assert_eq!(take(&mut consumer, 1).await, "other");
    assert_eq!(offset(&mut consumer, &t(0)).await, 1);
}

#[tokio::test]
async fn a_missing_topic_or_partition_is_named_and_not_created() {
    let bed = Bed::start().await;
    let client = bed.builder().unknown_topic_timeout(SECOND / 10).connect().await.unwrap();
    let (missing, existing) = (unique("missing"), partition_with(&bed, "a").await);
    for (partition, why) in [
        (TopicPartition::new(&missing, 0), "does not exist"),
        (TopicPartition::new(existing.topic(), 1), "has no partition 1"),
    ] {
        for start in [Start::Beginning, Start::Offset(0)] {
            let error = failure(&mut reader(&client, &partition, start)).await;
            assert!(error.kind() == ErrorKind::UnknownTopic && error.to_string().contains(why), "{error}");
        }
    }
    let mut consumer = client.consumer(ConsumerConfig::new()).unwrap();
    assert_eq!(
        consumer.assign_topic(&missing, Start::End).await.unwrap_err().kind(),
        ErrorKind::UnknownTopic
    );
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_position_of_a_missing_partition_fails_even_if_it_is_paused() {
    let world = World::new(1, 1).await;
    let mut consumer = reader(&world.client, &t(1), Start::Beginning);
    consumer.pause(&t(1)).unwrap();
    let began = Instant::now();
    assert_eq!(soon(consumer.position(&t(1))).await.unwrap_err().kind(), ErrorKind::UnknownTopic);
    assert!(began.elapsed() < 10 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn reading_begins_once_a_partition_appears_or_access_is_granted() {
    let world = World::new(1, 1).await;
    let mut consumer = reader(&world.client, &t(1), Start::Beginning);
    assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::UnknownTopic);
    world.cluster.add_partitions("t", 1).unwrap();
    world.write(1, "a").await;
    assert_eq!(take(&mut consumer, 1).await, "a");

    world.cluster.deny(Resource::Topic("t"));
    assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::Authorization);
    world.cluster.allow(Resource::Topic("t"));
    world.write(1, "b").await;
    assert_eq!(take(&mut consumer, 1).await, "b");
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_reported_after_the_operation_timeout_and_then_outlived() {
    for outage in [
        |world: &World| world.faults.refuse_all(),
        |world: &World| world.faults.blackhole_all(),
        |world: &World| drop(world.faults.on(Api::Fetch).inject(Fault::error(6))),
    ] {
        let world = World::new(2, 1).await;
        world.write(0, "a").await;
        let mut consumer = world.reader(ConsumerConfig::new()).await;
        assert_eq!(take(&mut consumer, 1).await, "a");
        let began = Instant::now();
        outage(&world);
        let error = tokio::time::timeout(125 * SECOND, consumer.recv()).await.unwrap().unwrap_err();
        assert!(error.kind() == ErrorKind::TimedOut && began.elapsed() >= 60 * SECOND, "{error}");
        world.faults.clear();
        world.write(0, "b").await;
        assert_eq!(rest(&mut consumer).await, "b");
    }
}

#[tokio::test(start_paused = true)]
async fn a_brief_outage_while_the_application_is_slow_is_not_reported() {
    let world = World::new(1, 1).await;
    world.write(0, "a|b|c").await;
    let client = builder_for(&world.cluster).metadata_max_age(SECOND);
    let client = client.connector(world.faults.connector(world.cluster.connector())).connect().await.unwrap();
    let mut consumer =
        reader_with(&client, &t(0), Start::Beginning, ConsumerConfig::new().partition_max_bytes(1));
    let_it_prefetch().await;
    let election = world.faults.on(Api::Metadata).times(2).inject(Fault::no_leader());
    tokio::time::sleep(100 * SECOND).await;
    assert_eq!((&*rest(&mut consumer).await, election.hits()), ("a b c", 2));
}
