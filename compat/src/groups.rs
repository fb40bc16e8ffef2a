//! Consumer groups as their coordinators describe them.

use std::fmt;

use kafka_txn::{GroupDescription, MemberDescription};

/// One member of a group.
#[derive(Debug)]
pub struct GroupMemberInfo(MemberDescription);

impl GroupMemberInfo {
    /// The member id.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// The client id that it joined with.
    pub fn client_id(&self) -> &str {
        self.0.client_id()
    }

    /// Where it connects from.
    pub fn client_host(&self) -> &str {
        self.0.host()
    }

    /// The bytes with which it joined a classic group.
    pub fn metadata(&self) -> Option<&[u8]> {
        Some(self.0.encoded_subscription()).filter(|bytes| !bytes.is_empty())
    }

    /// The bytes that it got from a classic group's leader.
    pub fn assignment(&self) -> Option<&[u8]> {
        Some(self.0.encoded_assignment()).filter(|bytes| !bytes.is_empty())
    }
}

/// One group.
pub struct GroupInfo {
    name: String,
    state: String,
    members: Vec<GroupMemberInfo>,
    description: GroupDescription,
}

impl GroupInfo {
    pub(crate) fn new(name: String, description: GroupDescription) -> Self {
        let members = description.members().iter().cloned().map(GroupMemberInfo).collect();
        Self { name, state: format!("{:?}", description.state()), members, description }
    }

    /// The group's id.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its members.
    pub fn members(&self) -> &[GroupMemberInfo] {
        &self.members
    }

    /// Where it stands, such as `Stable`.
    pub fn state(&self) -> &str {
        &self.state
    }

    /// Its assignor, such as `range`.
    pub fn protocol(&self) -> &str {
        self.description.assignor().unwrap_or_default()
    }

    /// The kind of its members, such as `consumer`.
    pub fn protocol_type(&self) -> &str {
        self.description.protocol_type()
    }
}

impl fmt::Debug for GroupInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// What [`fetch_group_list`](crate::client::Client::fetch_group_list) returns.
#[derive(Debug)]
pub struct GroupList(pub(crate) Vec<GroupInfo>);

impl GroupList {
    /// The groups, in order of id.
    pub fn groups(&self) -> &[GroupInfo] {
        &self.0
    }
}
