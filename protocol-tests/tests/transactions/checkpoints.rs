//! The sink for engines with their own checkpoints. Its transactions outlast any test, so readers get to the
//! end only if recovery has aborted what was left open.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_txn::testing::faults::FaultyConnector;
use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    CheckpointConfig, CheckpointError, CheckpointSink, Client, ErrorKind, Isolation, Record, SinkSnapshot,
    TcpConnector,
};
use protocol_tests::bed::{Bed, eventually};

use crate::rig::{Rig, on_each_version};

fn config(rig: &Rig, incarnation: u64) -> CheckpointConfig {
    CheckpointConfig::new(&rig.id, incarnation)
}

async fn recover(
    rig: &Rig,
    incarnation: u64,
    from: &[SinkSnapshot],
) -> Result<CheckpointSink, CheckpointError> {
    let stored: Vec<_> = from.iter().map(|snapshot| snapshot.to_string().parse().unwrap()).collect();
    Ok(CheckpointSink::recover(&rig.direct, &config(rig, incarnation), &stored).await?.remove(0))
}

/// The sinks of a process that can be killed or paused.
async fn start(rig: &Rig, config: CheckpointConfig) -> (Vec<CheckpointSink>, FaultyConnector) {
    let process = rig.faults.connector(TcpConnector::default());
    let client = Client::builder([&rig.bootstrap]).connector(process.clone()).connect().await.unwrap();
    (CheckpointSink::recover(&client, &config, &[]).await.unwrap(), process)
}

async fn send(rig: &Rig, sink: &mut CheckpointSink, value: &str) {
    sink.send(&rig.topic, Record::new(value).partition(0)).await.unwrap();
}

async fn checkpoint(rig: &Rig, sink: &mut CheckpointSink, number: u64, value: &str) -> SinkSnapshot {
    send(rig, sink, value).await;
    sink.prepare(number).await.unwrap()
}

async fn written(rig: &Rig, count: usize) {
    eventually(async || {
        (rig.read(&rig.topic, Isolation::ReadUncommitted).await.len() == count).then_some(())
    })
    .await;
}

fn ids(snapshot: &SinkSnapshot) -> impl Iterator<Item = String> {
    snapshot.tokens().iter().map(|token| token.transactional_id().to_owned())
}

#[tokio::test]
async fn it_writes_while_checkpoints_are_pending_and_commits_on_notice() {
    on_each_version(async |rig| {
        let mut sink = recover(&rig, 0, &[]).await.unwrap();
        for (number, value) in [(1, "a"), (2, "b"), (5, "c")] {
            drop(checkpoint(&rig, &mut sink, number, value).await);
        }
        send(&rig, &mut sink, "unprepared").await;
        written(&rig, 4).await;
        assert_eq!(rig.read(&rig.topic, Isolation::ReadCommitted).await.len(), 0);

        sink.commit(2).await.unwrap();
        sink.commit(1).await.unwrap();
        eventually(async || (rig.read(&rig.topic, Isolation::ReadCommitted).await.len() == 2).then_some(()))
            .await;
        sink.commit(5).await.unwrap();
        sink.close().await.unwrap();
        assert_eq!(rig.committed(&rig.topic).await, ["a", "b", "c"]);
    })
    .await;
}

#[tokio::test]
async fn recovery_commits_what_the_checkpoint_names_and_aborts_the_rest() {
    on_each_version(async |rig| {
        let (mut sinks, process) = start(&rig, config(&rig, 0)).await;
        let sink = &mut sinks[0];
        drop(checkpoint(&rig, sink, 1, "committed").await);
        sink.commit(1).await.unwrap();
        drop(checkpoint(&rig, sink, 2, "never saved, but covered").await);
        let saved = [checkpoint(&rig, sink, 3, "saved").await];
        drop(checkpoint(&rig, sink, 4, "prepared").await);
        send(&rig, sink, "open").await;
        written(&rig, 5).await;
        process.crash();

        // The first of these crashes before it has a checkpoint of its own.
        let mut second = recover(&rig, 1, &saved).await.unwrap();
        drop(checkpoint(&rig, &mut second, 4, "prepared again").await);
        recover(&rig, 2, &saved).await.unwrap();
        assert_eq!(rig.committed(&rig.topic).await, ["committed", "never saved, but covered", "saved"]);
    })
    .await;
}

