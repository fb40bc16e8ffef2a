use std::time::SystemTime;

use kafka_protocol::messages::ApiKey;
use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    Client, CommitError, ErrorKind, HangingTransaction, Isolation, ProducerConfig, Record, TopicPartition,
    TransactionState, TransactionalProducer,
};
use protocol_tests::bed::{Bed, eventually, on_each_version, soon, unique};
use protocol_tests::hang::write_late;

use crate::assert_error;

const LONG_AGO: i64 = 1000;

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// A topic of two partitions, and a producer that has written to neither.
struct Scene {
    bed: Bed,
    client: Client,
    id: String,
    topic: String,
    partitions: Vec<TopicPartition>,
}

impl Scene {
    async fn on(bed: Bed) -> (Self, TransactionalProducer) {
        let (topic, client) = (bed.topic_with(2, &[("retention.ms", "-1")]).await, bed.client().await);
        let partitions = client.partitions(&topic).await.unwrap();
        let scene = Self { bed, client, id: unique("hangs"), topic, partitions };
        let producer = scene.producer().await;
        (scene, producer)
    }

    async fn producer(&self) -> TransactionalProducer {
        self.bed.direct.transactional_producer(&self.id, ProducerConfig::new()).await.unwrap()
    }

    async fn hanging(&self) -> Vec<HangingTransaction> {
        self.client.hanging_transactions(&self.partitions).await.unwrap()
    }

    /// In partition 0, under the id's current epoch.
    async fn hang(&self) -> HangingTransaction {
        let identity = self.client.describe_transaction(&self.id).await.unwrap().unwrap().identity();
        write_late(&self.bed, &self.partitions[0], &self.id, identity, now()).await;
        let [hanging] = self.hanging().await.try_into().unwrap();
        assert_eq!((hanging.partition(), hanging.producer().identity()), (&self.partitions[0], identity));
        hanging
    }

    async fn write(&self, producer: &mut TransactionalProducer, partition: i32) -> Result<(), CommitError> {
        let transaction = producer.begin().await.unwrap();
        transaction.send(&self.topic, Record::new("good").partition(partition)).await.unwrap();
        soon(transaction.commit()).await
    }

    async fn reaches(&self, state: TransactionState) {
        eventually(async || {
            self.client.describe_transaction(&self.id).await.unwrap().filter(|it| it.state() == state)
        })
        .await;
    }
}

#[tokio::test]
async fn a_late_write_hangs_until_it_is_aborted_which_fences_its_producer() {
    on_each_version(async |bed| {
        let (scene, mut producer) = Scene::on(bed).await;
        let (bed, topic) = (&scene.bed, &scene.topic);
        scene.write(&mut producer, 1).await.unwrap();
        scene.reaches(TransactionState::CompleteCommit).await;
        let hanging = scene.hang().await;
        assert_eq!((hanging.start_offset(), hanging.owner().unwrap().0), (0, &*scene.id));
        let plain = bed.direct.producer(ProducerConfig::new()).await.unwrap();
        plain.send(topic, Record::new("behind").partition(0)).await.unwrap().await.unwrap();
        assert_eq!(bed.read(topic, Isolation::ReadCommitted).await.len(), 1);

        let loss = bed.faults.on(ApiKey::WriteTxnMarkers as i16).once().inject(Fault::drop_reply_and_cut());
        scene.client.abort_hanging_transaction(&hanging).await.unwrap();
        assert_eq!(loss.hits(), 1);
        assert_eq!(bed.committed(topic).await, ["behind", "good"]);
        assert_eq!(scene.hanging().await, []);
        assert_error(
            scene.client.abort_hanging_transaction(&hanging).await,
            ErrorKind::InvalidState,
            "has ended",
        );
        let Err(CommitError::Fatal(fenced)) = scene.write(&mut producer, 0).await else {
            panic!("not fenced")
        };
        assert_eq!(fenced.kind(), ErrorKind::Fenced);
    })
    .await;
}

#[tokio::test]
async fn a_successor_is_not_disturbed_and_a_marker_that_comes_too_late_is_refused() {
    let (scene, _) = Scene::on(Bed::start().await).await;
    let hanging = scene.hang().await;
    let mut successor = scene.producer().await;
    let marker = scene.bed.faults.on(ApiKey::WriteTxnMarkers as i16).once().inject(Fault::hold_request());
    let (aborted, transaction) = tokio::join!(scene.client.abort_hanging_transaction(&hanging), async {
        soon(marker.hit()).await;
        let transaction = successor.begin().await.unwrap();
        transaction.send(&scene.topic, Record::new("good").partition(0)).await.unwrap().await.unwrap();
        marker.release();
        transaction
    });
    assert_error(aborted, ErrorKind::Fenced, "INVALID_PRODUCER_EPOCH");
    assert_error(
        scene.client.abort_hanging_transaction(&hanging).await,
        ErrorKind::InvalidState,
        "does not hang",
    );
    transaction.commit().await.unwrap();
    // Kafka counts the late record into the transaction that ends next.
    assert_eq!(scene.bed.committed(&scene.topic).await, ["late", "good"]);
}

