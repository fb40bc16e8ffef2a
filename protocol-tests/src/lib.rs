//! Runs `kafka-txn` against its in-process cluster and against real Apache Kafka.

pub mod bed;
pub mod hang;
pub mod kafka;
pub mod postgres;
pub mod raw;
pub mod simulation;
pub mod workload;
