//! What becomes of a zombie: a producer whose transactional id has a successor.

use super::*;

checks! {
    "fencing.produce" [v1 v2] 98 produce
        "A zombie cannot write to a partition of its transaction.";
    "fencing.new-partition" [v1 v2] 890 new_partition
        "A zombie cannot write to a partition that has seen neither it nor its successor.";
    "fencing.offsets" [v1 v2] 98 offsets
        "A zombie cannot commit offsets.";
    "fencing.coordinator" [v1 v2] 98 coordinator
        "A zombie cannot add to its transaction, end it or get a new epoch.";
    "fencing.successor-unharmed" [v1 v2] 98 successor_unharmed
        "A zombie's commit or abort does not end its successor's transaction.";
    "fencing.old-clients" [v1] 588 old_clients
        "A request from before PRODUCER_FENCED is told INVALID_PRODUCER_EPOCH instead.";
}

async fn produce(lab: &Lab<'_>) -> Checked {
    let (partition, zombie, _) = open(lab).await?;
    zombie.successor().await?;
    zombie.produce(&partition, 1).await?.refused(OLD_EPOCH)?;
    partition.delivers(&[]).await
}

async fn new_partition(lab: &Lab<'_>) -> Checked {
    lab.needs_verified_writes()?;
    let (partition, zombie) = (lab.partition().await?, lab.txn().await?);
    zombie.successor().await?;

    zombie.produce(&partition, 0).await?.refused(OLD_EPOCH)?;
    partition.delivers(&[]).await
}

async fn offsets(lab: &Lab<'_>) -> Checked {
    let (group, zombie) = (lab.partition().await?.group().await?, lab.txn().await?);
    group.write_in(&zombie, 1).await?;
    zombie.successor().await?;
    refuses_offsets(&group, &zombie).await
}

async fn coordinator(lab: &Lab<'_>) -> Checked {
    let (partition, zombie, _) = open(lab).await?;
    let group = partition.group().await?;
    zombie.successor().await?;
    if lab.protocol == Protocol::V1 || lab.subject.strict {
        zombie.add(&partition).await?.refused(lab.fenced())?;
        zombie.add_offsets(&group).await?.refused(lab.fenced())?;
    }
    let [fenced, also] = lab.fenced();
    zombie.end(COMMIT).await?.refused([fenced, also, INVALID_TXN_STATE])?;
    zombie.end(ABORT).await?.refused(lab.fenced())?;
    zombie.init().await?.refused(lab.fenced())
}

async fn successor_unharmed(lab: &Lab<'_>) -> Checked {
    let (partition, zombie) = (lab.partition().await?, lab.txn().await?);
    let mut successor = zombie.successor().await?;
    let first = successor.write(&partition).await?;
    for decision in [ABORT, COMMIT] {
        zombie.end(decision).await?.refused(lab.fenced())?;
    }
    let second = successor.write(&partition).await?;
    successor.finish(COMMIT).await?;
    partition.delivers(&[first, second]).await
}

async fn old_clients(lab: &Lab<'_>) -> Checked {
    let (_, zombie, _) = open(lab).await?;
    zombie.successor().await?;
    zombie.end_up_to(1, COMMIT).await?.refused([INVALID_PRODUCER_EPOCH])
}
