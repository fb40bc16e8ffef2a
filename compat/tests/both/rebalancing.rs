//! Subscriptions and the rebalance hooks, under the eager, cooperative and consumer protocols.

use std::sync::Mutex;
use std::thread;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use crate::support::Step::{PostAssign, PostRevoke, PreAssign, PreRevoke};
use crate::support::{
    Bed, Properties, Recorder, SilentBroker, Step, TICK, assert_quiet, configure, next, next_error,
    partitions, poll_until, take, text, unique, wait_for, wait_until,
};

// Members learn of a rebalance from their heartbeats.
const EAGER: Properties = &[("heartbeat.interval.ms", "100")];
const COOPERATIVE: Properties =
    &[("heartbeat.interval.ms", "100"), ("partition.assignment.strategy", "cooperative-sticky")];
const KIP_848: Properties = &[("group.protocol", "consumer")];

/// Makes a module with a test for each protocol out of a function that takes the protocol's properties.
macro_rules! under_every_protocol {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn eager() {
                super::$name(super::EAGER);
            }

            #[test]
            fn cooperative() {
                super::$name(super::COOPERATIVE);
            }

            #[test]
            fn kip_848() {
                super::$name(super::KIP_848);
            }
        }
    )*};
}

under_every_protocol!(
    hooks_surround_each_change_on_the_polling_thread,
    unsubscribing_revokes_everything,
    pre_rebalance_changes_start_offsets_through_its_list,
    a_commit_during_revocation_succeeds,
    an_overridden_rebalance_assigns_for_itself,
    a_successor_resumes_from_the_automatic_commit,
    a_moved_partition_is_committed_automatically_first,
    post_rebalance_may_pause,
    a_pattern_matches_present_and_future_topics,
    polling_too_rarely_loses_the_assignment,
);

fn held<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Vec<i32> {
    partitions(&consumer.assignment().unwrap())
}

/// A group's first member, once it holds all of the topic's partitions.
fn sole_member(bed: &Bed, properties: Properties) -> BaseConsumer<Recorder> {
    let consumer = bed.subscribed(properties);
    poll_until("the assignment", &[&consumer], || !held(&consumer).is_empty());
    consumer
}

/// The steps that name a partition. Incremental protocols may add any number of empty ones.
fn changes(recorder: &Recorder) -> Vec<Step> {
    let empty = [PreAssign(vec![]), PostAssign(vec![]), PreRevoke(vec![]), PostRevoke(vec![])];
    recorder.steps().into_iter().filter(|step| !empty.contains(step)).collect()
}

fn hooks_surround_each_change_on_the_polling_thread(protocol: Properties) {
    let bed = Bed::new(2);
    let consumer = sole_member(&bed, protocol);
    assert_eq!(matches!(consumer.rebalance_protocol(), RebalanceProtocol::Eager), protocol == EAGER);
    assert_eq!(matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative), protocol != EAGER);
    let recorder = consumer.context().clone();
    drop(consumer);

    let all = || vec![0, 1];
    assert_eq!(
        changes(&recorder),
        [PreAssign(all()), PostAssign(all()), PreRevoke(all()), PostRevoke(all())]
    );
    for call in recorder.calls().iter().filter(|call| changes(&recorder).contains(&call.step)) {
        let holds = call.step == PostAssign(all()) || call.step == PreRevoke(all());
        assert_eq!(call.assignment, if holds { all() } else { vec![] }, "{call:?}");
        assert_eq!((call.thread, call.lost), (thread::current().id(), false));
    }
}

fn unsubscribing_revokes_everything(protocol: Properties) {
    let bed = Bed::new(1);
    let consumer = sole_member(&bed, protocol);
    consumer.unsubscribe();
    assert_eq!(consumer.subscription().unwrap().count(), 0);
    poll_until("the revocation", &[&consumer], || changes(consumer.context()).len() == 4);
    assert_eq!(changes(consumer.context())[2..], [PreRevoke(vec![0]), PostRevoke(vec![0])]);
    bed.fill(0, 0..1);
    assert_quiet(&consumer);
    consumer.subscribe(&[&bed.topic]).unwrap();
    assert_eq!(next(&consumer).offset(), 0);
}

