//! The last stable offset.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::*;

checks! {
    "stable.holds-back" [v1 v2] 98 holds_back
        "A read_committed fetch returns nothing from an open transaction's first offset on.";
    "stable.oldest" [v1 v2] 98 oldest
        "The oldest open transaction sets the last stable offset, whatever later ones do.";
    "stable.uncommitted" [v1] 98 uncommitted
        "A read_uncommitted fetch returns open and aborted transactions.";
    "stable.list-offsets" [v1 v2] 98 list_offsets
        "ListOffsets gives the last stable offset as the end under read_committed, and else the high watermark.";
    "stable.timestamp" [v1] 98 timestamp
        "Under read_committed, a timestamp finds nothing in an open transaction.";
    "stable.only-writes" [v1] 98 only_writes
        "A partition that was added to a transaction, and not written to, holds back no reader.";
    "stable.wakes-fetch" [v1] 98 wakes_fetch
        "A read_committed fetch that is waiting returns when the commit makes records stable.";
}

async fn holds_back(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    let (before, inside, after) =
        (partition.append().await?, txn.write(&partition).await?, partition.append().await?);
    for (from, expected) in [(0, vec![before]), (inside, vec![]), (after, vec![])] {
        let what = format!("the data under read_committed from {from} on");
        expect(&what, partition.data(Read::committed(from)).await?, expected)?;
    }
    txn.finish(COMMIT).await?;
    partition.delivers(&[before, inside, after]).await
}

async fn oldest(lab: &Lab<'_>) -> Checked {
    let (partition, mut older, mut newer) = (lab.partition().await?, lab.txn().await?, lab.txn().await?);
    let (plain, first, second) =
        (partition.append().await?, older.write(&partition).await?, newer.write(&partition).await?);
    newer.finish(COMMIT).await?;
    let fetched = partition.fetch(Read::committed(0)).await?;
    let stable = fetched.last_stable_offset;
    // A broker may start a transaction with a control batch of its own.
    ensure(
        (plain + 1..=first).contains(&stable),
        format_args!("the last stable offset: {stable}; expected {first}"),
    )?;
    expect("the data under read_committed", partition.data(Read::committed(0)).await?, vec![plain])?;
    expect("the batches past it", partition.batches(Read::committed(second)).await?, vec![])?;
    let offsets =
        async |read| Ok(partition.batches(read).await?.iter().map(|it| it.offset).collect::<Vec<_>>());
    if lab.subject.strict {
        expect("the bounds in Fetch", (stable, fetched.high_watermark), (1, 4))?;
        expect(
            "the bounds in ListOffsets",
            (partition.end(COMMITTED).await?, partition.end(UNCOMMITTED).await?),
            (1, 4),
        )?;
        expect("the batches", offsets(Read::uncommitted(0)).await?, vec![0, 1, 2, 3])?;
    }
    older.finish(COMMIT).await?;
    partition.delivers(&[plain, first, second]).await?;
    lab.strictly("the batches", offsets(Read::committed(0)).await?, vec![0, 1, 2, 3, 4])
}

async fn uncommitted(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, aborted) = open(lab).await?;
    txn.finish(ABORT).await?;
    let pending = txn.write(&partition).await?;
    expect(
        "the data under read_uncommitted",
        partition.data(Read::uncommitted(0)).await?,
        vec![aborted, pending],
    )?;
    lab.strictly("its aborted transactions", partition.fetch(Read::uncommitted(0)).await?.aborted, None)
}

async fn list_offsets(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    let (plain, first) = (partition.append().await?, txn.write(&partition).await?);
    let stable = partition.end(COMMITTED).await?;
    ensure(
        (plain + 1..=first).contains(&stable),
        format_args!("the end under read_committed: {stable}; expected {first}"),
    )?;
    expect("the end under read_uncommitted", partition.end(UNCOMMITTED).await?, first + 1)?;
    txn.finish(ABORT).await?;
    let end = partition.settled().await?;
    expect("the end under read_committed", partition.end(COMMITTED).await?, end)
}

async fn timestamp(lab: &Lab<'_>) -> Checked {
    let (partition, _, offset) = open(lab).await?;
    let written =
        partition.batches(Read::uncommitted(offset)).await?.first().map_or(-1, |it| it.max_timestamp);
    partition.list_offset(0, UNCOMMITTED).await?.gives((offset, written))?;
    partition.list_offset(0, COMMITTED).await?.gives((-1, -1))
}

async fn only_writes(lab: &Lab<'_>) -> Checked {
    let (partition, txn) = (lab.partition().await?, lab.txn().await?);
    txn.add(&partition).await?.accepted()?;
    let plain = partition.append().await?;
    partition.delivers_to(Read::committed(0), &[plain]).await
}

async fn wakes_fetch(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, offset) = open(lab).await?;
    let reader = lab.sibling().await?;
    let watched = Partition { lab: &reader, ..partition.clone() }.ready().await?;
    // Below the client's own request timeout.
    let wait = lab.time_left().mul_f32(0.8).min(Duration::from_secs(20));
    let waiting =
        async { Ok((watched.fetch(Read { wait, ..Read::committed(offset) }).await?, Instant::now())) };
    let began = Instant::now();
    let committing = async {
        // Nothing shows that a fetch is waiting. One that comes late is answered at once, and passes.
        sleep(Duration::from_millis(300)).await;
        let asked = Instant::now();
        txn.finish(COMMIT).await?;
        partition.settled().await.map(|_| (asked, Instant::now()))
    };
    let ((fetched, returned), (asked, stable)) = tokio::try_join!(waiting, committing)?;
    if stable - began > wait / 2 {
        return Err(Finding::inconclusive("the commit took most of the time that the fetch could wait"));
    }
    if fetched.batches.is_empty() && returned < began + wait {
        return Err(Finding::inconclusive("the broker does not let a fetch wait for data"));
    }
    ensure(returned >= asked, "the fetch returned the record before the commit was asked for")?;
    ensure(returned < began + wait, format_args!("the fetch waited out its {wait:.1?}"))?;
    expect("the first batch", fetched.batches.first().map(|it| it.offset), Some(offset))?;
    lab.strictly("the batches", fetched.batches.iter().map(|it| it.offset).collect(), vec![0, 1])
}
