use kafka_txn::testing::{Api, Fault};
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;

use crate::network::Network;
use crate::support::{Bed, LONG, Step, list, next, partitions, poll_until, take, wait_until};

#[test]
fn dropping_a_consumer_commits_only_what_the_program_was_given() {
    let bed = Bed::new(1);
    bed.fill(0, 0..5);
    take(&bed.subscribed(&[("enable.auto.commit", "true")]), 2);
    assert_eq!(bed.committed(0), Offset::Offset(2));
}

#[test]
fn commits_that_pile_up_are_merged_and_each_is_reported_once_in_order() {
    const RECORDS: i64 = 3000;
    let bed = Bed::new(1);
    bed.fill(0, 0..RECORDS as usize);
    let network = Network::before(&bed);
    let held = network.faults.on(Api::OffsetCommit).inject(Fault::hold_reply());
    let consumer = bed.subscribed(&[network.property()]);
    (0..RECORDS).for_each(|_| consumer.commit_message(&next(&consumer), CommitMode::Async).unwrap());
    let merged = network.faults.on(Api::OffsetCommit).watch();
    held.remove();
    poll_until("the results", &[&consumer], || consumer.context().seen().commits.len() >= RECORDS as usize);
    let expected: Vec<_> = (1..=RECORDS).map(|next| (Ok(()), vec![(0, Offset::Offset(next))])).collect();
    assert_eq!(consumer.context().commits(), expected);
    assert_eq!(bed.committed(0), Offset::Offset(RECORDS));
    assert!(merged.hits() < 100, "{} requests", merged.hits());
}

#[test]
fn a_member_cannot_overwrite_the_offset_of_a_partition_that_is_anothers() {
    let bed = Bed::new(2);
    let members = [bed.subscribed(&[]), bed.subscribed(&[])];
    let share = |index: usize| partitions(&members[index].assignment().unwrap());
    poll_until("the shares", &[&members[0], &members[1]], || share(0).len() == 1 && share(1).len() == 1);
    let (own, foreign) = (share(0)[0], share(1)[0]);
    let both = list(&bed.topic, &[(own, Offset::Offset(3)), (foreign, Offset::Offset(4))]);
    assert_eq!(
        members[0].commit(&both, CommitMode::Sync),
        Err(KafkaError::ConsumerCommit(Code::IllegalGeneration))
    );
    assert_eq!([own, foreign].map(|it| bed.committed(it)), [Offset::Offset(3), Offset::Invalid]);
}

#[test]
fn offsets_stored_before_a_loss_are_never_committed_after_it() {
    let bed = Bed::new(1);
    bed.fill(0, 0..2);
    let network = Network::before(&bed);
    let automatic = [("enable.auto.commit", "true"), ("auto.commit.interval.ms", "0")];
    let consumer = bed.subscribed(&[&automatic[..], &[network.property()]].concat());
    take(&consumer, 2);
    network.faults.on(Api::Heartbeat).once().inject(Fault::error(Code::UnknownMemberId as i16));
    wait_until("the loss", || consumer.assignment_lost());
    assert!(consumer.commit_consumer_state(CommitMode::Sync).is_err());
    next(&consumer);
    assert!(consumer.context().calls().iter().any(|call| call.lost && call.step == Step::PreRevoke(vec![0])));
    assert_eq!(bed.committed(0), Offset::Invalid);
}

#[test]
fn a_member_that_a_refusal_ended_joins_again() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let network = Network::before(&bed);
    network.faults.on(Api::JoinGroup).once().inject(Fault::error(Code::GroupAuthorizationFailed as i16));
    let consumer = bed.subscribed(&[network.property()]);
    assert_eq!(
        crate::support::next_error(&consumer),
        KafkaError::MessageConsumption(Code::GroupAuthorizationFailed)
    );
    assert_eq!(rdkafka::Message::offset(&next(&consumer)), 0);
}

#[test]
fn the_nonempty_callback_never_runs_on_a_thread_that_calls_the_consumer() {
    let bed = Bed::new(1);
    bed.fill(0, 0..2);
    let (tell, threads) = std::sync::mpsc::channel();
    let mut consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    next(&consumer);
    let partition = list(&bed.topic, &[(0, Offset::Invalid)]);
    consumer.pause(&partition).unwrap();
    consumer.set_nonempty_callback(move || _ = tell.send(std::thread::current().id()));
    consumer.resume(&partition).unwrap();
    assert_ne!(threads.recv_timeout(LONG).unwrap(), std::thread::current().id());
}

#[test]
fn metadata_from_before_the_assignment_is_fenced_once_the_consumer_is_gone() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let (consumer, producer) = (bed.subscribed(&[]), bed.producer(&[("transactional.id", &bed.group)]));
    let early = consumer.group_metadata().unwrap();
    next(&consumer);
    producer.init_transactions(LONG).unwrap();
    producer.begin_transaction().unwrap();
    let send =
        || producer.send_offsets_to_transaction(&list(&bed.topic, &[(0, Offset::Offset(1))]), &early, LONG);
    assert_eq!(send(), Ok(()));
    drop(consumer);
    assert!(matches!(send(), Err(KafkaError::Transaction(error)) if error.txn_requires_abort()));
}
