//! A transactional producer's identity, and the requests that it sends.

use std::collections::BTreeMap;
use std::fmt;

use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, ApiKey, DescribeTransactionsRequest, EndTxnRequest,
    InitProducerIdRequest,
};
use kafka_txn::ErrorCode;
use protocol_tests::raw::code::*;
use protocol_tests::raw::{Batch, Producer, Protocol, requests};

use super::answer::Answer;
use super::group::Group;
use super::lab::{Lab, NEWEST, NOT_YET, Question, To, only};
use super::names::Owned;
use super::partition::Partition;
use crate::check::Checked;

/// In place of the pair that a producer holds, when it has none.
pub(super) const NOBODY: Producer = (-1, -1);
/// Longer than a check, and within every broker's default limit.
pub(super) const TIMEOUT_MS: i32 = 60_000;

/// A clone keeps the pair that it had, as a zombie or a late request does.
#[derive(Clone)]
pub(super) struct Txn<'a> {
    pub(super) lab: &'a Lab<'a>,
    pub(super) id: String,
    pub(super) producer: Producer,
    pub(super) timeout_ms: i32,
    /// The next sequence of each partition, under the current pair.
    sequences: BTreeMap<String, i32>,
}

impl Lab<'_> {
    /// A new idempotent producer.
    pub(super) async fn producer(&self) -> Checked<Producer> {
        self.producer_from(self.subject.brokers[0]).await
    }

    pub(super) async fn producer_from(&self, broker: i32) -> Checked<Producer> {
        let request = requests::init_producer_id(None, TIMEOUT_MS, NOBODY);
        self.init(To::Broker(broker), request, "no transactional id".to_owned()).await?.accepted()
    }

    /// A new transactional id, initialized.
    pub(super) async fn txn(&self) -> Checked<Txn<'_>> {
        self.unborn_txn().successor().await
    }

    /// A new transactional id, of which no broker has heard.
    pub(super) fn unborn_txn(&self) -> Txn<'_> {
        Txn::unborn(self, self.subject.names.unused("id"))
    }

    async fn init(&self, to: To, request: InitProducerIdRequest, about: String) -> Checked<Answer<Producer>> {
        let version = self.subject.version::<InitProducerIdRequest>(NEWEST)?;
        let question = Question::new(to, version, request, about).giving("producer");
        self.ask(question, |reply| match (reply.error_code, (reply.producer_id.0, reply.producer_epoch)) {
            (NONE, (..0, _) | (_, ..0)) => Err("it grants a negative producer id or epoch"),
            reading => Ok(reading),
        })
        .await
    }
}

impl<'a> Txn<'a> {
    pub(super) fn unborn(lab: &'a Lab<'a>, id: String) -> Self {
        Self { lab, id, producer: NOBODY, timeout_ms: TIMEOUT_MS, sequences: BTreeMap::new() }
    }

    pub(super) fn holding(&self, producer: Producer) -> Self {
        Self { producer, sequences: BTreeMap::new(), ..self.clone() }
    }

    pub(super) fn with_timeout(&self, timeout_ms: i32) -> Self {
        Self { timeout_ms, ..self.clone() }
    }

    /// The pair that is `steps` epochs on.
    pub(super) fn ahead(&self, steps: i16) -> Producer {
        (self.producer.0, self.producer.1.saturating_add(steps))
    }

    pub(super) fn coordinator(&self) -> To {
        To::TransactionCoordinator(self.id.clone())
    }

    /// Tells the cleanup that the next request may open a transaction.
    pub(super) fn may_open(&self) {
        self.lab.subject.names.record(Owned::TransactionalId(self.id.clone()));
    }

    /// A new instance with the same id, which fences this one.
    pub(super) async fn successor(&self) -> Checked<Self> {
        Ok(self.holding(self.holding(NOBODY).init().await?.accepted()?))
    }

    /// InitProducerId with the pair that this holds.
    pub(super) async fn init(&self) -> Checked<Answer<Producer>> {
        if self.producer != NOBODY {
            self.lab.needs(ApiKey::InitProducerId, 3)?;
        }
        let request = requests::init_producer_id(Some(&self.id), self.timeout_ms, self.producer);
        self.lab.init(self.coordinator(), request, format!("{self}, timeout {} ms", self.timeout_ms)).await
    }

    pub(super) async fn add(&self, partition: &Partition<'_>) -> Checked<Answer> {
        let answer = self.lab.ask(self.adding(&partition.topic, &[partition.index])?, |reply| {
            Ok((
                only(only(reply.results_by_topic_v3_and_below)?.results_by_partition)?.partition_error_code,
                (),
            ))
        });
        answer.await
    }

    /// Gives each partition's code, by index.
    pub(super) async fn add_all(&self, topic: &str, indexes: &[i32]) -> Checked<Answer<Vec<ErrorCode>>> {
        let question = self.adding(topic, indexes)?.giving("codes");
        let answer = self.lab.ask(question, |reply| {
            let mut results = only(reply.results_by_topic_v3_and_below)?.results_by_partition;
            results.sort_by_key(|it| it.partition_index);
            let codes = results.iter().map(|it| it.partition_error_code);
            let passing = codes.clone().find(|it| *it != UNKNOWN_TOPIC_OR_PARTITION && NOT_YET.contains(it));
            Ok((passing.unwrap_or(NONE), codes.map(ErrorCode::new).collect()))
        });
        answer.await
    }

