//! Transactions: commit, abort, offsets, fencing, calls out of order and the classes of error.

use std::time::Instant;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, FutureProducer, Producer, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::base_producer::{failed, record};
use crate::future_producer;
use crate::support::{
    BRIEF, Bed, LONG, Properties, Recorder, SilentBroker, configure, list, next, next_error, offsets,
    poll_until, take, text, unique, wait_until, within,
};

const UNCOMMITTED: Properties = &[("isolation.level", "read_uncommitted")];

/// What an error tells the program to do next.
#[derive(Debug, PartialEq)]
pub(crate) enum Class {
    Retriable,
    Abortable,
    Fatal,
    Plain,
}

#[track_caller]
pub(crate) fn classify(result: KafkaResult<()>) -> (Code, Class) {
    let Err(KafkaError::Transaction(error)) = result else { panic!("not a transaction's error: {result:?}") };
    let class = match (error.is_retriable(), error.txn_requires_abort(), error.is_fatal()) {
        (true, false, false) => Class::Retriable,
        (false, true, false) => Class::Abortable,
        (false, false, true) => Class::Fatal,
        (false, false, false) => Class::Plain,
        flags => panic!("{error} is in several classes: {flags:?}"),
    };
    (error.code(), class)
}

/// An initialized producer. All of a test's producers share one transactional id.
fn transactional(bed: &Bed, properties: Properties) -> BaseProducer<Recorder> {
    let producer = bed.producer(&[&[("transactional.id", bed.group.as_str())], properties].concat());
    producer.init_transactions(LONG).unwrap();
    producer
}

/// Begins a transaction and writes one record to partition 0.
fn write(bed: &Bed, producer: &BaseProducer<Recorder>, payload: &str) {
    producer.begin_transaction().unwrap();
    producer.send(record(&bed.topic, 0, payload).partition(0)).unwrap();
    producer.flush(LONG).unwrap();
}

/// A transaction's markers are written after its end is acknowledged.
fn wait_for_stable_offset(bed: &Bed, partition: i32, offset: i64) {
    let consumer = bed.consumer(&[]);
    wait_until("the marker", || consumer.fetch_watermarks(&bed.topic, partition, LONG) == Ok((0, offset)));
}

#[test]
fn commit_flushes_and_publishes_to_every_partition() {
    let bed = Bed::new(2);
    let producer = transactional(&bed, &[]);
    producer.begin_transaction().unwrap();
    for (partition, payload) in [(0, "a"), (1, "b")] {
        producer.send(record(&bed.topic, 0, payload).partition(partition)).unwrap();
    }
    producer.commit_transaction(LONG).unwrap();
    assert_eq!(producer.context().outcomes(), [(0, Ok(())), (0, Ok(()))]);
    for (partition, payload) in [(0, "a"), (1, "b")] {
        wait_for_stable_offset(&bed, partition, 2);
        assert_eq!(text(&bed.read(partition, &[])), payload);
    }
}

#[test]
fn aborted_records_are_hidden_by_default() {
    let bed = Bed::new(1);
    let producer = transactional(&bed, &[]);
    write(&bed, &producer, "first");
    producer.commit_transaction(LONG).unwrap();
    write(&bed, &producer, "aborted");
    producer.abort_transaction(LONG).unwrap();
    write(&bed, &producer, "last");
    producer.commit_transaction(LONG).unwrap();
    wait_for_stable_offset(&bed, 0, 6);
    assert_eq!(text(&bed.read(0, &[])), "first last");
    assert_eq!(text(&bed.read(0, UNCOMMITTED)), "first aborted last");
}

#[test]
fn an_open_transaction_holds_back_readers_and_their_watermark() {
    let bed = Bed::new(1);
    bed.fill(0, 0..2);
    let producer = transactional(&bed, &[]);
    write(&bed, &producer, "open");
    assert_eq!(bed.consumer(&[]).fetch_watermarks(&bed.topic, 0, LONG), Ok((0, 2)));
    assert_eq!(bed.consumer(UNCOMMITTED).fetch_watermarks(&bed.topic, 0, LONG), Ok((0, 3)));

    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[("enable.partition.eof", "true")]);
    assert_eq!(text(&take(&consumer, 2)), "0 1");
    assert_eq!(next_error(&consumer), KafkaError::PartitionEOF(0));
    producer.commit_transaction(LONG).unwrap();
    assert_eq!(text(&take(&consumer, 1)), "open");
}

