//! How a partition comes to be part of a transaction.

use crate::support::code::*;
use crate::support::*;

#[tokio::test]
async fn produce_v10_has_its_own_codes_for_a_partition_that_was_not_added() {
    on_clusters_where("verified writes", Kafka::verifies_writes, async |kafka| {
        let (topic, txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);

        let request = topic.produce_request(Batch::transactional(txn.producer, 0).encode());
        assert_eq!(topic.send(&request, 10).await.error_code, TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
        let request = request.with_transactional_id(Some(text(&txn.id)));
        assert_eq!(topic.send(&request, 10).await.error_code, INVALID_TXN_STATE);
    })
    .await;
}

#[tokio::test]
async fn a_late_write_is_refused_or_else_hangs_the_partition() {
    on_every_cluster(async |kafka| {
        let (topic, mut txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        txn.write(&topic, 0).await;
        txn.finish(ABORT).await;
        assert_eq!(txn.bump().await, Ok((txn.producer.0, 1)));
        let expected = if kafka.verifies_writes() { Err(INVALID_PRODUCER_EPOCH) } else { Ok(2) };
        assert_eq!(txn.produce(&topic, 1).await, expected);
        assert_eq!(topic.end(COMMITTED).await, 2);
    })
    .await;
}

#[tokio::test]
async fn v2_demands_sequence_zero_of_an_unknown_producer_yet_starts_the_transaction() {
    on_clusters_where("Kafka 4", Kafka::is_kafka_4, async |kafka| {
        let topic = kafka.topic().await;
        assert_eq!(kafka.txn(Protocol::V1).await.write(&topic, 7).await, 0);
        let txn = kafka.txn(Protocol::V2).await;
        assert_eq!(txn.produce(&topic, 7).await, Err(OUT_OF_ORDER_SEQUENCE));
        assert_eq!(&*txn.describe().await.transaction_state, "Ongoing");
    })
    .await;
}

#[tokio::test]
async fn a_transaction_commits_although_its_topic_was_deleted() {
    on_every_cluster(async |kafka| {
        let (topic, mut txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        txn.write(&topic, 0).await;
        assert_eq!(kafka.delete_topic(&topic.name).await, NONE);
        txn.finish(COMMIT).await;
        assert_eq!(txn.end(COMMIT).await, Ok(txn.producer));
    })
    .await;
}
