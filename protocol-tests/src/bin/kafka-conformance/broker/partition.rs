//! A partition of a check's own topic: creating it, and writing to it.

use std::fmt;
use std::time::SystemTime;

use kafka_protocol::messages::{ApiKey, CreateTopicsRequest, DeleteRecordsRequest, ProduceRequest};
use protocol_tests::raw::{Batch, UNCOMMITTED, requests, text};
use uuid::Uuid;

use super::answer::Answer;
use super::lab::{Lab, NEWEST, Question, To, only};
use super::names::Owned;
use crate::check::{Checked, Finding};

#[derive(Clone)]
pub(super) struct Partition<'a> {
    pub(super) lab: &'a Lab<'a>,
    pub(super) topic: String,
    /// Nil if the broker gives none.
    pub(super) topic_id: Uuid,
    pub(super) index: i32,
}

impl Lab<'_> {
    /// An empty partition.
    pub(super) async fn partition(&self) -> Checked<Partition<'_>> {
        let [partition] = self.partitions().await?;
        Ok(partition)
    }

    /// The partitions of a new topic. A broker without CreateTopics is asked to create it on demand.
    pub(super) async fn partitions<const N: usize>(&self) -> Checked<[Partition<'_>; N]> {
        let topic = self.subject.names.claim("topic", Owned::Topic);
        // From version 4 on, the cluster chooses the number of replicas.
        let on_demand = !self.subject.offers(ApiKey::CreateTopics, 4);
        if !on_demand {
            let version = self.subject.version::<CreateTopicsRequest>(NEWEST)?;
            let request = requests::create_topic(&topic, N as i32, -1, &[("cleanup.policy", "delete")]);
            let question = Question::new(To::Controller, version, request, &topic);
            self.ask(question, |reply| Ok((only(reply.topics)?.error_code, ()))).await?.accepted()?;
        }
        let mut topic_id = Uuid::nil();
        // Each broker checks that a partition exists in its own copy of the metadata.
        for broker in &self.subject.brokers {
            let known = async || {
                let layout = self.metadata(*broker, &topic, on_demand).await?;
                Ok(layout.filter(|it| it.0.partitions.len() >= if on_demand { 1 } else { N }))
            };
            let layout = self.eventually("the new topic's metadata", known).await?.0;
            if layout.partitions.len() < N {
                return Err(Finding::unsupported(format_args!("cannot create a topic of {N} partitions")));
            }
            topic_id = layout.topic_id;
        }
        Ok(std::array::from_fn(|index| Partition {
            lab: self,
            topic: topic.clone(),
            topic_id,
            index: index as i32,
        }))
    }
}

impl Partition<'_> {
    pub(super) fn leader(&self) -> To {
        To::Leader(self.topic.clone(), self.index)
    }

    /// From version 13 on, Produce and Fetch name a topic by its id.
    pub(super) fn version_cap(&self) -> i16 {
        if self.topic_id.is_nil() { 12 } else { NEWEST }
    }

    /// Waits until the leader serves it, so that a request that is timed does not have to.
    pub(super) async fn ready(self) -> Checked<Self> {
        self.end(UNCOMMITTED).await?;
        Ok(self)
    }

    /// Writes one record without a producer, and returns its offset.
    pub(super) async fn append(&self) -> Checked<i64> {
        self.produce(Batch::plain(1)).await?.accepted()
    }

    pub(super) async fn produce(&self, batch: Batch) -> Checked<Answer<i64>> {
        self.produce_as(None, NEWEST, batch, |_| ()).await
    }

    /// Produce up to version `cap`, after `edit` has had the batch's bytes.
    pub(super) async fn produce_as(
        &self,
        transactional_id: Option<&str>,
        cap: i16,
        mut batch: Batch,
        edit: impl FnOnce(&mut Vec<u8>),
    ) -> Checked<Answer<i64>> {
        self.lab.needs(ApiKey::Produce, 3)?;
        // An old timestamp would expose the records to retention.
        batch.timestamps.fill(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as i64));
        let mut records = batch.encode();
        edit(&mut records);
        let version = self.lab.subject.version::<ProduceRequest>(cap.min(self.version_cap()))?;
        let request = requests::produce(&self.topic, self.topic_id, self.index, records)
            .with_transactional_id(transactional_id.map(text));
        let Batch { producer, sequence, timestamps, .. } = batch;
        let mut about = format!("{self}, {} record(s)", timestamps.len());
        if producer.0 >= 0 {
            about += &format!(" by {producer:?} from sequence {sequence}");
        }
        if let Some(id) = transactional_id {
            about += &format!(" in {id}");
        }
        let question = Question::new(self.leader(), version, request, about).giving("offset");
        let answer = self.lab.ask(question, |reply| {
            let written = only(only(reply.responses)?.partition_responses)?;
            Ok((written.error_code, sane(written.base_offset)?))
        });
        answer.await
    }

    /// Deletes every record, and gives the new start of the log.
    pub(super) async fn delete_records(&self) -> Checked<Answer<i64>> {
        let version = self.lab.subject.version::<DeleteRecordsRequest>(NEWEST)?;
        let request = requests::delete_records(&self.topic, self.index, -1);
        let question = Question::new(self.leader(), version, request, self).giving("log start");
        let answer = self.lab.ask(question, |reply| {
            let deleted = only(only(reply.topics)?.partitions)?;
            Ok((deleted.error_code, deleted.low_watermark))
        });
        answer.await
    }
}

/// Lets the checks add to an offset without overflow.
pub(super) fn sane(offset: i64) -> Result<i64, &'static str> {
    if (-1..i64::MAX / 2).contains(&offset) { Ok(offset) } else { Err("it has an impossible offset") }
}

impl fmt::Display for Partition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.index)
    }
}
