//! A check's own group: its offset for one partition, and its one member.

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ApiKey, ConsumerGroupHeartbeatRequest, JoinGroupRequest, OffsetFetchRequest, SyncGroupRequest,
    TxnOffsetCommitRequest,
};
use protocol_tests::raw::code::*;
use protocol_tests::raw::{Committer, Protocol, requests, text};

use super::answer::Answer;
use super::lab::{Lab, NEWEST, Question, To, only};
use super::names::Owned;
use super::partition::Partition;
use super::transaction::Txn;
use crate::check::{Checked, Finding};

/// What OffsetFetch gives if nothing was committed.
pub(super) const NO_OFFSET: i64 = -1;
/// Longer than a check, since the member sends no heartbeats.
const SESSION_MS: i32 = 45_000;
/// In the consumer protocol, both a subscription and an assignment: version 0, no topics, no user data.
const NO_TOPICS: &[u8] = &[0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff];

/// A group, and in whose name its offsets are committed.
#[derive(Clone)]
pub(super) struct Group<'a> {
    lab: &'a Lab<'a>,
    partition: Partition<'a>,
    pub(super) id: String,
    pub(super) generation: i32,
    pub(super) member: String,
    pub(super) instance: Option<&'static str>,
}

impl<'a> Partition<'a> {
    /// A new group without members, once its coordinator is ready.
    pub(super) async fn group(&self) -> Checked<Group<'a>> {
        let (lab, id) = (self.lab, self.lab.subject.names.claim("group", Owned::Group));
        let group =
            Group { lab, partition: self.clone(), id, generation: -1, member: String::new(), instance: None };
        drop(group.offset(false).await?);
        Ok(group)
    }
}

