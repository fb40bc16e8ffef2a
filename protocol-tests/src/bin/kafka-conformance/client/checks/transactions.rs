//! A transaction is all or nothing, whatever happens to its records.

use std::time::Duration;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ErrorCode, TransactionState};

use super::super::producer::{Producer, Settings};
use super::super::stage::{Stage, Topic, during, hitch, is_stable, struck};
use super::{checks, outlast, refusal};
use crate::check::{Checked, Finding};

checks! {
    "transaction.commit-shows-all", 98,
    "A commit makes all records visible, across topics and partitions.",
    commit_shows_all();

    "transaction.abort-hides-all", 98,
    "An abort hides all records, and the next transaction does not bring them back.",
    abort_hides_all();

    "transaction.back-to-back", 98,
    "Transactions that follow each other at once all work, and each keeps its own outcome.",
    back_to_back();

    "transaction.empty", 98,
    "A transaction without records can be committed or aborted, and the producer goes on.",
    empty();

    "transaction.commit-waits-for-sends", 98,
    "A commit covers the records that are still queued or on their way.",
    ends_with_writes_in_flight(true);

    "transaction.abort-with-sends-in-flight", 98,
    "Records that are still on their way at an abort do not join the next transaction.",
    ends_with_writes_in_flight(false);

    "transaction.close-does-not-commit", 98,
    "Closing a producer does not commit its open transaction.",
    close_does_not_commit();

    "transaction.slow-start", 98,
    "Transactions work after a start in which the coordinator is missing, loading and silent in turn.",
    slow_start();

    "transaction.busy-coordinator", 890,
    "A partition that is first refused with CONCURRENT_TRANSACTIONS is still part of the transaction.",
    busy_coordinator();

    "transaction.lost-produce-reply", 98,
    "A batch whose reply is lost is committed once.",
    lost_produce_reply();

    "transaction.refused-record", 98,
    "If one record is refused, the others are not committed.",
    refused_record();

    "transaction.oversized-record", 98,
    "If one record is over the topic's size limit, the others are not committed.",
    oversized_record();

    "transaction.expired-record", 91,
    "If one record times out, the others are not committed.",
    expired_record();

    "transaction.outage", 98,
    "A transaction that loses the cluster right after it began is reported truly.",
    outage();

    "transaction.abort-after-failed-writes", 890,
    "An abort ends the transaction on the broker even if every write seemed to fail.",
    abort_after_failed_writes();

    "transaction.late-write", 890,
    "A write of an aborted transaction that arrives during the next one is not committed with it.",
    late_write();
}

/// A producer that has committed a transaction to a new topic of two partitions.
pub(super) async fn warm<'a>(stage: &'a Stage<'a>, settings: &Settings) -> Checked<(Producer<'a>, Topic)> {
    let topic = stage.topic(2).await?;
    let mut producer = Producer::open(stage, settings).await?;
    producer.transact(&topic).await?.or_inconclusive()?;
    Ok((producer, topic))
}

/// The producer may have stopped. If it has not, one more transaction shows what the last one left behind.
pub(super) async fn carry_on(mut producer: Producer<'_>, topic: &Topic) -> Checked {
    producer.transact(topic).await.map(|said| said.either_way())
}

async fn commit_shows_all(stage: &Stage<'_>) -> Checked {
    let topics = [stage.topic(3).await?, stage.topic(2).await?];
    let mut producer = Producer::open(stage, &Settings::transactional(stage)).await?;
    producer.begin_and_write(&topics[0]).await?.or_fail()?;
    producer.write(&topics[1], 5).await?.or_fail()?;
    producer.commit().await?.or_fail()
}

async fn abort_hides_all(stage: &Stage<'_>) -> Checked {
    let topic = stage.topic(3).await?;
    let mut producer = Producer::open(stage, &Settings::transactional(stage)).await?;
    producer.begin_and_write(&topic).await?.or_fail()?;
    producer.abort().await?.or_fail()?;
    producer.transact(&topic).await?.or_fail()
}

async fn back_to_back(stage: &Stage<'_>) -> Checked {
    let topic = stage.topic(3).await?;
    let mut producer = Producer::open(stage, &Settings::transactional(stage)).await?;
    for round in 0..16 {
        producer.begin().await?.or_fail()?;
        producer.send(&topic, round % 3).await?;
        producer.send(&topic, round % 2).await?;
        producer.flush().await?.or_fail()?;
        if round % 4 == 2 { producer.abort().await? } else { producer.commit().await? }.or_fail()?;
    }
    Ok(())
}

async fn empty(stage: &Stage<'_>) -> Checked {
    let topic = stage.topic(1).await?;
    let mut producer = Producer::open(stage, &Settings::transactional(stage)).await?;
    for _ in 0..2 {
        producer.begin().await?.or_fail()?;
        producer.commit().await?.or_fail()?;
        producer.begin().await?.or_fail()?;
        producer.abort().await?.or_fail()?;
        producer.transact(&topic).await?.or_fail()?;
    }
    Ok(())
}

async fn ends_with_writes_in_flight(stage: &Stage<'_>, commit: bool) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage)).await?;
    let slow = stage.faults().on(Api::Produce).once().inject(Fault::delay_request(Duration::from_secs(1)));
    producer.begin().await?.or_inconclusive()?;
    producer.trickle(&topic, 1).await?;
    producer.send_all(&topic, 2).await?;
    if commit { producer.commit().await? } else { producer.abort().await? }.or_inconclusive()?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    struck(&slow)?;
    slow.settled().await;
    // The opposite outcome shows any record that slipped across.
    if commit { producer.abort().await? } else { producer.commit().await? }.or_inconclusive()
}

