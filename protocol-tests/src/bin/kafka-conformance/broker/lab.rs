//! One check's line to the cluster. It finds the broker for each request, repeats the request while the answer
//! says "not yet", and notes every exchange.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::time::Duration;

use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{ApiKey, FindCoordinatorRequest, MetadataRequest};
use kafka_protocol::protocol::Request;
use kafka_txn::Client;
use protocol_tests::raw::code::*;
use protocol_tests::raw::{Protocol, requests};
use tokio::time::Instant;

use super::answer::{Answer, expect};
use super::subject::{Subject, api_name, exchange};
use crate::check::{Checked, Finding};
use crate::evidence::Evidence;

/// As a cap on a request's version: none.
pub(super) const NEWEST: i16 = i16::MAX;

/// After these, any client looks the broker up again and repeats the request.
pub(super) const NOT_YET: [i16; 12] = [
    UNKNOWN_TOPIC_OR_PARTITION,
    LEADER_NOT_AVAILABLE,
    NOT_LEADER_OR_FOLLOWER,
    COORDINATOR_LOAD_IN_PROGRESS,
    COORDINATOR_NOT_AVAILABLE,
    NOT_COORDINATOR,
    NOT_ENOUGH_REPLICAS,
    NOT_CONTROLLER,
    CONCURRENT_TRANSACTIONS,
    OFFSET_NOT_AVAILABLE,
    THROTTLING_QUOTA_EXCEEDED,
    UNKNOWN_TOPIC_ID,
];
const IN_DOUBT: [i16; 2] = [REQUEST_TIMED_OUT, NOT_ENOUGH_REPLICAS_AFTER_APPEND];
const DENIED: [i16; 5] = [
    POLICY_VIOLATION,
    TOPIC_AUTHORIZATION_FAILED,
    GROUP_AUTHORIZATION_FAILED,
    CLUSTER_AUTHORIZATION_FAILED,
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum To {
    Broker(i32),
    Controller,
    Leader(String, i32),
    GroupCoordinator(String),
    TransactionCoordinator(String),
}

pub(super) struct Question<R> {
    to: To,
    version: i16,
    request: R,
    about: String,
    label: &'static str,
    heeded: Option<i16>,
}

impl<R> Question<R> {
    /// `about` is what the evidence says of the request.
    pub(super) fn new(to: To, version: i16, request: R, about: impl Display) -> Self {
        Self { to, version, request, about: about.to_string(), label: "", heeded: None }
    }

    /// Shows the answer's value in the evidence, as a `label`.
    pub(super) fn giving(self, label: &'static str) -> Self {
        Self { label, ..self }
    }

    /// Takes this one of [`NOT_YET`] for an answer.
    pub(super) fn heeding(self, code: i16) -> Self {
        Self { heeded: Some(code), ..self }
    }
}

/// The error code and the value in a reply, or what is wrong with it.
pub(super) type Reading<T> = Result<(i16, T), &'static str>;

/// The entry of a reply to a request about one thing.
pub(super) fn only<T>(entries: Vec<T>) -> Result<T, &'static str> {
    let [entry] = entries.try_into().map_err(|_| "it does not have one entry for what was asked")?;
    Ok(entry)
}

pub(super) struct Lab<'a> {
    pub(super) subject: &'a Subject,
    /// What this check's transactions speak.
    pub(super) protocol: Protocol,
    evidence: Evidence,
    client: RefCell<Client>,
    routes: RefCell<BTreeMap<To, i32>>,
    /// A little before the deadline, so that the finding can say what was awaited.
    give_up: Instant,
}

impl<'a> Lab<'a> {
    pub(super) async fn open(subject: &'a Subject, protocol: Protocol, evidence: Evidence) -> Checked<Self> {
        let give_up = Instant::now() + subject.deadline.mul_f32(0.95);
        let client = RefCell::new(subject.lend().await?);
        Ok(Self { subject, protocol, evidence, client, routes: RefCell::default(), give_up })
    }

    /// Hands the connections on to another check.
    pub(super) fn close(self) {
        self.subject.take_back(self.client.into_inner());
    }

