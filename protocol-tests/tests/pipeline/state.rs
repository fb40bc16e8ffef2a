//! State that commits with the output.

use std::path::Path;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    ConsumedRecord, Effects, ErrorCode, Isolation, NewTopic, OnReject, PipelineConfig, PipelineError,
    PipelineErrorKind as Kind, ProcessError, ProducerConfig, Progress, Record, Topics,
};
use protocol_tests::bed::{Bed, eventually, soon};

use crate::rig::{Rig, SECOND, config, failed, number, on_each, refusal, to_the_end};

const BUDGET: usize = 1 << 20;

/// Writes the sum of its partition's numbers so far, and keeps the latest three numbers as keys.
fn add(output: &str, record: &ConsumedRecord<'_>, effects: &mut Effects) {
    let state = effects.state();
    let sum = state.get("sum").map_or(0, |it| u32::from_be_bytes(it.try_into().unwrap())) + number(record);
    state.put("sum", sum.to_be_bytes());
    state.put(record.offset().to_be_bytes(), "");
    state.delete((record.offset() - 3).to_be_bytes());
    assert_eq!(state.len() as i64, (record.offset() + 1).min(3) + 1);
    effects.send(output, Record::new(&sum.to_string()).partition(record.partition().partition()));
}

async fn sum_up(rig: &Rig, config: PipelineConfig) -> Result<Progress, PipelineError> {
    rig.run(config.state(BUDGET), async |record, effects| {
        add(&rig.output, &record, effects);
        Ok(())
    })
    .await
}

async fn assert_sums(rig: &Rig, count: u32) {
    let step = rig.partitions as usize;
    let sums = (0..step as u32)
        .flat_map(|first| (first..count).step_by(step).map(move |last| (first..=last).step_by(step).sum()));
    assert_eq!(rig.copied().await, sums.collect::<Vec<u32>>());
}

fn changelog(rig: &Rig) -> String {
    format!("{}-{}-changelog", rig.group, rig.input)
}

async fn add_to_changelog(rig: &Rig, record: Record<'_>) {
    let producer = rig.bed.direct.producer(ProducerConfig::new()).await.unwrap();
    producer.send(&changelog(rig), record.partition(0)).await.unwrap().await.unwrap();
}

#[tokio::test]
async fn state_is_rolled_back_by_an_abort_and_restored_by_the_next_run() {
    on_each(2, async |rig| {
        rig.write(0..20).await;
        let aborts = rig
            .bed
            .faults
            .on(Api::EndTxn)
            .commits()
            .skip(1)
            .times(2)
            .inject(refusal(ErrorCode::TRANSACTION_ABORTABLE));
        assert!(sum_up(&rig, to_the_end().checkpoint_records(5)).await.unwrap().state_bytes > 0);
        rig.write(20..40).await;
        sum_up(&rig, to_the_end()).await.unwrap();
        assert_eq!(aborts.hits(), 2);
        assert_sums(&rig, 40).await;
    })
    .await;
}

#[tokio::test]
async fn a_checkpoint_writes_only_what_changed() {
    let rig = Rig::new(1).await;
    let run = async |numbers| {
        rig.write(numbers).await;
        let running = rig.run(
            to_the_end().state(BUDGET).checkpoint_interval(2 * SECOND).checkpoint_records(1000),
            async |record, effects| {
                effects.state().put(record.value().unwrap(), "seen");
                effects.state().put("unchanged", "");
                Ok(())
            },
        );
        running.await.unwrap();
        rig.bed.settled(&changelog(&rig)).await;
        rig.bed.read(&changelog(&rig), Isolation::ReadCommitted).await.len()
    };
    let before = run(0..1000).await;
    assert_eq!(run(1000..1002).await - before, 3, "two keys and the checkpoint");
}

