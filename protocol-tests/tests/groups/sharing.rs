//! Members come and go, and the partitions follow.

use std::collections::BTreeSet;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{Assignor, ErrorKind, GroupEvent, GroupOffsets, Position, Start};
use protocol_tests::bed::eventually;

use crate::member::until;
use crate::rig::{Kind, PARTITIONS, Rig, SECOND};

under!(every_kind:
    members_share_the_partitions_and_read_each_record_once,
    fetched_records_of_revoked_partitions_are_discarded,
    a_partition_moves_only_once_its_guard_is_dropped,
    offsets_from_outside_kafka_come_before_any_record,
    without_a_start_a_partition_waits_to_be_sought,
    a_start_at_the_end_skips_what_was_there,
    busy_partitions_wait_and_keep_what_was_fetched,
    a_pause_ends_when_the_partition_leaves,
    confirming_waits_for_an_answer_to_a_new_question,
    rejoining_takes_a_new_id_and_starts_from_the_committed_offsets,
);
under!([eager]: the_group_takes_the_assignor_that_all_offer);

async fn members_share_the_partitions_and_read_each_record_once(rig: Rig) {
    rig.write(3).await;
    let (mut a, mut b) = rig.pair(rig.config(), rig.config()).await;
    assert_eq!(a.revoked.len(), if rig.kind == Kind::Eager { PARTITIONS } else { PARTITIONS / 2 });
    assert_eq!(a.consumer.assignment(), Vec::from_iter(a.owned.clone()));
    rig.write(3).await;
    rig.expect_each_once([&mut a, &mut b], &[]).await;

    let mut c = rig.member("c").await;
    rig.write(3).await;
    until([&mut a, &mut b, &mut c], |all| {
        all.iter().all(|it| !it.owned.is_empty())
            && all.iter().map(|it| it.owned.len()).sum::<usize>() == PARTITIONS
    })
    .await;
    a.commit().await.unwrap();
    a.consumer.close().await.unwrap();
    rig.write(3).await;
    until([&mut b, &mut c], |[b, c]| b.owned.len() == 2 && c.owned.len() == 2).await;
    rig.expect_each_once([&mut b, &mut c], &a.values).await;
    assert_eq!([a.lost, b.lost, c.lost].concat(), []);
}

async fn fetched_records_of_revoked_partitions_are_discarded(rig: Rig) {
    rig.write(5).await;
    let mut a = rig.sole_member(rig.config()).await;
    let all = BTreeSet::from_iter(rig.partitions());
    eventually(async || all.iter().all(|it| a.consumer.lag(it) == Some(5)).then_some(())).await;
    let mut b = rig.member("b").await;
    let Ok(GroupEvent::Revoking(revocation)) = a.consumer.recv_except(&all).await else { panic!() };
    let revoked: Vec<_> = revocation.partitions().cloned().collect();
    revoked.iter().for_each(|partition| a.consumer.resume(partition).unwrap());

    // Any record of a revoked partition now fails the test.
    a.owned.retain(|partition| !revoked.contains(partition));
    a.until_it_has_read(5 * a.owned.len()).await;
    a.during(rig.on(rig.kind.heartbeat(), "a").watch().hit_times(2)).await;
    drop(revocation);
    until([&mut a, &mut b], |[_, b]| b.values.len() == 10).await;
    rig.expect_each_once([&mut a, &mut b], &[]).await;
}

async fn a_partition_moves_only_once_its_guard_is_dropped(rig: Rig) {
    let (mut a, mut b) = (rig.sole_member(rig.config()).await, rig.member("b").await);
    let revocation = a.revocation().await;
    b.during(rig.on(rig.kind.heartbeat(), "a").watch().hit_times(4)).await;
    assert_eq!((a.consumer.assignment().len(), b.owned.len()), (PARTITIONS, 0));
    a.release(revocation);
    until([&mut a, &mut b], |[a, b]| a.owned.len() == 2 && b.owned.len() == 2).await;
}

async fn offsets_from_outside_kafka_come_before_any_record(rig: Rig) {
    rig.write(5).await;
    let stored = GroupOffsets::without_member(&rig.group).with(rig.partition(0), Position::new(1));
    rig.bed.direct.commit_offsets(stored).await.unwrap();
    let mut consumer = rig.member("a").await.consumer;
    let mut read = Vec::new();
    while read.len() < 2 * PARTITIONS {
        match consumer.recv().await.unwrap() {
            GroupEvent::Assigned(partitions) => {
                for partition in partitions.keys() {
                    // The slowest store lets the consumer fetch from the group's offset first.
                    eventually(async || consumer.watermarks(partition)).await;
                    consumer.seek(partition, Start::Offset(3)).unwrap();
                }
            }
            GroupEvent::Records(batch) => read.extend(batch.iter().map(|record| record.offset())),
            other => panic!("{other:?}"),
        }
    }
    read.sort();
    assert_eq!(read, [3, 3, 3, 3, 4, 4, 4, 4]);
}

