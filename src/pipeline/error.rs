//! How a processor or a sink fails, and why a pipeline stops.

use std::fmt::{self, Display};

use crate::error::{Error, ErrorKind};
use crate::types::TopicPartition;

pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a processor or a sink did not succeed, and what the pipeline should do about it. None of that call's
/// effects count.
///
/// `?` on any error gives [`stop`](Self::stop), so nothing is skipped by accident.
#[derive(Debug)]
pub struct ProcessError(Box<(Verdict, Cause)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Reject,
    Retry,
    Stop,
}

impl ProcessError {
    /// The record itself is bad, and would be again. What follows is set with
    /// [`on_reject`](crate::PipelineConfig::on_reject). From a sink, this is the same as `stop`.
    pub fn reject(cause: impl Into<Cause>) -> Self {
        Self(Box::new((Verdict::Reject, cause.into())))
    }

    /// Something else is failing for now, such as a database. The same work is tried again after a pause, for as
    /// long as it takes.
    pub fn retry(cause: impl Into<Cause>) -> Self {
        Self(Box::new((Verdict::Retry, cause.into())))
    }

    /// The pipeline commits what came before, and stops.
    pub fn stop(cause: impl Into<Cause>) -> Self {
        Self(Box::new((Verdict::Stop, cause.into())))
    }

    /// Whether it asks to [reject](Self::reject) the record.
    pub fn is_reject(&self) -> bool {
        self.0.0 == Verdict::Reject
    }

    /// Whether it asks for a [retry](Self::retry).
    pub fn is_retry(&self) -> bool {
        self.0.0 == Verdict::Retry
    }

    /// The error that it was made from.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.0.1
    }

    pub(super) fn into_parts(self) -> (Verdict, Cause) {
        *self.0
    }
}

impl<E: Into<Cause>> From<E> for ProcessError {
    fn from(cause: E) -> Self {
        Self::stop(cause)
    }
}

impl Display for ProcessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.1.fmt(f)
    }
}

/// The class of a [`PipelineError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PipelineErrorKind {
    /// The settings are invalid, or ask for more than the source or the sink can give.
    Config,
    /// The processor rejected a record.
    Rejected,
    /// The processor or the sink asked to stop.
    Stopped,
    /// The processor panicked. Nothing since the last checkpoint is committed.
    Panicked,
    /// Kafka refused something for good, or the input is no longer there. The cause is an [`Error`].
    Kafka,
    /// A newer instance has this one's name.
    Fenced,
    /// The last checkpoint may or may not be committed. The next run finds out, and keeps the guarantee.
    Unknown,
    /// The state exceeds its budget, or what is stored is damaged or belongs to other input.
    State,
    /// A replay gave another result. Nothing since the last checkpoint is committed.
    Diverged,
    /// The shutdown timed out. Nothing since the last checkpoint is committed.
    TimedOut,
}

/// Why a pipeline stopped before it was asked to. The message has no control characters.
#[derive(thiserror::Error)]
#[error("{}", .0.message)]
pub struct PipelineError(Box<Details>);

struct Details {
    kind: PipelineErrorKind,
    input: Option<(TopicPartition, i64)>,
    cause: Cause,
    message: String,
}

impl PipelineError {
    /// The class of the failure.
    pub fn kind(&self) -> PipelineErrorKind {
        self.0.kind
    }

    /// The partition and the offset of the input record at fault, if there is one.
    pub fn input(&self) -> Option<(&TopicPartition, i64)> {
        self.0.input.as_ref().map(|(partition, offset)| (partition, *offset))
    }

    /// The error underneath, for downcasting: the processor's, the sink's, or an [`Error`].
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.0.cause
    }

    pub(super) fn new(kind: PipelineErrorKind, cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self(Box::new(Details { kind, input: None, message: printable(&cause), cause }))
    }

    pub(super) fn config(why: impl Display) -> Self {
        Self::new(PipelineErrorKind::Config, why.to_string())
    }

    pub(super) fn state(why: impl Display) -> Self {
        Self::new(PipelineErrorKind::State, why.to_string())
    }

    pub(super) fn context(mut self, what: impl Display) -> Self {
        self.0.message = printable(format_args!("{what}: {self}"));
        self
    }

    pub(super) fn with_kind(mut self, kind: PipelineErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// `what` happened to an input record, as in "the processor rejected".
    pub(super) fn at(self, what: &str, partition: &TopicPartition, offset: i64) -> Self {
        let (topic, number) = (partition.topic(), partition.partition());
        let mut error =
            self.context(format_args!("{what} topic `{topic}`, partition {number}, offset {offset}"));
        error.0.input = Some((partition.clone(), offset));
        error
    }
}

impl From<Error> for PipelineError {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Config => PipelineErrorKind::Config,
            ErrorKind::Fenced => PipelineErrorKind::Fenced,
            _ => PipelineErrorKind::Kafka,
        };
        Self::new(kind, error)
    }
}

impl fmt::Debug for PipelineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

/// A processor's errors often quote the record, and end up on terminals.
pub(super) fn printable(text: impl Display) -> String {
    Error::config(text).to_string()
}