#[tokio::test]
async fn a_rejected_record_changes_no_state() {
    let rig = Rig::new(1).await;
    rig.write(0..4).await;
    let running = rig.run(to_the_end().state(BUDGET).on_reject(OnReject::Skip), async |record, effects| {
        effects.state().put(record.value().unwrap(), "");
        let keys = effects.state().len().to_string();
        effects.send(&rig.output, Record::new(&keys));
        if number(&record) == 1 { Err(ProcessError::reject("no")) } else { Ok(()) }
    });
    running.await.unwrap();
    assert_eq!(rig.copied().await, [1, 2, 3]);
}

/// The successor must wait for the changelog's high watermark. `hold` keeps its last stable offset back.
async fn the_new_owner_waits_for(rig: &Rig, hold: impl AsyncFnOnce(), release: impl AsyncFnOnce()) {
    rig.write(0..5).await;
    sum_up(rig, to_the_end()).await.unwrap();
    // The first owner stays, so that it has no need to restore.
    let first = rig.pipeline(config().state(BUDGET).name("a")).await;
    let (first_handle, second) = (first.handle(), rig.pipeline(config().state(BUDGET)).await);
    let second_handle = second.handle();
    let process = async |record: ConsumedRecord<'_>, effects: &mut Effects| {
        add(&rig.output, &record, effects);
        Ok(())
    };
    let moving = async {
        eventually(async || Some(first_handle.progress()).filter(|it| it.state_bytes > 0)).await;
        hold().await;
        rig.write(5..10).await;
        rig.caught_up().await;
        first_handle.shutdown();
    };
    soon(async { tokio::join!(Box::pin(first.run(process)), moving).0.unwrap() }).await;
    rig.write(10..15).await;
    let watching = async {
        eventually(async || {
            Some(second_handle.progress()).filter(|it| it.restoring.contains_key(&rig.partition(0)))
        })
        .await;
        rig.bed.faults.on(Api::Fetch).topic(&changelog(rig)).watch().hit_times(2).await;
        assert_eq!(second_handle.progress().processed, 0);
        release().await;
        rig.caught_up().await;
        assert!(second_handle.progress().restoring.is_empty());
        second_handle.shutdown();
    };
    soon(async { tokio::join!(Box::pin(second.run(process)), watching).0.unwrap() }).await;
    assert_sums(rig, 15).await;
}

#[tokio::test]
async fn a_new_owner_has_the_last_checkpoint_although_a_zombie_holds_the_changelog_back() {
    on_each(1, async |rig| {
        let mut zombie =
            rig.bed.direct.transactional_producer(&rig.input, ProducerConfig::new()).await.unwrap();
        let transaction = zombie.begin().await.unwrap();
        let (writer, topic) = (transaction.writer(), changelog(&rig));
        let hold = async || {
            writer.send(&topic, Record::new("never").key("committed")).await.unwrap().await.unwrap();
        };
        the_new_owner_waits_for(&rig, hold, async || transaction.abort().await.unwrap()).await;
    })
    .await;
}

#[tokio::test]
async fn a_new_owner_has_the_last_checkpoint_although_its_marker_is_late() {
    let rig = Rig::on(Bed::in_process(2).await, 1).await;
    let (cluster, topic) = (rig.bed.cluster().unwrap(), changelog(&rig));
    the_new_owner_waits_for(
        &rig,
        async || cluster.hold_markers(&topic, 0).unwrap(),
        async || cluster.release_markers(&topic, 0).unwrap(),
    )
    .await;
}

