//! The consumer that is polled.

mod calls;

use std::sync::Arc;
use std::time::Duration;

use kafka_txn::TopicPartition;

use super::membership::Change;
pub use super::partition_queue::PartitionQueue;
use super::shared::{Callback, Shared};
use super::{ConsumerContext, DefaultConsumerContext};
use crate::client::Client;
use crate::config::{ClientConfig, FromClientConfig, FromClientConfigAndContext};
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode, without_nul};
use crate::message::BorrowedMessage;
use crate::topic_partition_list::{Offset, TopicPartitionList};
use crate::types::RDKafkaRespErr::{
    RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS, RD_KAFKA_RESP_ERR__REVOKE_PARTITIONS,
};
use crate::types::RDKafkaType;
use crate::util::{Deadline, Timeout};

/// How long a drop waits for the last commit and for the group, not counting the program's callbacks.
const DROP_WAIT: Duration = Duration::from_secs(10);
/// A commit callback that commits again must not keep a poll from its records.
const RESULTS_PER_POLL: usize = 1000;

/// A consumer that must be [polled](Self::poll), for records and for its callbacks. A member that is not polled for
/// `max.poll.interval.ms` loses its partitions.
///
/// Dropping it revokes its partitions, commits under `enable.auto.commit`, and leaves the group.
pub struct BaseConsumer<C = DefaultConsumerContext>
where
    C: ConsumerContext,
{
    shared: Arc<Shared>,
    pub(super) client: Client<C>,
}

crate::opaque_debug!(BaseConsumer<C> where C: ConsumerContext);

/// What one look at a queue gave.
pub(super) enum Polled<'a> {
    Item(KafkaResult<BorrowedMessage<'a>>),
    /// A rebalance callback has run, and the program may want to act on it.
    CalledBack,
}

impl FromClientConfig for BaseConsumer {
    fn from_config(config: &ClientConfig) -> KafkaResult<BaseConsumer> {
        Self::from_config_and_context(config, DefaultConsumerContext)
    }
}

impl<C: ConsumerContext> FromClientConfigAndContext<C> for BaseConsumer<C> {
    fn from_config_and_context(config: &ClientConfig, context: C) -> KafkaResult<BaseConsumer<C>> {
        let native = config.create_native_config()?;
        let client = Client::new(config, native.clone(), RDKafkaType::RD_KAFKA_CONSUMER, context)?;
        Ok(Self { shared: Shared::start(&client.link, &native).map_err(KafkaError::ClientCreation)?, client })
    }
}

