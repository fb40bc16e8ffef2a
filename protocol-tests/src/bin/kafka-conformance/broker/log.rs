//! Reading a partition, as it is stored and as a read_committed consumer sees it.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, FetchRequest, ListOffsetsRequest};
use protocol_tests::raw::code::NONE;
use protocol_tests::raw::{ABORT, COMMITTED, LATEST, Stored, UNCOMMITTED, requests};

use super::answer::{Answer, ensure, expect};
use super::lab::{NEWEST, Question, only};
use super::partition::{Partition, sane};
use crate::check::Checked;

/// More batches than any check writes.
const MAX_BATCHES: usize = 10_000;

/// What a Fetch asks for.
#[derive(Clone, Copy)]
pub(super) struct Read {
    pub(super) from: i64,
    pub(super) isolation: i8,
    pub(super) max_bytes: i32,
    /// How long the broker may wait for data.
    pub(super) wait: Duration,
}

impl Read {
    pub(super) fn committed(from: i64) -> Self {
        Self { from, isolation: COMMITTED, max_bytes: 1 << 20, wait: Duration::ZERO }
    }

    pub(super) fn uncommitted(from: i64) -> Self {
        Self { isolation: UNCOMMITTED, ..Self::committed(from) }
    }
}

/// One reply to a Fetch.
#[derive(Default)]
pub(super) struct Fetched {
    pub(super) batches: Vec<Stored>,
    pub(super) last_stable_offset: i64,
    pub(super) high_watermark: i64,
    /// The producer id and first offset of each aborted transaction, in the broker's order.
    pub(super) aborted: Option<Vec<(i64, i64)>>,
}

impl Fetched {
    /// The first offsets of the batches that a read_committed consumer hands out, by the algorithm of KIP-98.
    fn delivered(&self) -> Vec<i64> {
        let mut ahead = self.aborted.clone().unwrap_or_default();
        ahead.sort_by_key(|(_, first)| std::cmp::Reverse(*first));
        let (mut aborting, mut delivered) = (BTreeSet::new(), Vec::new());
        for batch in &self.batches {
            while let Some((producer_id, _)) = ahead.pop_if(|(_, first)| *first < batch.end) {
                aborting.insert(producer_id);
            }
            let hidden =
                batch.attributes & Stored::TRANSACTIONAL != 0 && aborting.contains(&batch.producer.0);
            if batch.decision() == Some(ABORT) {
                aborting.remove(&batch.producer.0);
            } else if !batch.is_control() && !hidden {
                delivered.push(batch.offset);
            }
        }
        delivered
    }
}

impl fmt::Debug for Fetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { batches, last_stable_offset, high_watermark, aborted } = self;
        write!(f, "{batches:?}, last stable offset {last_stable_offset}, high watermark {high_watermark}")?;
        aborted.iter().try_for_each(|aborted| write!(f, ", aborted {aborted:?}"))
    }
}

fn level(isolation: i8) -> &'static str {
    if isolation == COMMITTED { "read_committed" } else { "read_uncommitted" }
}

