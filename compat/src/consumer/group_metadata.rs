use std::sync::Arc;

use kafka_txn::GroupOffsets;

use super::commits::{add_to, marks_of};
use super::shared::Shared;
use crate::topic_partition_list::TopicPartitionList;

/// A consumer's place in its group at one moment, for
/// [`send_offsets_to_transaction`](crate::producer::Producer::send_offsets_to_transaction).
pub struct ConsumerGroupMetadata {
    /// No offsets yet, tied to the partitions that the member held.
    tied: GroupOffsets,
    member_id: Option<String>,
    held_any: bool,
    consumer: Arc<Shared>,
}

crate::opaque_debug!(ConsumerGroupMetadata);

crate::unwind_safe!(ConsumerGroupMetadata);

impl ConsumerGroupMetadata {
    pub(super) fn of(shared: &Arc<Shared>) -> Option<Self> {
        shared.with(|state| {
            let (group, consumer) = (state.group.as_ref()?, shared.clone());
            Some(Self {
                tied: group.no_offsets(),
                member_id: group.member_id(),
                held_any: group.holds_any(),
                consumer,
            })
        })
    }

    fn present(&self) -> Option<Self> {
        Self::of(&self.consumer)
    }

    /// Entries without a plain offset are left out.
    ///
    /// Programs take the metadata once, before any assignment, and keep it. librdkafka then fences nobody, and here
    /// the present assignment counts.
    pub(crate) fn tie(&self, offsets: &TopicPartitionList) -> GroupOffsets {
        let present = (!self.held_any).then(|| self.present()).flatten();
        add_to(present.as_ref().unwrap_or(self).tied.clone(), &marks_of(offsets))
    }

    pub(crate) fn is_still_member(&self) -> bool {
        self.present().is_some_and(|now| now.member_id.is_some() && now.member_id == self.member_id)
    }
}