async fn without_a_start_a_partition_waits_to_be_sought(rig: Rig) {
    rig.write(2).await;
    let offsets = (1..4).fold(GroupOffsets::without_member(&rig.group), |offsets, number| {
        offsets.with(rig.partition(number), Position::new(2))
    });
    rig.bed.direct.commit_offsets(offsets).await.unwrap();
    let mut a = rig.sole_member(rig.config().start(None)).await;
    for _ in 0..2 {
        let error = a.failure().await;
        assert_eq!(error.kind(), ErrorKind::OffsetOutOfRange);
        assert!(error.to_string().contains(&format!("no offset for {}", rig.partition(0))), "{error}");
    }
    a.consumer.seek(&rig.partition(0), Start::Offset(1)).unwrap();
    a.until_it_has_read(1).await;
    assert_eq!(a.values, ["004"]);
}

async fn a_start_at_the_end_skips_what_was_there(rig: Rig) {
    rig.write(2).await;
    let mut a = rig.sole_member(rig.config().start(Start::End)).await;
    assert_eq!(a.consumer.position(&rig.partition(0)).await.unwrap().offset(), 2);
    rig.write_to(&[rig.partition(0)], 1).await;
    a.until_it_has_read(1).await;
    assert_eq!(a.values, ["008"]);
}

async fn busy_partitions_wait_and_keep_what_was_fetched(rig: Rig) {
    rig.write(2).await;
    let mut a = rig.sole_member(rig.config()).await;
    let busy = BTreeSet::from([rig.partition(0)]);
    while a.values.len() < 2 * (PARTITIONS - 1) {
        let event = a.consumer.recv_except(&busy).await.unwrap();
        assert!(
            matches!(&event, GroupEvent::Records(batch) if !busy.contains(batch.partition())),
            "{event:?}"
        );
        a.handle(event).await;
    }
    eventually(async || a.consumer.watermarks(&rig.partition(0))).await;
    rig.on(Api::Fetch, "a").inject(Fault::drop_request());
    rig.expect_each_once([&mut a], &[]).await;
}

async fn a_pause_ends_when_the_partition_leaves(rig: Rig) {
    let mut a = rig.sole_member(rig.config()).await;
    a.consumer.pause(&rig.partition(0)).unwrap();
    rig.write(1).await;
    a.until_it_has_read(PARTITIONS - 1).await;
    a.commit().await.unwrap();
    assert!(!a.values.contains(&"000".to_owned()));
    a.consumer.rejoin();
    rig.expect_each_once([&mut a], &[]).await;
}

async fn confirming_waits_for_an_answer_to_a_new_question(rig: Rig) {
    let client = rig.builder("a").operation_timeout(5 * SECOND);
    // Only a heartbeat that is sent out of turn can answer in time.
    let mut a = rig.member_of(client, &rig.topic, rig.config().heartbeat_interval(40 * SECOND)).await;
    a.consumer.confirm_membership().await.unwrap();
    assert!(a.consumer.membership().is_some());
    a.until_it_owns(PARTITIONS).await;
    a.consumer.confirm_membership().await.unwrap();

    rig.cut_off("a");
    let error = a.consumer.confirm_membership().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().contains(&rig.group), "{error}");
}

async fn rejoining_takes_a_new_id_and_starts_from_the_committed_offsets(rig: Rig) {
    rig.write(1).await;
    let mut a = rig.sole_member(rig.config()).await;
    a.until_it_has_read(PARTITIONS).await;
    a.commit().await.unwrap();
    rig.write(1).await;
    a.until_it_has_read(2 * PARTITIONS).await;
    let (id, offsets) = (a.id(), a.consumer.offsets());

    a.consumer.rejoin();
    assert_eq!(a.consumer.membership(), None);
    a.values.truncate(PARTITIONS);
    rig.expect_each_once([&mut a], &[]).await;
    assert_eq!(a.lost, rig.partitions());
    assert_ne!(a.id(), id);
    assert_eq!(a.consumer.commit(offsets).await.unwrap_err().kind(), ErrorKind::Rebalanced);
    assert_eq!(rig.committed().await, [1; PARTITIONS]);
}

async fn the_group_takes_the_assignor_that_all_offer(rig: Rig) {
    let (a, _b) = rig.pair(rig.config(), rig.config().assignors([Assignor::RoundRobin])).await;
    let numbers: Vec<_> = a.owned.iter().map(|partition| partition.partition()).collect();
    assert!(numbers == [0, 2] || numbers == [1, 3], "{numbers:?}");
}
