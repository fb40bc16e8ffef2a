//! Defects in reading. What a broken filter would deliver loses its transactional flag, and what it would hide
//! loses its records.

use std::collections::BTreeSet;
use std::mem::take;

use kafka_protocol::messages::fetch_response::PartitionData;

use crate::batches::{self, Batch, CODEC, CONTROL, LOG_APPEND_TIME, TRANSACTIONAL};
use crate::defect::Defect::*;
use crate::wire::Wire;

const SNAPPY: u8 = 2;

pub(crate) fn misread(wire: &Wire, partition: &mut PartitionData) {
    let (mut batches, cut_off) = batches::split(partition.records.as_deref().unwrap_or_default());
    if wire.has(SkipsUnfetched) {
        let mut seen = wire.seen();
        let unfetched = batches.first().filter(|_| seen.failed_fetch).map(Batch::base_offset);
        seen.skipped = seen.skipped.or(unfetched).or(cut_off);
        seen.failed_fetch |= partition.error_code != 0;
        batches.retain(|batch| Some(batch.base_offset()) != seen.skipped);
    }
    if [NeverForgetsAbort, AssumesSortedAborts, MissesEarlierAborts].into_iter().any(|it| wire.has(it)) {
        misfilter(wire, partition, &mut batches);
    }
    for batch in &mut batches {
        if wire.has(FiltersUncompressedOnly) && batch.flags(CODEC) != 0 {
            batch.clear(TRANSACTIONAL);
        }
        if wire.has(DeliversMarkers) {
            batch.clear(TRANSACTIONAL | CONTROL);
        }
        if wire.has(IgnoresLogAppendTime) {
            batch.clear(LOG_APPEND_TIME);
        }
        if wire.has(AssumesSnappyFraming) && batch.flags(CODEC) == SNAPPY {
            batch
                .records()
                .iter_mut()
                .zip(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01")
                .for_each(|(it, by)| *it = *by);
            batch.seal();
        }
        if wire.has(IgnoresChecksums) {
            batch.seal();
        }
    }
    partition.records = Some(batches::join(batches));
}

fn misfilter(wire: &Wire, partition: &mut PartitionData, batches: &mut [Batch]) {
    let mut list = take(&mut partition.aborted_transactions).unwrap_or_default();
    if !wire.has(AssumesSortedAborts) {
        list.sort_by_key(|entry| entry.first_offset);
    }
    if wire.has(MissesEarlierAborts) {
        list.retain(|entry| Some(entry.first_offset) >= batches.first().map(Batch::base_offset));
    }
    let (mut list, mut aborted) = (list.into_iter().peekable(), BTreeSet::new());
    for batch in batches {
        while let Some(entry) = list.next_if(|entry| entry.first_offset <= batch.last_offset()) {
            aborted.insert(entry.producer_id.0);
        }
        if batch.is_abort_marker() && !wire.has(NeverForgetsAbort) {
            aborted.remove(&batch.producer_id());
        }
        if batch.flags(TRANSACTIONAL | CONTROL) == TRANSACTIONAL {
            if aborted.contains(&batch.producer_id()) {
                batch.drop_records();
            }
            batch.clear(TRANSACTIONAL);
        }
    }
}
