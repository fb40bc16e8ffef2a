//! The list of aborted transactions in a Fetch reply, by what a consumer makes of it.

use super::*;

checks! {
    "aborted.listed" [v1 v2] 98 listed
        "An aborted transaction is listed with its producer id and first offset.";
    "aborted.between-commits" [v1 v2] 98 between_commits
        "Of one producer's commit, abort and commit, a consumer gets the first and the last.";
    "aborted.mid-transaction" [v1 v2] 98 mid_transaction
        "A fetch that starts inside aborted transactions lists them, although they began earlier.";
    "aborted.not-stale" [v1 v2] 98 not_stale
        "A fetch that starts after an ABORT marker does not list that transaction.";
    "aborted.cut-off" [v1 v2] 98 cut_off
        "A reply that the size limit ends before the ABORT marker still lists the transaction.";
}

async fn listed(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    let (plain, first) = (partition.append().await?, txn.write(&partition).await?);
    txn.write(&partition).await?;
    txn.finish(ABORT).await?;
    partition.settled().await?;
    let aborted = partition.fetch(Read::committed(first)).await?.aborted.unwrap_or_default();
    // A broker may start a transaction with a control batch of its own.
    let right =
        matches!(aborted[..], [(id, from)] if id == txn.producer.0 && (plain + 1..=first).contains(&from));
    ensure(
        right,
        format_args!("the aborted transactions: {aborted:?}; expected {:?}", [(txn.producer.0, first)]),
    )
}

/// Has one producer end a transaction of one record in each way. Returns the records' offsets.
async fn history<'a, const N: usize>(
    lab: &'a Lab<'a>,
    decisions: [bool; N],
) -> Checked<(Partition<'a>, [i64; N])> {
    let (partition, mut txn, mut offsets) = (lab.partition().await?, lab.txn().await?, [0; N]);
    for (offset, decision) in offsets.iter_mut().zip(decisions) {
        *offset = txn.write(&partition).await?;
        txn.finish(decision).await?;
    }
    partition.settled().await?;
    Ok((partition, offsets))
}

async fn between_commits(lab: &Lab<'_>) -> Checked {
    let (partition, [first, _, last]) = history(lab, [COMMIT, ABORT, COMMIT]).await?;
    partition.delivers_to(Read::committed(0), &[first, last]).await
}

async fn mid_transaction(lab: &Lab<'_>) -> Checked {
    let (partition, mut long, first) = open(lab).await?;
    let mut short = lab.txn().await?;
    let inner = short.write(&partition).await?;
    short.finish(ABORT).await?;
    let second = long.write(&partition).await?;
    long.finish(ABORT).await?;
    partition.settled().await?;
    let plain = partition.append().await?;
    let (long, short) = ((long.producer.0, 0), (short.producer.0, 1));
    for (from, listed) in [
        (first, vec![short, long]),
        (inner + 1, vec![short, long]),
        (second, vec![long]),
        (second + 1, vec![long]),
        (plain, vec![]),
    ] {
        partition.delivers_to(Read::committed(from), &[plain]).await?;
        let aborted = partition.fetch(Read::committed(from)).await?.aborted;
        lab.strictly(&format!("the aborted transactions from {from} on"), aborted, Some(listed))?;
    }
    Ok(())
}

async fn not_stale(lab: &Lab<'_>) -> Checked {
    let (partition, [_, committed]) = history(lab, [ABORT, COMMIT]).await?;
    partition.delivers_to(Read::committed(committed), &[committed]).await
}

async fn cut_off(lab: &Lab<'_>) -> Checked {
    let (partition, [_, committed, _]) = history(lab, [ABORT, COMMIT, ABORT]).await?;
    partition.delivers_to(Read { max_bytes: 1, ..Read::committed(0) }, &[committed]).await
}
