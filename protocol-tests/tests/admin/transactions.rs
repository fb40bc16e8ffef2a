use std::time::Duration;

use kafka_txn::testing::{Cluster, KafkaRelease};
use kafka_txn::{ErrorKind, ProducerConfig, Record, TransactionFilter, TransactionState};
use protocol_tests::bed::{Bed, eventually, unique};

use crate::assert_error;

#[tokio::test]
async fn transactions_are_listed_by_state_producer_and_age() {
    let bed = Bed::start().await;
    let (topic, client, prefix) = (bed.topic(2).await, bed.client().await, unique("listed"));
    let (idle, busy) = (format!("{prefix}-idle"), format!("{prefix}-busy"));
    let _idle = client.transactional_producer(&idle, ProducerConfig::new()).await.unwrap();
    let mut producer = client.transactional_producer(&busy, ProducerConfig::new()).await.unwrap();
    let transaction = producer.begin().await.unwrap();
    for _ in 0..3 {
        transaction.send(&topic, Record::new("x").partition(1).timestamp(1234)).await.unwrap().await.unwrap();
    }
    let identity = client.describe_transaction(&busy).await.unwrap().unwrap().identity();

    let ids = async |filter| -> Vec<String> {
        let listed = client.list_transactions(filter).await.unwrap();
        listed
            .iter()
            .map(|it| it.transactional_id().to_owned())
            .filter(|id| id.starts_with(&prefix))
            .collect()
    };
    let (all, open) = (TransactionFilter::new, || TransactionFilter::new().state(TransactionState::Ongoing));
    assert_eq!(ids(all()).await, [&*busy, &idle]);
    assert_eq!(ids(open()).await, [&*busy]);
    assert_eq!(ids(open().state(TransactionState::Empty)).await, [&*busy, &idle]);
    assert!(ids(all().state(TransactionState::Unknown)).await.is_empty());
    assert!(ids(open().older_than(Duration::from_secs(3600))).await.is_empty());
    eventually(async || (ids(open().older_than(Duration::from_millis(1))).await == [&*busy]).then_some(()))
        .await;
    let [listed] = &client.list_transactions(all().producer_id(identity.producer_id)).await.unwrap()[..]
    else {
        panic!()
    };
    assert_eq!((listed.transactional_id(), listed.producer_id()), (&*busy, identity.producer_id));
    assert_eq!(listed.state(), TransactionState::Ongoing);

    let partitions = client.partitions(&topic).await.unwrap();
    let producers = client.describe_producers(&partitions).await.unwrap();
    let ([], [seen]) = (&producers[&partitions[0]][..], &producers[&partitions[1]][..]) else {
        panic!("{producers:?}")
    };
    assert_eq!(
        (seen.identity(), seen.last_sequence(), seen.last_timestamp()),
        (identity, Some(2), Some(1234))
    );
    assert_eq!(seen.transaction_start_offset(), Some(0));
}

#[tokio::test]
async fn a_filter_that_the_broker_lacks_is_an_error_and_not_ignored() {
    let bed = Bed::on(Cluster::builder().like(KafkaRelease::V3_3).start().await.unwrap()).await;
    assert!(bed.direct.list_transactions(TransactionFilter::new()).await.unwrap().is_empty());
    let by_age = bed.direct.list_transactions(TransactionFilter::new().older_than(Duration::ZERO)).await;
    assert_error(by_age, ErrorKind::Unsupported, "ListTransactions");
}

#[tokio::test]
async fn more_partitions_are_described_than_fit_in_one_request() {
    let bed = Bed::on(Cluster::builder().start().await.unwrap()).await;
    let partitions = bed.direct.partitions(&bed.topic(250).await).await.unwrap();
    assert!(bed.direct.describe_producers(&partitions).await.unwrap().keys().eq(&partitions));
}
