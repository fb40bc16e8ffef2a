//! Groups and their offsets, from outside.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::client::Client;
use crate::description::{GroupDescription, GroupListing, GroupState};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::routing::Target;
use crate::types::{CommittedOffset, TopicPartition, validate_id};
use crate::wire::{
    AllOffsets, CoordinatorKey, DeleteGroup, DeleteOffsets, DescribeClassicGroup, DescribeConsumerGroup,
    ListGroups,
};

impl Client {
    /// Every group that this client may describe, in order of id. One whose coordinator is moving may be
    /// missed.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>, Error> {
        let mut groups =
            self.retrying("the groups were not listed", || self.gather(&ListGroups, "groups")).await?;
        groups.sort_by(|a, b| a.id.cmp(&b.id));
        groups.dedup_by(|a, b| a.id == b.id);
        Ok(groups)
    }

    /// The state and the members of a group of either protocol, or `None` if there is no such group.
    pub async fn describe_group(&self, group: &str) -> Result<Option<GroupDescription>, Error> {
        let (id, coordinator) = coordinated(group)?;
        let doing = format!("describing group `{group}`");
        self.retrying("the coordinator described no group", || async {
            let asked = self.call(coordinator.clone(), DescribeConsumerGroup(id.clone())).await;
            let description = match asked.and_then(|reply| reply.accepted(&doing)) {
                Err(error)
                    if error.kind() == ErrorKind::Unsupported
                        || error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) =>
                {
                    self.call(coordinator.clone(), DescribeClassicGroup(id.clone()))
                        .await?
                        .accepted(&doing)?
                }
                other => other?,
            };
            Ok(Some(description).filter(|it| it.state != GroupState::Dead))
        })
        .await
    }

    /// Deletes a group that has no members, with its offsets.
    ///
    /// The error's [code](Error::code) is `NON_EMPTY_GROUP` if it has members, and `GROUP_ID_NOT_FOUND` if
    /// there is no such group.
    pub async fn delete_group(&self, group: &str) -> Result<(), Error> {
        let (id, _) = coordinated(group)?;
        let (key, doing) = (CoordinatorKey::Group(id.clone()), format!("deleting group `{group}`"));
        self.administer(Some(key), DeleteGroup(id), &doing, ErrorCode::GROUP_ID_NOT_FOUND).await
    }

    /// Every offset that `group` has committed, in the topics that this client may describe.
    ///
    /// This waits for a transaction that is about to replace one of them, but does not see one that is about
    /// to commit a partition's first. To resume reading, use [`committed_offsets`](Self::committed_offsets).
    pub async fn list_group_offsets(
        &self,
        group: &str,
    ) -> Result<BTreeMap<TopicPartition, CommittedOffset>, Error> {
        let (id, coordinator) = coordinated(group)?;
        self.retrying("the group gave no stable offsets", || async {
            let reply = self.call(coordinator.clone(), AllOffsets(id.clone())).await?;
            reply.accepted(format_args!("reading the offsets of group `{group}`"))
        })
        .await
    }

    /// Makes `group` forget its offsets for `partitions`.
    ///
    /// A topic that a member subscribes to is refused with the [code](Error::code)
    /// `GROUP_SUBSCRIBED_TO_TOPIC`. The offsets of other partitions may be gone all the same.
    pub async fn delete_offsets(&self, group: &str, partitions: &[TopicPartition]) -> Result<(), Error> {
        let (id, coordinator) = coordinated(group)?;
        partitions.iter().try_for_each(TopicPartition::validate)?;
        let partitions = Vec::from_iter(BTreeSet::from_iter(partitions.iter().cloned()));
        self.retrying("the offsets were not deleted", || async {
            let request = DeleteOffsets { group: id.clone(), partitions: partitions.clone() };
            let reply = self.call(coordinator.clone(), request).await?;
            let codes = reply.accepted(format_args!("deleting offsets of group `{group}`"))?;
            match partitions.iter().zip(codes).find(|(_, code)| *code != ErrorCode::NONE) {
                Some((partition, code)) => Err(Error::refused(
                    code,
                    format_args!("deleting the offset of group `{group}` for {partition}"),
                )),
                None => Ok(()),
            }
        })
        .await
    }
}

fn coordinated(group: &str) -> Result<(Arc<str>, Target), Error> {
    validate_id("group id", group)?;
    let id: Arc<str> = group.into();
    Ok((id.clone(), Target::Coordinator(CoordinatorKey::Group(id))))
}
