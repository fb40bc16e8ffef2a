//! What a library needs in order to put an API of its own on this one, on the in-process cluster.

mod admin;
mod connecting;
mod observing;
mod reading;
mod sending;
mod threads;

use kafka_txn::Client;
use kafka_txn::testing::{Cluster, ClusterBuilder, Faults};

/// A cluster in memory with the topic `t` of two partitions, and a client behind the faults.
async fn start(cluster: ClusterBuilder) -> (Cluster, Faults, Client) {
    let (cluster, faults) = (cluster.start_in_memory().unwrap(), Faults::new());
    cluster.create_topic("t", 2).unwrap();
    let builder = Client::builder([cluster.bootstrap()]).connector(faults.connector(cluster.connector()));
    let client = builder.simulated(0).connect_lazily().await.unwrap();
    (cluster, faults, client)
}
