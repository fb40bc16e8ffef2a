use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};

use super::code::*;
use super::{Group, eventually, result, text};

/// A member of a classic group. Its metadata for a protocol is the protocol's name.
#[derive(Clone)]
pub(crate) struct Classic<'a> {
    pub group: Group<'a>,
    pub protocols: Vec<&'static str>,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    chosen_protocol: String,
}

impl<'a> Group<'a> {
    pub(crate) fn classic(&self, instance_id: Option<&'static str>) -> Classic<'a> {
        Classic {
            group: Group { instance_id, ..self.clone() },
            protocols: vec!["range"],
            session_timeout_ms: 120_000,
            rebalance_timeout_ms: 120_000,
            chosen_protocol: "range".to_owned(),
        }
    }
}

impl Classic<'_> {
    pub(crate) fn id(&self) -> &str {
        self.group.member_id()
    }

    /// Sends one JoinGroup, and adopts what it gives.
    pub(crate) async fn try_join(&mut self) -> JoinGroupResponse {
        let protocols = self.protocols.iter().map(|name| {
            JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(name.as_bytes().into())
        });
        let request = JoinGroupRequest::default()
            .with_group_id(text(&self.group.id))
            .with_member_id(text(self.id()))
            .with_group_instance_id(self.group.instance_id.map(text))
            .with_session_timeout_ms(self.session_timeout_ms)
            .with_rebalance_timeout_ms(self.rebalance_timeout_ms)
            .with_protocol_type(text("test"))
            .with_protocols(protocols.collect());
        let response = self.group.ask(&request, i16::MAX, |reply| reply.error_code).await;
        if [NONE, MEMBER_ID_REQUIRED].contains(&response.error_code) {
            self.group.member = Some(response.member_id.to_string());
            self.group.generation = response.generation_id;
            self.chosen_protocol = response.protocol_name.as_deref().unwrap_or_default().to_owned();
        }
        response
    }

    pub(crate) async fn join(&mut self) -> JoinGroupResponse {
        let mut response = self.try_join().await;
        for _ in 0..5 {
            match response.error_code {
                MEMBER_ID_REQUIRED => {}
                // When any topic is deleted, Kafka 3.9 drops the empty groups with the ids that they handed out.
                UNKNOWN_MEMBER_ID if self.group.generation < 0 => self.group.member = None,
                _ => break,
            }
            response = self.try_join().await;
        }
        assert_eq!(response.error_code, NONE);
        response
    }

    /// Sends assignments by member id, and returns its own.
    pub(crate) async fn sync(&self, assignments: &[(&str, &'static str)]) -> Result<String, i16> {
        let assignments = assignments.iter().map(|(id, assignment)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(text(id))
                .with_assignment(assignment.as_bytes().into())
        });
        let request = SyncGroupRequest::default()
            .with_group_id(text(&self.group.id))
            .with_member_id(text(self.id()))
            .with_group_instance_id(self.group.instance_id.map(text))
            .with_generation_id(self.group.generation)
            .with_protocol_type(Some(text("test")))
            .with_protocol_name(Some(text(&self.chosen_protocol)))
            .with_assignments(assignments.collect());
        let response = self.group.ask(&request, i16::MAX, |reply| reply.error_code).await;
        result(response.error_code, String::from_utf8(response.assignment.to_vec()).unwrap())
    }

    pub(crate) async fn heartbeat(&self) -> i16 {
        let request = HeartbeatRequest::default()
            .with_group_id(text(&self.group.id))
            .with_member_id(text(self.id()))
            .with_group_instance_id(self.group.instance_id.map(text))
            .with_generation_id(self.group.generation);
        self.group.code(&request, i16::MAX, |reply| reply.error_code).await
    }

    pub(crate) async fn leave(&self) -> i16 {
        let request = LeaveGroupRequest::default().with_group_id(text(&self.group.id));
        if self.group.topic.kafka.version::<LeaveGroupRequest>() < 3 {
            let request = request.with_member_id(text(self.id()));
            return self.group.code(&request, i16::MAX, |reply| reply.error_code).await;
        }
        let member = MemberIdentity::default()
            .with_member_id(text(self.id()))
            .with_group_instance_id(self.group.instance_id.map(text));
        let response =
            self.group.ask(&request.with_members(vec![member]), i16::MAX, |reply| reply.error_code).await;
        assert_eq!(response.error_code, NONE);
        response.members[0].error_code
    }

    pub(crate) async fn await_rebalance(&self) {
        let refused = async || Some(self.heartbeat().await).filter(|code| *code != NONE);
        assert_eq!(eventually("a rebalance", refused).await, REBALANCE_IN_PROGRESS);
    }

    /// Becomes the only member of a stable group, and is assigned "all".
    pub(crate) async fn found(&mut self) {
        assert_eq!(self.join().await.members.len(), 1);
        assert_eq!(self.sync(&[(self.id(), "all")]).await.as_deref(), Ok("all"));
    }

    /// Lets `other` join, and returns the answer to this member. Neither has synced.
    pub(crate) async fn admit(&mut self, other: &mut Classic<'_>) -> JoinGroupResponse {
        let rejoin = async {
            self.await_rebalance().await;
            self.join().await
        };
        let (own, others) = tokio::join!(rejoin, other.join());
        assert_eq!((others.generation_id, &others.leader), (own.generation_id, &own.leader));
        assert_eq!(others.members, []);
        own
    }

    /// Founds a stable group of two, in which it leads and has "left", and `other` has "right".
    pub(crate) async fn found_with(&mut self, other: &mut Classic<'_>) {
        self.found().await;
        assert_eq!(self.admit(other).await.members.len(), 2);
        let assignments = [(self.id(), "left"), (other.id(), "right")];
        let (others, own) = tokio::join!(other.sync(&[]), self.sync(&assignments));
        assert_eq!((own.as_deref(), others.as_deref()), (Ok("left"), Ok("right")));
    }
}
