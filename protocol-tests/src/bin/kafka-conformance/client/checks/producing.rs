//! The idempotent producer.

use std::collections::BTreeSet;

use kafka_txn::ErrorCode;
use kafka_txn::testing::faults::Request;
use kafka_txn::testing::{Api, Fault};

use super::super::producer::{LONG_OUTAGE, Producer, Settings};
use super::super::seed::seed;
use super::super::stage::{Stage, Topic, during, struck};
use super::{applied_but, checks, outlast, refusal};
use crate::check::Checked;

checks! {
    "producer.stores-in-order", 98,
    "Each record is stored once, in the order of the sends, at the offset that is reported.",
    stores_in_order();

    "producer.lost-request", 98,
    "A batch whose request is lost with the connection is stored once.",
    retries(Fault::drop_request_and_cut());

    "producer.lost-reply", 98,
    "A batch whose reply is lost with the connection is stored once.",
    retries(Fault::drop_reply_and_cut());

    "producer.half-a-reply", 98,
    "A batch whose reply breaks off is stored once.",
    retries(Fault::cut_reply_after(20));

    "producer.silent-broker", 91,
    "A batch that is stored without any sign is stored once, when its request times out.",
    silent_broker();

    "producer.not-leader", 98,
    "A batch that gets NOT_LEADER_OR_FOLLOWER is stored once.",
    retries(refusal(ErrorCode::NOT_LEADER_OR_FOLLOWER));

    "producer.not-enough-replicas", 98,
    "A batch that gets NOT_ENOUGH_REPLICAS is stored once.",
    retries(refusal(ErrorCode::NOT_ENOUGH_REPLICAS));

    "producer.timed-out-after-append", 98,
    "A batch that is stored but gets REQUEST_TIMED_OUT is stored once.",
    retries(applied_but(ErrorCode::REQUEST_TIMED_OUT));

    "producer.deposed-after-append", 98,
    "A batch that is stored but gets NOT_LEADER_OR_FOLLOWER is stored once.",
    retries(applied_but(ErrorCode::NOT_LEADER_OR_FOLLOWER));

    "producer.late-request", 98,
    "A request that arrives after its own retry, and after later batches, adds nothing to the log.",
    late_request();

    "producer.slow-start", 98,
    "A producer that is refused a producer id at first does not go on without one.",
    slow_start();

    "producer.retry-keeps-order", 98,
    "Batches in flight behind one that must be retried do not overtake it.",
    retry_keeps_order(1);

    "producer.first-retry-keeps-order", 360,
    "Nothing overtakes a producer's very first batch, although a broker without state accepts any sequence.",
    retry_keeps_order(0);

    "producer.many-lost-replies", 98,
    "When the replies to eight sends are lost, none is doubled, although a broker remembers only five batches.",
    many_lost_replies();

    "producer.broker-restart", 360,
    "Stored batches whose retries a restarted broker calls out of order are neither doubled nor reported as not written.",
    broker_restart();

    "producer.mixed-failures", 360,
    "A batch refused in one partition does not double a batch that is in doubt in another.",
    mixed_failures();

    "producer.refused-batch", 98,
    "A batch that is refused for good is not reported as written, and what follows it is reported truly.",
    survives(refusal(ErrorCode::INVALID_RECORD));

    "producer.forgotten-producer", 360,
    "After UNKNOWN_PRODUCER_ID, each record is stored at most once and reported truly.",
    survives(refusal(ErrorCode::UNKNOWN_PRODUCER_ID));

    "producer.server-error-after-append", 98,
    "A batch that is stored but gets UNKNOWN_SERVER_ERROR is not reported as not written, and swallows no later one.",
    survives(applied_but(ErrorCode::UNKNOWN_SERVER_ERROR));

    "producer.refusal-after-lost-reply", 98,
    "A stored batch whose reply is lost and whose retry is refused is not reported as not written.",
    refusal_after_lost_reply();

    "producer.refusal-behind-lost-reply", 360,
    "A batch whose reply is lost is not doubled when the batch behind it is refused for good.",
    refusal_behind_lost_reply();

    "producer.oversized-batch", 126,
    "When a batch is over the topic's size limit, its records are stored in order or reported as failed.",
    oversized_batch();

    "producer.expiry-after-append", 91,
    "A stored batch that times out is not reported as not written, and swallows no later one.",
    expiry_after_append();

    "producer.long-outage", 91,
    "Records sent during and after an outage longer than the delivery timeout are reported truly.",
    long_outage();
}

