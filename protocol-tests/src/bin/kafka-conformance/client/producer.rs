//! A driver that writes. All that it reports goes into the stage's history.

use std::time::Duration;

use kafka_txn::testing::Api;
use kafka_txn::testing::history::{ProducerHistory, SendHistory, TransactionHistory};
use serde_json::{Value, json};

use super::driver::{Driver, Said};
use super::stage::{Side, Stage, Topic};
use crate::check::Checked;

const HASTY_DELIVERY_MS: u32 = 4000;
/// Longer than the delivery timeout of [`Settings::hasty`], and than one more request after it.
pub(super) const LONG_OUTAGE: Duration = Duration::from_millis(6500);
/// How long a record gets to show up on the wire, before the client is taken to be holding it back.
const HOLDING_BACK: Duration = Duration::from_millis(400);

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) side: Side,
    pub(super) transactional_id: Option<String>,
    pub(super) compression: &'static str,
    pub(super) request_timeout_ms: u32,
    pub(super) delivery_timeout_ms: u32,
    pub(super) transaction_timeout_ms: u32,
}

impl Settings {
    pub(super) fn idempotent() -> Self {
        Self {
            side: Side::Troubled,
            transactional_id: None,
            compression: "none",
            request_timeout_ms: 10_000,
            delivery_timeout_ms: 30_000,
            transaction_timeout_ms: 60_000,
        }
    }

    /// With an id of its own.
    pub(super) fn transactional(stage: &Stage) -> Self {
        Self { transactional_id: Some(stage.transactional_id()), ..Self::idempotent() }
    }

    /// For checks that wait for the client's timeouts.
    pub(super) fn hasty(self) -> Self {
        Self { request_timeout_ms: 2000, delivery_timeout_ms: HASTY_DELIVERY_MS, ..self }
    }

    pub(super) fn calm(self) -> Self {
        Self { side: Side::Calm, ..self }
    }

