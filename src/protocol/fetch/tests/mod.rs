mod omissions;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::cursor::{Charge, Cursor, Place};
use super::omissions::Outcomes;
use crate::batch::{BatchBuilder, Codecs, RawBatch, Scratch, Stamp, payload_bytes};
use crate::captured::{self, list, number};
use crate::config::Compression;
use crate::record::Record;
use crate::types::{Position, ProducerIdentity, Sequence};
use crate::wire::AbortedTransaction;

/// The offsets that a reader at `start` gets from a reply that reaches the last stable offset, and where
/// it ends up. With no list, it reads uncommitted.
fn read(start: i64, log: Bytes, aborted: Option<Vec<AbortedTransaction>>) -> (Vec<i64>, i64) {
    let mut cursor = Cursor::new(Place::at(Position::new(start)));
    let mut rest = log.clone();
    let batches = std::iter::from_fn(|| RawBatch::split_from(&mut rest).unwrap());
    let last_stable = batches.last().map_or(start, |last| last.end().offset);
    let offsets = deliveries(&mut cursor, log, aborted.map(|aborted| Outcomes { aborted, last_stable }));
    (offsets, cursor.position().unwrap().offset)
}

fn deliveries(cursor: &mut Cursor, log: Bytes, outcomes: Option<Outcomes>) -> Vec<i64> {
    cursor.absorb(log, outcomes, &Charge::new(0, &Arc::default())).unwrap();
    let mut offsets = Vec::new();
    while let Some((batch, from)) = cursor.take().transpose().unwrap() {
        let records = batch.decode(&mut Codecs::default(), Scratch::default(), 1 << 20).unwrap();
        offsets.extend(records.entries().iter().map(|it| it.offset).filter(|&offset| offset >= from.offset));
    }
    offsets
}

#[test]
fn every_captured_reply_delivers_what_kafkas_consumer_does() {
    for fixture in captured::each("fetch") {
        let answers = fixture.fetched_partitions().into_iter().zip(fixture.fetch_reply().partitions);
        let delivered = answers.filter_map(|(wanted, fetched)| {
            let fetched = fetched.filter(|it| it.error.number() == 0)?;
            let aborted = (fixture.json["request"]["isolationLevel"] == 1).then_some(fetched.aborted);
            Some((wanted.partition.partition, read(wanted.offset, fetched.records, aborted)))
        });
        let expected = list(&fixture.json["delivered"]).iter().map(|it| {
            let offsets = list(&it["offsets"]).iter().map(number).collect();
            (number(&it["partition"]), (offsets, number(&it["nextOffset"])))
        });
        assert_eq!(delivered.collect::<BTreeMap<_, _>>(), expected.collect());
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    InTransaction(i64),
    /// Records outside any transaction, from a producer id that may be inside one.
    Plain(i64),
    /// A control record of this type. Only 0 (abort) and 1 (commit) end a transaction.
    Control(u8),
}

struct Stored {
    producer: i64,
    step: Step,
    offsets: std::ops::Range<i64>,
    bytes: Vec<u8>,
}

/// Each batch has an epoch of its own, and may follow a gap, as after compaction.
fn store(steps: &[(i64, Step, i64)]) -> Vec<Stored> {
    let mut end = 0;
    let stored = (0..).zip(steps).map(|(epoch, &(producer, step, gap))| {
        let (count, key) = match step {
            Step::InTransaction(count) | Step::Plain(count) => (count, [0; 4]),
            Step::Control(kind) => (1, [0, 0, 0, kind]),
        };
        let (mut builder, mut body, record) = (BatchBuilder::default(), Vec::new(), Record::tombstone(&key));
        for _ in 0..count {
            builder.append(&mut body, &record, payload_bytes(&record), 0);
        }
        let batch = builder.finish(body.into(), Compression::None);
        let stamp = Stamp {
            identity: ProducerIdentity { producer_id: producer, epoch },
            sequence: Sequence::default(),
        };
        let mut bytes = [&batch.header(stamp, !matches!(step, Step::Plain(_)))[..], batch.body()].concat();
        let offsets = end + gap..end + gap + count;
        end = offsets.end;
        bytes[..8].copy_from_slice(&offsets.start.to_be_bytes());
        bytes[22] |= u8::from(matches!(step, Step::Control(_))) << 5;
        let crc = crc32c::crc32c(&bytes[21..]);
        bytes[17..21].copy_from_slice(&crc.to_be_bytes());
        Stored { producer, step, offsets, bytes }
    });
    stored.collect()
}

/// The model looks ahead in the whole log, which a reader cannot. Returns the offset of the marker that
/// aborts the batch at `index`.
fn aborted_at(log: &[Stored], index: usize) -> Option<i64> {
    let ends = |it: &&Stored| it.producer == log[index].producer && matches!(it.step, Step::Control(0 | 1));
    let marker = log[index..].iter().find(ends).filter(|it| it.step == Step::Control(0))?;
    matches!(log[index].step, Step::InTransaction(_)).then_some(marker.offsets.start)
}

fn steps() -> impl Strategy<Value = Vec<(i64, Step, i64)>> {
    let step = prop_oneof![
        4 => (1..4i64).prop_map(Step::InTransaction),
        1 => (1..4i64).prop_map(Step::Plain),
        4 => (0..3u8).prop_map(Step::Control),
    ];
    vec((0..3i64, step, prop_oneof![4 => Just(0), 1 => 1..3i64]), 1..40)
}

proptest! {
    #![proptest_config(crate::seeded_proptest())]

    #[test]
    fn the_filter_agrees_with_a_model_that_knows_the_whole_log(
        steps in steps(), start: Index, cut: Index, seed: u64,
    ) {
        let log = store(&steps);
        let start = start.index(log[log.len() - 1].offsets.end as usize) as i64;
        let first = log.partition_point(|batch| batch.offsets.end <= start);
        let mut reply: Vec<_> = log[first..].iter().flat_map(|batch| batch.bytes.clone()).collect();
        reply.truncate(cut.index(reply.len() + 1));

        // A broker lists each aborted transaction that is not over before the start.
        let mut transactions = BTreeMap::new();
        for (index, batch) in log.iter().enumerate() {
            if let Some(marker) = aborted_at(&log, index).filter(|&marker| marker >= start) {
                let (producer_id, first_offset) = (batch.producer, batch.offsets.start);
                transactions.entry(marker).or_insert(AbortedTransaction { producer_id, first_offset });
            }
        }
        let mut aborted: Vec<_> = transactions.into_values().collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut aborted);

        let (mut offsets, mut next, mut size) = (Vec::new(), start, 0);
        for (index, batch) in log.iter().enumerate().skip(first) {
            size += batch.bytes.len();
            if size > reply.len() {
                break;
            }
            next = batch.offsets.end;
            if !matches!(batch.step, Step::Control(_)) && aborted_at(&log, index).is_none() {
                offsets.extend(batch.offsets.clone().filter(|&offset| offset >= start));
            }
        }
        prop_assert_eq!(read(start, reply.into(), Some(aborted)), (offsets, next));
    }
}
