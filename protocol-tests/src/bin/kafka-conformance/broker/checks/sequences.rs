//! What a partition does with producer ids, epochs and sequences.

use futures::future::join_all;

use super::*;

checks! {
    "sequence.duplicate" [] 98 duplicate
        "A batch that is sent again, on any connection, is acknowledged and not stored again.";
    "sequence.last-five" [] 98 last_five
        "Each of a producer's last five batches is recognized, and an older one is not stored again.";
    "sequence.gap" [] 98 gap
        "A batch that skips a sequence is refused, and the right one is then accepted.";
    "sequence.overlap" [] 98 overlap
        "A batch that shares only some of its sequences with a stored one is refused.";
    "sequence.pipelined" [] 98 pipelined
        "Five batches that are in flight on one connection are stored in order.";
    "sequence.independent" [] 98 independent
        "Sequences are counted apart for each producer and each partition.";
    "sequence.refused-batch" [] 98 refused_batch
        "A corrupt batch is refused, and uses up no sequence.";
    "sequence.new-epoch" [] 360 new_epoch
        "A higher epoch must start at sequence 0.";
    "sequence.old-epoch" [] 98 old_epoch
        "Once a partition has seen a higher epoch, it refuses the lower.";
    "sequence.wrap" [] 98 wrap
        "Sequences go on from 2^31 - 1 to 0, between batches and inside one, and are never negative.";
    "sequence.deleted-records" [] 360 deleted_records
        "A partition remembers a producer whose records were deleted.";
    "sequence.transactional-duplicate" [v1 v2] 98 transactional_duplicate
        "A batch that is sent again in a transaction is delivered once.";
    "sequence.runs-on" [v1] 98 runs_on
        "Sequences run on from one transaction to the next.";
    "sequence.restarts" [v2] 890 restarts
        "Each transaction starts at sequence 0.";
    "sequence.first-is-zero" [v2] 890 first_is_zero
        "A transactional producer that the partition does not know must start at sequence 0.";
}

/// Clients take DUPLICATE_SEQUENCE_NUMBER for success.
fn repeated(offset: i64) -> [Result<i64, i16>; 2] {
    [Ok(offset), Err(DUPLICATE_SEQUENCE)]
}

async fn duplicate(lab: &Lab<'_>) -> Checked {
    let (partition, producer) = (lab.partition().await?, lab.producer().await?);
    partition.produce(Batch::idempotent(producer, 0, 2)).await?.gives(0)?;
    partition.produce(Batch::idempotent(producer, 2, 3)).await?.gives(2)?;
    partition.produce(Batch::idempotent(producer, 2, 3)).await?.one_of(repeated(2))?;
    lab.reconnect().await?;
    partition.produce(Batch::idempotent(producer, 2, 3)).await?.one_of(repeated(2))?;
    expect("the end of the log", partition.end(UNCOMMITTED).await?, 5)
}

async fn last_five(lab: &Lab<'_>) -> Checked {
    let (partition, producer) = (lab.partition().await?, lab.producer().await?);
    let send = async |sequence| partition.produce(Batch::idempotent(producer, sequence, 1)).await;
    for sequence in 0..6 {
        send(sequence).await?.gives(sequence.into())?;
    }
    for sequence in 1..6 {
        send(sequence).await?.one_of(repeated(sequence.into()))?;
    }
    send(0).await?.one_of([Err(OUT_OF_ORDER_SEQUENCE), Err(DUPLICATE_SEQUENCE), Ok(0)])?;
    expect("the end of the log", partition.end(UNCOMMITTED).await?, 6)
}

async fn gap(lab: &Lab<'_>) -> Checked {
    let (partition, producer) = (lab.partition().await?, lab.producer().await?);
    partition.produce(Batch::idempotent(producer, 0, 3)).await?.gives(0)?;
    partition.produce(Batch::idempotent(producer, 4, 1)).await?.refused([OUT_OF_ORDER_SEQUENCE])?;
    partition.produce(Batch::idempotent(producer, 3, 1)).await?.gives(3)
}

async fn overlap(lab: &Lab<'_>) -> Checked {
    let (partition, producer) = (lab.partition().await?, lab.producer().await?);
    let send =
        async |sequence, records| partition.produce(Batch::idempotent(producer, sequence, records)).await;
    send(0, 3).await?.gives(0)?;
    // Its last record is new, so to call it a duplicate would lose that.
    send(0, 4).await?.refused([OUT_OF_ORDER_SEQUENCE])?;
    for (sequence, records) in [(0, 2), (2, 1)] {
        send(sequence, records).await?.refused([OUT_OF_ORDER_SEQUENCE, DUPLICATE_SEQUENCE])?;
    }
    send(3, 1).await?.gives(3)
}

async fn pipelined(lab: &Lab<'_>) -> Checked {
    let (partition, producer) = (lab.partition().await?, lab.producer().await?);
    let send = async |sequence| partition.produce(Batch::idempotent(producer, sequence, 1)).await;
    send(0).await?.gives(0)?;
    for (offset, answer) in (1..).zip(join_all((1..=5).map(send)).await) {
        answer?.gives(offset)?;
    }
    let stored: Vec<_> =
        partition.batches(Read::uncommitted(0)).await?.iter().map(|it| it.sequence).collect();
    expect("the sequences in the log", stored, (0..=5).collect())
}

