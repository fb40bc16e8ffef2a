//! The kit's own writes, which give a client something to read.

use kafka_txn::testing::history::{ProducerHistory, SendHistory, TransactionHistory};
use kafka_txn::{Compression, Delivery, OwnedTransaction, ProducerConfig, Record, TransactionalProducer};

use super::stage::{Stage, Topic, hitch};
use crate::check::Checked;

/// A record in the log.
#[derive(Clone)]
pub(super) struct Seeded {
    pub(super) partition: i32,
    pub(super) offset: i64,
    pub(super) value: String,
}

/// Appends one batch of `count` records to each partition, outside any transaction.
pub(super) async fn seed(stage: &Stage<'_>, topic: &Topic, count: usize) -> Checked<Vec<Seeded>> {
    let history = stage.history.producer("the kit");
    let producer = stage.direct().producer(ProducerConfig::new()).await.map_err(hitch)?;
    let mut sends = Vec::new();
    for partition in 0..topic.partitions {
        for _ in 0..count {
            let value = stage.value();
            let noted = topic.is_judged.then(|| history.send(&topic.name, partition, &value));
            let delivery = producer.send(&*topic.name, Record::new(&value).partition(partition)).await;
            sends.push((value, noted, delivery.map_err(hitch)?));
        }
    }
    stored(stage, "outside a transaction", sends).await
}

async fn stored(
    stage: &Stage<'_>,
    how: &str,
    sends: Vec<(String, Option<SendHistory>, Delivery)>,
) -> Checked<Vec<Seeded>> {
    let mut records = Vec::new();
    for (value, noted, delivery) in sends {
        let receipt = delivery.await.map_err(hitch)?;
        let offset = receipt.offset().ok_or_else(|| hitch("the broker gave no offset"))?;
        noted.into_iter().for_each(|noted| noted.acknowledged(offset));
        records.push(Seeded { partition: receipt.partition(), offset, value });
    }
    let places: Vec<_> =
        records.iter().map(|it| format!("{:.12} at {}/{}", it.value, it.partition, it.offset)).collect();
    stage.note(format_args!("the kit writes {how}: {}", places.join(", ")));
    Ok(records)
}

/// A transactional producer of the kit's, between transactions.
pub(super) struct Author<'a> {
    stage: &'a Stage<'a>,
    producer: TransactionalProducer,
    history: ProducerHistory,
}

/// An [`Author`] in a transaction.
pub(super) struct Draft<'a> {
    stage: &'a Stage<'a>,
    name: String,
    transaction: OwnedTransaction,
    history: (ProducerHistory, TransactionHistory),
}

impl<'a> Author<'a> {
    pub(super) async fn new(stage: &'a Stage<'a>, compression: Compression) -> Checked<Self> {
        let (id, config) = (stage.transactional_id(), ProducerConfig::new().compression(compression));
        let producer = stage.direct().transactional_producer(&id, config).await.map_err(hitch)?;
        Ok(Self { stage, producer, history: stage.history.producer("the kit") })
    }

    pub(super) async fn begin(self) -> Checked<Draft<'a>> {
        let name = format!("the transaction of pid={}", self.producer.identity().producer_id);
        let transaction = self.producer.begin_owned().await.map_err(hitch)?;
        let noted = self.history.transaction();
        Ok(Draft { stage: self.stage, name, transaction, history: (self.history, noted) })
    }

    /// One whole transaction, with a batch of three records in each partition.
    pub(super) async fn transact(self, topic: &Topic, commit: bool) -> Checked<Self> {
        let draft = self.begin().await?;
        draft.write(topic, 3).await?;
        draft.end(commit).await
    }
}

impl<'a> Draft<'a> {
    /// The first transaction of a new producer that does not compress.
    pub(super) async fn new(stage: &'a Stage<'a>) -> Checked<Self> {
        Author::new(stage, Compression::None).await?.begin().await
    }

    /// Appends one batch to each partition. The values are long enough to be worth compressing.
    pub(super) async fn write(&self, topic: &Topic, count: usize) -> Checked<Vec<Seeded>> {
        let mut sends = Vec::new();
        for partition in 0..topic.partitions {
            for _ in 0..count {
                let value = format!("{:.<64}", self.stage.value());
                let noted = self.history.1.send(&topic.name, partition, &value);
                let delivery =
                    self.transaction.send(&*topic.name, Record::new(&value).partition(partition)).await;
                sends.push((value, Some(noted), delivery.map_err(hitch)?));
            }
        }
        stored(self.stage, &format!("in {}", self.name), sends).await
    }

    pub(super) async fn end(self, commit: bool) -> Checked<Author<'a>> {
        let Self { stage, name, transaction, history: (history, noted) } = self;
        stage.note(format_args!("the kit {} {name}", if commit { "commits" } else { "aborts" }));
        let producer = if commit {
            noted.committing();
            let (producer, result) = transaction.commit().await;
            result.map(|()| noted.committed()).map_err(hitch)?;
            producer
        } else {
            let (producer, result) = transaction.abort().await;
            result.map(|()| noted.aborted()).map_err(hitch)?;
            producer
        };
        Ok(Author { stage, producer, history })
    }
}
