//! What a consumer does between polls. None of it counts as a poll, so a program that hangs loses its partitions.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Waker};
use std::time::Duration;

use futures_util::future::{Either, join_all, select};
use kafka_txn::ErrorKind;
use tokio::time::sleep;

use super::{Shared, State};
use crate::config::NativeClientConfig;
use crate::consumer::lookups;
use crate::consumer::reader::Wanted;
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

    fn step(&self, state: &mut State, cx: &mut Context<'_>) {
        let State { reader, group: Some(group), commits, is_closing, .. } = state else { return };
        reader.survey();
        let (had_results, answered) = (!commits.results.is_empty(), commits.answered);
        commits.poll(cx, group, |key, mark| reader.committed(key, mark));
        if !had_results && !commits.results.is_empty() {
            self.alarms.call_back();
        }
        // A lookup may be waiting for these.
        if commits.answered != answered {
            self.nudge.ring();
        }
        let has_left = group.poll_farewell(cx);
        if *is_closing {
            self.alarms.bell.ring();
        } else if has_left {
            self.listen(state);
        }
    }

    /// One lookup at a time, for all partitions that wait. A newer wish starts it afresh.
    async fn look_up_starts(self: Arc<Self>, group: String) {
        let mut looked_up = 0;
        loop {
            let newer_than =
                |known| self.until(move |state| Some(state.reader.lookups_made()).filter(|&it| it > known));
            looked_up = newer_than(looked_up).await;
            while let wanted @ [_, ..] = &self.with(|state| state.reader.wanted())[..] {
                if let Either::Right(_) =
                    select(pin!(self.look_up(&group, wanted)), pin!(newer_than(looked_up))).await
                {
                    break;
                }
            }
        }
    }

    /// Each topic is asked about by itself, so that one that fails holds up no other.
    async fn look_up(&self, group: &str, wanted: &[Wanted]) {
        // The group's offsets must include what this consumer has committed so far, or it would read that again.
        let made = self.with(|state| state.commits.made);
        self.until(|state| (state.commits.answered >= made).then_some(())).await;
        let of_topic = async |wanted: &[Wanted]| match lookups::starts(
            &self.link.cluster,
            group,
            self.link.isolation,
            wanted,
        )
        .await
        {
            Ok(mut found) => {
                self.with(|state| wanted.iter().for_each(|it| state.reader.found(it, found.remove(&it.0))));
            }
            Err(error) => {
                if error.kind() != ErrorKind::TimedOut {
                    self.link.events.error(code_of(&error), error);
                }
                sleep(PAUSE_AFTER_FAILED_LOOKUP).await;
            }
        };
        let mut lookups = Vec::new();
        for wanted in wanted.chunk_by(|one, other| one.0.topic() == other.0.topic()) {
            lookups.push(of_topic(wanted));
        }
        join_all(lookups).await;
    }

    async fn until<T>(&self, look: impl Fn(&mut State) -> Option<T>) -> T {
        loop {
            let nudged = self.nudge.listen();
            match self.with(&look) {
                Some(found) => return found,
                None => nudged.await,
            }
        }
    }

    /// Makes the next poll tell the group of itself, and wakes one that is blocked.
    async fn ask_for_polls(self: Arc<Self>, tick: Duration) {
        loop {
            sleep(tick).await;
            self.alarms.group.store(true, Ordering::SeqCst);
            self.with(|state| {
                state.reader.stall_unread_queues();
                state.reader.ring_all();
                // Without a member this only joins, which may have been put off.
                if state.group.as_ref().is_some_and(|group| group.is_out()) {
                    self.listen(state);
                }
            });
        }
    }

    async fn commit_each(self: Arc<Self>, interval: Duration) {
        loop {
            sleep(interval).await;
            self.change(|State { reader, group, commits, .. }| {
                let group = group.as_ref().filter(|group| commits.is_idle() && !group.is_lost())?;
                let marks = Some(reader.uncommitted()).filter(|marks| !marks.is_empty())?;
                commits.push(marks, None, group).ok()
            });
        }
    }
}
