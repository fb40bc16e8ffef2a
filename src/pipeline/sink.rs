//! Where a pipeline's output goes.

use std::collections::BTreeMap;
use std::fmt;

use futures_util::future::BoxFuture;

use super::error::ProcessError;
use super::outputs::Outputs;
use crate::types::{StoredOffset, TopicPartition};

/// Where a pipeline's output goes, which limits what the pipeline can [promise](crate::Guarantee).
///
/// A sink other than Kafka gets all the output since the last checkpoint in one call.
pub struct Sink(pub(super) Erased);

pub(super) enum Erased {
    Kafka,
    Transactional(Box<dyn ErasedStore>),
    Idempotent(Write),
    Function(Write),
}

pub(super) type Write = Box<dyn FnMut(Outputs) -> BoxFuture<'static, Result<(), ProcessError>> + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SinkKind {
    Kafka,
    Transactional,
    Idempotent,
    Function,
}

impl Sink {
    /// Kafka topics, which can give any guarantee.
    pub fn kafka() -> Self {
        Self(Erased::Kafka)
    }

    /// A store that commits results and offsets together, which gives exactly-once.
    pub fn transactional(store: impl TransactionalStore) -> Self {
        Self(Erased::Transactional(Box::new(store)))
    }

    /// A function that stores each output under its [id](crate::Output::id) and drops one whose id it has. That is
    /// its promise, and gives effectively-once. It returns once the output is durable.
    pub fn idempotent<F>(write: impl FnMut(Outputs) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), ProcessError>> + Send + 'static,
    {
        Self(Erased::Idempotent(erase(write)))
    }

    /// Any other function, which gives at-least-once or at-most-once. It returns once the output is durable.
    pub fn function<F>(write: impl FnMut(Outputs) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), ProcessError>> + Send + 'static,
    {
        Self(Erased::Function(erase(write)))
    }

    pub(super) fn kind(&self) -> SinkKind {
        match self.0 {
            Erased::Kafka => SinkKind::Kafka,
            Erased::Transactional(_) => SinkKind::Transactional,
            Erased::Idempotent(_) => SinkKind::Idempotent,
            Erased::Function(_) => SinkKind::Function,
        }
    }
}

fn erase<F>(mut write: impl FnMut(Outputs) -> F + Send + 'static) -> Write
where
    F: Future<Output = Result<(), ProcessError>> + Send + 'static,
{
    Box::new(move |outputs| Box::pin(write(outputs)))
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sink").field(&self.kind()).finish()
    }
}

/// A store that keeps a pipeline's results and its input offsets in one transaction, such as a database.
///
/// Reading starts from the store's offsets. The group's are only a copy, for lag monitors. After a commit fails
/// in any way, the pipeline reads the offsets back and goes on from them, so a store need not know whether it landed.
pub trait TransactionalStore: Send + 'static {
    /// The offsets of those partitions that have one. If a commit for them may still be running, this waits for
    /// it, as taking its lock does.
    fn offsets(
        &mut self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> impl Future<Output = Result<BTreeMap<TopicPartition, StoredOffset>, ProcessError>> + Send;

    /// Does all of this or none of it: checks that each partition's offset is the [expected](Advance::expected) one,
    /// applies the outputs, and stores the new offsets. The check is what stops a zombie. If it fails, return
    /// [`ProcessError::retry`].
    fn commit(
        &mut self,
        group: &str,
        advances: &[Advance],
        outputs: &Outputs,
    ) -> impl Future<Output = Result<(), ProcessError>> + Send;
}

/// How far one partition moves in a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advance {
    pub(super) partition: TopicPartition,
    pub(super) expected: Option<i64>,
    pub(super) next: StoredOffset,
}

impl Advance {
    /// The input partition.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// The offset that the store must have now, or `None` if it must have none.
    pub fn expected(&self) -> Option<i64> {
        self.expected
    }

    /// What to store instead.
    pub fn next(&self) -> StoredOffset {
        self.next
    }
}

pub(super) trait ErasedStore: Send {
    fn offsets<'a>(
        &'a mut self,
        group: &'a str,
        partitions: &'a [TopicPartition],
    ) -> BoxFuture<'a, Result<BTreeMap<TopicPartition, StoredOffset>, ProcessError>>;

    fn commit<'a>(
        &'a mut self,
        group: &'a str,
        advances: &'a [Advance],
        outputs: &'a Outputs,
    ) -> BoxFuture<'a, Result<(), ProcessError>>;
}

impl<S: TransactionalStore> ErasedStore for S {
    fn offsets<'a>(
        &'a mut self,
        group: &'a str,
        partitions: &'a [TopicPartition],
    ) -> BoxFuture<'a, Result<BTreeMap<TopicPartition, StoredOffset>, ProcessError>> {
        Box::pin(TransactionalStore::offsets(self, group, partitions))
    }

    fn commit<'a>(
        &'a mut self,
        group: &'a str,
        advances: &'a [Advance],
        outputs: &'a Outputs,
    ) -> BoxFuture<'a, Result<(), ProcessError>> {
        Box::pin(TransactionalStore::commit(self, group, advances, outputs))
    }
}
