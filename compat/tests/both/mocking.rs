//! `MockCluster` and its faults, and how clients meet them. These tests never use real Kafka.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::mocking::{MockCluster, MockCoordinator};
use rdkafka::producer::{BaseProducer, DefaultProducerContext, Producer, PurgeConfig};
use rdkafka::statistics::Broker;
use rdkafka::types::RDKafkaApiKey as Api;
use rdkafka::types::RDKafkaRespErr::{
    RD_KAFKA_RESP_ERR__TRANSPORT as DISCONNECT, RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS as CONCURRENT,
    RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED as GROUP_DENIED,
    RD_KAFKA_RESP_ERR_INVALID_RECORD as BAD_RECORD, RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR,
    RD_KAFKA_RESP_ERR_NOT_COORDINATOR as NOT_COORDINATOR,
    RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS as TOO_FEW_REPLICAS,
    RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION as NOT_LEADER,
    RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED as TOPIC_DENIED,
    RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED as ID_DENIED,
};
use rdkafka::{ClientConfig, Offset};

use crate::base_producer::{failed, outcome, record};
use crate::support::{
    BRIEF, LONG, Properties, Recorder, TICK, configure, list, next_error, take, text, wait_for, wait_until,
};
use crate::transactions::{Class, classify};

type Mock = MockCluster<'static, DefaultProducerContext>;

const TOPIC: &str = "topic";
const TRANSACTIONAL: Properties = &[("transactional.id", "id")];

/// A cluster whose topic has one partition, with a replica on every broker and broker 1 as its leader.
fn cluster(brokers: i32) -> Mock {
    let mock = MockCluster::new(brokers).unwrap();
    mock.create_topic(TOPIC, 1, brokers).unwrap();
    mock.partition_leader(TOPIC, 0, Some(1)).unwrap();
    mock
}

fn producer(mock: &Mock, properties: Properties) -> BaseProducer<Recorder> {
    configure(&mock.bootstrap_servers(), properties).create_with_context(Recorder::default()).unwrap()
}

fn consumer(mock: &Mock, properties: Properties) -> BaseConsumer<Recorder> {
    let usual = [("group.id", "group"), ("auto.offset.reset", "earliest"), ("enable.auto.commit", "false")];
    let config = configure(&mock.bootstrap_servers(), &[&usual, properties].concat());
    config.create_with_context(Recorder::default()).unwrap()
}

fn reader(mock: &Mock, properties: Properties) -> BaseConsumer<Recorder> {
    let consumer = consumer(mock, properties);
    consumer.assign(&list(TOPIC, &[(0, Offset::Offset(0))])).unwrap();
    consumer
}

fn metadata(mock: &Mock, topic: &str) -> Metadata {
    consumer(mock, &[]).fetch_metadata(Some(topic), LONG).unwrap()
}

fn send(producer: &BaseProducer<Recorder>, payload: &str) -> Result<(), KafkaError> {
    outcome(producer, record(TOPIC, 0, payload))
}

#[test]
fn brokers_are_numbered_from_one_and_topics_made_to_order() {
    let mock = MockCluster::new(3).unwrap();
    mock.create_topic(TOPIC, 5, 2).unwrap();
    let metadata = metadata(&mock, TOPIC);
    let mut brokers: Vec<_> = metadata.brokers().iter().map(|it| (it.id(), it.host(), it.port())).collect();
    brokers.sort_unstable();
    assert_eq!(brokers.iter().map(|it| it.0).collect::<Vec<_>>(), [1, 2, 3]);
    let addresses: Vec<_> = brokers.iter().map(|(_, host, port)| format!("{host}:{port}")).collect();
    assert_eq!(mock.bootstrap_servers(), addresses.join(","));
    let replicas: Vec<_> = metadata.topics()[0].partitions().iter().map(|it| it.replicas().len()).collect();
    assert_eq!(replicas, [2; 5]);
    assert_eq!(mock.create_topic(TOPIC, 1, 1), Err(KafkaError::MockCluster(Code::TopicAlreadyExists)));
}

#[test]
fn a_topic_that_is_first_written_to_gets_four_partitions() {
    let mock = MockCluster::new(1).unwrap();
    assert_eq!(send(&producer(&mock, &[]), "a"), Ok(()));
    assert_eq!(metadata(&mock, TOPIC).topics()[0].partitions().len(), 4);
}

#[test]
fn a_group_reads_what_was_written() {
    let mock = cluster(3);
    send(&producer(&mock, &[]), "a").unwrap();
    let consumer = consumer(&mock, &[]);
    consumer.subscribe(&[TOPIC]).unwrap();
    assert_eq!(text(&take(&consumer, 1)), "a");
    assert_eq!(consumer.commit_consumer_state(CommitMode::Sync), Ok(()));
}

