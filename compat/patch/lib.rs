//! `kafka-txn-rdkafka`, for libraries that depend on `rdkafka`.

pub use drop_in::*;
