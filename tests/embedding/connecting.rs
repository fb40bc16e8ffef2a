use kafka_txn::testing::Cluster;
use kafka_txn::{Client, ErrorKind, ProducerConfig, Record};

use crate::start;

#[tokio::test(start_paused = true)]
async fn a_lazy_client_says_nothing_until_it_is_used() {
    let (_cluster, faults, client) = start(Cluster::builder()).await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert!(faults.journal().is_empty());

    let mut producer = client.transactional_producer("id", ProducerConfig::new()).await.unwrap();
    let transaction = producer.begin().await.unwrap();
    transaction.send("t", Record::new("v")).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(producer.identity().epoch, 1, "transaction version 2 was not detected");
}

#[tokio::test]
async fn a_lazy_client_still_checks_its_settings() {
    let refusal = Client::builder(["no address"]).connect_lazily().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Config);
}