#[test]
fn a_client_may_bring_its_own_cluster() {
    let producer: BaseProducer<Recorder> = ClientConfig::new()
        .set("test.mock.num.brokers", "2")
        .create_with_context(Recorder::default())
        .unwrap();
    let mock = producer.client().mock_cluster().unwrap();
    mock.create_topic(TOPIC, 1, 1).unwrap();
    let other: BaseConsumer = configure(&mock.bootstrap_servers(), &[]).create().unwrap();
    assert_eq!(mock.bootstrap_servers().split(',').count(), 2);
    // The handle only borrows the cluster.
    drop(mock);
    send(&producer, "a").unwrap();
    assert_eq!(other.fetch_watermarks(TOPIC, 0, LONG), Ok((0, 1)));
    assert!(other.client().mock_cluster().is_none());
}

#[test]
fn unknown_brokers_and_bad_names_are_refused() {
    let mock = cluster(1);
    let unknown = Err(KafkaError::MockCluster(Code::BrokerNotAvailable));
    assert_eq!(mock.broker_down(9), unknown);
    assert_eq!(mock.broker_up(9), unknown);
    assert_eq!(mock.broker_rack(9, "rack"), unknown);
    assert_eq!(mock.broker_round_trip_time(9, BRIEF), unknown);
    assert_eq!(mock.partition_leader(TOPIC, 0, Some(9)), unknown);
    assert!(matches!(mock.create_topic("nul\0", 1, 1), Err(KafkaError::Nul(_))));
}

#[test]
fn passing_errors_are_retried_without_duplicates() {
    let mock = cluster(1);
    let producer = producer(&mock, &[("enable.idempotence", "true")]);
    mock.request_errors(Api::Produce, &[NOT_LEADER, DISCONNECT, TOO_FEW_REPLICAS]);
    assert_eq!([send(&producer, "a"), send(&producer, "b")], [Ok(()), Ok(())]);
    assert_eq!(text(&take(&reader(&mock, &[]), 2)), "a b");
}

#[test]
fn errors_are_used_up_in_order_or_cleared() {
    let mock = cluster(1);
    let producer = producer(&mock, &[]);
    mock.request_errors(Api::Produce, &[NO_ERROR, BAD_RECORD]);
    let results = ["a", "b", "c"].map(|payload| send(&producer, payload));
    assert_eq!(results, [Ok(()), failed(Code::InvalidRecord), Ok(())]);
    mock.request_errors(Api::Produce, &[BAD_RECORD]);
    mock.clear_request_errors(Api::Produce);
    assert_eq!(send(&producer, "d"), Ok(()));
    assert_eq!(text(&take(&reader(&mock, &[]), 3)), "a c d");
}

#[test]
fn a_record_that_is_refused_again_and_again_times_out() {
    let mock = cluster(1);
    mock.request_errors(Api::Produce, &[TOO_FEW_REPLICAS; 200]);
    assert_eq!(send(&producer(&mock, &[("message.timeout.ms", "500")]), "a"), failed(Code::MessageTimedOut));
}

#[test]
fn a_topics_error_shows_in_metadata_and_fails_records() {
    let mock = cluster(1);
    mock.topic_error(TOPIC, TOPIC_DENIED).unwrap();
    assert_eq!(metadata(&mock, TOPIC).topics()[0].error(), Some(TOPIC_DENIED));
    assert_eq!(send(&producer(&mock, &[]), "a"), failed(Code::TopicAuthorizationFailed));
    mock.topic_error(TOPIC, NO_ERROR).unwrap();
    assert_eq!(send(&producer(&mock, &[]), "a"), Ok(()));
}

#[test]
fn a_consumer_reports_a_refused_fetch_and_goes_on() {
    let mock = cluster(1);
    send(&producer(&mock, &[]), "a").unwrap();
    mock.request_errors(Api::Fetch, &[NOT_LEADER, TOPIC_DENIED]);
    let consumer = reader(&mock, &[]);
    assert_eq!(next_error(&consumer), KafkaError::MessageConsumption(Code::TopicAuthorizationFailed));
    assert_eq!(text(&take(&consumer, 1)), "a");
}

#[test]
fn a_refused_commit_fails_and_an_automatic_one_reaches_the_callback() {
    let mock = cluster(1);
    send(&producer(&mock, &[]), "a").unwrap();
    let denied = Err(KafkaError::ConsumerCommit(Code::GroupAuthorizationFailed));
    mock.request_errors(Api::OffsetCommit, &[GROUP_DENIED; 2]);
    assert_eq!(
        consumer(&mock, &[]).commit(&list(TOPIC, &[(0, Offset::Offset(1))]), CommitMode::Sync),
        denied
    );

    let consumer = reader(&mock, &[("enable.auto.commit", "true"), ("auto.commit.interval.ms", "50")]);
    wait_until("the callback", || {
        consumer.poll(TICK);
        consumer.context().commits().contains(&(denied.clone(), vec![(0, Offset::Offset(1))]))
    });
}

