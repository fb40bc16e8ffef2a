//! Group offsets as part of a transaction.

use std::pin::pin;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ErrorKind, GroupOffsets, Position, ProducerConfig};
use protocol_tests::bed::{Bed, soon};

use crate::rig::{BRIEF, Rig, aborted, on_each_version};

#[tokio::test]
async fn offsets_alone_make_a_transaction() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let transaction = producer.begin().await.unwrap();
        transaction.send_offsets(rig.offsets(1)).await.unwrap();
        transaction.commit().await.unwrap();
        let transaction = producer.begin().await.unwrap();
        transaction.send_offsets(rig.offsets(2)).await.unwrap();
        transaction.abort().await.unwrap();
        assert_eq!(rig.offset().await, Some(1));
    })
    .await;
}

#[tokio::test]
async fn offsets_of_several_groups_apply_in_the_order_of_their_calls() {
    on_each_version(async |rig| {
        let groups = ["a", "b", "c"].map(|name| format!("{}-{name}", rig.group));
        let partitions = [rig.partition(0), rig.partition(1)];
        let mut producer = rig.producer().await;
        let transaction = producer.begin().await.unwrap();
        let calls =
            [(0, 0, 9), (1, 0, 20), (0, 1, 11), (2, 1, 31), (0, 0, 5)].map(|(group, partition, offset)| {
                let offsets = GroupOffsets::without_member(&groups[group]);
                transaction.send_offsets(offsets.with(rig.partition(partition), Position::new(offset)))
            });
        futures::future::try_join_all(calls).await.unwrap();
        transaction.commit().await.unwrap();
        for (group, expected) in groups.iter().zip([[Some(5), Some(11)], [Some(20), None], [None, Some(31)]])
        {
            let positions = rig.direct.committed_positions(group, &partitions).await.unwrap();
            assert_eq!(partitions.each_ref().map(|it| positions.get(it).map(|it| it.offset())), expected);
        }
    })
    .await;
}

#[tokio::test]
async fn committed_positions_wait_for_a_pending_transaction() {
    on_each_version(async |rig| {
        let (client, partitions) = (rig.client().await, [rig.partition(0)]);
        let mut producer = rig.producer().await;
        let transaction = producer.begin().await.unwrap();
        transaction.send_offsets(rig.offsets(7)).await.unwrap();
        let mut reading = pin!(client.committed_positions(&rig.group, &partitions));
        tokio::select! {
            early = &mut reading => panic!("it did not wait: {early:?}"),
            _ = rig.faults.wait_for(|exchange| exchange.error_code() == Some(88)) => {}
        }
        transaction.commit().await.unwrap();
        assert_eq!(reading.await.unwrap()[&partitions[0]].offset(), 7);
    })
    .await;
}

#[tokio::test]
async fn one_refused_partition_fails_the_commit() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        rig.faults.on(Api::TxnOffsetCommit).partition(&rig.topic, 1).inject(Fault::error(22));
        let transaction = rig.begin_with(&mut producer, "half").await;
        _ = transaction.send_offsets(rig.offsets(1).with(rig.partition(1), Position::new(1))).await;
        assert_eq!(aborted(transaction.commit().await).code().unwrap().number(), 22);
        rig.assert_goes_on(&mut producer, &[]).await;
        assert_eq!(rig.offset().await, None);
    })
    .await;
}

#[tokio::test]
async fn a_partition_that_alone_meets_passing_trouble_is_sent_again() {
    on_each_version(async |rig| {
        for code in [16, 3] {
            let rig = rig.afresh().await;
            let (mut producer, partitions) = (rig.producer().await, [rig.partition(0), rig.partition(1)]);
            let fault = Fault::error(code).only_partition(&rig.topic, 1);
            let refusal = rig.faults.on(Api::TxnOffsetCommit).once().inject(fault);
            let transaction = producer.begin().await.unwrap();
            transaction.send_offsets(rig.offsets(1).with(rig.partition(1), Position::new(2))).await.unwrap();
            transaction.commit().await.unwrap();
            assert_eq!(refusal.settled().await.error_code(), Some(code));
            let positions = rig.direct.committed_positions(&rig.group, &partitions).await.unwrap();
            assert_eq!(partitions.map(|it| positions[&it].offset()), [1, 2]);
        }
    })
    .await;
}

/// Holds each request that adds offsets while `move_coordinators` takes both roles to other brokers.
pub(crate) async fn add_offsets_during_a_move(rig: &Rig, move_coordinators: impl AsyncFn(&Rig)) {
    let apis = [Api::TxnOffsetCommit, Api::AddOffsetsToTxn];
    for &api in &apis[..if rig.is_version_1() { 2 } else { 1 }] {
        println!("version {}: {api:?}", rig.transaction_version);
        let rig = rig.afresh().await;
        let mut producer = rig.producer().await;
        let held = rig.faults.on(api).once().inject(Fault::hold_request());
        let transaction = rig.begin_with(&mut producer, "moved").await;
        let (sent, ()) = tokio::join!(transaction.send_offsets(rig.offsets(7)), async {
            held.hit().await;
            move_coordinators(&rig).await;
            held.release();
        });
        sent.unwrap();
        let (refused, accepted) = (held.settled().await, rig.exchanges(api).pop().unwrap());
        assert!(matches!(refused.error_code(), Some(14..=16)), "{refused}");
        assert_ne!(refused.request().broker(), accepted.request().broker());
        transaction.commit().await.unwrap();
        assert_eq!(rig.visible().await, ["moved"]);
        assert_eq!(rig.offset().await, Some(7));
    }
}

#[tokio::test]
async fn offsets_follow_a_coordinator_that_moves_while_they_are_added() {
    let move_coordinators = async |rig: &Rig| {
        let (cluster, next) = (rig.cluster().unwrap(), |broker| (broker + 1) % 3);
        let (of_id, of_group) =
            (cluster.transaction_coordinator(&rig.id), cluster.group_coordinator(&rig.group));
        cluster.move_transaction_coordinator(&rig.id, next(of_id.unwrap())).unwrap();
        cluster.move_group_coordinator(&rig.group, next(of_group.unwrap())).unwrap();
    };
    for version in [1, 2] {
        let rig = Rig::on(Bed::in_process(version).await).await;
        soon(add_offsets_during_a_move(&rig, move_coordinators)).await;
    }
}

#[tokio::test]
async fn invalid_offsets_fail_the_commit() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        for offsets in [
            rig.offsets(-1),
            rig.offsets(1).with(rig.partition(-1), Position::new(1)),
            GroupOffsets::without_member("").with(rig.partition(0), Position::new(1)),
        ] {
            let transaction = rig.begin_with(&mut producer, "half").await;
            assert_eq!(transaction.send_offsets(offsets).await.unwrap_err().kind(), ErrorKind::Config);
            assert_eq!(aborted(transaction.commit().await).kind(), ErrorKind::Config);
        }
        rig.assert_goes_on(&mut producer, &[]).await;
    })
    .await;
}

#[tokio::test]
async fn offsets_that_are_never_accepted_time_out() {
    on_each_version(async |rig| {
        let mut producer = rig.producer_with(ProducerConfig::new().delivery_timeout(BRIEF)).await;
        rig.faults.on(Api::TxnOffsetCommit).inject(Fault::error(14));
        let transaction = producer.begin().await.unwrap();
        assert_eq!(transaction.send_offsets(rig.offsets(1)).await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(aborted(transaction.commit().await).kind(), ErrorKind::TimedOut);
        rig.assert_goes_on(&mut producer, &[]).await;
    })
    .await;
}
