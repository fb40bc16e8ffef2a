//! A cluster that lets the kit down says nothing about the client, and makes the run no success.

use std::process::Stdio;

use kafka_txn::testing::{Api, Cluster, Fault, Faults, Proxy};
use protocol_tests::bed::soon;
use protocol_tests::raw::code::POLICY_VIOLATION;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::kit::{DRIVER, KIT};

/// Runs two checks of one topic each, in turn.
async fn start(faults: &Faults) -> (Cluster, Proxy, Child) {
    let cluster = Cluster::start().await.unwrap();
    let proxy = Proxy::start(&cluster.addresses()[0], faults).await.unwrap();
    let mut kit = Command::new(KIT);
    kit.args(["client", "--format", "json", "--jobs", "1", "--driver", DRIVER]);
    kit.args(["--brokers", &proxy.address().to_string(), "producer.stores-in-order", "format.writes-fields"]);
    (cluster, proxy, kit.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap())
}

async fn report_at_status_2(kit: Child) -> Value {
    let output = soon(kit.wait_with_output()).await.unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(2), "{report:#}");
    report
}

#[tokio::test]
async fn a_check_that_could_not_be_set_up_ends_the_run_with_status_2() {
    let (faults, mut topics) = (Faults::new(), 0);
    faults.on(Api::CreateTopics).choose(move |_| {
        topics += 1;
        (topics > 1).then(|| Fault::error(POLICY_VIOLATION))
    });
    let (_cluster, _proxy, kit) = start(&faults).await;
    let report = report_at_status_2(kit).await;
    assert_eq!(report["totals"], json!({"passed": 1, "failed": 0, "unsupported": 0, "inconclusive": 1}));
    assert!(report["shortfall"].as_str().unwrap().contains("in 1 of the checks"), "{report:#}");
}

#[tokio::test]
async fn an_interrupted_cleanup_tells_where_to_look() {
    let faults = Faults::new();
    let deletion = faults.on(Api::DeleteTopics).inject(Fault::drop_request());
    let (cluster, _proxy, kit) = start(&faults).await;
    soon(deletion.hit()).await;
    kill_process(Pid::from_raw(kit.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    let report = report_at_status_2(kit).await;
    let prefix = report["subject"]["prefix"].as_str().unwrap();
    assert!(report["warnings"][0].as_str().unwrap().ends_with(prefix), "{report:#}");
    assert!(cluster.topics().iter().any(|(name, _)| name.starts_with(prefix)));
}