async fn close_does_not_commit(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage)).await?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    producer.close().await.map(|said| said.either_way())
}

async fn slow_start(stage: &Stage<'_>) -> Checked {
    let (topic, faults) = (stage.topic(2).await?, stage.faults());
    faults.on(Api::FindCoordinator).once().inject(refusal(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    faults.on(Api::InitProducerId).once().inject(refusal(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    let lost = faults.on(Api::InitProducerId).once().inject(Fault::drop_reply_and_cut());
    let mut producer = Producer::open_under_faults(stage, &Settings::transactional(stage)).await?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    producer.abort().await?.or_inconclusive()?;
    producer.transact(&topic).await?.or_inconclusive()?;
    struck(&lost)
}

async fn busy_coordinator(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage)).await?;
    let busy = stage.faults().on_any().times(3).choose(|request| {
        // From version 12, a Produce adds its partitions by itself.
        let adds = match request.api()? {
            Api::Produce => request.version() >= 12,
            api => api == Api::AddPartitionsToTxn,
        };
        adds.then(|| refusal(ErrorCode::CONCURRENT_TRANSACTIONS))
    });
    producer.transact(&topic).await?.or_inconclusive()?;
    struck(&busy)
}

async fn lost_produce_reply(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage)).await?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    let lost = stage.faults().on(Api::Produce).once().inject(Fault::drop_reply_and_cut());
    producer.write(&topic, 2).await?.or_inconclusive()?;
    producer.commit().await?.or_inconclusive()?;
    struck(&lost)
}

async fn refused_record(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage)).await?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    let refused = stage.faults().on(Api::Produce).once().inject(refusal(ErrorCode::INVALID_RECORD));
    producer.send(&topic, 1).await?;
    producer.commit().await?.either_way();
    struck(&refused)?;
    carry_on(producer, &topic).await
}

async fn oversized_record(stage: &Stage<'_>) -> Checked {
    let topic = stage.topic_with(2, &[("max.message.bytes", "2000")]).await?;
    let mut producer = Producer::open(stage, &Settings::transactional(stage)).await?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    producer.send_value(&topic, 1, &format!("{:.<2500}", stage.value())).await?;
    producer.commit().await?.either_way();
    carry_on(producer, &topic).await
}

async fn expired_record(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage).hasty()).await?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    let refused = stage.faults().on(Api::Produce).inject(refusal(ErrorCode::NOT_ENOUGH_REPLICAS));
    producer.send(&topic, 1).await?;
    outlast(stage, producer.commit()).await?.either_way();
    struck(&refused)?;
    carry_on(producer, &topic).await
}

async fn outage(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage).hasty()).await?;
    producer.begin().await?.or_inconclusive()?;
    stage.faults().refuse_all();
    let work = async {
        producer.send_all(&topic, 1).await?;
        producer.commit().await
    };
    outlast(stage, work).await?.either_way();
    carry_on(producer, &topic).await
}

async fn abort_after_failed_writes(stage: &Stage<'_>) -> Checked {
    let (topic, settings) = (stage.topic(1).await?, Settings::transactional(stage));
    let mut producer = Producer::open(stage, &settings).await?;
    stage.faults().on(Api::Produce).once().inject(Fault::drop_reply_and_cut());
    let denied = stage.faults().on(Api::Produce).inject(refusal(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    producer.begin_and_write(&topic).await?.either_way();
    struck(&denied)?;
    producer.abort().await?.or_inconclusive()?;
    let described =
        stage.direct().describe_transaction(settings.transactional_id.as_deref().unwrap_or_default());
    let ongoing = described.await.map_err(hitch)?.is_some_and(|it| it.state() == TransactionState::Ongoing);
    match !ongoing && stage.bounds_reach(&topic, is_stable).await? {
        true => Ok(()),
        false => Err(Finding::failed(
            "the abort succeeded, but the transaction is still open and holds readers back",
        )),
    }
}

async fn late_write(stage: &Stage<'_>) -> Checked {
    let (topic, faults) = (stage.topic(1).await?, stage.faults());
    let mut producer = Producer::open(stage, &Settings::transactional(stage)).await?;
    let late = faults.on(Api::Produce).once().inject(Fault::hold_request());
    let denied = faults.on(Api::Produce).inject(refusal(ErrorCode::INVALID_RECORD));
    producer.begin().await?.or_inconclusive()?;
    producer.send(&topic, 0).await?;
    faults.cut(late.hit().await.broker());
    producer.flush().await?.either_way();
    denied.remove();
    producer.abort().await?.or_inconclusive()?;

    // The late write goes first, once the next transaction has had the chance to add the partition.
    let next = faults.on(Api::Produce).once().inject(Fault::hold_request());
    producer.begin().await?.or_inconclusive()?;
    producer.send(&topic, 0).await?;
    let overtake = async {
        next.hit().await;
        late.release();
        late.settled().await;
        next.release();
        Ok(())
    };
    during(producer.flush(), overtake).await?.or_inconclusive()?;
    producer.commit().await?.or_inconclusive()
}
