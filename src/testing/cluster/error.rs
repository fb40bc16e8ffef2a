use std::io;

/// Why a [`Cluster`](super::Cluster) could not start or could not do what it was told.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// A setting or an argument is out of range.
    #[error("{0}")]
    Invalid(String),
    /// A broker could not listen on its socket.
    #[error("cannot listen on a loopback socket: {0}")]
    Listen(io::Error),
    /// The cluster was started outside a tokio runtime.
    #[error("the cluster must be started inside a tokio runtime")]
    NoRuntime,
    /// No broker has this id.
    #[error("there is no broker {0}")]
    UnknownBroker(i32),
    /// The broker exists but is not running.
    #[error("broker {0} is stopped")]
    BrokerStopped(i32),
    /// Nobody leads or coordinates, because no broker is running.
    #[error("every broker is stopped")]
    AllBrokersStopped,
    /// No topic has this name.
    #[error("there is no topic {0:?}")]
    UnknownTopic(String),
    /// The topic exists but has no such partition.
    #[error("topic {0:?} has no partition {1}")]
    UnknownPartition(String, i32),
    /// The group has no member with this id.
    #[error("group {0:?} has no member {1:?}")]
    UnknownMember(String, String),
    /// No producer has initialized this transactional id.
    #[error("there is no transactional id {0:?}")]
    UnknownTransactionalId(String),
    /// The transactional id has no open transaction.
    #[error("transactional id {0:?} has no open transaction")]
    NoOpenTransaction(String),
    /// The transactional id has a transaction that is open or whose markers are still being written.
    #[error("transactional id {0:?} has an unfinished transaction")]
    UnfinishedTransaction(String),
}
