//! Joining a group, and setting the offsets of one without joining.

use super::Client;
use crate::config::{GroupConfig, Topics};
use crate::driver::group::SharedGroup;
use crate::driver::rewind::Stake;
use crate::error::{Error, ErrorCode};
use crate::group::GroupConsumer;
use crate::protocol::group::commit_verdict;
use crate::protocol::routing::Target;
use crate::transaction::GroupOffsets;
use crate::wire::{CoordinatorKey, OffsetCommit};

impl Client {
    /// A member of `group`, which shares the partitions of `topics` with the other members. It joins in the
    /// background.
    pub fn group_consumer(
        &self,
        group: &str,
        topics: impl Into<Topics>,
        config: GroupConfig,
    ) -> Result<GroupConsumer, Error> {
        let (topics, settings) = (topics.into(), config.resolve(group)?);
        topics.validate()?;
        let (consumer, id) = (self.consumer(config.consumer)?, settings.group.clone());
        let shared = SharedGroup::spawn(settings, topics.0, self.0.control.cluster(), &self.0.environment);
        Ok(GroupConsumer::new(id, shared, consumer, config.start, config.reads))
    }

    /// Commits offsets for a group that has no members, as with partitions that are assigned by hand.
    pub async fn commit_offsets(&self, offsets: GroupOffsets) -> Result<(), Error> {
        if offsets.assignment.is_some() {
            return Err(Error::config("a member's offsets are committed through its consumer"));
        }
        let (claim, offsets) = (offsets.claim(Stake::Offsets), offsets.check()?);
        let request = OffsetCommit { group: offsets.group, member: None, offsets: offsets.entries };
        let attempt = || async {
            let coordinator = Target::Coordinator(CoordinatorKey::Group(request.group.clone()));
            commit_verdict(&request, &self.call(coordinator, request.clone()).await?).map_err(|error| {
                let has_members = error.code() == Some(ErrorCode::UNKNOWN_MEMBER_ID);
                error.explained(has_members.then_some("the group has members, and only they may commit"))
            })
        };
        self.retrying("the offsets were not accepted", attempt).await?;
        if let Some(claim) = claim {
            claim.committed();
        }
        Ok(())
    }
}
