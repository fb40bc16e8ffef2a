//! `BaseConsumer`'s partition queues, and the callbacks that say when a queue is worth polling.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset};

use crate::support::{
    BRIEF, Bed, LONG, Properties, Recorder, TICK, assert_quiet, next, next_error, offsets, poll_until,
    wait_for,
};

/// A consumer of partitions 0 and 1, and the queue of partition 1. Both must still be empty.
fn split(bed: &Bed, properties: Properties) -> (Arc<BaseConsumer<Recorder>>, PartitionQueue<Recorder>) {
    let consumer = Arc::new(bed.assigned(&[(0, Offset::Beginning), (1, Offset::Beginning)], properties));
    let queue = consumer.split_partition_queue(&bed.topic, 1).unwrap();
    (consumer, queue)
}

fn next_offset(queue: &PartitionQueue<Recorder>) -> i64 {
    wait_for("a message in the queue", || queue.poll(TICK)).unwrap().offset()
}

#[test]
fn a_split_partition_leaves_the_main_queue() {
    let bed = Bed::new(2);
    let (consumer, queue) = split(&bed, &[]);
    bed.fill(1, 0..3);
    bed.fill(0, 0..1);
    assert_eq!(next(&consumer).partition(), 0);
    assert_quiet(&consumer);
    let reader = thread::spawn(move || ([(); 3].map(|()| next_offset(&queue)), queue.poll(BRIEF).is_none()));
    assert_eq!(reader.join().unwrap(), ([0, 1, 2], true));
}

#[test]
fn position_commits_and_seek_cover_a_split_partition() {
    let bed = Bed::new(2);
    let (consumer, queue) = split(&bed, &[]);
    bed.fill(1, 0..5);
    assert_eq!([next_offset(&queue), next_offset(&queue)], [0, 1]);
    assert_eq!(offsets(&consumer.position().unwrap())[1], (1, Offset::Offset(2)));
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    assert_eq!(bed.committed(1), Offset::Offset(2));
    consumer.seek(&bed.topic, 1, Offset::Offset(4), LONG).unwrap();
    assert_eq!(next_offset(&queue), 4);
}

#[test]
fn the_end_of_a_split_partition_is_reported_in_its_queue() {
    let bed = Bed::new(1);
    let consumer = Arc::new(bed.assigned(&[(0, Offset::Beginning)], &[("enable.partition.eof", "true")]));
    assert_eq!(next_error(&consumer), KafkaError::PartitionEOF(0));
    let queue = consumer.split_partition_queue(&bed.topic, 0).unwrap();
    bed.fill(0, 0..1);
    assert_eq!(next_offset(&queue), 0);
    assert_eq!(wait_for("the end", || queue.poll(TICK)).unwrap_err(), KafkaError::PartitionEOF(0));
}

#[test]
fn a_subscribed_partition_can_be_split() {
    let bed = Bed::new(1);
    let consumer = Arc::new(bed.subscribed(&[]));
    poll_until("the assignment", &[&consumer], || consumer.assignment().unwrap().count() == 1);
    let queue = consumer.split_partition_queue(&bed.topic, 0).unwrap();
    bed.fill(0, 0..1);
    assert_eq!(next_offset(&queue), 0);
    assert!(consumer.split_partition_queue("nul\0", 0).is_none());
}

#[test]
fn a_queue_keeps_its_consumer_alive() {
    let bed = Bed::new(2);
    let (consumer, queue) = split(&bed, &[]);
    drop(consumer);
    bed.fill(1, 0..1);
    assert_eq!(next_offset(&queue), 0);
}

#[test]
fn a_partition_queues_callback_fires_each_time_it_stops_being_empty() {
    let bed = Bed::new(2);
    let (_consumer, mut queue) = split(&bed, &[]);
    let (sender, wakeups) = mpsc::channel();
    queue.set_nonempty_callback(move || sender.send(()).unwrap_or(()));
    for round in 0..3 {
        bed.fill(1, 0..1);
        let offset = loop {
            wakeups.recv_timeout(LONG).unwrap();
            if let Some(message) = queue.poll(Duration::ZERO) {
                break message.unwrap().offset();
            }
        };
        assert_eq!(offset, round);
        assert!(queue.poll(Duration::ZERO).is_none());
    }
}

#[test]
fn the_main_queues_callback_is_enough_to_drive_a_subscription() {
    let bed = Bed::new(1);
    let mut consumer = bed.consumer(&[]);
    let (sender, wakeups) = mpsc::channel();
    consumer.set_nonempty_callback(move || sender.send(()).unwrap_or(()));
    consumer.subscribe(&[&bed.topic]).unwrap();
    for round in 0..3 {
        bed.fill(0, 0..1);
        let offset = loop {
            // A poll that serves a callback yields nothing, though more may be queued.
            if let Some(message) = (0..10).find_map(|_| consumer.poll(Duration::ZERO)) {
                break message.unwrap().offset();
            }
            wakeups.recv_timeout(LONG).unwrap();
        };
        assert_eq!(offset, round);
    }
}
