//! This crate passes every check.

use std::collections::BTreeSet;
use std::process::Command;

use kafka_txn::testing::Cluster;
use kafka_txn::{Client, TransactionFilter, TransactionState};

use crate::kit::{DRIVER, KIT, assert_all_pass, conclusive, run};

#[test]
fn passes_in_process_under_transaction_version_1() {
    assert_all_pass(&conclusive(&["--driver", DRIVER, "--transaction-version", "1"], &[]));
}

#[test]
fn passes_in_process_under_transaction_version_2() {
    assert_all_pass(&conclusive(&["--driver", DRIVER], &[]));
}

#[test]
#[ignore = "needs real Kafka in KAFKA_BOOTSTRAP"]
fn passes_on_real_kafka() {
    let brokers = std::env::var("KAFKA_BOOTSTRAP").expect("KAFKA_BOOTSTRAP");
    let outcomes = conclusive(&["--driver", DRIVER, "--brokers", &brokers], &[]);
    assert_all_pass(outcomes.iter().filter(|it| it.reason != "the cluster has no KIP-848 groups"));
}

#[test]
fn a_low_soft_limit_on_open_files_does_no_harm() {
    let script = r#"ulimit -S -n 32; exec "$0" client --driver "$1" format.writes"#;
    let output = Command::new("sh").args(["-c", script, KIT, DRIVER]).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("5 passed, 0 failed"), "{printed}");
}

#[tokio::test]
async fn a_run_on_someone_elses_cluster_leaves_nothing_behind() {
    let cluster = Cluster::start().await.unwrap();
    let brokers = cluster.bootstrap();
    let client = Client::builder([&brokers]).connect().await.unwrap();
    client.create_topic(kafka_txn::NewTopic::new("theirs")).await.unwrap();

    let checks = ["group.close-commits-nothing", "transaction.close-does-not-commit"];
    let checking = move || run(&[&["--driver", DRIVER, "--brokers", &brokers][..], &checks].concat());
    let run = tokio::task::spawn_blocking(checking).await.unwrap();

    assert_eq!((run.status, run.report["totals"]["passed"].as_u64()), (Some(0), Some(2)), "{:#}", run.report);
    let topics: BTreeSet<_> =
        cluster.topics().into_iter().map(|(name, _)| name).filter(|name| !name.starts_with("__")).collect();
    assert_eq!(topics, BTreeSet::from(["theirs".to_owned()]));
    assert!(client.list_groups().await.unwrap().is_empty());
    let transactions = client.list_transactions(TransactionFilter::new()).await.unwrap();
    assert!(transactions.iter().all(|it| it.state() != TransactionState::Ongoing));
}
