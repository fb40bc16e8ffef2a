//! Each future, dropped after each number of polls.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use kafka_txn::{ErrorKind, ProducerConfig, Record};

use crate::rig::{Rig, aborted, on_each_version};

/// Drops `future` as soon as it has been pending `polls` times.
async fn drop_after<T>(mut polls: usize, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|cx| {
        if polls > 0 {
            polls -= 1;
            if let Poll::Ready(output) = future.as_mut().poll(cx) {
                return Poll::Ready(Some(output));
            }
        }
        if polls == 0 { Poll::Ready(None) } else { Poll::Pending }
    })
    .await
}

/// Allows `attempt` ever more polls, until it says that its future finished.
async fn at_each_poll(attempt: impl AsyncFn(Rig, usize) -> bool) {
    on_each_version(async |rig| {
        for polls in 0.. {
            println!("dropped after {polls} polls");
            if attempt(rig.afresh().await, polls).await {
                return assert!(polls > 1, "the future was never pending");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_dropped_commit_commits() {
    at_each_poll(async |rig, polls| {
        let mut producer = rig.producer().await;
        let transaction = producer.begin().await.unwrap();
        rig.send(&transaction, "kept").await;
        let result = drop_after(polls, transaction.commit()).await;
        rig.assert_goes_on(&mut producer, &["kept"]).await;
        result.map(Result::unwrap).is_some()
    })
    .await;
}

#[tokio::test]
async fn a_dropped_abort_aborts() {
    at_each_poll(async |rig, polls| {
        let mut producer = rig.producer().await;
        let result = drop_after(polls, rig.begin_with(&mut producer, "aborted").await.abort()).await;
        rig.assert_goes_on(&mut producer, &[]).await;
        result.map(Result::unwrap).is_some()
    })
    .await;
}

#[tokio::test]
async fn an_owned_transaction_ends_as_asked_when_its_future_is_dropped() {
    for commit in [true, false] {
        at_each_poll(async |rig, polls| {
            let transaction = rig.producer().await.begin_owned().await.unwrap();
            transaction.send(&rig.topic, Record::new("owned")).await.unwrap().await.unwrap();
            let finished = match commit {
                true => drop_after(polls, transaction.commit()).await.map(|it| it.1.unwrap()),
                false => drop_after(polls, transaction.abort()).await.map(|it| it.1.unwrap()),
            };
            assert_eq!(rig.visible().await, ["owned"][..commit.into()]);
            finished.is_some()
        })
        .await;
    }
}

#[tokio::test]
async fn a_send_that_was_polled_and_dropped_fails_the_commit() {
    at_each_poll(async |rig, polls| {
        let unknown_so_far = rig.topic(1).await;
        let mut producer = rig.producer().await;
        let transaction = rig.begin_with(&mut producer, "half").await;
        let sent = drop_after(polls, transaction.send(&unknown_so_far, Record::new("other half"))).await;
        let result = transaction.commit().await;
        if polls == 0 || sent.is_some() {
            result.unwrap();
            rig.assert_goes_on(&mut producer, &["half"]).await;
        } else {
            assert_eq!(aborted(result).kind(), ErrorKind::Cancelled);
            rig.assert_goes_on(&mut producer, &[]).await;
        }
        assert_eq!(rig.committed(&unknown_so_far).await.len(), usize::from(sent.is_some()));
        sent.is_some()
    })
    .await;
}

#[tokio::test]
async fn a_dropped_delivery_changes_nothing() {
    at_each_poll(async |rig, polls| {
        let mut producer = rig.producer().await;
        let transaction = producer.begin().await.unwrap();
        let receipt =
            drop_after(polls, transaction.send(&rig.topic, Record::new("kept")).await.unwrap()).await;
        transaction.commit().await.unwrap();
        assert_eq!(rig.visible().await, ["kept"]);
        receipt.map(Result::unwrap).is_some()
    })
    .await;
}

#[tokio::test]
async fn offsets_are_queued_by_their_first_poll() {
    at_each_poll(async |rig, polls| {
        let mut producer = rig.producer().await;
        let transaction = producer.begin().await.unwrap();
        let result = drop_after(polls, transaction.send_offsets(rig.offsets(7))).await;
        transaction.commit().await.unwrap();
        assert_eq!(rig.offset().await, (polls > 0).then_some(7));
        result.map(Result::unwrap).is_some()
    })
    .await;
}

#[tokio::test]
async fn a_dropped_begin_begins_nothing() {
    at_each_poll(async |rig, polls| {
        let mut producer = rig.producer().await;
        drop(rig.begin_with(&mut producer, "kept").await.commit());
        let began = drop_after(polls, producer.begin()).await.map(Result::unwrap).is_some();
        rig.assert_goes_on(&mut producer, &["kept"]).await;
        began
    })
    .await;
}

#[tokio::test]
async fn a_dropped_settle_keeps_the_failure_for_the_next() {
    at_each_poll(async |rig, polls| {
        let mut producer = rig.producer().await;
        let transaction = rig.begin_with(&mut producer, "half").await;
        transaction.send_offsets(rig.offsets(-1)).await.unwrap_err();
        drop(transaction.commit());
        let reported = drop_after(polls, producer.settle()).await.map(aborted).is_some();
        if !reported {
            assert_eq!(producer.begin().await.unwrap_err().kind(), ErrorKind::Unsettled);
            aborted(producer.settle().await);
        }
        rig.assert_goes_on(&mut producer, &[]).await;
        reported
    })
    .await;
}

#[tokio::test]
async fn a_dropped_close_still_finishes_the_commit() {
    at_each_poll(async |rig, polls| {
        let mut producer = rig.producer().await;
        drop(rig.begin_with(&mut producer, "kept").await.commit());
        let result = drop_after(polls, producer.close()).await;
        assert_eq!(rig.visible().await, ["kept"]);
        result.map(Result::unwrap).is_some()
    })
    .await;
}

#[tokio::test]
async fn a_dropped_lookup_leaves_the_producer_usable() {
    at_each_poll(async |rig, polls| {
        let unknown_so_far = rig.topic(1).await;
        let mut producer = rig.producer().await;
        let topic = drop_after(polls, producer.topic(&unknown_so_far)).await;
        rig.assert_goes_on(&mut producer, &[]).await;
        topic.map(Result::unwrap).is_some()
    })
    .await;
}

#[tokio::test]
async fn a_dropped_start_leaves_the_id_free() {
    at_each_poll(async |rig, polls| {
        let client = rig.client().await;
        let started = drop_after(polls, client.transactional_producer(&rig.id, ProducerConfig::new())).await;
        rig.assert_goes_on(&mut rig.producer().await, &[]).await;
        started.map(Result::unwrap).is_some()
    })
    .await;
}
