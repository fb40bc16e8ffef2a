//! What read_committed delivers.

use kafka_txn::testing::{Api, Cluster, Fault, KafkaRelease};
use kafka_txn::{Compression, ConsumerConfig, Isolation, OutOfRange, ProducerConfig, Start, TopicPartition};
use protocol_tests::bed::{Bed, eventually, on_each_version, unique};

use crate::support::*;

#[tokio::test]
async fn nothing_of_an_aborted_transaction_is_delivered_in_any_codec() {
    use Compression::*;
    on_each_version(async |bed| {
        for codec in [None, Gzip, Snappy, Lz4, Zstd] {
            let partition = partition_with(&bed, "").await;
            let mut producer = transactional(&bed.direct, ProducerConfig::new().compression(codec)).await;
            let (aborted, committed) = ("x".repeat(500), "a".repeat(500));
            open(&mut producer, &partition, &aborted).await.abort().await.unwrap();
            open(&mut producer, &partition, &committed).await.commit().await.unwrap();
            assert_eq!(bed.committed(partition.topic()).await, [committed], "{codec}");
            assert_eq!(bed.batches(partition.topic(), 0).await[0].compression().unwrap(), codec);
        }
    })
    .await;
}

#[tokio::test]
async fn of_commit_abort_and_commit_in_one_fetch_the_first_and_third_are_delivered() {
    on_each_version(async |bed| {
        let partition = mixed_partition(&bed).await;
        let fetches = bed.faults.on(Api::Fetch).watch();
        let mut consumer = reader(&bed.client().await, &partition, Start::Beginning);
        consumer.stop_at(&partition, Some(8)).unwrap();
        assert_eq!((&*drain(&mut consumer).await, fetches.hits()), ("a b c", 1));
    })
    .await;
}

