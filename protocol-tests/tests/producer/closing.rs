//! Who hears of a failure, and how a producer ends.

use futures::FutureExt;
use kafka_txn::testing::{Api, Cluster, Fault};
use kafka_txn::{Client, DeliveryError, ErrorCode, ErrorKind, ProducerConfig, Record, Undelivered};
use protocol_tests::bed::{Bed, eventually, soon};
use tokio::time::{Instant, sleep, timeout};

use crate::support::{Fate, HOUR, SECOND, Sender, Sim, assert_error, lingering, unbatched};

fn counts(result: Result<(), Undelivered>) -> (u64, u64) {
    result.map_or_else(|failures| (failures.not_written(), failures.unknown()), |()| (0, 0))
}

fn to(partition: i32) -> Record<'static> {
    Record::new("x").partition(partition)
}

/// Partition 0 takes records, 1 refuses them, 2 leaves them in doubt, and 3 never answers.
async fn troubled(sim: &Sim) -> Sender {
    let sender = sim.sender(4, lingering()).await;
    for (partition, fault) in [(1, Fault::error(87)), (2, Fault::error(-1)), (3, Fault::hold_reply())] {
        sim.cluster.move_leader(&sender.topic, partition, partition).unwrap();
        let leader = sim.address(partition);
        sim.faults.on(Api::Produce).broker(&leader).partition(&sender.topic, partition).inject(fault);
    }
    sim.cluster.move_leader(&sender.topic, 0, 0).unwrap();
    let client = sim.client().await;
    Sender::new(&client, lingering(), sender.topic, &sim.faults, &sim.direct).await
}