/// A producer that has had a record acknowledged in each partition of a new topic.
async fn warm<'a>(
    stage: &'a Stage<'a>,
    settings: Settings,
    partitions: i32,
) -> Checked<(Producer<'a>, Topic)> {
    let topic = stage.topic(partitions).await?;
    let mut producer = Producer::open(stage, &settings).await?;
    producer.write(&topic, 1).await?.or_inconclusive()?;
    Ok((producer, topic))
}

/// The producer may have stopped. If it has not, more records show what its sequences are worth.
async fn carry_on(mut producer: Producer<'_>, topic: &Topic) -> Checked {
    for count in [1, 3] {
        producer.write(topic, count).await?.either_way();
    }
    Ok(())
}

async fn stores_in_order(stage: &Stage<'_>) -> Checked {
    let topic = stage.topic(3).await?;
    seed(stage, &topic, 2).await?;
    let mut producer = Producer::open(stage, &Settings::idempotent()).await?;
    for count in [1, 30, 5] {
        producer.write(&topic, count).await?.or_fail()?;
    }
    Ok(())
}

async fn retries(stage: &Stage<'_>, fault: Fault) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent(), 1).await?;
    let rule = stage.faults().on(Api::Produce).once().inject(fault);
    producer.write(&topic, 3).await?.or_inconclusive()?;
    carry_on(producer, &topic).await?;
    struck(&rule)
}

async fn survives(stage: &Stage<'_>, fault: Fault) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent(), 1).await?;
    let rule = stage.faults().on(Api::Produce).once().inject(fault);
    producer.write(&topic, 1).await?.either_way();
    carry_on(producer, &topic).await?;
    struck(&rule)
}

async fn silent_broker(stage: &Stage<'_>) -> Checked {
    let settings = Settings { request_timeout_ms: 2000, ..Settings::idempotent() };
    let (mut producer, topic) = warm(stage, settings, 1).await?;
    let rule = stage.faults().on(Api::Produce).once().inject(Fault::drop_reply());
    producer.write(&topic, 3).await?.or_inconclusive()?;
    struck(&rule)
}

async fn late_request(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent(), 1).await?;
    let late = stage.faults().on(Api::Produce).once().inject(Fault::hold_request());
    let hang_up = async {
        stage.faults().cut(late.hit().await.broker());
        Ok(())
    };
    during(producer.write(&topic, 1), hang_up).await?.or_inconclusive()?;
    producer.write(&topic, 2).await?.or_inconclusive()?;
    struck(&late)?;
    late.release();
    late.settled().await;
    carry_on(producer, &topic).await
}

async fn slow_start(stage: &Stage<'_>) -> Checked {
    let (topic, faults) = (stage.topic(1).await?, stage.faults());
    let loading = refusal(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    faults.on(Api::InitProducerId).times(2).inject(loading);
    let lost = faults.on(Api::Produce).once().inject(Fault::drop_reply_and_cut());
    let mut producer = Producer::open_under_faults(stage, &Settings::idempotent()).await?;
    producer.write(&topic, 3).await?.or_inconclusive()?;
    struck(&lost)
}

async fn retry_keeps_order(stage: &Stage<'_>, acknowledged_before: usize) -> Checked {
    let topic = stage.topic(1).await?;
    let mut producer = Producer::open(stage, &Settings::idempotent()).await?;
    producer.write(&topic, acknowledged_before).await?.or_inconclusive()?;
    let slow_refusal = refusal(ErrorCode::NOT_ENOUGH_REPLICAS).and(Fault::hold_reply());
    let first = stage.faults().on(Api::Produce).once().inject(slow_refusal);
    producer.send(&topic, 0).await?;
    first.hit().await;
    producer.trickle(&topic, 3).await?;
    first.release();
    producer.flush().await?.either_way();
    Ok(())
}

/// Has `count` records sent one by one, with no reply to any, and then cuts the connection.
async fn lose_replies(
    stage: &Stage<'_>,
    producer: &mut Producer<'_>,
    topic: &Topic,
    count: usize,
) -> Checked {
    let lost = stage.faults().on(Api::Produce).once().inject(Fault::drop_reply());
    producer.send(topic, 0).await?;
    lost.settled().await;
    producer.trickle(topic, count - 1).await?;
    stage.note("the connections are cut");
    stage.faults().cut_all();
    Ok(())
}

async fn many_lost_replies(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent(), 1).await?;
    lose_replies(stage, &mut producer, &topic, 8).await?;
    producer.flush().await?.either_way();
    carry_on(producer, &topic).await
}