    pub(super) fn command(&self, verb: &str) -> Value {
        json!({
            "command": verb,
            "transactional_id": self.transactional_id,
            "compression": self.compression,
            "request_timeout_ms": self.request_timeout_ms,
            "delivery_timeout_ms": self.delivery_timeout_ms,
            "transaction_timeout_ms": self.transaction_timeout_ms,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Committed,
    Aborted,
    Unknown,
}

pub(super) struct Producer<'a> {
    pub(super) driver: Driver,
    stage: &'a Stage<'a>,
    history: ProducerHistory,
    transaction: Option<TransactionHistory>,
    /// The sends that the next `flush` reports on. One to an unjudged topic has no history.
    unreported: Vec<Option<SendHistory>>,
    /// The first send that was not taken since the last flush or the end of a transaction.
    refusal: Said,
}

impl<'a> Producer<'a> {
    /// Opens one with no fault in its way. A busy machine can be in the way of a hasty one.
    pub(super) async fn open(stage: &'a Stage<'a>, settings: &Settings) -> Checked<Self> {
        if settings.delivery_timeout_ms <= HASTY_DELIVERY_MS {
            return Self::open_under_faults(stage, settings).await;
        }
        let (driver, said) = stage.open(settings.side, settings.command("producer")).await?;
        said.or_fail().map(|()| Self::around(stage, driver))
    }

    pub(super) async fn open_under_faults(stage: &'a Stage<'a>, settings: &Settings) -> Checked<Self> {
        let (driver, said) = stage.open(settings.side, settings.command("producer")).await?;
        said.or_inconclusive().map(|()| Self::around(stage, driver))
    }

    pub(super) fn around(stage: &'a Stage<'a>, driver: Driver) -> Self {
        let history = stage.history.producer(&driver.name);
        Self { driver, stage, history, transaction: None, unreported: Vec::new(), refusal: Said::default() }
    }

    /// Sends `count` records to each partition.
    pub(super) async fn send_all(&mut self, topic: &Topic, count: usize) -> Checked {
        for _ in 0..count {
            for partition in 0..topic.partitions {
                self.send(topic, partition).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn send(&mut self, topic: &Topic, partition: i32) -> Checked {
        self.send_value(topic, partition, &self.stage.value()).await
    }

    pub(super) async fn send_value(&mut self, topic: &Topic, partition: i32, value: &str) -> Checked {
        let noted = match &self.transaction {
            Some(transaction) => transaction.send(&topic.name, partition, value),
            None => self.history.send(&topic.name, partition, value),
        };
        let record = json!({"key": null, "value": value, "headers": [], "timestamp": null});
        self.submit(topic, partition, record, Some(noted)).await
    }

    /// Sends a record with the given key, value, headers and timestamp to an unjudged topic.
    pub(super) async fn send_record(&mut self, topic: &Topic, record: Value) -> Checked {
        self.submit(topic, 0, record, None).await
    }

    async fn submit(
        &mut self,
        topic: &Topic,
        partition: i32,
        mut command: Value,
        noted: Option<SendHistory>,
    ) -> Checked {
        command["command"] = json!("send");
        command["topic"] = json!(topic.name);
        command["partition"] = json!(partition);
        let said = self.driver.ask(command, &["ok", "error"]).await?.said("ok");
        match noted {
            _ if said.is_success() => self.unreported.push(noted),
            Some(noted) => noted.refused(),
            None => {}
        }
        self.refusal = std::mem::take(&mut self.refusal).and(said);
        Ok(())
    }

    /// Sends `count` records to partition 0 so far apart that each can get a request of its own.
    pub(super) async fn trickle(&mut self, topic: &Topic, count: usize) -> Checked {
        let requests = self.stage.faults().on(Api::Produce).watch();
        for _ in 0..count {
            let seen = requests.hits();
            self.send(topic, 0).await?;
            _ = tokio::time::timeout(HOLDING_BACK, requests.hit_times(seen + 1)).await;
        }
        Ok(())
    }

    /// Success means that every send since the last flush was reported as written.
    pub(super) async fn flush(&mut self) -> Checked<Said> {
        let reply = self.driver.ask(json!({"command": "flush"}), &["ok"]).await?;
        let (deliveries, sends) = (reply.field("deliveries", Value::as_array)?, self.unreported.len());
        if deliveries.len() != sends {
            return Err(reply.nonsense(format_args!("has {} deliveries for {sends} sends", deliveries.len())));
        }
        let mut said = std::mem::take(&mut self.refusal);
        for (delivery, noted) in deliveries.iter().zip(self.unreported.drain(..)) {
            let (result, offset) = (delivery["result"].as_str(), &delivery["offset"]);
            match (result, noted) {
                _ if !(offset.is_null() || offset.is_i64()) => {
                    return Err(reply.nonsense(format_args!("has the offset {offset}")));
                }
                (Some("written"), Some(noted)) => noted.acknowledged(offset.as_i64()),
                // In a transaction, a record that failed can do no harm unless it commits.
                (Some("not_written"), Some(noted)) if self.transaction.is_none() => noted.not_written(),
                (Some("not_written" | "unknown"), Some(noted)) => noted.unknown(),
                (Some("written" | "not_written" | "unknown"), None) => {}
                _ => return Err(reply.nonsense(format_args!("has the delivery {delivery}"))),
            }
            said = said.and(Said((result != Some("written")).then(|| format!("a delivery was {delivery}"))));
        }
        Ok(said)
    }

    /// Sends `count` records to each partition, and flushes.
    pub(super) async fn write(&mut self, topic: &Topic, count: usize) -> Checked<Said> {
        self.send_all(topic, count).await?;
        self.flush().await
    }

    pub(super) async fn begin(&mut self) -> Checked<Said> {
        let said = self.driver.order("begin").await?;
        self.transaction = said.is_success().then(|| self.history.transaction());
        Ok(said)
    }

    /// Begins a transaction and, if that works, writes two records to each partition.
    pub(super) async fn begin_and_write(&mut self, topic: &Topic) -> Checked<Said> {
        match self.begin().await? {
            said if said.is_success() => self.write(topic, 2).await,
            said => Ok(said),
        }
    }

    pub(super) async fn commit(&mut self) -> Checked<Said> {
        Ok(self.conclude().await?.1)
    }

    /// Commits, and tells the two kinds of failure apart. With no transaction begun, it asks nothing.
    pub(super) async fn conclude(&mut self) -> Checked<(Ending, Said)> {
        let Some(transaction) = self.end() else { return Ok((Ending::Unknown, not_begun())) };
        transaction.committing();
        let reply =
            self.driver.ask(json!({"command": "commit"}), &["committed", "aborted", "unknown"]).await?;
        let (ending, note): (_, fn(&TransactionHistory)) = match reply.result() {
            "committed" => (Ending::Committed, TransactionHistory::committed),
            "aborted" => (Ending::Aborted, TransactionHistory::aborted),
            _ => (Ending::Unknown, TransactionHistory::unknown),
        };
        note(&transaction);
        Ok((ending, reply.said("committed")))
    }

    pub(super) async fn abort(&mut self) -> Checked<Said> {
        let Some(transaction) = self.end() else { return Ok(not_begun()) };
        // Whatever the client answers, nobody asked it to commit.
        transaction.aborted();
        self.driver.order("abort").await
    }

    /// One whole transaction.
    pub(super) async fn transact(&mut self, topic: &Topic) -> Checked<Said> {
        let written = self.begin_and_write(topic).await?;
        Ok(written.and(self.commit().await?))
    }

    pub(super) async fn close(&mut self) -> Checked<Said> {
        self.end().inspect(TransactionHistory::aborted);
        self.driver.order("close").await
    }

    /// Kills the process with its transaction open.
    pub(super) fn crash(mut self) {
        self.end().inspect(TransactionHistory::aborted);
    }

    fn end(&mut self) -> Option<TransactionHistory> {
        self.unreported.clear();
        self.refusal = Said::default();
        self.transaction.take()
    }
}

fn not_begun() -> Said {
    Said(Some("no transaction could be begun".to_owned()))
}