#[tokio::test]
async fn an_eager_rebalance_restores_only_the_partitions_that_move() {
    let rig = Rig::new(2).await;
    rig.write(0..10).await;
    let process = async |record: ConsumedRecord<'_>, effects: &mut Effects| {
        add(&rig.output, &record, effects);
        Ok(())
    };
    let client = rig.bed.builder().client_id("first").connect().await.unwrap();
    let first = client.pipeline(&rig.group, &rig.input, config().state(BUDGET)).unwrap();
    let handle = first.handle();
    let restores = rig.bed.faults.on(Api::Fetch).client_id("first").topic(&changelog(&rig)).watch();
    let joining = async {
        rig.caught_up().await;
        let second = rig.pipeline(config().state(BUDGET)).await;
        let second_handle = second.handle();
        let feeding = async {
            eventually(async || {
                (handle.progress().lag.len() == 1 && second_handle.progress().lag.len() == 1).then_some(())
            })
            .await;
            rig.write(10..20).await;
            rig.caught_up().await;
            assert_eq!(restores.hits(), 0);
            [&handle, &second_handle].iter().for_each(|it| it.shutdown());
        };
        tokio::join!(Box::pin(second.run(process)), feeding).0.unwrap();
    };
    soon(async { tokio::join!(Box::pin(first.run(process)), joining).0.unwrap() }).await;
    assert_sums(&rig, 20).await;
}

#[tokio::test]
async fn a_group_whose_offsets_are_gone_goes_on_from_the_changelog() {
    let rig = Rig::new(1).await;
    rig.write(0..5).await;
    sum_up(&rig, to_the_end()).await.unwrap();
    rig.bed.direct.delete_group(&rig.group).await.unwrap();
    rig.write(5..10).await;
    sum_up(&rig, to_the_end()).await.unwrap();
    assert_sums(&rig, 10).await;
}

#[tokio::test]
async fn state_over_its_budget_stops_the_pipeline_whether_it_grows_or_is_restored() {
    let rig = Rig::new(1).await;
    rig.write(0..20).await;
    let grow = async |record: ConsumedRecord<'_>, effects: &mut Effects| {
        effects.state().put(record.value().unwrap(), [0; 1000]);
        Ok(())
    };
    let error = failed(
        rig.run(to_the_end().state(10_000), grow).await,
        Kind::State,
        "exceeds its budget of 10000 bytes",
    );
    assert_eq!((error.input().map(|(_, offset)| offset), rig.offset(0).await), (Some(9), Some(9)));
    failed(rig.run(to_the_end().state(5000), grow).await, Kind::State, "restoring");
    failed(rig.run(to_the_end(), grow).await, Kind::Config, "the pipeline has none");
    assert_eq!(rig.run(to_the_end().state(BUDGET), grow).await.unwrap().committed, 11);
}

#[tokio::test]
async fn an_entry_that_no_changelog_record_can_hold_stops_the_pipeline_at_its_input() {
    let rig = Rig::new(1).await;
    rig.write(0..5).await;
    let config = to_the_end().state(BUDGET).producer(kafka_txn::ProducerConfig::new().max_record_bytes(1000));
    let grow = async |record: ConsumedRecord<'_>, effects: &mut Effects| {
        effects.state().put("k", vec![0; 989 + record.offset() as usize]);
        Ok(())
    };
    let error = failed(rig.run(config, grow).await, Kind::State, "993 bytes");
    assert_eq!((error.input().map(|(_, offset)| offset), rig.offset(0).await), (Some(3), Some(3)));
}

#[tokio::test]
async fn a_changelog_that_cannot_be_trusted_is_an_error_and_nothing_changes() {
    type Bytes = &'static [u8];
    let harms: [(Bytes, Option<Bytes>, &str); 5] = [
        (b"sum", Some(b"1"), "it is not a changelog record"),
        (b"KS\x02\x01sum", Some(b"1"), "format version 2, and this release reads up to 1"),
        (b"KS\x01\x01sum", Some(b"\0\0\0\x01\0\0\0\0"), "its checksum is wrong"),
        (b"KS\x01\x01sum", None, "holds 3 keys, but 4 were committed"),
        (b"KS\x01\x00", None, "a damaged checkpoint"),
    ];
    for (key, value, saying) in harms {
        let rig = Rig::new(1).await;
        rig.write(0..5).await;
        sum_up(&rig, to_the_end()).await.unwrap();
        add_to_changelog(&rig, value.map_or(Record::default(), Record::new).key(key)).await;
        rig.write(5..10).await;
        let writes = rig.bed.faults.on(Api::Produce).inject(Fault::drop_request());
        failed(sum_up(&rig, to_the_end()).await, Kind::State, saying);
        assert_eq!((writes.hits(), rig.offset(0).await), (0, Some(5)));
    }
}