impl Partition<'_> {
    pub(super) async fn fetch(&self, read: Read) -> Checked<Fetched> {
        self.lab.needs(ApiKey::Fetch, 4)?;
        let version = self.lab.subject.version::<FetchRequest>(self.version_cap())?;
        let mut request = requests::fetch(&self.topic, self.topic_id, self.index, read.from, read.isolation)
            .with_min_bytes((!read.wait.is_zero()).into())
            .with_max_wait_ms(read.wait.as_millis() as i32);
        request.topics[0].partitions[0].partition_max_bytes = read.max_bytes;
        let about = format!("{self} from {}, {}", read.from, level(read.isolation));
        let question = Question::new(self.leader(), version, request, about).giving("batches");
        let answer = self.lab.ask(question, |reply| {
            if reply.error_code != NONE {
                return Ok((reply.error_code, Fetched::default()));
            }
            let data = only(only(reply.responses)?.partitions)?;
            let aborted = data.aborted_transactions;
            let fetched = Fetched {
                batches: Stored::parse(&data.records.unwrap_or_default())?,
                last_stable_offset: sane(data.last_stable_offset)?,
                high_watermark: sane(data.high_watermark)?,
                aborted: aborted
                    .map(|all| all.iter().map(|it| (it.producer_id.0, it.first_offset)).collect()),
            };
            Ok((data.error_code, fetched))
        });
        let fetched = answer.await?.accepted()?;
        // A lenient run leaves checksums to the checks of markers, so that one fault does not fail them all.
        let corrupt = fetched.batches.iter().find(|it| !it.intact);
        self.lab.strictly("a batch with a wrong checksum", corrupt, None).map(|()| fetched)
    }

    /// The replies that take a reader to the end of what it may see. A broker is free to send little at a time.
    pub(super) async fn replies(&self, mut read: Read) -> Checked<Vec<Fetched>> {
        let (mut replies, mut batches) = (Vec::new(), 0);
        loop {
            let attempt = async || {
                let fetched = self.fetch(read).await?;
                let end = if read.isolation == COMMITTED {
                    fetched.last_stable_offset
                } else {
                    fetched.high_watermark
                };
                let next = fetched.batches.last().map_or(read.from, |last| last.end);
                Ok((next > read.from || next >= end).then_some((fetched, next, end)))
            };
            let (fetched, next, end) =
                self.lab.eventually("the batches below the log's end", attempt).await?;
            batches += fetched.batches.len();
            ensure(batches <= MAX_BATCHES, "the log has far more batches than were written")?;
            replies.push(fetched);
            if next >= end {
                return Ok(replies);
            }
            read.from = next;
        }
    }

    pub(super) async fn batches(&self, read: Read) -> Checked<Vec<Stored>> {
        Ok(self.replies(read).await?.into_iter().flat_map(|it| it.batches).collect())
    }

    /// The first offsets of the batches that are not markers.
    pub(super) async fn data(&self, read: Read) -> Checked<Vec<i64>> {
        Ok(self.batches(read).await?.iter().filter(|it| !it.is_control()).map(|it| it.offset).collect())
    }

    /// Waits until no transaction is open, and returns the end of the log.
    pub(super) async fn settled(&self) -> Checked<i64> {
        let stable = async || {
            let fetched = self.fetch(Read::committed(0)).await?;
            Ok(Some(fetched.high_watermark).filter(|end| *end == fetched.last_stable_offset))
        };
        self.lab.eventually("the last stable offset to reach the high watermark", stable).await
    }

    /// Demands that, once it has settled, a read_committed consumer gets the batches at these offsets.
    pub(super) async fn delivers(&self, offsets: &[i64]) -> Checked {
        self.settled().await?;
        self.delivers_to(Read::committed(0), offsets).await
    }

    pub(super) async fn delivers_to(&self, read: Read, offsets: &[i64]) -> Checked {
        let delivered: Vec<_> = self.replies(read).await?.iter().flat_map(Fetched::delivered).collect();
        let what = format!("the offsets that a read_committed consumer gets from {} on", read.from);
        expect(&what, &delivered[..], offsets)
    }

    /// Gives the offset, and the timestamp of its record.
    pub(super) async fn list_offset(&self, timestamp: i64, isolation: i8) -> Checked<Answer<(i64, i64)>> {
        self.lab.needs(ApiKey::ListOffsets, 2)?;
        let version = self.lab.subject.version::<ListOffsetsRequest>(NEWEST)?;
        let request = requests::list_offset(&self.topic, self.index, timestamp, isolation);
        let time = if timestamp == LATEST { "latest".to_owned() } else { format!("time {timestamp}") };
        let about = format!("{self}, {time}, {}", level(isolation));
        let question = Question::new(self.leader(), version, request, about).giving("offset and time");
        let answer = self.lab.ask(question, |reply| {
            let found = only(only(reply.topics)?.partitions)?;
            Ok((found.error_code, (sane(found.offset)?, found.timestamp)))
        });
        answer.await
    }

    /// The end of the log, by ListOffsets.
    pub(super) async fn end(&self, isolation: i8) -> Checked<i64> {
        Ok(self.list_offset(LATEST, isolation).await?.accepted()?.0)
    }
}
