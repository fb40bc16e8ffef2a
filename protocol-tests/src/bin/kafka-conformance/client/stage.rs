//! What one check has to itself: networks, topics, drivers, and the history that is judged in the end.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{ApiKey, FetchRequest, FetchResponse, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable};
use kafka_txn::testing::faults::Rule;
use kafka_txn::testing::history::{History, Truth};
use kafka_txn::testing::{Faults, Proxy};
use kafka_txn::{Client, ConsumerConfig, NewTopic, OwnedRecord, RawBatch, Start, TopicPartition, Watermarks};
use serde_json::{Value, json};

use super::driver::{Driver, Said};
use super::transcript::Transcript;
use super::venue::{CLUSTER_PATIENCE, Venue};
use crate::Trouble;
use crate::check::{Checked, Finding};
use crate::evidence::Evidence;

/// Every broker since Kafka 2.3 serves it, and it names topics by name.
const FETCH_VERSION: i16 = 11;
/// What the reason of a [`hitch`] starts with.
pub(super) const HITCH: &str = "the kit could not do its own part";

/// Which of a stage's two networks a driver is on.
#[derive(Clone, Copy, Default)]
pub(super) enum Side {
    /// Where the check's faults strike.
    #[default]
    Troubled,
    /// For a rival or a successor.
    Calm,
}

#[derive(Clone)]
pub(super) struct Topic {
    pub(super) name: String,
    pub(super) partitions: i32,
    /// Whether its logs are compared with the history.
    pub(super) is_judged: bool,
}

impl Topic {
    pub(super) fn all(&self) -> Vec<TopicPartition> {
        (0..self.partitions).map(|partition| TopicPartition::new(&self.name, partition)).collect()
    }
}

/// Dropping it writes the evidence, also when the check is given up at its deadline.
pub(super) struct Stage<'a> {
    pub(super) venue: &'a Venue,
    pub(super) history: History,
    command: &'a str,
    networks: [Faults; 2],
    proxies: [Proxy; 2],
    judged: RefCell<Vec<Topic>>,
    ids: RefCell<Vec<String>>,
    drivers: Cell<u32>,
    values: Cell<u32>,
    transcript: Transcript,
    evidence: Evidence,
}

impl<'a> Stage<'a> {
    pub(super) async fn new(venue: &'a Venue, command: &'a str, evidence: Evidence) -> Checked<Self> {
        let (transcript, networks) = (Transcript::new(), [Faults::new(), Faults::new()]);
        let proxy = async |faults| Proxy::start(&venue.broker, faults).await.map_err(hitch);
        Ok(Self {
            venue,
            history: History::new(),
            command,
            proxies: [proxy(&networks[0]).await?, proxy(&networks[1]).await?],
            networks,
            judged: RefCell::default(),
            ids: RefCell::default(),
            drivers: Cell::new(0),
            values: Cell::new(0),
            transcript,
            evidence,
        })
    }

    pub(super) fn direct(&self) -> &Client {
        &self.venue.direct
    }

    pub(super) fn faults(&self) -> &Faults {
        self.network(Side::Troubled)
    }

    pub(super) fn network(&self, side: Side) -> &Faults {
        &self.networks[side as usize]
    }

    /// Puts a step of the kit's own into the evidence.
    pub(super) fn note(&self, what: impl Display) {
        self.transcript.note(what);
    }

    /// A record's value, by which it is recognised in the log.
    pub(super) fn value(&self) -> String {
        format!("v{}", self.values.replace(self.values.get() + 1))
    }

    pub(super) fn transactional_id(&self) -> String {
        let id = self.venue.name("id");
        self.ids.borrow_mut().push(id.clone());
        self.venue.ids.borrow_mut().insert(id.clone());
        id
    }

    pub(super) async fn topic(&self, partitions: i32) -> Checked<Topic> {
        self.topic_with(partitions, &[]).await
    }

    pub(super) async fn topic_with(&self, partitions: i32, configs: &[(&str, &str)]) -> Checked<Topic> {
        let topic = Topic { is_judged: true, ..self.unjudged_topic(partitions, configs).await? };
        self.judged.borrow_mut().push(topic.clone());
        Ok(topic)
    }

    /// For records that the history cannot tell apart, which the check compares by itself.
    pub(super) async fn unjudged_topic(&self, partitions: i32, configs: &[(&str, &str)]) -> Checked<Topic> {
        let topic = Topic { name: self.venue.name("topic"), partitions, is_judged: false };
        self.venue.topics.borrow_mut().push(topic.name.clone());
        // A cluster's own defaults could otherwise compact the records, or expire or restamp old ones.
        let usual =
            [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("message.timestamp.type", "CreateTime")];
        let usual = usual.iter().filter(|(name, _)| configs.iter().all(|(given, _)| given != name));
        let new = NewTopic::new(&topic.name).partitions(partitions);
        let new = usual.chain(configs).fold(new, |new, &(name, value)| new.config(name, value));
        self.direct().create_topic(new).await.map_err(hitch)?;
        // This waits until each leader serves.
        self.direct().watermarks(&topic.all()).await.map_err(hitch)?;
        Ok(topic)
    }

