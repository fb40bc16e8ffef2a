//! `AdminClient`: topics, partitions, records, groups and settings.

use std::time::Duration;

use futures::executor::block_on;
use rdkafka::Offset;
use rdkafka::admin::TopicReplication::{Fixed, Variable};
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigEntry, ConfigResource, ConfigSource, NewPartitions,
    NewTopic, OwnedResourceSpecifier, ResourceSpecifier, TopicResult,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use crate::support::{
    BRIEF, Bed, LONG, SilentBroker, configure, list, next, offsets, text, unique, wait_until, within,
};

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(LONG))
}

fn create(bed: &Bed, topic: NewTopic) -> KafkaResult<Vec<TopicResult>> {
    block_on(bed.admin.create_topics([&topic], &options()))
}

fn grow(bed: &Bed, partitions: NewPartitions) -> KafkaResult<Vec<TopicResult>> {
    block_on(bed.admin.create_partitions([&partitions], &options()))
}

fn refused(name: &str, code: Code) -> KafkaResult<Vec<TopicResult>> {
    Ok(vec![Err((name.to_owned(), code))])
}

fn describe(bed: &Bed, resource: ResourceSpecifier) -> ConfigResource {
    block_on(bed.admin.describe_configs([&resource], &options())).unwrap().remove(0).unwrap()
}

fn setting(bed: &Bed, name: &str) -> String {
    describe(bed, ResourceSpecifier::Topic(&bed.topic)).get(name).unwrap().value.clone().unwrap()
}

fn some_broker(bed: &Bed) -> i32 {
    bed.admin.inner().fetch_metadata(None, LONG).unwrap().brokers()[0].id()
}

#[tokio::test]
async fn each_new_topic_gets_its_own_result_in_order() {
    let (bed, [last, first]) = (Bed::new(1), [unique("z"), unique("a")]);
    let topics = [&last, &bed.topic, &first].map(|name| NewTopic::new(name, 2, Fixed(1)));
    let options = options().operation_timeout(Some(LONG));
    let results = within(bed.admin.create_topics(&topics, &options)).await.unwrap();
    assert_eq!(
        results,
        [Ok(last.clone()), Err((bed.topic.clone(), Code::TopicAlreadyExists)), Ok(first.clone())]
    );
    wait_until("the topics", || [&first, &last].map(|name| bed.partition_count(name)) == [2, 2]);
}

#[test]
fn a_topic_may_take_the_brokers_defaults_or_name_its_replicas() {
    let (bed, other) = (Bed::without_topic(), unique("other"));
    assert_eq!(create(&bed, NewTopic::new(&bed.topic, -1, Fixed(-1))), Ok(vec![Ok(bed.topic.clone())]));
    let replicas = [some_broker(&bed)];
    assert_eq!(
        create(&bed, NewTopic::new(&other, 2, Variable(&[&replicas, &replicas]))),
        Ok(vec![Ok(other.clone())])
    );
    wait_until("the topics", || bed.partition_count(&bed.topic) > 0 && bed.partition_count(&other) == 2);
}

#[test]
fn the_broker_refuses_impossible_topics() {
    let bed = Bed::without_topic();
    let name = bed.topic.as_str();
    for (topic, code) in [
        (NewTopic::new(name, 0, Fixed(1)), Code::InvalidPartitions),
        (NewTopic::new(name, 1, Fixed(50)), Code::InvalidReplicationFactor),
        (NewTopic::new(name, 1, Variable(&[&[999]])), Code::InvalidReplicaAssignment),
        (NewTopic::new(name, 1, Fixed(1)).set("no.such.setting", "1"), Code::InvalidConfig),
        (NewTopic::new("no spaces!", 1, Fixed(1)), Code::InvalidTopic),
    ] {
        let expected = refused(topic.name, code);
        assert_eq!(create(&bed, topic), expected);
    }
}

#[test]
fn malformed_requests_fail_before_they_are_sent() {
    let bed = Bed::without_topic();
    for result in [
        create(&bed, NewTopic::new("topic", -2, Fixed(1))),
        create(&bed, NewTopic::new("topic", 1, Fixed(-2))),
        create(&bed, NewTopic::new("topic", 2, Variable(&[&[0]]))),
        grow(&bed, NewPartitions::new("topic", 0)),
        grow(&bed, NewPartitions::new("topic", 1).assign(&[&[0], &[0]])),
    ] {
        assert!(matches!(result, Err(KafkaError::AdminOpCreation(_))), "{result:?}");
    }
    assert!(matches!(create(&bed, NewTopic::new("nul\0", 1, Fixed(1))), Err(KafkaError::Nul(_))));
    assert_eq!(
        block_on(bed.admin.delete_topics(&[], &options())),
        Err(KafkaError::AdminOp(Code::InvalidArgument))
    );
}

