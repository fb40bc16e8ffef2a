//! Two-phase commit within one process.

use std::time::Duration;

use futures::FutureExt;
use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    Client, CommitError, ErrorKind, Isolation, PreparedAbortError, PreparedCommitError, ProducerConfig,
    Record,
};
use protocol_tests::bed::eventually;

use crate::rig::{assert_finished, impatient, in_time, on_each_version, settled};
use crate::simulated::{Simulated, TOPIC, at_version, let_news_spread};

#[tokio::test]
async fn it_stays_invisible_until_the_second_phase() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let transaction = producer.begin().await.unwrap();
        let writer = transaction.writer();
        rig.send(&transaction, "kept").await;
        transaction.send_offsets(rig.offsets(7)).await.unwrap();
        let prepared = transaction.prepare().await.unwrap();
        assert_eq!(rig.read(&rig.topic, Isolation::ReadUncommitted).await.len(), 1);
        assert_eq!(rig.read(&rig.topic, Isolation::ReadCommitted).await.len(), 0);
        writer.send(&rig.topic, Record::new("late")).await.unwrap_err();
        prepared.commit().await.unwrap();
        assert_eq!(rig.offset().await, Some(7));

        rig.begin_with(&mut producer, "dropped").await.prepare().await.unwrap().abort().await.unwrap();
        rig.assert_goes_on(&mut producer, &["kept"]).await;
    })
    .await;
}

#[tokio::test]
async fn dropping_it_neither_aborts_nor_lets_another_begin() {
    on_each_version(async |rig| {
        let transaction = rig.producer().await.begin_owned().await.unwrap();
        transaction.send(&rig.topic, Record::new("kept").partition(0)).await.unwrap();
        let (mut producer, token) = transaction.prepare().await;
        drop(producer.prepared());
        assert_eq!(producer.begin().await.unwrap_err().kind(), ErrorKind::InvalidState);
        assert_eq!(rig.exchanges(Api::EndTxn).len(), 0);

        rig.direct.commit_prepared(&token.unwrap()).await.unwrap();
        producer.prepared().unwrap().commit().await.unwrap();
        assert!(producer.prepared().is_none());
        rig.assert_goes_on(&mut producer, &["kept"]).await;
    })
    .await;
}

#[tokio::test]
async fn closing_the_producer_leaves_it_prepared() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let token = rig.begin_with(&mut producer, "kept").await.prepare().await.unwrap().token().clone();
        producer.close().await.unwrap();
        rig.direct.commit_prepared(&token).await.unwrap();
        assert_eq!(rig.visible().await, ["kept"]);
    })
    .await;
}

#[tokio::test]
async fn an_empty_one_asks_no_coordinator() {
    on_each_version(async |rig| {
        let (mut producer, client) = (rig.producer().await, rig.client().await);
        let prepared = producer.begin().await.unwrap().prepare().await.unwrap();
        let token = prepared.token().to_string().parse().unwrap();
        prepared.commit().await.unwrap();
        producer.begin().await.unwrap().prepare().await.unwrap().abort().await.unwrap();

        let open = rig.begin_with(&mut producer, "open").await;
        client.commit_prepared(&token).await.unwrap();
        client.abort_prepared(&token).await.unwrap();
        assert_eq!(rig.exchanges(Api::EndTxn).len(), 0);
        open.commit().await.unwrap();
        assert_eq!(rig.visible().await, ["open"]);
    })
    .await;
}

#[tokio::test]
async fn a_transaction_that_cannot_commit_gives_no_token() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let transaction = rig.begin_with(&mut producer, "doomed").await;
        rig.faults.on(Api::Produce).once().inject(Fault::error(87));
        rig.send(&transaction, "refused").await;
        assert_eq!(transaction.prepare().await.unwrap_err().kind(), ErrorKind::InvalidRecord);
        rig.assert_goes_on(&mut producer, &[]).await;

        let transaction = rig.begin_with(&mut producer, "fenced").await;
        rig.successor().await;
        assert_eq!(transaction.prepare().await.unwrap_err().kind(), ErrorKind::Fenced);
        assert_finished(&mut producer).await;
        assert_eq!(rig.visible().await, ["next"]);
    })
    .await;
}

#[tokio::test]
async fn a_timeout_after_the_last_write_fails_the_first_phase() {
    on_each_version(async |rig| {
        let config = ProducerConfig::new().transaction_timeout(Duration::from_secs(1));
        let transaction = eventually(async || {
            let transaction = rig.producer_with(config.clone()).await.begin_owned().await.unwrap();
            transaction.send(&rig.topic, Record::new("old")).await.unwrap().await.ok()?;
            Some(transaction)
        })
        .await;
        rig.wait_for_state(&["CompleteAbort"]).await;
        let kind = if rig.is_version_1() { ErrorKind::Fenced } else { ErrorKind::TransactionTimedOut };
        assert_eq!(transaction.prepare().await.1.unwrap_err().kind(), kind);
    })
    .await;
}