#[tokio::test(start_paused = true)]
async fn a_scope_reports_exactly_its_own_records_and_waits_for_no_others() {
    let sim = Sim::start(4).await;
    let Sender { producer, topic, .. } = troubled(&sim).await;
    let (mut clean, mut mixed, mut refused) = (producer.scope(), producer.scope(), producer.scope());
    let mut stuck = producer.send(&topic, to(3)).await.unwrap();
    for _ in 0..3 {
        clean.send(&topic, to(0)).await.unwrap();
        for partition in [0, 1, 2, 2] {
            mixed.send(&topic, to(partition)).await.unwrap();
        }
        refused.send(&topic, to(1)).await.unwrap();
    }
    refused.send(&topic, to(-1)).await.unwrap_err();
    assert_eq!(counts(clean.finish().await), (0, 0));
    assert_eq!(counts(mixed.finish().await), (3, 6));
    assert_eq!(counts(refused.finish().await), (4, 0));
    assert!(stuck.try_result().is_none());
    sim.faults.clear();
    assert_eq!(counts(producer.close().await), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn close_reports_exactly_the_failures_that_nobody_saw() {
    let sim = Sim::start(4).await;
    let Sender { producer, topic, .. } = troubled(&sim).await;
    let send = async |partition| producer.send(&topic, to(partition)).await.unwrap();
    let (awaited, mut peeked, _kept) = (send(1).await, send(2).await, send(2).await);
    drop((send(0).await, send(1).await, send(1).await));
    let mut dropped = producer.scope();
    dropped.send(&topic, to(1)).await.unwrap();
    producer.flush().await;
    // The scope has taken note of its first failure by now, and never learns of its second.
    dropped.send(&topic, to(2)).await.unwrap();
    drop(dropped);
    assert!(matches!(awaited.await, Err(DeliveryError::NotWritten(_))));
    for _ in 0..2 {
        assert!(matches!(peeked.try_result(), Some(Err(DeliveryError::Unknown(_)))));
    }
    let clone = producer.clone();
    let (first, second) = tokio::join!(producer.close(), clone.close());
    assert_eq!([first, second, producer.close().await].map(counts), [(3, 2); 3]);
}

#[tokio::test(start_paused = true)]
async fn a_discard_cuts_a_close_short() {
    let sim = Sim::start(1).await;
    let Sender { producer, topic, .. } = sim.sender(1, ProducerConfig::new()).await;
    producer.send(&topic, to(0)).await.unwrap().await.unwrap();
    sim.faults.on(Api::Produce).inject(Fault::error(ErrorCode::NOT_ENOUGH_REPLICAS));
    producer.send(&topic, to(0)).await.unwrap();
    timeout(5 * SECOND, producer.close()).await.unwrap_err();
    producer.discard_queued().await;
    let undelivered = producer.close().await.unwrap_err();
    assert_eq!((undelivered.not_written(), undelivered.first().cause().kind()), (1, ErrorKind::Cancelled));
    soon(producer.discard_queued()).await;
}

#[tokio::test(start_paused = true)]
async fn flush_waits_for_the_records_before_it_and_not_for_later_ones() {
    let sim = Sim::start(4).await;
    let Sender { producer, topic, .. } = troubled(&sim).await;
    assert!(producer.flush().now_or_never().is_some());
    let mut earlier = producer.send(&topic, to(0)).await.unwrap();
    let mut flush = Box::pin(producer.flush());
    assert!((&mut flush).now_or_never().is_none());
    producer.send(&topic, to(3)).await.unwrap();
    timeout(SECOND, flush).await.unwrap();
    earlier.try_result().unwrap().unwrap();
    timeout(10 * SECOND, producer.flush()).await.unwrap_err();
}

#[tokio::test]
async fn a_send_during_or_after_close_fails_at_once_and_flush_returns() {
    let bed = Bed::start().await;
    let mut sender = Sender::on(&bed, 1, lingering()).await;
    sender.send(0, 2).await;
    let (closer, handle) = (sender.producer.clone(), sender.producer.topic(&sender.topic).await.unwrap());
    let assert_refused = || {
        let by_name =
            [&*sender.topic, "never-seen"].map(|topic| sender.producer.send(topic, to(0)).now_or_never());
        for sent in by_name.into_iter().chain([sender.producer.send(&handle, to(0)).now_or_never()]) {
            assert_error(&sent.expect("it does not wait").unwrap_err(), ErrorKind::Closed, "closed");
        }
    };
    // Tokio's budget may be spent, which would make any send yield once.
    tokio::task::yield_now().await;
    let mut close = Box::pin(closer.close());
    assert!((&mut close).now_or_never().is_none());
    assert_refused();
    soon(close).await.unwrap();
    assert_refused();
    assert!(sender.producer.flush().now_or_never().is_some());
    sender.assert_all_written().await;
}

#[tokio::test(start_paused = true)]
async fn close_returns_at_the_delivery_timeout_when_the_cluster_is_gone() {
    let sim = Sim::start(3).await;
    let mut sender = sim.sender(1, unbatched().max_in_flight(2).delivery_timeout(10 * SECOND)).await;
    sender.write(0).await;
    sim.faults.blackhole_all();
    sender.send(0, 5).await;
    let began = Instant::now();
    assert!(timeout(SECOND, sender.producer.close()).await.is_err());
    assert_eq!(counts(sender.producer.close().await), (3, 2));
    assert_eq!(began.elapsed().as_secs(), 10);
}

#[tokio::test]
async fn close_does_not_wait_for_held_replies_beyond_the_delivery_timeout() {
    let bed = Bed::start().await;
    let (topic, client) = (bed.topic(1).await, bed.builder().request_timeout(HOUR).connect().await.unwrap());
    let config = unbatched().delivery_timeout(SECOND);
    let mut sender = Sender::new(&client, config, topic, &bed.faults, &bed.direct).await;
    let (last, _) = sender.write_at_last().await;
    bed.faults.on(Api::Produce).inject(Fault::hold_reply());
    sender.send(0, 8).await;
    let (not_written, unknown) = counts(timeout(20 * SECOND, sender.producer.close()).await.unwrap());
    assert!(not_written + unknown == 8 && (1..=5).contains(&unknown), "{not_written} and {unknown}");
    assert!(!sender.fates().await[last + 1..].contains(&Fate::Written));
}

#[tokio::test]
async fn delivery_goes_on_after_the_last_handle_is_dropped() {
    let bed = Bed::start().await;
    let mut sender = Sender::on(&bed, 1, lingering()).await;
    sender.script([Fault::drop_request_and_cut()]);
    sender.send(0, 1).await;
    let (topic, delivery) = (sender.topic.clone(), sender.producer.send(&sender.topic, to(0)).await.unwrap());
    drop(sender);
    assert_eq!(soon(delivery).await.unwrap().offset(), Some(1));
    assert_eq!(bed.committed(&topic).await, ["0 ", "x"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_every_handle_ends_every_task() {
    let sim = Sim::start(3).await;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    sleep(SECOND).await;
    let before = tasks();
    let mut sender = sim.sender(3, unbatched()).await;
    sender.write(0).await;
    sender.send(1, 1).await;
    assert!(tasks() > before);
    drop(sender);
    eventually(async || (tasks() == before).then_some(())).await;
}

#[tokio::test]
async fn the_end_of_its_runtime_fails_everyone_who_waits_on_a_producer() {
    let bed = Bed::on(Cluster::start().await.unwrap()).await;
    let (topic, builder) = (bed.topic(1).await, bed.builder());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let client: Client = runtime.spawn(builder.connect()).await.unwrap().unwrap();
    let producer = client.producer(unbatched().buffer_bytes(2048)).await.unwrap();
    producer.topic(&topic).await.unwrap();
    let held = bed.faults.on_any().inject(Fault::hold_reply());
    let (delivery, mut scope) = (producer.send(&topic, to(0)).await.unwrap(), producer.scope());
    scope.send(&topic, to(0)).await.unwrap();
    let end = async {
        held.hit().await;
        runtime.shutdown_background();
    };
    let (delivery, scope, for_memory, for_metadata, (), lookup, ()) = soon(async {
        let (for_memory, for_metadata) = (producer.send(&topic, to(0)), producer.send("other", to(0)));
        tokio::join!(
            delivery,
            scope.finish(),
            for_memory,
            for_metadata,
            producer.flush(),
            client.brokers(),
            end
        )
    })
    .await;
    let (delivery, scope) = (delivery.unwrap_err(), scope.unwrap_err());
    let late = soon(client.producer(unbatched())).await.unwrap_err();
    let waits = [for_memory.unwrap_err(), for_metadata.unwrap_err(), lookup.unwrap_err(), late];
    for error in waits.iter().chain([delivery.cause(), scope.first().cause()]) {
        assert_error(error, ErrorKind::Closed, "runtime shut down");
    }
    soon(producer.close()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn close_reports_what_an_unfinished_scope_has_collected() {
    let sim = Sim::start(1).await;
    let sender = sim.sender(1, unbatched()).await;
    sender.script([Fault::error(87)]);
    let mut scope = sender.producer.scope();
    for value in ["refused", "written"] {
        scope.send(&sender.topic, Record::new(value)).await.unwrap();
        sender.producer.flush().await;
    }
    assert_eq!(sender.producer.close().await.unwrap_err().not_written(), 1);
    assert_eq!(scope.finish().await.unwrap_err().not_written(), 1);
}