    fn adding(&self, topic: &str, indexes: &[i32]) -> Checked<Question<AddPartitionsToTxnRequest>> {
        self.may_open();
        let version = self.lab.subject.version::<AddPartitionsToTxnRequest>(3)?;
        let request = requests::add_partitions(&self.id, self.producer, topic, indexes);
        Ok(Question::new(self.coordinator(), version, request, format_args!("{self}, {topic}/{indexes:?}")))
    }

    pub(super) async fn add_offsets(&self, group: &Group<'_>) -> Checked<Answer> {
        self.may_open();
        let version = self.lab.subject.version::<AddOffsetsToTxnRequest>(NEWEST)?;
        let request = requests::add_offsets(&self.id, self.producer, &group.id);
        let question =
            Question::new(self.coordinator(), version, request, format_args!("{self}, {}", group.id));
        self.lab.ask(question, |reply| Ok((reply.error_code, ()))).await
    }

    /// Sends one record, and nothing else.
    pub(super) async fn produce(&self, partition: &Partition<'_>, sequence: i32) -> Checked<Answer<i64>> {
        self.may_open();
        let batch = Batch::transactional(self.producer, sequence);
        partition.produce_as(Some(&self.id), self.lab.protocol.cap(11), batch, |_| ()).await
    }

    /// Writes one record as a correct producer does, and returns its offset.
    pub(super) async fn write(&mut self, partition: &Partition<'_>) -> Checked<i64> {
        if self.lab.protocol == Protocol::V1 {
            self.add(partition).await?.accepted()?;
        }
        let sequence = self.sequences.get(&partition.to_string()).copied().unwrap_or(0);
        let offset = self.produce(partition, sequence).await?.accepted()?;
        self.sequences.insert(partition.to_string(), sequence + 1);
        Ok(offset)
    }

    /// Gives the pair for the next transaction.
    pub(super) async fn end(&self, commit: bool) -> Checked<Answer<Producer>> {
        self.end_up_to(self.lab.protocol.cap(4), commit).await
    }

    pub(super) async fn end_up_to(&self, cap: i16, commit: bool) -> Checked<Answer<Producer>> {
        let version = self.lab.subject.version::<EndTxnRequest>(cap)?;
        let request = requests::end_txn(&self.id, self.producer, commit);
        let about = format!("{self}, {}", if commit { "commit" } else { "abort" });
        let question = Question::new(self.coordinator(), version, request, about);
        let answer = self.lab.ask(question.giving(if version < 5 { "" } else { "producer" }), |reply| {
            let next = (reply.producer_id.0, reply.producer_epoch);
            Ok((reply.error_code, if version < 5 { self.producer } else { next }))
        });
        answer.await
    }

    /// Ends the transaction and adopts the next pair, without waiting for the markers.
    pub(super) async fn decide(&mut self, commit: bool) -> Checked {
        let next = self.end(commit).await?.accepted()?;
        if next != self.producer {
            *self = self.holding(next);
        }
        Ok(())
    }

    /// Ends the transaction, adopts the next pair and waits for the markers.
    pub(super) async fn finish(&mut self, commit: bool) -> Checked {
        let ended = self.clone();
        self.decide(commit).await?;
        if !self.lab.subject.offers(ApiKey::DescribeTransactions, 0) {
            // A repeat is told CONCURRENT_TRANSACTIONS until they are written.
            return ended.end(commit).await.map(drop);
        }
        self.await_markers().await
    }

    /// Waits while the coordinator says that it is writing markers.
    pub(super) async fn await_markers(&self) -> Checked {
        if !self.lab.subject.offers(ApiKey::DescribeTransactions, 0) {
            return Ok(());
        }
        let written = async || {
            let described = self.describe().await?.result;
            Ok((!described.is_ok_and(|it| it.0.transaction_state.starts_with("Prepare"))).then_some(()))
        };
        self.lab.eventually("the transaction's markers", written).await
    }

    pub(super) async fn describe(&self) -> Checked<Answer<Described>> {
        let version = self.lab.subject.version::<DescribeTransactionsRequest>(NEWEST)?;
        let request = requests::describe_transaction(&self.id);
        let question = Question::new(self.coordinator(), version, request, &self.id).giving("state");
        self.lab
            .ask(question, |reply| only(reply.transaction_states).map(|it| (it.error_code, Described(it))))
            .await
    }
}

impl fmt::Display for Txn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.producer {
            NOBODY => write!(f, "{} as a new producer", self.id),
            producer => write!(f, "{} as {producer:?}", self.id),
        }
    }
}

#[derive(PartialEq)]
pub(super) struct Described(pub(super) TransactionState);

impl fmt::Debug for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {:?}", self.0.transaction_state, (self.0.producer_id.0, self.0.producer_epoch))
    }
}
