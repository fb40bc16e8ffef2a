//! Reading as a group and writing in transactions: each input has exactly one output.

use std::cell::Cell;
use std::time::Duration;

use futures::future::{try_join, try_join3};
use kafka_txn::ErrorCode;
use kafka_txn::testing::{Api, Fault};
use tokio::time::sleep;

use super::super::copier::Copier;
use super::super::job::GroupProtocol::{self, Classic, Consumer};
use super::super::job::Job;
use super::super::seed::Draft;
use super::super::stage::Side::{Calm, Troubled};
use super::super::stage::{Stage, is_stable, struck};
use super::{checks, refusal};
use crate::check::Checked;

/// How long a member is given to do what it should not.
const VIGIL: Duration = Duration::from_secs(2);
/// How long an evicted member is given to notice. One that acts only within `poll` never does.
const TIME_TO_NOTICE: Duration = Duration::from_secs(5);

checks! {
    "group.copies-once", 447,
    "Each committed input has one output, and the group's offsets are committed with it.",
    copies_once(Classic);

    "group.copies-once-kip-848", 848,
    "Each committed input has one output in a KIP-848 group.",
    copies_once(Consumer);

    "group.abort-rewinds", 447,
    "The input of an aborted transaction is read again, with and without a committed offset.",
    abort_rewinds();

    "group.close-commits-nothing", 447,
    "A member that closes with a transaction open leaves that input to its successor.",
    replaced(false);

    "group.crash-in-transaction", 447,
    "After a crash with a transaction open, the successor goes on from the last commit.",
    replaced(true);

    "group.refused-offsets", 447,
    "If the group refuses the offsets, the output is not committed.",
    copies_despite(Api::TxnOffsetCommit, refusal(ErrorCode::ILLEGAL_GENERATION));

    "group.offsets-coordinator-moved", 447,
    "Offsets that first get NOT_COORDINATOR are committed with their output.",
    copies_despite(Api::TxnOffsetCommit, refusal(ErrorCode::NOT_COORDINATOR));

    "group.lost-offsets-request", 447,
    "Offsets whose request is lost are committed with their output.",
    copies_despite(Api::TxnOffsetCommit, Fault::drop_request_and_cut());

    "group.lost-commit-reply", 447,
    "Input whose commit landed without a reply is not processed again.",
    copies_despite(Api::EndTxn, Fault::drop_reply_and_cut());

    "group.refused-output", 447,
    "Input whose output is refused once is processed again, and not passed over.",
    copies_despite(Api::Produce, refusal(ErrorCode::INVALID_RECORD));

    "group.failed-offset-lookup", 447,
    "UNSTABLE_OFFSET_COMMIT is not taken to mean that the group has no offset.",
    failed_offset_lookup();

    "group.waits-for-pending-offsets", 447,
    "A partition's new owner waits for the offsets that its old owner has pending in a transaction.",
    waits_for_pending_offsets();

    "group.rebalance", 447,
    "Each input has one output when a second member joins during a transaction.",
    rebalance(Classic);

    "group.rebalance-kip-848", 848,
    "Each input has one output when a second member joins a KIP-848 group during a transaction.",
    rebalance(Consumer);

    "group.evicted-member", 447,
    "A member that was cut off, and replaced, does not commit its open transaction.",
    evicted(Classic, Duration::ZERO);

    "group.evicted-member-returns", 447,
    "A member that has had time to learn of its eviction does not commit the work it did before.",
    evicted(Classic, TIME_TO_NOTICE);

    "group.evicted-member-returns-kip-848", 848,
    "A member that has had time to learn of its eviction from a KIP-848 group does not commit its old work.",
    evicted(Consumer, TIME_TO_NOTICE);
}

async fn copies_once(stage: &Stage<'_>, protocol: GroupProtocol) -> Checked {
    let job = Job::new(stage, protocol).await?;
    let aborted = Draft::new(stage).await?;
    aborted.write(&job.input, 2).await?;
    aborted.end(false).await?;
    // Its markers must not land behind the last input, where the offsets could end on either side of them.
    stage.bounds_reach(&job.input, is_stable).await?;
    job.feed(10).await?;
    let mut copier = Copier::open(&job, Troubled).await?;
    copier.catch_up().await?;
    copier.finish().await
}

async fn abort_rewinds(stage: &Stage<'_>) -> Checked {
    let job = Job::new(stage, Classic).await?;
    let mut copier = Copier::open(&job, Troubled).await?;
    for _ in 0..2 {
        copier.take().await?;
        copier.abort().await?;
        job.feed(1).await?;
        copier.catch_up().await?;
        job.feed(2).await?;
    }
    copier.finish().await
}

