//! What a consumer does between polls. None of it counts as a poll, so a program that hangs loses its partitions.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Waker};
use std::time::Duration;

use futures_util::future::{Either, select};
use kafka_txn::ErrorKind;
use tokio::time::sleep;

use super::{Shared, State};
use crate::config::NativeClientConfig;
use crate::consumer::lookups;
use crate::error::code_of;

const PAUSE_AFTER_FAILED_LOOKUP: Duration = Duration::from_secs(1);

impl Shared {
    /// The tasks end with the client's thread.
    pub(super) fn spawn_tasks(self: &Arc<Self>, config: &NativeClientConfig, tick: Duration) {
        let (runtime, shared) = (&self.link.runtime, Arc::downgrade(self));
        self.link.watch.set_contributor(move |report| {
            let Some(shared) = shared.upgrade() else { return };
            shared.with(|State { reader, group, commits, .. }| {
                reader.contribute(report);
                report.replyq += commits.results.len() as i64;
                report.cgrp = group.as_mut().map(|group| group.statistics(reader.keys().len()));
            });
        });
        let Some(group) = config.unless_empty("group.id") else { return };
        runtime.spawn(self.clone().pump());
        runtime.spawn(self.clone().look_up_starts(group.to_owned()));
        runtime.spawn(self.clone().ask_for_polls(tick));
        let interval = config.time("auto.commit.interval.ms");
        if config.flag("enable.auto.commit") && !interval.is_zero() {
            runtime.spawn(self.clone().commit_each(interval));
        }
    }

    async fn pump(self: Arc<Self>) {
        let waker = Waker::from(self.nudge.clone());
        loop {
            let nudged = self.nudge.listen();
            self.with(|state| self.step(state, &mut Context::from_waker(&waker)));
            nudged.await;
            // The drivers share this thread.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn step(&self, State { reader, group, commits, news, is_closing, .. }: &mut State, cx: &mut Context<'_>) {
        reader.survey(news);
        let Some(group) = group else { return };
        let had_results = !commits.results.is_empty();
        commits.poll(cx, group, |key, mark| reader.committed(key, mark));
        if !had_results && !commits.results.is_empty() {
            self.alarms.callback.store(true, Ordering::SeqCst);
            news.announce(&self.alarms.bell);
        }
        // The next poll joins again, if there is a subscription.
        let has_left = group.poll_farewell(cx);
        self.alarms.group.fetch_or(has_left, Ordering::SeqCst);
        if has_left || *is_closing {
            self.alarms.bell.ring();
        }
    }

    /// One lookup at a time, for all partitions that wait. A newer wish starts it afresh.
    async fn look_up_starts(self: Arc<Self>, group: String) {
        let mut looked_up = 0;
        loop {
            looked_up = self.newer_wish_than(looked_up).await;
            while let wanted @ [_, ..] = &self.with(|state| state.reader.wanted())[..] {
                let lookup =
                    std::pin::pin!(lookups::starts(&self.link.cluster, &group, self.link.isolation, wanted));
                match select(lookup, std::pin::pin!(self.newer_wish_than(looked_up))).await {
                    Either::Left((Ok(mut found), _)) => self.with(|State { reader, news, .. }| {
                        wanted.iter().for_each(|it| reader.found(it, found.remove(&it.0), news));
                    }),
                    Either::Left((Err(error), _)) => {
                        if error.kind() != ErrorKind::TimedOut {
                            self.link.events.error(code_of(&error), error);
                        }
                        sleep(PAUSE_AFTER_FAILED_LOOKUP).await;
                    }
                    Either::Right(_) => break,
                }
            }
        }
    }

    async fn newer_wish_than(&self, known: u64) -> u64 {
        loop {
            let nudged = self.nudge.listen();
            match self.with(|state| state.reader.lookups_made()) {
                latest if latest > known => return latest,
                _ => nudged.await,
            }
        }
    }

    /// Makes the next poll tell the group of itself, and wakes one that is blocked.
    async fn ask_for_polls(self: Arc<Self>, tick: Duration) {
        loop {
            sleep(tick).await;
            self.alarms.group.store(true, Ordering::SeqCst);
            self.with(|state| state.reader.ring_all());
        }
    }

    async fn commit_each(self: Arc<Self>, interval: Duration) {
        loop {
            sleep(interval).await;
            self.change(|State { reader, group, commits, .. }| {
                let group = group.as_ref().filter(|group| commits.is_idle() && !group.is_lost())?;
                let marks = Some(reader.uncommitted()).filter(|marks| !marks.is_empty())?;
                // If the program has a million results still to poll for, the next interval tries again.
                commits.push(marks, None, group).ok()
            });
        }
    }
}
