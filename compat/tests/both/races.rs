//! Calls that meet one another, or a change in the group or the cluster.

use std::sync::{Arc, mpsc};

use rdkafka::consumer::{CommitMode, Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset};

use crate::base_producer::{outcome, record};
use crate::support::{BRIEF, Bed, LONG, Recorder, TICK, configure, list, next, poll_until, take, wait_until};
use crate::transactions::{Class, classify};

fn transactional(bed: &Bed) -> BaseProducer<Recorder> {
    let producer = bed.producer(&[("transactional.id", &bed.group)]);
    producer.init_transactions(LONG).unwrap();
    producer.begin_transaction().unwrap();
    producer
}

/// The group has another member by now, which has committed 10.
fn assert_refused(bed: &Bed, metadata: &ConsumerGroupMetadata) {
    let (successor, producer) = (bed.subscribed(&[]), transactional(bed));
    take(&successor, 10);
    successor.commit_consumer_state(CommitMode::Sync).unwrap();
    let sent =
        producer.send_offsets_to_transaction(&list(&bed.topic, &[(0, Offset::Offset(3))]), metadata, LONG);
    assert_eq!(classify(sent).1, Class::Abortable);
    producer.abort_transaction(LONG).unwrap();
    assert_eq!(bed.committed(0), Offset::Offset(10));
}

#[test]
fn a_consumer_that_has_left_cannot_commit_in_a_transaction() {
    let bed = Bed::new(1);
    bed.fill(0, 0..10);
    let former = bed.subscribed(&[]);
    take(&former, 10);
    former.unsubscribe();
    poll_until("the revocation", &[&former], || former.assignment().unwrap().count() == 0);
    assert_refused(&bed, &former.group_metadata().unwrap());
}

#[test]
fn asynchronous_commits_do_not_make_a_poll_come_back_empty() {
    let bed = Bed::new(1);
    bed.fill(0, 0..300);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    for _ in 0..300 {
        let message = consumer.poll(LONG).unwrap().unwrap();
        consumer.commit_message(&message, CommitMode::Async).unwrap();
        // Its answer comes after that of the asynchronous one.
        if message.offset() % 100 == 0 {
            consumer.commit_message(&message, CommitMode::Sync).unwrap();
        }
    }
}

#[test]
fn assigning_anew_goes_on_from_the_commit_that_it_causes() {
    let bed = Bed::new(1);
    bed.fill(0, 0..50);
    let consumer = bed.consumer(&[("enable.auto.commit", "true"), ("fetch.wait.max.ms", "10")]);
    for round in 0..10 {
        consumer.assign(&list(&bed.topic, &[(0, Offset::Stored)])).unwrap();
        assert_eq!(take(&consumer, 5)[0].offset(), round * 5);
    }
}

#[test]
fn a_stored_offset_does_not_undo_a_later_commit() {
    let bed = Bed::new(1);
    bed.fill(0, 0..10);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    take(&consumer, 3);
    consumer.commit(&list(&bed.topic, &[(0, Offset::Offset(10))]), CommitMode::Sync).unwrap();
    next(&consumer);
    assert_eq!(
        consumer.commit_consumer_state(CommitMode::Sync),
        Err(KafkaError::ConsumerCommit(Code::NoOffset))
    );
    assert_eq!(bed.committed(0), Offset::Offset(10));
}

#[test]
fn a_commit_does_not_fail_for_the_fault_of_the_one_before() {
    let bed = Bed::new(1);
    let consumer = bed.consumer(&[]);
    let commit = |topic: &str, mode| consumer.commit(&list(topic, &[(0, Offset::Offset(1))]), mode);
    (0..3).for_each(|_| commit(&format!("{}-missing", bed.topic), CommitMode::Async).unwrap());
    assert_eq!(commit(&bed.topic, CommitMode::Sync), Ok(()));
}

#[test]
fn a_partition_that_has_no_start_holds_up_no_other() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let consumer = bed.assigned(&[(0, Offset::Stored), (5, Offset::OffsetTail(1))], &[]);
    wait_until("the record", || matches!(consumer.poll(TICK), Some(Ok(_))));
}

#[test]
fn partition_queues_that_nobody_reads_hold_up_no_other() {
    const RECORDS: usize = 200;
    let (bed, payload) = (Bed::new(5), [0; 10_000]);
    let producer = bed.producer(&[("batch.size", "100000")]);
    for index in 0..5 * RECORDS {
        let record = BaseRecord::<(), _, _>::with_opaque_to(&bed.topic, index).payload(&payload);
        producer.send(record.partition(index as i32 % 5)).unwrap();
    }
    producer.flush(LONG).unwrap();
    let consumer =
        Arc::new(bed.consumer(&[("queued.max.messages.kbytes", "2000"), ("fetch.queue.backoff.ms", "10")]));
    let queues =
        [0, 1, 2, 3, 4].map(|partition| consumer.split_partition_queue(&bed.topic, partition).unwrap());
    consumer.assign(&list(&bed.topic, &[0, 1, 2, 3, 4].map(|it| (it, Offset::Beginning)))).unwrap();
    for queue in [&queues[4], &queues[0]] {
        (0..RECORDS)
            .for_each(|offset| assert_eq!(queue.poll(LONG).unwrap().unwrap().offset(), offset as i64));
    }
}

#[test]
fn a_consumer_that_polls_only_when_called_back_can_subscribe_again() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let ((tell, told), mut consumer) = (mpsc::channel(), bed.consumer(&[]));
    consumer.set_nonempty_callback(move || _ = tell.send(()));
    for _ in 0..2 {
        consumer.subscribe(&[&bed.topic]).unwrap();
        // A poll also returns `None` after a rebalance, so one is not enough to find the queue empty.
        while !(0..5).any(|_| consumer.poll(std::time::Duration::ZERO).is_some()) {
            told.recv_timeout(LONG).unwrap();
        }
        consumer.unsubscribe();
    }
}

#[test]
fn the_brokers_wait_for_its_followers_is_no_limit_on_the_round_trip() {
    let mock = MockCluster::new(1).unwrap();
    mock.create_topic("topic", 1, 1).unwrap();
    mock.broker_round_trip_time(1, BRIEF).unwrap();
    let config = configure(&mock.bootstrap_servers(), &[("request.timeout.ms", "100")]);
    let producer = config.create_with_context(Recorder::default()).unwrap();
    assert_eq!(outcome(&producer, record("topic", 0, "a")), Ok(()));
}

#[test]
fn a_producer_that_only_sends_learns_that_it_is_fenced() {
    let bed = Bed::new(1);
    let zombie = transactional(&bed);
    assert_eq!(outcome(&zombie, record(&bed.topic, 0, "a")), Ok(()));
    let _successor = transactional(&bed);
    zombie.send(record(&bed.topic, 1, "b")).unwrap();
    wait_until("the error callback", || {
        zombie.poll(TICK);
        zombie.context().errors().contains(&KafkaError::Global(Code::Fenced))
    });
    assert_eq!(zombie.client().fatal_error().map(|(code, _)| code), Some(Code::Fenced));
    let refusal = zombie.send(record(&bed.topic, 2, "c")).map_err(|(error, _)| error);
    assert_eq!(refusal, Err(KafkaError::MessageProduction(Code::Fatal)));
}