async fn independent(lab: &Lab<'_>) -> Checked {
    let (partitions, producers) =
        (lab.partitions::<2>().await?, [lab.producer().await?, lab.producer().await?]);
    for sequence in 0..2 {
        for partition in &partitions {
            for (offset, producer) in (2 * i64::from(sequence)..).zip(producers) {
                partition.produce(Batch::idempotent(producer, sequence, 1)).await?.gives(offset)?;
            }
        }
    }
    for partition in &partitions {
        expect("the end of the log", partition.end(UNCOMMITTED).await?, 4)?;
    }
    Ok(())
}

async fn refused_batch(lab: &Lab<'_>) -> Checked {
    let (partition, producer) = (lab.partition().await?, lab.producer().await?);
    partition.produce(Batch::idempotent(producer, 0, 1)).await?.gives(0)?;
    lab.note("(the next batch does not match its checksum)");
    let corrupt =
        partition.produce_as(None, NEWEST, Batch::idempotent(producer, 1, 2), |bytes| bytes[70] ^= 1);
    corrupt.await?.refused([CORRUPT_MESSAGE, INVALID_RECORD])?;
    partition.produce(Batch::idempotent(producer, 1, 1)).await?.gives(1)
}

async fn new_epoch(lab: &Lab<'_>) -> Checked {
    let (partition, (id, epoch)) = (lab.partition().await?, lab.producer().await?);
    let bumped = (id, epoch.saturating_add(1));
    partition.produce(Batch::idempotent((id, epoch), 0, 1)).await?.gives(0)?;
    partition.produce(Batch::idempotent(bumped, 1, 1)).await?.refused([OUT_OF_ORDER_SEQUENCE])?;
    partition.produce(Batch::idempotent(bumped, 0, 1)).await?.gives(1)
}

async fn old_epoch(lab: &Lab<'_>) -> Checked {
    let (partition, (id, epoch)) = (lab.partition().await?, lab.producer().await?);
    partition.produce(Batch::idempotent((id, epoch), 0, 1)).await?.gives(0)?;
    partition.produce(Batch::idempotent((id, epoch.saturating_add(1)), 0, 1)).await?.gives(1)?;
    for sequence in [1, 0] {
        let answer = partition.produce(Batch::idempotent((id, epoch), sequence, 1)).await?;
        answer.refused([INVALID_PRODUCER_EPOCH, PRODUCER_FENCED])?;
    }
    Ok(())
}

/// It gets to the wrap as a producer whose state has expired, which may go on at any sequence.
async fn wrap(lab: &Lab<'_>) -> Checked {
    let (partition, inside, between) = (lab.partition().await?, lab.producer().await?, lab.producer().await?);
    let send = async |producer, sequence, records| {
        partition.produce(Batch::idempotent(producer, sequence, records)).await
    };
    let first = send(inside, i32::MAX - 1, 4).await?;
    if !lab.subject.strict && matches!(first.result, Err(OUT_OF_ORDER_SEQUENCE | UNKNOWN_PRODUCER_ID)) {
        return Err(Finding::inconclusive(
            "a new producer may not start near the wrap, which is out of reach",
        ));
    }
    first.gives(0)?;
    send(inside, i32::MAX - 1, 4).await?.one_of(repeated(0))?;
    send(inside, 2, 1).await?.gives(4)?;
    send(between, i32::MAX, 1).await?.gives(5)?;
    send(between, 0, 1).await?.gives(6)?;
    send(between, i32::MIN, 1).await?.refused([INVALID_RECORD, OUT_OF_ORDER_SEQUENCE, CORRUPT_MESSAGE])
}

async fn deleted_records(lab: &Lab<'_>) -> Checked {
    lab.needs(ApiKey::DeleteRecords, 0)?;
    let (partition, producer) = (lab.partition().await?, lab.producer().await?);
    partition.produce(Batch::idempotent(producer, 0, 2)).await?.gives(0)?;
    partition.delete_records().await?.gives(2)?;
    partition.produce(Batch::idempotent(producer, 5, 1)).await?.refused([OUT_OF_ORDER_SEQUENCE])?;
    partition.produce(Batch::idempotent(producer, 0, 2)).await?.one_of(repeated(0))
}

async fn transactional_duplicate(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, offset) = open(lab).await?;
    txn.produce(&partition, 0).await?.one_of(repeated(offset))?;
    txn.finish(COMMIT).await?;
    partition.delivers(&[offset]).await
}

async fn runs_on(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, first) = open(lab).await?;
    txn.finish(COMMIT).await?;
    txn.add(&partition).await?.accepted()?;
    txn.produce(&partition, 0).await?.one_of([
        Ok(first),
        Err(DUPLICATE_SEQUENCE),
        Err(OUT_OF_ORDER_SEQUENCE),
    ])?;
    txn.finish(COMMIT).await?;
    txn.add(&partition).await?.accepted()?;
    txn.produce(&partition, 2).await?.refused([OUT_OF_ORDER_SEQUENCE])?;
    let second = txn.write(&partition).await?;
    txn.finish(COMMIT).await?;
    partition.delivers(&[first, second]).await
}

async fn restarts(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, first) = open(lab).await?;
    txn.finish(COMMIT).await?;
    txn.produce(&partition, 1).await?.refused([OUT_OF_ORDER_SEQUENCE])?;
    let second = txn.write(&partition).await?;
    txn.finish(COMMIT).await?;
    partition.delivers(&[first, second]).await
}

async fn first_is_zero(lab: &Lab<'_>) -> Checked {
    let (partition, txn) = (lab.partition().await?, lab.txn().await?);
    txn.produce(&partition, 7).await?.refused([OUT_OF_ORDER_SEQUENCE])?;
    txn.produce(&partition, 0).await?.accepted().map(drop)
}
