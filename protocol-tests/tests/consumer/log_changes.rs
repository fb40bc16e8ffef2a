//! Leaders move, and logs lose their beginning, their end or everything.

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    Consumer, ConsumerConfig, ErrorKind, OutOfRange, Position, ProducerConfig, Start, StoredOffset,
    TopicPartition,
};
use protocol_tests::bed::{Bed, soon};

use crate::support::*;

fn resetting(policy: OutOfRange) -> ConsumerConfig {
    ConsumerConfig::new().out_of_range(policy)
}

#[tokio::test(start_paused = true)]
async fn no_record_is_repeated_or_skipped_across_restarts_and_leader_moves() {
    for brokers in [1, 3] {
        let world = World::new(brokers, 1).await;
        let mut consumer = world.reader(ConsumerConfig::new()).await;
        for round in 0..8 {
            world.write(0, &format!("a{round} b{round}|c{round}")).await;
            assert_eq!(take(&mut consumer, 1).await, format!("a{round}"));
            let leader = world.cluster.leader("t", 0).unwrap();
            match round % 2 {
                0 => world.cluster.restart_broker(leader).unwrap(),
                _ => world.cluster.move_leader("t", 0, (leader + 1) % i32::from(brokers)).unwrap(),
            }
            assert_eq!(take(&mut consumer, 2).await, format!("b{round} c{round}"));
        }
        assert_quiet(&mut consumer).await;
    }
}