#[tokio::test]
async fn an_abort_that_could_tear_another_transaction_is_refused() {
    let (scene, mut producer) = Scene::on(Bed::in_process(2).await).await;
    let hanging = scene.hang().await;
    let abort = async || scene.client.abort_hanging_transaction(&hanging).await;
    let transaction = producer.begin().await.unwrap();
    transaction.send(&scene.topic, Record::new("good").partition(1)).await.unwrap().await.unwrap();
    assert_error(abort().await, ErrorKind::InvalidState, "stop its producer");
    transaction.commit().await.unwrap();
    // This is what a lost commit marker looks like.
    scene.reaches(TransactionState::CompleteCommit).await;
    assert_error(abort().await, ErrorKind::InvalidState, "which committed");
    let mut successor = scene.producer().await;
    abort().await.unwrap();
    scene.write(&mut successor, 0).await.unwrap();
    assert_eq!(scene.bed.committed(&scene.topic).await, ["good", "good"]);
}

#[tokio::test]
async fn an_open_transaction_does_not_hang_even_if_it_ends_during_the_search() {
    on_each_version(async |bed| {
        let (scene, mut producer) = Scene::on(bed).await;
        let old = || Record::new("x").partition(0).timestamp(LONG_AGO);
        let transaction = producer.begin().await.unwrap();
        transaction.send(&scene.topic, old()).await.unwrap().await.unwrap();
        assert_eq!(scene.hanging().await, []);

        // The partition shows it open, and the coordinator finished.
        let asked = scene.bed.faults.on(Api::DescribeTransactions).once().inject(Fault::hold_request());
        let direct = &scene.bed.direct;
        let (found, _) = tokio::join!(scene.hanging(), async {
            soon(asked.hit()).await;
            transaction.commit().await.unwrap();
            eventually(async || {
                let described = direct.describe_transaction(&scene.id).await.unwrap();
                described.filter(|it| it.state() == TransactionState::CompleteCommit)
            })
            .await;
            asked.release();
        });
        assert_eq!(found, []);
    })
    .await;
}

#[tokio::test]
async fn a_transaction_whose_marker_is_on_its_way_does_not_hang() {
    for version in [1, 2] {
        let (scene, mut producer) = Scene::on(Bed::in_process(version).await).await;
        scene.bed.cluster().unwrap().hold_markers(&scene.topic, 0).unwrap();
        scene.write(&mut producer, 0).await.unwrap();
        scene.reaches(TransactionState::PrepareCommit).await;
        assert_eq!(scene.hanging().await, []);
    }
}

#[tokio::test]
async fn a_producer_that_no_coordinator_lists_hangs_only_if_it_is_old_and_the_list_is_whole() {
    let (scene, _) = Scene::on(Bed::start().await).await;
    let unknown = kafka_txn::ProducerIdentity { producer_id: 1 << 50, epoch: 0 };
    write_late(&scene.bed, &scene.partitions[0], &scene.id, unknown, now()).await;
    write_late(&scene.bed, &scene.partitions[1], &scene.id, unknown, LONG_AGO).await;
    let [hanging] = scene.hanging().await.try_into().unwrap();
    assert_eq!((hanging.partition(), hanging.owner()), (&scene.partitions[1], None));

    let denied = scene.bed.faults.on(Api::DescribeTransactions).inject(Fault::error(53));
    assert_error(
        scene.client.hanging_transactions(&scene.partitions).await,
        ErrorKind::Authorization,
        "cannot tell",
    );
    assert_error(
        scene.client.abort_hanging_transaction(&hanging).await,
        ErrorKind::Authorization,
        "cannot tell",
    );
    denied.remove();
    scene.client.abort_hanging_transaction(&hanging).await.unwrap();
    let bounds = eventually(async || {
        let bounds = scene.client.watermarks(&scene.partitions).await.unwrap();
        (bounds[&scene.partitions[1]].last_stable_offset() == 2).then_some(bounds)
    });
    assert_eq!(bounds.await[&scene.partitions[0]].last_stable_offset(), 0);
}
