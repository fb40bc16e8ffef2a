//! Statistics: that they arrive, and that the fields which programs read are real.

use std::sync::{Arc, Mutex};
use std::thread;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, FutureProducer, Producer};
use rdkafka::statistics::{Broker, Window};
use rdkafka::util::current_time_millis;
use rdkafka::{ClientContext, Statistics};

use crate::base_producer::record;
use crate::support::{
    BRIEF, Bed, ClosedPort, LONG, Recorder, SilentBroker, TICK, configure, take, wait_for, wait_until,
};

const OFTEN: (&str, &str) = ("statistics.interval.ms", "50");

/// The first report that meets the condition.
#[track_caller]
fn report(recorder: &Recorder, poll: impl Fn(), condition: impl Fn(&Statistics) -> bool) -> Statistics {
    wait_for("fitting statistics", || {
        poll();
        recorder.seen().statistics.iter().find(|&it| condition(it)).cloned()
    })
}

#[track_caller]
fn producer_report(producer: &BaseProducer<Recorder>, condition: impl Fn(&Statistics) -> bool) -> Statistics {
    report(producer.context(), || producer.poll(TICK), condition)
}

#[track_caller]
fn consumer_report(consumer: &BaseConsumer<Recorder>, condition: impl Fn(&Statistics) -> bool) -> Statistics {
    report(consumer.context(), || assert!(consumer.poll(TICK).is_none()), condition)
}

#[test]
fn there_are_none_unless_asked_for() {
    let bed = Bed::without_topic();
    let producer = bed.producer(&[]);
    producer.poll(BRIEF);
    assert!(producer.context().seen().statistics.is_empty());
}

#[test]
fn reports_name_the_client_and_advance_in_time() {
    let (bed, before) = (Bed::without_topic(), current_time_millis() / 1_000);
    let producer = bed.producer(&[OFTEN, ("client.id", "mine")]);
    let first = producer_report(&producer, |_| true);
    assert_eq!((first.client_id.as_str(), first.client_type.as_str()), ("mine", "producer"));
    assert!(first.name.starts_with("mine#producer-"), "{}", first.name);
    // The coarse clock that C's `time` reads may be a tick behind.
    assert!((before - 1..=current_time_millis() / 1_000).contains(&first.time));
    assert_eq!((first.msg_max, first.msg_size_max), (100_000, 1 << 30));
    assert!(first.cgrp.is_none());
    assert!(producer_report(&producer, |it| it.ts > first.ts).age > first.age);
}

#[test]
fn queued_records_are_counted_against_their_limits() {
    let broker = SilentBroker::new();
    let limits = [OFTEN, ("queue.buffering.max.messages", "10"), ("queue.buffering.max.kbytes", "2")];
    let producer: BaseProducer<Recorder> =
        configure(&broker.address(), &limits).create_with_context(Recorder::default()).unwrap();
    (0..3).for_each(|opaque| producer.send(record("topic", opaque, "12345")).unwrap());
    let report = producer_report(&producer, |it| it.msg_cnt == 3 && it.msg_size == 15);
    assert_eq!((report.msg_max, report.msg_size_max, report.txmsgs), (10, 2_048, 0));
}

#[test]
fn unserved_callbacks_show_in_the_reply_queue() {
    let bed = Bed::without_topic();
    let producer = bed.producer(&[OFTEN]);
    // Reports pile up between these polls, and each counts those before it.
    let rarely = || {
        thread::sleep(BRIEF);
        producer.poll(TICK);
    };
    assert_eq!(report(producer.context(), rarely, |it| it.replyq > 0).msg_cnt, 0);
}

#[test]
fn no_broker_is_up_while_connections_are_refused() {
    let port = ClosedPort::new();
    let producer: BaseProducer<Recorder> =
        configure(&port.address(), &[OFTEN]).create_with_context(Recorder::default()).unwrap();
    producer.send(record("topic", 0, "a")).unwrap();
    wait_until("a refusal", || {
        producer.poll(TICK);
        !producer.context().errors().is_empty()
    });
    producer.context().seen().statistics.clear();
    let report = producer_report(&producer, |_| true);
    assert!(report.brokers.values().all(|broker| broker.state != "UP"), "{:?}", report.brokers);
}

#[test]
fn an_idle_client_gets_a_broker_that_is_up() {
    let bed = Bed::without_topic();
    let producer = bed.producer(&[OFTEN]);
    let report = producer_report(&producer, |it| it.brokers.values().any(|broker| broker.state == "UP"));
    assert!(report.brokers.iter().all(|(name, broker)| *name == broker.name));
}

