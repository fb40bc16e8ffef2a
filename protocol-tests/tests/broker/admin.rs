//! Creating and deleting topics, and looking at transactions.

use kafka_protocol::messages::{ApiKey, ListTransactionsRequest};

use crate::support::code::*;
use crate::support::*;

#[tokio::test]
async fn a_bad_topic_is_refused_by_cause() {
    on_every_cluster(async |kafka| {
        let name = unique("a.b");
        for bad in ["", "..", "a b", "é", &"x".repeat(250)] {
            assert_eq!(kafka.create_topic(bad, 1, 1, &[]).await, INVALID_TOPIC, "{bad:?}");
        }
        assert_eq!(kafka.create_topic(&name, 0, 1, &[]).await, INVALID_PARTITIONS);
        assert_eq!(kafka.create_topic(&name, 1, 0, &[]).await, INVALID_REPLICATION_FACTOR);
        assert_eq!(kafka.create_topic(&name, 1, 50, &[]).await, INVALID_REPLICATION_FACTOR);
        for setting in [
            ("no.such", "1"),
            ("max.message.bytes", "-1"),
            ("retention.bytes", "many"),
            ("message.timestamp.type", "x"),
        ] {
            assert_eq!(kafka.create_topic(&name, 1, 1, &[setting]).await, INVALID_CONFIG, "{setting:?}");
        }
        assert_eq!(kafka.create_topic(&name, 2, 1, &[("retention.bytes", "60000")]).await, NONE);
        assert_eq!(kafka.existing_topic(&name).await.metadata.partitions.len(), 2);
        assert_eq!(kafka.create_topic(&name, 1, 1, &[]).await, TOPIC_ALREADY_EXISTS);
        assert_eq!(kafka.create_topic(&name.replace('.', "_"), 1, 1, &[]).await, INVALID_TOPIC);
        assert_eq!(kafka.delete_topic(&name).await, NONE);
        assert_eq!(kafka.delete_topic(&name).await, UNKNOWN_TOPIC_OR_PARTITION);
    })
    .await;
}

#[tokio::test]
async fn metadata_creates_a_topic_only_on_request_and_shows_it_later() {
    on_every_cluster(async |kafka| {
        let (name, broker) = (unique("auto"), kafka.any_broker());
        assert_eq!(kafka.metadata(broker, "a b", true).await.error_code, INVALID_TOPIC);
        assert_eq!(kafka.metadata(broker, &name, false).await.error_code, UNKNOWN_TOPIC_OR_PARTITION);
        assert_eq!(kafka.metadata(broker, &name, true).await.error_code, UNKNOWN_TOPIC_OR_PARTITION);
        assert_eq!(kafka.existing_topic(&name).await.produce(Batch::plain(1)).await, Ok(0));
    })
    .await;
}

#[tokio::test]
async fn a_listing_of_transactions_names_the_states_that_it_does_not_know() {
    let lists = |kafka: &Kafka| kafka.newest(ApiKey::ListTransactions) >= 0;
    on_clusters_where("Kafka 3", lists, async |kafka| {
        let (topic, txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        txn.write(&topic, 0).await;
        let request = ListTransactionsRequest::default()
            .with_state_filters(vec![text("Ongoing"), text("Odd")])
            .with_producer_id_filters(vec![txn.producer.0.into()]);
        let listed = kafka.call(txn.coordinator, &request).await;
        assert_eq!((listed.transaction_states.len(), listed.unknown_state_filters), (1, vec![text("Odd")]));
    })
    .await;
}
