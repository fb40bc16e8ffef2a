//! rust-rdkafka: `BaseProducer` in bulk, and `ThreadedProducer` in `commit-rate`, where it allows a flush
//! without linger. Several senders and paced ones use it too, and awaited deliveries use `FutureProducer`.
//!
//! `api=threaded` and `api=future` choose another producer. `api=stock` commits without the workaround in
//! `Sender::drain`.

mod clients;
mod produce;

use std::time::Instant;

use clients::{Base, Sender, TIMEOUT, Threaded, consumer, record, transactional};
use common::{Args, COMMIT_INTERVAL, Meter, STRIDE};
use rdkafka::consumer::Consumer;
use rdkafka::producer::Producer;
use rdkafka::{Message, Offset, TopicPartitionList};

fn commit(args: &Args, producer: &impl Sender) {
    if args.text("api") != "stock" {
        producer.drain();
    }
    producer.commit_transaction(TIMEOUT).unwrap();
}

fn txn_produce<P: Sender>(args: &Args) {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let (producer, topic, total) = (transactional::<P>(args), args.text("topic"), args.number("records"));
    meter.connected();
    while meter.records < total {
        producer.begin_transaction().unwrap();
        let began = Instant::now();
        while meter.records < total && began.elapsed() < COMMIT_INTERVAL {
            for (key, value) in payloads.by_ref().take(STRIDE.min(total - meter.records)) {
                producer.put(record(topic, key, value, 0));
                meter.count(key, value);
            }
            producer.serve();
        }
        let ending = Instant::now();
        commit(args, &producer);
        meter.committed(ending);
    }
    producer.context().finish(meter);
}

fn commit_rate(args: &Args) {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let producer = transactional::<Threaded>(args);
    meter.connected();
    while meter.running(args.number("seconds")) {
        let began = Instant::now();
        producer.begin_transaction().unwrap();
        for (i, (key, value)) in (0..10).zip(&mut payloads) {
            producer.put(record(args.text("topic"), key, value, 0).partition(i % 3));
            meter.count(key, value);
        }
        commit(args, &producer);
        meter.committed(began);
    }
    producer.context().finish(meter);
}

fn consume(args: &Args) {
    let mut meter = Meter::start();
    let (consumer, mut partitions) = (consumer(args), TopicPartitionList::new());
    for p in 0..args.number("partitions") {
        partitions.add_partition_offset(args.text("topic"), p as i32, Offset::Offset(0)).unwrap();
    }
    consumer.assign(&partitions).unwrap();
    for message in consumer.iter().take(args.number("records")) {
        let message = message.unwrap();
        if meter.records == 0 {
            meter.connected();
        }
        meter.count(message.key().unwrap(), message.payload().unwrap());
    }
    meter.report();
}

fn copy<P: Sender>(args: &Args) {
    let mut meter = Meter::start();
    let (producer, consumer) = (transactional::<P>(args), consumer(args));
    let (output, total) = (args.text("output"), args.number("records"));
    consumer.subscribe(&[args.text("topic")]).unwrap();
    while meter.records < total {
        producer.begin_transaction().unwrap();
        let began = Instant::now();
        while meter.records < total && began.elapsed() < COMMIT_INTERVAL {
            for message in consumer.iter().take(STRIDE.min(total - meter.records)) {
                let message = message.unwrap();
                if meter.records == 0 {
                    meter.connected();
                }
                let (key, value) = (message.key().unwrap(), message.payload().unwrap());
                producer.put(record(output, key, value, 0));
                meter.count(key, value);
            }
            producer.serve();
        }
        let ending = Instant::now();
        let group = consumer.group_metadata().unwrap();
        producer.send_offsets_to_transaction(&consumer.position().unwrap(), &group, TIMEOUT).unwrap();
        commit(args, &producer);
        meter.committed(ending);
    }
    producer.context().finish(meter);
}

fn block_on(work: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work);
}

fn main() {
    let args = Args::parse();
    match (args.workload.as_str(), args.text("api")) {
        ("produce", _) if args.senders() > 1 => produce::bulk::<Threaded>(&args),
        ("produce", "future") => block_on(produce::bulk_futures(&args)),
        ("produce", "threaded") => produce::bulk::<Threaded>(&args),
        ("produce", _) => produce::bulk::<Base>(&args),
        ("produce-await", _) => block_on(produce::awaited(&args)),
        ("produce-serial", _) => block_on(produce::serial(&args)),
        ("produce-paced", _) => produce::paced(&args),
        ("txn-produce", "threaded") => txn_produce::<Threaded>(&args),
        ("txn-produce", _) => txn_produce::<Base>(&args),
        ("copy", "threaded") => copy::<Threaded>(&args),
        ("copy", _) => copy::<Base>(&args),
        ("commit-rate", _) => commit_rate(&args),
        ("consume", _) => consume(&args),
        (other, _) => panic!("unknown workload {other}"),
    }
}
