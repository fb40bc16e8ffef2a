//! Removes what the checks made, however they ended.

use std::collections::BTreeSet;
use std::mem::discriminant;

use futures::{StreamExt, stream};
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, DeleteGroupsRequest, DeleteTopicsRequest, LeaveGroupRequest,
};
use protocol_tests::raw::code::*;
use protocol_tests::raw::{Protocol, requests, text};

use super::lab::{Lab, NEWEST, Question, To, only};
use super::names::Owned;
use super::subject::Subject;
use super::transaction::Txn;
use crate::check::Checked;
use crate::evidence::Evidence;

const CONNECTIONS: usize = 4;

/// Releases each name whose thing is gone, and returns the first obstacle of each kind of thing. Each kind has a
/// deadline of its own, so that a transaction that will not end leaves time for the topics.
pub(super) async fn run(subject: &Subject) -> Vec<String> {
    let mut warnings = BTreeSet::new();
    for kind in subject.names.owned().chunk_by(|a, b| discriminant(a) == discriminant(b)) {
        let shares = stream::iter(kind.chunks(kind.len().div_ceil(CONNECTIONS)));
        let results = shares.map(|share| remove_all(subject, share)).buffer_unordered(CONNECTIONS);
        match tokio::time::timeout(subject.deadline, results.collect::<Vec<_>>()).await {
            Ok(results) => {
                let obstacle = results.into_iter().find_map(Result::err);
                warnings.extend(obstacle.map(|it| format!("cleanup: {}", it.reason())));
            }
            Err(_) => _ = warnings.insert(format!("cleanup: not finished within {:?}", subject.deadline)),
        }
    }
    warnings.into_iter().collect()
}

async fn remove_all(subject: &Subject, share: &[Owned]) -> Checked {
    let lab = Lab::open(subject, Protocol::V1, Evidence::default()).await?;
    let mut first = Ok(());
    for owned in share {
        let removed = remove(&lab, owned).await;
        if removed.is_ok() {
            subject.names.release(owned);
        }
        first = first.and(removed);
    }
    first
}

async fn remove(lab: &Lab<'_>, owned: &Owned) -> Checked {
    let (answer, absent) = match owned {
        // No request deletes a transactional id. A new producer aborts its transaction, and it expires in time.
        Owned::TransactionalId(id) => return Txn::unborn(lab, id.clone()).successor().await.map(drop),
        Owned::Member { group, id, classic: true } => {
            let version = lab.subject.version::<LeaveGroupRequest>(2)?;
            let request = LeaveGroupRequest::default().with_group_id(text(group)).with_member_id(text(id));
            let question = Question::new(To::GroupCoordinator(group.clone()), version, request, group);
            (lab.ask(question, |reply| Ok((reply.error_code, ()))).await?, UNKNOWN_MEMBER_ID)
        }
        Owned::Member { group, id, classic: false } => {
            let request = ConsumerGroupHeartbeatRequest::default()
                .with_group_id(text(group))
                .with_member_id(text(id))
                .with_member_epoch(-1);
            let question = Question::new(To::GroupCoordinator(group.clone()), 1, request, group);
            (lab.ask(question, |reply| Ok((reply.error_code, ()))).await?, UNKNOWN_MEMBER_ID)
        }
        Owned::Group(group) => {
            let version = lab.subject.version::<DeleteGroupsRequest>(NEWEST)?;
            let request = DeleteGroupsRequest::default().with_groups_names(vec![text(group)]);
            let question = Question::new(To::GroupCoordinator(group.clone()), version, request, group);
            (lab.ask(question, |reply| Ok((only(reply.results)?.error_code, ()))).await?, GROUP_ID_NOT_FOUND)
        }
        Owned::Topic(topic) => {
            let version = lab.subject.version::<DeleteTopicsRequest>(NEWEST)?;
            let question =
                Question::new(To::Controller, version, requests::delete_topic(version, topic), topic);
            let question = question.heeding(UNKNOWN_TOPIC_OR_PARTITION);
            let answer = lab.ask(question, |reply| Ok((only(reply.responses)?.error_code, ()))).await?;
            (answer, UNKNOWN_TOPIC_OR_PARTITION)
        }
    };
    if answer.result == Err(absent) { Ok(()) } else { answer.accepted() }
}
