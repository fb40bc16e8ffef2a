use std::collections::BTreeMap;
use std::sync::Arc;

#[cfg(feature = "groups")]
use crate::driver::group::Assignment;
use crate::driver::rewind::{Claim, RewindPoints, Stake};
use crate::error::Error;
use crate::lean::Inserted;
use crate::protocol::offsets::Offsets;
use crate::types::{CommittedOffset, LONGEST_TEXT, Position, TopicPartition, validate_id};

/// How far a group has read, to be committed.
///
/// Each position is that of the *next* record to read. A consumer's `offsets` gives them for everything that
/// it has handed out. Those of a group's member are tied to the assignment under which they were read.
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupOffsets {
    pub(crate) group: Arc<str>,
    pub(crate) entries: BTreeMap<TopicPartition, CommittedOffset>,
    /// The consumer that must go back if these offsets are not committed.
    pub(crate) source: Option<RewindPoints>,
    #[cfg(feature = "groups")]
    pub(crate) assignment: Option<Assignment>,
}

impl GroupOffsets {
    /// No positions yet, for a group whose partitions are assigned by hand.
    ///
    /// These name no member, so the group cannot refuse them from one that has lost its partitions. A
    /// `GroupConsumer` must use its own `offsets` or `offsets_at`.
    pub fn without_member(group: &str) -> Self {
        Self {
            group: group.into(),
            entries: BTreeMap::new(),
            source: None,
            #[cfg(feature = "groups")]
            assignment: None,
        }
    }

    /// Sets one partition's position.
    pub fn with(mut self, partition: TopicPartition, position: Position) -> Self {
        self.entries.insert(partition, position.into());
        self
    }

    /// Sets one partition's position, and a text that the group stores with it. Brokers take 4 KiB by default.
    pub fn with_metadata(mut self, partition: TopicPartition, position: Position, metadata: &str) -> Self {
        self.entries.insert(partition, CommittedOffset { position, metadata: Some(metadata.into()) });
        self
    }

    /// The group's id.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The positions, in order of partition.
    pub fn positions(&self) -> impl Iterator<Item = (&TopicPartition, Position)> {
        self.entries.iter().map(|(partition, committed)| (partition, committed.position))
    }

    pub(crate) fn claim(&self, stake: Stake) -> Option<Claim> {
        let positions = || self.positions().map(|(partition, position)| (partition.clone(), position));
        self.source
            .clone()
            .map(|source| Claim::new(source, self.group.clone(), positions().inserted(), stake))
    }

    pub(crate) fn check(self) -> Result<Offsets, Error> {
        validate_id("group id", &self.group)?;
        for (partition, committed) in &self.entries {
            partition.validate()?;
            // A broker would store it, and it would read back as "no offset".
            if let offset @ ..0 = committed.position.offset {
                return Err(Error::config(format_args!("the offset {offset} for {partition} is negative")));
            }
            if committed.metadata().len() > LONGEST_TEXT {
                return Err(Error::config(format_args!(
                    "the metadata for {partition} exceeds {LONGEST_TEXT} bytes"
                )));
            }
        }
        #[cfg(feature = "groups")]
        let tenure = self.assignment.map(|assignment| assignment.tenure(self.entries.keys())).transpose()?;
        #[cfg(not(feature = "groups"))]
        let tenure = None;
        Ok(Offsets { group: self.group, entries: self.entries.into_iter().collect(), tenure })
    }
}
