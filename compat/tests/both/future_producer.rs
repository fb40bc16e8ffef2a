//! `FutureProducer`: its futures, their errors and the wait for room in the queue.

use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::future_producer::Delivery;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer, PurgeConfig};
use rdkafka::util::{Timeout, current_time_millis};
use rdkafka::{Message, Timestamp};

use crate::support::{
    BRIEF, Bed, ClosedPort, LONG, Properties, Recorder, SilentBroker, configure, text, wait_until, within,
};

pub(crate) fn record<'a>(topic: &'a str, payload: &'a str) -> FutureRecord<'a, str, str> {
    FutureRecord::to(topic).payload(payload)
}

fn stranded(properties: Properties) -> (SilentBroker, FutureProducer) {
    let broker = SilentBroker::new();
    let producer = configure(&broker.address(), properties).create().unwrap();
    (broker, producer)
}

#[tokio::test]
async fn send_tells_where_the_record_went() {
    let bed = Bed::new(2);
    let producer = bed.future_producer(&[]);
    for offset in 0..2 {
        let record = FutureRecord {
            topic: &bed.topic,
            partition: Some(1),
            payload: Some("payload"),
            key: Some("key"),
            timestamp: Some(5_000),
            headers: None,
        };
        let delivery = within(producer.send(record, Duration::ZERO)).await.unwrap();
        assert_eq!(delivery, Delivery { partition: 1, offset, timestamp: Timestamp::CreateTime(5_000) });
    }
}

#[tokio::test]
async fn a_missing_or_zero_timestamp_becomes_the_present() {
    let bed = Bed::new(1);
    let producer = bed.future_producer(&[]);
    for timestamp in [None, Some(0)] {
        let before = current_time_millis();
        let sent = producer.send(FutureRecord { timestamp, ..record(&bed.topic, "a") }, LONG);
        let stamp = within(sent).await.unwrap().timestamp;
        assert!((Timestamp::CreateTime(before)..=Timestamp::now()).contains(&stamp), "{stamp:?}");
    }
}

#[tokio::test]
async fn the_brokers_append_time_replaces_the_timestamp() {
    let bed = Bed::with_topic_settings(1, &[("message.timestamp.type", "LogAppendTime")]);
    let producer = bed.future_producer(&[]);
    let delivery = within(producer.send(record(&bed.topic, "a").timestamp(5), LONG)).await.unwrap();
    assert!(matches!(delivery.timestamp, Timestamp::LogAppendTime(time) if time > 5), "{delivery:?}");
    assert_eq!(bed.read(0, &[])[0].timestamp(), delivery.timestamp);
}

#[tokio::test]
async fn send_result_queues_at_once_and_in_order() {
    let bed = Bed::new(1);
    let producer = bed.future_producer(&[("enable.idempotence", "true")]);
    let futures: Vec<_> = (0..200).map(|_| producer.send_result(record(&bed.topic, "a")).unwrap()).collect();
    let results = within(join_all(futures.into_iter().rev())).await;
    let offsets: Vec<_> = results.into_iter().map(|it| it.unwrap().unwrap().offset).collect();
    assert_eq!(offsets, (0..200).rev().collect::<Vec<_>>());
}

#[test]
fn send_queues_only_once_polled_and_dropping_a_future_cancels_nothing() {
    let bed = Bed::new(1);
    let producer = bed.future_producer(&[]);
    drop(producer.send(record(&bed.topic, "unpolled"), LONG));
    producer.send(record(&bed.topic, "polled"), LONG).now_or_never();
    drop(producer.send_result(record(&bed.topic, "queued")).unwrap());
    producer.flush(LONG).unwrap();
    assert_eq!(text(&bed.read(0, &[])), "polled queued");
}

#[test]
fn futures_are_ready_after_a_flush() {
    let bed = Bed::new(1);
    let producer = bed.future_producer(&[]);
    let future = producer.send_result(record(&bed.topic, "a")).unwrap();
    producer.flush(LONG).unwrap();
    assert_eq!(future.now_or_never().unwrap().unwrap().unwrap().offset, 0);
    assert_eq!(producer.in_flight_count(), 0);
}

