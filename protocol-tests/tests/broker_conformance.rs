//! `kafka-conformance broker` as a program: its flags, reports and exit statuses.

use std::path::PathBuf;
use std::process::Stdio;

use kafka_txn::testing::{Api, Cluster, Fault, Faults, Proxy};
use protocol_tests::bed::{eventually, soon, unique};
use protocol_tests::raw::code;
use quick_xml::events::Event;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

struct Ended {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kafka-conformance"));
    command.arg("broker").args(arguments.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.kill_on_drop(true);
    command
}

async fn end(child: Child) -> Ended {
    let output = soon(child.wait_with_output()).await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ended { status: output.status.code(), stdout, stderr }
}

async fn run(arguments: &str) -> Ended {
    end(command(arguments).spawn().unwrap()).await
}

async fn behind_proxy() -> (Cluster, Faults, Proxy) {
    let (cluster, faults) = (Cluster::start().await.unwrap(), Faults::new());
    let proxy = Proxy::start(&cluster.addresses()[0], &faults).await.unwrap();
    (cluster, faults, proxy)
}

fn scratch(kind: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(unique(kind))
}

fn take(path: &PathBuf) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    std::fs::remove_file(path).unwrap();
    text
}

/// The names of a well-formed document's elements.
fn elements(xml: &str) -> Vec<String> {
    let (mut reader, mut names) = (quick_xml::Reader::from_str(xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                tag.attributes().for_each(|it| drop(it.unwrap()));
                names.push(tag.name().into_inner().to_owned());
            }
            Event::Eof => return names,
            _ => {}
        }
    }
}

#[tokio::test]
async fn checks_are_listed_and_filtered_without_a_broker() {
    let names = async |filters: &str| {
        let listed: Value =
            serde_json::from_str(&run(&format!("--list --format json{filters}")).await.stdout).unwrap();
        Value::from_iter(listed["checks"].as_array().unwrap().iter().map(|it| it["name"].clone()))
    };
    assert!(names("").await.as_array().unwrap().len() >= 40);
    assert_eq!(names(" sequence.gap write.late --skip .v2").await, json!(["sequence.gap", "write.late.v1"]));
    assert_eq!(names(" --exact sequence.duplicate").await, json!(["sequence.duplicate"]));
    let table = run("--list sequence.gap").await;
    assert!(
        table.status == Some(0) && table.stdout.starts_with("sequence.gap  KIP-98   A batch"),
        "{}",
        table.stdout
    );
}

#[tokio::test]
async fn bad_usage_ends_with_status_2_and_shows_no_secret() {
    for (arguments, complaint) in [
        ("sequence.gap", "name a broker"),
        ("--in-process 2 sequence.gpa", "no check matches `sequence.gpa`"),
        ("--in-process 2 sequence.gap --skip gap", "leaves no check"),
        ("--in-process 3", "not in 1..=2"),
        ("--in-process 2 -X sasl.password=hunter2", "cannot be used with"),
        ("--in-process 2 --prefix a/b", "up to 200"),
        ("--in-process 2 --json /dev/null/report", "cannot write"),
        ("-X sasl.pasword=hunter2", "sasl.password"),
        ("-X sasl.username=me sasl.password=hunter2", "needs -X"),
        ("-X sasl.password=correct hunter2", "needs quotes"),
    ] {
        let ended = run(arguments).await;
        assert_eq!((ended.status, ended.stdout.as_str()), (Some(2), ""), "{arguments}");
        assert!(ended.stderr.contains(complaint) && !ended.stderr.contains("hunter2"), "{}", ended.stderr);
    }
}

#[tokio::test]
async fn a_cluster_that_never_answers_ends_with_status_2() {
    let (_cluster, faults, proxy) = behind_proxy().await;
    faults.blackhole_all();
    let ended = run(&format!("-b {} --deadline 1", proxy.address())).await;
    assert_eq!(ended.status, Some(2));
    assert!(ended.stderr.contains("no Kafka broker answered"), "{}", ended.stderr);
}

#[tokio::test]
async fn a_sound_cluster_passes_and_what_it_lacks_is_no_failure() {
    let ended = run("--in-process 1 marker.commit").await;
    assert_eq!(ended.status, Some(0));
    assert!(
        ended.stdout.contains("\n1 passed, 0 failed, 1 unsupported, 0 inconclusive in "),
        "{}",
        ended.stdout
    );
}

