//! How the coordinator answers EndTxn when the two transaction versions are mixed.

use crate::support::code::*;
use crate::support::*;

#[tokio::test]
async fn a_repeat_in_the_other_version_misleads() {
    on_clusters_where("Kafka 4", Kafka::is_kafka_4, async |kafka| {
        let topic = kafka.topic().await;
        for (used, other, answer) in
            [(Protocol::V2, Protocol::V1, PRODUCER_FENCED), (Protocol::V1, Protocol::V2, INVALID_TXN_STATE)]
        {
            let txn = kafka.txn(used).await;
            txn.write(&topic, 0).await;
            txn.clone().finish(COMMIT).await;
            assert_eq!(Txn { protocol: other, ..txn }.end(COMMIT).await, Err(answer));
        }
    })
    .await;
}