#[tokio::test]
async fn a_prepare_that_is_dropped_or_leaked_aborts() {
    on_each_version(async |rig| {
        for (waits_for, leaks) in
            [(Api::Produce, false), (Api::DescribeTransactions, false), (Api::DescribeTransactions, true)]
        {
            let rig = rig.afresh().await;
            let mut producer = rig.producer().await;
            let held = rig.faults.on(waits_for).once().inject(Fault::hold_reply());
            let transaction = producer.begin().await.unwrap();
            rig.send(&transaction, "dropped").await;
            let mut prepare = Box::pin(transaction.prepare());
            assert!((&mut prepare).now_or_never().is_none());
            tokio::select! {
                _ = held.hit() => {}
                result = &mut prepare => panic!("{result:?}"),
            }
            if leaks {
                std::mem::forget(prepare)
            } else {
                drop(prepare)
            }
            held.release();
            if !leaks {
                rig.wait_for_state(&["CompleteAbort"]).await;
            }
            assert!(producer.prepared().is_none());
            rig.assert_goes_on(&mut producer, &[]).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_decision_is_carried_out_although_its_future_is_dropped() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        drop(rig.begin_with(&mut producer, "kept").await.prepare().await.unwrap().commit());
        drop(rig.begin_with(&mut producer, "dropped").await.prepare().await.unwrap().abort());
        rig.assert_goes_on(&mut producer, &["kept"]).await;
    })
    .await;
}

#[tokio::test]
async fn an_unanswered_second_phase_is_unknown_and_never_becomes_an_abort() {
    on_each_version(async |rig| {
        let mut producer = rig.producer_with(impatient().transaction_timeout(Duration::from_secs(600))).await;
        eventually(async || {
            let transaction = in_time(producer.begin().await)?;
            rig.send(&transaction, "kept").await;
            in_time(transaction.prepare().await).map(drop)
        })
        .await;
        // This refusal would let a commit in one phase give up and abort.
        let refusal = rig.faults.on(Api::EndTxn).commits().inject(Fault::error(51));
        let result = producer.prepared().unwrap().commit().await;
        assert!(matches!(&result, Err(PreparedCommitError::Unknown(it)) if it.is_retriable()), "{result:?}");
        assert_eq!(producer.begin().await.unwrap_err().kind(), ErrorKind::Unsettled);
        refusal.remove();
        settled(&mut producer).await.unwrap();
        rig.assert_goes_on(&mut producer, &["kept"]).await;
    })
    .await;
}

#[tokio::test]
async fn the_producer_learns_what_the_token_did_first() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let prepared = rig.begin_with(&mut producer, "kept").await.prepare().await.unwrap();
        rig.direct.commit_prepared(prepared.token()).await.unwrap();
        assert!(matches!(prepared.abort().await, Err(PreparedAbortError::Committed(_))));

        let mut producer = rig.producer().await;
        let prepared = rig.begin_with(&mut producer, "dropped").await.prepare().await.unwrap();
        rig.direct.abort_prepared(prepared.token()).await.unwrap();
        assert!(matches!(prepared.commit().await, Err(PreparedCommitError::Lost(_))));
        assert!(matches!(producer.settle().await, Err(CommitError::Fatal(_))));

        // A fence says nothing about a transaction that someone else could commit.
        let mut producer = rig.producer().await;
        let prepared = rig.begin_with(&mut producer, "kept too").await.prepare().await.unwrap();
        rig.direct.commit_prepared(prepared.token()).await.unwrap();
        rig.successor().await;
        assert!(matches!(prepared.commit().await, Err(PreparedCommitError::Unknown(_))));
        assert!(matches!(producer.settle().await, Err(CommitError::Unknown(_))));
        assert_eq!(rig.visible().await, ["kept", "kept too"]);
    })
    .await;
}

#[tokio::test]
async fn a_zombie_that_wants_its_next_epoch_leaves_its_successor_alone() {
    on_each_version(async |rig| {
        let mut zombie = rig.producer().await;
        rig.begin_with(&mut zombie, "old").await.prepare().await.unwrap().commit().await.unwrap();
        let mut successor = rig.successor().await;
        let prepared = rig.begin_with(&mut successor, "new").await.prepare().await.unwrap();
        if let Ok(transaction) = zombie.begin().await {
            rig.send(&transaction, "undead").await;
            transaction.prepare().await.unwrap_err();
        }
        assert_eq!(assert_finished(&mut zombie).await.kind(), ErrorKind::Fenced);
        prepared.commit().await.unwrap();
        assert_eq!(rig.visible().await, ["old", "new"]);
    })
    .await;
}

#[tokio::test]
async fn a_producer_knows_when_it_may_fence_itself() {
    on_each_version(async |rig| {
        assert!(!rig.producer().await.may_fence_itself());
        rig.faults.on(Api::InitProducerId).once().inject(Fault::drop_reply_and_cut());
        assert!(rig.producer().await.may_fence_itself());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_change_of_version_gives_no_token_the_outcome_of_the_next_transaction() {
    for (before, after, has_moved_on) in [(2, 1, false), (2, 1, true), (1, 2, false)] {
        let mut sim = Simulated::start(at_version(before));
        let mut producer = sim.producer().await;
        let transaction = producer.begin().await.unwrap();
        transaction.send(TOPIC, Record::new("dropped")).await.unwrap();
        let prepared = transaction.prepare().await.unwrap();
        let token = prepared.token().clone();
        prepared.abort().await.unwrap();
        if has_moved_on {
            drop(producer.begin().await.unwrap());
        }
        sim.cluster.set_transaction_version(after).unwrap();
        let_news_spread().await;

        let builder = Client::builder([sim.cluster.bootstrap()]).connector(sim.cluster.connector());
        let client = builder.simulated(2).connect().await.unwrap();
        for _ in 0..2 {
            sim.commit(&mut producer).await;
            client.commit_prepared(&token).await.unwrap_err();
        }
        assert_eq!(sim.exchanges(Api::EndTxn).pop().unwrap().request().version() == 5, after == 2);
    }
}
