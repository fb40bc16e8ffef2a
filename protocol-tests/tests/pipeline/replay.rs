//! Processors that would not give the same result twice.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::time::UNIX_EPOCH;

use kafka_txn::testing::Api;
use kafka_txn::{
    ConsumedRecord, Effects, ErrorCode, OnReject, PipelineErrorKind as Kind, ProcessError, Record, Start,
};
use protocol_tests::bed::{eventually, soon};

use crate::rig::{Rig, config, failed, forward, group_config, number, refusal, to_the_end};

#[tokio::test]
async fn the_wall_clock_an_unseeded_generator_and_hash_order_are_each_caught_before_the_commit() {
    let sources: [fn() -> String; 3] = [
        || UNIX_EPOCH.elapsed().unwrap().as_millis().to_string(),
        || RandomState::new().hash_one(()).to_string(),
        || (0..30).map(|key| (key, ())).collect::<HashMap<_, _>>().keys().map(u8::to_string).collect(),
    ];
    for source in sources {
        for (into_state, saying) in
            [(false, "output 0 was key null and value"), (true, "the state's key \"k\" was set to")]
        {
            let rig = Rig::new(1).await;
            rig.write(0..5).await;
            let running = rig.run(to_the_end().state(1 << 20).replay_check(1), async |record, effects| {
                match number(&record) {
                    3 if into_state => effects.state().put("k", source()),
                    3 => effects.send(&rig.output, Record::new(&source())),
                    _ => forward(&rig.output, &record, effects),
                }
                Ok(())
            });
            assert_eq!(failed(running.await, Kind::Diverged, saying).input(), Some((&rig.partition(0), 3)));
            assert!(rig.offset(0).await <= Some(3) && rig.copied().await.iter().all(|&number| number < 3));
        }
    }
}

#[tokio::test]
async fn a_count_that_is_kept_outside_the_state_is_caught() {
    let (rig, mut seen) = (&Rig::new(1).await, 0);
    rig.write(0..10).await;
    let running = rig.run(to_the_end().replay_check(1).checkpoint_records(4), async move |_, effects| {
        seen += 1;
        effects.send(&rig.output, Record::new(&seen.to_string()));
        Ok(())
    });
    failed(running.await, Kind::Diverged, "output 0 was key null and value \"1\"");
}

/// Uses all that a processor is given. The order of its writes to the state does not show in the result.
fn deterministic(
    output: &str,
    record: &ConsumedRecord<'_>,
    effects: &mut Effects,
) -> Result<(), ProcessError> {
    let (luck, time) = (effects.random().below(5), effects.event_time().unwrap());
    for (key, ()) in (0..luck).map(|key| (key, ())).collect::<HashMap<_, _>>() {
        effects.state().put(key.to_be_bytes(), record.value().unwrap());
    }
    effects.state().delete(luck.to_be_bytes());
    let contents = format!("{:?} {time}", effects.state().iter().collect::<BTreeMap<_, _>>());
    effects.send(output, Record::new(&contents).key(&luck.to_string()));
    if luck == 0 { Err(ProcessError::reject("unlucky")) } else { Ok(()) }
}

#[tokio::test]
async fn a_deterministic_processor_is_never_caught_by_the_check_or_by_the_audit() {
    let (rig, calls) = (Rig::new(2).await, &Cell::new(0));
    let config = to_the_end()
        .state(1 << 20)
        .on_reject(OnReject::DeadLetter(rig.bed.topic(1).await))
        .checkpoint_records(60);
    rig.write(0..500).await;
    rig.bed.faults.on(Api::EndTxn).commits().skip(2).once().inject(refusal(ErrorCode::TRANSACTION_ABORTABLE));
    let process = async |record: ConsumedRecord<'_>, effects: &mut Effects| {
        let result = deterministic(&rig.output, &record, effects);
        if calls.replace(calls.get() + 1) % 301 == 300 { Err(ProcessError::retry("later")) } else { result }
    };
    let progress = rig.run(config.clone().replay_check(1), process).await.unwrap();
    assert!(progress.committed == 500 && progress.rejected > 50 && calls.get() >= 1000, "{progress:?}");
    let report = soon(rig.pipeline(config.clone()).await.audit().sole_writer_of(&rig.output).run(process))
        .await
        .unwrap();
    assert_eq!((report.inputs, report.outputs, report.states), (500, 500, 2));
    let part = soon(rig.pipeline(config).await.audit().range(rig.partition(1), 100..120).run(process))
        .await
        .unwrap();
    assert_eq!((part.inputs, part.states), (20, 0));
}

