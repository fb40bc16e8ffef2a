//! What a transaction leaves in the log.

use protocol_tests::raw::Stored;

use super::*;

checks! {
    "marker.commit" [v1 v2] 98 commit
        "A commit leaves a COMMIT marker of one offset, with the producer's id and a valid checksum.";
    "marker.abort" [v1 v2] 98 abort
        "An abort leaves an ABORT marker of one offset, with the producer's id and a valid checksum.";
    "marker.every-partition" [v1 v2] 98 every_partition
        "A transaction ends the same way in every partition of every topic that it wrote to.";
    "marker.batch-intact" [v1] 98 batch_intact
        "A transaction's batch is stored with its flag, producer id, epoch, sequence and a valid checksum.";
    "marker.forged" [v1] 98 forged
        "A client cannot write a control batch.";
}

async fn commit(lab: &Lab<'_>) -> Checked {
    marker(lab, COMMIT).await
}

async fn abort(lab: &Lab<'_>) -> Checked {
    marker(lab, ABORT).await
}

async fn marker(lab: &Lab<'_>, decision: bool) -> Checked {
    let (partition, mut txn, offset) = open(lab).await?;
    txn.finish(decision).await?;
    partition.settled().await?;
    let after = partition.batches(Read::committed(offset + 1)).await?;
    let [marker] = &after[..] else {
        return Err(Finding::failed(format_args!(
            "the record is followed by {after:?}; expected one marker"
        )));
    };
    expect("the marker's decision to commit", marker.decision(), Some(decision))?;
    expect("the marker's attributes", marker.attributes, Stored::TRANSACTIONAL | Stored::CONTROL)?;
    expect("the marker's offsets", marker.offset..marker.end, offset + 1..offset + 2)?;
    expect("the marker's producer id", marker.producer.0, txn.producer.0)?;
    ensure(marker.intact, "the marker has a wrong checksum")?;
    lab.strictly("the marker's epoch", marker.producer.1, txn.producer.1)?;
    // All but the coordinator's epoch and the count of headers.
    let record = [32, 0, 0, 0, 8, 0, 0, 0, decision.into(), 12, 0, 0];
    lab.strictly("the marker's record", (marker.body.get(..12), marker.body.len()), (Some(&record[..]), 17))?;
    lab.strictly("the marker's offset", marker.offset, 1)
}

async fn every_partition(lab: &Lab<'_>) -> Checked {
    let ([first, second], third, mut txn) =
        (lab.partitions().await?, lab.partition().await?, lab.txn().await?);
    let (partitions, mut committed) = ([first, second, third], Vec::new());
    for decision in [ABORT, COMMIT] {
        for partition in &partitions {
            let offset = txn.write(partition).await?;
            committed.extend(decision.then_some(offset));
        }
        txn.finish(decision).await?;
    }
    for (partition, offset) in partitions.iter().zip(committed) {
        partition.delivers(&[offset]).await?;
    }
    Ok(())
}

async fn batch_intact(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, _) = open(lab).await?;
    txn.write(&partition).await?;
    let batches = partition.batches(Read::uncommitted(0)).await?;
    ensure(batches.iter().all(|it| it.intact), "a batch has a wrong checksum")?;
    let data = batches.iter().filter(|it| !it.is_control());
    let stored: Vec<_> =
        data.map(|it| (it.attributes & Stored::TRANSACTIONAL != 0, it.producer, it.sequence)).collect();
    let written = vec![(true, txn.producer, 0), (true, txn.producer, 1)];
    expect("each batch's transactional flag, producer and sequence", stored, written)
}

async fn forged(lab: &Lab<'_>) -> Checked {
    let (partition, txn, _) = open(lab).await?;
    lab.note("(the next batch has the control flag)");
    let batch = Batch {
        attributes: Stored::TRANSACTIONAL | Stored::CONTROL,
        ..Batch::transactional(txn.producer, 1)
    };
    let answer = partition.produce_as(Some(&txn.id), 11, batch, |_| ()).await?;
    answer.refused([INVALID_RECORD, CORRUPT_MESSAGE, INVALID_REQUEST])
}
