//! `BaseConsumer` with partitions assigned by hand: start offsets, seek, pause, position and the end.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, RebalanceProtocol};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::util::Timeout;
use rdkafka::{Message, Offset};

use crate::base_producer::{outcome, record};
use crate::support::{
    BRIEF, Bed, ClosedPort, LONG, Properties, Recorder, SilentBroker, TICK, assert_quiet, configure, list,
    next, next_error, offsets, partitions, take, text, wait_for, wait_until,
};

const EOF: Properties = &[("enable.partition.eof", "true")];

#[test]
fn each_partition_is_read_once_and_in_order() {
    let bed = Bed::new(3);
    (0..3).for_each(|partition| bed.fill(partition, 0..300));
    let consumer = bed.assigned(&[0, 1, 2].map(|partition| (partition, Offset::Beginning)), &[]);
    let mut expected = [0; 3];
    for message in take(&consumer, 900) {
        let offset = &mut expected[message.partition() as usize];
        assert_eq!((message.topic(), message.offset()), (bed.topic.as_str(), *offset));
        assert_eq!(message.payload(), Some(offset.to_string().as_bytes()));
        *offset += 1;
    }
    assert_quiet(&consumer);
    assert_eq!(consumer.context().steps(), [], "assigning by hand is no rebalance");
    assert!(matches!(consumer.rebalance_protocol(), RebalanceProtocol::None));
}

#[test]
fn iterating_and_polling_without_a_timeout_block_for_messages() {
    let bed = Bed::new(1);
    bed.fill(0, 0..6);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    assert_eq!(consumer.poll(None).unwrap().unwrap().offset(), 0);
    assert_eq!(consumer.poll(Timeout::Never).unwrap().unwrap().offset(), 1);
    // Several borrowed messages may be alive at once.
    let held: Vec<_> = consumer.iter().take(2).chain(&consumer).take(4).map(Result::unwrap).collect();
    assert_eq!(held.iter().map(Message::offset).collect::<Vec<_>>(), [2, 3, 4, 5]);
}

#[test]
fn polling_with_no_wait_makes_progress() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let consumer = bed.subscribed(&[]);
    assert_eq!(wait_for("a message", || consumer.poll(Duration::ZERO)).unwrap().offset(), 0);
}

#[test]
fn an_idle_poll_lasts_its_timeout() {
    let bed = Bed::new(1);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    let began = Instant::now();
    assert!(consumer.poll(BRIEF).is_none());
    assert!(began.elapsed() >= BRIEF);
}

#[test]
fn reading_starts_at_the_assigned_offset() {
    let bed = Bed::new(1);
    bed.fill(0, 0..10);
    for (start, first) in [
        (Offset::Beginning, 0),
        (Offset::Offset(4), 4),
        (Offset::OffsetTail(3), 7),
        (Offset::OffsetTail(100), 0),
        (Offset::Stored, 0),
        (Offset::Invalid, 0),
    ] {
        assert_eq!(next(&bed.assigned(&[(0, start)], &[])).offset(), first, "{start:?}");
    }
    let consumer = bed.assigned(&[(0, Offset::End)], EOF);
    assert_eq!(next_error(&consumer), KafkaError::PartitionEOF(0));
    bed.fill(0, 10..11);
    assert_eq!(next(&consumer).offset(), 10);
}

#[test]
fn every_spelling_of_the_reset_policy_is_followed() {
    let bed = Bed::new(1);
    bed.fill(0, 0..2);
    let first = |start, policy: Option<&str>| {
        let mut config = bed.consumer_config(EOF);
        config.remove("auto.offset.reset").extend(policy.map(|it| ("auto.offset.reset".into(), it.into())));
        let consumer: BaseConsumer = config.create().unwrap();
        consumer.assign(&list(&bed.topic, &[(0, start)])).unwrap();
        wait_for("a message or an error", || consumer.poll(TICK)).map(|message| message.offset())
    };
    let end = Err(KafkaError::PartitionEOF(0));
    let refused = Err(KafkaError::MessageConsumption(Code::AutoOffsetReset));
    for policy in ["smallest", "earliest", "beginning"] {
        assert_eq!(first(Offset::Stored, Some(policy)), Ok(0), "{policy}");
    }
    for policy in [None, Some("largest"), Some("latest"), Some("end")] {
        assert_eq!(first(Offset::Stored, policy), end, "{policy:?}");
    }
    assert_eq!(first(Offset::Stored, Some("error")), refused);
    for (policy, expected) in [("earliest", Ok(0)), ("latest", end), ("error", refused)] {
        assert_eq!(first(Offset::Offset(99), Some(policy)), expected, "out of range with {policy}");
    }
}

