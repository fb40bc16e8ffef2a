use std::fmt;

use super::ErrorCode;

/// The class of an [`Error`](super::Error).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is invalid.
    Config,
    /// The call does not fit the handle's state, such as a send after its transaction ended.
    InvalidState,
    /// The last commit's outcome is unknown or was never seen. Call
    /// [`settle`](crate::TransactionalProducer::settle), and then begin again.
    Unsettled,
    /// A checkpoint sink has as many checkpoints pending as it may.
    TooManyPending,
    /// A checkpoint sink was to recover from a checkpoint that is older than its committed output.
    StaleCheckpoint,
    /// The producer, consumer or client was closed, or its runtime shut down.
    Closed,
    /// The work was given up by its caller: a dropped send, or a record of an aborted transaction.
    Cancelled,
    /// A broker could not be reached, or the connection broke.
    Network,
    /// A deadline passed. The message has the last failure met while trying.
    TimedOut,
    /// The cluster cannot do this right now, for example during a leader election.
    Unavailable,
    /// The peer does not speak the Kafka protocol, or sent something malformed.
    Protocol,
    /// The broker is too old for this, or a Cargo feature is switched off.
    Unsupported,
    /// A broker refused the login or the client's certificate, or did not prove who it is.
    Authentication,
    /// An ACL forbids this.
    Authorization,
    /// The addresses now lead to another cluster, where our producer ids and offsets mean nothing.
    ClusterChanged,
    /// The topic or the partition does not exist.
    UnknownTopic,
    /// The topic to create exists already.
    TopicExists,
    /// The topic was deleted and created again while in use.
    TopicRecreated,
    /// The record exceeds the client's limit or the broker's.
    RecordTooLarge,
    /// The record is not acceptable, such as one without a key for a compacted topic.
    InvalidRecord,
    /// A record batch fails its checksum or cannot be decoded.
    CorruptBatch,
    /// The offset is before the start of the log or after its end.
    OffsetOutOfRange,
    /// The log lost records that were already acknowledged or read, as after an unclean election.
    LogTruncated,
    /// A newer producer took this transactional id, or a newer member this instance id. Under transaction
    /// protocol version 1, a transaction that timed out looks the same.
    Fenced,
    /// The coordinator no longer knows this producer, usually because its transactional id was idle for a week.
    /// Another producer may have taken the id since.
    ProducerExpired,
    /// The broker aborted the transaction because it outlived its timeout.
    TransactionTimedOut,
    /// The group has taken partitions from this member, so their offsets are no longer its to commit.
    Rebalanced,
    /// The broker refused for another reason; see [`Error::code`](super::Error::code).
    Broker,
}

/// The variant's name, as for the label of a metric.
impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ErrorKind {
    pub(super) fn is_retriable(self) -> bool {
        matches!(
            self,
            Self::Cancelled
                | Self::Network
                | Self::TimedOut
                | Self::Unavailable
                | Self::TopicRecreated
                | Self::TransactionTimedOut
                | Self::Rebalanced
        )
    }

    pub(super) fn of(code: ErrorCode) -> Self {
        use ErrorCode as C;
        match code {
            C::LEADER_NOT_AVAILABLE
            | C::NOT_LEADER_OR_FOLLOWER
            | C::REQUEST_TIMED_OUT
            | C::BROKER_NOT_AVAILABLE
            | C::REPLICA_NOT_AVAILABLE
            | C::NETWORK_EXCEPTION
            | C::COORDINATOR_LOAD_IN_PROGRESS
            | C::COORDINATOR_NOT_AVAILABLE
            | C::NOT_COORDINATOR
            | C::NOT_ENOUGH_REPLICAS
            | C::NOT_ENOUGH_REPLICAS_AFTER_APPEND
            | C::NOT_CONTROLLER
            | C::CONCURRENT_TRANSACTIONS
            | C::KAFKA_STORAGE_ERROR
            | C::FENCED_LEADER_EPOCH
            | C::UNKNOWN_LEADER_EPOCH
            | C::OFFSET_NOT_AVAILABLE
            | C::UNSTABLE_OFFSET_COMMIT
            | C::THROTTLING_QUOTA_EXCEEDED
            | C::TRANSACTION_ABORTABLE
            | C::UNKNOWN_PRODUCER_ID => Self::Unavailable,
            C::UNKNOWN_TOPIC_OR_PARTITION | C::UNKNOWN_TOPIC_ID | C::INCONSISTENT_TOPIC_ID => {
                Self::UnknownTopic
            }
            C::TOPIC_ALREADY_EXISTS => Self::TopicExists,
            C::UNSUPPORTED_SASL_MECHANISM | C::ILLEGAL_SASL_STATE | C::SASL_AUTHENTICATION_FAILED => {
                Self::Authentication
            }
            C::TOPIC_AUTHORIZATION_FAILED
            | C::GROUP_AUTHORIZATION_FAILED
            | C::CLUSTER_AUTHORIZATION_FAILED
            | C::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => Self::Authorization,
            C::UNSUPPORTED_VERSION | C::UNSUPPORTED_FOR_MESSAGE_FORMAT | C::UNSUPPORTED_COMPRESSION_TYPE => {
                Self::Unsupported
            }
            C::MESSAGE_TOO_LARGE | C::RECORD_LIST_TOO_LARGE => Self::RecordTooLarge,
            C::INVALID_RECORD | C::INVALID_TIMESTAMP => Self::InvalidRecord,
            C::CORRUPT_MESSAGE => Self::CorruptBatch,
            C::OFFSET_OUT_OF_RANGE => Self::OffsetOutOfRange,
            C::PRODUCER_FENCED | C::INVALID_PRODUCER_EPOCH => Self::Fenced,
            C::INVALID_PRODUCER_ID_MAPPING => Self::ProducerExpired,
            C::INVALID_TRANSACTION_TIMEOUT
            | C::INVALID_TOPIC_EXCEPTION
            | C::INVALID_PARTITIONS
            | C::INVALID_REPLICATION_FACTOR
            | C::INVALID_GROUP_ID
            | C::INVALID_SESSION_TIMEOUT
            | C::INCONSISTENT_GROUP_PROTOCOL
            | C::UNSUPPORTED_ASSIGNOR
            | C::INVALID_CONFIG => Self::Config,
            _ => Self::Broker,
        }
    }
}
