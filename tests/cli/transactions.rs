use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ErrorCode, ProducerConfig};
use protocol_tests::bed::{Bed, on_each_version, soon};

use crate::program::{run, start, written};

/// A new topic, and the arguments that write to it with its name as the transactional id.
pub(crate) async fn transactional(bed: &Bed, flags: &str) -> (String, String) {
    let topic = bed.topic(1).await;
    let arguments = format!("produce -t {topic} --transactional-id {topic} {flags}");
    (topic, arguments)
}

async fn fence(bed: &Bed, id: &str) {
    bed.direct.transactional_producer(id, ProducerConfig::new()).await.unwrap();
}

#[tokio::test]
async fn each_commit_prints_the_total_once() {
    let bed = Bed::start().await;
    for (flags, input, printed) in [
        ("", "a\nb\n\nc", "committed 3\n"),
        ("", "", "committed 0\n"),
        ("--transaction-size 2", "a\nb\nc\n", "committed 2\ncommitted 3\n"),
        ("--transaction-size 2", "a\nb\n\nc\nd\n\n", "committed 2\ncommitted 4\n"),
    ] {
        let (topic, arguments) = transactional(&bed, flags).await;
        assert_eq!(run(&bed, &arguments, input).await.text(), printed);
        assert_eq!(bed.committed(&topic).await, input.split_whitespace().collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_fenced_producer_exits_4_at_its_next_write_or_commit() {
    on_each_version(async |bed| {
        for writes_again in [true, false] {
            let (topic, arguments) = transactional(&bed, "--transaction-size 3").await;
            let mut program = start(&bed, &arguments);
            program.feed("a\nb\nc\n").await;
            program.prints("committed 3\n").await;
            program.feed("d\n").await;
            written(&bed, &topic, 4).await;
            fence(&bed, &topic).await;
            bed.settled(&topic).await;
            let ended = match writes_again {
                true => {
                    program.feed("e\n").await;
                    program.ended().await
                }
                false => program.finish("").await,
            };
            ended.failed(4, "lines known to be committed: 3");
            assert!(ended.stdout.is_empty());
            assert_eq!(bed.committed(&topic).await, ["a", "b", "c"]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_bad_line_aborts_its_transaction_and_stops() {
    let bed = Bed::start().await;
    let (topic, arguments) = transactional(&bed, "--transaction-size 2 -X message.max.bytes=100").await;
    let ended = run(&bed, &arguments, format!("a\nb\nc\n{}\nd\ne\n", "x".repeat(200))).await;
    ended.failed(1, "line 4");
    assert_eq!(ended.stdout, b"committed 2\n");
    assert_eq!(bed.committed(&topic).await, ["a", "b"]);
}

#[tokio::test]
async fn a_doomed_transaction_exits_1_while_stdin_is_silent() {
    let bed = Bed::start().await;
    let (topic, arguments) = transactional(&bed, "").await;
    let mut program = start(&bed, &arguments);
    program.feed("a\n").await;
    written(&bed, &topic, 1).await;
    bed.faults.on(Api::Produce).inject(Fault::error(ErrorCode::INVALID_RECORD));
    program.feed("b\n").await;
    program.ended().await.failed(1, "the transaction was aborted");
    assert!(bed.committed(&topic).await.is_empty());
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_still_reported() {
    on_each_version(async |bed| {
        let (topic, arguments) = transactional(&bed, "").await;
        let lost = bed.faults.on(Api::EndTxn).once().inject(Fault::drop_reply_and_cut());
        assert_eq!(run(&bed, &arguments, "a\n").await.text(), "committed 1\n");
        assert_eq!((lost.hits(), bed.committed(&topic).await), (1, vec!["a".to_owned()]));
    })
    .await;
}

#[tokio::test]
async fn a_commit_that_is_never_answered_exits_3() {
    let bed = Bed::in_process(2).await;
    let (topic, arguments) = transactional(&bed, "-X max.block.ms=3000").await;
    bed.faults.on(Api::EndTxn).inject(Fault::drop_reply());
    let ended = run(&bed, &arguments, "a\n").await;
    ended.failed(3, "may or may not be committed");
    assert!(ended.stdout.is_empty());
    assert_eq!(bed.committed(&topic).await, ["a"]);
}

#[tokio::test]
async fn a_commit_that_is_answered_only_after_the_limit_on_blocking_is_settled() {
    let bed = Bed::in_process(2).await;
    let (_, arguments) = transactional(&bed, "-X max.block.ms=5000 -X request.timeout.ms=5500").await;
    bed.faults.on(Api::EndTxn).once().inject(Fault::drop_reply());
    assert_eq!(run(&bed, &arguments, "a\n").await.text(), "committed 1\n");
}

#[tokio::test]
async fn being_fenced_after_an_unanswered_commit_exits_3() {
    on_each_version(async |bed| {
        let (topic, arguments) = transactional(&bed, "").await;
        let held = bed.faults.on(Api::EndTxn).once().inject(Fault::hold_reply());
        let successor = async {
            soon(held.hit()).await;
            assert_eq!(bed.committed(&topic).await, ["a"]);
            fence(&bed, &topic).await;
            bed.faults.cut_all();
        };
        tokio::join!(run(&bed, &arguments, "a\n"), successor).0.failed(3, "may or may not be committed");
    })
    .await;
}

#[tokio::test]
async fn a_closed_stdout_fails_only_if_it_leaves_lines_unwritten() {
    let bed = Bed::start().await;
    for (input, status) in [("a\n", 0), ("a\nb\n", 1)] {
        let (topic, arguments) = transactional(&bed, "--transaction-size 1").await;
        let mut program = start(&bed, &arguments);
        program.0.stdout = None;
        assert_eq!(program.finish(input).await.status, Some(status));
        assert_eq!(bed.committed(&topic).await, ["a"]);
    }
}