#[test]
fn the_end_is_reported_once_each_time_it_is_reached() {
    let bed = Bed::new(2);
    let consumer = bed.assigned(&[(1, Offset::Beginning)], EOF);
    assert_eq!(next_error(&consumer), KafkaError::PartitionEOF(1));
    assert_quiet(&consumer);
    bed.fill(1, 0..1);
    assert_eq!(next(&consumer).offset(), 0);
    assert_eq!(next_error(&consumer), KafkaError::PartitionEOF(1));
    assert_quiet(&consumer);
}

#[test]
fn the_position_follows_what_was_handed_out() {
    let bed = Bed::new(2);
    bed.fill(0, 0..10);
    let consumer = bed.assigned(&[(0, Offset::Offset(2)), (1, Offset::Beginning)], &[]);
    assert_eq!(offsets(&consumer.position().unwrap()), [(0, Offset::Invalid), (1, Offset::Invalid)]);
    take(&consumer, 3);
    assert_eq!(offsets(&consumer.position().unwrap()), [(0, Offset::Offset(5)), (1, Offset::Invalid)]);
}

#[test]
fn assign_replaces_the_assignment_and_drops_fetched_records() {
    let bed = Bed::new(2);
    bed.fill(0, 0..10);
    bed.fill(1, 10..12);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    take(&consumer, 1);
    consumer.assign(&list(&bed.topic, &[(1, Offset::Offset(0))])).unwrap();
    assert_eq!(offsets(&consumer.assignment().unwrap()), [(1, Offset::Offset(0))]);
    assert_eq!(text(&take(&consumer, 1)), "10");
    consumer.unassign().unwrap();
    assert_eq!((consumer.assignment().unwrap().count(), consumer.position().unwrap().count()), (0, 0));
    assert_quiet(&consumer);
}

#[test]
fn incremental_changes_leave_other_partitions_undisturbed() {
    let bed = Bed::new(2);
    bed.fill(0, 0..3);
    let [first, second] = [0, 1].map(|partition| list(&bed.topic, &[(partition, Offset::Beginning)]));
    let consumer = bed.consumer(&[]);
    consumer.incremental_assign(&first).unwrap();
    assert_eq!(text(&take(&consumer, 1)), "0");
    consumer.incremental_assign(&second).unwrap();
    assert_eq!(partitions(&consumer.assignment().unwrap()), [0, 1]);
    assert_eq!(text(&take(&consumer, 1)), "1");
    consumer.incremental_unassign(&first).unwrap();
    assert_eq!(partitions(&consumer.assignment().unwrap()), [1]);
    bed.fill(1, 10..11);
    assert_eq!(text(&take(&consumer, 1)), "10");

    assert_eq!(consumer.incremental_assign(&second), Err(KafkaError::Subscription("_CONFLICT".into())));
    assert_eq!(consumer.incremental_unassign(&first), Err(KafkaError::Subscription("_INVALID_ARG".into())));
    assert_eq!(partitions(&consumer.assignment().unwrap()), [1]);
}

#[test]
fn seek_moves_the_next_message() {
    let bed = Bed::new(1);
    bed.fill(0, 0..10);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], EOF);
    take(&consumer, 2);
    for (target, offset) in
        [(Offset::Offset(7), 7), (Offset::Offset(1), 1), (Offset::Beginning, 0), (Offset::OffsetTail(2), 8)]
    {
        consumer.seek(&bed.topic, 0, target, LONG).unwrap();
        assert_eq!(next(&consumer).offset(), offset, "{target:?}");
    }
    consumer.seek(&bed.topic, 0, Offset::End, LONG).unwrap();
    assert_eq!(next_error(&consumer), KafkaError::PartitionEOF(0));
}

#[test]
fn seek_needs_an_assigned_partition_and_a_possible_offset() {
    let bed = Bed::new(2);
    bed.fill(0, 0..2);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    take(&consumer, 1);
    for (partition, offset) in [(1, Offset::Beginning), (9, Offset::Beginning), (0, Offset::Offset(-5))] {
        let result = consumer.seek(&bed.topic, partition, offset, LONG);
        assert!(matches!(result, Err(KafkaError::Seek(_))), "{partition} {offset:?}: {result:?}");
    }
    assert_eq!(next(&consumer).offset(), 1);
}

#[test]
fn seek_partitions_reports_errors_by_partition() {
    let bed = Bed::new(2);
    bed.fill(0, 0..5);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    take(&consumer, 5);
    let targets = list(&bed.topic, &[(0, Offset::Offset(3)), (1, Offset::Beginning)]);
    let results = consumer.seek_partitions(targets, LONG).unwrap();
    let errors: Vec<_> = results.elements().iter().map(|it| it.error()).collect();
    assert_eq!(errors, [Ok(()), Err(KafkaError::OffsetFetch(Code::State))]);
    assert_eq!(next(&consumer).offset(), 3);
}