    /// The same check on further connections.
    pub(super) async fn sibling(&self) -> Checked<Self> {
        let sibling = Self::open(self.subject, self.protocol, self.evidence.clone()).await?;
        Ok(Self { give_up: self.give_up, ..sibling })
    }

    /// Closes every connection, as a process that dies does.
    pub(super) async fn reconnect(&self) -> Checked {
        self.client.replace(self.subject.connect().await?);
        self.routes.take();
        self.note("(all connections are closed, and new ones opened)");
        Ok(())
    }

    pub(super) fn note(&self, line: impl Display) {
        self.evidence.note(line);
    }

    pub(super) fn needs(&self, api: ApiKey, version: i16) -> Checked {
        match self.subject.offers(api, version) {
            true => Ok(()),
            false => Err(Finding::unsupported(format_args!("needs {api:?} v{version}"))),
        }
    }

    /// Every release that has TRANSACTION_ABORTABLE checks writes with the coordinator. Nothing else tells.
    pub(super) fn needs_verified_writes(&self) -> Checked {
        self.needs(ApiKey::Produce, 11)
    }

    /// A coordinator's codes for an old epoch. Kafka 2.5 predates PRODUCER_FENCED.
    pub(super) fn fenced(&self) -> [i16; 2] {
        match self.subject.offers(ApiKey::EndTxn, 2) {
            true => [PRODUCER_FENCED, INVALID_PRODUCER_EPOCH],
            false => [INVALID_PRODUCER_EPOCH, PRODUCER_FENCED],
        }
    }

    /// [`expect`], for what Apache Kafka does and no client relies on.
    pub(super) fn strictly<T: Debug + PartialEq>(&self, what: &str, found: T, expected: T) -> Checked {
        if self.subject.strict { expect(what, found, expected) } else { Ok(()) }
    }

    pub(super) fn time_left(&self) -> Duration {
        self.give_up.saturating_duration_since(Instant::now())
    }

