//! Reading as a member of a consumer group.

mod membership;
mod revocation;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub use membership::Membership;
pub use revocation::Revocation;

use crate::config::Topics;
use crate::consumer::{Batch, Consumer};
use crate::driver::group::SharedGroup;
use crate::driver::now;
use crate::driver::rewind::Stake;
use crate::error::{Error, ErrorKind};
use crate::protocol::group::{Change, Group};
use crate::stats::ConsumerStats;
use crate::transaction::GroupOffsets;
use crate::types::{CommittedOffset, Position, Start, TopicPartition, Watermarks};

/// What [`GroupConsumer::recv`] returns. Any event that is added will be safe to ignore, or come only on request.
#[derive(Debug)]
#[non_exhaustive]
pub enum GroupEvent {
    /// The next records of one partition.
    Records(Batch),
    /// New partitions, each with the group's stable offset, from which it starts. To start elsewhere,
    /// [`seek`](GroupConsumer::seek) before the next `recv`.
    Assigned(BTreeMap<TopicPartition, Option<CommittedOffset>>),
    /// The group wants partitions back. Commit what was read from them, then drop the guard.
    Revoking(Revocation),
    /// Partitions that may be another member's already. Their offsets can no longer be committed, so abort an
    /// open transaction. The consumer joins again by itself.
    Lost(Vec<TopicPartition>),
}

/// Reads its share of a group's partitions. The other members may be Java or librdkafka consumers.
///
/// It commits nothing by itself. For a whole read-process-write loop, see `Pipeline`.
///
/// ```no_run
/// # async fn example(client: kafka_txn::Client) -> Result<(), kafka_txn::Error> {
/// use kafka_txn::{GroupConfig, GroupEvent};
///
/// let mut consumer = client.group_consumer("printers", "orders", GroupConfig::new())?;
/// loop {
///     if let GroupEvent::Records(batch) = consumer.recv().await? {
///         batch.iter().for_each(|record| println!("{:?}", record.value()));
///         match consumer.commit(consumer.offsets()).await {
///             // The partition's next owner repeats the batch.
///             Err(error) if error.is_retriable() => eprintln!("{error}"),
///             result => result?,
///         }
///     }
/// }
/// # }
/// ```
///
/// All its futures are safe to cancel. Dropping it [closes](Self::close) it in the background.
pub struct GroupConsumer {
    id: Arc<str>,
    group: SharedGroup,
    consumer: Consumer,
    start: Option<Start>,
    reads: bool,
    /// Assigned and not being read, for lack of a start or because this member reads nothing.
    unplaced: BTreeSet<TopicPartition>,
}

impl GroupConsumer {
    pub(crate) fn new(
        id: Arc<str>,
        group: SharedGroup,
        mut consumer: Consumer,
        start: Option<Start>,
        reads: bool,
    ) -> Self {
        consumer.may_be_empty = true;
        Self { id, group, consumer, start, reads, unplaced: BTreeSet::new() }
    }

    /// Waits for the next records, or for a change in the assignment. Transient faults are retried.
    ///
    /// An error about a partition or a missing topic ends nothing, as with [`Consumer::recv`]. Nor does the
    /// [`TimedOut`](ErrorKind::TimedOut) that tells of a long outage. Any other about the membership, such as
    /// [`Fenced`](ErrorKind::Fenced), comes back at every call.
    pub async fn recv(&mut self) -> Result<GroupEvent, Error> {
        self.recv_except(&BTreeSet::new()).await
    }

    /// As [`recv`](Self::recv), but no records of the `busy` partitions. Unlike a pause, this keeps what was
    /// fetched for them.
    pub async fn recv_except(&mut self, busy: &BTreeSet<TopicPartition>) -> Result<GroupEvent, Error> {
        let _polling = self.group.polling();
        tokio::task::coop::consume_budget().await;
        poll_fn(|cx| self.poll_event(cx, busy)).await
    }

    fn poll_event(
        &mut self,
        cx: &mut Context<'_>,
        busy: &BTreeSet<TopicPartition>,
    ) -> Poll<Result<GroupEvent, Error>> {
        while let Some(change) = self.group.news(cx)? {
            if let Some(event) = self.apply(change)? {
                return Poll::Ready(Ok(event));
            }
        }
        if let Some(partition) = self.unplaced.first().filter(|_| self.reads) {
            let why = format_args!("group `{}` has no offset for {partition}, and no start is set", self.id);
            return Poll::Ready(Err(Error::new(ErrorKind::OffsetOutOfRange, why).about(partition)));
        }
        // No partition has a stop, so there is no end.
        ready!(self.consumer.poll_recv(cx, |partition| !busy.contains(partition)))?
            .map_or(Poll::Pending, |it| Poll::Ready(Ok(GroupEvent::Records(it))))
    }

