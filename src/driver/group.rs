//! A group member's driver. It has connections of its own, so that no fetch or decompression delays a heartbeat.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};

use super::rewind::Claim;
use super::{Environment, Role, lock, now, spawn, stopped};
use crate::config::{GroupSettings, Selection};
use crate::error::Error;
use crate::lean::{Inserted, VecMap};
use crate::protocol::Tick;
use crate::protocol::connection::CallId;
use crate::protocol::group::{Change, Group, Leases, not_owned};
use crate::protocol::offsets::Tenure;
use crate::protocol::routing::{ClusterView, Router};
use crate::types::{CommittedOffset, Member, TopicPartition};
use crate::wire::Exchange;

type CommitWaiter = (oneshot::Sender<Result<(), Error>>, Option<Claim>);

struct State {
    group: Group,
    driver: Option<Waker>,
    reader: Option<Waker>,
    commits: VecMap<u64, CommitWaiter>,
    was_settled: bool,
}

/// The state machine, as the consumer, its guards and the producers that commit for it reach it.
#[derive(Clone)]
pub(crate) struct SharedGroup(Arc<(Mutex<State>, Notify)>);

impl SharedGroup {
    /// The driver ends once the group is [closed](Group::close).
    pub(crate) fn spawn(
        settings: GroupSettings,
        selection: Selection,
        cluster: ClusterView,
        environment: &Environment,
    ) -> Self {
        // A lost heartbeat must be noticed while the session lasts.
        let mut client = environment.settings.clone();
        client.request_timeout.get_or_insert(
            (settings.session_timeout / 3).clamp(Duration::from_secs(1), Duration::from_secs(30)),
        );
        let state = State {
            group: Group::new(now(), settings, selection),
            driver: None,
            reader: None,
            commits: VecMap::new(),
            was_settled: false,
        };
        let shared = Self(Arc::new((Mutex::new(state), Notify::new())));
        spawn(
            GroupRole(shared.clone()),
            Router::new(now(), client, cluster, false, environment.seed()),
            environment,
        );
        shared
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        lock(&self.0.0)
    }

    /// For what the driver need not hear of.
    pub(crate) fn with<T>(&self, read: impl FnOnce(&mut Group) -> T) -> T {
        read(&mut self.state().group)
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Group) -> T) -> T {
        let result = self.with(change);
        self.wake_driver();
        result
    }

    fn wake_driver(&self) {
        let driver = self.state().driver.take();
        if let Some(driver) = driver {
            driver.wake();
        }
    }

    /// Counts the application as polling until the guard is dropped.
    pub(crate) fn polling(&self) -> Polling {
        if self.with(|group| group.poll_began(now())) {
            self.wake_driver();
        }
        Polling(self.clone())
    }

    /// What the application must hear before any more records. If there is nothing, `cx` is woken when there is.
    pub(crate) fn news(&self, cx: &mut Context<'_>) -> Result<Option<Change>, Error> {
        let mut state = self.state();
        if let Some(change) = state.group.holdings().next_change() {
            return Ok(Some(change));
        }
        state.reader = Some(cx.waker().clone());
        state.group.take_error().map_or(Ok(None), Err)
    }

    /// Waits until `check` finds something. It must, at the latest, once the group has ended.
    pub(crate) async fn wait_for<T>(&self, mut check: impl FnMut(&mut Group) -> Option<T>) -> T {
        loop {
            let changed = self.0.1.notified();
            if let Some(found) = self.with(&mut check) {
                return found;
            }
            changed.await;
        }
    }

    pub(crate) fn assignment(&self) -> Assignment {
        Assignment { group: self.clone(), leases: self.with(|group| group.holdings().believed()) }
    }
}

impl fmt::Debug for SharedGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedGroup")
    }
}

pub(crate) struct Polling(SharedGroup);

impl Drop for Polling {
    fn drop(&mut self) {
        self.0.with(|group| group.poll_ended(now()));
    }
}

/// The partitions that a member believed to be its own at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    group: SharedGroup,
    leases: Leases,
}

impl Assignment {
    pub(crate) fn contains(&self, partition: &TopicPartition) -> bool {
        self.leases.contains_key(partition)
    }

    fn only<'a>(self, partitions: impl Iterator<Item = &'a TopicPartition>) -> Result<Self, Error> {
        let lease = |it: &TopicPartition| {
            self.leases.get(it).map(|&lease| (it.clone(), lease)).ok_or_else(|| not_owned(it))
        };
        let leases = partitions.map(lease).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { leases: leases.into_iter().inserted(), group: self.group })
    }

    pub(crate) fn tenure<'a>(
        self,
        partitions: impl Iterator<Item = &'a TopicPartition>,
    ) -> Result<Box<dyn Tenure>, Error> {
        Ok(Box::new(self.only(partitions)?))
    }

    /// Queues a commit outside any transaction.
    pub(crate) fn commit(
        self,
        offsets: Vec<(TopicPartition, CommittedOffset)>,
        claim: Option<Claim>,
    ) -> Result<impl Future<Output = Result<(), Error>> + use<>, Error> {
        let Self { group, leases } = self.only(offsets.iter().map(|(partition, _)| partition))?;
        let (reply, replied) = oneshot::channel();
        let mut state = group.state();
        let token = state.group.commit(now(), offsets, leases)?;
        state.commits.insert(token, (reply, claim));
        drop(state);
        group.wake_driver();
        Ok(async { replied.await.unwrap_or_else(|_| Err(stopped())) })
    }
}

impl Tenure for Assignment {
    fn member(&self) -> Result<Member, Error> {
        self.group.with(|group| group.owner(&self.leases))
    }

    fn refused(&self) {
        self.group.change(Group::hurry_heartbeat);
    }
}

struct GroupRole(SharedGroup);

impl GroupRole {
    fn report(&self) {
        let mut state = self.0.state();
        let mut answered = Vec::new();
        while let Some((token, result)) = state.group.next_commit_result() {
            answered.extend(state.commits.remove(&token).map(|waiter| (waiter, result)));
        }
        let is_settled = state.group.is_settled();
        let has_news =
            (!std::mem::replace(&mut state.was_settled, is_settled) && is_settled) || state.group.has_news();
        let reader = state.reader.take_if(|_| has_news);
        drop(state);
        for ((reply, claim), result) in answered {
            if let (Some(claim), Ok(())) = (claim, &result) {
                claim.committed();
            }
            let _ = reply.send(result);
        }
        if let Some(reader) = reader {
            reader.wake();
        }
        self.0.0.1.notify_waiters();
    }
}

impl Role for GroupRole {
    fn span(&self, client_id: &str) -> tracing::Span {
        let group = self.0.with(|group| group.id());
        tracing::info_span!(parent: None, "member", client_id, group = &*group)
    }

    fn handle_reply(&mut self, now: Instant, id: CallId, exchange: Exchange, router: &mut Router) {
        self.0.with(|group| group.handle_reply(now, id, exchange, router));
    }

    fn drive(&mut self, cx: &mut Context<'_>, tick: &mut Tick, router: &mut Router) -> ControlFlow<()> {
        let mut state = self.0.state();
        state.group.drive(tick, router);
        state.driver = Some(cx.waker().clone());
        let has_ended = state.group.ended().is_some();
        drop(state);
        self.report();
        if has_ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Drop for GroupRole {
    fn drop(&mut self) {
        self.0.with(|group| group.stop(&stopped()));
        self.report();
    }
}