    /// Polls until `attempt` gives a value.
    pub(super) async fn eventually<T>(
        &self,
        what: impl Display,
        mut attempt: impl AsyncFnMut() -> Checked<Option<T>>,
    ) -> Checked<T> {
        let mut pause = Duration::from_millis(5);
        loop {
            if let Some(value) = attempt().await? {
                return Ok(value);
            }
            if self.time_left().is_zero() {
                return Err(Finding::failed(format_args!("gave up waiting for {what}")));
            }
            tokio::time::sleep(pause.min(self.time_left())).await;
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    }

    /// Asks until the answer is none of [`NOT_YET`].
    pub(super) async fn ask<R: Request, T: Debug>(
        &self,
        question: Question<R>,
        read: impl Fn(R::Response) -> Reading<T>,
    ) -> Checked<Answer<T>> {
        let what = format!("a final answer to {}", api_name::<R>());
        self.eventually(what, async || {
            let Some(broker) = self.route(&question.to).await? else { return Ok(None) };
            let answer = self.ask_once(broker, &question, &read).await?;
            if answer.is_none() {
                self.routes.borrow_mut().remove(&question.to);
            }
            Ok(answer)
        })
        .await
    }

    /// `None` if the answer is "not yet".
    async fn ask_once<R: Request, T: Debug>(
        &self,
        broker: i32,
        question: &Question<R>,
        read: impl Fn(R::Response) -> Reading<T>,
    ) -> Checked<Option<Answer<T>>> {
        let Question { version, request, about, label, heeded, .. } = question;
        // The run's stem is in the report's heading, and would only lengthen each line.
        let about = about.replace(self.subject.names.stem(), "");
        let line = format!("{} v{version} to broker {broker}: {about}", api_name::<R>());
        let mut pending = Pending { evidence: &self.evidence, line: Some(line) };
        let client = self.client.borrow().clone();
        let reply = exchange(&client, broker, request, *version).await;
        let request = pending.line.take().unwrap_or_default();
        let reading = reply.and_then(|(reply, excess)| match excess {
            1.. if self.subject.strict => Err(format!("a reply with {excess} bytes after its end")),
            _ => read(reply).map_err(|cause| format!("a senseless reply: {cause}")),
        });
        let (code, value) = reading.map_err(|cause| {
            self.note(format_args!("{request} -> {cause}"));
            Finding::failed(format_args!("{request} -> {cause}"))
        })?;
        let result = if code == NONE { Ok(value) } else { Err(code) };
        let answer = Answer { request, label, result, strict: self.subject.strict };
        self.note(&answer);
        if DENIED.contains(&code) {
            self.subject.denied.set(true);
            return Err(Finding::inconclusive(format_args!("{answer}; the login lacks a permission")));
        }
        if IN_DOUBT.contains(&code) {
            return Err(Finding::inconclusive(format_args!("{answer}; it may or may not have been applied")));
        }
        Ok((*heeded == Some(code) || !NOT_YET.contains(&code)).then_some(answer))
    }

    /// `None` if the cluster cannot name the broker yet.
    async fn route(&self, to: &To) -> Checked<Option<i32>> {
        if let Some(broker) = self.routes.borrow().get(to) {
            return Ok(Some(*broker));
        }
        let found = match to {
            To::Broker(broker) => Some(*broker),
            To::Controller => self.controller().await?,
            To::GroupCoordinator(id) => self.coordinator(0, id).await?,
            To::TransactionCoordinator(id) => self.coordinator(1, id).await?,
            To::Leader(topic, index) => {
                let topic = self.metadata(self.subject.brokers[0], topic, false).await?;
                let mut partitions = topic.iter().flat_map(|topic| &topic.0.partitions);
                partitions.find(|it| it.partition_index == *index).map(|it| it.leader_id.0)
            }
        };
        let found = found.filter(|broker| *broker >= 0);
        self.routes.borrow_mut().extend(found.map(|broker| (to.clone(), broker)));
        Ok(found)
    }

    async fn look_up<R: Request, T: Debug>(
        &self,
        question: Question<R>,
        read: impl Fn(R::Response) -> Reading<T>,
    ) -> Checked<Option<T>> {
        let broker = if let To::Broker(broker) = question.to { broker } else { self.subject.brokers[0] };
        self.ask_once(broker, &question, read).await?.map(Answer::accepted).transpose()
    }

    /// A cluster that names no controller among its brokers takes the request anywhere.
    async fn controller(&self) -> Checked<Option<i32>> {
        let (version, brokers) = (self.subject.version::<MetadataRequest>(NEWEST)?, &self.subject.brokers);
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        let question = Question::new(To::Controller, version, request, "no topic").giving("controller");
        let named = self.look_up(question, |reply| Ok((NONE, reply.controller_id.0))).await?;
        Ok(named.filter(|it| brokers.contains(it)).or(Some(brokers[0])))
    }

    async fn coordinator(&self, key_type: i8, key: &str) -> Checked<Option<i32>> {
        self.needs(ApiKey::FindCoordinator, key_type.into())?;
        let version = self.subject.version::<FindCoordinatorRequest>(NEWEST)?;
        let request = requests::find_coordinator(version, key_type, key);
        let question = Question::new(To::Broker(self.subject.brokers[0]), version, request, key);
        self.look_up(question.giving("broker"), |reply| match version {
            ..4 => Ok((reply.error_code, reply.node_id.0)),
            _ => only(reply.coordinators).map(|it| (it.error_code, it.node_id.0)),
        })
        .await
    }

    /// `None` if the broker does not know the topic yet.
    pub(super) async fn metadata(&self, broker: i32, topic: &str, create: bool) -> Checked<Option<Layout>> {
        let version = self.subject.version::<MetadataRequest>(NEWEST)?;
        let request = requests::metadata(version, topic, create);
        let question = Question::new(To::Broker(broker), version, request, topic).giving("leaders");
        self.look_up(question, |reply| only(reply.topics).map(|it| (it.error_code, Layout(it)))).await
    }
}

pub(super) struct Layout(pub(super) MetadataResponseTopic);

impl Debug for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.partitions.iter().map(|it| it.leader_id.0)).finish()
    }
}

/// Notes a request whose check is dropped while it waits.
struct Pending<'a> {
    evidence: &'a Evidence,
    line: Option<String>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(line) = &self.line {
            self.evidence.note(format_args!("{line} -> no reply yet"));
        }
    }
}
