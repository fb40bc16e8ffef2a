//! Which records a consumer delivers.

use std::time::{Duration, Instant};

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{Compression, ErrorCode};

use super::super::consumer::{Consumer, Reading};
use super::super::seed::{Author, Draft, seed};
use super::super::stage::{Stage, Topic, during, hitch, is_stable, struck};
use super::{checks, refusal};
use crate::check::Checked;

/// How long a consumer is watched for records that it must not deliver.
const VIGIL: Duration = Duration::from_secs(1);

checks! {
    "consumer.reads-in-order", 98,
    "Each record of each partition is delivered once, in order, with its offset.",
    reads_in_order();

    "consumer.hides-aborted", 98,
    "Of one producer's commits and aborts in one fetch, only the commits are delivered.",
    reads_transactions(Reading::PLAIN);

    "consumer.uncommitted-hides-markers", 98,
    "Under read_uncommitted, aborted records are delivered and markers are not.",
    reads_transactions(Reading { committed_only: false, ..Reading::PLAIN });

    "consumer.interleaved-transactions", 98,
    "Where transactions overlap in the log, each record follows the outcome of its own.",
    interleaved(Fault::default());

    "consumer.unsorted-aborted-list", 98,
    "Aborted records are hidden in whichever order the broker lists their transactions.",
    interleaved(Fault::reverse_aborted());

    "consumer.starts-inside-aborted", 98,
    "A read that starts inside an aborted transaction delivers nothing of it.",
    starts_inside_aborted();

    "consumer.starts-on-marker", 98,
    "A read that starts on an abort marker delivers that producer's next commit.",
    starts_at(7);

    "consumer.starts-inside-batch", 98,
    "A read that starts inside a batch delivers nothing from before its start.",
    starts_at(1);

    "consumer.long-abort", 98,
    "An aborted transaction of many times the fetch size is passed over.",
    long_abort();

    "consumer.waits-for-open-transaction", 98,
    "Nothing in or behind an open transaction is delivered until it ends.",
    waits_for_open_transaction();

    "consumer.end-is-last-stable-offset", 98,
    "A read_committed consumer that starts at the end gets the records of a transaction that was open then.",
    end_is_last_stable_offset();

    "consumer.lost-reply", 98,
    "A Fetch whose reply is lost makes the consumer skip and repeat nothing.",
    reads_despite(Fault::drop_reply_and_cut());

    "consumer.not-leader", 320,
    "A Fetch that gets NOT_LEADER_OR_FOLLOWER makes the consumer skip and repeat nothing.",
    reads_despite(refusal(ErrorCode::NOT_LEADER_OR_FOLLOWER));

    "consumer.cut-off-batch", 74,
    "When a Fetch reply ends inside a batch, each record is still delivered once.",
    reads_despite(Fault::cut_records(100));

    "consumer.seek-voids-fetch", 98,
    "A Fetch reply that arrives after a seek does not undo the seek.",
    seek_voids_fetch();
}

/// One producer's commit (offsets 0 to 2), abort (4 to 6), commit (8 to 10) and abort, each with its marker.
pub(super) async fn alternating(stage: &Stage<'_>, compression: Compression) -> Checked<Topic> {
    let topic = stage.topic(1).await?;
    let mut author = Author::new(stage, compression).await?;
    for commit in [true, false, true, false] {
        author = author.transact(&topic, commit).await?;
    }
    marked(stage, topic).await
}

/// Waits for the markers, so that the first Fetch brings everything.
async fn marked(stage: &Stage<'_>, topic: Topic) -> Checked<Topic> {
    match stage.bounds_reach(&topic, is_stable).await? {
        true => Ok(topic),
        false => Err(hitch("the broker wrote no markers")),
    }
}

async fn reads_in_order(stage: &Stage<'_>) -> Checked {
    let topic = stage.topic(3).await?;
    for count in [1, 20, 4] {
        seed(stage, &topic, count).await?;
    }
    let mut consumer = Consumer::open(stage, &topic, Reading::PLAIN).await?;
    consumer.read_to_end().await?;
    consumer.read_to_end().await
}

async fn reads_transactions(stage: &Stage<'_>, reading: Reading) -> Checked {
    let topic = alternating(stage, Compression::None).await?;
    Consumer::open(stage, &topic, reading).await?.read_to_end().await
}

async fn starts_at(stage: &Stage<'_>, offset: i64) -> Checked {
    reads_transactions(stage, Reading::from(offset)).await
}