    fn apply(&mut self, change: Change) -> Result<Option<GroupEvent>, Error> {
        Ok(match change {
            Change::Released(partitions) => {
                partitions.iter().for_each(|partition| self.remove(partition));
                None
            }
            Change::Lost(partitions) => {
                for partition in &partitions {
                    self.consumer.rewind_points.taken_away(partition);
                    self.remove(partition);
                }
                Some(GroupEvent::Lost(partitions))
            }
            Change::Revoking(leases) => {
                for partition in leases.keys() {
                    if !self.unplaced.remove(partition) {
                        self.consumer.pause(partition)?;
                    }
                }
                let (group, rewind_points) = (self.group.clone(), self.consumer.rewind_points.clone());
                Some(GroupEvent::Revoking(Revocation { group, rewind_points, leases }))
            }
            Change::Assigned(partitions) => {
                for (partition, committed) in &partitions {
                    match committed
                        .as_ref()
                        .map(|it| it.position.into())
                        .or(self.start)
                        .filter(|_| self.reads)
                    {
                        Some(start) => self.consumer.assign(partition.clone(), start)?,
                        None => drop(self.unplaced.insert(partition.clone())),
                    }
                }
                Some(GroupEvent::Assigned(partitions))
            }
        })
    }

    fn remove(&mut self, partition: &TopicPartition) {
        self.unplaced.remove(partition);
        self.consumer.unassign(partition);
    }

    /// Replaces the subscription. Partitions of other topics are revoked as usual.
    pub fn subscribe(&mut self, topics: impl Into<Topics>) -> Result<(), Error> {
        let topics = topics.into();
        topics.validate()?;
        self.group.change(|group| group.subscribe(topics.0));
        Ok(())
    }

