//! Reading partitions.

mod batch;

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use batch::Spare;
pub use batch::{Batch, BatchIter, ConsumedRecord, OwnedRecord};
use futures_util::Stream;

use crate::batch::Codecs;
use crate::client::Client;
use crate::config::ConsumerConfig;
use crate::driver::consumer::SharedFetcher;
use crate::driver::rewind::RewindPoints;
use crate::error::{Error, ErrorKind};
use crate::protocol::fetch::Taken;
use crate::stats::ConsumerStats;
use crate::transaction::GroupOffsets;
use crate::types::{Isolation, Position, Start, StoredOffset, TopicPartition, Watermarks};

/// Reads the partitions that are assigned to it, fetching ahead from all their leaders at once. By default
/// it delivers only committed records.
///
/// ```no_run
/// # async fn example(client: kafka_txn::Client) -> Result<(), kafka_txn::Error> {
/// use kafka_txn::{ConsumerConfig, Start};
///
/// let mut consumer = client.consumer(ConsumerConfig::new())?;
/// consumer.assign_topic("ledger", Start::Beginning).await?;
/// consumer.stop_at_current_end().await?;
/// while let Some(batch) = consumer.recv().await? {
///     for record in &batch {
///         println!("{}: {:?}", record.offset(), record.value());
///     }
/// }
/// # Ok(()) }
/// ```
///
/// All its futures are safe to cancel. Dropping it closes its connections and never blocks.
pub struct Consumer {
    client: Client,
    fetcher: SharedFetcher,
    isolation: Isolation,
    max_batch_bytes: usize,
    codecs: Codecs,
    spare: Arc<Spare>,
    /// The rest of a batch that [`Self::stream`] has begun. The fetcher's position is past it.
    begun: Option<Batch>,
    pub(crate) rewind_points: RewindPoints,
    /// Whether to wait while no partition is assigned, as a group's member does.
    pub(crate) may_be_empty: bool,
}

impl Consumer {
    pub(crate) fn new(client: Client, fetcher: SharedFetcher, config: &ConsumerConfig) -> Self {
        let (isolation, max_batch_bytes) = (config.isolation, config.max_batch_bytes);
        Self {
            client,
            fetcher,
            isolation,
            max_batch_bytes,
            codecs: Codecs::default(),
            spare: Arc::default(),
            begun: None,
            rewind_points: RewindPoints::default(),
            may_be_empty: false,
        }
    }

    /// Adds a partition, or starts it afresh. If it does not exist, `recv` says so.
    ///
    /// The start is looked up in the background. [`position`](Self::position) waits for that.
    pub fn assign(&mut self, partition: TopicPartition, start: Start) -> Result<(), Error> {
        partition.validate()?;
        let start = start.checked()?;
        self.give_back(&partition);
        self.rewind_points.forget(&partition);
        self.fetcher.change(|fetcher| fetcher.assign(partition, start));
        Ok(())
    }

    /// Adds all partitions that the topic has now, and returns them once their starts are known.
    pub async fn assign_topic(&mut self, topic: &str, start: Start) -> Result<Vec<TopicPartition>, Error> {
        let partitions = self.client.partitions(topic).await?;
        partitions.iter().try_for_each(|partition| self.assign(partition.clone(), start))?;
        for partition in &partitions {
            self.position(partition).await?;
        }
        Ok(partitions)
    }

    /// Removes a partition, if it is assigned.
    pub fn unassign(&mut self, partition: &TopicPartition) {
        self.give_back(partition);
        self.rewind_points.forget(partition);
        self.fetcher.change(|fetcher| fetcher.unassign(partition));
    }

