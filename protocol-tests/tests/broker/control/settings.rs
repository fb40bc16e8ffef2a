//! Settings, permissions, throttling, and mistakes in using the controls.

use std::time::Duration;

use kafka_protocol::messages::{ApiKey, MetadataRequest};
use kafka_txn::testing::{Cluster, KafkaRelease, Resource};
use tokio::time::Instant;

use crate::support::code::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn settings_take_effect() {
    let builder = Cluster::builder()
        .default_partitions(4)
        .max_message_bytes(100)
        .max_transaction_timeout(Duration::from_secs(1))
        .verify_writes(false)
        .max_api_version(ApiKey::Metadata as i16, 5)
        .advertised_host("::1")
        .first_port(1234);
    let kafka = Kafka::in_memory(builder).await;
    assert_eq!(kafka.cluster().bootstrap(), "[::1]:1234");
    assert_eq!(kafka.call(0, &MetadataRequest::default()).await.brokers[0].host.as_str(), "::1");
    let mut connection = kafka.connect(0).await;
    connection.send(&MetadataRequest::default(), 6).await;
    assert_eq!((kafka.newest(ApiKey::Metadata), connection.receive_frame().await), (5, None));
    kafka.metadata(0, "auto", true).await;
    kafka.cluster().add_partitions("auto", 2).unwrap();
    assert_eq!(kafka.cluster().topics(), [("auto".to_owned(), 6)]);
    let (topic, txn) = (kafka.existing_topic("auto").await, kafka.named_txn("txn", Protocol::V1, 1000).await);
    assert_eq!(txn.produce(&topic, 0).await, Ok(0));
    assert_eq!(
        Txn { protocol: Protocol::V1, timeout_ms: 1001, ..txn }.bump().await,
        Err(INVALID_TRANSACTION_TIMEOUT)
    );
    assert_eq!(
        topic.send(&topic.produce_request(Batch::plain(9).encode()), 11).await.error_code,
        MESSAGE_TOO_LARGE
    );

    let kafka = Kafka::in_memory(Cluster::builder().auto_create_topics(false)).await;
    kafka.metadata(0, "auto", true).await;
    assert_eq!(kafka.cluster().topics(), []);
}

#[tokio::test(start_paused = true)]
async fn a_recreated_topic_has_a_new_id_and_an_empty_log() {
    let kafka = Kafka::in_memory(Cluster::builder()).await;
    let (cluster, old) = (kafka.cluster(), kafka.topic().await);
    old.produce(Batch::plain(3)).await.unwrap();
    cluster.delete_records(&old.name, 0, 2).unwrap();
    assert_eq!(cluster.log_start_offset(&old.name, 0).unwrap(), 2);
    cluster.delete_topic(&old.name).unwrap();
    cluster.create_topic(&old.name, 1).unwrap();
    assert_eq!(old.produce(Batch::plain(1)).await, Err(UNKNOWN_TOPIC_ID));
    assert_eq!(kafka.existing_topic(&old.name).await.produce(Batch::plain(1)).await, Ok(0));
}

