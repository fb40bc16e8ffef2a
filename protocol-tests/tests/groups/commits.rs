//! Offsets outside transactions.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::join_all;
use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ErrorCode, ErrorKind, GroupConfig, GroupEvent, GroupOffsets, Position};

use crate::member::until;
use crate::rig::{PARTITIONS, Rig, SECOND};

under!(every_kind:
    an_offset_comes_back_with_its_metadata,
    a_client_commits_only_while_the_group_is_empty,
    commits_apply_in_order_even_if_one_is_retried,
    a_refused_commit_names_its_cause_and_costs_no_partition,
    a_commit_that_is_queued_holds_its_partitions_back,
    commits_during_rebalances_leave_the_assignment_alone,
    a_held_commit_cannot_move_monotonic_offsets_back,
    a_static_members_held_commit_cannot_either,
);
under!([cooperative, kip_848]: a_stream_of_commits_does_not_hold_other_partitions_back);
under!([eager]: without_monotonic_commits_a_held_one_moves_the_offsets_back);

fn at(rig: &Rig, offset: i64) -> GroupOffsets {
    GroupOffsets::without_member(&rig.group).with(rig.partition(0), Position::new(offset))
}

async fn an_offset_comes_back_with_its_metadata(rig: Rig) {
    rig.write(3).await;
    let (a, first) = (rig.sole_member(rig.config()).await, rig.partition(0));
    let offsets = a.consumer.offsets_at([]).with_metadata(first.clone(), Position::new(2), "née");
    a.consumer.commit(offsets).await.unwrap();
    a.consumer.close().await.unwrap();

    let stored = rig.bed.direct.committed_offsets(&rig.group, &rig.partitions()).await.unwrap();
    assert_eq!((stored.len(), stored[&first].position().offset(), stored[&first].metadata()), (1, 2, "née"));
    let lags = rig.bed.direct.group_lag(&rig.group, &rig.partitions()).await.unwrap();
    assert_eq!(Vec::from_iter(lags.into_values()), [1, 3, 3, 3]);

    let mut b = rig.member("b").await;
    let GroupEvent::Assigned(assigned) = b.consumer.recv().await.unwrap() else { panic!() };
    assert_eq!((assigned[&first].as_ref(), &assigned[&rig.partition(1)]), (Some(&stored[&first]), &None));
    assert_eq!(b.consumer.position(&first).await.unwrap().offset(), 2);
}

