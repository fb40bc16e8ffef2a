//! Successors, and transactions that outlive their timeout.

use std::time::Duration;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ErrorKind, OwnedTransaction, ProducerConfig, Record};
use protocol_tests::bed::eventually;

use crate::rig::{Rig, aborted, assert_finished, fatal, on_each_version, unknown};

const NEXT_STEPS: [&str; 4] = ["commit", "same partition", "new partition", "offsets"];

/// Results are ignored, since the commit must tell all.
async fn take_step(rig: &Rig, transaction: &OwnedTransaction, step: &str) {
    println!("next step: {step}");
    match step {
        "same partition" => _ = transaction.send(&rig.topic, Record::new("more").partition(0)).await,
        "new partition" => _ = transaction.send(&rig.topic, Record::new("more").partition(1)).await,
        "offsets" => _ = transaction.send_offsets(rig.offsets(7)).await,
        _ => {}
    }
}

async fn open(rig: &Rig, config: ProducerConfig) -> OwnedTransaction {
    // A slow machine can miss a short timeout even here.
    eventually(async || {
        let transaction = rig.producer_with(config.clone()).await.begin_owned().await.unwrap();
        transaction.send(&rig.topic, Record::new("old").partition(0)).await.unwrap().await.ok()?;
        Some(transaction)
    })
    .await
}

fn short_lived() -> ProducerConfig {
    ProducerConfig::new().transaction_timeout(Duration::from_secs(1))
}

#[tokio::test]
async fn a_fenced_producer_commits_nothing_and_leaves_its_successor_alone() {
    on_each_version(async |rig| {
        for step in NEXT_STEPS {
            let rig = rig.afresh().await;
            let zombie = open(&rig, ProducerConfig::new()).await;
            let inits = rig.faults.on(Api::InitProducerId).watch();
            let mut successor = rig.successor().await;
            let transaction = rig.begin_with(&mut successor, "new").await;

            take_step(&rig, &zombie, step).await;
            let (mut zombie, result) = zombie.commit().await;
            assert_eq!(fatal(result).kind(), ErrorKind::Fenced);
            assert_eq!(assert_finished(&mut zombie).await.kind(), ErrorKind::Fenced);
            zombie.close().await.unwrap();
            assert_eq!(inits.hits(), 0);

            transaction.commit().await.unwrap();
            assert_eq!(rig.visible().await, ["new"]);
            assert_eq!(rig.offset().await, None);
        }
    })
    .await;
}

#[tokio::test]
async fn a_zombie_never_writes_in_the_epoch_of_a_successor_on_version_1() {
    on_each_version(async |rig| {
        let mut zombie = rig.producer().await;
        // This hides the features of the cluster.
        rig.faults.cap_version(Api::ApiVersions, 2);
        let mut successor = rig.producer().await;
        rig.begin_with(&mut successor, "aborted").await.abort().await.unwrap();
        rig.faults.cap_version(Api::ApiVersions, i16::MAX);
        assert_eq!(rig.visible().await, [""; 0]);

        // Under the successor's epoch, the second of these would pass for a duplicate of the aborted record.
        let mut committed = Vec::new();
        for value in ["first", "second"] {
            let Ok(transaction) = zombie.begin().await else { break };
            rig.send(&transaction, value).await;
            committed.extend(transaction.commit().await.is_ok().then_some(value));
        }
        assert_eq!(committed, if rig.is_version_1() { &[][..] } else { &["second"] });
        assert_eq!(rig.visible().await, committed);
    })
    .await;
}

#[tokio::test]
async fn a_successor_takes_over_from_a_crashed_producer() {
    on_each_version(async |rig| {
        let crashed = open(&rig, ProducerConfig::new()).await;
        crashed.send_offsets(rig.offsets(7)).await.unwrap();
        rig.faults.refuse_all();
        rig.assert_goes_on(&mut rig.successor().await, &[]).await;
        assert_eq!(rig.offset().await, None);
    })
    .await;
}

#[tokio::test]
async fn a_commit_stands_when_the_bump_after_it_is_fenced() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        rig.faults.on(Api::InitProducerId).inject(Fault::error(90));
        rig.faults.on(Api::EndTxn).once().inject(Fault::drop_reply_and_cut());
        rig.begin_with(&mut producer, "kept").await.commit().await.unwrap();
        producer.settle().await.unwrap();
        if rig.is_version_1() {
            assert_eq!(assert_finished(&mut producer).await.kind(), ErrorKind::Fenced);
            // That was another transaction, and it never began.
            assert!(matches!(producer.settle().await, Err(kafka_txn::CommitError::Fatal(_))));
        }
        assert_eq!(rig.visible().await, ["kept"]);
    })
    .await;
}

#[tokio::test]
async fn after_a_pause_past_the_timeout_the_error_says_whether_to_go_on() {
    on_each_version(async |rig| {
        let pause = async |step| {
            let rig = rig.afresh().await;
            let transaction = open(&rig, short_lived()).await;
            rig.wait_for_state(&["CompleteAbort"]).await;
            take_step(&rig, &transaction, step).await;
            let (mut producer, result) = transaction.commit().await;
            if rig.is_version_1() {
                assert_eq!(fatal(result).kind(), ErrorKind::Fenced);
                assert_finished(&mut producer).await;
                producer = rig.successor().await;
            } else {
                let cause = aborted(result);
                // The delivery timeout is as short, and comes first on a slow machine.
                let expected = [ErrorKind::TransactionTimedOut, ErrorKind::TimedOut];
                assert!(
                    expected[..if step == "commit" { 1 } else { 2 }].contains(&cause.kind()),
                    "{cause:?}"
                );
            }
            rig.assert_goes_on(&mut producer, &[]).await;
            assert_eq!(rig.offset().await, None);
        };
        futures::future::join_all(NEXT_STEPS.map(pause)).await;
    })
    .await;
}

#[tokio::test]
async fn a_timeout_while_the_commit_waits_for_a_retry_is_classified() {
    on_each_version(async |rig| {
        for (code, in_doubt) in [(51, false), (15, true)] {
            let rig = rig.afresh().await;
            let transaction = open(&rig, short_lived()).await;
            let refusal = rig.faults.on(Api::EndTxn).inject(Fault::error(code));
            let commit = transaction.commit();
            refusal.hit().await;
            rig.wait_for_state(&["CompleteAbort"]).await;
            refusal.remove();
            let (_, result) = commit.await;
            match (rig.is_version_1(), in_doubt) {
                (true, true) => assert_eq!(unknown(result).kind(), ErrorKind::Fenced),
                (true, false) => assert_eq!(fatal(result).kind(), ErrorKind::Fenced),
                (false, _) => assert_eq!(aborted(result).kind(), ErrorKind::TransactionTimedOut),
            }
            assert_eq!(rig.visible().await, [""; 0]);
        }
    })
    .await;
}