#[test]
fn the_position_and_the_stored_offset_pass_markers() {
    let bed = Bed::new(1);
    let producer = transactional(&bed, &[]);
    write(&bed, &producer, "kept");
    producer.commit_transaction(LONG).unwrap();
    write(&bed, &producer, "aborted");
    producer.abort_transaction(LONG).unwrap();

    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    assert_eq!(next(&consumer).offset(), 0);
    let end = [(0, Offset::Offset(4))];
    poll_until("the position", &[&consumer], || offsets(&consumer.position().unwrap()) == end);
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    assert_eq!(bed.committed(0), Offset::Offset(4));
}

#[test]
fn empty_transactions_end_either_way() {
    let bed = Bed::without_topic();
    let producer = transactional(&bed, &[]);
    let group = bed.consumer(&[]).group_metadata().unwrap();
    assert_eq!(producer.begin_transaction(), Ok(()));
    assert_eq!(producer.send_offsets_to_transaction(&TopicPartitionList::new(), &group, LONG), Ok(()));
    assert_eq!(producer.commit_transaction(LONG), Ok(()));
    assert_eq!(producer.begin_transaction(), Ok(()));
    assert_eq!(producer.abort_transaction(LONG), Ok(()));
}

#[tokio::test]
async fn abort_purges_queued_records() {
    let bed = Bed::new(1);
    let producer = bed.future_producer(&[("transactional.id", &bed.group), ("linger.ms", "50000")]);
    producer.init_transactions(LONG).unwrap();
    producer.begin_transaction().unwrap();
    let future = producer.send_result(future_producer::record(&bed.topic, "a")).unwrap();
    producer.abort_transaction(LONG).unwrap();
    assert_eq!(Err(within(future).await.unwrap().unwrap_err().0), failed(Code::PurgeQueue));
    assert_eq!(text(&bed.read(0, UNCOMMITTED)), "");
}

#[test]
fn a_threaded_producer_commits() {
    let bed = Bed::new(1);
    let producer: ThreadedProducer<Recorder> =
        bed.config(&[("transactional.id", &bed.group)]).create_with_context(Recorder::default()).unwrap();
    producer.init_transactions(LONG).unwrap();
    producer.begin_transaction().unwrap();
    producer.send(record(&bed.topic, 0, "a")).unwrap();
    producer.commit_transaction(LONG).unwrap();
    assert_eq!(producer.context().outcomes(), [(0, Ok(()))]);
    assert_eq!(text(&take(&bed.assigned(&[(0, Offset::Beginning)], &[]), 1)), "a");
}

#[tokio::test]
async fn a_read_process_write_loop_commits_output_and_offsets_together() {
    let (bed, output) = (Bed::new(1), unique("output"));
    bed.create_topic(&output, 1, &[]);
    bed.fill(0, 0..3);
    let consumer = bed.subscribed(&[]);
    let producer: FutureProducer = bed.future_producer(&[("transactional.id", &bed.group)]);
    producer.init_transactions(LONG).unwrap();
    for (commit, committed) in [(true, 1), (false, 1), (true, 3)] {
        let payload = format!("out-{}", text(&take(&consumer, 1)));
        producer.begin_transaction().unwrap();
        within(producer.send(future_producer::record(&output, &payload), LONG)).await.unwrap();
        let (position, group) = (consumer.position().unwrap(), consumer.group_metadata().unwrap());
        producer.send_offsets_to_transaction(&position, &group, LONG).unwrap();
        if commit { producer.commit_transaction(LONG) } else { producer.abort_transaction(LONG) }.unwrap();
        assert_eq!(bed.committed(0), Offset::Offset(committed));
    }
    let reader = bed.consumer(&[]);
    reader.assign(&list(&output, &[(0, Offset::Beginning)])).unwrap();
    assert_eq!(text(&take(&reader, 2)), "out-0 out-2");
}

