//! Committing and storing offsets, by hand and automatically, and the commit callback.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::support::{
    BRIEF, Bed, LONG, Properties, SilentBroker, assert_quiet, configure, list, next, offsets, poll_until,
    take, wait_until,
};

const AUTOMATIC: (&str, &str) = ("enable.auto.commit", "true");
const OFTEN: (&str, &str) = ("auto.commit.interval.ms", "50");
const NEVER_DUE: (&str, &str) = ("auto.commit.interval.ms", "600000");
const STORE_BY_HAND: (&str, &str) = ("enable.auto.offset.store", "false");

fn filled(count: usize) -> Bed {
    let bed = Bed::new(1);
    bed.fill(0, 0..count);
    bed
}

#[test]
fn a_commit_keeps_offsets_and_metadata_for_the_next_consumer() {
    let bed = Bed::new(2);
    bed.fill(0, 0..5);
    let committed = list(&bed.topic, &[(0, Offset::Offset(3))]);
    committed.elements()[0].set_metadata("note");
    bed.consumer(&[]).commit(&committed, CommitMode::Sync).unwrap();

    let consumer = bed.assigned(&[(0, Offset::Stored), (1, Offset::Stored)], &[]);
    assert_eq!(next(&consumer).offset(), 3);
    let found = consumer.committed(LONG).unwrap();
    assert_eq!(offsets(&found), [(0, Offset::Offset(3)), (1, Offset::Invalid)]);
    assert_eq!(found.find_partition(&bed.topic, 0).unwrap().metadata(), "note");
    assert_eq!(next(&bed.subscribed(&[])).offset(), 3);
}

#[test]
fn committing_a_message_commits_the_offset_after_it() {
    let bed = filled(3);
    let consumer = bed.subscribed(&[]);
    let [first, second] = [next(&consumer), next(&consumer)];
    consumer.commit_message(&second, CommitMode::Sync).unwrap();
    assert_eq!(bed.committed(0), Offset::Offset(2));
    consumer.commit_message(&first, CommitMode::Sync).unwrap();
    assert_eq!(bed.committed(0), Offset::Offset(1), "a commit may go backwards");
}

#[test]
fn committing_the_state_commits_what_was_handed_out_and_only_once() {
    let bed = filled(10);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    let nothing = Err(KafkaError::ConsumerCommit(Code::NoOffset));
    assert_eq!(consumer.commit_consumer_state(CommitMode::Sync), nothing);
    take(&consumer, 4);
    assert_eq!(consumer.commit_consumer_state(CommitMode::Sync), Ok(()));
    assert_eq!(bed.committed(0), Offset::Offset(4));
    assert_eq!(consumer.commit_consumer_state(CommitMode::Sync), nothing);
}

#[test]
fn a_list_without_real_offsets_commits_nothing() {
    let bed = Bed::new(1);
    let consumer = bed.consumer(&[]);
    for empty in [TopicPartitionList::new(), list(&bed.topic, &[(0, Offset::End)])] {
        assert_eq!(
            consumer.commit(&empty, CommitMode::Sync),
            Err(KafkaError::ConsumerCommit(Code::NoOffset))
        );
    }
}

#[test]
fn asynchronous_commits_apply_in_order_and_report_at_most_once_from_poll() {
    let bed = filled(1);
    let consumer = bed.subscribed(&[]);
    let message = next(&consumer);
    consumer.commit_message(&message, CommitMode::Async).unwrap();
    consumer.commit(&list(&bed.topic, &[(0, Offset::Offset(7))]), CommitMode::Async).unwrap();
    wait_until("the commits", || bed.committed(0) == Offset::Offset(7));
    assert_eq!(consumer.context().commits(), []);
    assert_quiet(&consumer);
    // Against its documentation, the real library reports only automatic commits.
    let reports = [1, 7].map(|offset| (Ok(()), vec![(0, Offset::Offset(offset))]));
    assert!(reports.starts_with(&consumer.context().commits()), "{:?}", consumer.context().commits());
}

#[test]
fn the_brokers_refusal_reaches_only_a_synchronous_caller() {
    let bed = Bed::new(1);
    let consumer = bed.consumer(&[]);
    let wordy = list(&bed.topic, &[(0, Offset::Offset(1))]);
    wordy.elements()[0].set_metadata("x".repeat(5_000));
    let refused = Err(KafkaError::ConsumerCommit(Code::OffsetMetadataTooLarge));
    assert_eq!(consumer.commit(&wordy, CommitMode::Sync), refused);
    assert_eq!(consumer.commit(&wordy, CommitMode::Async), Ok(()));
    assert_eq!(bed.committed(0), Offset::Invalid);
}

#[test]
fn an_outsider_cannot_commit_for_a_group_with_members() {
    let bed = filled(1);
    let member = bed.subscribed(&[]);
    next(&member);
    let result = bed.consumer(&[]).commit(&list(&bed.topic, &[(0, Offset::Offset(1))]), CommitMode::Sync);
    assert_eq!(result, Err(KafkaError::ConsumerCommit(Code::UnknownMemberId)));
}