#[test]
fn a_paused_partition_yields_nothing_and_resumes_where_it_stopped() {
    let bed = Bed::new(2);
    bed.fill(0, 0..4);
    let consumer = bed.assigned(&[(0, Offset::Beginning), (1, Offset::Beginning)], &[]);
    assert_eq!(text(&take(&consumer, 2)), "0 1");
    let paused = list(&bed.topic, &[(0, Offset::Invalid)]);
    consumer.pause(&paused).unwrap();
    bed.fill(1, 10..11);
    assert_eq!(text(&take(&consumer, 1)), "10");
    assert_quiet(&consumer);
    consumer.resume(&paused).unwrap();
    assert_eq!(text(&take(&consumer, 2)), "2 3");
}

#[test]
fn a_seek_while_paused_takes_effect_on_resuming() {
    let bed = Bed::new(1);
    bed.fill(0, 0..5);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    take(&consumer, 4);
    let assignment = consumer.assignment().unwrap();
    consumer.pause(&assignment).unwrap();
    consumer.seek(&bed.topic, 0, Offset::Offset(1), LONG).unwrap();
    assert_quiet(&consumer);
    consumer.resume(&assignment).unwrap();
    assert_eq!(next(&consumer).offset(), 1);
}

#[test]
fn a_small_prefetch_queue_still_yields_everything() {
    let bed = Bed::new(1);
    (0..5).for_each(|batch| bed.fill(0, batch * 10..batch * 10 + 10));
    let small =
        [("queued.min.messages", "1"), ("max.partition.fetch.bytes", "1"), ("fetch.queue.backoff.ms", "10")];
    let read: Vec<_> = bed.read(0, &small).iter().map(Message::offset).collect();
    assert_eq!(read, (0..50).collect::<Vec<_>>());
}

#[test]
fn pausing_a_partition_that_is_not_assigned_is_harmless() {
    let bed = Bed::new(2);
    bed.fill(0, 0..1);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    let other = list(&bed.topic, &[(1, Offset::Invalid)]);
    assert_eq!(consumer.pause(&other), Ok(()));
    assert_eq!(next(&consumer).offset(), 0);
    assert_eq!(consumer.resume(&other), Ok(()));
}

#[test]
fn a_record_larger_than_the_fetch_size_is_still_read() {
    let bed = Bed::new(1);
    let payload = "x".repeat(100_000);
    assert_eq!(outcome(&bed.producer(&[]), record(&bed.topic, 0, &payload)), Ok(()));
    assert_eq!(text(&bed.read(0, &[("max.partition.fetch.bytes", "1000")])), payload);
}

#[test]
fn an_assigned_partition_that_does_not_exist_is_an_error() {
    let bed = Bed::new(1);
    let consumer = bed.assigned(&[(5, Offset::Beginning)], &[]);
    assert_eq!(next_error(&consumer), KafkaError::MessageConsumption(Code::UnknownPartition));
}

#[test]
fn refused_connections_come_out_of_poll_and_the_error_callback() {
    let port = ClosedPort::new();
    let consumer: BaseConsumer<Recorder> = configure(&port.address(), &[("group.id", "group")])
        .create_with_context(Recorder::default())
        .unwrap();
    consumer.subscribe(&["topic"]).unwrap();
    assert_eq!(next_error(&consumer), KafkaError::MessageConsumption(Code::BrokerTransportFailure));
    assert_eq!(consumer.context().errors(), [KafkaError::Global(Code::BrokerTransportFailure)]);
    wait_until("all brokers down", || {
        next_error(&consumer) == KafkaError::MessageConsumption(Code::AllBrokersDown)
    });
}

#[test]
fn group_calls_need_a_group_id() {
    let broker = SilentBroker::new();
    let consumer: BaseConsumer = configure(&broker.address(), &[]).create().unwrap();
    let wanted = list("topic", &[(0, Offset::Offset(1))]);
    assert!(consumer.group_metadata().is_none());
    assert_eq!(consumer.subscribe(&["topic"]), Err(KafkaError::Subscription("Local: Unknown group".into())));
    assert_eq!(
        consumer.commit(&wanted, CommitMode::Sync),
        Err(KafkaError::ConsumerCommit(Code::UnknownGroup))
    );
    assert_eq!(consumer.committed_offsets(wanted, LONG), Err(KafkaError::MetadataFetch(Code::UnknownGroup)));
}
