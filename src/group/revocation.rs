use std::fmt;

use crate::driver::group::SharedGroup;
use crate::driver::rewind::RewindPoints;
use crate::protocol::group::Leases;
use crate::types::TopicPartition;

/// Partitions that the group wants back. They deliver no more records, but they stay this member's, and their
/// offsets can be committed, until this is dropped.
///
/// End an open transaction first, and be quick: other members wait for the partitions. After the
/// [poll interval limit](crate::GroupConfig::max_poll_interval) they are lost instead.
pub struct Revocation {
    pub(super) group: SharedGroup,
    pub(super) rewind_points: RewindPoints,
    pub(super) leases: Leases,
}

impl Revocation {
    /// The partitions, in order.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = &TopicPartition> {
        self.leases.keys()
    }
}

impl Drop for Revocation {
    fn drop(&mut self) {
        // Under the group's lock, or a `recv` on another thread could forget the rewind points first.
        self.group.change(|group| {
            let released = group.holdings().release(&self.leases);
            released.iter().for_each(|partition| self.rewind_points.taken_away(partition));
        });
    }
}

impl fmt::Debug for Revocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Revocation").field(&self.leases.keys()).finish()
    }
}
