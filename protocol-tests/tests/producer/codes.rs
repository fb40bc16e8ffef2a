//! What each answer to a Produce request leads to: the report, the log, the wire and the later sends.

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ErrorCode, ErrorKind, Record};
use protocol_tests::bed::{Bed, soon};

use crate::support::Fate::{NotWritten, Unknown, Written};
use crate::support::{SECOND, Sender, Sim, assert_error, pass, unbatched};

const LEADER_TROUBLE: [i16; 6] = [3, 5, 6, 56, 74, 100];
const BEFORE_THE_APPEND: [i16; 10] = [3, 5, 74, 100, 19, 51, 14, 15, 16, 2];
const PERHAPS_AFTER_THE_APPEND: [i16; 5] = [6, 56, 7, 13, 20];

/// Sends `records` batches. The first is acknowledged, and the requests after it meet `faults`.
async fn meet(bed: &Bed, faults: &[Fault], records: usize) -> Sender {
    println!("{:?}", faults.iter().map(Fault::to_string).collect::<Vec<_>>());
    let mut sender = Sender::on(bed, 1, unbatched()).await;
    sender.script([pass()].into_iter().chain(faults.iter().cloned()));
    sender.send(0, records).await;
    sender
}

#[tokio::test]
async fn a_passing_failure_is_retried_with_the_same_bytes() {
    let bed = Bed::start().await;
    let refused = BEFORE_THE_APPEND.into_iter().chain(PERHAPS_AFTER_THE_APPEND).map(Fault::error);
    let applied = PERHAPS_AFTER_THE_APPEND.map(Fault::error_after_applying);
    let lost = [Fault::drop_request_and_cut(), Fault::drop_reply_and_cut(), Fault::cut_reply_after(9)];
    for fault in refused.chain(applied).chain(lost) {
        let mut sender = meet(&bed, &[fault], 2).await;
        sender.result(1).await.unwrap();
        sender.write(0).await;
        sender.assert_all_written().await;
        assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 1), (0, 2)]);
        assert_eq!(sender.wire(0)[1].hash, sender.wire(0)[2].hash);
    }
}

#[tokio::test]
async fn leader_trouble_refreshes_the_metadata() {
    let bed = Bed::start().await;
    for code in LEADER_TROUBLE {
        let mut sender = Sender::on(&bed, 1, unbatched()).await;
        let lookups = bed.faults.on(Api::Metadata).topic(&sender.topic).watch();
        sender.script([Fault::error(code)]);
        sender.write(0).await;
        soon(lookups.hit()).await;
    }
}

#[tokio::test]
async fn a_refusal_means_not_written_only_if_no_earlier_attempt_is_in_doubt() {
    let bed = Bed::start().await;
    let certain = BEFORE_THE_APPEND.map(|code| (Fault::error(code), NotWritten));
    let doubtful = PERHAPS_AFTER_THE_APPEND.map(|code| (Fault::error_after_applying(code), Unknown));
    let lost = [(Fault::drop_reply_and_cut(), Unknown), (Fault::drop_request_and_cut(), Unknown)];
    for (fault, fate) in certain.into_iter().chain(doubtful).chain(lost) {
        let mut sender = meet(&bed, &[fault, Fault::error(19), Fault::error(87)], 2).await;
        assert_eq!(sender.cause(1).await.code(), Some(ErrorCode::INVALID_RECORD));
        sender.write(0).await;
        assert_eq!(sender.fates().await, [Written, fate, Written]);
        assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 1), (0, 1), (1, 0)]);
    }
}

#[tokio::test]
async fn a_duplicate_sequence_is_a_success_without_an_offset() {
    let bed = Bed::start().await;
    let mut sender = meet(&bed, &[Fault::error_after_applying(46)], 3).await;
    assert_eq!(sender.fates().await, [Written; 3]);
    assert_eq!(sender.result(1).await.unwrap().offset(), None);
    assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 2)]);
}

#[tokio::test]
async fn batches_behind_a_retry_are_refused_as_out_of_order_and_resent_unchanged() {
    let bed = Bed::start().await;
    let mut sender = meet(&bed, &[Fault::error(19)], 4).await;
    sender.assert_all_written().await;
    let wire: Vec<_> = sender.wire(0).iter().map(|it| (it.epoch, it.sequence, it.code.unwrap())).collect();
    assert_eq!(wire, [(0, 0, 0), (0, 1, 19), (0, 2, 45), (0, 3, 45), (0, 1, 0), (0, 2, 0), (0, 3, 0)]);
}

#[tokio::test]
async fn a_batch_refused_for_good_fails_alone_and_its_followers_get_a_new_epoch() {
    let bed = Bed::start().await;
    for (code, kind) in [
        (10, ErrorKind::RecordTooLarge),
        (17, ErrorKind::Config),
        (18, ErrorKind::RecordTooLarge),
        (21, ErrorKind::Broker),
        (29, ErrorKind::Authorization),
        (32, ErrorKind::InvalidRecord),
        (43, ErrorKind::Unsupported),
        (76, ErrorKind::Unsupported),
        (87, ErrorKind::InvalidRecord),
    ] {
        let mut sender = meet(&bed, &[Fault::error(code)], 4).await;
        assert_eq!(sender.fates().await, [Written, NotWritten, Written, Written]);
        let cause = sender.cause(1).await;
        assert_error(&cause, kind, &sender.topic);
        assert_eq!(cause.code(), Some(ErrorCode::new(code)));
        assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 1)]);
    }
}

