//! The `ledger` example: its story under further faults, and an audit that can fail.
#![cfg(unix)]

#[path = "../examples/ledger/audit.rs"]
mod audit;
#[path = "../examples/ledger/bank.rs"]
mod bank;
#[path = "../examples/ledger/process.rs"]
mod process;
#[path = "../examples/ledger/processor.rs"]
mod processor;
#[path = "../examples/ledger/story.rs"]
mod story;

use std::cell::Cell;
use std::sync::Arc;

use audit::Audit;
use bank::{Bank, Transfer};
use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ErrorCode, ErrorKind, ProducerConfig, Properties, Record};
use protocol_tests::bed::{Bed, eventually, on_each_version, soon};
use protocol_tests::kafka;

fn bank(bed: &Bed, transfers: u64, properties: &[&str]) -> Bank {
    Bank::new(bed.proxy_address().to_string(), Properties::parse(properties).unwrap(), transfers)
}

async fn ends_clean(bank: &Bank) {
    let audit = story::tell(bank, |line| println!("{line}")).await.unwrap();
    assert!(audit.aborted >= 6, "the abort, the crash and the zombie each leave entries: {audit:?}");
    assert_eq!(audit, Audit { entries: 2 * bank.transfers, aborted: audit.aborted, ..Audit::default() });
}

#[tokio::test]
async fn the_story_ends_with_a_clean_ledger_and_no_topics() {
    on_each_version(async |bed| {
        let bank = bank(&bed, 200, &[]);
        ends_clean(&bank).await;
        let client = bed.builder().unknown_topic_timeout(Default::default()).connect().await.unwrap();
        for topic in [&bank.input, &bank.ledger] {
            eventually(async || {
                client.partitions(topic).await.err().filter(|it| it.kind() == ErrorKind::UnknownTopic)
            })
            .await;
        }
    })
    .await;
}

#[tokio::test]
async fn the_processor_recovers_from_lost_replies_aborts_and_fatal_errors() {
    on_each_version(async |bed| {
        let (faults, bank) = (&bed.faults, bank(&bed, 200, &[]));
        let rules = [
            faults.on(Api::CreateTopics).once().inject(Fault::drop_reply_and_cut()),
            faults.on(Api::Produce).topic(&bank.input).once().inject(Fault::drop_reply_and_cut()),
            faults
                .on(Api::TxnOffsetCommit)
                .skip(1)
                .once()
                .inject(Fault::error(ErrorCode::TRANSACTION_ABORTABLE)),
            faults.on(Api::EndTxn).commits().skip(1).once().inject(Fault::drop_reply_and_cut()),
            // Committed after all, which only the offsets can tell the restarted processor.
            faults.on(Api::EndTxn).commits().skip(1).once().inject(Fault::error(ErrorCode::PRODUCER_FENCED)),
            faults.on(Api::Fetch).topic(&bank.ledger).once().inject(Fault::drop_reply_and_cut()),
        ];
        ends_clean(&bank).await;
        assert_eq!(rules.map(|rule| rule.hits()), [1; 6]);
    })
    .await;
}

#[tokio::test]
async fn the_audit_fails_on_a_lost_doubled_torn_or_stray_entry() {
    let bed = Bed::start().await;
    let entries = |id| Transfer::numbered(id).entries().to_vec();
    let cents: i128 = entries(1)[0].1.split_once(' ').unwrap().1.parse().unwrap();
    let cases = [
        (entries(1), Audit { entries: 4, ..Audit::default() }),
        (vec![], Audit { entries: 2, lost: 1, ..Audit::default() }),
        ([entries(1), entries(1)].concat(), Audit { entries: 6, doubled: 1, ..Audit::default() }),
        (entries(1)[..1].to_vec(), Audit { entries: 3, torn: 1, balance: cents, ..Audit::default() }),
        ([entries(1), entries(2)].concat(), Audit { entries: 6, stray: 2, ..Audit::default() }),
    ];
    for (index, (second, expected)) in cases.into_iter().enumerate() {
        let bank = bank(&bed, 2, &[]);
        bank.open(&bed.direct).await.unwrap();
        let producer = bed.direct.producer(ProducerConfig::new()).await.unwrap();
        for (account, entry) in entries(0).iter().chain(&second) {
            producer.send(&bank.ledger, Record::new(entry).key(account)).await.unwrap();
        }
        producer.close().await.unwrap();
        let audit = soon(Audit::of(&bank, &bed.direct)).await.unwrap();
        assert_eq!((audit.is_clean(), audit), (index == 0, expected));
    }
}

#[tokio::test]
#[ignore = "needs `kafka run --nodes 3`"]
async fn the_ledger_rides_out_brokers_that_are_killed_and_restarted() {
    let cluster = Arc::new(kafka::Cluster::from_env().unwrap());
    let bank = Bank::new(cluster.bootstrap(), Properties::new(), 100_000);
    let (restarts, restarting) = (Cell::new(0), Cell::new(None::<std::thread::JoinHandle<()>>));
    let wait_for_restart = || restarting.take().into_iter().for_each(|thread| thread.join().unwrap());
    // Each node dies once: with transactions to come, with one open, and just before the audit.
    let say = |line: String| {
        println!("{line}");
        if ["Wrote", "  CRASH", "Processor C"].iter().any(|cue| line.starts_with(cue)) {
            wait_for_restart();
            let (cluster, node) = (cluster.clone(), restarts.replace(restarts.get() + 1));
            cluster.kill_node(node).unwrap();
            restarting.set(Some(std::thread::spawn(move || cluster.start_node(node).unwrap())));
        }
    };
    let audit = story::tell(&bank, say).await.unwrap();
    wait_for_restart();
    assert_eq!(restarts.get(), 3);
    assert_eq!(audit, Audit { entries: 200_000, aborted: audit.aborted, ..Audit::default() });
}
