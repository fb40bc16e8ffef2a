//! Each command of the kit, as calls to the crate's public API.

use std::fmt::Display;
use std::mem::take;
use std::time::Duration;

use kafka_txn::{
    Batch, BeginError, Client, CommitError, Connector, ConsumedRecord, Consumer, ConsumerConfig, Delivery,
    DeliveryError, GroupConfig, GroupConsumer, GroupEvent, GroupProtocol, Header, Isolation,
    OwnedTransaction, Producer, ProducerConfig, Record, Start, TopicPartition, TransactionalProducer,
};
use serde_json::{Value, json};
use tokio::time::timeout;

const POLL: Duration = Duration::from_millis(100);
/// How often an unknown outcome is waited for again.
const MAX_SETTLES: usize = 3;

type Result<T = Value> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) struct Session<C> {
    connector: C,
    writer: Writer,
    deliveries: Vec<Delivery>,
    consumer: Option<(Consumer, String)>,
    member: Option<GroupConsumer>,
}

#[derive(Default)]
enum Writer {
    #[default]
    None,
    Idempotent(Producer),
    Between(TransactionalProducer),
    Within(OwnedTransaction),
}

impl<C: Connector + Clone> Session<C> {
    pub(crate) fn new(connector: C) -> Self {
        Self { connector, writer: Writer::None, deliveries: Vec::new(), consumer: None, member: None }
    }

    pub(crate) async fn obey(&mut self, command: &Value) -> Value {
        let reply = match command["command"].as_str().unwrap_or_default() {
            "hello" => Ok(json!({"result": "ok", "client": "kafka-txn", "version": crate_version()})),
            "producer" => self.open_producer(command).await.map(|_| ok()),
            "consumer" => self.open_consumer(command).await,
            "processor" => self.open_processor(command).await,
            "send" => self.send(command).await,
            "flush" => Ok(self.flush().await),
            "begin" => self.begin().await,
            "commit" => Ok(self.commit().await.unwrap_or_else(|error| failure("unknown", error))),
            "abort" => self.abort().await,
            "poll" => self.poll().await,
            "seek" => self.seek(command),
            "close" => self.close().await,
            other => Ok(failure("unsupported", format_args!("no command `{other}`"))),
        };
        reply.unwrap_or_else(|error| failure("error", error))
    }

    async fn connect(&self, command: &Value) -> Result<Client> {
        let mut builder = Client::builder([text(command, "bootstrap")?]).connector(self.connector.clone());
        if let Ok(limit) = millis(command, "request_timeout_ms") {
            builder = builder.request_timeout(limit);
        }
        Ok(builder.connect().await?)
    }

    async fn open_producer(&mut self, command: &Value) -> Result<Client> {
        let client = self.connect(command).await?;
        let config = ProducerConfig::new()
            .compression(text(command, "compression")?.parse()?)
            .delivery_timeout(millis(command, "delivery_timeout_ms")?)
            .max_block(millis(command, "delivery_timeout_ms")?)
            .transaction_timeout(millis(command, "transaction_timeout_ms")?);
        self.writer = match command["transactional_id"].as_str() {
            Some(id) => Writer::Between(client.transactional_producer(id, config).await?),
            None => Writer::Idempotent(client.producer(config).await?),
        };
        Ok(client)
    }

    async fn open_consumer(&mut self, command: &Value) -> Result {
        let isolation = match text(command, "isolation")? {
            "read_uncommitted" => Isolation::ReadUncommitted,
            _ => Isolation::ReadCommitted,
        };
        let config = ConsumerConfig::new().isolation(isolation);
        let config = config.partition_max_bytes(number(command, "partition_max_bytes")?);
        let (mut consumer, topic) = (self.connect(command).await?.consumer(config)?, text(command, "topic")?);
        consumer.assign_topic(topic, command["start"].as_i64().map_or(Start::End, Start::Offset)).await?;
        self.consumer = Some((consumer, topic.to_owned()));
        Ok(ok())
    }

    async fn open_processor(&mut self, command: &Value) -> Result {
        let client = self.open_producer(command).await?;
        let config = GroupConfig::new().start(Start::Beginning);
        let config = match text(command, "group_protocol")? {
            "consumer" => config.protocol(GroupProtocol::Consumer),
            _ => config
                .session_timeout(millis(command, "session_timeout_ms")?)
                .heartbeat_interval(millis(command, "heartbeat_interval_ms")?),
        };
        self.member =
            Some(client.group_consumer(text(command, "group")?, text(command, "topic")?, config)?);
        Ok(ok())
    }

    async fn send(&mut self, command: &Value) -> Result {
        let mut headers = Vec::new();
        for pair in command["headers"].as_array().into_iter().flatten() {
            let name = pair[0].as_str().ok_or("a header has no name")?;
            headers.push(pair[1].as_str().map_or(Header::null(name), |value| Header::new(name, value)));
        }
        let mut record = command["value"].as_str().map_or(Record::tombstone(""), Record::new);
        record = record.partition(number(command, "partition")?).headers(&headers[..]);
        record = command["key"].as_str().map_or(record, |key| record.key(key));
        record = command["timestamp"].as_i64().map_or(record, |time| record.timestamp(time));
        let topic = text(command, "topic")?;
        self.deliveries.push(match &self.writer {
            Writer::Idempotent(producer) => producer.send(topic, record).await?,
            Writer::Within(transaction) => transaction.send(topic, record).await?,
            _ => return Err("no producer is ready to send".into()),
        });
        Ok(ok())
    }

