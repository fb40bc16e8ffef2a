//! A producer that has lost its transaction to a successor or to the timeout.

use kafka_txn::testing::{Api, Fault};

use super::super::producer::{Producer, Settings};
use super::super::stage::{Stage, during, is_stable, struck};
use super::checks;
use super::transactions::{carry_on, warm};
use crate::check::{Checked, Finding};

checks! {
    "fencing.takeover", 98,
    "A successor starts without an error, and nothing of a crashed producer's open transaction is committed.",
    takeover();

    "fencing.zombie-commit", 98,
    "A producer that was fenced with a transaction open does not report it as committed.",
    zombie_commit();

    "fencing.zombie-stays-fenced", 360,
    "A fenced producer that is asked to go on commits nothing, and leaves its successor's transaction alone.",
    zombie_stays_fenced();

    "fencing.after-landed-commit", 98,
    "A commit that landed is not reported as aborted when its retry finds the producer fenced.",
    after_landed_commit();

    "fencing.commit-after-timeout", 98,
    "A transaction that the broker has timed out is not reported as committed.",
    timed_out(0);

    "fencing.write-after-timeout", 588,
    "Records sent after the broker has timed their transaction out are not committed without the earlier ones.",
    timed_out(2);
}

async fn takeover(stage: &Stage<'_>) -> Checked {
    let settings = Settings::transactional(stage);
    let (mut first, topic) = warm(stage, &settings).await?;
    first.begin_and_write(&topic).await?.or_inconclusive()?;
    first.crash();
    Producer::open(stage, &settings).await?.transact(&topic).await?.or_fail()
}

async fn zombie_commit(stage: &Stage<'_>) -> Checked {
    let settings = Settings::transactional(stage);
    let (mut zombie, topic) = warm(stage, &settings).await?;
    zombie.begin_and_write(&topic).await?.or_inconclusive()?;
    Producer::open(stage, &settings.calm()).await?.transact(&topic).await?.or_fail()?;
    match zombie.commit().await?.is_success() {
        true => Err(Finding::failed("a producer reported a commit after its successor had committed")),
        false => Ok(()),
    }
}

async fn zombie_stays_fenced(stage: &Stage<'_>) -> Checked {
    let settings = Settings::transactional(stage);
    let (mut zombie, topic) = warm(stage, &settings).await?;
    zombie.begin_and_write(&topic).await?.or_inconclusive()?;
    let mut successor = Producer::open(stage, &settings.calm()).await?;
    successor.begin_and_write(&topic).await?.or_fail()?;

    zombie.write(&topic, 1).await?.either_way();
    zombie.abort().await?.either_way();
    for _ in 0..2 {
        if zombie.transact(&topic).await?.is_success() {
            return Err(Finding::failed("a fenced producer took its transactional id back and committed"));
        }
    }
    match successor.commit().await?.0 {
        Some(why) => {
            Err(Finding::failed(format_args!("the fenced producer cost its successor a transaction: {why}")))
        }
        None => Ok(()),
    }
}

async fn after_landed_commit(stage: &Stage<'_>) -> Checked {
    let settings = Settings::transactional(stage);
    let (mut first, topic) = warm(stage, &settings).await?;
    first.begin_and_write(&topic).await?.or_inconclusive()?;
    let landed = stage.faults().on(Api::EndTxn).once().inject(Fault::drop_reply());
    let retries = stage.faults().on(Api::EndTxn).inject(Fault::hold_request());
    let replace = async {
        let coordinator = landed.settled().await.request().broker().clone();
        Producer::open(stage, &settings.clone().calm()).await?.transact(&topic).await?.or_fail()?;
        retries.remove();
        stage.faults().cut(&coordinator);
        Ok(())
    };
    during(first.commit(), replace).await?.either_way();
    struck(&landed)
}

async fn timed_out(stage: &Stage<'_>, later_records: usize) -> Checked {
    let settings = Settings { transaction_timeout_ms: 4000, ..Settings::transactional(stage).hasty() };
    let topic = stage.topic(2).await?;
    let mut producer = Producer::open(stage, &settings).await?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    if !stage.bounds_reach(&topic, is_stable).await? {
        return Err(Finding::inconclusive("the broker did not time the transaction out"));
    }
    stage.note("the broker has timed the transaction out");
    producer.send_all(&topic, later_records).await?;
    producer.commit().await?.either_way();
    carry_on(producer, &topic).await
}
