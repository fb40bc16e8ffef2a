//! A group and its topics, which belong to one test.

use std::ops::Range;
use std::time::Duration;

use kafka_txn::testing::faults::FaultyConnector;
use kafka_txn::testing::{Fault, Faults};
use kafka_txn::{
    Client, ConsumedRecord, Effects, ErrorCode, GroupConfig, Pipeline, PipelineConfig, PipelineError,
    PipelineErrorKind, PipelineHandle, ProcessError, ProducerConfig, Progress, Record, TcpConnector,
    TopicPartition,
};
use protocol_tests::bed::{Bed, eventually, on_each_version, soon, unique};
use tokio::task::JoinHandle;

pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) struct Rig {
    pub bed: Bed,
    pub group: String,
    pub input: String,
    /// It has as many partitions as the input.
    pub output: String,
    pub partitions: i32,
}

pub(crate) async fn on_each(partitions: i32, test: impl AsyncFn(Rig)) {
    on_each_version(async |bed| test(Rig::on(bed, partitions).await).await).await;
}

pub(crate) fn group_config() -> GroupConfig {
    GroupConfig::new().heartbeat_interval(SECOND / 10)
}

/// No transaction times out by accident.
pub(crate) fn config() -> PipelineConfig {
    PipelineConfig::new()
        .group(group_config())
        .producer(ProducerConfig::new().transaction_timeout(600 * SECOND))
}

pub(crate) fn to_the_end() -> PipelineConfig {
    config().stop_at_current_end(true)
}

pub(crate) fn numbers(range: Range<u32>) -> Vec<u32> {
    range.collect()
}

pub(crate) fn number(record: &ConsumedRecord<'_>) -> u32 {
    str::from_utf8(record.value().unwrap()).unwrap().parse().unwrap()
}

pub(crate) fn forward(topic: &str, record: &ConsumedRecord<'_>, effects: &mut Effects) {
    effects.send(topic, record.to_record().partition(record.partition().partition()));
}

pub(crate) fn refusal(code: ErrorCode) -> Fault {
    Fault::error(code)
}

#[track_caller]
pub(crate) fn failed<T: std::fmt::Debug>(
    result: Result<T, PipelineError>,
    kind: PipelineErrorKind,
    saying: &str,
) -> PipelineError {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(saying), "{error:?}");
    error
}

impl Rig {
    pub(crate) async fn new(partitions: i32) -> Self {
        Self::on(Bed::start().await, partitions).await
    }

    pub(crate) async fn on(bed: Bed, partitions: i32) -> Self {
        Self {
            input: bed.topic(partitions).await,
            output: bed.topic(partitions).await,
            group: unique("group"),
            bed,
            partitions,
        }
    }

    pub(crate) fn partition(&self, number: i32) -> TopicPartition {
        TopicPartition::new(&self.input, number)
    }

    /// Deals the numbers out over the partitions, in one batch for each.
    pub(crate) async fn write(&self, numbers: Range<u32>) {
        let producer = self.bed.direct.producer(ProducerConfig::new().linger(10 * SECOND)).await.unwrap();
        for number in numbers {
            let text = number.to_string();
            producer
                .send(&self.input, Record::new(&text).partition(number as i32 % self.partitions))
                .await
                .unwrap();
        }
        producer.close().await.unwrap();
    }

    pub(crate) async fn pipeline(&self, config: PipelineConfig) -> Pipeline {
        self.bed.client().await.pipeline(&self.group, &self.input, config).unwrap()
    }

