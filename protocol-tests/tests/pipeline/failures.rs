//! A processor that rejects, retries, stops or panics, and input or output that Kafka will not have.

use std::cell::Cell;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    Error, ErrorCode, ErrorKind, GroupOffsets, Guarantee, Isolation, NewTopic, OnReject, OutOfRange,
    PipelineConfig, PipelineErrorKind as Kind, Position, ProcessError, ProducerConfig, Record, Topics,
};
use protocol_tests::bed::{eventually, soon, unique};
use tokio::sync::Notify;

use crate::rig::{Rig, SECOND, config, failed, forward, group_config, number, on_each, refusal, to_the_end};

/// Forwards each record, and then fails on the number 3.
async fn fail_on_three(
    rig: &Rig,
    config: PipelineConfig,
    failure: fn() -> ProcessError,
) -> Result<kafka_txn::Progress, kafka_txn::PipelineError> {
    rig.run(config, async |record, effects| {
        forward(&rig.output, &record, effects);
        if number(&record) == 3 { Err(failure()) } else { Ok(()) }
    })
    .await
}

#[tokio::test]
async fn a_rejected_record_stops_the_pipeline_with_its_place_and_nothing_past_it_is_committed() {
    for guarantee in [Guarantee::ExactlyOnce, Guarantee::AtLeastOnce] {
        let rig = Rig::new(1).await;
        rig.write(0..6).await;
        let result =
            fail_on_three(&rig, to_the_end().guarantee(guarantee), || ProcessError::reject("odd\x1b[2J"))
                .await;
        let error = failed(
            result,
            Kind::Rejected,
            &format!(r"topic `{}`, partition 0, offset 3: odd\u{{1b}}[2J", rig.input),
        );
        assert_eq!((error.input(), rig.offset(0).await), (Some((&rig.partition(0), 3)), Some(3)));
        rig.assert_copied(0..3).await;
    }
}

#[tokio::test]
async fn a_skipped_record_leaves_none_of_its_output() {
    let rig = Rig::new(1).await;
    rig.write(0..6).await;
    let progress =
        fail_on_three(&rig, to_the_end().on_reject(OnReject::Skip), || ProcessError::reject("odd")).await;
    assert_eq!((progress.unwrap().rejected, rig.copied().await), (1, vec![0, 1, 2, 4, 5]));
}

#[tokio::test]
async fn a_dead_letter_commits_and_aborts_with_the_output() {
    on_each(1, async |rig| {
        let dead = rig.bed.topic(1).await;
        rig.write(0..6).await;
        let abort = rig.bed.faults.on(Api::EndTxn).commits().once().inject(refusal(ErrorCode::TRANSACTION_ABORTABLE));
        let config = to_the_end().on_reject(OnReject::DeadLetter(dead.clone())).checkpoint_interval(SECOND);
        fail_on_three(&rig, config, || ProcessError::reject("odd")).await.unwrap();
        assert_eq!((abort.hits(), rig.copied().await, rig.bed.committed(&dead).await), (1, vec![0, 1, 2, 4, 5], vec!["3".to_owned()]));
        let letters = rig.bed.read(&dead, Isolation::ReadUncommitted).await;
        let expected = format!(
            r#"[dead-letter.topic="{}", dead-letter.partition="0", dead-letter.offset="3", dead-letter.reason="odd"]"#,
            rig.input
        );
        assert_eq!((letters.len(), format!("{:?}", letters[1].get().headers())), (2, expected));
    })
    .await;
}

#[tokio::test]
async fn the_question_mark_stops_and_never_skips() {
    let rig = Rig::new(1).await;
    rig.write(0..6).await;
    let result =
        fail_on_three(&rig, to_the_end().on_reject(OnReject::Skip), || "x".parse::<u8>().unwrap_err().into())
            .await;
    let error = failed(result, Kind::Stopped, "offset 3: invalid digit");
    assert!(error.cause().is::<std::num::ParseIntError>());
    rig.assert_copied(0..3).await;
}

