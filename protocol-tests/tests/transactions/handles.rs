//! Transactions when nothing fails: guards, writers, and the requests of each version.

use kafka_txn::testing::Api;
use kafka_txn::{ErrorKind, GroupOffsets, Isolation, Record};

use crate::rig::{assert_finished, on_each_version};

#[tokio::test]
async fn records_are_visible_only_after_the_commit() {
    on_each_version(async |rig| {
        let other = rig.topic(1).await;
        let mut producer = rig.producer().await;
        let transaction = rig.begin_with(&mut producer, "debit").await;
        transaction.send(&other, Record::new("credit")).await.unwrap().await.unwrap();
        assert_eq!(rig.read(&rig.topic, Isolation::ReadUncommitted).await.len(), 1);
        assert_eq!(rig.read(&rig.topic, Isolation::ReadCommitted).await.len(), 0);
        transaction.commit().await.unwrap();
        assert_eq!(rig.visible().await, ["debit"]);
        assert_eq!(rig.committed(&other).await, ["credit"]);
    })
    .await;
}

#[tokio::test]
async fn an_empty_transaction_ends_without_a_request() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        producer.begin().await.unwrap().commit().await.unwrap();
        producer.begin().await.unwrap().abort().await.unwrap();
        let transaction = producer.begin().await.unwrap();
        transaction.send_offsets(GroupOffsets::without_member(&rig.group)).await.unwrap();
        transaction.commit().await.unwrap();
        assert_eq!(rig.exchanges(Api::EndTxn).len(), 0);
        rig.assert_goes_on(&mut producer, &[]).await;
    })
    .await;
}

#[tokio::test]
async fn transactions_run_back_to_back() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let mut expected = Vec::new();
        for number in 0..60 {
            let transaction = producer.begin().await.unwrap();
            rig.send(&transaction, &number.to_string()).await;
            transaction.send_offsets(rig.offsets(number)).await.unwrap();
            if number % 3 == 1 {
                transaction.abort().await.unwrap();
            } else {
                transaction.commit().await.unwrap();
                expected.push(number.to_string());
            }
        }
        assert_eq!(rig.visible().await, expected);
        assert_eq!(rig.offset().await, Some(59));
    })
    .await;
}

#[tokio::test]
async fn only_requests_of_the_clusters_transaction_version_are_sent() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let transaction = rig.begin_with(&mut producer, "record").await;
        transaction.send_offsets(rig.offsets(1)).await.unwrap();
        transaction.commit().await.unwrap();
        for (api, last_of_version_1) in [(Api::Produce, 11), (Api::TxnOffsetCommit, 4), (Api::EndTxn, 4)] {
            let exchanges = rig.exchanges(api);
            assert!(!exchanges.is_empty());
            for exchange in exchanges {
                assert_eq!(
                    exchange.request().version() <= last_of_version_1,
                    rig.is_version_1(),
                    "{exchange}"
                );
            }
        }
        for api in [Api::AddPartitionsToTxn, Api::AddOffsetsToTxn] {
            assert_eq!(!rig.exchanges(api).is_empty(), rig.is_version_1());
        }
    })
    .await;
}

#[tokio::test]
async fn a_dropped_guard_aborts_without_another_call() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        drop(rig.begin_with(&mut producer, "dropped").await);
        assert_eq!(rig.visible().await, [""; 0]);
        rig.assert_goes_on(&mut producer, &[]).await;
    })
    .await;
}

#[tokio::test]
async fn begin_aborts_the_transaction_of_a_leaked_guard() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        std::mem::forget(rig.begin_with(&mut producer, "leaked").await);
        rig.assert_goes_on(&mut producer, &[]).await;
    })
    .await;
}

#[tokio::test]
async fn a_writer_stops_with_its_transaction_and_cannot_harm_the_next() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let transaction = producer.begin().await.unwrap();
        let (writer, record) = (transaction.writer(), Record::new("stale").partition(0));
        writer.send(&rig.topic, Record::new("first").partition(0)).await.unwrap();
        transaction.commit().await.unwrap();
        assert_eq!(writer.send(&rig.topic, record).await.unwrap_err().kind(), ErrorKind::InvalidState);

        let transaction = producer.begin().await.unwrap();
        rig.send(&transaction, "second").await;
        for topic in [rig.topic.as_str(), "no such name"] {
            let refusal = writer.send(topic, Record::new("stale").partition(0)).await.unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::InvalidState);
        }
        transaction.commit().await.unwrap();
        assert_eq!(rig.visible().await, ["first", "second"]);
    })
    .await;
}

#[tokio::test]
async fn an_owned_transaction_hands_its_producer_back() {
    on_each_version(async |rig| {
        let transaction = rig.producer().await.begin_owned().await.unwrap();
        transaction.writer().send(&rig.topic, Record::new("kept")).await.unwrap();
        transaction.send_offsets(rig.offsets(1)).await.unwrap();
        let (producer, result) = tokio::spawn(transaction.commit()).await.unwrap();
        result.unwrap();

        let transaction = producer.begin_owned().await.unwrap();
        transaction.send(&rig.topic, Record::new("aborted")).await.unwrap().await.unwrap();
        let (producer, result) = tokio::spawn(transaction.abort()).await.unwrap();
        result.unwrap();

        let transaction = producer.begin_owned().await.unwrap();
        transaction.send(&rig.topic, Record::new("fenced")).await.unwrap().await.unwrap();
        rig.successor().await;
        let (producer, result) = transaction.abort().await;
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Fenced);
        let (mut producer, _) = producer.begin_owned().await.unwrap_err().into_parts();
        assert_finished(&mut producer).await;
        assert_eq!(rig.visible().await, ["kept"]);
        assert_eq!(rig.offset().await, Some(1));
    })
    .await;
}
