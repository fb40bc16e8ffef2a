//! The API of rust-rdkafka 0.40, on [`kafka_txn`] instead of librdkafka.
//!
//! A program changes one line of its `Cargo.toml`:
//!
//! ```toml
//! rdkafka = { package = "kafka-txn-rdkafka", path = "../kafka-txn/compat" }
//! ```
//!
//! `docs/migrating.md` lists what differs. Each client does its I/O on a thread of its own, so it works under any
//! async runtime or none.
//!
//! ```
//! use std::time::Duration;
//!
//! use rdkafka::ClientConfig;
//! use rdkafka::mocking::MockCluster;
//! use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
//!
//! let (cluster, timeout) = (MockCluster::new(1)?, Duration::from_secs(30));
//! let producer: BaseProducer = ClientConfig::new()
//!     .set("bootstrap.servers", cluster.bootstrap_servers())
//!     .set("transactional.id", "teller-1")
//!     .create()?;
//! producer.init_transactions(timeout)?;
//! producer.begin_transaction()?;
//! producer.send(BaseRecord::to("ledger").key("alice").payload("-250")).map_err(|(error, _)| error)?;
//! producer.commit_transaction(timeout)?;
//! # Ok::<(), rdkafka::error::KafkaError>(())
//! ```

// A refused record is handed back inside the error.
#![allow(clippy::result_large_err, clippy::type_complexity)]

pub mod admin;
mod bell;
pub mod bindings;
pub mod client;
pub mod config;
pub mod consumer;
pub mod error;
pub mod groups;
mod link;
mod logging;
pub mod message;
pub mod metadata;
pub mod mocking;
pub mod producer;
pub mod statistics;
pub mod topic_partition_list;
pub mod types;
pub mod util;

/// Conversions between the two forms of an error code.
pub mod helpers {
    use crate::types::{RDKafkaErrorCode, RDKafkaRespErr};

    /// The same as `code.into()`.
    pub fn rd_kafka_resp_err_t_to_rdkafka_error(code: RDKafkaRespErr) -> RDKafkaErrorCode {
        code.into()
    }
}

pub use client::ClientContext;
pub use config::ClientConfig;
pub use message::{Message, Timestamp};
pub use statistics::Statistics;
pub use topic_partition_list::{Offset, TopicPartitionList};
pub use util::IntoOpaque;

/// A panic in one of the program's callbacks leaves nothing half done under a lock, so it need not spread.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// As [`lock`], but `None` if it is held.
fn try_lock<T>(mutex: &std::sync::Mutex<T>) -> Option<std::sync::MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(std::sync::TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(std::sync::TryLockError::WouldBlock) => None,
    }
}

/// `Debug` for a type whose contents are private, or of a type that need not have it.
macro_rules! opaque_debug {
    ($name:ident $(<$($parameter:tt),*>)? $(where $($bounds:tt)*)?) => {
        impl$(<$($parameter),*>)? std::fmt::Debug for $name$(<$($parameter),*>)?
        $(where $($bounds)*)?
        {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
use opaque_debug;

/// Programs catch panics around clients, as rust-rdkafka's types allow. These hold tokio's types, which do not.
macro_rules! unwind_safe {
    ($name:ty) => {
        impl std::panic::UnwindSafe for $name {}
        impl std::panic::RefUnwindSafe for $name {}
    };
}
use unwind_safe;
