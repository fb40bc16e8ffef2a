//! Every check fails against a client with a defect that the check is about.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;

use crate::kit::{BROKEN_DRIVER, assert_all_pass, conclusive, names};

const CLIENTS_AT_ONCE: usize = 8;

/// The defects of a client, and the checks that must catch it. The slow ones come first.
const CATCHES: &[(&str, &str)] = &[
    (
        "separate-offsets",
        "group.evicted-member group.evicted-member-returns group.evicted-member-returns-kip-848",
    ),
    ("ignores-group-offsets", "group.crash-in-transaction group.rebalance group.rebalance-kip-848"),
    ("unstable-offsets", "group.waits-for-pending-offsets"),
    ("ignores-lookup-errors", "group.failed-offset-lookup"),
    ("no-rewind", "group.abort-rewinds group.refused-output"),
    ("ignores-offset-errors", "group.refused-offsets group.offsets-coordinator-moved"),
    ("forgets-offsets", "group.copies-once group.copies-once-kip-848"),
    (
        "doubt-means-aborted",
        "commit.lost-reply commit.unavailable-after-landing commit.server-error-after-landing \
         commit.long-silence commit.long-blockade fencing.after-landed-commit group.lost-commit-reply",
    ),
    ("resumes-after-fence", "fencing.zombie-stays-fenced fencing.write-after-timeout"),
    (
        "ignores-end-errors",
        "commit.coordinator-moved commit.coordinator-busy commit.server-error fencing.zombie-commit \
         fencing.commit-after-timeout",
    ),
    ("hides-failures", "producer.long-outage transaction.outage"),
    (
        "doubt-means-not-written",
        "producer.server-error-after-append producer.refusal-after-lost-reply \
         producer.expiry-after-append",
    ),
    (
        "no-sequences",
        "producer.lost-reply producer.half-a-reply producer.silent-broker producer.timed-out-after-append \
         producer.deposed-after-append producer.late-request producer.slow-start \
         producer.many-lost-replies producer.broker-restart producer.mixed-failures \
         producer.refusal-behind-lost-reply",
    ),
    (
        "ignores-produce-errors",
        "producer.not-leader producer.not-enough-replicas producer.refused-batch \
         producer.forgotten-producer producer.oversized-batch transaction.busy-coordinator \
         transaction.refused-record transaction.oversized-record transaction.expired-record",
    ),
    (
        "assumes-delivery keeps-epoch",
        "producer.lost-request commit.lost-request commit.lost-abort group.lost-offsets-request",
    ),
    ("no-sequences retries-at-the-back", "producer.retry-keeps-order"),
    ("retries-at-the-back", "producer.first-retry-keeps-order"),
    ("resends-as-new", "transaction.lost-produce-reply"),
    ("counts-offsets", "producer.stores-in-order format.reads-compacted"),
    ("null-is-empty", "format.writes-fields format.reads-fields"),
    ("one-block-only", "format.writes-gzip format.writes-snappy format.writes-lz4 format.writes-zstd"),
    ("always-commits", "transaction.abort-hides-all transaction.back-to-back"),
    ("always-aborts", "transaction.commit-shows-all"),
    ("close-commits", "transaction.close-does-not-commit group.close-commits-nothing"),
    ("refuses-empty", "transaction.empty"),
    ("keeps-queue", "transaction.commit-waits-for-sends transaction.abort-with-sends-in-flight"),
    ("falls-back-to-plain", "transaction.slow-start"),
    ("gives-up-when-busy", "fencing.takeover"),
    ("aborts-locally keeps-epoch", "transaction.abort-after-failed-writes"),
    ("keeps-epoch", "transaction.late-write commit.late-commit commit.late-abort"),
    (
        "ignores-isolation",
        "consumer.hides-aborted consumer.interleaved-transactions consumer.waits-for-open-transaction \
         consumer.end-is-last-stable-offset",
    ),
    (
        "never-forgets-abort",
        "consumer.hides-aborted consumer.interleaved-transactions consumer.starts-on-marker",
    ),
    ("assumes-sorted-aborts", "consumer.unsorted-aborted-list"),
    ("misses-earlier-aborts", "consumer.starts-inside-aborted consumer.long-abort"),
    ("filters-uncompressed-only", "format.reads-gzip format.reads-snappy format.reads-lz4 format.reads-zstd"),
    ("delivers-markers", "consumer.uncommitted-hides-markers"),
    ("ignores-start", "consumer.starts-inside-batch"),
    ("ignores-seek", "consumer.seek-voids-fetch"),
    ("reverses-records", "consumer.reads-in-order"),
    ("skips-unfetched", "consumer.lost-reply consumer.not-leader consumer.cut-off-batch"),
    ("ignores-checksums", "format.corrupt-batch"),
    ("ignores-log-append-time", "format.reads-log-append-time"),
    ("assumes-snappy-framing", "format.reads-bare-snappy"),
];

#[test]
fn every_check_has_a_defect_to_catch() {
    let covered: BTreeSet<_> = CATCHES.iter().flat_map(|(_, checks)| checks.split(' ')).collect();
    let names = names();
    assert_eq!(covered, names.iter().map(String::as_str).collect());
    assert_eq!(covered.len(), names.len(), "two checks have the same name");
}

#[test]
fn each_defect_is_caught() {
    let (waiting, missed) = (Mutex::new(CATCHES.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    let work = || {
        while let Some((defects, checks)) = next() {
            let checks: Vec<_> = checks.split(' ').collect();
            let outcomes = conclusive(&["--driver", &format!("{BROKEN_DRIVER} {defects}")], &checks);
            assert_eq!(outcomes.len(), checks.len());
            // A driver that hangs or dies fails any check, which shows nothing about this one.
            let is_driver =
                |reason: &str| ["deadline", "the driver", "panicked"].iter().any(|it| reason.contains(it));
            let uncaught = outcomes.iter().filter(|it| it.verdict != "failed" || is_driver(&it.reason));
            missed.lock().unwrap().extend(uncaught.map(|outcome| format!("with {defects}, {outcome}")));
        }
    };
    thread::scope(|scope| (0..CLIENTS_AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    let missed = missed.into_inner().unwrap();
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

/// So the failures above are those of the defects, and not of the means of putting them in.
#[test]
fn without_its_defects_the_broken_client_passes() {
    assert_all_pass(&conclusive(&["--driver", BROKEN_DRIVER], &[]));
}