#[test]
fn a_producers_traffic_is_counted() {
    let bed = Bed::new(2);
    let producer = bed.producer(&[OFTEN]);
    let payload = "x".repeat(100);
    (0..20).for_each(|opaque| producer.send(record(&bed.topic, opaque, &payload).partition(1)).unwrap());
    producer.flush(LONG).unwrap();
    let done = producer_report(&producer, |it| it.txmsgs == 20 && it.msg_cnt == 0);
    let report = producer_report(&producer, |it| it.ts > done.ts);
    assert!(report.tx > 0 && report.rx > 0 && report.rx_bytes > 0, "{report:?}");
    assert!(report.txmsg_bytes >= 2_000 && report.tx_bytes >= 2_000, "{report:?}");

    let topic = &report.topics[&bed.topic];
    let (idle, busy) = (&topic.partitions[&0], &topic.partitions[&1]);
    assert_eq!((&topic.topic, idle.txmsgs, busy.partition, busy.txmsgs), (&bed.topic, 0, 1, 20));
    assert_eq!((busy.msgq_cnt, busy.xmit_msgq_cnt), (0, 0));
    let leader = report.brokers.values().find(|it| it.nodeid == busy.leader && it.state == "UP").unwrap();
    assert!(leader.req["Produce"] > 0 && leader.tx > 0 && leader.txbytes >= 2_000 && leader.rxbytes > 0);
    assert_eq!((leader.outbuf_msg_cnt, leader.waitresp_msg_cnt), (0, 0));
    assert_eq!((leader.txerrs, leader.rxerrs, leader.txretries, leader.req_timeouts), (0, 0, 0, 0));

    // A window holds what happened since the report before.
    let reports = producer.context().seen().statistics.clone();
    let topics = || reports.iter().filter_map(|it| it.topics.get(&bed.topic));
    assert_eq!(topics().map(|it| it.batchcnt.sum).sum::<i64>(), 20);
    assert!(topics().map(|it| it.batchsize.sum).sum::<i64>() >= 2_000);
    let windows: [fn(&Broker) -> &Option<Window>; 3] =
        [|it| &it.rtt, |it| &it.int_latency, |it| &it.outbuf_latency];
    for (index, window) in windows.into_iter().enumerate() {
        let all = reports.iter().flat_map(|it| it.brokers.values()).filter_map(|it| window(it).as_ref());
        let used: Vec<_> = all.filter(|it| it.cnt > 0).collect();
        assert!(!used.is_empty(), "window {index}");
        assert!(used.iter().all(|it| it.min <= it.avg && it.avg <= it.max && it.p50 <= it.p99), "{used:?}");
    }
}

#[test]
fn a_consumers_lag_is_measured_from_its_commit() {
    let bed = Bed::new(1);
    bed.fill(0, 0..10);
    let consumer = bed.subscribed(&[OFTEN, ("enable.auto.offset.store", "false")]);
    take(&consumer, 10);
    consumer.store_offset(&bed.topic, 0, 3).unwrap();
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
    consumer.store_offset(&bed.topic, 0, 6).unwrap();
    let partition = |it: &Statistics| it.topics.get(&bed.topic)?.partitions.get(&0).cloned();
    let report = consumer_report(&consumer, |it| partition(it).is_some_and(|it| it.stored_offset == 7));
    let partition = partition(&report).unwrap();
    assert_eq!((partition.lo_offset, partition.hi_offset, partition.ls_offset), (0, 10, 10));
    assert_eq!((partition.committed_offset, partition.app_offset), (4, 10));
    assert_eq!((partition.consumer_lag, partition.consumer_lag_stored), (6, 3));
    assert_eq!(
        (partition.fetch_state.as_str(), partition.desired, partition.fetchq_cnt),
        ("active", true, 0)
    );
    assert_eq!((report.client_type.as_str(), report.rxmsgs, partition.rxmsgs), ("consumer", 10, 10));
    let group = report.cgrp.unwrap();
    assert_eq!((group.state.as_str(), group.join_state.as_str()), ("up", "steady"));
    assert_eq!((group.assignment_size, group.rebalance_cnt), (1, 1));

    consumer.seek(&bed.topic, 0, rdkafka::Offset::Offset(10), LONG).unwrap();
    let later = consumer_report(&consumer, |it| it.ts > report.ts + 500_000);
    assert_eq!((later.rxmsgs, later.rxmsg_bytes), (10, report.rxmsg_bytes), "totals outlast a seek");
}

#[test]
fn a_transactional_producer_shows_its_state() {
    let bed = Bed::without_topic();
    let producer = bed.producer(&[OFTEN, ("transactional.id", &bed.group)]);
    let in_state = |state: &str| {
        producer_report(&producer, |it| it.eos.as_ref().is_some_and(|it| it.txn_state == state)).eos.unwrap()
    };
    producer.init_transactions(LONG).unwrap();
    assert!(!in_state("Ready").txn_may_enq);
    producer.begin_transaction().unwrap();
    let state = in_state("InTransaction");
    assert_eq!((state.idemp_state.as_str(), state.txn_may_enq), ("Assigned", true));
    assert!(state.producer_id >= 0 && state.producer_epoch >= 0, "{state:?}");
}

#[derive(Clone, Default)]
struct Raw(Arc<Mutex<Option<Vec<u8>>>>);

impl ClientContext for Raw {
    fn stats_raw(&self, json: &[u8]) {
        *self.0.lock().unwrap() = Some(json.to_vec());
    }
}

#[test]
fn the_raw_form_is_librdkafkas_json() {
    let (bed, raw) = (Bed::without_topic(), Raw::default());
    let _producer: FutureProducer<Raw> = bed.config(&[OFTEN]).create_with_context(raw.clone()).unwrap();
    let json = wait_for("statistics", || raw.0.lock().unwrap().take());
    let value: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert_eq!((&value["type"], &value["msg_max"]), (&"producer".into(), &100_000.into()));
    assert!(value["brokers"].is_object() && value["topics"].is_object());
    let parsed: Statistics = serde_json::from_slice(&json).unwrap();
    assert_eq!(serde_json::to_value(parsed).unwrap()["type"], "producer");
}
