//! How the coordinator answers EndTxn in each of its states.

use super::*;

checks! {
    "end-txn.nothing-begun" [v1] 98 nothing_begun
        "A producer that has begun nothing cannot commit.";
    "end-txn.repeat" [v1 v2] 98 repeat
        "A repeat of the decision gets the same answer, at once and after the markers.";
    "end-txn.reversal" [v1 v2] 98 reversal
        "The opposite decision is refused, at once and after the markers, and changes nothing.";
    "end-txn.wrong-epoch" [v1 v2] 98 wrong_epoch
        "An epoch that is neither the current one nor that of a retry is refused.";
    "end-txn.wrong-producer" [v1 v2] 98 wrong_producer
        "Another producer id, or an unknown transactional id, is refused for having no mapping.";
    "end-txn.back-to-back" [v1] 98 back_to_back
        "A transaction that begins while the last one's markers are due keeps its own outcome.";
    "end-txn.next-epoch" [v2] 890 next_epoch
        "Each commit and each abort gives the next epoch.";
    "end-txn.late-copy" [v2] 890 late_copy
        "A late copy of a decision is refused, and does not end the next transaction.";
    "end-txn.empty-abort" [v2] 890 empty_abort
        "With nothing begun, an abort succeeds and gives the next epoch.";
}

async fn nothing_begun(lab: &Lab<'_>) -> Checked {
    let txn = lab.txn().await?.successor().await?;
    txn.end(COMMIT).await?.refused([INVALID_TXN_STATE])?;
    txn.end(ABORT).await?.one_of([Err(INVALID_TXN_STATE), Ok(txn.producer)])
}

/// Writes a record and decides. Returns the producer as it was before the decision, and the offset.
async fn decided<'a>(
    txn: &mut Txn<'a>,
    partition: &Partition<'_>,
    decision: bool,
) -> Checked<(Txn<'a>, i64)> {
    let offset = txn.write(partition).await?;
    let ended = txn.clone();
    txn.decide(decision).await?;
    Ok((ended, offset))
}

async fn repeat(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    for decision in [COMMIT, ABORT] {
        let (ended, _) = decided(&mut txn, &partition, decision).await?;
        ended.end(decision).await?.gives(txn.producer)?;
        txn.await_markers().await?;
        ended.end(decision).await?.gives(txn.producer)?;
    }
    Ok(())
}

async fn reversal(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, mut committed) = (lab.partition().await?, lab.txn().await?, Vec::new());
    for decision in [COMMIT, ABORT] {
        let (ended, offset) = decided(&mut txn, &partition, decision).await?;
        committed.extend(decision.then_some(offset));
        // Kafka after 4.4 may call a commit that follows an abort fenced.
        let refusals = [INVALID_TXN_STATE, PRODUCER_FENCED];
        ended.end(!decision).await?.refused(refusals)?;
        txn.await_markers().await?;
        ended.end(!decision).await?.refused(refusals)?;
    }
    partition.delivers(&committed).await
}

async fn wrong_epoch(lab: &Lab<'_>) -> Checked {
    let (partition, first) = (lab.partition().await?, lab.txn().await?);
    let mut txn = first.successor().await?;
    first.end(ABORT).await?.refused(lab.fenced())?;
    for decision in [COMMIT, ABORT] {
        txn.write(&partition).await?;
        txn.holding(txn.ahead(1)).end(decision).await?.refused(lab.fenced())?;
        txn.finish(decision).await?;
        for pair in [first.producer, txn.ahead(1)] {
            txn.holding(pair).end(decision).await?.refused(lab.fenced())?;
        }
    }
    Ok(())
}

async fn wrong_producer(lab: &Lab<'_>) -> Checked {
    let (txn, (other_id, _)) = (lab.txn().await?, lab.producer().await?);
    txn.holding((other_id, txn.producer.1)).end(ABORT).await?.refused([INVALID_PRODUCER_ID_MAPPING])?;
    lab.unborn_txn().holding(txn.producer).end(ABORT).await?.refused([INVALID_PRODUCER_ID_MAPPING])
}

async fn back_to_back(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, mut committed) = (lab.partition().await?, lab.txn().await?, Vec::new());
    for decision in [COMMIT, ABORT].repeat(3) {
        let (_, offset) = decided(&mut txn, &partition, decision).await?;
        committed.extend(decision.then_some(offset));
    }
    partition.delivers(&committed).await
}

async fn next_epoch(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    for decision in [COMMIT, ABORT] {
        let next = txn.ahead(1);
        txn.write(&partition).await?;
        txn.finish(decision).await?;
        expect("the pair for the next transaction", txn.producer, next)?;
    }
    Ok(())
}

async fn late_copy(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn, mut committed) = (lab.partition().await?, lab.txn().await?, Vec::new());
    for (first, second) in [(COMMIT, COMMIT), (ABORT, ABORT), (ABORT, COMMIT)] {
        let (ended, offset) = decided(&mut txn, &partition, first).await?;
        committed.extend(first.then_some(offset));
        txn.await_markers().await?;
        let offset = txn.write(&partition).await?;
        committed.extend(second.then_some(offset));
        ended.end(first).await?.refused(lab.fenced())?;
        txn.finish(second).await?;
        ended.end(first).await?.refused(lab.fenced())?;
    }
    partition.delivers(&committed).await
}

async fn empty_abort(lab: &Lab<'_>) -> Checked {
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    for state in ["Empty", "CompleteAbort", "CompleteCommit"] {
        if state == "CompleteCommit" {
            txn.write(&partition).await?;
            txn.finish(COMMIT).await?;
        }
        // Kafka after 4.4 may accept an empty commit, and no client needs either answer.
        if lab.subject.strict {
            expect("the state", &*txn.describe().await?.accepted()?.0.transaction_state, state)?;
            txn.end(COMMIT).await?.refused([INVALID_TXN_STATE])?;
        }
        let next = txn.ahead(1);
        txn.finish(ABORT).await?;
        expect(&format!("the pair after an abort in the state {state}"), txn.producer, next)?;
    }
    Ok(())
}