async fn starts_inside_aborted(stage: &Stage<'_>) -> Checked {
    let (topic, draft) = (stage.topic(1).await?, Draft::new(stage).await?);
    // The start is in the second batch, so the reply does not hold the transaction's first offset.
    for _ in 0..2 {
        draft.write(&topic, 3).await?;
    }
    draft.end(false).await?.transact(&topic, true).await?;
    Consumer::open(stage, &topic, Reading::from(4)).await?.read_to_end().await
}

async fn interleaved(stage: &Stage<'_>, edit: Fault) -> Checked {
    let topic = stage.topic(1).await?;
    let [first, second, third] =
        [Draft::new(stage).await?, Draft::new(stage).await?, Draft::new(stage).await?];
    for draft in [&first, &second, &third, &first] {
        draft.write(&topic, 2).await?;
    }
    seed(stage, &topic, 1).await?;
    let first = first.end(false).await?.begin().await?;
    for draft in [&first, &third, &second] {
        draft.write(&topic, 2).await?;
    }
    third.end(false).await?;
    first.end(true).await?;
    second.end(true).await?;
    let topic = marked(stage, topic).await?;
    stage.faults().on(Api::Fetch).once().inject(edit);
    Consumer::open(stage, &topic, Reading::PLAIN).await?.read_to_end().await
}

async fn long_abort(stage: &Stage<'_>) -> Checked {
    let (topic, draft) = (stage.topic(1).await?, Draft::new(stage).await?);
    seed(stage, &topic, 1).await?;
    for _ in 0..12 {
        draft.write(&topic, 10).await?;
    }
    draft.end(false).await?;
    let reading = Reading { partition_max_bytes: 1024, ..Reading::PLAIN };
    Consumer::open(stage, &topic, reading).await?.read_to_end().await
}

async fn waits_for_open_transaction(stage: &Stage<'_>) -> Checked {
    let (topic, draft) = (stage.topic(1).await?, Draft::new(stage).await?);
    seed(stage, &topic, 1).await?;
    draft.write(&topic, 2).await?;
    seed(stage, &topic, 1).await?;
    let mut consumer = Consumer::open(stage, &topic, Reading::PLAIN).await?;
    consumer.poll_until(|it| it.has_reached(0)).await?;
    let watching = Instant::now();
    consumer.poll_until(|_| watching.elapsed() > VIGIL).await?;
    draft.end(true).await?;
    consumer.read_to_end().await
}

async fn end_is_last_stable_offset(stage: &Stage<'_>) -> Checked {
    let (topic, draft) = (stage.topic(1).await?, Draft::new(stage).await?);
    seed(stage, &topic, 2).await?;
    draft.write(&topic, 2).await?;
    let fetches = stage.faults().on(Api::Fetch).topic(&topic.name).watch();
    let mut consumer = Consumer::open(stage, &topic, Reading { start: None, ..Reading::PLAIN }).await?;
    consumer.history.seek(&topic.name, 0, 2);
    // A consumer that fetches has settled where the end is.
    consumer.poll_until(|_| fetches.hits() > 0).await?;
    draft.end(true).await?;
    consumer.read_to_end().await
}

async fn reads_despite(stage: &Stage<'_>, fault: Fault) -> Checked {
    let topic = alternating(stage, Compression::None).await?;
    seed(stage, &topic, 20).await?;
    let rule = stage.faults().on(Api::Fetch).topic(&topic.name).once().inject(fault);
    Consumer::open(stage, &topic, Reading::UNDER_FAULTS).await?.read_to_end().await?;
    struck(&rule)
}

async fn seek_voids_fetch(stage: &Stage<'_>) -> Checked {
    let topic = stage.topic(1).await?;
    for _ in 0..2 {
        seed(stage, &topic, 5).await?;
    }
    let late = stage.faults().on(Api::Fetch).topic(&topic.name).once().inject(Fault::hold_reply());
    let reading = Reading { start: Some(5), ..Reading::UNDER_FAULTS };
    let mut consumer = Consumer::open(stage, &topic, reading).await?;
    consumer.poll_until(|_| late.hits() > 0).await?;
    late.settled().await;
    // A client may also wait for its Fetch before it seeks.
    let release = async {
        tokio::time::sleep(VIGIL).await;
        late.release();
        Ok(())
    };
    during(consumer.seek(1), release).await?;
    late.release();
    consumer.read_to_end().await
}
