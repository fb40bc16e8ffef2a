//! A client that sends exactly what a test says, and hides only the wait for a cluster to get ready.

mod classic;
mod connection;
mod consumer;
mod groups;
mod kafka;
mod topic;
mod transaction;

use std::time::Duration;

pub(crate) use connection::Connection;
pub(crate) use consumer::{Consumer, on_kip_848_clusters};
pub(crate) use groups::Group;
pub(crate) use kafka::{Kafka, on_clusters_where, on_every_cluster, unique};
pub(crate) use protocol_tests::raw::Stored;
pub(crate) use protocol_tests::raw::{
    ABORT, Batch, COMMIT, COMMITTED, EARLIEST, Protocol, UNCOMMITTED, code, requests, text,
};
pub(crate) use topic::Topic;
pub(crate) use transaction::Txn;

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn result<T>(error_code: i16, value: T) -> Result<T, i16> {
    if error_code == code::NONE { Ok(value) } else { Err(error_code) }
}

/// Polls until `attempt` gives a value.
pub(crate) async fn eventually<T>(what: &str, attempt: impl AsyncFn() -> Option<T>) -> T {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(tokio::time::Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// The whole batches in `bytes`, each with its checksum verified.
pub(crate) fn parse(bytes: &[u8]) -> Vec<Stored> {
    let batches = Stored::parse(bytes).unwrap();
    assert!(batches.iter().all(|batch| batch.intact), "wrong checksum");
    batches
}
