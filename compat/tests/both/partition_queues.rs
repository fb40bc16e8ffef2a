//! `BaseConsumer`'s partition queues, and the callbacks that say when a queue is worth polling.

use std::sync::{Arc, Mutex, OnceLock, Weak, mpsc};
use std::thread;
use std::time::Duration;

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{ClientContext, Message, Offset};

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

fn next_offset<C: ConsumerContext>(queue: &PartitionQueue<C>) -> i64 {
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

/// Splits off each partition as it is assigned, before any of its records can be polled.
#[derive(Default)]
struct Splitter {
    consumer: OnceLock<Weak<BaseConsumer<Self>>>,
    queues: Mutex<Vec<PartitionQueue<Self>>>,
}

impl ClientContext for Splitter {}

impl ConsumerContext for Splitter {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let (Rebalance::Assign(list), Some(consumer)) = (rebalance, self.consumer.get().unwrap().upgrade())
        else {
            return;
        };
        let split =
            |it: &TopicPartitionListElem| consumer.split_partition_queue(it.topic(), it.partition()).unwrap();
        self.queues.lock().unwrap().extend(list.elements().iter().map(split));
    }
}

#[test]
fn a_partition_split_in_the_rebalance_hook_yields_all_its_records_there() {
    let bed = Bed::new(1);
    bed.fill(0, 0..3);
    let consumer: Arc<BaseConsumer<Splitter>> =
        Arc::new(bed.consumer_config(&[]).create_with_context(Splitter::default()).unwrap());
    consumer.context().consumer.set(Arc::downgrade(&consumer)).unwrap();
    consumer.subscribe(&[&bed.topic]).unwrap();
    poll_until("the queue", &[&consumer], || !consumer.context().queues.lock().unwrap().is_empty());
    let queue = consumer.context().queues.lock().unwrap().pop().unwrap();
    assert_eq!([(); 3].map(|()| next_offset(&queue)), [0, 1, 2]);
    assert_quiet(&consumer);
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
