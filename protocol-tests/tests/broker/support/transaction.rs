use kafka_protocol::messages::describe_transactions_response::TransactionState;

use super::code::*;
use super::{Batch, Group, Kafka, Protocol, Topic, eventually, requests, result, text, unique};

/// A transactional producer's identity. Only `finish` changes it.
#[derive(Clone)]
pub(crate) struct Txn<'a> {
    pub kafka: &'a Kafka,
    pub id: String,
    pub protocol: Protocol,
    pub coordinator: i32,
    pub producer: (i64, i16),
    pub timeout_ms: i32,
}

impl Kafka {
    pub(crate) async fn txn(&self, protocol: Protocol) -> Txn<'_> {
        self.named_txn(&unique("txn"), protocol, 60_000).await
    }

    pub(crate) async fn named_txn(&self, id: &str, protocol: Protocol, timeout_ms: i32) -> Txn<'_> {
        let coordinator = self.coordinator(1, id).await;
        Txn { kafka: self, id: id.to_owned(), protocol, coordinator, producer: (-1, -1), timeout_ms }
            .successor()
            .await
    }
}

impl Txn<'_> {
    pub(crate) fn at_epoch(&self, epoch: i16) -> Self {
        Self { producer: (self.producer.0, epoch), ..self.clone() }
    }

    /// A new instance with the same id, which fences this one.
    pub(crate) async fn successor(&self) -> Self {
        let fresh = Self { producer: (-1, -1), ..self.clone() };
        let producer = eventually("InitProducerId", async || match fresh.bump().await {
            Err(
                COORDINATOR_LOAD_IN_PROGRESS
                | COORDINATOR_NOT_AVAILABLE
                | NOT_COORDINATOR
                | CONCURRENT_TRANSACTIONS,
            ) => None,
            answer => Some(answer.unwrap()),
        });
        Self { producer: producer.await, ..self.clone() }
    }

    /// InitProducerId with the pair that this holds.
    pub(crate) async fn bump(&self) -> Result<(i64, i16), i16> {
        let request = requests::init_producer_id(Some(&self.id), self.timeout_ms, self.producer);
        let response = self.kafka.call(self.coordinator, &request).await;
        result(response.error_code, (response.producer_id.0, response.producer_epoch))
    }

    /// The code of each partition, in the order given.
    pub(crate) async fn add_partitions(&self, topic: &Topic<'_>, partitions: &[i32]) -> Vec<i16> {
        let request = requests::add_partitions(&self.id, self.producer, &topic.name, partitions);
        let response = self.kafka.call_up_to(self.coordinator, &request, 3).await;
        let results = &response.results_by_topic_v3_and_below[0].results_by_partition;
        let code = |index| {
            results.iter().find(|result| result.partition_index == index).unwrap().partition_error_code
        };
        partitions.iter().copied().map(code).collect()
    }

    pub(crate) async fn add(&self, topic: &Topic<'_>) -> i16 {
        self.add_partitions(topic, &[0]).await[0]
    }

    pub(crate) async fn add_offsets(&self, group: &Group<'_>) -> i16 {
        let request = requests::add_offsets(&self.id, self.producer, &group.id);
        self.kafka.call(self.coordinator, &request).await.error_code
    }

    /// Sends one record, and nothing else.
    pub(crate) async fn produce(&self, topic: &Topic<'_>, sequence: i32) -> Result<i64, i16> {
        let request = topic.produce_request(Batch::transactional(self.producer, sequence).encode());
        let response =
            topic.send(&request.with_transactional_id(Some(text(&self.id))), self.protocol.cap(11)).await;
        result(response.error_code, response.base_offset)
    }

    /// Writes one record, adding the partition first if the protocol needs that.
    pub(crate) async fn write(&self, topic: &Topic<'_>, sequence: i32) -> i64 {
        if self.protocol == Protocol::V1 {
            assert_eq!(self.add(topic).await, NONE);
        }
        self.produce(topic, sequence).await.unwrap()
    }

    /// Returns the pair for the next transaction.
    pub(crate) async fn end(&self, commit: bool) -> Result<(i64, i16), i16> {
        let request = requests::end_txn(&self.id, self.producer, commit);
        let response = self.kafka.call_up_to(self.coordinator, &request, self.protocol.cap(4)).await;
        let next = (response.producer_id.0, response.producer_epoch);
        result(response.error_code, if self.protocol == Protocol::V1 { self.producer } else { next })
    }

    /// Ends the transaction, waits for its markers and adopts the next pair.
    pub(crate) async fn finish(&mut self, commit: bool) {
        self.producer = self.end(commit).await.unwrap();
        self.wait_until_complete().await;
    }

    pub(crate) async fn wait_until_complete(&self) {
        eventually("the transaction to complete", async || {
            let complete = match self.kafka.in_process() {
                // Kafka 2.5 has no DescribeTransactions.
                Some(cluster) => {
                    cluster.open_transactions().iter().all(|open| open.transactional_id() != self.id)
                }
                None => self.describe().await.transaction_state.starts_with("Complete"),
            };
            complete.then_some(())
        })
        .await;
    }

    pub(crate) async fn describe(&self) -> TransactionState {
        let request = requests::describe_transaction(&self.id);
        self.kafka.call(self.coordinator, &request).await.transaction_states.remove(0)
    }
}
