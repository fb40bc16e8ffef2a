use crate::types::Member;

/// A member's place in its group. It changes when the member joins anew, and with each rebalance that it is part of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership(pub(super) Member);

impl Membership {
    /// The id under which the group knows the member.
    pub fn member_id(&self) -> &str {
        &self.0.id
    }

    /// The group's generation, or under KIP-848 the member's epoch.
    pub fn generation(&self) -> i32 {
        self.0.generation
    }
}