#[test]
fn an_eager_rebalance_revokes_everything_first() {
    let bed = Bed::new(2);
    let first = sole_member(&bed, EAGER);
    let second = bed.subscribed(EAGER);
    poll_until("a share each", &[&first, &second], || held(&first).len() == 1 && held(&second).len() == 1);
    let (kept, moved) = (held(&first), held(&second));
    assert_ne!(kept, moved);
    let expected = [PreRevoke(vec![0, 1]), PostRevoke(vec![0, 1]), PreAssign(kept.clone()), PostAssign(kept)];
    assert_eq!(first.context().steps()[2..], expected);
    assert_eq!(second.context().steps(), [PreAssign(moved.clone()), PostAssign(moved)]);
    drop(second);
    poll_until("everything back", &[&first], || held(&first) == [0, 1]);
}

fn only_what_moves_is_revoked(protocol: Properties) {
    let bed = Bed::new(2);
    let first = sole_member(&bed, protocol);
    (0..2).for_each(|partition| bed.fill(partition, 0..1));
    take(&first, 2);
    let second = bed.subscribed(protocol);
    // Nothing was committed, so the second member reads its partition afresh, and the first must not.
    let moved = wait_for("the moved partition", || {
        assert!(first.poll(TICK).is_none());
        second.poll(TICK).map(|message| vec![message.unwrap().partition()])
    });
    assert_eq!(changes(first.context())[2..], [PreRevoke(moved.clone()), PostRevoke(moved.clone())]);
    assert_eq!(changes(second.context()), [PreAssign(moved.clone()), PostAssign(moved.clone())]);
    assert_eq!(held(&first), [1 - moved[0]]);
    drop(second);
    assert_eq!(next(&first).partition(), moved[0]);
    assert_eq!(changes(first.context())[4..], [PreAssign(moved.clone()), PostAssign(moved)]);
}

#[test]
fn a_cooperative_rebalance_revokes_only_what_moves() {
    only_what_moves_is_revoked(COOPERATIVE);
}

#[test]
fn a_kip_848_group_revokes_only_what_moves() {
    only_what_moves_is_revoked(KIP_848);
}

#[test]
fn a_member_without_partitions_gets_an_empty_assignment() {
    let bed = Bed::new(1);
    let members = [bed.subscribed(EAGER), bed.subscribed(EAGER)];
    poll_until("an idle member", &[&members[0], &members[1]], || {
        members
            .iter()
            .any(|member| member.context().steps().ends_with(&[PreAssign(vec![]), PostAssign(vec![])]))
    });
}

#[test]
fn range_and_round_robin_deal_partitions_differently() {
    for (strategy, expected) in [("range", [[0, 1], [2, 3]]), ("roundrobin", [[0, 2], [1, 3]])] {
        let bed = Bed::new(4);
        let properties = [EAGER[0], ("partition.assignment.strategy", strategy)];
        let members = [bed.subscribed(&properties), bed.subscribed(&properties)];
        poll_until("a share each", &[&members[0], &members[1]], || {
            members.iter().all(|it| held(it).len() == 2)
        });
        let mut shares = members.each_ref().map(held);
        shares.sort();
        assert_eq!(shares, expected, "{strategy}");
    }
}

struct StartAt(i64);

impl ClientContext for StartAt {}

impl ConsumerContext for StartAt {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(list) = rebalance {
            for mut element in list.elements() {
                assert_eq!(element.offset(), Offset::Invalid);
                element.set_offset(Offset::Offset(self.0)).unwrap();
            }
        }
    }
}

fn subscribed_with<C: ConsumerContext>(bed: &Bed, protocol: Properties, context: C) -> BaseConsumer<C> {
    let consumer: BaseConsumer<C> = bed.consumer_config(protocol).create_with_context(context).unwrap();
    consumer.subscribe(&[&bed.topic]).unwrap();
    consumer
}

fn pre_rebalance_changes_start_offsets_through_its_list(protocol: Properties) {
    let bed = Bed::new(1);
    bed.fill(0, 0..5);
    assert_eq!(text(&take(&subscribed_with(&bed, protocol, StartAt(3)), 2)), "3 4");
}

#[derive(Default)]
struct CommitOnRevoke(Mutex<Vec<KafkaResult<()>>>);

impl ClientContext for CommitOnRevoke {}

impl ConsumerContext for CommitOnRevoke {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(_) = rebalance {
            self.0.lock().unwrap().push(consumer.commit_consumer_state(CommitMode::Sync));
        }
    }
}