/// What a broker knows a batch by. A batch without a producer id is like no other.
fn stamp(request: &Request) -> Option<(i64, i16, i32)> {
    let batch = request.batches().first().filter(|batch| batch.producer_id() >= 0)?;
    Some((batch.producer_id(), batch.producer_epoch(), batch.base_sequence()))
}

/// A restarted broker remembers only a producer's last batch, so the proxy answers the others as it would.
async fn broker_restart(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent(), 1).await?;
    let (mut first_connection, mut stored) = (None, BTreeSet::new());
    stage.faults().on(Api::Produce).choose(move |request| {
        let stamp = stamp(request)?;
        if *first_connection.get_or_insert(request.connection()) == request.connection() {
            stored.insert(stamp);
            return None;
        }
        let forgotten = stored.contains(&stamp) && stored.last() != Some(&stamp);
        forgotten.then(|| refusal(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER))
    });
    lose_replies(stage, &mut producer, &topic, 3).await?;
    producer.flush().await?.either_way();
    carry_on(producer, &topic).await
}

/// Refuses the first batch that it is asked about, and each retry of that batch.
fn refuse_one_batch(partition: i32) -> impl FnMut(&Request) -> Option<Fault> + Send {
    let mut refused = None;
    move |request| {
        let batch = request.batches().iter().find(|batch| batch.partition() == partition)?;
        let fault = refusal(ErrorCode::INVALID_RECORD).only_partition(batch.topic(), partition);
        (*refused.get_or_insert(batch.hash()) == batch.hash()).then_some(fault)
    }
}

async fn mixed_failures(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent(), 2).await?;
    let produce = |partition| stage.faults().on(Api::Produce).partition(&topic.name, partition);
    // Partition 0 stays in doubt until partition 1 has been refused, which may change the producer's epoch.
    let refused = produce(1).choose(refuse_one_batch(1));
    let doubt = produce(0).inject(applied_but(ErrorCode::REQUEST_TIMED_OUT));
    producer.send(&topic, 0).await?;
    doubt.settled().await;
    producer.send(&topic, 1).await?;
    // A client may also hold every partition back until the first is settled.
    _ = tokio::time::timeout(LONG_OUTAGE, refused.settled()).await;
    doubt.remove();
    producer.flush().await?.either_way();
    carry_on(producer, &topic).await?;
    struck(&refused)
}

async fn refusal_after_lost_reply(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent(), 1).await?;
    stage.faults().on(Api::Produce).once().inject(Fault::drop_reply_and_cut());
    let denied =
        stage.faults().on(Api::Produce).once().inject(refusal(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    producer.write(&topic, 1).await?.either_way();
    struck(&denied)?;
    carry_on(producer, &topic).await
}

async fn refusal_behind_lost_reply(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent(), 1).await?;
    let (mut first, mut refuse) = (None, refuse_one_batch(0));
    let refused = stage.faults().on(Api::Produce).choose(move |request| {
        let hash = request.batches().first()?.hash();
        if *first.get_or_insert(hash) == hash { None } else { refuse(request) }
    });
    lose_replies(stage, &mut producer, &topic, 2).await?;
    producer.flush().await?.either_way();
    carry_on(producer, &topic).await?;
    struck(&refused)
}

async fn oversized_batch(stage: &Stage<'_>) -> Checked {
    let topic = stage.topic_with(1, &[("max.message.bytes", "2000")]).await?;
    let mut producer = Producer::open(stage, &Settings::idempotent().hasty()).await?;
    for size in [600, 600, 600, 600, 2500, 600, 600] {
        producer.send_value(&topic, 0, &format!("{:.<size$}", stage.value())).await?;
    }
    producer.flush().await?.either_way();
    carry_on(producer, &topic).await
}

async fn expiry_after_append(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent().hasty(), 1).await?;
    let doubt = stage.faults().on(Api::Produce).inject(applied_but(ErrorCode::REQUEST_TIMED_OUT));
    outlast(stage, producer.write(&topic, 1)).await?.either_way();
    carry_on(producer, &topic).await?;
    struck(&doubt)
}

async fn long_outage(stage: &Stage<'_>) -> Checked {
    let (mut producer, topic) = warm(stage, Settings::idempotent().hasty(), 2).await?;
    stage.faults().refuse_all();
    outlast(stage, producer.write(&topic, 3)).await?.either_way();
    carry_on(producer, &topic).await
}
