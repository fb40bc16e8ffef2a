//! What an operator, or a sink that looks for lingering transactions, can find out.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{DescribeProducersRequest, ListTransactionsRequest};
use protocol_tests::raw::text;

use super::super::lab::{Question, only};
use super::super::transaction::TIMEOUT_MS;
use super::*;

checks! {
    "describe.transaction" [v1] 664 transaction
        "DescribeTransactions shows a transaction's state, producer, timeout and partitions.";
    "describe.producers" [v1] 664 producers
        "DescribeProducers shows a producer's last sequence, and where its open transaction starts.";
    "describe.list" [v1] 664 list
        "ListTransactions shows a transaction as ongoing until it ends.";
}

async fn transaction(lab: &Lab<'_>) -> Checked {
    lab.needs(ApiKey::DescribeTransactions, 0)?;
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    let empty = txn.describe().await?.accepted()?.0;
    expect("the state", &*empty.transaction_state, "Empty")?;
    lab.strictly("the start time", empty.transaction_start_time_ms, -1)?;

    txn.write(&partition).await?;
    let ongoing = txn.describe().await?.accepted()?.0;
    expect("the state", &*ongoing.transaction_state, "Ongoing")?;
    expect("the producer", (ongoing.producer_id.0, ongoing.producer_epoch), txn.producer)?;
    expect("the timeout", ongoing.transaction_timeout_ms, TIMEOUT_MS)?;
    let topics: Vec<_> = ongoing.topics.iter().map(|it| (it.topic.as_str(), &it.partitions[..])).collect();
    expect("the partitions", topics, vec![(&partition.topic, &[0])])?;

    txn.finish(COMMIT).await?;
    let complete = txn.describe().await?.accepted()?.0;
    expect("the state", &*complete.transaction_state, "CompleteCommit")?;
    lab.strictly("the number of topics", complete.topics.len(), 0)?;
    lab.unborn_txn().describe().await?.refused([TRANSACTIONAL_ID_NOT_FOUND])
}

async fn producers(lab: &Lab<'_>) -> Checked {
    let version = lab.subject.version::<DescribeProducersRequest>(NEWEST)?;
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    let describe = async || {
        let wanted =
            TopicRequest::default().with_name(text(&partition.topic)).with_partition_indexes(vec![0]);
        let request = DescribeProducersRequest::default().with_topics(vec![wanted]);
        let question = Question::new(partition.leader(), version, request, &partition);
        let answer =
            lab.ask(question.giving("producer ids, last sequences and transaction starts"), |reply| {
                let found = only(only(reply.topics)?.partitions)?;
                let producers = found.active_producers.iter();
                let producers =
                    producers.map(|it| (it.producer_id.0, it.last_sequence, it.current_txn_start_offset));
                Ok((found.error_code, producers.collect::<Vec<_>>()))
            });
        answer.await
    };
    partition.produce(Batch::plain(2)).await?.accepted()?;
    let first = txn.write(&partition).await?;
    describe().await?.gives(vec![(txn.producer.0, 0, first)])?;
    txn.write(&partition).await?;
    describe().await?.gives(vec![(txn.producer.0, 1, first)])?;
    txn.finish(COMMIT).await?;
    partition.settled().await?;
    describe().await?.one_of([Ok(vec![(txn.producer.0, 1, -1)]), Ok(vec![])])
}

async fn list(lab: &Lab<'_>) -> Checked {
    let version = lab.subject.version::<ListTransactionsRequest>(NEWEST)?;
    let (_, mut txn, _) = open(lab).await?;
    let (coordinator, producer_id) = (txn.coordinator(), txn.producer.0);
    let ongoing = async || {
        let request = ListTransactionsRequest::default()
            .with_state_filters(vec![text("Ongoing")])
            .with_producer_id_filters(vec![producer_id.into()]);
        let about = format!("Ongoing, producer id {producer_id}");
        let question = Question::new(coordinator.clone(), version, request, about).giving("ids");
        let answer = lab.ask(question, |reply| {
            let ids = reply.transaction_states.iter().map(|it| it.transactional_id.to_string());
            Ok((reply.error_code, ids.collect::<Vec<_>>()))
        });
        answer.await
    };
    ongoing().await?.gives(vec![txn.id.clone()])?;
    txn.finish(COMMIT).await?;
    ongoing().await?.gives(vec![])
}
