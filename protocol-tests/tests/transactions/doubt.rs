//! A commit that may have landed is never reported as anything but committed or unknown.

use std::time::Duration;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ErrorCode, ErrorKind, Record};

use crate::rig::{Rig, aborted, assert_finished, impatient, on_each_version, settled, unknown};

fn assert_no_abort_was_sent(rig: &Rig) {
    assert!(rig.exchanges(Api::EndTxn).iter().all(|it| it.request().commits() == Some(true)));
}

#[tokio::test]
async fn fencing_after_an_uncertain_answer_leaves_the_outcome_unknown() {
    let codes = [15, 16, 14, 7, -1];
    let landed = codes.map(Fault::error_after_applying).into_iter().chain([Fault::drop_reply_and_cut()]);
    let missed = codes.map(Fault::error).into_iter().chain([Fault::drop_request_and_cut()]);
    let cases: Vec<_> =
        landed.map(|it| (it, &["doubted"][..])).chain(missed.map(|it| (it, &[][..]))).collect();
    on_each_version(async |rig| {
        for (fault, visible) in &cases {
            println!("{fault}");
            let rig = rig.afresh().await;
            let mut producer = rig.producer().await;
            let transaction = rig.begin_with(&mut producer, "doubted").await;
            rig.faults.on(Api::EndTxn).once().inject(fault.clone());
            let retry = rig.faults.on(Api::EndTxn).once().inject(Fault::hold_request());
            let commit = transaction.commit();
            retry.hit().await;
            let mut successor = rig.successor().await;
            retry.release();

            assert_eq!(unknown(commit.await).kind(), ErrorKind::Fenced);
            assert_eq!(unknown(producer.settle().await).kind(), ErrorKind::Fenced);
            assert_eq!(assert_finished(&mut producer).await.kind(), ErrorKind::Fenced);
            unknown(producer.close().await);
            rig.assert_goes_on(&mut successor, visible).await;
        }
        assert_no_abort_was_sent(&rig);
    })
    .await;
}

#[tokio::test]
async fn no_refusal_clears_the_doubt() {
    on_each_version(async |rig| {
        for code in [90, 47, 49, 53, 35, 48, 120, 59, 51] {
            println!("code {code}");
            let rig = rig.afresh().await;
            let mut producer = rig.producer().await;
            let transaction = rig.begin_with(&mut producer, "landed").await;
            rig.faults.on(Api::EndTxn).once().inject(Fault::drop_reply_and_cut());
            rig.faults.on(Api::EndTxn).once().inject(Fault::error(code));
            let result = transaction.commit().await;
            match code {
                120 | 59 | 51 => result.unwrap(),
                _ => assert!(!unknown(result).is_retriable()),
            }
            assert_eq!(rig.visible().await, ["landed"]);
        }
    })
    .await;
}

#[tokio::test]
async fn unreadable_replies_to_a_commit_are_no_proof_of_failure() {
    on_each_version(async |rig| {
        let mut producer = rig.producer_with(impatient()).await;
        let transaction = rig.begin_with(&mut producer, "landed").await;
        rig.faults.on(Api::EndTxn).inject(Fault::replace_reply_body(&b"\xff"[..]));
        unknown(transaction.commit().await);
        assert_eq!(rig.visible().await, ["landed"]);
        unknown(producer.close().await);
    })
    .await;
}

#[tokio::test]
async fn nothing_begins_until_a_commit_into_a_blackhole_is_settled() {
    on_each_version(async |rig| {
        let mut producer = rig.producer_with(impatient()).await;
        let transaction = rig.begin_with(&mut producer, "doubted").await;
        rig.faults.blackhole_all();
        assert_eq!(unknown(transaction.commit().await).kind(), ErrorKind::TimedOut);
        assert_eq!(unknown(producer.settle().await).kind(), ErrorKind::TimedOut);

        rig.faults.heal_all();
        assert_eq!(rig.visible().await, ["doubted"], "the producer keeps asking by itself");
        let refusal = producer.begin().await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Unsettled);
        assert!(refusal.to_string().contains("settle"), "{refusal}");

        settled(&mut producer).await.unwrap();
        assert_no_abort_was_sent(&rig);
        rig.assert_goes_on(&mut producer, &["doubted"]).await;
    })
    .await;
}

#[tokio::test]
async fn a_commit_that_waits_in_vain_for_its_records_names_what_held_them_up() {
    on_each_version(async |rig| {
        let mut producer = rig.producer_with(impatient().delivery_timeout(Duration::from_secs(600))).await;
        let transaction = rig.begin_with(&mut producer, "written").await;
        rig.faults.on(Api::Produce).inject(Fault::error(ErrorCode::NOT_ENOUGH_REPLICAS));
        transaction.send(&rig.topic, Record::new("held up")).await.unwrap();
        let cause = aborted(transaction.commit().await);
        assert_eq!(
            (cause.kind(), cause.code()),
            (ErrorKind::TimedOut, Some(ErrorCode::NOT_ENOUGH_REPLICAS)),
            "{cause}"
        );
    })
    .await;
}

#[tokio::test]
async fn settle_repeats_the_latest_outcome_until_the_next_transaction() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        aborted(producer.settle().await);
        rig.faults.on(Api::EndTxn).once().inject(Fault::error(120));
        aborted(rig.begin_with(&mut producer, "refused").await.commit().await);
        aborted(producer.settle().await);
        rig.begin_with(&mut producer, "aborted").await.abort().await.unwrap();
        aborted(producer.settle().await);
        rig.begin_with(&mut producer, "kept").await.commit().await.unwrap();
        producer.settle().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn settle_does_not_speak_for_the_holder_of_a_token() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        drop(rig.begin_with(&mut producer, "aborted").await.prepare().await.unwrap());
        assert_eq!(unknown(producer.settle().await).kind(), ErrorKind::InvalidState);
        drop(producer.prepared().unwrap().abort());
        aborted(producer.settle().await);

        let prepared = rig.begin_with(&mut producer, "kept").await.prepare().await.unwrap();
        rig.direct.commit_prepared(prepared.token()).await.unwrap();
        drop(prepared.abort());
        unknown(producer.settle().await);
        assert_eq!(rig.visible().await, ["kept"]);
    })
    .await;
}

#[tokio::test]
async fn a_failed_commit_that_nobody_saw_blocks_begin_until_it_is_settled() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        rig.faults.on(Api::EndTxn).once().inject(Fault::error(120));
        drop(rig.begin_with(&mut producer, "refused").await.commit());
        for _ in 0..2 {
            assert_eq!(producer.begin().await.unwrap_err().kind(), ErrorKind::Unsettled);
        }
        aborted(producer.settle().await);
        rig.assert_goes_on(&mut producer, &[]).await;
    })
    .await;
}

#[tokio::test]
async fn an_abort_that_is_not_confirmed_in_time_says_so_and_goes_on() {
    on_each_version(async |rig| {
        let mut producer = rig.producer_with(impatient()).await;
        let transaction = rig.begin_with(&mut producer, "aborted").await;
        rig.faults.blackhole_all();
        assert_eq!(transaction.abort().await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(producer.begin().await.unwrap_err().kind(), ErrorKind::TimedOut);
        rig.faults.heal_all();
        rig.assert_goes_on(&mut producer, &[]).await;
    })
    .await;
}