#[tokio::test]
async fn a_batch_that_keeps_arriving_damaged_fails_after_a_few_tries() {
    let bed = Bed::start().await;
    let mut sender = meet(&bed, &[2; 4].map(Fault::error), 2).await;
    assert_eq!(sender.cause(1).await.kind(), ErrorKind::CorruptBatch);
    sender.write(0).await;
    assert_eq!(sender.fates().await, [Written, NotWritten, Written]);
    assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 1), (0, 1), (0, 1), (1, 0)]);
}

#[tokio::test]
async fn an_unexplained_failure_is_unknown_and_its_sequences_are_not_used_again() {
    let bed = Bed::start().await;
    for code in [-1, 9999] {
        for (fault, stored) in
            [(Fault::error(code), &[0, 2][..]), (Fault::error_after_applying(code), &[0, 1, 2])]
        {
            let mut sender = meet(&bed, &[fault], 2).await;
            assert_eq!(sender.cause(1).await.code(), Some(ErrorCode::new(code)));
            sender.write(0).await;
            assert_eq!(sender.fates().await, [Written, Unknown, Written]);
            assert_eq!(sender.stored().await, stored);
            assert_eq!(sender.stamps(), [(0, 0), (0, 1), (1, 0)]);
        }
    }
}

#[tokio::test]
async fn a_fatal_answer_fails_what_is_queued_and_stops_the_producer() {
    let bed = Bed::start().await;
    for (code, kind) in [
        (45, ErrorKind::LogTruncated),
        (90, ErrorKind::Fenced),
        (48, ErrorKind::Broker),
        (120, ErrorKind::Broker),
        (49, ErrorKind::ProducerExpired),
        (31, ErrorKind::Authorization),
        (53, ErrorKind::Authorization),
        (35, ErrorKind::Unsupported),
    ] {
        let mut sender = meet(&bed, &[Fault::error(code)], 8).await;
        assert_eq!(sender.fates().await[1..], [NotWritten; 7]);
        let refusal = sender.producer.send(&sender.topic, Record::new("late")).await.unwrap_err();
        assert_eq!((refusal.kind(), refusal.code()), (kind, Some(ErrorCode::new(code))));
        assert!(!refusal.is_retriable(), "{refusal:?}");
        assert_eq!(sender.stamps(), [0, 1, 2, 3, 4, 5].map(|sequence| (0, sequence)));
        soon(sender.producer.close()).await.unwrap();
    }
}

#[tokio::test]
async fn out_of_order_after_an_attempt_in_doubt_is_unknown_and_never_stamped_anew() {
    let bed = Bed::start().await;
    let mut sender = meet(&bed, &[Fault::drop_reply_and_cut(), Fault::error(45)], 2).await;
    assert_eq!(sender.fates().await, [Written, Unknown]);
    sender.write(0).await;
    assert_eq!(sender.stored().await, [0, 1, 2]);
    assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 1), (1, 0)]);
}

#[tokio::test]
async fn a_later_success_proves_a_batch_whose_retry_is_out_of_order() {
    let bed = Bed::start().await;
    let mut sender = meet(&bed, &[Fault::error_after_applying(7), pass(), Fault::error(45)], 3).await;
    assert_eq!(sender.fates().await, [Written; 3]);
    sender.write(0).await;
    assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 2), (0, 1), (0, 3)]);
}

#[tokio::test]
async fn an_unknown_producer_id_is_retried_under_a_new_epoch_unless_the_batch_is_in_doubt() {
    let bed = Bed::start().await;
    let mut sender = meet(&bed, &[Fault::error(59)], 3).await;
    sender.assert_all_written().await;
    assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]);

    let mut sender = meet(&bed, &[Fault::drop_reply_and_cut(), Fault::error(59)], 2).await;
    assert_eq!(sender.fates().await, [Written, Unknown]);
}

#[tokio::test]
async fn a_stale_epoch_fails_the_batch_and_takes_a_new_producer_id() {
    let bed = Bed::start().await;
    let mut sender = meet(&bed, &[Fault::error(47)], 3).await;
    assert_eq!(sender.fates().await, [Written, NotWritten, Written]);
    assert_eq!(sender.stamps(), [(0, 0), (0, 1), (0, 2), (0, 0)]);
    assert_ne!(sender.wire(0)[3].id, sender.wire(0)[0].id);
}

#[tokio::test(start_paused = true)]
async fn a_lasting_refusal_is_retried_with_backoff_and_named_at_the_deadline() {
    for (code, fate) in [(5, NotWritten), (19, NotWritten), (59, NotWritten), (6, Unknown), (7, Unknown)] {
        let sim = Sim::start(1).await;
        let mut sender = sim.sender(1, unbatched().delivery_timeout(10 * SECOND)).await;
        // The limit ends a busy loop, during which paused time would stand still.
        let refusals = sim.faults.on(Api::Produce).times(100).inject(Fault::error(code));
        sender.send(0, 1).await;
        assert_eq!(sender.fates().await, [fate], "code {code}");
        assert_error(&sender.cause(0).await, ErrorKind::TimedOut, &ErrorCode::new(code).to_string());
        assert!((10..25).contains(&refusals.hits()), "code {code}: {} attempts", refusals.hits());
    }
}
