//! Records that wait for a producer id or for their topic's metadata, and the tasks that see them on.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use kafka_txn::{ErrorKind, ProducerConfig, Topic};
use tokio::time::{sleep, timeout_at};

use super::{Choose, Code, Draft, Entry, Inlet, Outbox, Pending, State};
use crate::error::code_of;
use crate::lock;
use crate::message::{Contents, OwnedHeaders, Sent, Timestamp};
use crate::producer::PARTITION_UA;
use crate::statistics::NO_OFFSET;
use crate::util::current_time_millis;

/// How soon a backlog is tried again if its topic is known and something else held it up.
const RETRY: Duration = Duration::from_millis(50);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(1);

pub(super) struct Waiting {
    pub(super) entry: Entry,
    needs_choice: bool,
    expires_at: Instant,
}

impl Entry {
    fn draft(&self) -> Draft<'_> {
        let Self { record, ticket } = self;
        Draft {
            topic: &record.topic,
            partition: Some(record.partition).filter(|&it| it != PARTITION_UA),
            key: record.key(),
            payload: record.payload(),
            timestamp: record.timestamp.to_millis(),
            ticket: *ticket,
        }
    }
}

impl Outbox {
    /// Gets a producer id, however long that takes. Meanwhile records time out in their backlogs.
    pub(in crate::producer) async fn start(self: Arc<Self>, config: ProducerConfig) {
        loop {
            match self.link.cluster.producer(config.clone()).await {
                Ok(producer) => return self.open(Inlet::Plain(producer)),
                Err(error) if may_pass(&error) => {}
                Err(error) => {
                    self.link.events.error(code_of(&error), &error);
                    self.fail_backlogs(&mut lock(&self.state), code_of(&error));
                }
            }
            sleep(PAUSE_AFTER_REFUSAL).await;
        }
    }

    #[cold]
    pub(super) fn put_off(
        self: &Arc<Self>,
        state: &mut State,
        index: usize,
        draft: Draft<'_>,
        headers: Option<Box<OwnedHeaders>>,
        needs_choice: bool,
    ) {
        let topic = &mut state.topics[index];
        let record = Sent {
            topic: topic.name.clone(),
            contents: Contents::Copied(Box::new([draft.key, draft.payload].map(|it| it.map(Box::from)))),
            payload_len: draft.payload_len(),
            headers,
            partition: draft.partition.unwrap_or(PARTITION_UA),
            offset: NO_OFFSET,
            timestamp: Timestamp::CreateTime(draft.timestamp.unwrap_or_else(current_time_millis)),
        };
        let entry = Entry { record, ticket: draft.ticket };
        topic.backlog.push_back(Waiting {
            entry,
            needs_choice,
            expires_at: Instant::now() + self.limits.timeout,
        });
        if !std::mem::replace(&mut topic.has_usher, true) {
            self.link.runtime.spawn(self.clone().usher(index, topic.name.clone()));
        }
    }

    /// Runs until the topic's backlog is empty.
    async fn usher(self: Arc<Self>, index: usize, name: Arc<str>) {
        let mut lookup = pin!(self.look_up(&name).fuse());
        let mut found = None;
        while let Some(next) = self.tend(index, found) {
            found = timeout_at(next.into(), &mut lookup).await.ok();
        }
    }

    async fn look_up(&self, name: &str) -> Result<Topic, Code> {
        loop {
            let has_inlet = self.has_inlet.listen();
            let inlet = lock(&self.state).inlet.clone();
            let Some(inlet) = inlet else {
                has_inlet.await;
                continue;
            };
            match inlet.topic(name).await {
                Ok(topic) => return Ok(topic),
                Err(error) if may_pass(&error) => sleep(PAUSE_AFTER_REFUSAL).await,
                Err(error) => return Err(code_of(&error)),
            }
        }
    }

    /// Returns when to come back, unless the backlog is empty.
    fn tend(&self, index: usize, found: Option<Result<Topic, Code>>) -> Option<Instant> {
        let (state, now) = (&mut *lock(&self.state), Instant::now());
        match found {
            Some(Ok(topic)) => state.topics[index].handle = Some(topic),
            Some(Err(code)) => self.fail_while(state, index, code, |_| true),
            None => {}
        }
        self.fail_while(state, index, Code::MessageTimedOut, |it| it.expires_at <= now);
        self.drain(state, index, None);
        let topic = &mut state.topics[index];
        topic.has_usher = !topic.backlog.is_empty();
        let expiry = topic.backlog.front()?.expires_at;
        Some(if topic.handle.is_some() { expiry.min(now + RETRY) } else { expiry })
    }

    /// Hands on as much of a backlog as can go, in order.
    #[cold]
    pub(super) fn drain(&self, state: &mut State, index: usize, choose: Choose<'_>) {
        let before = state.topics[index].backlog.len();
        while state.topics[index].handle.is_some()
            && let Some(Waiting { entry, needs_choice, .. }) = state.topics[index].backlog.front()
        {
            if *needs_choice && choose.is_none() {
                state.needs_choices = true;
                self.signal.raise();
                break;
            }
            let (headers, choose) = (entry.record.headers.as_deref(), choose.filter(|_| *needs_choice));
            let appended = self.append(state, index, &entry.draft(), headers, choose);
            let Some(outcome) = appended.transpose().filter(|it| !matches!(it, Err(Code::QueueFull))) else {
                break;
            };
            let Some(Waiting { entry, .. }) = state.topics[index].backlog.pop_front() else { break };
            match outcome {
                Ok(delivery) => {
                    let Entry { record: Sent { headers, payload_len, .. }, ticket } = entry;
                    self.line_up(state, index, Pending { delivery, headers, ticket, payload_len });
                }
                // The transaction has failed already, for a reason of its own.
                Err(Code::State) => state.reports.push_back((entry, Some(Code::PurgeQueue))),
                Err(code) => self.fail(state, entry, code),
            }
        }
        // A flush that waits ends the lingering of these too.
        if state.topics[index].backlog.len() < before {
            self.signal.raise();
        }
    }

    pub(super) fn fail_backlogs(&self, state: &mut State, code: Code) {
        (0..state.topics.len()).for_each(|index| self.fail_while(state, index, code, |_| true));
    }

    fn fail_while(&self, state: &mut State, index: usize, code: Code, fails: impl Fn(&Waiting) -> bool) {
        while state.topics[index].backlog.front().is_some_and(&fails)
            && let Some(Waiting { entry, .. }) = state.topics[index].backlog.pop_front()
        {
            self.fail(state, entry, code);
        }
    }

    fn fail(&self, state: &mut State, entry: Entry, code: Code) {
        state.doom_transaction(code);
        state.reports.push_back((entry, Some(code)));
        self.signal.raise();
    }
}

/// As with librdkafka, records outlast a refused login, since the program may replace the password.
fn may_pass(error: &kafka_txn::Error) -> bool {
    error.is_retriable() || matches!(error.kind(), ErrorKind::Authentication | ErrorKind::Protocol)
}