#[tokio::test]
async fn recovery_finds_the_workers_of_a_wider_incarnation_without_a_checkpoint() {
    on_each_version(async |rig| {
        let (mut sinks, process) = start(&rig, config(&rig, 0).workers(3)).await;
        for sink in &mut sinks {
            send(&rig, sink, "open").await;
        }
        written(&rig, 3).await;
        process.crash();
        recover(&rig, 4, &[]).await.unwrap();
        assert_eq!(rig.committed(&rig.topic).await, [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_paused_sink_that_resumes_cannot_hurt_its_successor() {
    on_each_version(async |rig| {
        let (mut sinks, process) = start(&rig, config(&rig, 0).workers(3)).await;
        let mut saved = vec![checkpoint(&rig, &mut sinks[0], 1, "saved").await];
        for sink in &mut sinks[1..] {
            saved.push(sink.prepare(1).await.unwrap());
        }
        send(&rig, &mut sinks[1], "open").await;
        written(&rig, 2).await;
        process.freeze();

        let mut successor = recover(&rig, 1, &saved).await.unwrap();
        drop(checkpoint(&rig, &mut successor, 2, "new").await);
        process.thaw();
        sinks[0].commit(1).await.unwrap();
        assert_eq!(sinks[1].prepare(2).await.unwrap_err().kind(), ErrorKind::Fenced);
        // No recovery would find a transaction under an id that these took now.
        for worker in [0, 2] {
            let refused = sinks[worker].send(&rig.topic, Record::new("undead")).await.unwrap_err();
            assert_eq!(refused.kind(), ErrorKind::Fenced);
            assert_eq!(sinks[worker].prepare(2).await.unwrap_err().kind(), ErrorKind::Fenced);
        }
        assert_eq!(recover(&rig, 0, &[]).await.unwrap_err().cause().kind(), ErrorKind::Fenced);

        successor.commit(2).await.unwrap();
        assert_eq!(rig.committed(&rig.topic).await, ["saved", "new"]);
    })
    .await;
}

#[tokio::test]
async fn a_checkpoint_whose_transaction_timed_out_is_lost_every_time() {
    on_each_version(async |rig| {
        let mut incarnation = 0;
        // A slow machine can miss a short timeout even here.
        let (mut sink, saved) = eventually(async || {
            incarnation += 1;
            let brief =
                config(&rig, incarnation).producer(|it| it.transaction_timeout(Duration::from_secs(1)));
            let mut sink = start(&rig, brief).await.0.remove(0);
            send(&rig, &mut sink, "timed out").await;
            let saved = sink.prepare(1).await.ok()?;
            Some((sink, [saved]))
        })
        .await;
        assert_eq!(rig.committed(&rig.topic).await, [""; 0]);
        for _ in 0..2 {
            assert!(matches!(sink.commit(1).await, Err(CheckpointError::Lost(_))));
        }
        assert_eq!((sink.prepare(2).await.unwrap_err().kind(), sink.pending()), (ErrorKind::Closed, 1));
        for later in 1..=2 {
            assert!(matches!(
                recover(&rig, incarnation + later, &saved).await,
                Err(CheckpointError::Lost(_))
            ));
        }
    })
    .await;
}

#[tokio::test]
async fn an_old_checkpoint_cannot_tell_and_ends_nothing_newer() {
    on_each_version(async |rig| {
        let (mut sinks, process) = start(&rig, config(&rig, 0)).await;
        let mut saved = Vec::new();
        for number in 1..=2 {
            saved.push(checkpoint(&rig, &mut sinks[0], number, "committed").await);
            sinks[0].commit(number).await.unwrap();
        }
        let newest = [checkpoint(&rig, &mut sinks[0], 3, "checkpoint 3").await];
        assert!(ids(&saved[0]).eq(ids(&newest[0])));
        process.crash();

        assert!(matches!(recover(&rig, 1, &saved[..1]).await, Err(CheckpointError::Unknown(_))));
        let state =
            rig.direct.describe_transaction(&ids(&newest[0]).next().unwrap()).await.unwrap().unwrap().state();
        assert_eq!(state, kafka_txn::TransactionState::Ongoing);
        recover(&rig, 2, &newest).await.unwrap();
        assert_eq!(rig.committed(&rig.topic).await, ["committed", "committed", "checkpoint 3"]);
    })
    .await;
}

#[tokio::test]
async fn going_back_behind_committed_output_is_refused_until_it_is_allowed() {
    on_each_version(async |rig| {
        let mut sink = recover(&rig, 0, &[]).await.unwrap();
        let old = [sink.prepare(1).await.unwrap()];
        drop(checkpoint(&rig, &mut sink, 2, "committed").await);
        sink.commit(2).await.unwrap();

        // A supervisor's restarts must not wear the refusal down.
        for (incarnation, from) in (1..).zip([&old[..], &old, &[], &[]]) {
            let error = recover(&rig, incarnation, from).await.unwrap_err();
            assert!(
                matches!(&error, CheckpointError::Failed(it) if it.kind() == ErrorKind::StaleCheckpoint),
                "{error}"
            );
        }
        CheckpointSink::recover(&rig.direct, &config(&rig, 5).allow_replay(true), &old).await.unwrap();
        recover(&rig, 6, &old).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn numbers_go_on_from_the_restored_checkpoint() {
    let rig = Rig::on(Bed::start().await).await;
    let mut first = recover(&rig, 0, &[]).await.unwrap();
    let saved = [checkpoint(&rig, &mut first, 7, "restored").await];
    let mut sink = recover(&rig, 1, &saved).await.unwrap();
    sink.commit(7).await.unwrap();
    assert_eq!(sink.prepare(7).await.unwrap_err().kind(), ErrorKind::InvalidState);
    drop(checkpoint(&rig, &mut sink, 8, "next").await);
    sink.commit(7).await.unwrap();
    assert_eq!(sink.pending(), 1);
}

#[tokio::test]
async fn the_pool_of_ids_is_bounded() {
    on_each_version(async |rig| {
        let mut sink = start(&rig, config(&rig, 0).max_pending(2)).await.0.remove(0);
        let mut used = BTreeSet::new();
        drop(checkpoint(&rig, &mut sink, 0, "kept").await);
        for number in (1..13).step_by(2) {
            drop(checkpoint(&rig, &mut sink, number, "kept").await);
            send(&rig, &mut sink, "kept").await;
            assert_eq!(sink.prepare(number + 1).await.unwrap_err().kind(), ErrorKind::TooManyPending);
            assert_eq!(sink.pending(), 2);
            sink.commit(number).await.unwrap();
            used.extend(ids(&sink.prepare(number + 1).await.unwrap()));
        }
        sink.commit(12).await.unwrap();
        let inits = rig.exchanges(Api::InitProducerId);
        used.extend(inits.iter().filter_map(|it| it.request().transactional_id().map(String::from)));
        assert_eq!(used.len(), 5, "{used:?}");
        assert_eq!(rig.committed(&rig.topic).await, ["kept"; 13]);
    })
    .await;
}

#[tokio::test]
async fn a_late_request_for_an_epoch_aborts_no_checkpoint() {
    on_each_version(async |rig| {
        let mut sink = start(&rig, config(&rig, 0)).await.0.remove(0);
        let copy = Fault::duplicate().and(Fault::drop_reply_and_cut());
        let late = rig.faults.on(Api::InitProducerId).once().inject(copy);
        drop(checkpoint(&rig, &mut sink, 1, "kept").await);

        let id = late.hit().await.transactional_id().unwrap().to_owned();
        let epoch = async || rig.direct.describe_transaction(&id).await.unwrap().unwrap().identity().epoch;
        let before = epoch().await;
        late.release();
        eventually(async || (epoch().await > before).then_some(())).await;
        sink.commit(1).await.unwrap();
        assert_eq!(rig.committed(&rig.topic).await, ["kept"]);
    })
    .await;
}

#[tokio::test]
async fn a_failed_record_keeps_its_checkpoint_from_being_taken() {
    on_each_version(async |rig| {
        let mut sink = start(&rig, config(&rig, 0)).await.0.remove(0);
        let saved = [checkpoint(&rig, &mut sink, 1, "kept").await];
        rig.faults.on(Api::Produce).once().inject(Fault::error(87));
        send(&rig, &mut sink, "refused").await;
        assert_eq!(sink.prepare(2).await.unwrap_err().kind(), ErrorKind::InvalidRecord);
        assert_eq!(sink.prepare(3).await.unwrap_err().kind(), ErrorKind::Closed);
        recover(&rig, 1, &saved).await.unwrap();
        assert_eq!(rig.committed(&rig.topic).await, ["kept"]);
    })
    .await;
}

#[tokio::test]
async fn a_call_that_is_dropped_midway_keeps_later_checkpoints_from_being_taken() {
    let rig = Rig::on(Bed::start().await).await;
    for (incarnation, api) in (0..).zip([Api::InitProducerId, Api::Produce, Api::EndTxn]) {
        let mut sink = start(&rig, config(&rig, incarnation)).await.0.remove(0);
        let held = rig.faults.on(api).once().inject(Fault::hold_reply());
        let work = async {
            drop(checkpoint(&rig, &mut sink, 1, "value").await);
            sink.commit(1).await
        };
        tokio::select! {
            _ = held.hit() => held.release(),
            result = work => panic!("{result:?}"),
        }
        assert_eq!(sink.prepare(2).await.unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(matches!(sink.commit(1).await, Err(CheckpointError::Unknown(_))), api == Api::EndTxn);
    }
}

#[tokio::test]
async fn misuse_is_refused_and_changes_nothing() {
    let rig = Rig::on(Bed::start().await).await;
    let mut sinks = start(&rig, config(&rig, 3).workers(2)).await.0;
    let saved =
        [checkpoint(&rig, &mut sinks[0], 1, "a").await, checkpoint(&rig, &mut sinks[1], 1, "b").await];
    let mixed = [saved[0].clone(), sinks[1].prepare(2).await.unwrap()];
    for (config, snapshots, cause) in [
        (config(&rig, 4), &saved[..1], "lacks the snapshot of worker 1"),
        (config(&rig, 4), &mixed[..], "not all from the same checkpoint"),
        (config(&rig, 3), &saved[..], "cannot follow"),
        (config(&rig, 2), &saved[..], "cannot follow"),
        (config(&rig, 3), &[][..], "has run before"),
        (CheckpointConfig::new("other", 4), &saved[..], "belongs to"),
        (config(&rig, 4).workers(0), &saved[..], "number of workers"),
        (config(&rig, 4).max_pending(0), &saved[..], "number of pending checkpoints"),
    ] {
        let error = CheckpointSink::recover(&rig.direct, &config, snapshots).await.unwrap_err();
        assert!(matches!(&error, CheckpointError::Failed(it) if it.to_string().contains(cause)), "{error}");
    }
    CheckpointSink::after_recovery(&rig.direct, &config(&rig, 3), 1, None).unwrap_err();
    assert_eq!(sinks[0].prepare(1).await.unwrap_err().kind(), ErrorKind::InvalidState);
    assert_eq!(sinks[0].commit(2).await.unwrap_err().cause().kind(), ErrorKind::InvalidState);
    assert_eq!(rig.read(&rig.topic, Isolation::ReadCommitted).await.len(), 0);
    for sink in &mut sinks {
        sink.commit(1).await.unwrap();
    }
    assert_eq!(rig.committed(&rig.topic).await, ["a", "b"]);
}