impl Group<'_> {
    fn coordinator(&self) -> To {
        To::GroupCoordinator(self.id.clone())
    }

    pub(super) fn at_generation(&self, generation: i32) -> Self {
        Self { generation, ..self.clone() }
    }

    pub(super) fn as_member(&self, member: &str) -> Self {
        Self { member: member.to_owned(), ..self.clone() }
    }

    /// Sends TxnOffsetCommit, and nothing else.
    pub(super) async fn commit_in(&self, txn: &Txn<'_>, offset: i64) -> Checked<Answer> {
        let Self { lab, partition, id, generation, member, instance } = self;
        let mut about = format!("{txn}, {id} at offset {offset}");
        if *generation >= 0 {
            lab.needs(ApiKey::TxnOffsetCommit, 3)?;
            about += &format!(", member {member:?} of generation {generation}");
        }
        txn.may_open();
        let version = lab.subject.version::<TxnOffsetCommitRequest>(lab.protocol.cap(4))?;
        let from = Committer { group: id, generation: *generation, member, instance: *instance };
        let request = requests::txn_offset_commit(
            &txn.id,
            txn.producer,
            from,
            &partition.topic,
            partition.index,
            offset,
        );
        let question = Question::new(self.coordinator(), version, request, about);
        lab.ask(question, |reply| Ok((only(only(reply.topics)?.partitions)?.error_code, ()))).await
    }

    /// Puts an offset in the transaction as a correct producer does.
    pub(super) async fn write_in(&self, txn: &Txn<'_>, offset: i64) -> Checked {
        if self.lab.protocol == Protocol::V1 {
            txn.add_offsets(self).await?.accepted()?;
        }
        self.commit_in(txn, offset).await?.accepted()
    }

    pub(super) async fn offset(&self, require_stable: bool) -> Checked<Answer<i64>> {
        self.lab.needs(ApiKey::OffsetFetch, if require_stable { 7 } else { 1 })?;
        let version = self.lab.subject.version::<OffsetFetchRequest>(NEWEST)?;
        let wanted = Some((self.partition.topic.as_str(), self.partition.index));
        let request = requests::offset_fetch(version, &self.id, wanted, require_stable);
        let about = format!("{}{}", self.id, if require_stable { ", require_stable" } else { "" });
        let question = Question::new(self.coordinator(), version, request, about).giving("offset");
        let answer = self.lab.ask(question, |reply| {
            if version < 8 {
                return match reply.error_code {
                    NONE => {
                        only(only(reply.topics)?.partitions).map(|it| (it.error_code, it.committed_offset))
                    }
                    code => Ok((code, NO_OFFSET)),
                };
            }
            let group = only(reply.groups)?;
            match group.error_code {
                NONE => only(only(group.topics)?.partitions).map(|it| (it.error_code, it.committed_offset)),
                code => Ok((code, NO_OFFSET)),
            }
        });
        answer.await
    }

    /// Demands this offset, whatever is pending.
    pub(super) async fn is_at(&self, offset: i64) -> Checked {
        gives(self.offset(false).await?, offset)
    }

    /// Demands this offset, once no transaction holds it back.
    pub(super) async fn settles_at(&self, offset: i64) -> Checked {
        if !self.lab.subject.offers(ApiKey::OffsetFetch, 7) {
            let arrived = async || Ok(gives(self.offset(false).await?, offset).ok());
            return self.lab.eventually(format_args!("the group's offset to be {offset}"), arrived).await;
        }
        let stable = async || {
            let answer = self.offset(true).await?;
            Ok((answer.result != Err(UNSTABLE_OFFSET_COMMIT)).then_some(answer))
        };
        gives(self.lab.eventually("a stable offset", stable).await?, offset)
    }

    /// Joins by the classic protocol, as the only member.
    pub(super) async fn join(&mut self) -> Checked {
        self.lab.needs(ApiKey::JoinGroup, if self.instance.is_some() { 5 } else { 1 })?;
        let mut answer = self.send_join().await?;
        if answer.result == Err(MEMBER_ID_REQUIRED) {
            answer = self.send_join().await?;
        }
        self.generation = answer.accepted()?;
        let assignment = SyncGroupRequestAssignment::default()
            .with_member_id(text(&self.member))
            .with_assignment(NO_TOPICS.into());
        let request = SyncGroupRequest::default()
            .with_group_id(text(&self.id))
            .with_member_id(text(&self.member))
            .with_group_instance_id(self.instance.map(text))
            .with_generation_id(self.generation)
            .with_assignments(vec![assignment]);
        let version = self.lab.subject.version::<SyncGroupRequest>(3)?;
        let question = Question::new(self.coordinator(), version, request, &self.id);
        self.lab.ask(question, |reply| Ok((reply.error_code, ()))).await?.accepted()
    }

    /// Gives the generation, and adopts the member id, which also comes with MEMBER_ID_REQUIRED.
    async fn send_join(&mut self) -> Checked<Answer<i32>> {
        let protocol =
            JoinGroupRequestProtocol::default().with_name(text("range")).with_metadata(NO_TOPICS.into());
        let request = JoinGroupRequest::default()
            .with_group_id(text(&self.id))
            .with_member_id(text(&self.member))
            .with_group_instance_id(self.instance.map(text))
            .with_session_timeout_ms(SESSION_MS)
            .with_rebalance_timeout_ms(SESSION_MS)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol]);
        // Groups are only a means here, so this is the oldest version that has all that is needed.
        let version = self.lab.subject.version::<JoinGroupRequest>(5)?;
        let about = format!("{}, member {:?}", self.id, self.member);
        let question = Question::new(self.coordinator(), version, request, about).giving("generation");
        let member = std::cell::Cell::new(String::new());
        let answer = self.lab.ask(question, |reply| {
            member.set(reply.member_id.to_string());
            Ok((reply.error_code, reply.generation_id))
        });
        let answer = answer.await?;
        self.member = member.take();
        self.record_member(true);
        Ok(answer)
    }

    /// Joins by the protocol of KIP-848. The member epoch becomes the `generation`.
    pub(super) async fn join_as_consumer(&mut self) -> Checked {
        // Kafka 3.9 lists v0, and refuses it.
        self.lab.needs(ApiKey::ConsumerGroupHeartbeat, 1)?;
        self.member = self.lab.subject.names.unused("member");
        self.record_member(false);
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(&self.id))
            .with_member_id(text(&self.member))
            .with_rebalance_timeout_ms(SESSION_MS)
            .with_subscribed_topic_names(Some(vec![text(&self.partition.topic)]))
            .with_subscribed_topic_regex(Some(text("")))
            .with_topic_partitions(Some(Vec::new()));
        let question = Question::new(self.coordinator(), 1, request, &self.id).giving("member epoch");
        let answer = self.lab.ask(question, |reply| Ok((reply.error_code, reply.member_epoch))).await?;
        if answer.result == Err(UNSUPPORTED_VERSION) {
            return Err(Finding::unsupported("the group protocol of KIP-848 is turned off"));
        }
        self.generation = answer.accepted()?;
        Ok(())
    }

    fn record_member(&self, classic: bool) {
        self.lab.subject.names.record(Owned::Member {
            group: self.id.clone(),
            id: self.member.clone(),
            classic,
        });
    }
}

/// How a group without offsets is reported has a check of its own, so that this one fault does not fail them all.
fn gives(answer: Answer<i64>, offset: i64) -> Checked {
    match offset {
        NO_OFFSET => answer.one_of([Ok(NO_OFFSET), Err(GROUP_ID_NOT_FOUND)]),
        _ => answer.gives(offset),
    }
}
