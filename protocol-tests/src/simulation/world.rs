//! The cluster, the network and the stage of one run.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use kafka_txn::Client;
use kafka_txn::testing::{Api, Cluster, Faults};

use super::Run;
use crate::workload::{MAX_MESSAGE_BYTES, Stage};

const PACE: Duration = Duration::from_millis(300);

pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) faults: Faults,
    pub(super) stage: Arc<Stage>,
    /// No fault of the network reaches it.
    pub(super) auditor: Client,
}

impl World {
    pub(super) async fn new(
        random: &mut Rng,
        old_versions: bool,
        topics: &[&str],
        partitions: i32,
        traced: bool,
    ) -> Self {
        let (cluster, description) = cluster(random, old_versions);
        let limit = MAX_MESSAGE_BYTES.to_string();
        for topic in topics {
            cluster
                .create_topic_with(topic, partitions, &[("max.message.bytes", &limit)])
                .expect("a new topic");
        }
        let faults = Faults::new();
        faults.set_journal_length(if traced { 1_000_000 } else { 0 });
        let (mut latencies, slowest) = (random.fork(), random.choice([0, 2, 20]).unwrap_or(0));
        faults.set_latency(move |_| Duration::from_millis(latencies.u64(..=slowest)));

        let (bootstrap, memory, network) = (cluster.bootstrap(), cluster.connector(), faults.clone());
        let auditor = Client::builder([&bootstrap]).connector(memory.clone()).simulated(0).connect().await;
        let network = Box::new(move |seed| {
            let connector = network.connector(memory.clone());
            (Client::builder([&bootstrap]).connector(connector.clone()).simulated(seed), connector)
        });
        let stage = Arc::new(Stage::new(network, partitions, PACE, traced));
        stage.note("setup", format_args!("{description}, {partitions} partitions"));
        Self { cluster, faults, stage, auditor: auditor.expect("a healthy cluster") }
    }

    pub(super) fn into_run(self, mut findings: Vec<String>) -> Run {
        let Self { faults, stage, .. } = &self;
        findings.extend(stage.findings());
        let exchanges =
            faults.journal().into_iter().map(|exchange| (exchange.request().time(), exchange.to_string()));
        let notes = stage
            .notes()
            .into_iter()
            .map(|(time, note)| (time, format!("{:>9.3}s {note}", time.as_secs_f64())));
        let mut trace: Vec<_> = notes.chain(exchanges).collect();
        trace.sort_by_key(|(time, _)| *time);
        Run { findings, trace: trace.into_iter().map(|(_, line)| line).collect(), tally: stage.tally() }
    }
}

/// The newest version of each request in Kafka 2.5, few of which are flexible.
const OLD_VERSIONS: [(Api, i16); 9] = [
    (Api::Produce, 8),
    (Api::Fetch, 11),
    (Api::ListOffsets, 5),
    (Api::Metadata, 9),
    (Api::OffsetForLeaderEpoch, 3),
    (Api::InitProducerId, 3),
    (Api::AddPartitionsToTxn, 1),
    (Api::TxnOffsetCommit, 3),
    (Api::EndTxn, 1),
];

/// The brokers always behave as Kafka 4 does. Older ones have holes that no client can close: they let a late
/// write through, or forget a transaction's offsets when they refuse a zombie's.
pub(super) fn cluster(random: &mut Rng, old_versions: bool) -> (Cluster, String) {
    let version = if old_versions || random.u32(..3) == 0 { 1 } else { 2 };
    let (brokers, markers) =
        (random.u16(1..=3), Duration::from_millis(random.choice([2, 30, 600]).unwrap_or(2)));
    let builder = Cluster::builder()
        .consumer_session_timeout(Duration::from_secs(3))
        .transaction_version(version)
        .brokers(brokers);
    let caps = OLD_VERSIONS.iter().filter(|_| old_versions);
    let builder = caps.fold(builder, |builder, &(api, newest)| builder.max_api_version(api, newest));
    let cluster =
        builder.seed(random.u64(..)).random_marker_delay(Duration::ZERO..=markers).start_in_memory();
    let age = if old_versions { "old" } else { "new" };
    (
        cluster.expect("valid settings"),
        format!("{brokers} brokers with {age} requests at transaction version {version}"),
    )
}
