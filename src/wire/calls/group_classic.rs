//! The classic group protocol, in which one of the members assigns the partitions.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ApiKey, HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::{code, put, response, text};
use crate::config::Assignor;
use crate::error::ErrorCode;
use crate::lean::VecMap;
use crate::types::Member;
use crate::wire::{Assignment, Call, Output, Subscription, WireError, millis};

const PROTOCOL_TYPE: &str = "consumer";

#[derive(Debug)]
pub(crate) struct JoinGroup {
    pub(crate) group: Arc<str>,
    /// Its id is empty until the coordinator has given one.
    pub(crate) member: Member,
    pub(crate) session_timeout: Duration,
    pub(crate) rebalance_timeout: Duration,
    /// In order of preference.
    pub(crate) assignors: Vec<Assignor>,
    pub(crate) subscription: Subscription,
}

#[derive(Debug)]
pub(crate) struct JoinReply {
    pub(crate) error: ErrorCode,
    /// Also given with MEMBER_ID_REQUIRED.
    pub(crate) member_id: Arc<str>,
    pub(crate) generation: i32,
    /// The group's choice, if it is one that was offered.
    pub(crate) assignor: Option<Assignor>,
    /// Only the leader is told of them.
    pub(crate) members: Vec<Applicant>,
}

#[derive(Clone, Debug)]
pub(crate) struct Applicant {
    pub(crate) id: Arc<str>,
    pub(crate) instance: Option<Arc<str>>,
    pub(crate) subscription: Subscription,
}

impl Call for JoinGroup {
    type Reply = JoinReply;

    fn api_key(&self) -> i16 {
        ApiKey::JoinGroup as i16
    }

    /// From version 9, a static leader that returns is told that it leads, and so watches the topics again. The
    /// coordinator ignores the assignment that it then makes.
    fn versions(&self) -> RangeInclusive<i16> {
        5..=9
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let protocols = self.assignors.iter().map(|&assignor| {
            let metadata = self.subscription.encode(assignor == Assignor::CooperativeSticky)?;
            Ok(JoinGroupRequestProtocol::default().with_name(text(assignor.name())).with_metadata(metadata))
        });
        let request = JoinGroupRequest::default()
            .with_group_id(text(&self.group).into())
            .with_member_id(text(&self.member.id))
            .with_group_instance_id(self.member.instance.as_deref().map(text))
            .with_session_timeout_ms(millis(self.session_timeout))
            .with_rebalance_timeout_ms(millis(self.rebalance_timeout))
            .with_protocol_type(text(PROTOCOL_TYPE))
            .with_protocols(protocols.collect::<Result<_, WireError>>()?);
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(JoinReply, i32), WireError> {
        let reply = response::<JoinGroupResponse>(body, version)?;
        let members = reply.members.iter().map(|member| Applicant {
            id: member.member_id.as_str().into(),
            instance: member.group_instance_id.as_deref().map(Arc::from),
            // One member that talks nonsense gets nothing, and does not stop the others.
            subscription: Subscription::decode(member.metadata.clone()).unwrap_or_default(),
        });
        let joined = JoinReply {
            error: code(reply.error_code),
            member_id: reply.member_id.as_str().into(),
            generation: reply.generation_id,
            assignor: self
                .assignors
                .iter()
                .copied()
                .find(|it| reply.protocol_name.as_deref() == Some(it.name())),
            members: members.collect(),
        };
        Ok((joined, reply.throttle_time_ms))
    }

    fn patience(&self) -> Duration {
        self.rebalance_timeout
    }

    fn reply_limit(&self) -> usize {
        16 << 20
    }
}

#[derive(Debug)]
pub(crate) struct SyncGroup {
    pub(crate) group: Arc<str>,
    pub(crate) member: Member,
    pub(crate) assignor: Assignor,
    /// By member id. Only the leader has any.
    pub(crate) assignments: VecMap<Arc<str>, Assignment>,
    pub(crate) rebalance_timeout: Duration,
}

#[derive(Debug)]
pub(crate) enum SyncReply {
    Assigned(Assignment),
    Refused(ErrorCode),
    /// The fault is the leader's, so asking the coordinator again would not help.
    Unreadable(WireError),
}

impl Call for SyncGroup {
    type Reply = SyncReply;

    fn api_key(&self) -> i16 {
        ApiKey::SyncGroup as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        3..=5
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let assignments = self.assignments.iter().map(|(id, assignment)| {
            let assignment = assignment.encode()?;
            Ok(SyncGroupRequestAssignment::default().with_member_id(text(id)).with_assignment(assignment))
        });
        let request = SyncGroupRequest::default()
            .with_group_id(text(&self.group).into())
            .with_member_id(text(&self.member.id))
            .with_group_instance_id(self.member.instance.as_deref().map(text))
            .with_generation_id(self.member.generation)
            .with_protocol_type((version >= 5).then(|| text(PROTOCOL_TYPE)))
            .with_protocol_name((version >= 5).then(|| text(self.assignor.name())))
            .with_assignments(assignments.collect::<Result<_, WireError>>()?);
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<SyncGroupResponse>(body, version)?;
        let assigned = match code(reply.error_code) {
            ErrorCode::NONE => {
                Assignment::decode(reply.assignment).map_or_else(SyncReply::Unreadable, SyncReply::Assigned)
            }
            error => SyncReply::Refused(error),
        };
        Ok((assigned, reply.throttle_time_ms))
    }

    fn patience(&self) -> Duration {
        self.rebalance_timeout
    }
}

#[derive(Debug)]
pub(crate) struct Heartbeat {
    pub(crate) group: Arc<str>,
    pub(crate) member: Member,
}

impl Call for Heartbeat {
    type Reply = ErrorCode;

    fn api_key(&self) -> i16 {
        ApiKey::Heartbeat as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        3..=4
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let request = HeartbeatRequest::default()
            .with_group_id(text(&self.group).into())
            .with_member_id(text(&self.member.id))
            .with_group_instance_id(self.member.instance.as_deref().map(text))
            .with_generation_id(self.member.generation);
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(ErrorCode, i32), WireError> {
        let reply = response::<HeartbeatResponse>(body, version)?;
        Ok((code(reply.error_code), reply.throttle_time_ms))
    }
}

/// With an empty member id, it removes whoever has the instance id, also from a KIP-848 group.
#[derive(Debug)]
pub(crate) struct LeaveGroup {
    pub(crate) group: Arc<str>,
    pub(crate) member: Member,
}

impl Call for LeaveGroup {
    type Reply = ErrorCode;

    fn api_key(&self) -> i16 {
        ApiKey::LeaveGroup as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        3..=4
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let member = MemberIdentity::default()
            .with_member_id(text(&self.member.id))
            .with_group_instance_id(self.member.instance.as_deref().map(text));
        let request =
            LeaveGroupRequest::default().with_group_id(text(&self.group).into()).with_members(vec![member]);
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(ErrorCode, i32), WireError> {
        let reply = response::<LeaveGroupResponse>(body, version)?;
        let mut codes = [reply.error_code].into_iter().chain(reply.members.iter().map(|it| it.error_code));
        Ok((code(codes.find(|&number| number != 0).unwrap_or(0)), reply.throttle_time_ms))
    }
}