#[test]
fn validating_changes_nothing() {
    let (bed, other) = (Bed::new(1), unique("other"));
    let options = options().validate_only(true);
    let created = block_on(bed.admin.create_topics(&[NewTopic::new(&other, 1, Fixed(1))], &options));
    assert_eq!(created, Ok(vec![Ok(other.clone())]));
    let grown = block_on(bed.admin.create_partitions(&[NewPartitions::new(&bed.topic, 5)], &options));
    assert_eq!(grown, Ok(vec![Ok(bed.topic.clone())]));
    let change = AlterConfig::new(ResourceSpecifier::Topic(&bed.topic)).set("cleanup.policy", "compact");
    assert!(block_on(bed.admin.alter_configs([&change], &options)).unwrap()[0].is_ok());

    // The broker has seen whatever those did once it sees this later topic, whose name must still be free.
    bed.create_topic(&other, 1, &[]);
    assert_eq!((bed.partition_count(&bed.topic), setting(&bed, "cleanup.policy")), (1, "delete".to_owned()));
}

#[test]
fn a_request_is_sent_even_if_its_future_is_dropped() {
    let bed = Bed::without_topic();
    drop(bed.admin.create_topics(&[NewTopic::new(&bed.topic, 3, Fixed(1))], &options()));
    wait_until("the topic", || bed.partition_count(&bed.topic) == 3);
}

#[test]
fn topics_are_deleted() {
    let (bed, missing) = (Bed::new(1), unique("missing"));
    let results = block_on(bed.admin.delete_topics(&[&missing, &bed.topic], &options())).unwrap();
    assert_eq!(results, [Err((missing, Code::UnknownTopicOrPartition)), Ok(bed.topic.clone())]);
    wait_until("the deletion", || bed.partition_count(&bed.topic) == 0);
}

#[test]
fn partitions_are_added_and_never_taken_away() {
    let (bed, missing) = (Bed::new(1), unique("missing"));
    let done = Ok(vec![Ok(bed.topic.clone())]);
    assert_eq!(grow(&bed, NewPartitions::new(&bed.topic, 2)), done);
    assert_eq!(grow(&bed, NewPartitions::new(&bed.topic, 3).assign(&[&[some_broker(&bed)]])), done);
    wait_until("the partitions", || bed.partition_count(&bed.topic) == 3);
    assert_eq!(grow(&bed, NewPartitions::new(&bed.topic, 2)), refused(&bed.topic, Code::InvalidPartitions));
    assert_eq!(grow(&bed, NewPartitions::new(&missing, 2)), refused(&missing, Code::UnknownTopicOrPartition));
}

#[test]
fn deleting_records_raises_the_low_watermark() {
    let bed = Bed::new(3);
    (0..3).for_each(|partition| bed.fill(partition, 0..4));
    let before = list(&bed.topic, &[(0, Offset::Offset(2)), (1, Offset::End), (2, Offset::Offset(99))]);
    let results = block_on(bed.admin.delete_records(&before, &options())).unwrap();
    assert_eq!(offsets(&results)[..2], [(0, Offset::Offset(2)), (1, Offset::Offset(4))]);
    let errors = [0, 1, 2].map(|partition| results.find_partition(&bed.topic, partition).unwrap().error());
    assert_eq!(errors, [Ok(()), Ok(()), Err(KafkaError::OffsetFetch(Code::OffsetOutOfRange))]);
    assert_eq!(bed.admin.inner().fetch_watermarks(&bed.topic, 0, LONG), Ok((2, 4)));
    assert_eq!(text(&bed.read(0, &[])), "2 3");
}

#[test]
fn only_an_empty_group_is_deleted() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let consumer = bed.subscribed(&[]);
    consumer.commit_message(&next(&consumer), CommitMode::Sync).unwrap();
    let delete = || block_on(bed.admin.delete_groups(&[&bed.group], &options()));
    assert_eq!(delete(), refused(&bed.group, Code::NonEmptyGroup));
    drop(consumer);
    wait_until("the deletion", || delete() == Ok(vec![Ok(bed.group.clone())]));
    assert_eq!(delete(), refused(&bed.group, Code::GroupIdNotFound));
    assert_eq!(bed.committed(0), Offset::Invalid);
}

