//! `StreamConsumer`: streams, wake-ups, cancellation and its partition queues.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt};
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset};

use crate::support::{BRIEF, Bed, LONG, Properties, Recorder, Step, TICK, list, offsets, text, within};

fn consumer(bed: &Bed, properties: Properties) -> StreamConsumer<Recorder> {
    bed.consumer_config(properties).create_with_context(Recorder::default()).unwrap()
}

fn assigned(bed: &Bed, properties: Properties) -> StreamConsumer<Recorder> {
    let consumer = consumer(bed, properties);
    consumer.assign(&list(&bed.topic, &[(0, Offset::Beginning)])).unwrap();
    consumer
}

#[tokio::test]
async fn a_stream_serves_the_rebalance_and_yields_records_in_order() {
    let bed = Bed::new(1);
    bed.fill(0, 0..4);
    let consumer = consumer(&bed, &[]);
    consumer.subscribe(&[&bed.topic]).unwrap();
    let stream = consumer.stream().take(3).map_ok(|message| message.detach());
    assert_eq!(text(&within(stream.try_collect::<Vec<_>>()).await.unwrap()), "0 1 2");
    assert_eq!(consumer.context().steps(), [Step::PreAssign(vec![0]), Step::PostAssign(vec![0])]);

    let last = within(consumer.recv()).await.unwrap();
    consumer.commit_message(&last, CommitMode::Sync).unwrap();
    assert_eq!(offsets(&consumer.committed(LONG).unwrap()), [(0, Offset::Offset(4))]);
}

#[tokio::test]
async fn the_end_of_a_partition_does_not_end_the_stream() {
    let bed = Bed::new(1);
    let consumer = assigned(&bed, &[("enable.partition.eof", "true")]);
    let mut stream = consumer.stream().map_ok(|message| message.offset());
    assert_eq!(within(stream.next()).await, Some(Err(KafkaError::PartitionEOF(0))));
    bed.fill(0, 0..1);
    assert_eq!(within(stream.next()).await, Some(Ok(0)));
}

#[tokio::test]
async fn a_cancelled_recv_loses_nothing() {
    let bed = Bed::new(1);
    let consumer = assigned(&bed, &[]);
    assert!(tokio::time::timeout(BRIEF, consumer.recv()).await.is_err());
    bed.fill(0, 0..100);
    let mut received = Vec::new();
    within(async {
        while received.len() < 100 {
            match consumer.recv().now_or_never() {
                Some(message) => received.push(message.unwrap().offset()),
                None => tokio::time::sleep(TICK).await,
            }
        }
    })
    .await;
    assert_eq!(received, (0..100).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn waiting_tasks_are_woken_and_get_one_record_each() {
    let bed = Bed::new(1);
    let consumer = Arc::new(assigned(&bed, &[]));
    let tasks = [(); 4].map(|()| {
        let consumer = consumer.clone();
        tokio::spawn(async move { consumer.recv().await.unwrap().offset() })
    });
    bed.fill(0, 0..4);
    let mut received = within(futures::future::try_join_all(tasks)).await.unwrap();
    received.sort_unstable();
    assert_eq!(received, [0, 1, 2, 3]);
}

#[tokio::test]
async fn a_waiting_stream_serves_commits_and_statistics() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let properties = [
        ("enable.auto.commit", "true"),
        ("auto.commit.interval.ms", "50"),
        ("statistics.interval.ms", "100"),
    ];
    let consumer = Arc::new(assigned(&bed, &properties));
    within(consumer.recv()).await.unwrap();
    let waiter = tokio::spawn({
        let consumer = consumer.clone();
        async move { consumer.recv().await.map(|message| message.offset()) }
    });
    let (recorder, commit) = (consumer.context(), (Ok(()), vec![(0, Offset::Offset(1))]));
    recorder.seen().statistics.clear();
    within(async {
        while !recorder.commits().contains(&commit) || recorder.seen().statistics.is_empty() {
            tokio::time::sleep(TICK).await;
        }
    })
    .await;
    bed.fill(0, 1..2);
    assert_eq!(within(waiter).await.unwrap(), Ok(1));
}

#[tokio::test]
async fn a_waiting_stream_counts_as_polling() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let consumer = consumer(
        &bed,
        &[("max.poll.interval.ms", "6000"), ("session.timeout.ms", "6000"), ("heartbeat.interval.ms", "200")],
    );
    consumer.subscribe(&[&bed.topic]).unwrap();
    within(consumer.recv()).await.unwrap();
    let idle = tokio::time::timeout(Duration::from_secs(8), consumer.recv()).await;
    assert!(idle.is_err(), "{idle:?}");
    assert_eq!(consumer.context().steps().len(), 2);
}

#[tokio::test]
async fn seek_pause_and_stored_offsets_work_as_on_a_base_consumer() {
    let bed = Bed::new(1);
    bed.fill(0, 0..5);
    let consumer = assigned(&bed, &[("enable.auto.offset.store", "false")]);
    within(consumer.recv()).await.unwrap();
    consumer.seek(&bed.topic, 0, Offset::Offset(3), LONG).unwrap();
    let message = within(consumer.recv()).await.unwrap();
    consumer.store_offset_from_message(&message).unwrap();
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    assert_eq!(bed.committed(0), Offset::Offset(4));

    let assignment = consumer.assignment().unwrap();
    consumer.pause(&assignment).unwrap();
    assert!(tokio::time::timeout(BRIEF, consumer.recv()).await.is_err());
    consumer.resume(&assignment).unwrap();
    assert_eq!(within(consumer.recv()).await.unwrap().offset(), 4);
    assert_eq!(offsets(&consumer.position().unwrap()), [(0, Offset::Offset(5))]);
}

#[tokio::test]
async fn dropping_the_consumer_revokes_and_commits() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let consumer = consumer(&bed, &[("enable.auto.commit", "true")]);
    consumer.subscribe(&[&bed.topic]).unwrap();
    within(consumer.recv()).await.unwrap();
    let recorder = consumer.context().clone();
    drop(consumer);
    assert_eq!(recorder.steps()[2..], [Step::PreRevoke(vec![0]), Step::PostRevoke(vec![0])]);
    assert_eq!(bed.committed(0), Offset::Offset(1));
}

#[tokio::test]
async fn a_partition_queue_streams_its_partition_alone() {
    let bed = Bed::new(2);
    let consumer = Arc::new(consumer(&bed, &[]));
    consumer.assign(&list(&bed.topic, &[(0, Offset::Offset(0)), (1, Offset::Offset(0))])).unwrap();
    // Whatever the partition yields before the split comes from the main queue.
    bed.fill(1, 9..10);
    within(consumer.recv()).await.unwrap();
    let queue = consumer.split_partition_queue(&bed.topic, 1).unwrap();
    let task = tokio::spawn(async move {
        let first = queue.recv().await.unwrap().detach();
        let second = queue.stream().next().await.unwrap().unwrap().detach();
        text(&[first, second])
    });
    bed.fill(1, 10..12);
    bed.fill(0, 0..1);
    assert_eq!(within(consumer.recv()).await.unwrap().partition(), 0);
    assert_eq!(within(task).await.unwrap(), "10 11");
}