#[tokio::test]
async fn a_changelog_of_the_wrong_shape_is_refused() {
    for (partitions, policy, saying) in [
        (3, "compact", "has 3 partitions"),
        (2, "delete", "cleanup.policy=delete"),
        (2, "compact,delete", "only `compact`"),
    ] {
        let rig = Rig::new(2).await;
        rig.bed
            .direct
            .create_topic(
                NewTopic::new(changelog(&rig)).partitions(partitions).config("cleanup.policy", policy),
            )
            .await
            .unwrap();
        failed(sum_up(&rig, config()).await, Kind::State, saying);
    }
}

#[tokio::test]
async fn a_pattern_that_matches_its_own_changelog_is_refused() {
    let rig = Rig::new(1).await;
    rig.write(0..5).await;
    sum_up(&rig, to_the_end()).await.unwrap();
    let topics = Topics::matching(&format!(".*{}.*", rig.input)).unwrap();
    let pipeline = rig.bed.direct.pipeline(&rig.group, topics, config().state(BUDGET)).unwrap();
    let running = pipeline.run(async |record, _| panic!("it read {}", record.partition()));
    failed(soon(running).await, Kind::Config, &changelog(&rig));
}

#[tokio::test]
async fn offsets_that_disagree_with_the_changelog_are_an_error() {
    let rig = Rig::new(1).await;
    rig.write(0..5).await;
    sum_up(&rig, to_the_end()).await.unwrap();
    let reset = kafka_txn::GroupOffsets::without_member(&rig.group)
        .with(rig.partition(0), kafka_txn::Position::new(2));
    rig.bed.direct.commit_offsets(reset).await.unwrap();
    failed(sum_up(&rig, to_the_end()).await, Kind::State, "stands at offset 5");
    assert_sums(&rig, 5).await;
}

#[tokio::test]
async fn an_input_topic_that_was_created_again_is_an_error() {
    let rig = Rig::new(1).await;
    rig.write(0..5).await;
    sum_up(&rig, to_the_end()).await.unwrap();
    rig.bed.direct.delete_topic(&rig.input).await.unwrap();
    eventually(async || rig.bed.direct.create_topic(NewTopic::new(&rig.input).partitions(1)).await.ok())
        .await;
    rig.write(0..9).await;
    failed(sum_up(&rig, to_the_end()).await, Kind::State, "was deleted and created again");
    assert_sums(&rig, 5).await;
}

#[tokio::test]
async fn the_changelog_of_format_1_is_still_read() {
    let sample = std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/stored/changelog-1.txt"),
    )
    .unwrap();
    let bytes = |hex: &str| {
        (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
            .collect::<Vec<_>>()
    };
    // The sample names its group and its topic, so the cluster is this test's own.
    let rig = Rig::on(Bed::in_process(2).await, 1).await;
    let rig = Rig { group: "sample".into(), input: "numbers".into(), ..rig };
    for topic in [rig.input.clone(), changelog(&rig)] {
        let policy = if topic == rig.input { "delete" } else { "compact" };
        rig.bed
            .direct
            .create_topic(NewTopic::new(topic).partitions(1).config("cleanup.policy", policy))
            .await
            .unwrap();
    }
    for line in sample.lines().filter(|line| !line.starts_with('#')) {
        let (key, value) = line.split_once(' ').unwrap();
        let (key, value) = (bytes(key), (value != "null").then(|| bytes(value)));
        add_to_changelog(&rig, value.as_ref().map_or(Record::default(), Record::new).key(&key)).await;
    }
    rig.write(0..6).await;
    sum_up(&rig, to_the_end()).await.unwrap();
    assert_eq!(rig.copied().await, [10, 15]);
}