/// A member that has committed some input, and has more of it in an open transaction.
async fn at_work<'a>(job: &'a Job<'a>) -> Checked<Copier<'a>> {
    let mut copier = Copier::open(job, Troubled).await?;
    copier.catch_up().await?;
    job.feed(2).await?;
    copier.take().await?;
    Ok(copier)
}

async fn replaced(stage: &Stage<'_>, crash: bool) -> Checked {
    let job = Job::new(stage, Classic).await?;
    let Copier { mut producer, settings, .. } = at_work(&job).await?;
    if !crash {
        producer.close().await?.either_way();
    }
    producer.crash();
    Copier::open_with(&job, settings).await?.finish().await
}

/// A successor reads from the group's offsets, and so shows whether they match the output.
async fn succeed(job: &Job<'_>, mut copier: Copier<'_>) -> Checked {
    copier.producer.close().await?.either_way();
    Copier::open_with(job, copier.settings).await?.finish().await
}

async fn copies_despite(stage: &Stage<'_>, api: Api, fault: Fault) -> Checked {
    let job = Job::new(stage, Classic).await?;
    let mut copier = Copier::open(&job, Troubled).await?;
    copier.catch_up().await?;
    let rule = stage.faults().on(api).once().inject(fault);
    // The offsets of a second transaction would cover up for those of the first.
    job.feed_one().await?;
    while rule.hits() == 0 && !job.is_caught_up() {
        copier.step().await?;
    }
    // A member that has passed the record over would otherwise wait for input forever.
    if !job.is_caught_up() {
        job.feed_one().await?;
        copier.catch_up().await?;
    }
    succeed(&job, copier).await?;
    struck(&rule)
}

async fn failed_offset_lookup(stage: &Stage<'_>) -> Checked {
    let job = Job::new(stage, Classic).await?;
    let mut copier = Copier::open(&job, Troubled).await?;
    copier.catch_up().await?;
    let unstable =
        stage.faults().on(Api::OffsetFetch).times(3).inject(refusal(ErrorCode::UNSTABLE_OFFSET_COMMIT));
    succeed(&job, copier).await?;
    struck(&unstable)
}

async fn waits_for_pending_offsets(stage: &Stage<'_>) -> Checked {
    let job = Job::new(stage, Classic).await?;
    let mut first = at_work(&job).await?;
    let pending = stage.faults().on(Api::EndTxn).commits().inject(Fault::hold_request());
    tokio::select! {
        ended = first.producer.commit() => return ended?.or_inconclusive().and(struck(&pending)),
        _ = pending.hit() => drop(first),
    }
    let lookups = stage.network(Calm).on(Api::OffsetFetch).watch();
    let mut second = Copier::open(&job, Calm).await?;
    // Beside the copying, since a client may wait for the offsets inside `poll`.
    let release = async {
        lookups.settled().await;
        sleep(VIGIL).await;
        stage.note("the commit that was held reaches the coordinator");
        pending.release();
        pending.settled().await;
        job.end_input().await
    };
    try_join(second.copy_until(|| job.is_done()), release).await?;
    second.finish().await
}

async fn rebalance(stage: &Stage<'_>, protocol: GroupProtocol) -> Checked {
    let job = Job::new(stage, protocol).await?;
    let mut first = at_work(&job).await?;
    let api = if protocol == Classic { Api::JoinGroup } else { Api::ConsumerGroupHeartbeat };
    let joins = stage.network(Calm).on(api).watch();
    let mut second = Copier::open(&job, Calm).await?;
    let has_shared = Cell::new(false);
    let old = async {
        joins.hit().await;
        // Long enough for a heartbeat to bring the news.
        sleep(VIGIL).await;
        first.commit().await?;
        first.copy_until(|| job.is_done()).await
    };
    let new = async {
        while !second.step().await? {}
        has_shared.set(true);
        second.copy_until(|| job.is_done()).await
    };
    let feed = async {
        while !has_shared.get() {
            job.feed(1).await?;
            sleep(Duration::from_millis(500)).await;
        }
        job.end_input().await
    };
    try_join3(old, new, feed).await?;
    first.producer.close().await?.either_way();
    second.producer.close().await?.either_way();
    job.judge().await
}

async fn evicted(stage: &Stage<'_>, protocol: GroupProtocol, time_to_notice: Duration) -> Checked {
    let job = Job::new(stage, protocol).await?;
    let mut zombie = at_work(&job).await?;
    stage.note("the first member is cut off");
    stage.faults().blackhole_all();
    let mut successor = Copier::open(&job, Calm).await?;
    job.feed(1).await?;
    successor.catch_up().await?;
    // With the group empty, the old member can get all of its partitions back.
    successor.producer.close().await?.either_way();
    stage.note("the first member can reach the cluster again");
    stage.faults().heal_all();
    sleep(time_to_notice).await;
    zombie.commit().await?;
    zombie.finish().await
}