#[test]
fn a_refused_join_comes_out_of_poll() {
    let mock = cluster(1);
    mock.request_errors(Api::JoinGroup, &[GROUP_DENIED]);
    let consumer = consumer(&mock, &[]);
    consumer.subscribe(&[TOPIC]).unwrap();
    assert_eq!(next_error(&consumer), KafkaError::MessageConsumption(Code::GroupAuthorizationFailed));
}

#[test]
fn clients_outlast_an_outage() {
    let mock = cluster(1);
    let (producer, consumer) = (producer(&mock, &[]), reader(&mock, &[]));
    send(&producer, "before").unwrap();
    assert_eq!(text(&take(&consumer, 1)), "before");

    mock.broker_down(-1).unwrap();
    producer.send(record(TOPIC, 1, "during")).unwrap();
    wait_until("the error callback", || {
        producer.poll(TICK);
        producer.context().errors().contains(&KafkaError::Global(Code::AllBrokersDown))
    });
    assert_eq!(producer.context().outcomes().len(), 1);

    mock.broker_up(1).unwrap();
    producer.flush(LONG).unwrap();
    assert_eq!(producer.context().outcomes()[1..], [(1, Ok(()))]);
    assert_eq!(text(&[wait_for("the record", || consumer.poll(TICK)?.ok()).detach()]), "during");
}

#[test]
fn clients_follow_the_leader() {
    let mock = cluster(2);
    let (producer, consumer) = (producer(&mock, &[]), reader(&mock, &[]));
    for (leader, payload) in [(1, "a"), (2, "b"), (1, "c")] {
        mock.partition_leader(TOPIC, 0, Some(leader)).unwrap();
        assert_eq!(metadata(&mock, TOPIC).topics()[0].partitions()[0].leader(), leader);
        send(&producer, payload).unwrap();
        assert_eq!(text(&take(&consumer, 1)), payload);
    }
}

#[test]
fn records_wait_for_a_leader() {
    let mock = cluster(1);
    mock.partition_leader(TOPIC, 0, None).unwrap();
    assert_eq!(metadata(&mock, TOPIC).topics()[0].partitions()[0].leader(), -1);
    let producer = producer(&mock, &[]);
    producer.send(record(TOPIC, 0, "a").partition(0)).unwrap();
    assert_eq!(producer.flush(BRIEF), Err(KafkaError::Flush(Code::OperationTimedOut)));
    mock.partition_leader(TOPIC, 0, Some(1)).unwrap();
    producer.flush(LONG).unwrap();
    assert_eq!(producer.context().outcomes(), [(0, Ok(()))]);
}

#[test]
fn a_consumer_reads_everything_though_its_follower_lags_for_a_while() {
    let mock = cluster(2);
    let producer = producer(&mock, &[]);
    for payload in ["a", "b"] {
        send(&producer, payload).unwrap();
    }
    mock.broker_rack(2, "near").unwrap();
    mock.partition_follower(TOPIC, 0, 2).unwrap();
    mock.follower_watermarks(TOPIC, 0, Some(0), Some(1)).unwrap();
    let consumer = reader(&mock, &[("client.rack", "near"), ("fetch.wait.max.ms", "50")]);
    assert_eq!(text(&take(&consumer, 1)), "a");
    mock.follower_watermarks(TOPIC, 0, None, None).unwrap();
    assert_eq!(text(&take(&consumer, 1)), "b");
}

#[test]
fn a_round_trip_time_delays_answers() {
    let mock = cluster(1);
    let producer = producer(&mock, &[]);
    send(&producer, "a").unwrap();
    mock.broker_round_trip_time(1, BRIEF).unwrap();
    let began = Instant::now();
    producer.client().fetch_watermarks(TOPIC, 0, LONG).unwrap();
    assert!(began.elapsed() >= BRIEF);
}

#[test]
fn purging_a_record_in_flight_says_that_it_may_have_been_written() {
    let mock = cluster(1);
    let producer = producer(&mock, &[("statistics.interval.ms", "20")]);
    send(&producer, "a").unwrap();
    mock.broker_round_trip_time(1, Duration::from_secs(600)).unwrap();
    producer.send(record(TOPIC, 1, "b")).unwrap();
    wait_until("the request", || {
        producer.poll(TICK);
        let seen = producer.context().seen();
        let second = |it: &Broker| it.req.get("Produce") == Some(&2);
        seen.statistics.last().is_some_and(|it| it.brokers.values().any(second))
    });
    producer.purge(PurgeConfig::default().queue());
    assert_eq!(producer.flush(BRIEF), Err(KafkaError::Flush(Code::OperationTimedOut)));
    producer.purge(PurgeConfig::default().inflight());
    producer.flush(LONG).unwrap();
    assert_eq!(producer.context().outcomes()[1..], [(1, failed(Code::PurgeInflight))]);
}