#[tokio::test(start_paused = true)]
async fn each_denied_resource_has_its_own_error() {
    let kafka = Kafka::in_memory(Cluster::builder()).await;
    let (cluster, topic, txn) = (kafka.cluster(), kafka.topic().await, kafka.txn(Protocol::V1).await);
    let group = topic.group().await;
    cluster.deny(Resource::Topic(&topic.name));
    assert_eq!(kafka.metadata(0, &topic.name, false).await.error_code, TOPIC_AUTHORIZATION_FAILED);
    assert_eq!(topic.fetch(0, COMMITTED).await.error_code, TOPIC_AUTHORIZATION_FAILED);
    assert_eq!(txn.produce(&topic, 0).await, Err(TOPIC_AUTHORIZATION_FAILED));
    assert_eq!([txn.add(&topic).await, group.commit_in(&txn, 1).await], [TOPIC_AUTHORIZATION_FAILED; 2]);
    cluster.deny(Resource::Group(&group.id));
    assert_eq!(kafka.find_coordinator(0, &group.id).await, Err(GROUP_AUTHORIZATION_FAILED));
    assert_eq!(
        [txn.add_offsets(&group).await, group.commit_in(&txn, 1).await, group.commit(1).await],
        [GROUP_AUTHORIZATION_FAILED; 3]
    );
    cluster.deny(Resource::TransactionalId(&txn.id));
    assert_eq!(txn.produce(&topic, 0).await, Err(TRANSACTIONAL_ID_AUTHORIZATION_FAILED));
    assert_eq!([txn.bump().await, txn.end(ABORT).await], [Err(TRANSACTIONAL_ID_AUTHORIZATION_FAILED); 2]);
    cluster.allow(Resource::Topic(&topic.name));
    cluster.allow(Resource::TransactionalId(&txn.id));
    assert_eq!(txn.write(&topic, 0).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_reply_comes_at_once_and_mutes_the_connection() {
    let kafka = Kafka::in_memory(Cluster::builder()).await;
    kafka.cluster().throttle(0, Duration::from_millis(300)).unwrap();
    let (mut connection, started) = (kafka.connect(0).await, Instant::now());
    let first = connection.call(&MetadataRequest::default(), 12).await;
    assert_eq!((first.throttle_time_ms, started.elapsed().as_millis()), (300, 0));
    kafka.cluster().throttle(0, Duration::ZERO).unwrap();
    let second = connection.call(&MetadataRequest::default(), 12).await;
    assert_eq!((second.throttle_time_ms, started.elapsed().as_millis()), (0, 300));
}

#[tokio::test(start_paused = true)]
async fn bad_settings_are_named() {
    let cases = [
        (Cluster::builder().brokers(0), "1 to 100 brokers"),
        (Cluster::builder().brokers(2).first_port(u16::MAX), "do not fit"),
        (Cluster::builder().default_partitions(0), "1 to 10000 partitions"),
        (Cluster::builder().like(KafkaRelease::V3_9).transaction_version(2), "no transaction version 2"),
        (
            Cluster::builder().consumer_session_timeout(Duration::from_millis(500)),
            "below the session timeout",
        ),
        (Cluster::builder().max_api_version(999_i16, 0), "API key 999"),
        (Cluster::builder().random_marker_delay(Duration::MAX..=Duration::ZERO), "is empty"),
    ];
    for (builder, expected) in cases {
        let message = builder.start_in_memory().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_are_named() {
    let kafka = Kafka::in_memory(Cluster::builder().brokers(2)).await;
    let cluster = kafka.cluster();
    cluster.create_topic("t", 1).unwrap();
    kafka.named_txn("idle", Protocol::V2, 1000).await;
    kafka.named_txn("busy", Protocol::V2, 1000).await.write(&kafka.existing_topic("t").await, 0).await;
    cluster.stop_broker(1).unwrap();
    let cases = [
        (cluster.create_topic("t", 1), "already exists"),
        (cluster.create_topic("a\nb", 1), r#"invalid topic name "a\nb""#),
        (cluster.create_topic_with("u", 1, &[("retention", "1")]), "unknown topic setting"),
        (cluster.add_partitions("t", u16::MAX), "1 to 10000 partitions"),
        (cluster.delete_topic("u"), "no topic"),
        (cluster.hold_markers("t", -1), "no partition -1"),
        (cluster.truncate("t", 0, 2), "ends at 1"),
        (cluster.delete_records("t", 0, 2), "ends at 1"),
        (cluster.stop_broker(-1), "no broker -1"),
        (cluster.start_broker(0), "already running"),
        (cluster.move_leader("t", 0, 1), "broker 1 is stopped"),
        (cluster.expire_transaction("none"), "no transactional id"),
        (cluster.expire_transaction("idle"), "no open transaction"),
        (cluster.set_producer_epoch("idle", i16::MAX), "outside 0..=32766"),
        (cluster.set_producer_epoch("busy", 5), "unfinished transaction"),
    ];
    for (outcome, expected) in cases {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
