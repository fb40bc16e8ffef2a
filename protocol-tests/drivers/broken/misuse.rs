//! Defects above the client: in what it is asked to do, and in what is reported of it.

use std::collections::BTreeMap;
use std::mem::take;

use serde_json::{Value, json};

use crate::defect::Defect::{self, *};
use crate::session::{Session, failure, ok};
use crate::wire::Wire;

pub(crate) struct Misuse {
    wire: Wire,
    session: Session<Wire>,
    /// For a processor that commits its offsets apart from its output. It reads, and `session` writes.
    reader: Option<Session<Wire>>,
    /// The command that opened the producer.
    opening: Value,
    is_plain: bool,
    /// The sends since the last flush or the end of a transaction.
    unflushed: Vec<Value>,
    /// The sends that the client has not been given yet.
    queue: Vec<Value>,
    sends_in_transaction: usize,
    /// By partition, the offset behind the last record that was handed out.
    positions: BTreeMap<i64, i64>,
    counted: i64,
}

impl Misuse {
    pub(crate) fn new(wire: Wire) -> Self {
        Self {
            session: Session::new(wire.clone()),
            wire,
            reader: None,
            opening: Value::Null,
            is_plain: false,
            unflushed: Vec::new(),
            queue: Vec::new(),
            sends_in_transaction: 0,
            positions: BTreeMap::new(),
            counted: 0,
        }
    }

    fn has(&self, defect: Defect) -> bool {
        self.wire.has(defect)
    }

    pub(crate) async fn obey(&mut self, mut command: Value) -> Value {
        match command["command"].as_str().unwrap_or_default() {
            "hello" => json!({"result": "ok", "client": "a broken client", "version": "0"}),
            "producer" | "processor" => self.open(command).await,
            "consumer" => {
                if self.has(IgnoresIsolation) {
                    command["isolation"] = json!("read_uncommitted");
                }
                if self.has(IgnoresStart) {
                    command["start"] = json!(0);
                }
                self.session.obey(&command).await
            }
            "begin" | "abort" if self.is_plain => ok(),
            "commit" if self.is_plain => json!({"result": "committed"}),
            "begin" => self.begin().await,
            "send" => self.send(command).await,
            "flush" => self.flush().await,
            "commit" => self.commit().await,
            "poll" => self.poll().await,
            "seek" if self.has(IgnoresSeek) => ok(),
            "close" => {
                if self.has(CloseCommits) {
                    self.commit().await;
                }
                order(self.reader.as_mut().unwrap_or(&mut self.session), "close").await
            }
            _ => self.session.obey(&command).await,
        }
    }

    async fn open(&mut self, mut command: Value) -> Value {
        if self.has(SeparateOffsets) {
            let mut reading = command.clone();
            reading["transactional_id"] =
                json!(format!("{}-offsets", command["transactional_id"].as_str().unwrap_or_default()));
            self.reader.insert(Session::new(self.wire.clone())).obey(&reading).await;
            command["command"] = json!("producer");
        }
        let mut reply = self.session.obey(&command).await;
        if self.has(FallsBackToPlain) && self.wire.seen().refused_init {
            (self.is_plain, command["transactional_id"]) = (true, Value::Null);
            reply = self.session.obey(&command).await;
        }
        self.opening = command;
        reply
    }

    async fn begin(&mut self) -> Value {
        (self.unflushed, self.sends_in_transaction) = (Vec::new(), 0);
        match order(&mut self.session, "begin").await {
            reply if reply != ok() && self.has(ResumesAfterFence) => self.resume().await,
            reply => reply,
        }
    }

    async fn resume(&mut self) -> Value {
        self.session.obey(&self.opening).await;
        order(&mut self.session, "begin").await
    }

    async fn send(&mut self, mut command: Value) -> Value {
        if self.has(NullIsEmpty) && command["value"].is_null() {
            command["value"] = json!("");
        }
        if let (true, Value::String(value)) = (self.has(OneBlockOnly), &mut command["value"]) {
            *value = value.chars().take(1 << 16).collect();
        }
        self.sends_in_transaction += 1;
        let reply = if self.has(KeepsQueue) {
            self.queue.push(command.clone());
            ok()
        } else {
            self.session.obey(&command).await
        };
        if reply == ok() {
            self.unflushed.push(command);
        }
        reply
    }

    async fn send_again(&mut self, sends: impl IntoIterator<Item = Value>) -> Vec<Value> {
        for send in sends {
            self.session.obey(&send).await;
        }
        order(&mut self.session, "flush").await["deliveries"].as_array().cloned().unwrap_or_default()
    }

    async fn flush(&mut self) -> Value {
        let (queue, sends) = (take(&mut self.queue), take(&mut self.unflushed));
        let mut deliveries = self.send_again(queue).await;
        deliveries.drain(..deliveries.len().saturating_sub(sends.len()));
        let was_unanswered = take(&mut self.wire.seen().unanswered_produce);
        for (delivery, send) in deliveries.iter_mut().zip(sends) {
            let has_failed = delivery["result"] != "written";
            if (self.has(ResendsAsNew) && was_unanswered) || (self.has(RetriesAtTheBack) && has_failed) {
                *delivery = self.send_again([send]).await.pop().unwrap_or_default();
            } else if has_failed && self.has(DoubtMeansNotWritten) {
                delivery["result"] = json!("not_written");
            } else if has_failed && self.has(HidesFailures) {
                delivery["result"] = json!("written");
            }
            self.count(delivery);
        }
        json!({"result": "ok", "deliveries": deliveries})
    }

    fn count(&mut self, record: &mut Value) {
        if self.has(CountsOffsets) {
            record["offset"] = json!(self.counted);
            self.counted += 1;
        }
    }

    async fn commit(&mut self) -> Value {
        self.wire.seen().commit_attempts = 0;
        let mut reply = order(&mut self.session, "commit").await;
        if let Some(reader) = &mut self.reader {
            order(reader, "begin").await;
            order(reader, "commit").await;
        }
        if self.has(ResumesAfterFence) && reply["result"] == "aborted" {
            self.resume().await;
            let sends = take(&mut self.unflushed);
            self.send_again(sends).await;
            reply = order(&mut self.session, "commit").await;
        }
        let was_in_doubt = self.wire.seen().commit_attempts > 1 || reply["result"] == "unknown";
        if self.has(DoubtMeansAborted) && was_in_doubt {
            failure("aborted", "the commit failed")
        } else if self.has(RefusesEmpty) && self.sends_in_transaction == 0 {
            failure("aborted", "there is nothing to commit")
        } else if self.has(HidesFailures) {
            json!({"result": "committed"})
        } else {
            reply
        }
    }

    async fn poll(&mut self) -> Value {
        let mut reply = order(self.reader.as_mut().unwrap_or(&mut self.session), "poll").await;
        let Some(records) = reply.get_mut("records").and_then(Value::as_array_mut) else { return reply };
        if self.has(NoRewind) {
            records.retain(|record| {
                let [partition, offset] =
                    ["partition", "offset"].map(|it| record[it].as_i64().unwrap_or_default());
                let position = self.positions.entry(partition).or_default();
                let is_new = offset >= *position;
                *position = (offset + 1).max(*position);
                is_new
            });
        }
        if self.has(ReversesRecords) {
            records.reverse();
        }
        for record in records {
            if self.has(NullIsEmpty) && record["value"].is_null() {
                record["value"] = json!("");
            }
            self.count(record);
        }
        reply
    }
}

async fn order(session: &mut Session<Wire>, verb: &str) -> Value {
    session.obey(&json!({"command": verb})).await
}
