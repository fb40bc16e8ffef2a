//! Every check must catch a broker that breaks its rule.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use bytes::Buf;
use kafka_protocol::messages::fetch_response::{AbortedTransaction, PartitionData};
use kafka_protocol::messages::*;
use protocol_tests::raw::code::*;
use protocol_tests::raw::{ABORT, Batch, COMMIT, COMMITTED, Stored, UNCOMMITTED, text};
use tokio::time::Instant;

use super::tamper::{Breakage, Tamper, before, replies, requests};
use super::*;

/// A broken broker, and the checks that must catch it, each with a part of the reason that it must give. A name
/// stands for both transaction versions.
type Row = (fn() -> Breakage, &'static [(&'static str, &'static str)]);

#[rustfmt::skip]
const ROWS: &[Row] = &[
    (|| timeouts(|_| 900_000), &[
        ("timeout.aborts", "waiting for a marker"),
        ("timeout.not-extended", "waiting for a write to be refused"),
        ("init.timeout-limit", "expected INVALID_TRANSACTION_TIMEOUT"),
    ]),
    (|| timeouts(|asked| asked / 10), &[("timeout.aborts", "struck after")]),
    (times_out_idle_producers, &[("timeout.idle-is-free", "PRODUCER_FENCED (90); expected success")]),
    (|| replies::<InitProducerIdRequest>(|_, it| it.producer_id = 7.into()), &[("init.unique-ids", "granted twice")]),
    (|| replies::<InitProducerIdRequest>(|_, it| it.producer_epoch = 0), &[("init.next-epoch", "was followed by")]),
    (ignores_the_held_pair, &[
        ("init.retried-bump", "expected producer"),
        ("init.stale-bump", "expected PRODUCER_FENCED"),
        ("fencing.coordinator", "InitProducerId"),
    ]),
    (|| before(ApiKey::Produce, Cluster::forget_idle_producers), &[
        ("sequence.duplicate", "offset 5; expected offset 2"),
        ("sequence.last-five", "offset 6; expected offset 1"),
        ("sequence.gap", "expected OUT_OF_ORDER"),
        ("sequence.overlap", "expected OUT_OF_ORDER"),
        ("sequence.new-epoch", "expected OUT_OF_ORDER"),
        ("sequence.old-epoch", "expected INVALID_PRODUCER_EPOCH"),
        ("sequence.wrap", "offset 4; expected offset 0"),
    ]),
    (|| before(ApiKey::DeleteRecords, Cluster::forget_idle_producers), &[
        ("sequence.deleted-records", "expected OUT_OF_ORDER"),
    ]),
    (numbers_batches_itself, &[
        ("sequence.transactional-duplicate", "offset 1; expected offset 0"),
        ("sequence.runs-on", "offset 2; expected offset 0"),
        ("sequence.restarts", "expected OUT_OF_ORDER"),
        ("sequence.first-is-zero", "expected OUT_OF_ORDER"),
    ]),
    (swaps_two_offsets, &[("sequence.pipelined", "offset 3; expected offset 2")]),
    (|| requests::<ProduceRequest>(|it| it.topic_data[0].partition_data[0].index = 0), &[
        ("sequence.independent", "the end of the log: 0"),
    ]),
    (|| batches(|_| ()), &[("sequence.refused-batch", "expected CORRUPT_MESSAGE")]),
    (|| batches(|bytes| bytes[22] &= !(Stored::CONTROL as u8)), &[("marker.forged", "expected INVALID_RECORD")]),
    (|| produce_says(INVALID_PRODUCER_EPOCH, NONE), &[
        ("timeout.fences", "expected INVALID_PRODUCER_EPOCH"),
        ("fencing.produce", "expected INVALID_PRODUCER_EPOCH"),
        ("fencing.new-partition", "expected INVALID_PRODUCER_EPOCH"),
        ("write.late.v2", "expected INVALID_PRODUCER_EPOCH"),
    ]),
    (|| produce_says(TRANSACTION_ABORTABLE, NONE), &[
        ("write.unregistered", "expected TRANSACTION_ABORTABLE"),
        ("write.late.v1", "expected TRANSACTION_ABORTABLE"),
    ]),
    (|| produce_says(OUT_OF_ORDER_SEQUENCE, NONE), &[("write.no-overtaking", "expected OUT_OF_ORDER")]),
    (|| produce_says(INVALID_TXN_STATE, NONE), &[("write.outside", "expected INVALID_TXN_STATE")]),
    (adds_what_it_can, &[("write.all-or-nothing", "expected codes [OPERATION_NOT_ATTEMPTED")]),
    (|| end_txn_says(PRODUCER_FENCED, NONE), &[
        ("timeout.fences", "commit -> success"),
        ("fencing.coordinator", "expected PRODUCER_FENCED"),
        ("fencing.successor-unharmed", "expected PRODUCER_FENCED"),
        ("end-txn.wrong-epoch", "expected PRODUCER_FENCED"),
        ("end-txn.late-copy", "expected PRODUCER_FENCED"),
        ("prepared.stale-pair", "expected PRODUCER_FENCED"),
    ]),
    (|| end_txn_says(INVALID_TXN_STATE, NONE), &[
        ("timeout.recovery", "expected INVALID_TXN_STATE"),
        ("end-txn.nothing-begun", "expected INVALID_TXN_STATE"),
        ("end-txn.reversal", "expected INVALID_TXN_STATE"),
        ("prepared.recovered-twice", "expected INVALID_TXN_STATE"),
    ]),
    (|| end_txn_says(INVALID_PRODUCER_ID_MAPPING, NONE), &[("end-txn.wrong-producer", "_ID_MAPPING")]),
    (|| end_txn_says(INVALID_PRODUCER_EPOCH, PRODUCER_FENCED), &[("fencing.old-clients", "(90); expected")]),
    (refuses_repeats, &[
        ("end-txn.repeat", "INVALID_TXN_STATE (48); expected"),
        ("prepared.recovered-twice", "INVALID_TXN_STATE (48); expected success"),
    ]),
    (|| replies::<EndTxnRequest>(|asked, it| it.producer_epoch = asked.producer_epoch), &[
        ("end-txn.next-epoch", "the pair for the next transaction"),
        ("end-txn.empty-abort", "the pair after an abort"),
    ]),
    (|| requests::<EndTxnRequest>(|it| it.committed = COMMIT), &[
        ("end-txn.back-to-back", "consumer gets"),
        ("marker.abort", "the marker's decision"),
        ("offsets.abort", "offset 9; expected offset 5"),
        ("prepared.abort", "consumer gets"),
    ]),
    (|| requests::<EndTxnRequest>(|it| it.committed = ABORT), &[
        ("marker.commit", "the marker's decision"),
        ("offsets.commit", "offset -1; expected offset 5"),
        ("prepared.commit", "consumer gets"),
    ]),
    (|| stored(|bytes| bytes[17] ^= 1), &[
        ("marker.commit", "wrong checksum"),
        ("marker.batch-intact", "wrong checksum"),
    ]),
    (strips_the_transactional_flag, &[("marker.batch-intact", "each batch's transactional flag")]),
    (|| requests::<FetchRequest>(|it| it.isolation_level = UNCOMMITTED), &[
        ("stable.holds-back", "the data under read_committed"),
        ("stable.oldest", "the data under read_committed"),
        ("stable.wakes-fetch", "before the commit"),
    ]),
    (|| fetched(|_, it| it.last_stable_offset = it.high_watermark), &[("stable.oldest", "last stable offset: 4")]),
    (hides_open_transactions_from_all, &[("stable.uncommitted", "the data under read_uncommitted")]),
    (|| requests::<ListOffsetsRequest>(|it| it.isolation_level = UNCOMMITTED), &[
        ("stable.list-offsets", "the end under read_committed"),
        ("stable.timestamp", "expected offset and time (-1, -1)"),
    ]),
    (|| fetched(|_, it| (it.last_stable_offset, it.records) = (0, None)), &[("stable.only-writes", "consumer gets")]),
    (|| requests::<FetchRequest>(|it| it.min_bytes *= 1 << 20), &[("stable.wakes-fetch", "waited out")]),
    (|| lists_only(|_, _, _| false), &[
        ("init.aborts-open", "consumer gets"),
        ("aborted.listed", "the aborted transactions: []"),
        ("aborted.between-commits", "consumer gets"),
    ]),
    (|| lists_only(|_, data, _| data.partition_index == 0), &[("marker.every-partition", "consumer gets")]),
    (|| lists_only(|from, _, it| it.first_offset >= from), &[("aborted.mid-transaction", "consumer gets")]),
    (|| lists_only(|_, data, _| parse(data).iter().any(Stored::is_control)), &[("aborted.cut-off", "consumer gets")]),
    (lists_every_abort_for_ever, &[("aborted.not-stale", "consumer gets")]),
    (|| replies::<OffsetFetchRequest>(|_, it| it.groups[0].error_code = GROUP_ID_NOT_FOUND), &[
        ("offsets.unknown-group", "expected offset -1"),
    ]),
    (|| requests::<OffsetFetchRequest>(|it| it.require_stable = false), &[("offsets.unstable", "expected UNSTABLE")]),
    (commits_offsets_at_once, &[
        ("timeout.aborts", "offset 5; expected offset -1"),
        ("offsets.commit", "offset 5; expected offset -1"),
        ("offsets.successor", "offset 5; expected offset -1"),
    ]),
    (|| offset_commit_says(INVALID_PRODUCER_EPOCH, NONE), &[("fencing.offsets", "expected INVALID_PRODUCER_EPOCH")]),
    (|| offset_commit_says(TRANSACTION_ABORTABLE, NONE), &[("offsets.unregistered", "expected TRANSACTION_ABORTABLE")]),
    (ignores_membership, &[
        ("offsets.old-generation", "expected ILLEGAL_GENERATION"),
        ("offsets.unknown-member", "expected UNKNOWN_MEMBER_ID"),
        ("offsets.fenced-instance", "expected FENCED_INSTANCE_ID"),
        ("offsets.member-epoch", "expected ILLEGAL_GENERATION"),
    ]),
    (aborts_on_reconnection, &[
        ("prepared.stays-open", "expected success"),
        ("prepared.commit", "expected success"),
    ]),
    (|| replies::<DescribeTransactionsRequest>(|_, it| it.transaction_states[0].topics.clear()), &[
        ("describe.transaction", "the partitions"),
    ]),
    (|| replies::<DescribeProducersRequest>(|_, it| it.topics[0].partitions[0].active_producers.clear()), &[
        ("describe.producers", "starts []; expected"),
    ]),
    (|| requests::<ListTransactionsRequest>(|it| it.state_filters.clear()), &[("describe.list", "expected ids []")]),
];

#[tokio::test(start_paused = true)]
async fn every_check_catches_a_broken_broker() {
    let checks = checks::all();
    let mut unproven: BTreeSet<_> = checks.iter().map(|it| it.name).collect();
    let mut escapes = Vec::new();
    for (breakage, catchers) in ROWS {
        for (name, reason) in *catchers {
            let named = |it: &&Check<Body>| matches!(it.name.strip_prefix(name), Some("" | ".v1" | ".v2"));
            assert!(checks.iter().any(|it| named(&it)), "no check is named {name}");
            for check in checks.iter().filter(named) {
                let cluster = Arc::new(Cluster::builder().start_in_memory().unwrap());
                let subject = discover(&cluster, Tamper::new(&cluster, breakage()), false).await;
                let outcome = attempt(&subject, check).await;
                if outcome.verdict() != Verdict::Failed || !outcome.reason().unwrap().contains(reason) {
                    escapes.push(format!("{} should fail with {reason:?}: {:?}", check.name, outcome.result));
                }
                assert!(!outcome.exchange.is_empty());
                unproven.remove(check.name);
            }
        }
    }
    assert!(escapes.is_empty(), "{escapes:#?}");
    assert!(unproven.is_empty(), "no breakage is listed for {unproven:?}");
}

#[tokio::test(start_paused = true)]
async fn only_a_strict_run_minds_another_code_that_serves_as_well() {
    let check = checks::all().into_iter().find(|it| it.name == "fencing.produce.v1").unwrap();
    for (strict, verdict) in [(false, Verdict::Passed), (true, Verdict::Failed)] {
        let cluster = Arc::new(Cluster::builder().start_in_memory().unwrap());
        let tamper = Tamper::new(&cluster, produce_says(INVALID_PRODUCER_EPOCH, PRODUCER_FENCED));
        assert_eq!(attempt(&discover(&cluster, tamper, strict).await, &check).await.verdict(), verdict);
    }
}

fn replace(code: &mut i16, right: i16, wrong: i16) {
    if *code == right {
        *code = wrong;
    }
}

fn produce_says(right: i16, wrong: i16) -> Breakage {
    replies::<ProduceRequest>(move |_, it| {
        replace(&mut it.responses[0].partition_responses[0].error_code, right, wrong)
    })
}

fn end_txn_says(right: i16, wrong: i16) -> Breakage {
    replies::<EndTxnRequest>(move |_, it| replace(&mut it.error_code, right, wrong))
}

fn offset_commit_says(right: i16, wrong: i16) -> Breakage {
    replies::<TxnOffsetCommitRequest>(move |_, it| {
        replace(&mut it.topics[0].partitions[0].error_code, right, wrong)
    })
}

fn timeouts(taken: fn(i32) -> i32) -> Breakage {
    requests::<InitProducerIdRequest>(move |it| it.transaction_timeout_ms = taken(it.transaction_timeout_ms))
}

/// Edits each batch that is produced, and computes its checksum anew.
fn batches(mut edit: impl FnMut(&mut [u8]) + Send + 'static) -> Breakage {
    requests::<ProduceRequest>(move |it| {
        let records = it.topic_data[0].partition_data[0].records.as_mut().unwrap();
        let mut bytes = records.to_vec();
        edit(&mut bytes);
        *records = Batch::seal(bytes).into();
    })
}

/// The edit is given the offset of the fetch.
fn fetched(mut edit: impl FnMut(i64, &mut PartitionData) + Send + 'static) -> Breakage {
    replies::<FetchRequest>(move |asked, it| {
        edit(asked.topics[0].partitions[0].fetch_offset, &mut it.responses[0].partitions[0]);
    })
}

/// Edits the first batch of each Fetch reply.
fn stored(edit: fn(&mut Vec<u8>)) -> Breakage {
    fetched(move |_, it| {
        if let Some(records) = it.records.as_mut().filter(|it| !it.is_empty()) {
            let mut first = records.split_to(12 + (&records[8..]).get_u32() as usize).to_vec();
            edit(&mut first);
            *records = [&first[..], records].concat().into();
        }
    })
}

fn parse(data: &PartitionData) -> Vec<Stored> {
    Stored::parse(data.records.as_deref().unwrap_or_default()).unwrap()
}

fn lists_only(keep: fn(i64, &PartitionData, &AbortedTransaction) -> bool) -> Breakage {
    fetched(move |from, data| {
        let all = data.aborted_transactions.take();
        data.aborted_transactions =
            all.map(|all| all.into_iter().filter(|it| keep(from, data, it)).collect());
    })
}

fn lists_every_abort_for_ever() -> Breakage {
    let mut ever = Vec::new();
    fetched(move |_, data| {
        ever.extend(data.aborted_transactions.take().into_iter().flatten());
        data.aborted_transactions = Some(ever.clone());
    })
}

fn hides_open_transactions_from_all() -> Breakage {
    requests::<FetchRequest>(|it| it.isolation_level = COMMITTED)
        .and(fetched(|_, it| it.high_watermark = it.last_stable_offset))
}

fn strips_the_transactional_flag() -> Breakage {
    stored(|bytes| {
        bytes[22] &= !(Stored::TRANSACTIONAL as u8);
        *bytes = Batch::seal(std::mem::take(bytes));
    })
}

fn times_out_idle_producers() -> Breakage {
    let started = Instant::now();
    requests::<AddPartitionsToTxnRequest>(move |it| {
        it.v3_and_below_producer_epoch += i16::from(started.elapsed() > Duration::from_secs(5));
    })
}

fn ignores_the_held_pair() -> Breakage {
    requests::<InitProducerIdRequest>(|it| (it.producer_id, it.producer_epoch) = ((-1).into(), -1))
}

fn numbers_batches_itself() -> Breakage {
    let mut sequences = BTreeMap::<Vec<u8>, i32>::new();
    batches(move |bytes| {
        let next = sequences.entry(bytes[43..53].to_vec()).or_default();
        bytes[53..57].copy_from_slice(&next.to_be_bytes());
        *next += 1;
    })
}

fn swaps_two_offsets() -> Breakage {
    replies::<ProduceRequest>(|_, it| {
        let offset = &mut it.responses[0].partition_responses[0].base_offset;
        *offset ^= i64::from(matches!(offset, 2 | 3));
    })
}

fn adds_what_it_can() -> Breakage {
    replies::<AddPartitionsToTxnRequest>(|_, it| {
        for result in &mut it.results_by_topic_v3_and_below[0].results_by_partition {
            replace(&mut result.partition_error_code, OPERATION_NOT_ATTEMPTED, NONE);
        }
    })
}

fn refuses_repeats() -> Breakage {
    let mut last = None;
    replies::<EndTxnRequest>(move |asked, it| {
        if it.error_code == NONE && last.replace(asked.clone()).as_ref() == Some(asked) {
            it.error_code = INVALID_TXN_STATE;
        }
    })
}

fn commits_offsets_at_once() -> Breakage {
    let written = Arc::new(AtomicI64::new(-1));
    let read = written.clone();
    let commit = requests::<TxnOffsetCommitRequest>(move |it| {
        written.store(it.topics[0].partitions[0].committed_offset, Ordering::Relaxed);
    });
    commit.and(replies::<OffsetFetchRequest>(move |_, it| {
        it.groups[0].topics[0].partitions[0].committed_offset = read.load(Ordering::Relaxed);
    }))
}

fn ignores_membership() -> Breakage {
    requests::<TxnOffsetCommitRequest>(|it| {
        (it.generation_id, it.member_id, it.group_instance_id) = (-1, text(""), None)
    })
}

/// Every connection starts with ApiVersions.
fn aborts_on_reconnection() -> Breakage {
    before(ApiKey::ApiVersions, |cluster| {
        for open in cluster.open_transactions().iter().filter(|it| !it.is_decided()) {
            cluster.expire_transaction(open.transactional_id()).unwrap();
        }
    })
}
