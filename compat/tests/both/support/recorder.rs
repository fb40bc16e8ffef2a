//! A context for every kind of client that writes down its callbacks.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, ThreadId};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{DeliveryResult, OwnedMessage};
use rdkafka::producer::ProducerContext;
use rdkafka::{ClientContext, Offset, Statistics, TopicPartitionList};

use super::{offsets, partitions};

/// A delivery report.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) opaque: usize,
    pub(crate) result: KafkaResult<()>,
    pub(crate) message: OwnedMessage,
    pub(crate) thread: ThreadId,
}

/// A rebalance hook and the partitions that it was given.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    PreAssign(Vec<i32>),
    PostAssign(Vec<i32>),
    PreRevoke(Vec<i32>),
    PostRevoke(Vec<i32>),
    Failed(KafkaError),
}

/// A call of a rebalance hook, and what the consumer said of itself during it.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) step: Step,
    pub(crate) assignment: Vec<i32>,
    pub(crate) lost: bool,
    pub(crate) thread: ThreadId,
}

pub(crate) type Commit = (KafkaResult<()>, Vec<(i32, Offset)>);

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) reports: Vec<Report>,
    pub(crate) calls: Vec<Call>,
    pub(crate) commits: Vec<Commit>,
    pub(crate) errors: Vec<(KafkaError, String)>,
    pub(crate) logs: Vec<(RDKafkaLogLevel, String, String)>,
    pub(crate) statistics: Vec<Statistics>,
}

/// Clones share their notes, which therefore outlive the client.
#[derive(Clone, Default)]
pub(crate) struct Recorder(Arc<Mutex<Seen>>);

impl Recorder {
    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        // A failed assertion that holds the lock must not panic again in the client's drop.
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub(crate) fn reports(&self) -> Vec<Report> {
        self.seen().reports.clone()
    }

    /// Each delivery report's opaque and result.
    pub(crate) fn outcomes(&self) -> Vec<(usize, KafkaResult<()>)> {
        self.reports().into_iter().map(|report| (report.opaque, report.result)).collect()
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.seen().calls.clone()
    }

    pub(crate) fn steps(&self) -> Vec<Step> {
        self.calls().into_iter().map(|call| call.step).collect()
    }

    pub(crate) fn commits(&self) -> Vec<Commit> {
        self.seen().commits.clone()
    }

    pub(crate) fn errors(&self) -> Vec<KafkaError> {
        self.seen().errors.iter().map(|(error, _)| error.clone()).collect()
    }

    fn note(&self, consumer: &BaseConsumer<Self>, step: Step) {
        let assignment = consumer.assignment().map_or(Vec::new(), |list| partitions(&list));
        let call =
            Call { step, assignment, lost: consumer.assignment_lost(), thread: thread::current().id() };
        self.seen().calls.push(call);
    }
}

impl ClientContext for Recorder {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        self.seen().logs.push((level, facility.to_owned(), text.to_owned()));
    }

    fn stats(&self, statistics: Statistics) {
        self.seen().statistics.push(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.seen().errors.push((error, reason.to_owned()));
    }
}

impl ProducerContext for Recorder {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, opaque: usize) {
        let (result, message) = match result {
            Ok(message) => (Ok(()), message.detach()),
            Err((error, message)) => (Err(error.clone()), message.detach()),
        };
        self.seen().reports.push(Report { opaque, result, message, thread: thread::current().id() });
    }
}

impl ConsumerContext for Recorder {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let step = match rebalance {
            Rebalance::Assign(list) => Step::PreAssign(partitions(list)),
            Rebalance::Revoke(list) => Step::PreRevoke(partitions(list)),
            Rebalance::Error(error) => Step::Failed(error.clone()),
        };
        self.note(consumer, step);
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let step = match rebalance {
            Rebalance::Assign(list) => Step::PostAssign(partitions(list)),
            Rebalance::Revoke(list) => Step::PostRevoke(partitions(list)),
            Rebalance::Error(error) => Step::Failed(error.clone()),
        };
        self.note(consumer, step);
    }

    fn commit_callback(&self, result: KafkaResult<()>, list: &TopicPartitionList) {
        self.seen().commits.push((result, offsets(list)));
    }
}
