//! Errors, and the code that stands for each failure of [`kafka_txn`].

use std::error::Error;
use std::ffi::NulError;
use std::fmt;
use std::sync::Arc;

use kafka_txn::ErrorKind;

pub use crate::types::RDKafkaErrorCode;
use crate::types::{RDKafkaConfRes, RDKafkaRespErr};

/// The result of most calls.
pub type KafkaResult<T> = Result<T, KafkaError>;

/// A status that may also mean success.
pub trait IsError {
    /// Whether it means a failure.
    fn is_error(&self) -> bool;
}

impl IsError for RDKafkaRespErr {
    fn is_error(&self) -> bool {
        *self != Self::RD_KAFKA_RESP_ERR_NO_ERROR
    }
}

impl IsError for RDKafkaConfRes {
    fn is_error(&self) -> bool {
        *self != Self::RD_KAFKA_CONF_OK
    }
}

impl IsError for RDKafkaError {
    fn is_error(&self) -> bool {
        self.code != RDKafkaErrorCode::NoError
    }
}

/// Why a transactional call failed, and what the program must do next. Two are equal if their codes are.
#[derive(Clone)]
pub struct RDKafkaError {
    code: RDKafkaErrorCode,
    class: Class,
    text: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// The call was wrong, and changed nothing.
    Misuse,
    Retriable,
    Abortable,
    Fatal,
}

impl RDKafkaError {
    pub(crate) fn new(class: Class, code: RDKafkaErrorCode, text: impl fmt::Display) -> Self {
        Self { code, class, text: text.to_string().into() }
    }

    /// The error's code.
    pub fn code(&self) -> RDKafkaErrorCode {
        self.code
    }

    /// The code's name in C, without its prefix.
    pub fn name(&self) -> String {
        self.code.name()
    }

    /// What happened, in words.
    pub fn string(&self) -> String {
        self.text.to_string()
    }

    /// Whether the producer is finished.
    pub fn is_fatal(&self) -> bool {
        self.class == Class::Fatal
    }

    /// Whether the same call should be made again.
    pub fn is_retriable(&self) -> bool {
        self.class == Class::Retriable
    }

    /// Whether the transaction will never commit, and must be aborted before the next.
    pub fn txn_requires_abort(&self) -> bool {
        self.class == Class::Abortable
    }
}

impl PartialEq for RDKafkaError {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}

impl Eq for RDKafkaError {}

impl fmt::Debug for RDKafkaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RDKafkaError({})", self.text)
    }
}

impl fmt::Display for RDKafkaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for RDKafkaError {}

/// A failure, under the name of the operation that met it.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum KafkaError {
    /// An administrative request has an invalid argument.
    AdminOpCreation(String),
    /// An administrative request failed as a whole.
    AdminOp(RDKafkaErrorCode),
    /// The client went away before it had a result.
    Canceled,
    /// A property was refused: how, why, its name and its value.
    ClientConfig(RDKafkaConfRes, String, String, String),
    /// The properties do not fit together, or a file that they name is unusable.
    ClientCreation(String),
    /// Offsets were not committed.
    ConsumerCommit(RDKafkaErrorCode),
    /// The consumer could not begin to close.
    ConsumerQueueClose(RDKafkaErrorCode),
    /// Some records still have no result.
    Flush(RDKafkaErrorCode),
    /// Trouble that belongs to no one call.
    Global(RDKafkaErrorCode),
    /// Groups were not listed.
    GroupListFetch(RDKafkaErrorCode),
    /// Reading met trouble, and goes on.
    MessageConsumption(RDKafkaErrorCode),
    /// The consumer is finished.
    MessageConsumptionFatal(RDKafkaErrorCode),
    /// A record was refused or not acknowledged.
    MessageProduction(RDKafkaErrorCode),
    /// A question about topics or offsets got no answer.
    MetadataFetch(RDKafkaErrorCode),
    /// No record came in time.
    NoMessageReceived,
    /// A name holds a NUL.
    Nul(NulError),
    /// One entry of a list of partitions failed.
    OffsetFetch(RDKafkaErrorCode),
    /// The partition with this number has been read to its end.
    PartitionEOF(i32),
    /// Partitions were not paused or resumed.
    PauseResume(String),
    /// A rebalance failed.
    Rebalance(RDKafkaErrorCode),
    /// A partition was not moved.
    Seek(String),
    /// An offset was not set in a list.
    SetPartitionOffset(RDKafkaErrorCode),
    /// An offset was not stored.
    StoreOffset(RDKafkaErrorCode),
    /// A subscription or an assignment was refused.
    Subscription(String),
    /// A transactional call failed.
    Transaction(RDKafkaError),
    /// The mock cluster could not do what it was told.
    MockCluster(RDKafkaErrorCode),
}