#[test]
fn automatic_commits_follow_consumption_and_reach_the_callback() {
    let bed = filled(3);
    let consumer = bed.subscribed(&[AUTOMATIC, OFTEN]);
    take(&consumer, 3);
    let expected = (Ok(()), vec![(0, Offset::Offset(3))]);
    poll_until("the commit", &[&consumer], || consumer.context().commits().contains(&expected));
    assert_eq!(bed.committed(0), Offset::Offset(3));
    assert_quiet(&consumer);
    assert_eq!(consumer.context().commits().iter().filter(|&it| *it == expected).count(), 1);
}

#[test]
fn closing_commits_what_was_handed_out_only_if_commits_are_automatic() {
    let cases: [(Properties, _); 3] = [
        (&[AUTOMATIC, NEVER_DUE], Offset::Offset(2)),
        (&[AUTOMATIC, NEVER_DUE, STORE_BY_HAND], Offset::Invalid),
        (&[], Offset::Invalid),
    ];
    for (properties, committed) in cases {
        // No record is left over: the real library would commit past those that it had fetched.
        let bed = filled(2);
        take(&bed.subscribed(properties), 2);
        assert_eq!(bed.committed(0), committed, "{properties:?}");
    }
}

#[test]
fn closing_commits_the_stored_offset() {
    let bed = filled(5);
    let consumer = bed.subscribed(&[AUTOMATIC, NEVER_DUE, STORE_BY_HAND]);
    consumer.store_offset_from_message(&next(&consumer)).unwrap();
    drop(consumer);
    assert_eq!(bed.committed(0), Offset::Offset(1));
}

#[test]
fn commits_are_automatic_by_default_even_when_assigning_by_hand() {
    let bed = filled(2);
    let consumer: BaseConsumer = bed.config(&[("group.id", &bed.group)]).create().unwrap();
    consumer.assign(&list(&bed.topic, &[(0, Offset::Beginning)])).unwrap();
    // Closing does not wait for a coordinator that is still unknown.
    consumer.committed(LONG).unwrap();
    take(&consumer, 2);
    drop(consumer);
    assert_eq!(bed.committed(0), Offset::Offset(2));
}

#[test]
fn stored_offsets_decide_what_is_committed() {
    let bed = filled(10);
    let consumer = bed.subscribed(&[STORE_BY_HAND]);
    let first = next(&consumer);
    take(&consumer, 9);
    let commit = || consumer.commit_consumer_state(CommitMode::Sync).map(|()| bed.committed(0));
    assert_eq!(commit(), Err(KafkaError::ConsumerCommit(Code::NoOffset)));
    consumer.store_offset_from_message(&first).unwrap();
    assert_eq!(commit(), Ok(Offset::Offset(1)));
    consumer.store_offset(&bed.topic, 0, 4).unwrap();
    assert_eq!(commit(), Ok(Offset::Offset(5)));
    let stored = list(&bed.topic, &[(0, Offset::Offset(7))]);
    stored.elements()[0].set_metadata("note");
    consumer.store_offsets(&stored).unwrap();
    assert_eq!(commit(), Ok(Offset::Offset(7)));
    assert_eq!(consumer.committed(LONG).unwrap(), stored);
}

#[test]
fn a_stored_offset_is_committed_automatically() {
    let bed = filled(3);
    let consumer = bed.subscribed(&[AUTOMATIC, OFTEN, STORE_BY_HAND]);
    take(&consumer, 3);
    consumer.store_offset(&bed.topic, 0, 0).unwrap();
    let succeeded = || consumer.context().commits().into_iter().filter(|it| it.0.is_ok()).collect::<Vec<_>>();
    poll_until("the commit", &[&consumer], || !succeeded().is_empty());
    assert_eq!(succeeded(), [(Ok(()), vec![(0, Offset::Offset(1))])]);
}

#[test]
fn storing_needs_an_assigned_partition() {
    let bed = filled(1);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[STORE_BY_HAND]);
    let message = next(&consumer);
    assert_eq!(consumer.store_offset(&bed.topic, 9, 0), Err(KafkaError::StoreOffset(Code::UnknownPartition)));
    consumer.unassign().unwrap();
    // Programs ignore exactly this error after a rebalance.
    let revoked = Err(KafkaError::StoreOffset(Code::State));
    poll_until("the revocation", &[&consumer], || consumer.store_offset_from_message(&message) == revoked);
    assert_eq!(consumer.store_offsets(&list(&bed.topic, &[(0, Offset::Offset(1))])), revoked);
}

#[test]
fn storing_a_list_needs_automatic_storing_to_be_off() {
    let bed = filled(1);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    next(&consumer);
    let result = consumer.store_offsets(&list(&bed.topic, &[(0, Offset::Offset(1))]));
    assert_eq!(result, Err(KafkaError::StoreOffset(Code::InvalidArgument)));
}

#[test]
fn asking_for_committed_offsets_times_out() {
    let broker = SilentBroker::new();
    let consumer: BaseConsumer = configure(&broker.address(), &[("group.id", "group")]).create().unwrap();
    let result = consumer.committed_offsets(list("topic", &[(0, Offset::Invalid)]), BRIEF);
    assert_eq!(result, Err(KafkaError::MetadataFetch(Code::OperationTimedOut)));
}