#[tokio::test]
async fn an_audit_leaves_out_the_input_from_before_the_pipeline_began() {
    for (start, has_state) in
        [(Start::Offset(4), false), (Start::Offset(4), true), (Start::End, false), (Start::End, true)]
    {
        let rig = Rig::new(1).await;
        let config = config().group(group_config().start(start));
        let config = if has_state { config.state(1 << 20) } else { config };
        let process = async |record: ConsumedRecord<'_>, effects: &mut Effects| {
            forward(&rig.output, &record, effects);
            if has_state {
                effects.state().put(record.value().unwrap(), "");
            }
            Ok(())
        };
        rig.write(0..4).await;
        let pipeline = rig.pipeline(config.clone()).await;
        let handle = pipeline.handle();
        let feeding = async {
            eventually(async || rig.offset(0).await).await;
            rig.write(4..10).await;
            rig.caught_up().await;
            handle.shutdown();
        };
        soon(async { tokio::join!(Box::pin(pipeline.run(process)), feeding).0.unwrap() }).await;

        let audit = async || rig.pipeline(config.clone()).await.audit().sole_writer_of(&rig.output);
        let mut whole = audit().await;
        if start == Start::End {
            failed(soon(whole.run(process)).await, Kind::Config, "needs its ranges");
            whole = audit().await.range(rig.partition(0), 4..10);
        }
        let report = soon(whole.run(process)).await.unwrap();
        assert_eq!((report.inputs, report.states), (6, has_state.into()));
    }
}

#[tokio::test]
async fn a_sample_replays_some_batches_only() {
    let (rig, calls) = (Rig::new(1).await, &Cell::new(0));
    rig.write(0..100).await;
    let count = async |_: ConsumedRecord<'_>, _: &mut Effects| {
        calls.set(calls.get() + 1);
        Ok(())
    };
    rig.run(to_the_end().replay_check(5).checkpoint_records(10), count).await.unwrap();
    assert!((101..150).contains(&calls.get()), "{calls:?}");
}

#[tokio::test]
async fn an_audit_catches_a_coarse_clock_in_the_output_in_the_state_or_in_what_is_left_out() {
    let cases = [
        "offset 2: the replay gives key \"k\" and value \"Tuesday\"",
        "offset 2: the state's key \"k\" is committed as \"Monday\", and the replay gives \"Tuesday\"",
        "no input gives the committed record",
    ];
    for (case, saying) in cases.into_iter().enumerate() {
        let (rig, today) = (Rig::new(1).await, &Cell::new("Monday"));
        let config = to_the_end().state(1 << 20).replay_check(1);
        rig.write(0..5).await;
        let process = async |record: ConsumedRecord<'_>, effects: &mut Effects| {
            match (number(&record), case) {
                (2, 0) => effects.send(&rig.output, Record::new(today.get()).key("k")),
                (2, 1) => effects.state().put("k", today.get()),
                (2, _) if today.get() != "Monday" => {}
                _ => forward(&rig.output, &record, effects),
            }
            Ok(())
        };
        rig.run(config.clone(), process).await.unwrap();
        let audit = async || {
            soon(rig.pipeline(config.clone()).await.audit().sole_writer_of(&rig.output).run(process)).await
        };
        audit().await.unwrap();
        today.set("Tuesday");
        let error = failed(audit().await, Kind::Diverged, saying);
        assert!(
            case != 0 || error.to_string().contains("what was committed is key \"k\" and value \"Monday\""),
            "{error}"
        );
    }
}