async fn a_client_commits_only_while_the_group_is_empty(rig: Rig) {
    let client = rig.bed.client().await;
    rig.bed.faults.on(Api::OffsetCommit).once().inject(Fault::error(16));
    client.commit_offsets(at(&rig, 0)).await.unwrap();
    let a = rig.sole_member(rig.config()).await;
    let error = client.commit_offsets(at(&rig, 7)).await.unwrap_err();
    assert!(error.to_string().contains("the group has members"), "{error}");
    assert_eq!(client.commit_offsets(a.consumer.offsets()).await.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(rig.committed().await, [0, -1, -1, -1]);
    a.consumer.close().await.unwrap();
    client.commit_offsets(at(&rig, 8)).await.unwrap();
    assert_eq!(rig.committed().await, [8, -1, -1, -1]);
}

async fn commits_apply_in_order_even_if_one_is_retried(rig: Rig) {
    let a = rig.sole_member(rig.config()).await;
    for fault in [Fault::error(14), Fault::error(22), Fault::drop_reply_and_cut(), Fault::error(113)] {
        rig.on(Api::OffsetCommit, "a").once().inject(fault);
    }
    drop(a.consumer.commit(at(&rig, 1)));
    let commits: Vec<_> = (2..=5).map(|offset| a.consumer.commit(at(&rig, offset))).collect();
    join_all(commits.into_iter().rev()).await.into_iter().for_each(Result::unwrap);
    assert_eq!(rig.committed().await[0], 5);
}

async fn a_refused_commit_names_its_cause_and_costs_no_partition(rig: Rig) {
    let mut a = rig.member_of(rig.builder("a").operation_timeout(3 * SECOND), &rig.topic, rig.config()).await;
    a.until_it_owns(PARTITIONS).await;
    let refusal = async |offsets| a.consumer.commit(offsets).await.unwrap_err();
    let wordy = at(&rig, 0).with_metadata(rig.partition(0), Position::new(0), &"x".repeat(5000));
    assert_eq!(refusal(wordy).await.code(), Some(ErrorCode::OFFSET_METADATA_TOO_LARGE));
    assert_eq!(refusal(at(&rig, -1)).await.kind(), ErrorKind::Config);
    let foreign = GroupOffsets::without_member("other").with(rig.partition(0), Position::new(0));
    assert_eq!(refusal(foreign).await.kind(), ErrorKind::Config);
    let unowned = at(&rig, 0).with(rig.partition(9), Position::new(0));
    assert_eq!(refusal(unowned).await.kind(), ErrorKind::Rebalanced);

    let loading = rig.on(Api::OffsetCommit, "a").inject(Fault::error(14));
    let error = refusal(at(&rig, 0)).await;
    assert_eq!(
        (error.kind(), error.code()),
        (ErrorKind::TimedOut, Some(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS))
    );
    loading.remove();
    assert_eq!(rig.committed().await, [-1; PARTITIONS]);
    a.consumer.commit(at(&rig, 0)).await.unwrap();
}

async fn a_commit_that_is_queued_holds_its_partitions_back(rig: Rig) {
    rig.write(2).await;
    let mut a = rig.sole_member(rig.config()).await;
    a.until_it_has_read(2 * PARTITIONS).await;
    let mut b = rig.member("b").await;
    let revocation = a.revocation().await;
    let loading = rig.on(Api::OffsetCommit, "a").inject(Fault::error(14));
    let commit = a.consumer.commit(a.consumer.offsets());
    a.release(revocation);
    b.during(loading.hit_times(6)).await;
    assert_eq!(b.owned.len(), 0);

    loading.remove();
    commit.await.unwrap();
    rig.write(1).await;
    rig.expect_each_once([&mut a, &mut b], &[]).await;
}

async fn a_stream_of_commits_does_not_hold_other_partitions_back(rig: Rig) {
    let (mut a, mut b) = (rig.sole_member(rig.config()).await, rig.member("b").await);
    let revocation = a.revocation().await;
    a.release(revocation);
    let kept = [(a.owned.first().unwrap().clone(), Position::new(0))];
    let commit = || a.consumer.commit(a.consumer.offsets_at(kept.clone()));
    rig.on(Api::OffsetCommit, "a").inject(Fault::delay_reply(Duration::from_millis(20)));
    let mut queued = VecDeque::from_iter((0..5).map(|_| commit()));
    while b.owned.is_empty() {
        queued.push_back(commit());
        b.during(queued.pop_front().unwrap()).await.unwrap();
    }
}

async fn commits_during_rebalances_leave_the_assignment_alone(rig: Rig) {
    let mut a = rig.sole_member(rig.config()).await;
    rig.on(Api::SyncGroup, "a").inject(Fault::delay_request(Duration::from_millis(100)));
    rig.on(rig.kind.join(), "a").inject(Fault::delay_reply(Duration::from_millis(50)));
    let mut commits = Vec::new();
    for _ in 0..2 {
        let mut b = rig.member("b").await;
        until([&mut a, &mut b], |[a, b]| {
            commits.push(a.consumer.commit(a.consumer.offsets()));
            a.owned.len() == 2 && b.owned.len() == 2
        })
        .await;
        b.consumer.close().await.unwrap();
        until([&mut a], |[a]| {
            commits.push(a.consumer.commit(a.consumer.offsets()));
            a.owned.len() == PARTITIONS
        })
        .await;
    }
    join_all(commits).await.into_iter().for_each(Result::unwrap);
    assert_eq!(a.lost, []);
}

/// Commits 1 and then 2, and only then lets the first copy of the 1 arrive. Returns the offset that stays.
async fn release_a_held_commit_late(rig: &Rig, config: GroupConfig) -> i64 {
    rig.write(2).await;
    let mut a = rig.member_of(rig.builder("a").request_timeout(2 * SECOND), &rig.topic, config).await;
    a.until_it_owns(PARTITIONS).await;
    let held = rig.on(Api::OffsetCommit, "a").once().inject(Fault::hold_request());
    a.consumer.commit(at(rig, 1)).await.unwrap();
    if let Err(error) = a.consumer.commit(at(rig, 2)).await {
        assert_eq!(error.kind(), ErrorKind::Rebalanced);
        a.until(|a| !a.lost.is_empty() && a.owned.len() == PARTITIONS).await;
        a.consumer.commit(at(rig, 2)).await.unwrap();
    }
    held.release();
    assert!(held.settled().await.error_code().is_some());
    rig.committed().await[0]
}

async fn a_held_commit_cannot_move_monotonic_offsets_back(rig: Rig) {
    assert_eq!(release_a_held_commit_late(&rig, rig.config().monotonic_commits(true)).await, 2);
}

async fn a_static_members_held_commit_cannot_either(rig: Rig) {
    assert_eq!(
        release_a_held_commit_late(&rig, rig.config().monotonic_commits(true).instance_id("a")).await,
        2
    );
}

async fn without_monotonic_commits_a_held_one_moves_the_offsets_back(rig: Rig) {
    assert_eq!(release_a_held_commit_late(&rig, rig.config()).await, 1);
}