#[tokio::test(start_paused = true)]
async fn records_that_retention_removed_are_reported_or_passed_as_configured() {
    for (policy, expected) in
        [(OutOfRange::Fail, None), (OutOfRange::Beginning, Some("c")), (OutOfRange::End, Some("d"))]
    {
        let world = World::new(1, 1).await;
        world.write(0, "a|b|c").await;
        let mut consumer = world.reader(resetting(policy).partition_max_bytes(1)).await;
        let_it_prefetch().await;
        world.cluster.delete_records("t", 0, 2).unwrap();
        assert_eq!(take(&mut consumer, 1).await, "a");
        let_it_prefetch().await;
        world.write(0, "d").await;
        match expected {
            Some(expected) => assert_eq!(take(&mut consumer, 1).await, expected),
            None => assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::OffsetOutOfRange),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_at_the_beginning_follows_retention_until_something_is_read() {
    let world = World::new(1, 1).await;
    world.write(0, "a|b").await;
    let mut consumer = reader(&world.client, &t(0), Start::Beginning);
    consumer.pause(&t(0)).unwrap();
    assert_eq!(offset(&mut consumer, &t(0)).await, 0);
    consumer.pause(&t(0)).unwrap();
    world.cluster.delete_records("t", 0, 1).unwrap();
    consumer.resume(&t(0)).unwrap();
    assert_eq!(take(&mut consumer, 1).await, "b");
}

/// Replaces everything from offset 1 on with `log`.
async fn rewrite(world: &World, log: &str) {
    world.faults.freeze();
    world.cluster.truncate("t", 0, 1).unwrap();
    world.write(0, log).await;
    world.faults.thaw();
    let_it_prefetch().await;
}

async fn assert_truncated(consumer: &mut Consumer) {
    for _ in 0..2 {
        let error = failure(consumer).await;
        assert!(
            error.kind() == ErrorKind::LogTruncated && error.to_string().contains("to offset 1"),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_loss_of_consumed_records_is_noticed_even_if_the_log_has_grown_back() {
    for log in ["x", "x|y|z"] {
        for policy in [OutOfRange::Fail, OutOfRange::Beginning, OutOfRange::End] {
            let world = World::new(1, 1).await;
            world.write(0, "a|b|c").await;
            let mut consumer = world.reader(resetting(policy)).await;
            assert_eq!(take(&mut consumer, 3).await, "a b c");
            rewrite(&world, log).await;
            if policy == OutOfRange::Fail {
                assert_truncated(&mut consumer).await;
                consumer.seek(&t(0), Start::Offset(1)).unwrap();
            }
            assert_eq!(rest(&mut consumer).await, log.replace('|', " "), "{policy:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn lost_records_that_were_only_prefetched_are_replaced_unseen() {
    let world = World::new(1, 1).await;
    world.write(0, "a|b|c").await;
    let mut consumer = world.reader(ConsumerConfig::new()).await;
    assert_eq!(take(&mut consumer, 1).await, "a");
    rewrite(&world, "x|y|z").await;
    assert_eq!(rest(&mut consumer).await, "x y z");
}

#[tokio::test(start_paused = true)]
async fn a_stored_position_notices_a_truncation_since() {
    let world = World::new(1, 1).await;
    world.write(0, "a|b|c").await;
    let read = records(&mut world.reader(ConsumerConfig::new()).await, 2).await;
    rewrite(&world, "x|y|z").await;
    let after = |index: usize| reader(&world.client, &t(0), read[index].get().next_position().into());
    assert_eq!(rest(&mut after(0)).await, "x y z");
    assert_truncated(&mut after(1)).await;
}

#[tokio::test]
async fn a_stored_position_that_the_leader_cannot_vouch_for_is_reported() {
    let bed = Bed::start().await;
    let (partition, client) = (partition_with(&bed, "a|b").await, bed.client().await);
    for (offset, epoch, cut) in [(3, 0, "to offset 2"), (1, 99, "to an unknown offset")] {
        let stored = Position::new(offset).with_leader_epoch(epoch);
        let error = failure(&mut reader(&client, &partition, stored.into())).await;
        assert!(error.kind() == ErrorKind::LogTruncated && error.to_string().contains(cut), "{error}");
    }
}

async fn recreate(world: &World) {
    world.faults.freeze();
    world.cluster.delete_topic("t").unwrap();
    world.cluster.create_topic("t", 1).unwrap();
    world.write(0, "w|x|y|z").await;
    world.faults.thaw();
    let_it_prefetch().await;
}

#[tokio::test(start_paused = true)]
async fn a_recreated_topic_is_reported_and_never_read_from_the_old_offset() {
    for policy in [OutOfRange::Fail, OutOfRange::Beginning] {
        // With one record taken, the pause hands the other back, at an offset of the old topic.
        for (taken, pauses) in [(2, false), (2, true), (1, true)] {
            let world = World::new(1, 1).await;
            world.write(0, "a b").await;
            let mut consumer = world.reader(resetting(policy)).await;
            records(&mut consumer, taken).await;
            recreate(&world).await;
            if pauses {
                consumer.pause(&t(0)).unwrap();
                consumer.resume(&t(0)).unwrap();
            }
            assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::TopicRecreated);
            if policy == OutOfRange::Fail {
                assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::TopicRecreated);
                consumer.seek(&t(0), Start::Beginning).unwrap();
            }
            assert_eq!(rest(&mut consumer).await, "w x y z", "{policy:?}, {taken} taken");
        }
    }
}

#[tokio::test]
async fn a_stored_offset_goes_on_in_its_topic_and_in_no_other() {
    let bed = Bed::start().await;
    let (partition, client) = (partition_with(&bed, "a b").await, bed.client().await);
    let mut first = reader(&client, &partition, Start::Beginning);
    assert_eq!(take(&mut first, 1).await, "a");
    let stored = first.stored_offset(&partition).unwrap();
    assert_eq!(stored.topic_id(), client.describe_topic(partition.topic()).await.unwrap().id());
    assert_eq!(take(&mut reader(&client, &partition, stored.into()), 1).await, "b");

    let other = partition_with(&bed, "x y").await;
    let mut sought = reader(&client, &other, Start::Beginning);
    sought.seek(&other, stored.into()).unwrap();
    for mut consumer in [reader(&client, &other, stored.into()), sought] {
        assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::TopicRecreated);
    }

    let stopped = |partition: &TopicPartition, stored: StoredOffset| {
        let mut consumer = reader(&client, partition, stored.into());
        consumer.stop_at(partition, Some(1)).unwrap();
        consumer
    };
    assert!(soon(stopped(&partition, stored).recv()).await.unwrap().is_none());
    assert_eq!(failure(&mut stopped(&other, stored)).await.kind(), ErrorKind::TopicRecreated);
    let beyond = StoredOffset::new(Position::new(9), stored.topic_id());
    assert_eq!(failure(&mut stopped(&partition, beyond)).await.kind(), ErrorKind::OffsetOutOfRange);
}

#[tokio::test]
async fn a_topic_that_is_deleted_while_it_is_read_is_reported_as_gone_and_then_as_new() {
    let bed = Bed::start().await;
    let partition = partition_with(&bed, "a").await;
    let client = bed.builder().unknown_topic_timeout(SECOND / 10).connect().await.unwrap();
    let mut consumer = reader(&client, &partition, Start::Beginning);
    assert_eq!(take(&mut consumer, 1).await, "a");
    bed.direct.delete_topic(partition.topic()).await.unwrap();
    assert_eq!(failure(&mut consumer).await.kind(), ErrorKind::UnknownTopic);

    bed.direct.create_topic(kafka_txn::NewTopic::new(partition.topic()).partitions(1)).await.unwrap();
    write(&bed.direct, &partition, "x|y").await;
    let mut kind = ErrorKind::UnknownTopic;
    while kind == ErrorKind::UnknownTopic {
        kind = failure(&mut consumer).await.kind();
    }
    assert_eq!(kind, ErrorKind::TopicRecreated);
}

/// The runtime has one thread, so a drop that waited for the consumer's task would never return.
#[tokio::test(start_paused = true)]
async fn dropping_the_consumer_of_a_deleted_topic_ends_all_its_work() {
    let world = World::new(1, 1).await;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    world.write(0, "a|b").await;
    world.client.partitions("t").await.unwrap();
    let_it_prefetch().await;
    let before = tasks();
    let mut consumer = world.reader(ConsumerConfig::new()).await;
    assert_eq!(take(&mut consumer, 1).await, "a");
    world.cluster.delete_topic("t").unwrap();
    tokio::time::sleep(SECOND).await;
    assert!(tasks() > before);
    drop(consumer);
    let_it_prefetch().await;
    let requests = [Api::Fetch, Api::Metadata].map(|api| world.faults.on(api).watch());
    let_it_prefetch().await;
    assert_eq!((tasks(), requests.map(|it| it.hits())), (before, [0, 0]));
}

#[tokio::test]
async fn the_consumer_of_a_deleted_topic_is_dropped_with_a_batch_held_and_a_fetch_unanswered() {
    let bed = Bed::start().await;
    let partition = partition_with(&bed, "a b|c").await;
    let client = bed.builder().request_timeout(600 * SECOND).connect().await.unwrap();
    let unanswered = bed.faults.on(Api::Fetch).skip(1).inject(Fault::hold_request());
    let mut consumer = reader(&client, &partition, Start::Beginning);
    let batch = soon(consumer.recv()).await.unwrap().expect("there are records");
    soon(unanswered.hit()).await;
    bed.direct.delete_topic(partition.topic()).await.unwrap();
    // On a thread of its own, so that a drop that blocks fails the test instead of hanging it.
    let (dropped, done) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        drop(consumer);
        dropped.send(())
    });
    soon(done).await.unwrap();
    assert_eq!(batch.iter().map(|it| it.value().unwrap()).collect::<Vec<_>>(), [b"a", b"b"]);
}

/// Its fetches bring `a`, then `b`, and then read ahead for the marker.
async fn reader_of_a_long_transaction(world: &World) -> Consumer {
    world.write(0, "a").await;
    let mut producer = transactional(&world.direct, ProducerConfig::new()).await;
    open(&mut producer, &t(0), "b|c|d|e").await.commit().await.unwrap();
    let_it_prefetch().await;
    world.reader(resetting(OutOfRange::End).partition_max_bytes(1)).await
}

#[tokio::test(start_paused = true)]
async fn an_offset_that_is_out_of_range_while_reading_ahead_does_not_reset_the_position() {
    let world = World::new(1, 1).await;
    let refusal = world.faults.on(Api::Fetch).skip(3).once().inject(Fault::error(1));
    let mut consumer = reader_of_a_long_transaction(&world).await;
    assert_eq!((take(&mut consumer, 5).await.as_str(), refusal.hits()), ("a b c d e", 1));
}

#[tokio::test(start_paused = true)]
async fn reading_ahead_starts_over_in_the_log_of_a_new_leader() {
    let world = World::new(1, 1).await;
    let held = world.faults.on(Api::Fetch).skip(3).once().inject(Fault::hold_request());
    let mut consumer = reader_of_a_long_transaction(&world).await;
    assert_eq!(take(&mut consumer, 1).await, "a");
    let_it_prefetch().await;
    assert_eq!(held.hits(), 1);
    // The new log ends just where the reader was looking for the marker.
    rewrite(&world, "x|y").await;
    held.release();
    assert_eq!(take(&mut consumer, 2).await, "x y");
}