enum Cause<'a> {
    Code(&'a RDKafkaErrorCode),
    Transaction(&'a RDKafkaError),
    Text(String),
}

impl KafkaError {
    /// The code, for the variants that have one other than [`AdminOp`](Self::AdminOp).
    pub fn rdkafka_error_code(&self) -> Option<RDKafkaErrorCode> {
        match self.parts().1? {
            Cause::Code(code) => Some(*code),
            Cause::Transaction(error) => Some(error.code),
            Cause::Text(_) => None,
        }
    }

    /// Programs match on these words, so they are rust-rdkafka's.
    fn parts(&self) -> (&'static str, Option<Cause<'_>>) {
        use Cause::{Code, Text};
        let (heading, cause) = match self {
            Self::Canceled => return ("KafkaError (Client dropped)", None),
            Self::NoMessageReceived => return ("No message received within the given poll interval", None),
            Self::Nul(_) => return ("FFI nul error", None),
            Self::AdminOp(code) => ("Admin operation error", Text(code.to_string())),
            Self::AdminOpCreation(why) => ("Admin operation creation error", Text(why.clone())),
            Self::ClientConfig(_, why, name, value) => {
                ("Client config error", Text(format!("{why} {name} {value}")))
            }
            Self::ClientCreation(why) => ("Client creation error", Text(why.clone())),
            Self::ConsumerCommit(code) => ("Consumer commit error", Code(code)),
            Self::ConsumerQueueClose(code) => ("Consumer queue close error", Code(code)),
            Self::Flush(code) => ("Flush error", Code(code)),
            Self::Global(code) => ("Global error", Code(code)),
            Self::GroupListFetch(code) => ("Group list fetch error", Code(code)),
            Self::MessageConsumption(code) | Self::MessageConsumptionFatal(code) => {
                ("Message consumption error", Code(code))
            }
            Self::MessageProduction(code) => ("Message production error", Code(code)),
            Self::MetadataFetch(code) => ("Meta data fetch error", Code(code)),
            Self::MockCluster(code) => ("Mock cluster error", Code(code)),
            Self::OffsetFetch(code) => ("Offset fetch error", Code(code)),
            Self::PartitionEOF(partition) => ("Partition EOF", Text(partition.to_string())),
            Self::PauseResume(why) => ("Pause/resume error", Text(why.clone())),
            Self::Rebalance(code) => ("Rebalance error", Code(code)),
            Self::Seek(why) => ("Seek error", Text(why.clone())),
            Self::SetPartitionOffset(code) => ("Set partition offset error", Code(code)),
            Self::StoreOffset(code) => ("Store offset error", Code(code)),
            Self::Subscription(why) => ("Subscription error", Text(why.clone())),
            Self::Transaction(error) => ("Transaction error", Cause::Transaction(error)),
        };
        (heading, Some(cause))
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, debug: bool) -> fmt::Result {
        let (heading, cause) = match (self, self.parts()) {
            (Self::Nul(_), _) if debug => ("FFI null error", None),
            (Self::MetadataFetch(_), (_, cause)) if debug => ("Metadata fetch error", cause),
            (_, parts) => parts,
        };
        let cause: &dyn fmt::Display = match &cause {
            None => return f.write_str(heading),
            Some(Cause::Code(code)) => code,
            Some(Cause::Transaction(error)) => error,
            Some(Cause::Text(text)) => text,
        };
        let fatal = if matches!(self, Self::MessageConsumptionFatal(_)) { "(Fatal) " } else { "" };
        let (open, close) = if debug { ("KafkaError (", ")") } else { ("", "") };
        write!(f, "{fatal}{open}{heading}: {cause}{close}")
    }
}

impl fmt::Debug for KafkaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, true)
    }
}

impl fmt::Display for KafkaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, false)
    }
}

impl Error for KafkaError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self.parts().1? {
            Cause::Code(code) => Some(code),
            Cause::Transaction(error) => Some(error),
            Cause::Text(_) => None,
        }
    }
}

impl From<NulError> for KafkaError {
    fn from(error: NulError) -> Self {
        Self::Nul(error)
    }
}

/// Refuses a text that C could not have been given. The error holds none of it, since it may be a secret.
#[inline]
pub(crate) fn without_nul(text: &str) -> KafkaResult<&str> {
    // For texts this short, looking at every byte is quicker than stopping at the first.
    if text.bytes().min() == Some(0) {
        std::ffi::CString::new("\0")?;
    }
    Ok(text)
}

/// The code that librdkafka gives for the same trouble.
pub(crate) fn code_of(error: &kafka_txn::Error) -> RDKafkaErrorCode {
    use RDKafkaErrorCode as Code;
    let brokers = error
        .code()
        .map(|code| RDKafkaRespErr::try_from(i32::from(code.number())).map_or(Code::Unknown, Code::from));
    match (error.kind(), brokers) {
        (ErrorKind::TimedOut, _) => Code::OperationTimedOut,
        (ErrorKind::Authentication, _) => Code::Authentication,
        (ErrorKind::Fenced, Some(Code::FencedInstanceId | Code::UnreleasedInstanceId)) => {
            Code::FencedInstanceId
        }
        (ErrorKind::Fenced, _) => Code::Fenced,
        (ErrorKind::LogTruncated, None) => Code::LogTruncation,
        (_, Some(code)) => code,
        (ErrorKind::Config, _) => Code::InvalidArgument,
        (ErrorKind::InvalidState | ErrorKind::Unsettled, _) => Code::State,
        (ErrorKind::Closed, _) => Code::BrokerDestroy,
        (ErrorKind::Cancelled, _) => Code::PurgeQueue,
        (ErrorKind::Network, _) => Code::BrokerTransportFailure,
        (ErrorKind::Unavailable, _) => Code::BrokerNotAvailable,
        (ErrorKind::Protocol | ErrorKind::CorruptBatch, _) => Code::BadMessage,
        (ErrorKind::Unsupported, _) => Code::UnsupportedFeature,
        (ErrorKind::ClusterChanged, _) => Code::Inconsistent,
        (ErrorKind::UnknownTopic, _) => Code::UnknownPartition,
        (ErrorKind::TopicRecreated, _) => Code::InconsistentTopicId,
        (ErrorKind::RecordTooLarge, _) => Code::MessageSizeTooLarge,
        (ErrorKind::InvalidRecord, _) => Code::InvalidRecord,
        (ErrorKind::OffsetOutOfRange, _) => Code::OffsetOutOfRange,
        (ErrorKind::TransactionTimedOut, _) => Code::InvalidProducerEpoch,
        (ErrorKind::Rebalanced, _) => Code::IllegalGeneration,
        _ => Code::Fail,
    }
}