    pub(crate) async fn run<F>(&self, config: PipelineConfig, process: F) -> Result<Progress, PipelineError>
    where
        F: AsyncFnMut(ConsumedRecord<'_>, &mut Effects) -> Result<(), ProcessError> + Clone,
    {
        soon(Box::pin(self.pipeline(config).await.run(process))).await
    }

    pub(crate) async fn copy(&self, config: PipelineConfig) -> Result<Progress, PipelineError> {
        self.run(config, async |record, effects| {
            forward(&self.output, &record, effects);
            Ok(())
        })
        .await
    }

    /// A client whose connections can be frozen, or cut for good.
    pub(crate) async fn mortal(&self) -> (Client, FaultyConnector) {
        let connector = Faults::new().connector(TcpConnector::default());
        (self.bed.builder().connector(connector.clone()).connect().await.unwrap(), connector)
    }

    /// A copying instance on a task of its own. It hangs at the number `stall_at`, once that is forwarded.
    pub(crate) async fn spawn(&self, config: PipelineConfig, stall_at: Option<u32>) -> Instance {
        let ((client, connector), output) = (self.mortal().await, self.output.clone());
        let pipeline = client.pipeline(&self.group, &self.input, config).unwrap();
        let stall = std::sync::Arc::new(Stall::default());
        let (handle, own_stall) = (pipeline.handle(), stall.clone());
        let task = tokio::spawn(pipeline.run(async move |record, effects| {
            forward(&output, &record, effects);
            if Some(number(&record)) == stall_at {
                own_stall.reached.notify_one();
                own_stall.over.acquire().await.unwrap_err();
            }
            Ok(())
        }));
        Instance { handle, task, connector, stall }
    }

    /// The committed output, in order of partition.
    pub(crate) async fn copied(&self) -> Vec<u32> {
        self.bed.committed(&self.output).await.iter().map(|text| text.parse().unwrap()).collect()
    }

    /// Each number is in the output once, and each partition is in order.
    pub(crate) async fn assert_copied(&self, range: Range<u32>) {
        let mut expected = numbers(range);
        expected.sort_by_key(|number| *number as i32 % self.partitions);
        assert_eq!(self.copied().await, expected);
    }

    pub(crate) async fn offset(&self, partition: i32) -> Option<i64> {
        let committed =
            self.bed.direct.committed_positions(&self.group, &[self.partition(partition)]).await.unwrap();
        committed.values().next().map(|position| position.offset())
    }

    pub(crate) async fn caught_up(&self) {
        let partitions: Vec<_> = (0..self.partitions).map(|number| self.partition(number)).collect();
        eventually(async || {
            let lags = self.bed.direct.group_lag(&self.group, &partitions).await.unwrap();
            lags.values().all(|&lag| lag == 0).then_some(())
        })
        .await;
    }

    /// Waits until the output holds this many records, committed or not.
    pub(crate) async fn written(&self, count: usize) {
        eventually(async || {
            (self.bed.read(&self.output, kafka_txn::Isolation::ReadUncommitted).await.len() >= count)
                .then_some(())
        })
        .await;
    }
}

struct Stall {
    reached: tokio::sync::Notify,
    /// Closed to end the stall for good.
    over: tokio::sync::Semaphore,
}

impl Default for Stall {
    fn default() -> Self {
        Self { reached: tokio::sync::Notify::new(), over: tokio::sync::Semaphore::new(0) }
    }
}

pub(crate) struct Instance {
    pub handle: PipelineHandle,
    pub connector: FaultyConnector,
    task: JoinHandle<Result<Progress, PipelineError>>,
    stall: std::sync::Arc<Stall>,
}

impl Instance {
    pub(crate) async fn stalled(&self) {
        soon(self.stall.reached.notified()).await;
    }

    pub(crate) fn wake(&self) {
        self.stall.over.close();
    }

    pub(crate) async fn until(&self, holds: impl Fn(&Progress) -> bool) {
        eventually(async || {
            assert!(!self.task.is_finished(), "it has ended: {:?}", self.handle.progress());
            holds(&self.handle.progress()).then_some(())
        })
        .await;
    }

    pub(crate) fn crash(self) {
        self.connector.crash();
        self.task.abort();
    }

    pub(crate) async fn ended(self) -> Result<Progress, PipelineError> {
        soon(self.task).await.unwrap()
    }

    pub(crate) async fn shut_down(self) -> Result<Progress, PipelineError> {
        self.handle.shutdown();
        self.ended().await
    }
}