#[tokio::test]
async fn a_full_queue_fails_send_after_its_timeout_and_send_result_at_once() {
    let (_broker, producer) = stranded(&[("queue.buffering.max.messages", "1")]);
    let _first = producer.send_result(record("topic", "a")).unwrap();
    let full = KafkaError::MessageProduction(Code::QueueFull);

    let (error, back) = producer.send_result(record("topic", "b").partition(3)).err().unwrap();
    assert_eq!((&error, back.payload, back.partition), (&full, Some("b"), Some(3)));

    let headers = OwnedHeaders::new().insert(Header { key: "name", value: Some("value") });
    let began = Instant::now();
    let sent = producer.send(record("topic", "c").key("key").timestamp(8).headers(headers), BRIEF);
    let (error, message) = within(sent).await.unwrap_err();
    assert!(began.elapsed() >= BRIEF);
    assert_eq!((error, message.topic(), message.partition()), (full, "topic", -1));
    assert_eq!((message.key(), message.payload()), (Some(&b"key"[..]), Some(&b"c"[..])));
    assert_eq!(message.timestamp(), Timestamp::CreateTime(8));
    assert_eq!(message.headers().unwrap().get(0).key, "name");
}

#[tokio::test]
async fn send_waits_for_room() {
    let bed = Bed::new(1);
    let producer = bed.future_producer(&[("queue.buffering.max.messages", "2")]);
    let sends = (0..8).map(|_| producer.send(record(&bed.topic, "a"), Timeout::Never));
    let mut offsets: Vec<_> =
        within(join_all(sends)).await.into_iter().map(|it| it.unwrap().offset).collect();
    offsets.sort_unstable();
    assert_eq!(offsets, (0..8).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_timed_out_record_comes_back_whole() {
    let (_broker, producer) = stranded(&[("message.timeout.ms", "200")]);
    let headers = OwnedHeaders::new().insert(Header { key: "name", value: Some("value") });
    let sent = producer.send(record("topic", "a").key("key").partition(4).headers(headers), Timeout::Never);
    let (error, message) = within(sent).await.unwrap_err();
    assert_eq!(error, KafkaError::MessageProduction(Code::MessageTimedOut));
    assert_eq!((message.topic(), message.partition()), ("topic", 4));
    assert_eq!((message.key(), message.payload()), (Some(&b"key"[..]), Some(&b"a"[..])));
    assert_eq!(message.headers().unwrap().get(0), Header { key: "name", value: Some(&b"value"[..]) });
}

#[tokio::test]
async fn a_record_over_the_default_limit_is_refused() {
    let (_broker, producer) = stranded(&[]);
    let payload = "x".repeat(1_000_001);
    let (error, message) =
        within(producer.send(record("topic", &payload), Timeout::Never)).await.unwrap_err();
    assert_eq!(error, KafkaError::MessageProduction(Code::MessageSizeTooLarge));
    assert_eq!(message.payload().unwrap().len(), payload.len());
}

#[tokio::test]
async fn purging_or_dropping_the_producer_resolves_its_futures() {
    let (_broker, producer) = stranded(&[]);
    let purged = KafkaError::MessageProduction(Code::PurgeQueue);
    let future = producer.send_result(record("topic", "a")).unwrap();
    producer.purge(PurgeConfig::default().queue());
    assert_eq!(within(future).await.unwrap().unwrap_err().0, purged);

    let future = producer.send_result(record("topic", "b")).unwrap();
    drop(producer);
    assert_eq!(within(future).await.unwrap().unwrap_err().0, purged);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn clones_send_from_spawned_tasks() {
    let bed = Bed::new(1);
    let producer = bed.future_producer(&[]);
    let tasks = (0..20).map(|_| {
        let (producer, topic) = (producer.clone(), bed.topic.clone());
        tokio::spawn(async move { producer.send(record(&topic, "a"), LONG).await.unwrap().offset })
    });
    let mut offsets: Vec<_> = within(join_all(tasks)).await.into_iter().map(Result::unwrap).collect();
    offsets.sort_unstable();
    assert_eq!(offsets, (0..20).collect::<Vec<_>>());
}

#[test]
fn the_context_gets_errors_and_statistics_without_polling() {
    let (port, recorder) = (ClosedPort::new(), Recorder::default());
    let producer: FutureProducer<Recorder> = configure(&port.address(), &[("statistics.interval.ms", "100")])
        .create_with_context(recorder.clone())
        .unwrap();
    let _future = producer.send_result(record("topic", "a")).unwrap();
    wait_until("an error", || recorder.errors().contains(&KafkaError::Global(Code::AllBrokersDown)));
    wait_until("statistics", || recorder.seen().statistics.iter().any(|it| it.msg_cnt == 1));
}