#[test]
fn offsets_alone_make_a_transaction_and_keep_their_metadata() {
    let bed = Bed::new(2);
    let (producer, consumer) = (transactional(&bed, &[]), bed.consumer(&[]));
    let sent = list(&bed.topic, &[(0, Offset::Offset(5)), (1, Offset::Invalid)]);
    sent.find_partition(&bed.topic, 0).unwrap().set_metadata("note");
    producer.begin_transaction().unwrap();
    producer.send_offsets_to_transaction(&sent, &consumer.group_metadata().unwrap(), LONG).unwrap();
    producer.commit_transaction(LONG).unwrap();
    let wanted = list(&bed.topic, &[(0, Offset::Invalid), (1, Offset::Invalid)]);
    assert_eq!(consumer.committed_offsets(wanted, LONG).unwrap(), sent);
}

#[test]
fn offsets_from_a_former_member_require_an_abort() {
    let bed = Bed::new(1);
    let consumer = bed.subscribed(&[]);
    poll_until("the assignment", &[&consumer], || consumer.assignment().unwrap().count() == 1);
    let stale = consumer.group_metadata().unwrap();
    drop(consumer);
    let successor = bed.subscribed(&[]);
    poll_until("the assignment", &[&successor], || successor.assignment().unwrap().count() == 1);

    let producer = transactional(&bed, &[]);
    producer.begin_transaction().unwrap();
    let result =
        producer.send_offsets_to_transaction(&list(&bed.topic, &[(0, Offset::Offset(1))]), &stale, LONG);
    assert_eq!(classify(result), (Code::UnknownMemberId, Class::Abortable));
    assert_eq!(classify(producer.commit_transaction(LONG)).1, Class::Abortable);
    producer.abort_transaction(LONG).unwrap();
    assert_eq!(bed.committed(0), Offset::Invalid);
}

#[test]
fn a_failed_record_requires_an_abort_after_which_the_producer_goes_on() {
    let bed = Bed::with_topic_settings(1, &[("max.message.bytes", "1000")]);
    let producer = transactional(&bed, &[]);
    write(&bed, &producer, "doomed");
    producer.send(record(&bed.topic, 1, &"x".repeat(5_000))).unwrap();
    assert_eq!(classify(producer.commit_transaction(LONG)), (Code::MessageSizeTooLarge, Class::Abortable));
    assert_eq!(producer.context().outcomes(), [(0, Ok(())), (1, failed(Code::MessageSizeTooLarge))]);
    assert_eq!(producer.send(record(&bed.topic, 2, "a")).map_err(|it| it.0), failed(Code::State));
    producer.abort_transaction(LONG).unwrap();

    write(&bed, &producer, "kept");
    // The real library leaves a gap in its sequence numbers, which costs it one more transaction.
    if let Err(error) = producer.commit_transaction(LONG) {
        assert_eq!(classify(Err(error)).1, Class::Abortable);
        producer.abort_transaction(LONG).unwrap();
        write(&bed, &producer, "kept");
        producer.commit_transaction(LONG).unwrap();
    }
    assert_eq!(text(&take(&bed.assigned(&[(0, Offset::Beginning)], &[]), 1)), "kept");
}

#[test]
fn a_record_that_send_refuses_leaves_the_transaction_sound() {
    let bed = Bed::new(1);
    let producer = transactional(&bed, &[("message.max.bytes", "1000")]);
    write(&bed, &producer, "kept");
    let refused = producer.send(record(&bed.topic, 1, &"x".repeat(5_000))).map_err(|it| it.0);
    assert_eq!(refused, failed(Code::MessageSizeTooLarge));
    assert_eq!(producer.commit_transaction(LONG), Ok(()));
}

#[test]
fn a_successor_fences_the_producer_and_aborts_its_transaction() {
    let bed = Bed::new(1);
    let zombie = transactional(&bed, &[]);
    write(&bed, &zombie, "zombie");
    let successor = transactional(&bed, &[]);

    assert_eq!(classify(zombie.commit_transaction(LONG)), (Code::Fenced, Class::Fatal));
    assert_eq!(zombie.client().fatal_error().unwrap().0, Code::Fenced);
    assert_eq!(classify(zombie.abort_transaction(LONG)).1, Class::Fatal);
    assert_eq!(classify(zombie.begin_transaction()).1, Class::Fatal);
    assert_eq!(zombie.send(record(&bed.topic, 1, "a")).map_err(|it| it.0), failed(Code::Fatal));
    wait_until("the error callback", || {
        zombie.poll(BRIEF);
        zombie.context().errors().contains(&KafkaError::Global(Code::Fenced))
    });

    write(&bed, &successor, "successor");
    successor.commit_transaction(LONG).unwrap();
    assert_eq!(text(&take(&bed.assigned(&[(0, Offset::Beginning)], &[]), 1)), "successor");
}