    async fn flush(&mut self) -> Value {
        let mut deliveries = Vec::new();
        for delivery in take(&mut self.deliveries) {
            deliveries.push(match delivery.await {
                Ok(receipt) => json!({"result": "written", "offset": receipt.offset()}),
                Err(DeliveryError::NotWritten(cause)) => failure("not_written", cause),
                Err(DeliveryError::Unknown(cause)) => failure("unknown", cause),
            });
        }
        json!({"result": "ok", "deliveries": deliveries})
    }

    async fn begin(&mut self) -> Result {
        let Writer::Between(producer) = take(&mut self.writer) else {
            return Err("no transactional producer is between transactions".into());
        };
        match producer.begin_owned().await.map_err(BeginError::into_parts) {
            Ok(transaction) => self.writer = Writer::Within(transaction),
            Err((producer, error)) => {
                self.writer = Writer::Between(producer);
                return Err(error.into());
            }
        }
        Ok(ok())
    }

    fn take_transaction(&mut self) -> Result<OwnedTransaction> {
        self.deliveries.clear();
        match take(&mut self.writer) {
            Writer::Within(transaction) => Ok(transaction),
            _ => Err("no transaction is open".into()),
        }
    }

    async fn commit(&mut self) -> Result {
        let transaction = self.take_transaction()?;
        if let Some(member) = &self.member {
            // A failure here is the commit's to report.
            _ = transaction.send_offsets(member.offsets()).await;
        }
        let (mut producer, mut outcome) = transaction.commit().await;
        for _ in 0..MAX_SETTLES {
            if matches!(&outcome, Err(CommitError::Unknown(cause)) if cause.is_retriable()) {
                outcome = producer.settle().await;
            }
        }
        self.writer = Writer::Between(producer);
        Ok(match outcome {
            Ok(()) => json!({"result": "committed"}),
            Err(CommitError::Unknown(cause)) => failure("unknown", cause),
            Err(CommitError::Aborted(cause) | CommitError::Fatal(cause)) => {
                self.rewind().await?;
                failure("aborted", cause)
            }
        })
    }

    async fn abort(&mut self) -> Result {
        let (producer, outcome) = self.take_transaction()?.abort().await;
        self.writer = Writer::Between(producer);
        self.rewind().await?;
        Ok(outcome.map(|()| ok())?)
    }

    async fn rewind(&mut self) -> Result<()> {
        if let Some(member) = &mut self.member {
            member.rewind().await?;
        }
        Ok(())
    }

    async fn poll(&mut self) -> Result {
        let batch = timeout(POLL, self.next_batch()).await.unwrap_or(Ok(None))?;
        let records: Vec<_> = batch.iter().flatten().map(describe).collect();
        Ok(json!({"result": "ok", "records": records}))
    }

    async fn next_batch(&mut self) -> Result<Option<Batch>> {
        match (&mut self.consumer, &mut self.member) {
            (Some((consumer, _)), _) => match consumer.recv().await? {
                Some(batch) => Ok(Some(batch)),
                _ => Ok(None),
            },
            // No transaction is open during a poll, so partitions can leave at once.
            (_, Some(member)) => match member.recv().await? {
                GroupEvent::Records(batch) => Ok(Some(batch)),
                _ => Ok(None),
            },
            _ => Err("no consumer is open".into()),
        }
    }

    fn seek(&mut self, command: &Value) -> Result {
        let (consumer, topic) = self.consumer.as_mut().ok_or("no consumer is open")?;
        let partition = TopicPartition::new(&*topic, number(command, "partition")?);
        consumer.seek(&partition, Start::Offset(number(command, "offset")?))?;
        Ok(ok())
    }

    async fn close(&mut self) -> Result {
        drop(take(&mut self.writer));
        if let Some(member) = self.member.take() {
            member.close().await?;
        }
        Ok(ok())
    }
}

/// The driver's own package has no version to speak of.
fn crate_version() -> Option<&'static str> {
    let manifest = include_str!("../../../Cargo.toml");
    manifest.lines().find_map(|line| line.strip_prefix("version = ")).map(|it| it.trim_matches('"'))
}

fn describe(record: ConsumedRecord<'_>) -> Value {
    let text = String::from_utf8_lossy;
    let headers: Vec<_> = record.headers().iter().map(|it| (text(it.name()), it.value().map(text))).collect();
    json!({
        "partition": record.partition().partition(),
        "offset": record.offset(),
        "key": record.key().map(text),
        "value": record.value().map(text),
        "headers": headers,
        "timestamp": record.timestamp().unwrap_or(-1),
    })
}

pub(crate) fn ok() -> Value {
    json!({"result": "ok"})
}

pub(crate) fn failure(result: &str, why: impl Display) -> Value {
    json!({"result": result, "message": why.to_string()})
}

fn text<'a>(command: &'a Value, name: &str) -> Result<&'a str> {
    command[name].as_str().ok_or_else(|| format!("`{name}` must be text").into())
}

fn number<T: TryFrom<i64>>(command: &Value, name: &str) -> Result<T> {
    let number = command[name].as_i64().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("`{name}` must be a number in range").into())
}

fn millis(command: &Value, name: &str) -> Result<Duration> {
    number(command, name).map(Duration::from_millis)
}