impl<C> BaseConsumer<C>
where
    C: ConsumerContext,
{
    /// Runs the callbacks that are due, and gives the next record or error if one comes in time. With a timeout, it
    /// also returns `None` after a rebalance.
    #[inline]
    pub fn poll<T: Into<Timeout>>(&self, timeout: T) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        let timeout = timeout.into();
        loop {
            let bell = &self.client.link.events.bell;
            match self.look().or_else(|| bell.wait_for(Deadline::after(timeout), || self.look()))? {
                Polled::Item(item) => return Some(item),
                Polled::CalledBack if timeout == Timeout::Never => {}
                Polled::CalledBack => return None,
            }
        }
    }

    #[inline]
    pub(super) fn look(&self) -> Option<Polled<'_>> {
        let (events, mut results) = (&self.client.link.events, 0);
        while let Some(callback) = self.shared.next_callback() {
            let is_rebalance = matches!(callback, Callback::Rebalance(_));
            self.call_back(callback);
            results += 1;
            if is_rebalance || results == RESULTS_PER_POLL {
                // A program that polls until `None` must hear that there may be more.
                self.shared.call_back_later();
                if is_rebalance {
                    return Some(Polled::CalledBack);
                }
                break;
            }
        }
        for _ in 0..events.len() {
            if let Some(error) = events.pop().and_then(|event| self.client.caller.serve(event)) {
                return Some(Polled::Item(Err(error)));
            }
        }
        self.pop(None).map(Polled::Item)
    }

    #[inline]
    pub(super) fn pop(&self, source: Option<&TopicPartition>) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        self.shared.pop(source).map(|popped| popped.map(BorrowedMessage::fetched))
    }

    fn call_back(&self, callback: Callback) {
        let (context, events) = (self.client.context(), &self.client.link.events);
        let (code, partitions) = match callback {
            Callback::Committed(result, offsets) => {
                if let Err(error) = &result
                    && *error != KafkaError::ConsumerCommit(RDKafkaErrorCode::NoOffset)
                {
                    events.log(crate::config::RDKafkaLogLevel::Warning, "COMMITFAIL", error);
                }
                return context.commit_callback(result, &offsets);
            }
            Callback::Rebalance(Change::Assign(partitions)) => {
                (RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS, partitions)
            }
            Callback::Rebalance(Change::Revoke(partitions)) => {
                (RD_KAFKA_RESP_ERR__REVOKE_PARTITIONS, partitions)
            }
        };
        events.debug("REBALANCE", format_args!("{}: {partitions:?}", RDKafkaErrorCode::from(code).text()));
        context.rebalance(
            self,
            code,
            &mut TopicPartitionList::of(partitions.iter().map(|key| (key, Offset::Invalid))),
        );
    }

    pub(super) fn give_up(&self, revoked: &TopicPartitionList) {
        self.shared.give_up(&revoked.keys());
    }

    /// Polls without a timeout, for ever.
    pub fn iter(&self) -> Iter<'_, C> {
        Iter(self)
    }

    /// Moves a partition's records to a queue of their own, now and whenever it is assigned while that lives.
    /// `None` if no partition can have this name.
    pub fn split_partition_queue(self: &Arc<Self>, topic: &str, partition: i32) -> Option<PartitionQueue<C>> {
        let key = TopicPartition::new(without_nul(topic).ok().filter(|_| partition >= 0)?, partition);
        Some(PartitionQueue {
            consumer: self.clone(),
            bell: self.shared.with(|state| state.reader.split(&key)),
            key,
        })
    }

    /// Begins what a drop does. Poll until [`closed`](Self::closed).
    pub fn close_queue(&self) -> KafkaResult<()> {
        let has_group = self.shared.with(|state| state.group.is_some());
        has_group
            .then(|| self.shared.close())
            .ok_or(KafkaError::ConsumerQueueClose(RDKafkaErrorCode::UnknownGroup))
    }

    /// Whether [`close_queue`](Self::close_queue) has finished.
    pub fn closed(&self) -> bool {
        self.shared.is_closed()
    }

    /// Calls `f` whenever the main queue is no longer empty, so that an event loop knows to poll until `None`. It runs
    /// on the client's own thread, and must neither block nor use the consumer.
    pub fn set_nonempty_callback<F>(&mut self, f: F)
    where
        F: Fn() + Send + Sync + 'static,
    {
        self.client
            .link
            .events
            .bell
            .set_nonempty_callback(Some((Arc::new(f), self.client.link.runtime.clone())));
    }
}

impl<C> Drop for BaseConsumer<C>
where
    C: ConsumerContext,
{
    /// No record is taken here, so only what the program was given is committed.
    fn drop(&mut self) {
        let (link, is_panicking) = (&self.client.link, std::thread::panicking());
        link.events.bell.set_nonempty_callback(None);
        self.shared.close();
        let call_back = || {
            while let Some(callback) = self.shared.next_callback() {
                // A callback that panicked now would abort the process.
                if !is_panicking {
                    self.call_back(callback);
                }
                // No later call can answer a revocation that the callback has left open.
                self.shared.give_up_revoked();
            }
        };
        self.shared.give_up_revoked();
        call_back();
        link.events.bell.wait_for(Deadline::after(DROP_WAIT), || {
            let is_closed = self.shared.is_closed();
            call_back();
            if !is_panicking {
                self.client.caller.serve_all(link);
            }
            is_closed.then_some(())
        });
    }
}

/// The records and errors of a [`BaseConsumer`]. It never ends.
pub struct Iter<'a, C>(&'a BaseConsumer<C>)
where
    C: ConsumerContext;

crate::opaque_debug!(Iter<'a, C> where C: ConsumerContext);

impl<'a, C> Iterator for Iter<'a, C>
where
    C: ConsumerContext,
{
    type Item = KafkaResult<BorrowedMessage<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.poll(Timeout::Never)
    }
}

impl<'a, C> IntoIterator for &'a BaseConsumer<C>
where
    C: ConsumerContext,
{
    type Item = KafkaResult<BorrowedMessage<'a>>;
    type IntoIter = Iter<'a, C>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
