//! A driver that reads one topic without a group. All that it delivers goes into the stage's history.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_txn::testing::history::ReaderHistory;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::driver::{Driver, Said};
use super::seed::seed;
use super::stage::{Side, Stage, Topic};
use crate::check::{Checked, Finding};

/// Far more than any check writes.
const MAX_RECORDS: usize = 10_000;
/// Keeps a driver whose `poll` does not wait from taking a whole core.
const MIN_IDLE_POLL: Duration = Duration::from_millis(20);

/// A record that a driver delivered.
pub(super) struct Polled {
    pub(super) partition: i32,
    pub(super) offset: i64,
    /// Empty if it is null.
    pub(super) value: String,
    /// As the driver gave it, with key, headers and timestamp.
    pub(super) whole: Value,
}

pub(super) async fn poll(driver: &mut Driver) -> Checked<(Vec<Polled>, Said)> {
    let earliest_end = Instant::now() + MIN_IDLE_POLL;
    let reply = driver.ask(json!({"command": "poll"}), &["ok", "error"]).await?;
    let records = match reply.result() {
        "ok" => &reply.field("records", Value::as_array)?[..],
        _ => reply.field("records", Value::as_array).map_or(&[][..], Vec::as_slice),
    };
    if records.is_empty() {
        tokio::time::sleep_until(earliest_end).await;
    }
    let parse = |record: &Value| {
        Some(Polled {
            partition: record["partition"].as_i64()?.try_into().ok()?,
            offset: record["offset"].as_i64().filter(|offset| *offset >= 0)?,
            value: if record.get("value")?.is_null() { "" } else { record["value"].as_str()? }.to_owned(),
            whole: record.clone(),
        })
    };
    let parse = |record| parse(record).ok_or_else(|| reply.nonsense(format_args!("has the record {record}")));
    Ok((records.iter().map(parse).collect::<Checked<_>>()?, reply.said("ok")))
}

#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// `None` is the end.
    pub(super) start: Option<i64>,
    pub(super) committed_only: bool,
    pub(super) partition_max_bytes: u32,
    /// Whether a fault may make `poll` report an error, after which it is asked again.
    pub(super) under_faults: bool,
}

impl Reading {
    pub(super) const PLAIN: Self =
        Self { start: Some(0), committed_only: true, partition_max_bytes: 1 << 20, under_faults: false };
    pub(super) const UNDER_FAULTS: Self = Self { under_faults: true, ..Self::PLAIN };

    pub(super) fn from(offset: i64) -> Self {
        Self { start: Some(offset), ..Self::PLAIN }
    }
}

pub(super) struct Consumer<'a> {
    pub(super) delivered: Vec<Polled>,
    pub(super) errors: usize,
    pub(super) history: ReaderHistory,
    stage: &'a Stage<'a>,
    topic: &'a Topic,
    driver: Driver,
    under_faults: bool,
    /// The highest offset of each partition, since the last seek.
    reached: BTreeMap<i32, i64>,
}

impl<'a> Consumer<'a> {
    pub(super) async fn open(stage: &'a Stage<'a>, topic: &'a Topic, reading: Reading) -> Checked<Self> {
        let command = json!({
            "command": "consumer",
            "topic": topic.name,
            "partitions": topic.partitions,
            "start": reading.start.map_or(json!("end"), Value::from),
            "isolation": if reading.committed_only { "read_committed" } else { "read_uncommitted" },
            "partition_max_bytes": reading.partition_max_bytes,
        });
        let (driver, said) = stage.open(Side::Troubled, command).await?;
        said.or_fail()?;
        let history = match reading.committed_only {
            true => stage.history.committed_reader(&driver.name),
            false => stage.history.uncommitted_reader(&driver.name),
        };
        if let Some(start) = reading.start {
            (0..topic.partitions).for_each(|partition| history.seek(&topic.name, partition, start));
        }
        let (delivered, reached, under_faults) = (Vec::new(), BTreeMap::new(), reading.under_faults);
        Ok(Self { delivered, errors: 0, history, stage, topic, driver, under_faults, reached })
    }

    pub(super) async fn poll_until(&mut self, done: impl Fn(&Self) -> bool) -> Checked {
        while !done(self) {
            let (records, said) = poll(&mut self.driver).await?;
            for record in &records {
                let reached = self.reached.entry(record.partition).or_insert(record.offset);
                *reached = record.offset.max(*reached);
                if self.topic.is_judged {
                    self.history.delivered(&self.topic.name, record.partition, record.offset, &record.value);
                }
            }
            self.delivered.extend(records);
            if self.delivered.len() > MAX_RECORDS {
                return Err(Finding::failed(format_args!("over {MAX_RECORDS} records were delivered")));
            }
            self.errors += usize::from(!said.is_success());
            if !self.under_faults {
                said.or_fail()?;
            }
        }
        Ok(())
    }

    /// Whether this offset of partition 0 was delivered, or a later one.
    pub(super) fn has_reached(&self, offset: i64) -> bool {
        self.reached.get(&0) >= Some(&offset)
    }

    /// Appends a last record to each partition, and reads until those are delivered. Whatever the consumer
    /// was going to deliver has come by then.
    pub(super) async fn read_to_end(&mut self) -> Checked {
        let last = seed(self.stage, self.topic, 1).await?;
        self.poll_until(|this| last.iter().all(|it| this.reached.get(&it.partition) >= Some(&it.offset)))
            .await
    }

    /// Moves partition 0.
    pub(super) async fn seek(&mut self, offset: i64) -> Checked {
        let command = json!({"command": "seek", "partition": 0, "offset": offset});
        self.driver.ask(command, &["ok", "error"]).await?.said("ok").or_inconclusive()?;
        self.history.seek(&self.topic.name, 0, offset);
        self.reached.remove(&0);
        Ok(())
    }
}
