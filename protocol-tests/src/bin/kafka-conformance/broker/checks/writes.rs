//! How a partition comes to be part of a transaction.

use kafka_txn::ErrorCode;

use super::*;

checks! {
    "write.unregistered" [v1] 890 unregistered
        "A write to a partition that was not added to the transaction is refused.";
    "write.no-overtaking" [v1] 890 no_overtaking
        "A producer's second batch cannot overtake a first that was refused as unregistered.";
    "write.late" [v1 v2] 890 late
        "A write that arrives after its transaction has ended is refused, and holds back no reader.";
    "write.outside" [v1 v2] 98 outside
        "A producer with an open transaction on a partition cannot write there outside it.";
    "write.all-or-nothing" [v1] 98 all_or_nothing
        "If one partition cannot be added to a transaction, none is.";
}

async fn unregistered(lab: &Lab<'_>) -> Checked {
    lab.needs_verified_writes()?;
    let ([added, other], mut txn) = (lab.partitions().await?, lab.txn().await?);
    txn.produce(&other, 0).await?.refused(UNREGISTERED)?;
    txn.write(&added).await?;
    txn.produce(&other, 0).await?.refused(UNREGISTERED)?;

    other.delivers(&[]).await
}

async fn no_overtaking(lab: &Lab<'_>) -> Checked {
    lab.needs_verified_writes()?;
    let (partition, txn) = (lab.partition().await?, lab.txn().await?);
    txn.produce(&partition, 0).await?.refused(UNREGISTERED)?;
    txn.add(&partition).await?.accepted()?;
    txn.produce(&partition, 1).await?.refused([OUT_OF_ORDER_SEQUENCE, UNKNOWN_PRODUCER_ID])?;
    let offset = txn.produce(&partition, 0).await?.accepted()?;
    lab.strictly("the offset of the first batch", offset, 0)
}

async fn late(lab: &Lab<'_>) -> Checked {
    lab.needs_verified_writes()?;
    let (partition, txn, _) = open(lab).await?;
    txn.clone().finish(ABORT).await?;
    let answer = txn.produce(&partition, 1).await?;
    match lab.protocol {
        Protocol::V1 => answer.refused(UNREGISTERED),
        Protocol::V2 => answer.refused(OLD_EPOCH),
    }?;
    partition.delivers(&[]).await
}

async fn outside(lab: &Lab<'_>) -> Checked {
    let (partition, txn, _) = open(lab).await?;
    let refusals = [INVALID_TXN_STATE, TRANSACTION_ABORTABLE, INVALID_RECORD];
    partition.produce(Batch::idempotent(txn.producer, 1, 1)).await?.refused(refusals)
}

async fn all_or_nothing(lab: &Lab<'_>) -> Checked {
    let (partition, txn) = (lab.partition().await?, lab.txn().await?);
    let codes = [OPERATION_NOT_ATTEMPTED, UNKNOWN_TOPIC_OR_PARTITION].map(ErrorCode::new);
    txn.add_all(&partition.topic, &[0, 1_000_000]).await?.gives(codes.into())?;
    // Only an open transaction can be committed.
    txn.end(if lab.subject.strict { ABORT } else { COMMIT }).await?.refused([INVALID_TXN_STATE])
}
