//! A topic, a transactional id and a group on a [`Bed`], and the steps that most tests share.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use kafka_txn::testing::Api;
use kafka_txn::testing::faults::Exchange;
use kafka_txn::{
    CommitError, Error, ErrorKind, GroupOffsets, Position, ProducerConfig, Record, TopicPartition,
    Transaction, TransactionalProducer,
};
use protocol_tests::bed::{self, Bed, eventually, unique};

use crate::raw;

pub(crate) const PARTITIONS: i32 = 2;

/// For tests that wait a limit out. The steps of a [`Rig`] that should succeed outlast it by repeating.
pub(crate) const BRIEF: Duration = Duration::from_millis(400);

pub(crate) async fn on_each_version(test: impl AsyncFn(Rig)) {
    bed::on_each_version(async |bed| test(Rig::on(bed).await).await).await;
}

pub(crate) fn impatient() -> ProducerConfig {
    ProducerConfig::new().max_block(BRIEF)
}

pub(crate) struct Rig {
    bed: Arc<Bed>,
    pub(crate) topic: String,
    pub(crate) id: String,
    pub(crate) group: String,
}

impl Deref for Rig {
    type Target = Bed;

    fn deref(&self) -> &Bed {
        &self.bed
    }
}

impl Rig {
    pub(crate) async fn on(bed: impl Into<Arc<Bed>>) -> Self {
        let bed = bed.into();
        let topic = bed.topic(PARTITIONS).await;
        // Once the leaders answer, no test meets a refusal that it did not ask for.
        bed.settled(&topic).await;
        Self { bed, topic, id: unique("id"), group: unique("group") }
    }

    /// New names and no faults, on the same cluster.
    pub(crate) async fn afresh(&self) -> Self {
        self.faults.clear();
        Self::on(self.bed.clone()).await
    }

    pub(crate) fn is_version_1(&self) -> bool {
        self.transaction_version == 1
    }

    /// Its timeout outlasts any test, so that the broker never aborts what the producer should have.
    pub(crate) async fn producer(&self) -> TransactionalProducer {
        self.producer_with(ProducerConfig::new().transaction_timeout(Duration::from_secs(600))).await
    }

    /// A producer behind the proxy, which knows the topic.
    pub(crate) async fn producer_with(&self, config: ProducerConfig) -> TransactionalProducer {
        let client = self.builder().request_timeout(Duration::from_secs(30)).connect().await.unwrap();
        let start = async || in_time(client.transactional_producer(&self.id, config.clone()).await);
        let producer = eventually(start).await;
        eventually(async || in_time(producer.topic(&self.topic).await)).await;
        producer
    }

    /// Takes the id, out of reach of the faults.
    pub(crate) async fn successor(&self) -> TransactionalProducer {
        self.direct.transactional_producer(&self.id, ProducerConfig::new()).await.unwrap()
    }

    /// Queues a record for the first partition.
    pub(crate) async fn send(&self, transaction: &Transaction<'_>, value: &str) {
        transaction.send(&self.topic, Record::new(value).partition(0)).await.unwrap();
    }

    /// Waits until the first partition has the record.
    pub(crate) async fn write(&self, transaction: &Transaction<'_>, value: &str) {
        transaction.send(&self.topic, Record::new(value).partition(0)).await.unwrap().await.unwrap();
    }

    pub(crate) async fn begin_with<'p>(
        &self,
        producer: &'p mut TransactionalProducer,
        value: &str,
    ) -> Transaction<'p> {
        let transaction = producer.begin().await.unwrap();
        self.write(&transaction, value).await;
        transaction
    }

    pub(crate) fn partition(&self, number: i32) -> TopicPartition {
        TopicPartition::new(self.topic.as_str(), number)
    }

    pub(crate) fn offsets(&self, offset: i64) -> GroupOffsets {
        GroupOffsets::without_member(&self.group).with(self.partition(0), Position::new(offset))
    }

    /// The group's committed offset for the first partition.
    pub(crate) async fn offset(&self) -> Option<i64> {
        let positions = self.direct.committed_positions(&self.group, &[self.partition(0)]).await.unwrap();
        positions.get(&self.partition(0)).map(|position| position.offset())
    }

    /// What a read_committed consumer gets, once the broker holds no open transaction.
    pub(crate) async fn visible(&self) -> Vec<String> {
        self.wait_for_state(&["Empty", "CompleteCommit", "CompleteAbort"]).await;
        self.committed(&self.topic).await
    }

    pub(crate) async fn wait_for_state(&self, states: &[&str]) {
        eventually(async || {
            let (_, state) = raw::describe_transaction(&self.direct, &self.id).await;
            states.contains(&state.as_str()).then_some(())
        })
        .await;
    }

    /// Commits the record "next", and checks that readers see `before` and then that.
    pub(crate) async fn assert_goes_on(&self, producer: &mut TransactionalProducer, before: &[&str]) {
        eventually(async || {
            let transaction = in_time(producer.begin().await)?;
            self.send(&transaction, "next").await;
            let result = match transaction.commit().await {
                Err(CommitError::Unknown(_)) => settled(producer).await,
                result => result,
            };
            match result {
                Err(CommitError::Aborted(cause)) => in_time(Err(cause)),
                result => result.map(Some).unwrap(),
            }
        })
        .await;
        assert_eq!(self.visible().await, [before, &["next"]].concat());
    }

    /// The exchanges of one API so far.
    pub(crate) fn exchanges(&self, api: Api) -> Vec<Exchange> {
        self.faults.journal().into_iter().filter(|it| it.request().api() == Some(api)).collect()
    }
}

/// `None` if a deadline passed, which a slow machine can always cause.
pub(crate) fn in_time<T>(result: Result<T, Error>) -> Option<T> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::TransactionTimedOut) => None,
        result => Some(result.unwrap()),
    }
}

/// Settles until no other answer can come.
pub(crate) async fn settled(producer: &mut TransactionalProducer) -> Result<(), CommitError> {
    eventually(async || match producer.settle().await {
        Err(CommitError::Unknown(cause)) if cause.is_retriable() => None,
        result => Some(result),
    })
    .await
}

/// Checks that the producer refuses to begin, with an error that does not invite another try.
pub(crate) async fn assert_finished(producer: &mut TransactionalProducer) -> Error {
    let error = producer.begin().await.expect_err("the producer is finished");
    assert!(!error.is_retriable(), "{error:?}");
    error
}

#[track_caller]
pub(crate) fn aborted(result: Result<(), CommitError>) -> Error {
    let Err(CommitError::Aborted(cause)) = result else { panic!("not Aborted: {result:?}") };
    cause
}

#[track_caller]
pub(crate) fn fatal(result: Result<(), CommitError>) -> Error {
    let Err(CommitError::Fatal(cause)) = result else { panic!("not Fatal: {result:?}") };
    cause
}

#[track_caller]
pub(crate) fn unknown(result: Result<(), CommitError>) -> Error {
    let Err(CommitError::Unknown(cause)) = result else { panic!("not Unknown: {result:?}") };
    cause
}