    /// The partitions that `recv` has announced and that are neither released nor announced as lost, in order.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.group.with(|group| group.holdings().believed()).into_keys().collect()
    }

    /// `None` while this consumer is not a member.
    pub fn membership(&self) -> Option<Membership> {
        self.group.with(|group| group.member().map(|member| Membership(member.clone())))
    }

    /// Whether [`assignment`](Self::assignment) is all that the group has given this member, with no rebalance
    /// known to be under way. A share may be announced in pieces, and an empty one is not announced at all.
    /// The task in `recv` is woken when a rebalance ends, even if there is no event.
    pub fn is_stable(&self) -> bool {
        self.group.with(|group| group.is_settled())
    }

    /// The error that has ended this member, which `recv` gives at every call.
    pub fn failure(&self) -> Option<Error> {
        self.group.with(|group| group.fatal().cloned())
    }

    /// Waits until the coordinator answers that this consumer is a member, joining first if need be. A static
    /// member learns here whether it has been [fenced](ErrorKind::Fenced).
    pub async fn confirm_membership(&mut self) -> Result<(), Error> {
        let (_polling, asked_at, limit) = (self.group.polling(), now(), self.consumer.operation_timeout());
        self.group.change(Group::hurry_heartbeat);
        let answer = self.group.wait_for(|group| {
            group.fatal().cloned().map(Err).or(group.is_confirmed_since(asked_at).then_some(Ok(())))
        });
        tokio::time::timeout(limit, answer).await.unwrap_or_else(|_| {
            let what = format_args!("group `{}` did not answer within {limit:?}", self.id);
            Err(self.group.with(|group| Error::timed_out(what, group.last_error())))
        })
    }

    /// Gives up all partitions as [lost](GroupEvent::Lost), and joins as a new member. The group then refuses
    /// whatever is still on its way from the old one, and each partition starts from its stable offset.
    pub fn rejoin(&mut self) {
        self.group.change(Group::rejoin);
    }

    /// The positions past everything that was handed out so far.
    ///
    /// If a transaction takes them and does not commit, `recv` fails until [`rewind`](Self::rewind). A
    /// transaction refuses them if a partition has left with records uncommitted, since their output would be
    /// written twice. That too takes a `rewind`.
    pub fn offsets(&self) -> GroupOffsets {
        let (mut offsets, assignment) = (self.consumer.offsets(&self.id), self.group.assignment());
        offsets.entries.retain(|partition, _| assignment.contains(partition));
        GroupOffsets { assignment: Some(assignment), ..offsets }
    }

    /// Positions of the caller's choice, tied to the present assignment. The caller also does its own seeking
    /// after an abort.
    pub fn offsets_at(
        &self,
        positions: impl IntoIterator<Item = (TopicPartition, Position)>,
    ) -> GroupOffsets {
        let tied = GroupOffsets {
            assignment: Some(self.group.assignment()),
            ..GroupOffsets::without_member(&self.id)
        };
        positions.into_iter().fold(tied, |offsets, (partition, position)| offsets.with(partition, position))
    }

    /// Commits offsets outside any transaction. The error is [`Rebalanced`](ErrorKind::Rebalanced) if one of
    /// the partitions is no longer this member's. After any error, they may have been stored all the same.
    ///
    /// The call itself queues the commit, and commits apply in order. Dropping the future only stops the waiting.
    pub fn commit(
        &self,
        mut offsets: GroupOffsets,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let assignment = offsets.assignment.take().unwrap_or_else(|| self.group.assignment());
        let claim = offsets.claim(Stake::Offsets);
        let queued = offsets.check().and_then(|offsets| match offsets.group == self.id {
            true if offsets.entries.is_empty() => Ok(None),
            true => assignment.commit(offsets.entries, claim).map(Some),
            false => Err(Error::config(format_args!(
                "the offsets are for group `{}`, not `{}`",
                offsets.group, self.id
            ))),
        });
        async move { if let Some(answer) = queued? { answer.await } else { Ok(()) } }
    }

    /// As [`Consumer::rewind`]. A commit outside a transaction counts too.
    pub async fn rewind(&mut self) -> Result<(), Error> {
        self.consumer.rewind().await
    }

    /// As [`Consumer::seek`]. A member that [reads](crate::GroupConfig::reads) nothing refuses it.
    pub fn seek(&mut self, partition: &TopicPartition, start: Start) -> Result<(), Error> {
        if !self.reads {
            return Err(Error::new(ErrorKind::InvalidState, "this member is set to read nothing"));
        }
        if !self.unplaced.contains(partition) {
            return self.consumer.seek(partition, start);
        }
        self.consumer.assign(partition.clone(), start)?;
        self.unplaced.remove(partition);
        Ok(())
    }

    /// As [`Consumer::pause`]. The pause ends when the partition leaves this member.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.consumer.pause(partition)
    }

    /// Undoes [`pause`](Self::pause), unless the partition is being revoked.
    pub fn resume(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        if self.group.with(|group| group.holdings().is_revoking(partition)) {
            Ok(())
        } else {
            self.consumer.resume(partition)
        }
    }

    /// As [`Consumer::position`].
    pub async fn position(&mut self, partition: &TopicPartition) -> Result<Position, Error> {
        self.consumer.position(partition).await
    }

    /// As [`Consumer::watermarks`].
    pub fn watermarks(&self, partition: &TopicPartition) -> Option<Watermarks> {
        self.consumer.watermarks(partition)
    }

    /// As [`Consumer::stats`].
    pub fn stats(&self) -> ConsumerStats {
        self.consumer.stats()
    }

    /// As [`Consumer::lag`].
    pub fn lag(&self, partition: &TopicPartition) -> Option<u64> {
        self.consumer.lag(partition)
    }

    /// Sends the queued commits and leaves the group, within three seconds, whatever batches or guards are
    /// still held. A static member keeps its place until its session ends.
    ///
    /// After an error, the group finds out when the session ends. Dropping the future only stops the waiting.
    pub fn close(self) -> impl Future<Output = Result<(), Error>> + Send {
        self.end(false)
    }

    /// As [`close`](Self::close), but a static member gives up its place too.
    pub fn leave(self) -> impl Future<Output = Result<(), Error>> + Send {
        self.end(true)
    }

    fn end(self, for_good: bool) -> impl Future<Output = Result<(), Error>> + Send {
        let group = self.group.clone();
        group.change(|group| group.close(now(), for_good));
        async move { group.wait_for(|group| group.ended()).await }
    }
}

impl Drop for GroupConsumer {
    fn drop(&mut self) {
        self.group.change(|group| group.close(now(), false));
    }
}

impl fmt::Debug for GroupConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupConsumer")
            .field("group", &self.id)
            .field("assignment", &self.assignment())
            .finish_non_exhaustive()
    }
}
