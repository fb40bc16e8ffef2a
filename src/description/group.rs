use crate::config::GroupProtocol;
use crate::types::TopicPartition;

/// Where a group stands, under its coordinator's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupState {
    /// It has no members, though it may have offsets.
    Empty,
    /// A classic group waits for its members to join again.
    PreparingRebalance,
    /// A classic group waits for its leader's assignment.
    CompletingRebalance,
    /// The broker is computing the assignment of a KIP-848 group.
    Assigning,
    /// The members of a KIP-848 group are on their way to their assignments.
    Reconciling,
    /// Every member has its assignment.
    Stable,
    /// It is being removed.
    Dead,
    /// A state that this client does not know. Brokers before Kafka 2.6 list no states.
    Unknown,
}

impl GroupState {
    pub(crate) fn named(name: &str) -> Self {
        match name {
            "Empty" => Self::Empty,
            "PreparingRebalance" => Self::PreparingRebalance,
            "CompletingRebalance" => Self::CompletingRebalance,
            "Assigning" => Self::Assigning,
            "Reconciling" => Self::Reconciling,
            "Stable" => Self::Stable,
            "Dead" => Self::Dead,
            _ => Self::Unknown,
        }
    }
}

/// One line of the list of groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupListing {
    pub(crate) id: String,
    pub(crate) state: GroupState,
    pub(crate) protocol: Option<GroupProtocol>,
}

impl GroupListing {
    /// The group's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where the group stands.
    pub fn state(&self) -> GroupState {
        self.state
    }

    /// How its members agree. `None` for a kind that this client cannot describe, such as a share group.
    pub fn protocol(&self) -> Option<GroupProtocol> {
        self.protocol
    }
}

/// A group as its coordinator knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupDescription {
    pub(crate) state: GroupState,
    pub(crate) protocol: GroupProtocol,
    pub(crate) protocol_type: String,
    pub(crate) assignor: String,
    pub(crate) members: Vec<MemberDescription>,
}

impl GroupDescription {
    /// Where the group stands.
    pub fn state(&self) -> GroupState {
        self.state
    }

    /// How its members agree.
    pub fn protocol(&self) -> GroupProtocol {
        self.protocol
    }

    /// What kind of program its members are, such as `consumer` or `connect`. Empty if it never had any.
    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    /// The name of what shares the partitions out. A classic group has one only while it is stable.
    pub fn assignor(&self) -> Option<&str> {
        Some(&*self.assignor).filter(|name| !name.is_empty())
    }

    /// The members, in order of id.
    pub fn members(&self) -> &[MemberDescription] {
        &self.members
    }
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberDescription {
    pub(crate) id: String,
    pub(crate) instance_id: Option<String>,
    pub(crate) client_id: String,
    pub(crate) host: String,
    pub(crate) assignment: Vec<TopicPartition>,
    pub(crate) encoded_subscription: Vec<u8>,
    pub(crate) encoded_assignment: Vec<u8>,
}

impl MemberDescription {
    /// The member id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The `group.instance.id` of a static member.
    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }

    /// The client id that it joined with.
    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    /// Where it connects from, in the broker's words.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its partitions, in order. Empty while a classic group rebalances, and for members that are not
    /// consumers, such as those of Kafka Connect.
    pub fn assignment(&self) -> &[TopicPartition] {
        &self.assignment
    }

    /// The bytes with which a classic member joined, in the format of its
    /// [protocol type](GroupDescription::protocol_type). Empty under KIP-848.
    pub fn encoded_subscription(&self) -> &[u8] {
        &self.encoded_subscription
    }

    /// The bytes that a classic member got from its leader. Empty under KIP-848.
    pub fn encoded_assignment(&self) -> &[u8] {
        &self.encoded_assignment
    }
}
