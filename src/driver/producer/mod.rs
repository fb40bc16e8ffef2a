//! What a producer's handles share with its driver.
//!
//! A record is [`sending`] until [`append`] has put it into a [`slot`]'s open batch. The [`gate`] tells the driver of the batch,
//! which [`role`] seals, has [`pack`]ed, and hands to the protocol. Its result lands in a [`cell`].

mod append;
mod cell;
mod gate;
mod ledger;
mod meter;
mod pack;
mod pool;
mod role;
mod sending;
mod slot;
mod topics;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

pub(crate) use append::{Appended, Destination};
use cell::Unreported;
pub(crate) use cell::{Cell, ScopeId};
pub(crate) use gate::Turn;
use gate::{Gate, Message};
use pool::Pool;
pub(crate) use slot::{TopicSlots, new_cursor};
use tokio::sync::{Notify, oneshot};

use super::rewind::Claim;
use super::{Environment, Nature, lock, now, spawn, stopped};
use crate::config::ProducerSettings;
use crate::error::{Error, ErrorKind};
use crate::protocol::idempotence::BatchId;
use crate::protocol::offsets::Offsets;
use crate::protocol::routing::{ClusterView, Router, TrafficTotals};
use crate::protocol::transaction::Status;
use crate::stats::ProducerStats;

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) settings: ProducerSettings,
    pub(crate) gate: Gate,
    nature: Nature,
    pool: Arc<Pool>,
    topics: RwLock<HashMap<Arc<str>, Arc<TopicSlots>>>,
    published: Mutex<Published>,
    changed: Notify,
    unreported: Mutex<Unreported>,
    stats: Mutex<ProducerStats>,
    traffic: TrafficTotals,
}

/// What the driver has to say.
#[derive(Debug, Default)]
pub(crate) struct Published {
    pub(crate) status: Status,
    pub(crate) resolved_below: BatchId,
    pub(crate) exited: bool,
}

/// Closes the producer when dropped. What was sent is still delivered, until its timeout.
#[derive(Debug)]
pub(crate) struct Owner(pub(crate) Arc<Shared>);

impl Owner {
    /// Starts a producer's driver, and waits until the producer has an identity.
    pub(crate) async fn start(
        settings: ProducerSettings,
        transactional_id: Option<Arc<str>>,
        cluster: ClusterView,
        environment: &Environment,
    ) -> Result<Self, Error> {
        let mut client = environment.settings.clone();
        client.request_timeout = Some(settings.timeouts.request);
        let router = Router::new(now(), client, cluster, settings.create_topics, environment.seed());
        let shared = Arc::new(Shared {
            gate: Gate::new(transactional_id.is_some()),
            nature: environment.nature,
            pool: Pool::new(settings.buffer_bytes),
            topics: RwLock::default(),
            published: Mutex::default(),
            changed: Notify::new(),
            unreported: Mutex::default(),
            stats: Mutex::default(),
            traffic: router.traffic.totals.clone(),
            settings,
        });
        spawn(role::ProducerRole::new(shared.clone(), transactional_id), router, environment);
        let owner = Self(shared);
        owner.0.ready(0, "the producer got no id").await?;
        Ok(owner)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.shut();
    }
}

impl Shared {
    pub(crate) fn topic(&self, name: &str) -> Option<Arc<TopicSlots>> {
        self.topics.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    pub(crate) fn status(&self) -> Status {
        lock(&self.published).status.clone()
    }

    /// Waits until `check` finds something. It must, at the latest, once the driver has exited.
    pub(crate) async fn wait_for<T>(&self, mut check: impl FnMut(&Published) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = check(&lock(&self.published)) {
                return found;
            }
            changed.await;
        }
    }

    /// As [`Self::wait_for`], within the limit on blocking. `failure` words the timeout.
    pub(crate) async fn wait_in_time<T>(
        &self,
        failure: &str,
        check: impl FnMut(&Published) -> Option<T>,
    ) -> Result<T, Error> {
        let limit = self.settings.timeouts.block;
        tokio::time::timeout(limit, self.wait_for(check)).await.map_err(|_| {
            Error::timed_out(
                format_args!("{failure} within {limit:?}"),
                lock(&self.published).status.last_error.as_ref(),
            )
        })
    }

    /// Waits until transaction `after` is over and the next may begin.
    pub(crate) async fn ready(&self, after: Turn, failure: &str) -> Result<(), Error> {
        self.wait_in_time(failure, |Published { status, .. }| match &status.fatal {
            Some(error) => Some(Err(error.clone())),
            None => (status.ready && status.turn == after).then_some(Ok(())),
        })
        .await?
    }

    /// Waits until every batch that exists now is resolved.
    pub(crate) fn flush(&self) -> impl Future<Output = ()> {
        let next = self.gate.hurry();
        self.wait_for(move |published| (published.resolved_below >= next || published.exited).then_some(()))
    }

    pub(crate) fn discard(&self) -> impl Future<Output = ()> + use<> {
        let (reply, replied) = oneshot::channel();
        self.gate.discard(reply);
        async { _ = replied.await }
    }

    pub(crate) async fn send_offsets(
        &self,
        turn: Turn,
        offsets: Offsets,
        claim: Option<Claim>,
    ) -> Result<(), Error> {
        let (reply, replied) = oneshot::channel();
        self.gate.post(Some(turn), Message::Offsets { offsets, claim, reply })?;
        replied.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// Refuses further sends. The driver exits when it has nothing left to do.
    pub(crate) fn shut(&self) {
        self.gate.close(Error::new(ErrorKind::Closed, "the producer is closed"));
    }

    pub(crate) async fn failed(&self) -> Error {
        self.wait_for(|it| it.status.fatal.clone().or_else(|| it.exited.then(stopped))).await
    }

    pub(crate) async fn exited(&self) {
        self.wait_for(|published| published.exited.then_some(())).await;
    }

    pub(crate) fn unreported(&self) -> MutexGuard<'_, Unreported> {
        lock(&self.unreported)
    }

    fn publish(&self, change: impl FnOnce(&mut Published)) {
        change(&mut lock(&self.published));
        self.changed.notify_waiters();
    }
}
