//! The limits of InitProducerId, and what it does to an open transaction.

use crate::support::code::*;
use crate::support::*;

/// What a bump from epoch 0 gets after the coordinator aborted that epoch's transaction.
fn recovery_by_bump(txn: &Txn<'_>) -> Result<(i64, i16), i16> {
    if txn.kafka.transaction_level() >= 2 { Ok((txn.producer.0, 1)) } else { Err(txn.kafka.fenced()) }
}

#[tokio::test]
async fn init_checks_the_timeout_and_the_id() {
    on_every_cluster(async |kafka| {
        let txn = kafka.txn(Protocol::V1).await;
        assert_eq!(Txn { timeout_ms: 900_001, ..txn.clone() }.bump().await, Err(INVALID_TRANSACTION_TIMEOUT));
        assert_eq!(Txn { id: String::new(), ..txn.clone() }.bump().await, Err(INVALID_REQUEST));
        assert_eq!(txn.at_epoch(-1).bump().await, Err(INVALID_REQUEST));
    })
    .await;
}

#[tokio::test]
async fn a_zombies_bump_aborts_its_successors_transaction() {
    on_every_cluster(async |kafka| {
        let (topic, zombie) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        let successor = zombie.successor().await;
        successor.write(&topic, 0).await;
        assert_eq!(zombie.bump().await, Err(CONCURRENT_TRANSACTIONS));
        successor.wait_until_complete().await;
        assert_eq!(zombie.bump().await, Err(kafka.fenced()));
        assert_eq!(successor.end(COMMIT).await, Err(kafka.fenced()));
    })
    .await;
}

#[tokio::test]
async fn a_bump_without_an_abort_fences_the_producer_itself_below_level_2() {
    on_every_cluster(async |kafka| {
        let (topic, txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        txn.write(&topic, 0).await;
        assert_eq!(txn.bump().await, Err(CONCURRENT_TRANSACTIONS));
        txn.wait_until_complete().await;
        assert_eq!(txn.bump().await, recovery_by_bump(&txn));
    })
    .await;
}
