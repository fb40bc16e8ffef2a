//! What can go wrong, and what each failure says about the records involved.

mod code;
mod kind;
mod outcome;
mod prepared;

use std::fmt;
use std::sync::Arc;

pub use code::ErrorCode;
pub use kind::ErrorKind;
pub use outcome::{CommitError, DeliveryError, TrySendError, Undelivered};
pub use prepared::{PreparedAbortError, PreparedCommitError};

use crate::types::TopicPartition;

/// Why an operation failed. It is cheap to clone, since one failure often ends many sends.
///
/// The message holds the whole chain of causes and no control characters.
///
/// An outcome such as [`DeliveryError`] gives it as `cause`, and not as its `source`. So code that searches a chain for
/// a retriable error cannot take an unknown outcome for one that is safe to repeat.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    code: Option<ErrorCode>,
    partition: Option<TopicPartition>,
    message: String,
}

impl Error {
    /// The class of the failure, for code that reacts to it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The broker's error code, if the failure began with one, or the one with which a broker would refuse an
    /// argument that was not sent.
    pub fn code(&self) -> Option<ErrorCode> {
        self.0.code
    }

    /// For an error from a consumer's `recv`: the partition that cannot be read, if it is about one.
    pub fn partition(&self) -> Option<&TopicPartition> {
        self.0.partition.as_ref()
    }

    /// Whether the same work could succeed if it were done again.
    ///
    /// This does not say that repeating it is *safe*: [`DeliveryError`] and [`CommitError`] do.
    pub fn is_retriable(&self) -> bool {
        self.0.kind.is_retriable()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::build(kind, None, message)
    }

    pub(crate) fn config(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    /// An argument that a broker would refuse with `code`.
    pub(crate) fn invalid(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self::build(ErrorKind::Config, Some(code), message)
    }

    /// A broker answered `doing` with `code`.
    pub(crate) fn refused(code: ErrorCode, doing: impl fmt::Display) -> Self {
        let error = Self::build(ErrorKind::of(code), Some(code), format_args!("{doing}: {code}"));
        error.explained(hint(code))
    }

    pub(crate) fn about(mut self, partition: &TopicPartition) -> Self {
        Arc::make_mut(&mut self.0).partition = Some(partition.clone());
        self
    }

    /// Appends what to do about it.
    pub(crate) fn advised(self, advice: impl fmt::Display) -> Self {
        Self::build(self.kind(), self.code(), format_args!("{self}; {advice}"))
    }

    /// Appends the explanation that some replies carry beside their code.
    pub(crate) fn explained(self, explanation: Option<&str>) -> Self {
        match explanation {
            Some(text) if !text.is_empty() => {
                Self::build(self.kind(), self.code(), format_args!("{self}: {text}"))
            }
            _ => self,
        }
    }

    pub(crate) fn context(&self, doing: impl fmt::Display) -> Self {
        self.caused(self.kind(), doing)
    }

    /// A failure of another kind, with this one as its cause.
    pub(crate) fn caused(&self, kind: ErrorKind, what: impl fmt::Display) -> Self {
        Self::build(kind, self.code(), format_args!("{what}: {self}"))
    }

    /// For a topic that is known to exist: a broker that does not know it is only behind.
    pub(crate) fn behind_if_unknown(self) -> Self {
        match self.kind() {
            ErrorKind::UnknownTopic => self.caused(ErrorKind::Unavailable, "the leader is behind"),
            _ => self,
        }
    }

    /// A deadline passed. `last` is the latest failure met while trying, which is what the user must fix.
    pub(crate) fn timed_out(what: impl fmt::Display, last: Option<&Self>) -> Self {
        match last {
            Some(last) => last.caused(ErrorKind::TimedOut, what),
            None => Self::new(ErrorKind::TimedOut, what),
        }
    }

    fn build(kind: ErrorKind, code: Option<ErrorCode>, text: impl fmt::Display) -> Self {
        // Brokers and users supply parts of the text, and it ends up on terminals.
        let mut message = String::new();
        for character in text.to_string().chars() {
            if character.is_control() {
                message.extend(character.escape_default());
            } else {
                message.push(character);
            }
        }
        Self(Arc::new(Details { kind, code, partition: None, message }))
    }
}

/// What a code leaves unsaid. A broker says which kind of resource is forbidden, for one, but not which operation.
fn hint(code: ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
            "an ACL on the topic is missing; producing needs Write, consuming or committing offsets Read, \
             creating it Create, and other administration Delete, Alter, DescribeConfigs or AlterConfigs"
        }
        ErrorCode::GROUP_AUTHORIZATION_FAILED => {
            "an ACL on the group is missing; joining it or committing offsets needs Read, and deleting Delete"
        }
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => {
            "an ACL on the transactional id is missing; transactions need Write, and looking at them Describe"
        }
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            "an ACL is missing; a producer needs Write on a topic, and administration Alter, \
             DescribeConfigs or AlterConfigs on the cluster"
        }
        ErrorCode::INVALID_PRODUCER_ID_MAPPING => {
            "the coordinator forgets a transactional id that is idle for `transactional.id.expiration.ms`"
        }
        _ => return None,
    })
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_broker_cannot_control_a_terminal() {
        let error = Error::refused(ErrorCode::INVALID_RECORD, "writing").explained(Some("\x1b[2J\n"));
        assert_eq!(error.to_string(), r"writing: INVALID_RECORD (87): \u{1b}[2J\n");
    }
}
