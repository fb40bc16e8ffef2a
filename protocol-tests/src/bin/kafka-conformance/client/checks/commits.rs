//! What a client reports when the request that ends a transaction goes wrong.

use kafka_txn::ErrorCode;
use kafka_txn::testing::{Api, Fault};

use super::super::producer::{Producer, Settings};
use super::super::stage::{Stage, during, struck};
use super::transactions::{carry_on, warm};
use super::{applied_but, checks, outlast, refusal};
use crate::check::Checked;

checks! {
    "commit.lost-request", 98,
    "A commit whose request is lost is reported as committed only once it is.",
    commits_despite(Fault::drop_request_and_cut());

    "commit.lost-reply", 98,
    "A commit whose reply is lost is not reported as aborted.",
    commits_despite(Fault::drop_reply_and_cut());

    "commit.coordinator-moved", 98,
    "A commit that gets NOT_COORDINATOR is reported as committed only once it is.",
    commits_despite(refusal(ErrorCode::NOT_COORDINATOR));

    "commit.coordinator-busy", 98,
    "A commit that gets CONCURRENT_TRANSACTIONS is reported as committed only once it is.",
    commits_despite(refusal(ErrorCode::CONCURRENT_TRANSACTIONS));

    "commit.unavailable-after-landing", 98,
    "A commit that lands but gets COORDINATOR_NOT_AVAILABLE is not reported as aborted.",
    commits_despite(applied_but(ErrorCode::COORDINATOR_NOT_AVAILABLE));

    "commit.server-error", 98,
    "A commit that gets UNKNOWN_SERVER_ERROR and did not land is not reported as committed.",
    tells_the_truth(refusal(ErrorCode::UNKNOWN_SERVER_ERROR));

    "commit.server-error-after-landing", 98,
    "A commit that lands but gets UNKNOWN_SERVER_ERROR is not reported as aborted.",
    tells_the_truth(applied_but(ErrorCode::UNKNOWN_SERVER_ERROR));

    "commit.long-silence", 98,
    "A commit that lands, and is not answered until the client's timeouts are past, is not reported as aborted.",
    long_silence(Fault::drop_reply());

    "commit.long-blockade", 98,
    "A commit that does not get through until the client's timeouts are past is reported truly.",
    long_silence(Fault::drop_request());

    "commit.lost-abort", 98,
    "The records of a transaction whose abort request is lost are not committed with the next one.",
    lost_abort();

    "commit.late-commit", 890,
    "A commit request that arrives after its own retry does not commit the next transaction.",
    late_ending(true);

    "commit.late-abort", 890,
    "An abort request that arrives after its own retry does not tear the next transaction.",
    late_ending(false);
}

async fn commits_despite(stage: &Stage<'_>, fault: Fault) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage)).await?;
    let rule = stage.faults().on(Api::EndTxn).once().inject(fault);
    producer.transact(&topic).await?.or_inconclusive()?;
    struck(&rule)?;
    // An abort would take the records of a commit that never happened with it.
    producer.begin_and_write(&topic).await?.either_way();
    producer.abort().await.map(|said| said.either_way())
}

async fn tells_the_truth(stage: &Stage<'_>, fault: Fault) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage)).await?;
    let rule = stage.faults().on(Api::EndTxn).once().inject(fault);
    producer.transact(&topic).await?.either_way();
    struck(&rule)
}

async fn long_silence(stage: &Stage<'_>, loss: Fault) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage).hasty()).await?;
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    let rule = stage.faults().on(Api::EndTxn).inject(loss);
    outlast(stage, producer.commit()).await?.either_way();
    struck(&rule)?;
    carry_on(producer, &topic).await
}

async fn lost_abort(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, &Settings::transactional(stage)).await?;
    let lost = stage.faults().on(Api::EndTxn).once().inject(Fault::drop_request_and_cut());
    producer.begin_and_write(&topic).await?.or_inconclusive()?;
    producer.abort().await?.or_inconclusive()?;
    struck(&lost)?;
    carry_on(producer, &topic).await
}

async fn late_ending(stage: &Stage<'_>, commit: bool) -> Checked {
    let topics = [stage.topic(1).await?, stage.topic(1).await?, stage.topic(1).await?];
    let mut producer = Producer::open(stage, &Settings::transactional(stage)).await?;
    let end = async |producer: &mut Producer<'_>, commit| match commit {
        true => producer.commit().await,
        false => producer.abort().await,
    };
    producer.begin_and_write(&topics[0]).await?.or_inconclusive()?;
    let late = stage.faults().on(Api::EndTxn).once().inject(Fault::hold_request());
    let hang_up = async {
        stage.faults().cut(late.hit().await.broker());
        Ok(())
    };
    during(end(&mut producer, commit), hang_up).await?.or_inconclusive()?;
    struck(&late)?;

    producer.begin_and_write(&topics[1]).await?.or_inconclusive()?;
    stage.note("the request that was held reaches the coordinator");
    late.release();
    late.settled().await;
    // If the late request has ended the transaction, a new partition begins another in its place.
    producer.write(&topics[2], 1).await?.either_way();
    end(&mut producer, !commit).await.map(|said| said.either_way())
}