#[test]
fn a_broker_without_transactions_is_fatal() {
    let mock = cluster(1);
    mock.apiversion(Api::InitProducerId, None, None).unwrap();
    let result = producer(&mock, TRANSACTIONAL).init_transactions(LONG);
    assert_eq!(classify(result), (Code::UnsupportedFeature, Class::Fatal));
}

#[test]
fn clients_fall_back_to_older_versions() {
    let mock = cluster(1);
    mock.apiversion(Api::Produce, Some(0), Some(7)).unwrap();
    mock.apiversion(Api::Fetch, Some(0), Some(11)).unwrap();
    send(&producer(&mock, &[]), "a").unwrap();
    assert_eq!(text(&take(&reader(&mock, &[]), 1)), "a");
}

#[test]
fn coordinators_are_where_they_are_put() {
    let mock = cluster(2);
    mock.coordinator(MockCoordinator::Transaction("id".into()), 2).unwrap();
    mock.coordinator(MockCoordinator::Group("group".into()), 2).unwrap();
    mock.broker_down(2).unwrap();
    let (producer, consumer) = (producer(&mock, TRANSACTIONAL), consumer(&mock, &[]));
    let wanted = list(TOPIC, &[(0, Offset::Invalid)]);
    assert_eq!(classify(producer.init_transactions(BRIEF)).1, Class::Retriable);
    assert!(consumer.committed_offsets(wanted.clone(), BRIEF).is_err());

    mock.coordinator(MockCoordinator::Transaction("id".into()), 1).unwrap();
    mock.coordinator(MockCoordinator::Group("group".into()), 1).unwrap();
    assert_eq!(producer.init_transactions(LONG), Ok(()));
    assert_eq!(consumer.committed_offsets(wanted.clone(), LONG), Ok(wanted));
}

fn in_transaction(mock: &Mock) -> BaseProducer<Recorder> {
    let producer = producer(mock, TRANSACTIONAL);
    producer.init_transactions(LONG).unwrap();
    producer.begin_transaction().unwrap();
    send(&producer, "a").unwrap();
    producer
}

#[test]
fn a_commit_rides_out_the_coordinators_passing_errors() {
    let mock = cluster(1);
    let producer = in_transaction(&mock);
    mock.request_errors(Api::EndTxn, &[NOT_COORDINATOR, CONCURRENT, DISCONNECT]);
    assert_eq!(producer.commit_transaction(LONG), Ok(()));
}

#[test]
fn a_commit_that_timed_out_can_only_be_tried_again() {
    let mock = cluster(1);
    let producer = in_transaction(&mock);
    mock.broker_down(1).unwrap();
    assert_eq!(classify(producer.commit_transaction(BRIEF)), (Code::OperationTimedOut, Class::Retriable));
    assert_eq!(classify(producer.abort_transaction(BRIEF)).0, Code::Conflict);
    mock.broker_up(1).unwrap();
    assert_eq!(producer.commit_transaction(LONG), Ok(()));
    assert_eq!(producer.begin_transaction(), Ok(()));
}

#[test]
fn a_commit_that_cannot_flush_in_time_says_so() {
    let mock = cluster(1);
    let producer = in_transaction(&mock);
    mock.broker_down(1).unwrap();
    producer.send(record(TOPIC, 1, "b")).unwrap();
    assert_eq!(producer.commit_transaction(BRIEF), Err(KafkaError::Flush(Code::OperationTimedOut)));
    mock.broker_up(1).unwrap();
    assert_eq!(producer.commit_transaction(LONG), Ok(()));
}

#[test]
fn a_denied_group_requires_an_abort_and_a_denied_id_is_fatal() {
    let mock = cluster(1);
    let first = in_transaction(&mock);
    mock.request_errors(Api::TxnOffsetCommit, &[GROUP_DENIED]);
    let group = consumer(&mock, &[]).group_metadata().unwrap();
    let result = first.send_offsets_to_transaction(&list(TOPIC, &[(0, Offset::Offset(1))]), &group, LONG);
    assert_eq!(classify(result), (Code::GroupAuthorizationFailed, Class::Abortable));
    assert_eq!(first.abort_transaction(LONG), Ok(()));

    mock.request_errors(Api::InitProducerId, &[ID_DENIED]);
    let result = producer(&mock, TRANSACTIONAL).init_transactions(LONG);
    assert_eq!(classify(result), (Code::TransactionalIdAuthorizationFailed, Class::Fatal));
}
