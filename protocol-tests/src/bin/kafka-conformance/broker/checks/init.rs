//! InitProducerId.

use std::collections::BTreeSet;

use super::*;

checks! {
    "init.unique-ids" [] 98 unique_ids
        "Every idempotent producer and every transactional id gets a producer id of its own.";
    "init.next-epoch" [] 98 next_epoch
        "A transactional id's next producer gets the same producer id with a higher epoch.";
    "init.timeout-limit" [] 98 timeout_limit
        "A transaction timeout that is not positive, or is above the broker's limit, is refused.";
    "init.retried-bump" [] 360 retried_bump
        "A producer that sends its own pair gets the next epoch, and a retry of that gets the same one.";
    "init.stale-bump" [] 360 stale_bump
        "A producer that sends a pair which the id does not have is refused.";
    "init.aborts-open" [v1 v2] 98 aborts_open
        "A new producer aborts the transaction that its predecessor left open.";
}

async fn unique_ids(lab: &Lab<'_>) -> Checked {
    let mut granted = Vec::new();
    for broker in lab.subject.brokers.iter().take(5) {
        granted.extend([lab.producer_from(*broker).await?, lab.producer_from(*broker).await?]);
    }
    granted.extend([lab.txn().await?.producer, lab.txn().await?.producer]);
    let ids: BTreeSet<_> = granted.iter().map(|(id, _)| id).collect();
    ensure(ids.len() == granted.len(), format_args!("a producer id was granted twice: {granted:?}"))?;
    lab.strictly("the highest first epoch", granted.iter().map(|(_, epoch)| *epoch).max(), Some(0))
}

async fn next_epoch(lab: &Lab<'_>) -> Checked {
    let mut txn = lab.txn().await?;
    for _ in 0..2 {
        let next = txn.successor().await?;
        let (before, after) = (txn.producer, next.producer);
        ensure(
            after.0 == before.0 && after.1 > before.1,
            format_args!("{before:?} was followed by {after:?}"),
        )?;
        lab.strictly("the next pair", after, txn.ahead(1))?;
        txn = next;
    }
    Ok(())
}

async fn timeout_limit(lab: &Lab<'_>) -> Checked {
    let txn = lab.unborn_txn();
    txn.with_timeout(0).init().await?.refused([INVALID_TRANSACTION_TIMEOUT])?;
    let longest = txn.with_timeout(i32::MAX).init().await?;
    if longest.result.is_ok() {
        return Err(Finding::inconclusive(
            "the broker takes the longest timeout there is, so it has no limit",
        ));
    }
    longest.refused([INVALID_TRANSACTION_TIMEOUT])
}

async fn retried_bump(lab: &Lab<'_>) -> Checked {
    let txn = lab.txn().await?;
    txn.init().await?.gives(txn.ahead(1))?;
    txn.init().await?.gives(txn.ahead(1))?;
    let successor = txn.successor().await?;
    lab.strictly("the pair after a bump and a new producer", successor.producer, txn.ahead(2))
}

async fn stale_bump(lab: &Lab<'_>) -> Checked {
    let first = lab.txn().await?;
    let bumped = first.holding(first.init().await?.accepted()?);
    let successor = bumped.successor().await?;
    bumped.init().await?.refused(lab.fenced())?;
    let ([fenced, also], (other_id, _)) = (lab.fenced(), lab.producer().await?);
    let stranger = successor.holding((other_id, successor.producer.1));
    stranger.init().await?.refused([fenced, also, INVALID_PRODUCER_ID_MAPPING])
}

async fn aborts_open(lab: &Lab<'_>) -> Checked {
    let (partition, txn, _) = open(lab).await?;
    let mut successor = txn.successor().await?;
    lab.strictly("the pair after an abort and a new producer", successor.producer, txn.ahead(2))?;
    partition.delivers(&[]).await?;
    let aborted = partition.fetch(Read::committed(0)).await?.aborted;
    lab.strictly("the number of aborted transactions", aborted.map(|it| it.len()), Some(1))?;
    let own = successor.write(&partition).await?;
    successor.finish(COMMIT).await?;
    partition.delivers(&[own]).await
}
