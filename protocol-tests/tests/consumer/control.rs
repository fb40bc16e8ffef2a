//! Seeking, pausing and cancelling.

use std::future::poll_fn;
use std::pin::pin;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{Consumer, ConsumerConfig, Start};
use protocol_tests::bed::{Bed, soon};

use crate::support::*;

#[tokio::test]
async fn a_late_reply_cannot_undo_a_seek_or_a_new_assignment() {
    let bed = Bed::start().await;
    let (partition, client) = (partition_with(&bed, "a|b|c|d").await, bed.client().await);
    for change in [
        |consumer: &mut Consumer, partition| consumer.seek(&partition, Start::Offset(1)),
        |consumer: &mut Consumer, partition| consumer.assign(partition, Start::Offset(1)),
    ] {
        for (api, start) in [(Api::Fetch, Start::Offset(3)), (Api::ListOffsets, Start::End)] {
            let late = bed.faults.on(api).once().inject(Fault::hold_reply());
            let mut consumer = reader(&client, &partition, start);
            consumer.stop_at(&partition, Some(4)).unwrap();
            soon(late.settled()).await;
            change(&mut consumer, partition.clone()).unwrap();
            consumer.stop_at(&partition, Some(4)).unwrap();
            late.release();
            assert_eq!(drain(&mut consumer).await, "b c d", "{api:?}");
        }
    }
}

#[tokio::test]
async fn a_seek_discards_what_was_prefetched_or_begun() {
    let bed = Bed::start().await;
    let partition = partition_with(&bed, "a b c|d e|f").await;
    let mut consumer = reader(&bed.client().await, &partition, Start::Beginning);
    consumer.stop_at(&partition, Some(6)).unwrap();
    for (start, expected) in [(0, "a b"), (0, "a b"), (4, "e f"), (2, "c d"), (1, "b c")] {
        consumer.seek(&partition, Start::Offset(start)).unwrap();
        assert_eq!(offset(&mut consumer, &partition).await, start);
        assert_eq!(take(&mut consumer, 2).await, expected);
    }
}

#[tokio::test]
async fn a_partition_paused_inside_a_batch_resumes_at_the_next_record() {
    let bed = Bed::start().await;
    let mut consumer = bed.client().await.consumer(ConsumerConfig::new()).unwrap();
    let partitions = consumer.assign_topic(&bed.topic(2).await, Start::Beginning).await.unwrap();
    write(&bed.direct, &partitions[0], "a b c|d").await;
    assert_eq!(take(&mut consumer, 1).await, "a");
    consumer.pause(&partitions[0]).unwrap();
    write(&bed.direct, &partitions[1], "other").await;
    assert_eq!(take(&mut consumer, 1).await, "other");
    assert_eq!(offset(&mut consumer, &partitions[0]).await, 1);
    consumer.resume(&partitions[0]).unwrap();
    assert_eq!(rest(&mut consumer).await, "b c d");
}

#[tokio::test(start_paused = true)]
async fn a_paused_or_unassigned_partition_is_neither_fetched_nor_delivered() {
    let world = World::new(1, 3).await;
    world.write(0, "a").await;
    world.write(1, "b").await;
    let mut consumer = world.reader(ConsumerConfig::new()).await;
    let_it_prefetch().await;
    consumer.pause(&t(0)).unwrap();
    consumer.unassign(&t(1));
    let_it_prefetch().await;
    let fetches = world.faults.on(Api::Fetch).partition("t", 0).partition("t", 1).watch();
    assert_quiet(&mut consumer).await;
    assert_eq!((fetches.hits(), consumer.assignment()), (0, vec![t(0), t(2)]));
    consumer.resume(&t(0)).unwrap();
    assert_eq!(rest(&mut consumer).await, "a");
}

#[tokio::test]
async fn a_stream_can_be_dropped_inside_a_batch_and_recv_takes_over() {
    let bed = Bed::start().await;
    let partition = partition_with(&bed, "a b c d|e f g").await;
    let mut consumer = reader(&bed.client().await, &partition, Start::Beginning);
    assert_eq!(take(&mut consumer, 1).await, "a");
    assert_eq!(take(&mut consumer, 1).await, "b");
    let batch = consumer.recv().await.unwrap().expect("there are more records");
    assert_eq!(batch.iter().map(|it| it.offset()).collect::<Vec<_>>(), [2, 3]);
    assert_eq!(take(&mut consumer, 1).await, "e");
    consumer.stop_at(&partition, Some(6)).unwrap();
    let rest: Vec<_> = soon(futures::TryStreamExt::try_collect(consumer.into_stream())).await.unwrap();
    assert_eq!(text(&rest), "f");
}

#[tokio::test]
async fn recv_loses_nothing_if_it_is_dropped_at_every_poll() {
    let bed = Bed::start().await;
    let partition = partition_with(&bed, &"v v|".repeat(20)).await;
    let config = ConsumerConfig::new().fetch_max_bytes(200);
    let mut consumer = reader_with(&bed.client().await, &partition, Start::Beginning, config);
    consumer.stop_at(&partition, Some(40)).unwrap();
    let (mut offsets, mut cancelled) = (Vec::new(), 0);
    while let Some(batch) = soon(poll_fn(|cx| {
        let polled = pin!(consumer.recv()).poll(cx);
        cancelled += usize::from(polled.is_pending());
        polled
    }))
    .await
    .unwrap()
    {
        offsets.extend(batch.iter().map(|record| record.offset()));
    }
    assert_eq!(offsets, Vec::from_iter(0..40));
    assert!(cancelled > 0);
}