    /// The assigned partitions, in order.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.fetcher.read(|fetcher| fetcher.assignment().cloned().collect())
    }

    /// Moves an assigned partition. Nothing that was fetched or asked for before is delivered afterwards.
    pub fn seek(&mut self, partition: &TopicPartition, start: Start) -> Result<(), Error> {
        let start = start.checked()?;
        self.give_back(partition);
        self.rewind_points.forget(partition);
        self.fetcher.change(|fetcher| fetcher.seek(partition, start))
    }

    /// Goes back to where the last committed transaction left each partition, or else to where reading it
    /// began. Call it after every transaction that does not commit, since an abort moves no consumer.
    ///
    /// Only transactions that were given [`offsets`](Self::offsets) count. This waits for the outcome of
    /// one that is still open or unknown. If that can never be learnt, the group's stable offsets decide.
    pub async fn rewind(&mut self) -> Result<(), Error> {
        let limit = self.operation_timeout();
        let what = || format!("the transaction with this consumer's offsets did not end within {limit:?}");
        tokio::time::timeout(limit, self.rewind_points.settled())
            .await
            .map_err(|_| Error::timed_out(what(), None))?;
        let (mut targets, group_in_doubt) = self.rewind_points.targets();
        if let Some(group) = group_in_doubt {
            let partitions: Vec<_> = targets.keys().cloned().collect();
            targets.extend(self.client.committed_positions(&group, &partitions).await?);
        }
        self.rewind_points.rewound();
        self.begun = None;
        self.fetcher.change(|fetcher| {
            targets.iter().for_each(|(partition, &from)| fetcher.unread(partition, from, false))
        });
        Ok(())
    }

    /// Stops delivering and fetching an assigned partition. Its position stays.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.give_back(partition);
        self.fetcher.change(|fetcher| fetcher.set_paused(partition, true))
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.fetcher.change(|fetcher| fetcher.set_paused(partition, false))
    }

    /// Delivers nothing of an assigned partition from `offset` on. `None` removes the stop.
    ///
    /// The stop is reached even if the offsets just before it hold only markers or aborted records.
    pub fn stop_at(&mut self, partition: &TopicPartition, offset: Option<i64>) -> Result<(), Error> {
        self.give_back(partition);
        self.fetcher.change(|fetcher| fetcher.set_stop(partition, offset))
    }

    /// Sets each assigned partition's stop to where it ends now: its last stable offset, or under
    /// read_uncommitted its high watermark.
    pub async fn stop_at_current_end(&mut self) -> Result<(), Error> {
        let ends = self.client.ends(&self.assignment(), self.isolation).await?;
        ends.iter().try_for_each(|(partition, &end)| self.stop_at(partition, Some(end)))
    }

    /// Where an assigned partition goes on, waiting if its start is still being looked up. The position
    /// passes markers and aborted records, so it reaches the end of the log.
    pub async fn position(&mut self, partition: &TopicPartition) -> Result<Position, Error> {
        match self.begun_position(partition) {
            Some(position) => Ok(position),
            None => {
                poll_fn(|cx| self.fetcher.poll(cx, |fetcher| fetcher.position(partition).transpose())).await
            }
        }
    }

    /// As [`position`](Self::position), but `None` in place of waiting or an error.
    pub fn known_position(&self, partition: &TopicPartition) -> Option<Position> {
        self.begun_position(partition).or_else(|| self.fetcher.read(|it| it.known_position(partition)))
    }

    /// As [`known_position`](Self::known_position), with the topic's id, for a checkpoint of your own.
    /// [`Start::Stored`] goes on from it.
    pub fn stored_offset(&self, partition: &TopicPartition) -> Option<StoredOffset> {
        self.fetcher.read(|fetcher| fetcher.stored_offset(partition, self.begun_position(partition)))
    }

    /// The positions past everything that was handed out so far, for committing as `group`'s.
    ///
    /// If a transaction takes them and does not commit, `recv` fails until [`rewind`](Self::rewind).
    pub fn offsets(&self, group: &str) -> GroupOffsets {
        let mut tied = GroupOffsets::without_member(group);
        tied.source = Some(self.rewind_points.clone());
        self.fetcher.read(|fetcher| {
            fetcher.known_positions().fold(tied, |offsets, (partition, position)| {
                offsets.with(partition.clone(), self.begun_position(partition).unwrap_or(position))
            })
        })
    }

    /// A partition's bounds as of its latest fetch, if there has been one.
    pub fn watermarks(&self, partition: &TopicPartition) -> Option<Watermarks> {
        self.fetcher.read(|fetcher| fetcher.watermarks(partition))
    }

    /// How many offsets lie between the position and the readable end, as of the latest fetch. Markers and
    /// aborted records count.
    pub fn lag(&self, partition: &TopicPartition) -> Option<u64> {
        let position = self.known_position(partition)?;
        Some(self.watermarks(partition)?.end(self.isolation).saturating_sub(position.offset).max(0) as u64)
    }

    /// Counters, queue sizes, latencies and lag.
    pub fn stats(&self) -> ConsumerStats {
        let mut stats = self.fetcher.stats();
        stats.partitions.iter_mut().for_each(|(partition, stats)| stats.lag = self.lag(partition));
        stats
    }

    /// Waits for the next records of one partition. `None` means that every assigned partition has reached its
    /// [stop](Self::stop_at). Transient faults are retried.
    ///
    /// An error names its [partition](Error::partition), which does not advance, while the others go on. It is tried again
    /// after a pause, so the error comes back until its cause is gone or the partition is sought.
    pub async fn recv(&mut self) -> Result<Option<Batch>, Error> {
        tokio::task::coop::consume_budget().await;
        poll_fn(|cx| self.poll_recv(cx, |_| true)).await
    }

    /// As [`recv`](Self::recv), for code that writes its own futures. Only the latest waker is woken.
    ///
    /// It gives records and errors only of the partitions that are `wanted`. Unlike a pause, that keeps what was
    /// fetched for the others. `wanted` runs under the consumer's lock, so it must be quick.
    pub fn poll_recv(
        &mut self,
        cx: &mut Context<'_>,
        wanted: impl Fn(&TopicPartition) -> bool,
    ) -> Poll<Result<Option<Batch>, Error>> {
        if let Some(unwanted) = self.begun.as_ref().map(Batch::partition).filter(|it| !wanted(it)).cloned() {
            self.give_back(&unwanted);
        }
        self.poll_batch(cx, wanted)
    }

    /// The same records as from [`recv`](Self::recv), one at a time. The stream ends at the stops, and
    /// goes on after an error.
    ///
    /// The position moves with each record, so the stream can be dropped and made again at any point.
    pub fn stream(&mut self) -> impl Stream<Item = Result<OwnedRecord, Error>> + Send + Unpin {
        futures_util::stream::poll_fn(|cx| self.poll_record(cx))
    }

    /// As [`stream`](Self::stream), for a stream that owns the consumer.
    pub fn into_stream(mut self) -> impl Stream<Item = Result<OwnedRecord, Error>> + Send + Unpin + 'static {
        futures_util::stream::poll_fn(move |cx| self.poll_record(cx))
    }

    fn poll_record(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<OwnedRecord, Error>>> {
        if self.begun.as_ref().is_none_or(Batch::is_empty) || self.rewind_points.is_stale() {
            self.begun = ready!(self.poll_batch(cx, |_| true))?;
        }
        Poll::Ready(self.begun.as_mut().and_then(Batch::pop_front).map(Ok))
    }

    /// Takes, decodes and returns a batch in one poll, which is what makes cancelling safe.
    fn poll_batch(
        &mut self,
        cx: &mut Context<'_>,
        wanted: impl Fn(&TopicPartition) -> bool,
    ) -> Poll<Result<Option<Batch>, Error>> {
        self.rewind_points.ensure_current()?;
        if let Some(rest) = self.begun.take().filter(|rest| !rest.is_empty()) {
            return Poll::Ready(Ok(Some(rest)));
        }
        loop {
            let next = self.fetcher.poll(cx, |fetcher| match fetcher.take(&wanted) {
                Some(taken) => Some(taken.map(Some)),
                None if !self.may_be_empty && fetcher.assignment().next().is_none() => Some(Err(Error::new(
                    ErrorKind::InvalidState,
                    "no partition is assigned to this consumer",
                ))),
                None => fetcher.is_finished().then_some(Ok(None)),
            });
            let Some(Taken { partition, batch, from, stop }) = ready!(next)? else {
                return Poll::Ready(Ok(None));
            };
            let offsets = from.offset..stop.unwrap_or(i64::MAX);
            let decoded = Batch::decode(
                partition.clone(),
                &batch,
                offsets,
                &mut self.codecs,
                &self.spare,
                self.max_batch_bytes,
            );
            let batch = decoded
                .inspect_err(|_| self.fetcher.change(|fetcher| fetcher.unread(&partition, from, true)))?;
            if !batch.is_empty() {
                self.rewind_points.handed_out(&partition, from);
                return Poll::Ready(Ok(Some(batch)));
            }
        }
    }

    pub(crate) fn operation_timeout(&self) -> Duration {
        self.client.operation_timeout()
    }

    fn begun_position(&self, partition: &TopicPartition) -> Option<Position> {
        self.begun.as_ref().filter(|rest| rest.partition() == partition)?.start()
    }

    /// Returns the unread part of the begun batch to the fetcher, if it is `partition`'s.
    fn give_back(&mut self, partition: &TopicPartition) {
        if let Some(position) = self.begun_position(partition) {
            self.begun = None;
            self.fetcher.change(|fetcher| fetcher.unread(partition, position, false));
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("assignment", &self.assignment()).finish_non_exhaustive()
    }
}