#[test]
fn a_topics_settings_say_where_they_come_from() {
    let bed = Bed::with_topic_settings(1, &[("retention.ms", "123456789")]);
    let resource = describe(&bed, ResourceSpecifier::Topic(&bed.topic));
    assert_eq!(resource.specifier, OwnedResourceSpecifier::Topic(bed.topic.clone()));
    let entry = |name: &str, value: &str, source| ConfigEntry {
        name: name.to_owned(),
        value: Some(value.to_owned()),
        is_default: source == ConfigSource::Default,
        source,
        is_read_only: false,
        is_sensitive: false,
    };
    assert_eq!(
        resource.get("retention.ms"),
        Some(&entry("retention.ms", "123456789", ConfigSource::DynamicTopic))
    );
    assert_eq!(
        resource.entry_map()["cleanup.policy"],
        &entry("cleanup.policy", "delete", ConfigSource::Default)
    );
    assert_eq!(resource.get("no.such.setting"), None);
}

#[test]
fn a_brokers_settings_are_described() {
    let bed = Bed::without_topic();
    let id = some_broker(&bed);
    let resource = describe(&bed, ResourceSpecifier::Broker(id));
    assert_eq!(resource.specifier, OwnedResourceSpecifier::Broker(id));
    let entry = resource.get("transaction.max.timeout.ms").unwrap();
    assert_eq!((entry.value.as_deref(), entry.is_read_only), (Some("900000"), true));
}

#[test]
fn a_missing_topic_has_no_settings() {
    let bed = Bed::without_topic();
    let results = block_on(bed.admin.describe_configs(&[ResourceSpecifier::Topic(&bed.topic)], &options()));
    match &results.unwrap()[..] {
        // The real library drops the broker's error.
        [Ok(resource)] => assert_eq!(resource.entries, []),
        [Err(code)] => assert_eq!(*code, Code::UnknownTopicOrPartition),
        other => panic!("{other:?}"),
    }
}

#[test]
fn altering_settings_replaces_all_of_them() {
    let bed = Bed::with_topic_settings(1, &[("cleanup.policy", "compact")]);
    let change = AlterConfig::new(ResourceSpecifier::Topic(&bed.topic)).set("retention.ms", "987654321");
    let results = block_on(bed.admin.alter_configs([&change], &options())).unwrap();
    assert_eq!(results, [Ok(OwnedResourceSpecifier::Topic(bed.topic.clone()))]);
    wait_until("the change", || setting(&bed, "retention.ms") == "987654321");
    assert_eq!(setting(&bed, "cleanup.policy"), "delete");
}

#[test]
fn a_request_may_name_its_broker() {
    let bed = Bed::new(1);
    let ask =
        |options| block_on(bed.admin.describe_configs(&[ResourceSpecifier::Topic(&bed.topic)], &options));
    assert!(ask(options().broker_id(some_broker(&bed))).unwrap()[0].is_ok());
    let nobody = options().broker_id(999).request_timeout(Some(BRIEF));
    assert_eq!(ask(nobody).unwrap_err(), KafkaError::AdminOp(Code::OperationTimedOut));
}

#[test]
fn every_request_to_a_silent_broker_times_out() {
    let broker = SilentBroker::new();
    let admin: AdminClient<DefaultClientContext> = configure(&broker.address(), &[]).create().unwrap();
    let brief = AdminOptions::new().request_timeout(Some(BRIEF));
    let topic = ResourceSpecifier::Topic("topic");
    for error in [
        block_on(admin.create_topics(&[NewTopic::new("topic", 1, Fixed(1))], &brief)).err(),
        block_on(admin.delete_topics(&["topic"], &brief)).err(),
        block_on(admin.create_partitions(&[NewPartitions::new("topic", 2)], &brief)).err(),
        block_on(admin.describe_configs(&[topic], &brief)).err(),
        block_on(admin.alter_configs(&[AlterConfig::new(topic)], &brief)).err(),
    ] {
        assert_eq!(error, Some(KafkaError::AdminOp(Code::OperationTimedOut)));
    }
    assert_eq!(block_on(admin.delete_groups(&["group"], &brief)), refused("group", Code::OperationTimedOut));
}

#[test]
fn an_absurd_timeout_is_refused() {
    let bed = Bed::without_topic();
    let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(7_200)));
    let result = block_on(bed.admin.delete_topics(&[&bed.topic], &options));
    assert!(matches!(result, Err(KafkaError::AdminOpCreation(_))), "{result:?}");
}
