//! A cluster in memory, for tests on paused time that need its controls.

use std::time::Duration;

use kafka_txn::testing::faults::Exchange;
use kafka_txn::testing::history::{History, ProducerHistory};
use kafka_txn::testing::{Api, Cluster, ClusterBuilder, Faults};
use kafka_txn::{
    Client, CommitError, GroupOffsets, Position, ProducerConfig, Record, TopicPartition,
    TransactionalProducer,
};

pub(crate) const TOPIC: &str = "ledger";
pub(crate) const ID: &str = "teller";
pub(crate) const GROUP: &str = "tellers";
const METADATA_AGE: Duration = Duration::from_secs(2);

/// Lets markers be written and metadata be refreshed.
pub(crate) async fn let_news_spread() {
    tokio::time::sleep(2 * METADATA_AGE).await;
}

pub(crate) fn at_version(version: i16) -> ClusterBuilder {
    Cluster::builder().transaction_version(version)
}

pub(crate) struct Simulated {
    pub(crate) cluster: Cluster,
    pub(crate) faults: Faults,
    history: History,
    notes: ProducerHistory,
    transactions: i64,
}

impl Simulated {
    pub(crate) fn start(builder: ClusterBuilder) -> Self {
        let cluster = builder.brokers(3).start_in_memory().unwrap();
        cluster.create_topic(TOPIC, 2).unwrap();
        let history = History::new();
        Self { cluster, faults: Faults::new(), notes: history.producer(ID), history, transactions: 0 }
    }

    pub(crate) async fn producer(&self) -> TransactionalProducer {
        let builder = Client::builder([self.cluster.bootstrap()]).metadata_max_age(METADATA_AGE).simulated(1);
        let client =
            builder.connector(self.faults.connector(self.cluster.connector())).connect().await.unwrap();
        client.transactional_producer(ID, ProducerConfig::new()).await.unwrap()
    }

    pub(crate) async fn commit(&mut self, producer: &mut TransactionalProducer) {
        self.commit_around(producer, async |_| {}).await.unwrap();
    }

    /// Writes to one partition, runs `meanwhile`, then writes to the other, adds an offset and commits.
    pub(crate) async fn commit_around(
        &mut self,
        producer: &mut TransactionalProducer,
        meanwhile: impl AsyncFnOnce(&Cluster),
    ) -> Result<(), CommitError> {
        self.transactions += 1;
        let (transaction, notes) = (producer.begin().await.unwrap(), self.notes.transaction());
        let write = async |partition| {
            let value = format!("{}/{partition}", self.transactions);
            let note = notes.send(TOPIC, partition, &value);
            match transaction.send(TOPIC, Record::new(&value).partition(partition)).await {
                Ok(delivery) => crate::stress::note_delivery(note, delivery).await,
                Err(_) => note.refused(),
            }
        };
        write(0).await;
        meanwhile(&self.cluster).await;
        write(1).await;
        notes.offset(GROUP, TOPIC, 0, self.transactions);
        let position = Position::new(self.transactions);
        _ = transaction
            .send_offsets(GroupOffsets::without_member(GROUP).with(TopicPartition::new(TOPIC, 0), position))
            .await;
        crate::stress::note_commit(&notes, transaction.commit().await)
    }

    pub(crate) fn exchanges(&self, api: Api) -> Vec<Exchange> {
        self.faults.journal().into_iter().filter(|it| it.request().api() == Some(api)).collect()
    }

    pub(crate) async fn check(&self) {
        let_news_spread().await;
        assert_eq!(self.cluster.open_transactions(), []);
        self.history.check_cluster(&self.cluster).assert_clean();
    }
}
