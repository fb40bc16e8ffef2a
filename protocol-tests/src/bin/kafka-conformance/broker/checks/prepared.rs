//! Recovery of a prepared transaction, as Flink does it: a new process sends EndTxn with the saved producer id and
//! epoch, and no InitProducerId. KIP-939 describes the practice, and KIP-98's rules are what make it work.

use super::*;

checks! {
    "prepared.stays-open" [v1 v2] 939 stays_open
        "A transaction stays open when its producer's connections close.";
    "prepared.commit" [v1 v2] 939 commit
        "A new connection can commit an open transaction, and its offsets, with the saved pair alone.";
    "prepared.abort" [v1 v2] 939 abort
        "A new connection can abort an open transaction with the saved pair alone.";
    "prepared.recovered-twice" [v1 v2] 939 recovered_twice
        "A second recovery is told that the transaction committed, and cannot abort it.";
    "prepared.stale-pair" [v1 v2] 939 stale_pair
        "The saved pair of an earlier epoch does not commit a later transaction.";
}

async fn stays_open(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, offset) = open(lab).await?;
    lab.reconnect().await?;
    // Time for a broker to notice, since nothing shows that it has.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let later = txn.write(&partition).await?;
    expect("the data under read_committed", partition.data(Read::committed(0)).await?, vec![])?;
    expect(
        "the data under read_uncommitted",
        partition.data(Read::uncommitted(0)).await?,
        vec![offset, later],
    )
}

async fn commit(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, offset) = open(lab).await?;
    let group = partition.group().await?;
    group.write_in(&txn, 5).await?;
    lab.reconnect().await?;
    txn.finish(COMMIT).await?;
    partition.delivers(&[offset]).await?;
    group.settles_at(5).await
}

async fn abort(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, _) = open(lab).await?;
    lab.reconnect().await?;
    txn.finish(ABORT).await?;
    partition.delivers(&[]).await
}

async fn recovered_twice(lab: &Lab<'_>) -> Checked {
    let (partition, saved, offset) = open(lab).await?;
    lab.reconnect().await?;
    saved.clone().finish(COMMIT).await?;
    lab.reconnect().await?;
    saved.end(COMMIT).await?.accepted()?;
    saved.end(ABORT).await?.refused([INVALID_TXN_STATE])?;
    partition.delivers(&[offset]).await
}

async fn stale_pair(lab: &Lab<'_>) -> Checked {
    let (partition, saved, offset) = open(lab).await?;
    let mut txn = saved.clone();
    txn.finish(COMMIT).await?;
    // Version 1 keeps its epoch, so a sink asks for a new one before each transaction.
    if lab.protocol == Protocol::V1 {
        txn = txn.successor().await?;
    }
    txn.write(&partition).await?;
    lab.reconnect().await?;
    saved.end(COMMIT).await?.refused(lab.fenced())?;
    txn.finish(ABORT).await?;
    partition.delivers(&[offset]).await
}
