//! Transactions that outlive their timeout.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::*;

checks! {
    "timeout.aborts" [v1 v2] 98 aborts
        "A transaction that outlives its timeout is aborted, with its offsets, and not before.";
    "timeout.not-extended" [v1] 98 not_extended
        "Further writes do not put the timeout off.";
    "timeout.idle-is-free" [v1] 98 idle_is_free
        "The timeout runs from a transaction's start, so an idle producer can still begin one.";
    "timeout.fences" [v1] 98 fences
        "After a timeout, the producer's epoch can neither write nor commit.";
    "timeout.recovery" [v2] 890 recovery
        "After a timeout, writes and the commit are refused, and an abort that succeeds gives a usable epoch.";
}

/// Kafka's coordinator also allows itself only this long to replicate each change of state.
const TIMEOUT: Duration = Duration::from_secs(5);

async fn hasty<'a>(lab: &'a Lab<'a>) -> Checked<(Partition<'a>, Txn<'a>)> {
    let partition = lab.partition().await?.ready().await?;
    Ok((partition, lab.unborn_txn().with_timeout(TIMEOUT.as_millis() as i32).successor().await?))
}

/// Steps that need the transaction open prove nothing if they were so slow that it could time out.
async fn in_time<T>(steps: impl Future<Output = Checked<T>>) -> Checked<T> {
    let began = Instant::now();
    steps.await.map_err(|finding| match began.elapsed() >= TIMEOUT {
        true => Finding::inconclusive(format_args!("the timeout came first: {}", finding.reason())),
        false => finding,
    })
}

/// Waits for the timeout of a transaction that has written to the partition.
async fn timed_out(partition: &Partition<'_>, txn: &Txn<'_>) -> Checked {
    let marked = async || {
        let batches = partition.batches(Read::uncommitted(0)).await?;
        Ok(batches.iter().any(|it| it.decision().is_some()).then_some(()))
    };
    txn.lab.eventually(format_args!("a marker after the timeout of {TIMEOUT:?}"), marked).await?;
    txn.await_markers().await
}

async fn aborts(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = hasty(lab).await?;
    let group = partition.group().await?;
    let began = Instant::now();
    in_time(async {
        txn.write(&partition).await?;
        group.write_in(&txn, 5).await
    })
    .await?;
    timed_out(&partition, &txn).await?;
    let took = began.elapsed();
    // The margin is for clocks that count in milliseconds, or are being adjusted.
    ensure(took >= TIMEOUT.mul_f32(0.9), format_args!("a timeout of {TIMEOUT:?} struck after {took:.1?}"))?;
    partition.delivers(&[]).await?;
    group.settles_at(NO_OFFSET).await
}

async fn not_extended(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = hasty(lab).await?;
    in_time(txn.write(&partition)).await?;
    let mut sequence = 0;
    let refused = async || {
        sequence += 1;
        let refused = txn.add(&partition).await?.result.is_err()
            || txn.produce(&partition, sequence).await?.result.is_err();
        Ok(refused.then_some(()))
    };
    lab.eventually(format_args!("a write to be refused after the timeout of {TIMEOUT:?}"), refused).await?;
    partition.delivers(&[]).await
}

async fn idle_is_free(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = hasty(lab).await?;
    lab.note("(the producer is idle for longer than its timeout)");
    sleep(TIMEOUT + Duration::from_secs(1)).await;
    let offset = in_time(async {
        let offset = txn.write(&partition).await?;
        txn.decide(COMMIT).await.map(|()| offset)
    });
    partition.delivers(&[offset.await?]).await
}

async fn fences(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = hasty(lab).await?;
    let (group, unwritten) = (partition.group().await?, lab.partition().await?);
    in_time(async {
        txn.write(&partition).await?;
        txn.add(&unwritten).await?.accepted()
    })
    .await?;
    timed_out(&partition, &txn).await?;
    let [fenced, also] = lab.fenced();
    txn.produce(&unwritten, 0).await?.refused(OLD_EPOCH)?;
    txn.produce(&partition, 1).await?.refused(OLD_EPOCH)?;
    txn.add(&partition).await?.refused(lab.fenced())?;
    txn.add_offsets(&group).await?.refused(lab.fenced())?;
    txn.end(COMMIT).await?.refused([fenced, also, INVALID_TXN_STATE])?;
    if lab.subject.strict {
        txn.end(ABORT).await?.refused([fenced])?;
        let bump = if lab.subject.transaction_level() >= 2 { Ok(txn.ahead(1)) } else { Err(fenced) };
        txn.init().await?.one_of([bump])?;
    }
    Ok(())
}

async fn recovery(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = hasty(lab).await?;
    let group = partition.group().await?;
    in_time(txn.write(&partition)).await?;
    timed_out(&partition, &txn).await?;
    txn.produce(&partition, 1).await?.refused(OLD_EPOCH)?;
    refuses_offsets(&group, &txn).await?;
    txn.end(COMMIT).await?.refused([INVALID_TXN_STATE, PRODUCER_FENCED])?;
    let abort = txn.end(ABORT).await?;
    if abort.result == Err(PRODUCER_FENCED) && !lab.subject.strict {
        return partition.delivers(&[]).await;
    }
    let next = abort.accepted()?;
    lab.strictly("the pair after the abort", next, txn.ahead(1))?;
    txn = txn.holding(next);
    let offset = in_time(async {
        let offset = txn.write(&partition).await?;
        txn.decide(COMMIT).await.map(|()| offset)
    });
    let offset = offset.await?;
    lab.strictly("the offset after a record and a marker", offset, 2)?;
    partition.delivers(&[offset]).await
}
