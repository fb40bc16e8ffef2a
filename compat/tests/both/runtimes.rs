//! Clients under tokio, under other executors and under none.

use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use futures::future::join_all;
use rdkafka::admin::{AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{CommitMode, Consumer, DefaultConsumerContext, StreamConsumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{FutureProducer, Producer};
use rdkafka::util::{AsyncRuntime, NaiveRuntime, Timeout, TokioRuntime};
use rdkafka::{Message, Offset};
use tokio::runtime::Builder;

use crate::future_producer::record;
use crate::support::{BRIEF, Bed, LONG, SilentBroker, configure, list, take, text, within};

/// Writes through a queue that fills up, and reads it back, with every asynchronous client.
async fn round_trip<R: AsyncRuntime>(bed: &Bed) {
    let config = bed.config(&[("queue.buffering.max.messages", "1")]);
    let producer: FutureProducer<DefaultClientContext, R> = config.create().unwrap();
    let sent = join_all((0..3).map(|_| producer.send(record(&bed.topic, "a"), Timeout::Never))).await;
    assert!(sent.iter().all(Result::is_ok), "{sent:?}");

    let consumer: StreamConsumer<DefaultConsumerContext, R> = bed.consumer_config(&[]).create().unwrap();
    consumer.subscribe(&[&bed.topic]).unwrap();
    for offset in 0..3 {
        assert_eq!(consumer.recv().await.unwrap().offset(), offset);
    }
    let described =
        bed.admin.describe_configs(&[ResourceSpecifier::Topic(&bed.topic)], &AdminOptions::new()).await;
    assert!(described.unwrap()[0].is_ok());
}

#[tokio::test]
async fn under_tokio_on_one_thread() {
    within(round_trip::<TokioRuntime>(&Bed::new(1))).await;
}

#[test]
fn under_the_futures_executor() {
    block_on(round_trip::<NaiveRuntime>(&Bed::new(1)));
}

/// A program's own runtime.
struct Own;

impl AsyncRuntime for Own {
    type Delay = <NaiveRuntime as AsyncRuntime>::Delay;

    fn spawn<T: Future<Output = ()> + Send + 'static>(task: T) {
        thread::spawn(|| block_on(task));
    }

    fn delay_for(duration: Duration) -> Self::Delay {
        NaiveRuntime::delay_for(duration)
    }
}

#[test]
fn under_a_programs_own_runtime() {
    block_on(round_trip::<Own>(&Bed::new(1)));
}

#[test]
fn the_wait_for_room_times_out_without_tokio() {
    let broker = SilentBroker::new();
    let producer: FutureProducer<DefaultClientContext, NaiveRuntime> =
        configure(&broker.address(), &[("queue.buffering.max.messages", "1")]).create().unwrap();
    let _first = producer.send_result(record("topic", "a")).unwrap();
    let (error, _) = block_on(producer.send(record("topic", "b"), BRIEF)).unwrap_err();
    assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull));
}

#[test]
fn a_producer_outlives_the_runtime_that_made_it() {
    let bed = Bed::new(1);
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let producer = runtime.block_on(async { bed.future_producer(&[]) });
    drop(runtime);
    assert_eq!(block_on(producer.send(record(&bed.topic, "a"), LONG)).unwrap().offset, 0);
}

#[tokio::test]
async fn blocking_calls_work_on_the_only_thread_of_a_runtime() {
    let bed = Bed::new(1);
    let producer = bed.future_producer(&[("transactional.id", &bed.group)]);
    producer.init_transactions(LONG).unwrap();
    producer.begin_transaction().unwrap();
    let _delivery = producer.send_result(record(&bed.topic, "a")).unwrap();
    producer.commit_transaction(LONG).unwrap();
    let consumer = bed.subscribed(&[]);
    assert_eq!(text(&take(&consumer, 1)), "a");
    assert_eq!(consumer.commit_consumer_state(CommitMode::Sync), Ok(()));
}

#[test]
fn threads_share_a_consumer_and_get_each_record_once() {
    let bed = Bed::new(1);
    bed.fill(0, 0..200);
    let consumer = bed.assigned(&[(0, Offset::Beginning)], &[]);
    let shares = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| take(&consumer, 50))).map(|it| it.join().unwrap())
    });
    let mut offsets: Vec<_> = shares.iter().flatten().map(Message::offset).collect();
    offsets.sort_unstable();
    assert_eq!(offsets, (0..200).collect::<Vec<_>>());
}

#[tokio::test]
async fn admin_futures_can_be_spawned_since_they_borrow_neither_client_nor_options() {
    let bed = Bed::new(1);
    let (admin, options) = (&bed.admin, AdminOptions::new());
    static RESOURCES: [ResourceSpecifier; 1] = [ResourceSpecifier::Topic("no-such-topic")];
    let described = tokio::spawn(admin.describe_configs(&RESOURCES, &options));
    assert_eq!(within(described).await.unwrap().unwrap().len(), 1);
    let trimmed = tokio::spawn(admin.delete_records(&list(&bed.topic, &[(0, Offset::End)]), &options));
    assert_eq!(within(trimmed).await.unwrap().unwrap().count(), 1);
    let groups = tokio::spawn(admin.delete_groups(&[&bed.group], &options));
    assert_eq!(within(groups).await.unwrap().unwrap().len(), 1);
    let deleted = tokio::spawn(admin.delete_topics(&[&bed.topic], &options));
    assert_eq!(within(deleted).await.unwrap(), Ok(vec![Ok(bed.topic.clone())]));
}
