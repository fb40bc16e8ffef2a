//! Where reading starts and stops, and what the position says in between.

use kafka_txn::{ConsumerConfig, ErrorKind, OutOfRange, Position, Record, Start, TopicPartition};
use protocol_tests::bed::{Bed, eventually, soon};

use crate::support::*;

#[tokio::test]
async fn each_kind_of_start_finds_its_record() {
    let bed = Bed::start().await;
    let partition = TopicPartition::new(bed.topic_with(1, &[("retention.ms", "-1")]).await, 0);
    let at = |value: &'static str, time| Record::new(value).timestamp(time);
    let batches = [vec![at("a", 1000), at("b", 2000)], vec![at("c", 1500), at("d", 3000)]];
    write_batches(&bed.direct, &partition, batches).await;
    let client = bed.client().await;
    let first = records(&mut reader(&client, &partition, Start::Beginning), 1).await;
    for (start, position, expected) in [
        (Start::Beginning, 0, "a b c d"),
        (Start::End, 4, ""),
        (Start::Offset(3), 3, "d"),
        (Position::new(2).into(), 2, "c d"),
        (first[0].get().next_position().into(), 1, "b c d"),
        (Start::Timestamp(-1), 0, "a b c d"),
        (Start::Timestamp(1000), 0, "a b c d"),
        (Start::Timestamp(1500), 1, "b c d"),
        (Start::Timestamp(2001), 3, "d"),
        (Start::Timestamp(3001), 4, ""),
        (Start::Timestamp(i64::MAX), 4, ""),
    ] {
        let mut consumer = reader(&client, &partition, start);
        assert_eq!(offset(&mut consumer, &partition).await, position, "{start:?}");
        assert_eq!(rest(&mut consumer).await, expected, "{start:?}");
    }
}

#[tokio::test]
async fn a_stop_holds_at_every_offset_and_reading_goes_on_once_it_is_moved() {
    let bed = Bed::start().await;
    let partition = mixed_partition(&bed).await;
    let mut consumer = reader(&bed.client().await, &partition, Start::Beginning);
    let (all, before) = (["a", "b", "c"], [0, 1, 2, 2, 2, 2, 2, 3, 3]);
    for (stop, count) in (0..).zip(before) {
        consumer.stop_at(&partition, Some(stop)).unwrap();
        consumer.seek(&partition, Start::Beginning).unwrap();
        assert_eq!(drain(&mut consumer).await, all[..count].join(" "), "before {stop}");
        assert!(matches!(consumer.recv().await, Ok(None)));
        assert!(offset(&mut consumer, &partition).await >= stop);
        consumer.stop_at(&partition, Some(8)).unwrap();
        assert_eq!(drain(&mut consumer).await, all[count..].join(" "), "from {stop}");
    }
}

#[tokio::test]
async fn the_end_comes_only_when_every_partition_has_stopped() {
    let bed = Bed::start().await;
    let mut consumer = bed.client().await.consumer(ConsumerConfig::new()).unwrap();
    let partitions = consumer.assign_topic(&bed.topic(3).await, Start::Beginning).await.unwrap();
    write(&bed.direct, &partitions[0], "a").await;
    consumer.stop_at_current_end().await.unwrap();
    consumer.stop_at(&partitions[1], None).unwrap();
    write(&bed.direct, &partitions[0], "late").await;
    assert_eq!(take(&mut consumer, 1).await, "a");
    assert!(tokio_test::task::spawn(consumer.recv()).poll().is_pending());
    write(&bed.direct, &partitions[1], "b").await;
    consumer.stop_at(&partitions[1], Some(1)).unwrap();
    assert_eq!(drain(&mut consumer).await, "b");
}

#[tokio::test(start_paused = true)]
async fn offsets_cover_what_was_handed_out_and_nothing_prefetched() {
    let world = World::new(1, 2).await;
    world.write(0, "a b c|d").await;
    let mut consumer = world.reader(ConsumerConfig::new()).await;
    let_it_prefetch().await;
    for (handed_out, value) in (0..).zip(["a", "b", "c", "d"]) {
        let offsets = consumer.offsets("g");
        let listed: Vec<_> =
            offsets.positions().map(|(it, position)| (it.clone(), position.offset())).collect();
        assert_eq!(listed, [(t(0), handed_out), (t(1), 0)]);
        assert_eq!(consumer.lag(&t(0)), Some(4 - handed_out as u64));
        assert_eq!(take(&mut consumer, 1).await, value);
    }
    assert_eq!(consumer.position(&t(0)).await.unwrap(), Position::new(4).with_leader_epoch(0));
}

#[tokio::test]
async fn an_offset_past_the_end_is_reported_or_reset_as_configured() {
    let bed = Bed::start().await;
    let (partition, client) = (partition_with(&bed, "a").await, bed.client().await);
    let with = |policy| {
        reader_with(&client, &partition, Start::Offset(99), ConsumerConfig::new().out_of_range(policy))
    };

    let mut failing = with(OutOfRange::Fail);
    for _ in 0..2 {
        let error = failure(&mut failing).await;
        assert!(
            error.kind() == ErrorKind::OffsetOutOfRange && error.to_string().contains("offset 99"),
            "{error}"
        );
        assert_eq!(error.partition(), Some(&partition));
    }
    failing.seek(&partition, Start::Offset(0)).unwrap();
    assert_eq!(take(&mut failing, 1).await, "a");

    assert_eq!(take(&mut with(OutOfRange::Beginning), 1).await, "a");

    let mut at_end = with(OutOfRange::End);
    eventually(async || (offset(&mut at_end, &partition).await == 1).then_some(())).await;
    write(&bed.direct, &partition, "b").await;
    assert_eq!(take(&mut at_end, 1).await, "b");
}

#[tokio::test(start_paused = true)]
async fn misuse_is_refused_at_once() {
    let world = World::new(1, 1).await;
    let mut consumer = world.client.consumer(ConsumerConfig::new()).unwrap();
    for result in [
        soon(consumer.recv()).await.map(drop),
        soon(consumer.position(&t(0))).await.map(drop),
        consumer.seek(&t(0), Start::End),
        consumer.pause(&t(0)),
        consumer.resume(&t(0)),
        consumer.stop_at(&t(0), None),
    ] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::InvalidState);
    }
    for result in [
        consumer.assign(t(0), Start::Offset(-1)),
        consumer.assign(t(-1), Start::End),
        consumer.assign(TopicPartition::new("a b", 0), Start::End),
        world.client.consumer(ConsumerConfig::new().buffer_bytes(0)).map(drop),
    ] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Config);
    }
    assert_eq!(consumer.assignment(), []);
}