#[tokio::test]
async fn a_passing_failure_is_retried_and_never_dead_lettered() {
    for guarantee in [Guarantee::ExactlyOnce, Guarantee::AtLeastOnce, Guarantee::AtMostOnce] {
        let (rig, failures) = (Rig::new(2).await, &Cell::new(0));
        let dead = rig.bed.topic(1).await;
        rig.write(0..10).await;
        let config = to_the_end().guarantee(guarantee).on_reject(OnReject::DeadLetter(dead.clone()));
        let running = rig.run(config, async |record, effects| {
            forward(&rig.output, &record, effects);
            if number(&record) == 4 && failures.replace(failures.get() + 1) < 5 {
                return Err(ProcessError::retry("the database is down"));
            }
            Ok(())
        });
        let progress = running.await.unwrap();
        assert_eq!((progress.retries, progress.last_setback.as_deref()), (5, Some("the database is down")));
        rig.assert_copied(0..10).await;
        assert!(rig.bed.committed(&dead).await.is_empty());
    }
}

#[tokio::test]
async fn a_panic_commits_nothing_and_leaves_no_transaction_open() {
    on_each(1, async |rig| {
        rig.write(0..6).await;
        let result =
            fail_on_three(&rig, to_the_end().checkpoint_interval(60 * SECOND), || panic!("a bug")).await;
        failed(result, Kind::Panicked, "offset 3: a bug");
        assert_eq!((rig.copied().await, rig.offset(0).await), (vec![], None));
    })
    .await;
}

#[tokio::test]
async fn input_that_retention_removed_is_an_error_whatever_the_consumer_is_told() {
    let rig = Rig::new(1).await;
    rig.write(0..3).await;
    rig.copy(to_the_end()).await.unwrap();
    rig.write(3..9).await;
    rig.bed.direct.delete_records(&rig.partition(0), 9).await.unwrap();
    let lenient =
        group_config().consumer(kafka_txn::ConsumerConfig::new().out_of_range(OutOfRange::Beginning));
    let error = failed(rig.copy(to_the_end().group(lenient)).await, Kind::Kafka, &rig.input);
    assert_eq!(
        (error.cause().downcast_ref().map(Error::kind), rig.offset(0).await),
        (Some(ErrorKind::OffsetOutOfRange), Some(3))
    );
}

#[tokio::test]
async fn output_that_can_never_be_written_stops_the_pipeline_and_names_its_input() {
    for guarantee in [Guarantee::ExactlyOnce, Guarantee::AtLeastOnce] {
        let rig = Rig::new(1).await;
        rig.write(0..6).await;
        let config = to_the_end().guarantee(guarantee).producer(ProducerConfig::new().max_record_bytes(250));
        let running = rig.run(config, async |record, effects| {
            effects.send(&rig.output, Record::new(&vec![b'0'; 100 * number(&record) as usize]));
            Ok(())
        });
        failed(running.await, Kind::Kafka, "offset 3: the record has 300 bytes");
        assert!(rig.offset(0).await <= Some(3));
    }
}

#[tokio::test]
async fn one_record_cannot_fill_the_memory_with_output() {
    let rig = Rig::new(1).await;
    rig.write(0..1).await;
    let running = rig.run(to_the_end().max_output_bytes(10_000), async |record, effects| {
        (0..100_000).for_each(|_| effects.send(&rig.output, record.to_record()));
        Ok(())
    });
    failed(running.await, Kind::Stopped, "exceeds the limit of 10000 bytes");
    rig.assert_copied(0..0).await;
}

#[tokio::test]
async fn the_limit_on_output_counts_the_last_output_and_no_dead_letter() {
    let rig = Rig::new(1).await;
    rig.write(0..1).await;
    let limited = || to_the_end().max_output_bytes(1);
    failed(rig.copy(limited()).await, Kind::Stopped, "exceeds the limit of 1 bytes");
    let config = limited().on_reject(OnReject::DeadLetter(rig.output.clone()));
    rig.run(config, async |_, _| Err(ProcessError::reject("bad"))).await.unwrap();
    rig.assert_copied(0..1).await;
}

#[tokio::test]
async fn outputs_behind_a_refused_one_count_as_abandoned() {
    let rig = Rig::new(1).await;
    rig.write(0..1).await;
    let pipeline = rig.pipeline(to_the_end().guarantee(Guarantee::AtMostOnce)).await;
    let handle = pipeline.handle();
    let running = pipeline.run(async |record, effects| {
        for topic in [&rig.output, "no topic", &rig.output, &rig.output] {
            effects.send(topic, record.to_record());
        }
        Ok(())
    });
    failed(running.await, Kind::Config, "invalid topic name");
    assert_eq!((handle.progress().abandoned, rig.copied().await), (3, vec![0]));
}

