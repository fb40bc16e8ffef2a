//! `txn list`, `txn describe` and `txn hanging`.

use kafka_txn::{ProducerConfig, ProducerIdentity, Record, TopicPartition};
use protocol_tests::bed::{Bed, unique};
use protocol_tests::hang::write_late;
use serde_json::{Value, json};

use crate::program::run;

async fn lines_of_json(bed: &Bed, arguments: &str) -> Vec<Value> {
    let printed = run(bed, &format!("{arguments} -J"), "").await.text();
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn an_open_transaction_is_listed_and_described_and_does_not_hang() {
    let bed = Bed::start().await;
    let (topic, id) = (bed.topic(1).await, unique("red\x1b[31m"));
    let mut producer = bed.direct.transactional_producer(&id, ProducerConfig::new()).await.unwrap();
    let transaction = producer.begin().await.unwrap();
    transaction.send(&topic, Record::new("open")).await.unwrap().await.unwrap();
    let ProducerIdentity { producer_id, epoch } =
        bed.direct.describe_transaction(&id).await.unwrap().unwrap().identity();

    let list = format!("txn list --producer-id {producer_id}");
    let listed = json!({ "transactional_id": id, "producer_id": producer_id, "state": "Ongoing" });
    assert_eq!(lines_of_json(&bed, &format!("{list} --state ongoing")).await, [listed]);
    assert!(lines_of_json(&bed, &format!("{list} --state complete-commit")).await.is_empty());
    let table = run(&bed, &list, "").await.text();
    assert!(
        table.contains(r"red\x1b[31m") && table.contains("Ongoing") && !table.contains('\x1b'),
        "{table}"
    );

    let [described] = lines_of_json(&bed, &format!("txn describe {id}")).await.try_into().unwrap();
    assert_eq!((&described["state"], &described["producer_epoch"]), (&json!("Ongoing"), &json!(epoch)));
    assert_eq!(described["partitions"], json!([format!("{topic}-0")]));
    assert!(described["open_for_ms"].is_u64(), "{described}");
    let text = run(&bed, &format!("txn describe {id}"), "").await.text();
    assert!(text.contains(&format!("{topic}-0")) && !text.contains('\x1b'), "{text}");

    assert!(lines_of_json(&bed, &format!("txn hanging -t {topic} --abort")).await.is_empty());
    transaction.commit().await.unwrap();
    assert_eq!(bed.committed(&topic).await, ["open"]);
}

#[tokio::test]
async fn what_does_not_exist_is_named() {
    let bed = Bed::start().await;
    run(&bed, "txn describe nobody", "")
        .await
        .failed(1, "no coordinator knows the transactional id `nobody`");
    run(&bed, "txn list --state open", "").await.failed(2, "Ongoing");
    run(&bed, "txn hanging -t nowhere", "").await.failed(1, "nowhere");
    run(&bed, "txn hanging --abort", "").await.failed(2, "--topic");
}

#[tokio::test]
async fn a_hanging_transaction_is_found_and_cleared() {
    let bed = Bed::start().await;
    let (topic, id) = (bed.topic_with(2, &[("retention.ms", "-1")]).await, unique("hangs"));
    let _producer = bed.direct.transactional_producer(&id, ProducerConfig::new()).await.unwrap();
    let identity = bed.direct.describe_transaction(&id).await.unwrap().unwrap().identity();
    write_late(&bed, &TopicPartition::new(&topic, 1), &id, identity, 1000).await;
    let row = |state: &str| {
        json!({
            "topic": topic, "partition": 1, "start_offset": 0, "producer_id": identity.producer_id,
            "producer_epoch": identity.epoch, "transactional_id": id, "coordinator_state": "Empty", "state": state,
        })
    };

    let search = format!("txn hanging -t {topic}");
    assert_eq!(lines_of_json(&bed, &search).await, [row("hanging")]);
    assert!(lines_of_json(&bed, &format!("{search} -p 0")).await.is_empty());
    // A shared cluster has other tests' topics, which come and go.
    if bed.cluster().is_some() {
        assert_eq!(lines_of_json(&bed, "txn hanging").await, [row("hanging")]);
    }
    assert_eq!(lines_of_json(&bed, &format!("{search} --abort")).await, [row("aborted")]);
    assert!(bed.committed(&topic).await.is_empty());
    assert_eq!(run(&bed, &search, "").await.text().lines().count(), 1);
}
