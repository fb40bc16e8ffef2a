//! A group's offsets in transactions.

use super::*;

checks! {
    "offsets.unknown-group" [] 447 unknown_group
        "A group that has committed nothing has the offset -1, and no error.";
    "offsets.commit" [v1 v2] 98 commit
        "An offset in a transaction takes effect at the commit, and not before.";
    "offsets.abort" [v1 v2] 98 abort
        "An abort leaves the offset that was committed before.";
    "offsets.unstable" [v1 v2] 447 unstable
        "While an offset is pending, a fetch that requires stable offsets is told so.";
    "offsets.successor" [v1 v2] 98 successor
        "A new producer's commit does not bring its predecessor's pending offset to life.";
    "offsets.unregistered" [v1] 890 unregistered
        "An offset for a group that was not added to the transaction is refused.";
    "offsets.old-generation" [v1 v2] 447 old_generation
        "An offset from an earlier generation of the group is refused.";
    "offsets.unknown-member" [v1 v2] 447 unknown_member
        "An offset from a member that the group does not have is refused.";
    "offsets.fenced-instance" [v1 v2] 447 fenced_instance
        "An offset from a static member that was replaced is refused.";
    "offsets.member-epoch" [v1 v2] 848 member_epoch
        "In a consumer group, an offset under a wrong member epoch is refused.";
}

async fn stage<'a>(lab: &'a Lab<'a>) -> Checked<(Group<'a>, Txn<'a>)> {
    Ok((lab.partition().await?.group().await?, lab.txn().await?))
}

async fn unknown_group(lab: &Lab<'_>) -> Checked {
    let group = lab.partition().await?.group().await?;
    group.offset(lab.subject.offers(ApiKey::OffsetFetch, 7)).await?.gives(NO_OFFSET)
}

async fn commit(lab: &Lab<'_>) -> Checked {
    let (group, mut txn) = stage(lab).await?;
    group.write_in(&txn, 5).await?;
    group.is_at(NO_OFFSET).await?;
    txn.finish(COMMIT).await?;
    group.settles_at(5).await
}

async fn abort(lab: &Lab<'_>) -> Checked {
    let (group, mut txn) = stage(lab).await?;
    group.write_in(&txn, 5).await?;
    txn.finish(COMMIT).await?;
    group.settles_at(5).await?;
    group.write_in(&txn, 9).await?;
    group.is_at(5).await?;
    txn.finish(ABORT).await?;
    group.settles_at(5).await
}

async fn unstable(lab: &Lab<'_>) -> Checked {
    let (group, mut txn) = stage(lab).await?;
    // The second round has a committed offset beside the pending one.
    for (offset, decision) in [(5, COMMIT), (9, ABORT)] {
        group.write_in(&txn, offset).await?;
        group.offset(true).await?.refused([UNSTABLE_OFFSET_COMMIT])?;
        txn.finish(decision).await?;
        group.settles_at(5).await?;
    }
    Ok(())
}

async fn successor(lab: &Lab<'_>) -> Checked {
    let (partition, txn) = (lab.partition().await?, lab.txn().await?);
    let group = partition.group().await?;
    group.write_in(&txn, 5).await?;
    let mut successor = txn.successor().await?;
    successor.write(&partition).await?;
    if lab.protocol == Protocol::V1 {
        successor.add_offsets(&group).await?.accepted()?;
    }
    successor.finish(COMMIT).await?;
    group.settles_at(NO_OFFSET).await
}

async fn unregistered(lab: &Lab<'_>) -> Checked {
    lab.needs_verified_writes()?;
    let (group, txn) = stage(lab).await?;
    let answer = group.commit_in(&txn, 5).await?;
    // Were the offset accepted, it would hang a partition that other groups share. Now the cleanup aborts it.
    txn.add_offsets(&group).await?.accepted()?;
    answer.refused(UNREGISTERED)
}

/// Demands that `member` may commit and `impostor` may not, and that the group ends up with the member's offset.
async fn refuses<const N: usize>(
    mut txn: Txn<'_>,
    member: &Group<'_>,
    impostor: &Group<'_>,
    codes: [i16; N],
) -> Checked {
    member.write_in(&txn, 5).await?;
    impostor.commit_in(&txn, 9).await?.refused(codes)?;
    txn.finish(COMMIT).await?;
    member.settles_at(5).await
}

async fn old_generation(lab: &Lab<'_>) -> Checked {
    lab.needs(ApiKey::TxnOffsetCommit, 3)?;
    let (mut member, txn) = stage(lab).await?;
    member.join().await?;
    if member.generation < 1 {
        return Err(Finding::inconclusive("the group has had no earlier generation"));
    }
    let outdated = member.at_generation(member.generation - 1);
    refuses(txn, &member, &outdated, [ILLEGAL_GENERATION]).await
}

async fn unknown_member(lab: &Lab<'_>) -> Checked {
    lab.needs(ApiKey::TxnOffsetCommit, 3)?;
    let (mut member, txn) = stage(lab).await?;
    member.join().await?;
    refuses(txn, &member, &member.as_member("stranger"), [UNKNOWN_MEMBER_ID]).await
}

async fn fenced_instance(lab: &Lab<'_>) -> Checked {
    lab.needs(ApiKey::TxnOffsetCommit, 3)?;
    let (mut former, txn) = stage(lab).await?;
    former.instance = Some("instance");
    let mut member = former.clone();
    former.join().await?;
    member.join().await?;
    refuses(txn, &member, &former.at_generation(member.generation), [FENCED_INSTANCE_ID, UNKNOWN_MEMBER_ID])
        .await
}

async fn member_epoch(lab: &Lab<'_>) -> Checked {
    let (mut member, txn) = stage(lab).await?;
    member.join_as_consumer().await?;
    // An older epoch may pass for a partition that the member has held since (KIP-1251).
    let impostor = member.at_generation(member.generation.saturating_add(1));
    refuses(txn, &member, &impostor, [ILLEGAL_GENERATION, STALE_MEMBER_EPOCH, FENCED_MEMBER_EPOCH]).await
}