#[test]
fn a_transaction_that_the_broker_timed_out_cannot_commit() {
    let bed = Bed::new(1);
    let producer = transactional(&bed, &[("transaction.timeout.ms", "4000")]);
    write(&bed, &producer, "late");
    // On a slow machine the record may have timed out first, and then there is no marker to wait for.
    if producer.context().outcomes() == [(0, Ok(()))] {
        wait_for_stable_offset(&bed, 0, 2);
    }
    // Only a client that knows KIP-890 can tell this from being fenced.
    let (_, class) = classify(producer.commit_transaction(LONG));
    assert!(matches!(class, Class::Abortable | Class::Fatal), "{class:?}");
    assert_eq!(text(&bed.read(0, &[])), "");
}

#[test]
fn a_timeout_over_the_brokers_limit_is_fatal() {
    let bed = Bed::without_topic();
    let producer =
        bed.producer(&[("transactional.id", &bed.group), ("transaction.timeout.ms", "2000000000")]);
    assert_eq!(classify(producer.init_transactions(LONG)), (Code::InvalidTransactionTimeout, Class::Fatal));
}

#[test]
fn calls_out_of_order_fail_and_change_nothing() {
    let bed = Bed::new(1);
    let producer = bed.producer(&[("transactional.id", &bed.group)]);
    let (group, sent) =
        (bed.consumer(&[]).group_metadata().unwrap(), list(&bed.topic, &[(0, Offset::Offset(1))]));
    let wrong_state = (Code::State, Class::Plain);
    let assert_no_transaction = || {
        assert_eq!(producer.send(record(&bed.topic, 0, "a")).map_err(|it| it.0), failed(Code::State));
        assert_eq!(classify(producer.send_offsets_to_transaction(&sent, &group, LONG)), wrong_state);
        assert_eq!(classify(producer.commit_transaction(LONG)), wrong_state);
        assert_eq!(classify(producer.abort_transaction(LONG)), wrong_state);
    };
    assert_eq!(classify(producer.begin_transaction()), wrong_state);
    assert_no_transaction();
    producer.init_transactions(LONG).unwrap();
    assert_eq!(classify(producer.init_transactions(LONG)), wrong_state);
    assert_no_transaction();
    write(&bed, &producer, "kept");
    assert_eq!(classify(producer.init_transactions(LONG)), wrong_state);
    assert_eq!(classify(producer.begin_transaction()), wrong_state);
    producer.commit_transaction(LONG).unwrap();
    assert_no_transaction();
}

#[test]
fn without_a_transactional_id_every_call_fails() {
    let broker = SilentBroker::new();
    let producer: BaseProducer = configure(&broker.address(), &[]).create().unwrap();
    for result in [
        producer.init_transactions(LONG),
        producer.begin_transaction(),
        producer.commit_transaction(LONG),
        producer.abort_transaction(LONG),
    ] {
        assert_eq!(classify(result), (Code::NotConfigured, Class::Plain));
    }
}

#[test]
fn initializing_without_a_broker_times_out_and_may_be_retried() {
    let broker = SilentBroker::new();
    let producer: BaseProducer =
        configure(&broker.address(), &[("transactional.id", "id")]).create().unwrap();
    for _ in 0..2 {
        let began = Instant::now();
        assert_eq!(classify(producer.init_transactions(BRIEF)), (Code::OperationTimedOut, Class::Retriable));
        assert!(began.elapsed() >= BRIEF / 2);
    }
}

#[test]
fn a_transactions_error_describes_itself() {
    let broker = SilentBroker::new();
    let producer: BaseProducer = configure(&broker.address(), &[]).create().unwrap();
    let outer = producer.begin_transaction().unwrap_err();
    let KafkaError::Transaction(error) = outer.clone() else { panic!("{outer:?}") };
    assert_eq!(error.name(), "_NOT_CONFIGURED");
    assert!(error.string().contains("transactional.id"), "{error}");
    assert_eq!(error.to_string(), error.string());
    assert_eq!(outer.to_string(), format!("Transaction error: {error}"));
    assert_eq!(outer.rdkafka_error_code(), Some(Code::NotConfigured));
    assert_eq!(Err(outer), producer.abort_transaction(LONG), "errors with one code are equal");
}