fn a_commit_during_revocation_succeeds(protocol: Properties) {
    let bed = Bed::new(1);
    bed.fill(0, 0..2);
    let consumer = subscribed_with(&bed, protocol, CommitOnRevoke::default());
    take(&consumer, 2);
    let context = consumer.context().clone();
    drop(consumer);
    assert_eq!(*context.0.lock().unwrap(), [Ok(())]);
    assert_eq!(bed.committed(0), Offset::Offset(2));
}

/// Replaces the whole rebalance, and starts one record before each end.
#[derive(Default)]
struct Manual(Mutex<Vec<RDKafkaRespErr>>);

impl ClientContext for Manual {}

impl ConsumerContext for Manual {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        if list.count() > 0 {
            self.0.lock().unwrap().push(event);
        }
        list.set_all_offsets(Offset::OffsetTail(1)).unwrap();
        let assigning = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        match (consumer.rebalance_protocol(), assigning) {
            (RebalanceProtocol::Cooperative, true) => consumer.incremental_assign(list),
            (RebalanceProtocol::Cooperative, false) => consumer.incremental_unassign(list),
            (_, true) => consumer.assign(list),
            (_, false) => consumer.unassign(),
        }
        .unwrap();
    }

    fn pre_rebalance(&self, _: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        panic!("only the default rebalance calls the hooks");
    }
}

fn an_overridden_rebalance_assigns_for_itself(protocol: Properties) {
    let bed = Bed::new(1);
    bed.fill(0, 0..5);
    let consumer = subscribed_with(&bed, protocol, Manual::default());
    assert_eq!(next(&consumer).offset(), 4);
    let context = consumer.context().clone();
    drop(consumer);
    let events: Vec<Code> = context.0.lock().unwrap().iter().map(|&event| event.into()).collect();
    assert_eq!(events, [Code::AssignPartitions, Code::RevokePartitions]);
}

fn a_successor_resumes_from_the_automatic_commit(protocol: Properties) {
    let bed = Bed::new(1);
    bed.fill(0, 0..2);
    let properties = [protocol, &[("enable.auto.commit", "true")]].concat();
    assert_eq!(text(&take(&bed.subscribed(&properties), 2)), "0 1");
    bed.fill(0, 2..5);
    assert_eq!(text(&take(&bed.subscribed(&properties), 3)), "2 3 4");
}

fn a_moved_partition_is_committed_automatically_first(protocol: Properties) {
    let bed = Bed::new(2);
    let properties =
        [protocol, &[("enable.auto.commit", "true"), ("auto.commit.interval.ms", "600000")]].concat();
    let first = sole_member(&bed, &properties);
    (0..2).for_each(|partition| bed.fill(partition, 0..1));
    take(&first, 2);
    let second = bed.subscribed(&properties);
    poll_until("a share each", &[&first, &second], || held(&first).len() == 1 && held(&second).len() == 1);
    bed.fill(held(&second)[0], 1..2);
    assert_eq!(next(&second).offset(), 1);
}

struct StartPaused;

impl ClientContext for StartPaused {}

impl ConsumerContext for StartPaused {
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(list) = rebalance {
            consumer.pause(list).unwrap();
        }
    }
}

fn post_rebalance_may_pause(protocol: Properties) {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let consumer = subscribed_with(&bed, protocol, StartPaused);
    poll_until("the assignment", &[&consumer], || held(&consumer) == [0]);
    assert_quiet(&consumer);
    consumer.resume(&consumer.assignment().unwrap()).unwrap();
    assert_eq!(next(&consumer).offset(), 0);
}

fn a_pattern_matches_present_and_future_topics(protocol: Properties) {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let add = |suffix: &str, number| {
        let topic = format!("{}.{suffix}", bed.topic);
        bed.create_topic(&topic, 1, &[]);
        bed.fill_topic(&topic, 0, number..number + 1);
    };
    add("present", 1);
    let consumer = bed.consumer(&[protocol, &[("topic.metadata.refresh.interval.ms", "200")]].concat());
    let pattern = format!("^{}[.].*", bed.topic);
    consumer.subscribe(&[&pattern]).unwrap();
    let message = next(&consumer);
    assert_eq!(message.payload(), Some(&b"1"[..]));
    consumer.commit_message(&message, CommitMode::Sync).unwrap();
    assert_eq!(consumer.subscription().unwrap().elements()[0].topic(), pattern);
    add("future", 2);
    assert_eq!(text(&take(&consumer, 1)), "2");
}