#[tokio::test]
async fn a_refusal_that_keeps_coming_ends_the_run() {
    let rig = Rig::new(1).await;
    rig.write(0..3).await;
    rig.bed.faults.on(Api::TxnOffsetCommit).inject(refusal(ErrorCode::GROUP_AUTHORIZATION_FAILED));
    failed(rig.copy(to_the_end()).await, Kind::Kafka, "GROUP_AUTHORIZATION_FAILED");
    rig.assert_copied(0..0).await;
}

#[tokio::test]
async fn a_missing_input_topic_is_an_error_that_fences_nobody() {
    let (rig, missing) = (Rig::new(1).await, unique("missing"));
    let fencing = rig.bed.faults.on(Api::InitProducerId).inject(Fault::drop_request());
    let client = rig.bed.builder().unknown_topic_timeout(SECOND / 5).connect().await.unwrap();
    let running = client.pipeline(&rig.group, &missing, config().name("a")).unwrap().run(async |_, _| Ok(()));
    failed(soon(running).await, Kind::Kafka, &format!("topic `{missing}` does not exist"));
    assert_eq!(fencing.hits(), 0);
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_at_the_start() {
    let client = Rig::new(1).await.bed.direct.clone();
    let refused = |config: PipelineConfig, saying| {
        drop(failed(client.pipeline("g", "t", config), Kind::Config, saying))
    };
    refused(
        PipelineConfig::new().checkpoint_interval(6 * SECOND),
        "checkpoint interval (6s) must not exceed half the transaction timeout (5s)",
    );
    refused(PipelineConfig::new().concurrency(0), "the concurrency is 0");
    refused(PipelineConfig::new().name(""), "instance id");
    refused(PipelineConfig::new().on_reject(OnReject::DeadLetter("a b".into())), "invalid topic name");
    failed(
        client.pipeline("g", Topics::matching("t.*").unwrap(), to_the_end()),
        Kind::Config,
        "a pattern has no end",
    );
    // A default makes room for what is set.
    PipelineConfig::new()
        .producer(ProducerConfig::new().transaction_timeout(SECOND / 10))
        .validate("g")
        .unwrap();
}

#[tokio::test]
async fn a_stop_in_the_middle_of_a_revocation_commits_output_and_offsets_together() {
    let (rig, reached, revoked) = (Rig::new(1).await, &Notify::new(), &Notify::new());
    rig.write(0..10).await;
    let first = rig.run(config().checkpoint_interval(60 * SECOND), async |record, effects| {
        if number(&record) == 5 {
            reached.notify_one();
            revoked.notified().await;
            return Err(ProcessError::stop("enough"));
        }
        forward(&rig.output, &record, effects);
        Ok(())
    });
    let revoking = async {
        reached.notified().await;
        let joins = rig.bed.faults.on(Api::JoinGroup).watch();
        let second = rig.spawn(to_the_end(), None).await;
        joins.hit_times(2).await;
        rig.bed.faults.on(Api::Heartbeat).watch().settled_times(6).await;
        revoked.notify_one();
        second.ended().await.unwrap();
    };
    failed(tokio::join!(first, revoking).0, Kind::Stopped, "enough");
    rig.assert_copied(0..10).await;
}

#[tokio::test]
async fn offsets_are_not_committed_for_a_new_topic_of_the_same_name() {
    let rig = Rig::new(1).await;
    rig.write(0..10).await;
    let offsets = rig.bed.faults.on(Api::TxnOffsetCommit).inject(Fault::hold_request());
    let instance = rig.spawn(config().checkpoint_interval(SECOND), None).await;
    offsets.hit().await;
    rig.bed.direct.delete_topic(&rig.input).await.unwrap();
    eventually(async || rig.bed.direct.create_topic(NewTopic::new(&rig.input).partitions(1)).await.ok())
        .await;
    offsets.remove();
    failed(instance.ended().await, Kind::Kafka, "created again");
    assert_eq!((rig.offset(0).await, rig.copied().await), (None, vec![]));
}

#[tokio::test]
async fn an_offset_past_the_end_of_the_log_does_not_pass_for_a_finished_run() {
    let rig = Rig::new(1).await;
    rig.write(0..10).await;
    rig.bed
        .direct
        .commit_offsets(GroupOffsets::without_member(&rig.group).with(rig.partition(0), Position::new(50)))
        .await
        .unwrap();
    failed(rig.copy(to_the_end()).await, Kind::Kafka, "has offset 50");
}