    /// Starts a driver, and gives it the command that makes it a producer, a consumer or a processor.
    pub(super) async fn open(&self, side: Side, mut command: Value) -> Checked<(Driver, Said)> {
        self.drivers.set(self.drivers.get() + 1);
        let name = format!("{}{}", command["command"].as_str().unwrap_or_default(), self.drivers.get());
        command["bootstrap"] = json!(self.proxies[side as usize].address().to_string());
        let mut driver = Driver::start(self.command, &name, &self.transcript).await?;
        let said = driver.ask(command, &["ok", "error"]).await?.said("ok");
        Ok((driver, said))
    }

    /// Waits until the bounds of every partition are as `wanted`. Returns whether that came about in time.
    pub(super) async fn bounds_reach(
        &self,
        topic: &Topic,
        wanted: impl Fn(&Watermarks) -> bool,
    ) -> Checked<bool> {
        let watching = async {
            while !self.direct().watermarks(&topic.all()).await.map_err(hitch)?.values().all(&wanted) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Ok(true)
        };
        tokio::time::timeout(CLUSTER_PATIENCE, watching).await.unwrap_or(Ok(false))
    }

    /// Ends whatever the drivers left open, as a successor would, and waits for the markers.
    pub(super) async fn settle(&self) -> Checked {
        self.networks.iter().for_each(Faults::refuse_all);
        for id in self.ids.take() {
            self.venue.fence(&id).await.map_err(hitch)?;
        }
        let judged = self.judged.borrow().clone();
        for topic in &judged {
            // A transaction that stays open shows in the log as hanging.
            self.bounds_reach(topic, is_stable).await?;
        }
        Ok(())
    }

    /// What the kit's own read_committed consumer gets.
    pub(super) async fn committed(&self, topic: &Topic) -> Checked<Vec<OwnedRecord>> {
        let mut consumer = self.direct().consumer(ConsumerConfig::new()).map_err(hitch)?;
        consumer.assign_topic(&topic.name, Start::Beginning).await.map_err(hitch)?;
        consumer.stop_at_current_end().await.map_err(hitch)?;
        consumer.stream().try_collect().await.map_err(hitch)
    }

    /// Compares all that the drivers reported with the logs.
    pub(super) async fn judge(&self) -> Checked {
        self.settle().await?;
        let mut truth = Truth::new();
        for topic in self.judged.take() {
            let description = self.direct().describe_topic(&topic.name).await.map_err(hitch)?;
            for (partition, described) in (0..).zip(description.partitions()) {
                let leader = described.leader().ok_or_else(|| hitch("a partition has no leader"))?;
                self.read_log(leader, &topic.name, partition, &mut truth).await.map_err(hitch)?;
            }
        }
        let report = self.history.check(&truth);
        report.findings().for_each(|finding| self.note(finding));
        report.findings().next().map_or(Ok(()), |first| Err(Finding::failed(first)))
    }

    async fn read_log(
        &self,
        leader: i32,
        topic: &str,
        partition: i32,
        truth: &mut Truth,
    ) -> Result<(), Trouble> {
        let mut offset = 0;
        loop {
            let wanted = FetchPartition::default().with_partition(partition).with_fetch_offset(offset);
            let wanted = FetchTopic::default()
                .with_topic(TopicName(topic.to_owned().into()))
                .with_partitions(vec![wanted.with_partition_max_bytes(1 << 20)]);
            let mut request = Vec::new();
            FetchRequest::default().with_topics(vec![wanted]).encode(&mut request, FETCH_VERSION)?;
            let reply =
                self.direct().raw_request(leader, ApiKey::Fetch as i16, FETCH_VERSION, request.into());
            let reply = FetchResponse::decode(&mut reply.await?, FETCH_VERSION)?;
            let found = reply.responses.into_iter().flat_map(|topic| topic.partitions).next();
            let found = found.filter(|it| it.error_code == 0).ok_or("the leader refused to serve the log")?;
            let fetched: Bytes = found.records.unwrap_or_default();
            let (mut rest, from) = (fetched.clone(), offset);
            while let Some(batch) = RawBatch::split_from(&mut rest)? {
                offset = batch.last_offset() + 1;
            }
            truth.log(topic, partition, fetched.slice(..fetched.len() - rest.len()));
            if offset <= from {
                return Ok(());
            }
        }
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        self.transcript.tell(&self.networks, &self.evidence);
    }
}

/// Whether no transaction is open.
pub(super) fn is_stable(bounds: &Watermarks) -> bool {
    bounds.last_stable_offset() == bounds.high_watermark()
}

/// A step of the kit's own went wrong, which says nothing about the client.
pub(super) fn hitch(error: impl Display) -> Finding {
    Finding::inconclusive(format_args!("{HITCH}: {error}"))
}

/// A check whose fault caught no request has shown nothing.
pub(super) fn struck(rule: &Rule) -> Checked {
    match rule.hits() {
        0 => Err(Finding::inconclusive("the client never sent the request that the fault was meant for")),
        _ => Ok(()),
    }
}

/// Runs `meddling` for as long as the client is at its `work`.
pub(super) async fn during<T>(
    work: impl Future<Output = Checked<T>>,
    meddling: impl Future<Output = Checked>,
) -> Checked<T> {
    tokio::select! {
        done = work => done,
        Err(finding) = meddling => Err(finding),
    }
}
