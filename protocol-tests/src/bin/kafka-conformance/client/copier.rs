//! A driver that reads as a member of a group and writes in transactions, run as an application would run it.

use serde_json::json;

use super::consumer::poll;
use super::driver::Said;
use super::job::{GroupProtocol, Job};
use super::producer::{Ending, Producer, Settings};
use super::stage::Side;
use crate::check::{Checked, Finding};

/// The least that Kafka accepts by default.
const SESSION_TIMEOUT_MS: u32 = 6000;
const HEARTBEAT_INTERVAL_MS: u32 = 500;
const MAX_RESTARTS: u32 = 3;

pub(super) struct Copier<'a> {
    pub(super) producer: Producer<'a>,
    pub(super) settings: Settings,
    job: &'a Job<'a>,
    /// The input of the open transaction.
    taken: Vec<String>,
    restarts: u32,
}

impl<'a> Copier<'a> {
    /// With a transactional id of its own.
    pub(super) async fn open(job: &'a Job<'a>, side: Side) -> Checked<Self> {
        Self::open_with(job, Settings { side, ..Settings::transactional(job.stage) }).await
    }

    pub(super) async fn open_with(job: &'a Job<'a>, settings: Settings) -> Checked<Self> {
        let mut command = settings.command("processor");
        command["topic"] = json!(job.input.name);
        command["group"] = json!(job.group);
        command["session_timeout_ms"] = json!(SESSION_TIMEOUT_MS);
        command["heartbeat_interval_ms"] = json!(HEARTBEAT_INTERVAL_MS);
        command["group_protocol"] = json!(match job.protocol {
            GroupProtocol::Classic => "classic",
            GroupProtocol::Consumer => "consumer",
        });
        let (driver, said) = job.stage.open(settings.side, command).await?;
        said.or_fail()?;
        Ok(Self {
            producer: Producer::around(job.stage, driver),
            settings,
            job,
            taken: Vec::new(),
            restarts: 0,
        })
    }

    /// Polls until there is input, and writes its output in a transaction that stays open.
    pub(super) async fn take(&mut self) -> Checked {
        loop {
            if let Some(said) = self.try_take().await? {
                return said.or_inconclusive();
            }
        }
    }

    async fn try_take(&mut self) -> Checked<Option<Said>> {
        let (records, _) = poll(&mut self.producer.driver).await?;
        if records.is_empty() {
            return Ok(None);
        }
        let begun = self.producer.begin().await?;
        if !begun.is_success() {
            return Ok(Some(begun));
        }
        for record in &records {
            self.producer
                .send_value(&self.job.output, record.partition, &self.job.output_for(&record.value))
                .await?;
        }
        self.taken = records.into_iter().map(|record| record.value).collect();
        self.producer.flush().await.map(Some)
    }

    /// Commits, and starts the process again if it cannot tell how that ended. Returns whether it committed.
    pub(super) async fn commit(&mut self) -> Checked<bool> {
        let (ending, said) = self.producer.conclude().await?;
        match ending {
            Ending::Committed => self.job.note_committed(self.taken.drain(..)),
            Ending::Aborted => {}
            Ending::Unknown => self.restart(said).await?,
        }
        Ok(ending == Ending::Committed)
    }

    pub(super) async fn abort(&mut self) -> Checked {
        match self.producer.abort().await? {
            said if said.is_success() => Ok(()),
            said => self.restart(said).await,
        }
    }

    async fn restart(&mut self, cause: Said) -> Checked {
        if self.restarts == MAX_RESTARTS {
            let why = cause.0.unwrap_or_default();
            return Err(Finding::failed(format_args!("after {MAX_RESTARTS} restarts, {why}")));
        }
        self.producer.close().await?.either_way();
        *self =
            Self { restarts: self.restarts + 1, ..Self::open_with(self.job, self.settings.clone()).await? };
        // The transaction in doubt may have held the newest input, and then nobody would ever report that.
        self.job.feed(1).await
    }

    /// One poll, and a transaction for what it brings. Returns whether one was committed.
    pub(super) async fn step(&mut self) -> Checked<bool> {
        match self.try_take().await? {
            None => Ok(false),
            Some(said) if said.is_success() => self.commit().await,
            Some(_) => self.abort().await.map(|()| false),
        }
    }

    pub(super) async fn copy_until(&mut self, done: impl Fn() -> bool) -> Checked {
        while !done() {
            self.step().await?;
        }
        Ok(())
    }

    pub(super) async fn catch_up(&mut self) -> Checked {
        let job = self.job;
        self.copy_until(|| job.is_caught_up()).await
    }

    /// Ends the input, copies the rest, and judges the whole job.
    pub(super) async fn finish(mut self) -> Checked {
        self.job.end_input().await?;
        self.catch_up().await?;
        self.producer.close().await?.either_way();
        self.job.judge().await
    }
}