#[tokio::test]
async fn reading_may_start_on_any_record_or_marker_with_any_fetch_size() {
    on_each_version(async |bed| {
        let (partition, client) = (mixed_partition(&bed).await, bed.client().await);
        for size in [1, 200, 1 << 20] {
            let config = ConsumerConfig::new().partition_max_bytes(size);
            let mut consumer = reader_with(&client, &partition, Start::End, config);
            consumer.stop_at(&partition, Some(8)).unwrap();
            for (start, expected) in (0..).zip(["a b c", "b c", "c", "c", "c", "c", "c", "", ""]) {
                consumer.seek(&partition, Start::Offset(start)).unwrap();
                assert_eq!(drain(&mut consumer).await, expected, "from {start}, {size} bytes at a time");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn interleaved_transactions_are_told_apart_in_any_order_of_the_aborted_list() {
    on_each_version(async |bed| {
        let partition = partition_with(&bed, "a").await;
        let mut one = transactional(&bed.direct, ProducerConfig::new()).await;
        let mut two = transactional(&bed.direct, ProducerConfig::new()).await;
        let long = open(&mut one, &partition, "x").await;
        open(&mut two, &partition, "b").await.commit().await.unwrap();
        open(&mut two, &partition, "y").await.abort().await.unwrap();
        write(&bed.direct, &partition, "c").await;
        long.abort().await.unwrap();
        open(&mut one, &partition, "d").await.commit().await.unwrap();
        bed.settled(partition.topic()).await;
        for fault in [Fault::default(), Fault::reverse_aborted()] {
            let rule = bed.faults.on(Api::Fetch).inject(fault);
            assert_eq!(rest(&mut reader(&bed.client().await, &partition, Start::Beginning)).await, "a b c d");
            rule.remove();
        }
    })
    .await;
}

#[tokio::test]
async fn the_position_passes_an_aborted_transaction_many_times_the_fetch_size() {
    on_each_version(async |bed| {
        let partition = partition_with(&bed, "").await;
        let mut producer = transactional(&bed.direct, ProducerConfig::new()).await;
        open(&mut producer, &partition, &vec!["x".repeat(900); 30].join("|")).await.abort().await.unwrap();
        let config = ConsumerConfig::new().fetch_max_bytes(1024);
        let mut consumer = reader_with(&bed.client().await, &partition, Start::Beginning, config);
        eventually(async || (offset(&mut consumer, &partition).await == 31).then_some(())).await;
        write(&bed.direct, &partition, "a").await;
        assert_eq!(take(&mut consumer, 1).await, "a");
    })
    .await;
}

#[tokio::test]
async fn a_log_that_ends_in_a_marker_is_read_to_a_lag_of_zero() {
    on_each_version(async |bed| {
        let (partition, group) = (mixed_partition(&bed).await, unique("group"));
        let mut consumer = reader(&bed.client().await, &partition, Start::Beginning);
        assert_eq!((&*take(&mut consumer, 1).await, consumer.lag(&partition)), ("a", Some(7)));
        assert_eq!((&*rest(&mut consumer).await, consumer.lag(&partition)), ("b c", Some(0)));

        let mut producer = transactional(&bed.direct, ProducerConfig::new()).await;
        let transaction = producer.begin().await.unwrap();
        transaction.send_offsets(consumer.offsets(&group)).await.unwrap();
        transaction.commit().await.unwrap();
        let committed = bed.direct.committed_positions(&group, &consumer.assignment()).await.unwrap();
        assert_eq!(committed[&partition], consumer.position(&partition).await.unwrap());
        assert_eq!(committed[&partition].offset(), consumer.watermarks(&partition).unwrap().high_watermark());
    })
    .await;
}

#[tokio::test]
async fn with_a_transaction_open_the_end_is_the_last_stable_offset() {
    on_each_version(async |bed| {
        let (partition, client) = (partition_with(&bed, "a").await, bed.client().await);
        let mut producer = transactional(&bed.direct, ProducerConfig::new()).await;
        let transaction = open(&mut producer, &partition, "b").await;
        write(&bed.direct, &partition, "c").await;

        let mut first = reader(&client, &partition, Start::Beginning);
        assert_eq!((&*rest(&mut first).await, first.lag(&partition)), ("a", Some(0)));
        let looked_up = client.watermarks(&first.assignment()).await.unwrap()[&partition];
        assert_eq!((looked_up.last_stable_offset(), looked_up.high_watermark()), (1, 3));
        assert_eq!(first.watermarks(&partition), Some(looked_up));

        let mut at_end = reader(&client, &partition, Start::End);
        let resetting = ConsumerConfig::new().out_of_range(OutOfRange::End);
        let mut reset = reader_with(&client, &partition, Start::Offset(99), resetting);
        // This offset is in the log, though it cannot be read yet.
        let mut beyond = reader(&client, &partition, Start::Offset(2));
        eventually(async || beyond.watermarks(&partition)).await;
        eventually(async || (offset(&mut reset, &partition).await == 1).then_some(())).await;
        assert_eq!(offset(&mut at_end, &partition).await, 1);

        transaction.commit().await.unwrap();
        assert_eq!(take(&mut at_end, 2).await, "b c");
        assert_eq!(take(&mut reset, 2).await, "b c");
        assert_eq!(take(&mut beyond, 1).await, "c");
    })
    .await;
}

#[tokio::test]
async fn read_uncommitted_delivers_aborted_and_open_records_but_no_marker() {
    let bed = Bed::start().await;
    let (partition, client) = (mixed_partition(&bed).await, bed.client().await);
    let mut producer = transactional(&bed.direct, ProducerConfig::new()).await;
    let _still_open = open(&mut producer, &partition, "d").await;
    let config = ConsumerConfig::new().isolation(Isolation::ReadUncommitted);
    let mut consumer = reader_with(&client, &partition, Start::Beginning, config);
    assert_eq!(rest(&mut consumer).await, "a b x y c d");
    consumer.seek(&partition, Start::End).unwrap();
    assert_eq!(offset(&mut consumer, &partition).await, 9);
}

#[tokio::test]
async fn every_version_of_fetch_reads_interleaved_topics() {
    let bed = Bed::start().await;
    let mut partitions = Vec::new();
    for topic in [bed.topic(2).await, bed.topic(2).await] {
        for number in 0..2 {
            let partition = TopicPartition::new(&topic, number);
            commit_abort_commit(&bed.direct, &partition, ProducerConfig::new()).await;
            partitions.push(partition);
        }
        bed.settled(&topic).await;
    }
    for version in 11..=17 {
        bed.faults.cap_version(Api::Fetch, version);
        let fetches = bed.faults.on(Api::Fetch).watch();
        // One batch per reply shuffles the order in which the partitions are asked for.
        let mut consumer = bed.client().await.consumer(ConsumerConfig::new().fetch_max_bytes(1)).unwrap();
        partitions.iter().for_each(|it| consumer.assign(it.clone(), Start::Beginning).unwrap());
        consumer.stop_at_current_end().await.unwrap();
        let mut read = records(&mut consumer, usize::MAX).await;
        read.sort_by_key(|record| record.partition().clone());
        assert_eq!(text(&read), ["a b c"; 4].join(" "));
        assert_eq!(fetches.hit().await.version(), version);
    }
}

#[tokio::test(start_paused = true)]
async fn older_releases_are_read_across_a_change_of_leader() {
    for release in [KafkaRelease::V2_5, KafkaRelease::V3_3, KafkaRelease::V3_9] {
        let world = World::on(Cluster::builder().brokers(2).like(release), 1).await;
        commit_abort_commit(&world.direct, &t(0), ProducerConfig::new()).await;
        let mut consumer = world.reader(ConsumerConfig::new()).await;
        assert_eq!(take(&mut consumer, 3).await, "a b c", "{release:?}");
        world.cluster.move_leader("t", 0, 1 - world.cluster.leader("t", 0).unwrap()).unwrap();
        world.write(0, "d").await;
        assert_eq!(rest(&mut consumer).await, "d", "{release:?}");
        consumer.seek(&t(0), Start::Timestamp(0)).unwrap();
        assert_eq!(drain(&mut consumer).await, "a b c d", "{release:?}");
    }
}