fn polling_too_rarely_loses_the_assignment(protocol: Properties) {
    let bed = Bed::new(1);
    let session: Properties = if protocol == KIP_848 { &[] } else { &[("session.timeout.ms", "4000")] };
    let idler = sole_member(&bed, &[protocol, session, &[("max.poll.interval.ms", "4000")]].concat());
    wait_until("the idler to notice", || idler.assignment_lost());
    assert_eq!(next_error(&idler), KafkaError::MessageConsumption(Code::PollExceeded));
    poll_until("a new assignment", &[&idler], || changes(idler.context()).len() >= 6);
    let expected = [PreRevoke(vec![0]), PostRevoke(vec![0]), PreAssign(vec![0]), PostAssign(vec![0])];
    assert_eq!(changes(idler.context())[2..6], expected);
    assert!(idler.context().calls().iter().any(|call| call.step == PreRevoke(vec![0]) && call.lost));
    assert!(!idler.assignment_lost());
}

#[test]
fn subscribing_again_replaces_the_subscription() {
    let (bed, other) = (Bed::new(1), unique("other"));
    bed.create_topic(&other, 1, &[]);
    bed.fill_topic(&other, 0, 7..8);
    let consumer = sole_member(&bed, EAGER);
    consumer.subscribe(&[&other]).unwrap();
    let subscription = consumer.subscription().unwrap().to_topic_map();
    assert_eq!(subscription, [((other.clone(), -1), Offset::Invalid)].into());
    assert_eq!(next(&consumer).topic(), other);
    assert_eq!(consumer.assignment().unwrap().elements_for_topic(&bed.topic).len(), 0);
}

#[test]
fn a_missing_topic_is_reported_and_read_once_it_exists() {
    let bed = Bed::without_topic();
    let consumer = bed.subscribed(&[EAGER[0], ("topic.metadata.refresh.interval.ms", "200")]);
    let missing = KafkaError::MessageConsumption(Code::UnknownTopicOrPartition);
    assert_eq!(next_error(&consumer), missing);
    // Creating it fails if the consumer has done so.
    bed.create_topic(&bed.topic, 1, &[]);
    bed.fill(0, 0..1);
    let message =
        wait_for("the record", || consumer.poll(TICK).filter(|it| it.as_ref().err() != Some(&missing)));
    assert_eq!(message.unwrap().offset(), 0);
}

#[test]
fn a_bad_subscription_is_refused() {
    let broker = SilentBroker::new();
    let consumer: BaseConsumer = configure(&broker.address(), &[("group.id", "group")]).create().unwrap();
    let refused = Err(KafkaError::Subscription("Local: Invalid argument or configuration".into()));
    for topics in [&[][..], &[""], &["^("], &["twice", "twice"]] {
        assert_eq!(consumer.subscribe(topics), refused, "{topics:?}");
    }
}

#[test]
fn a_member_cannot_assign_against_its_protocol() {
    let bed = Bed::new(1);
    let eager = sole_member(&bed, EAGER);
    let nothing = TopicPartitionList::new();
    assert_eq!(eager.incremental_assign(&nothing), Err(KafkaError::Subscription("_STATE".into())));
    drop(eager);
    let cooperative = sole_member(&bed, COOPERATIVE);
    assert_eq!(cooperative.assign(&nothing), Err(KafkaError::Subscription("Local: Erroneous state".into())));
}

#[test]
fn a_static_member_is_fenced_by_its_twin() {
    let bed = Bed::new(1);
    let properties = [EAGER[0], ("group.instance.id", "instance")];
    let first = sole_member(&bed, &properties);
    let _twin = sole_member(&bed, &properties);
    assert_eq!(next_error(&first), KafkaError::MessageConsumptionFatal(Code::FencedInstanceId));
    assert_eq!(first.client().fatal_error().unwrap().0, Code::FencedInstanceId);
}

#[test]
fn closing_the_queue_revokes_while_polling() {
    let bed = Bed::new(1);
    let consumer = sole_member(&bed, EAGER);
    assert!(!consumer.closed());
    consumer.close_queue().unwrap();
    poll_until("the close", &[&consumer], || consumer.closed());
    assert_eq!(consumer.context().steps()[2..], [PreRevoke(vec![0]), PostRevoke(vec![0])]);
}