#[tokio::test]
async fn a_run_that_could_check_nothing_ends_with_status_2_and_a_junit_error() {
    let ended = run("--in-process 1 --format junit marker.commit.v2").await;
    assert_eq!(ended.status, Some(2));
    assert!(ended.stderr.contains("nothing could be checked"), "{}", ended.stderr);
    assert!(ended.stdout.contains(r#"tests="2" failures="0" errors="1" skipped="1""#), "{}", ended.stdout);
    assert!(elements(&ended.stdout).contains(&"error".to_owned()));
}

#[tokio::test]
async fn each_report_has_a_failure_with_its_exchange() {
    let (cluster, faults, proxy) = behind_proxy().await;
    faults.on(Api::EndTxn).inject(Fault::error(code::INVALID_TXN_STATE));
    let (json, junit) = (scratch("json"), scratch("junit"));
    let mut command = command(&format!("-b {} -j 1 marker.commit.v2 sequence.gap", proxy.address()));
    let ended = end(command.arg("--json").arg(&json).arg("--junit").arg(&junit).spawn().unwrap()).await;
    let (json, junit) = (serde_json::from_str::<Value>(&take(&json)).unwrap(), take(&junit));

    let proof = "commit -> INVALID_TXN_STATE (48)";
    assert_eq!(ended.status, Some(1));
    assert!(ended.stdout.contains("FAILED") && ended.stdout.contains(proof), "{}", ended.stdout);
    assert_eq!(json["totals"], json!({ "passed": 1, "failed": 1, "unsupported": 0, "inconclusive": 0 }));
    let failure = &json["checks"][1];
    assert_eq!((&failure["name"], &failure["verdict"]), (&json!("marker.commit.v2"), &json!("failed")));
    assert!(failure["exchange"].as_array().unwrap().last().unwrap().as_str().unwrap().ends_with(proof));
    let count = |name| elements(&junit).iter().filter(|it| *it == name).count();
    assert_eq!((count("testcase"), count("failure")), (2, 1), "{junit}");
    assert!(cluster.topics().is_empty() && cluster.open_transactions().is_empty());
}

#[tokio::test]
async fn a_brokers_text_stays_text() {
    use kafka_protocol::messages::describe_transactions_response::TransactionState;
    use kafka_protocol::protocol::Encodable;
    let (_cluster, faults, proxy) = behind_proxy().await;
    let state =
        TransactionState::default().with_transaction_state(protocol_tests::raw::text("\x1b[2J</failure>\0"));
    let mut body = Vec::new();
    let reply = kafka_protocol::messages::DescribeTransactionsResponse::default()
        .with_transaction_states(vec![state]);
    reply.encode(&mut body, 0).unwrap();
    faults.on(Api::DescribeTransactions).inject(Fault::replace_reply_body(body));
    for format in ["table", "junit"] {
        let ended = run(&format!("-b {} --format {format} describe.transaction", proxy.address())).await;
        assert_eq!(ended.status, Some(1));
        assert!(ended.stdout.contains("[2J") && !ended.stdout.contains(['\x1b', '\0']), "{}", ended.stdout);
        if format == "junit" {
            assert_eq!(elements(&ended.stdout).iter().filter(|it| *it == "failure").count(), 1);
        }
    }
}

#[tokio::test]
async fn a_login_without_permissions_ends_with_status_2() {
    let (_cluster, faults, proxy) = behind_proxy().await;
    faults.on(Api::CreateTopics).inject(Fault::error(code::TOPIC_AUTHORIZATION_FAILED));
    let ended = run(&format!("-b {} sequence.gap", proxy.address())).await;
    assert_eq!(ended.status, Some(2));
    assert!(
        ended.stdout.contains("1 inconclusive") && ended.stderr.contains("lacks permissions"),
        "{}",
        ended.stderr
    );
}

#[tokio::test]
async fn an_interrupted_run_cleans_up() {
    let (cluster, faults, proxy) = behind_proxy().await;
    faults.on(Api::EndTxn).inject(Fault::drop_request());
    let junit = scratch("junit");
    let mut command = command(&format!("-b {} --prefix mine. marker.commit.v2", proxy.address()));
    let child = command.arg("--junit").arg(&junit).spawn().unwrap();
    eventually(async || cluster.open_transactions().pop()).await;
    assert!(matches!(&cluster.topics()[..], [(name, 1)] if name.starts_with("mine.")));
    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    let ended = end(child).await;
    assert_eq!(ended.status, Some(2));
    assert!(ended.stdout.contains("interrupted"), "{}", ended.stdout);
    assert!(ended.stderr.contains("a second signal"), "{}", ended.stderr);
    assert!(take(&junit).contains(r#"<error message="stopped by a signal"/>"#));
    assert!(cluster.topics().is_empty() && cluster.open_transactions().is_empty());
}
