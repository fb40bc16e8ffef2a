//! The workloads of a producer without transactions.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use common::{Args, Meter, Payload, STRIDE};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};

use crate::clients::{Acks, PAUSE, Sender, Threaded, offer, producer_config, record};

fn connect<P: Sender>(args: &Args, (key, value): Payload, meter: &mut Meter) -> P {
    let producer: P = producer_config(args).create_with_context(Acks::new()).unwrap();
    producer.put(record(args.text("topic"), key, value, 0));
    producer.drain();
    meter.count(key, value);
    meter.connected();
    producer
}

fn send_all(producer: &impl Sender, topic: &str, share: impl Iterator<Item = Payload>) -> Meter {
    let mut meter = Meter::start();
    for (i, (key, value)) in share.enumerate() {
        let sampled = i % STRIDE == STRIDE - 1;
        let sent = if sampled { producer.context().origin.elapsed().as_nanos() as usize } else { 0 };
        producer.put(record(topic, key, value, sent));
        meter.count(key, value);
        if sampled {
            producer.serve();
        }
    }
    meter
}

pub fn bulk<P: Sender>(args: &Args) {
    let ((first, mut shares), mut meter, topic) = (args.shares(), Meter::start(), args.text("topic"));
    let (producer, own) = (&connect::<P>(args, first, &mut meter), shares.remove(0));
    std::thread::scope(|scope| {
        let others: Vec<_> =
            shares.into_iter().map(|share| scope.spawn(move || send_all(producer, topic, share))).collect();
        meter.absorb(send_all(producer, topic, own));
        others.into_iter().for_each(|sender| meter.absorb(sender.join().unwrap()));
    });
    producer.drain();
    producer.context().finish(meter);
}

pub fn paced(args: &Args) {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let producer = connect::<Threaded>(args, payloads.next().unwrap(), &mut meter);
    for (due, (key, value)) in args.schedule().zip(payloads) {
        producer.put(record(
            args.text("topic"),
            key,
            value,
            (due - producer.context().origin).as_nanos() as usize,
        ));
        meter.count(key, value);
    }
    producer.drain();
    producer.context().finish(meter);
}

fn enqueue(
    producer: &FutureProducer,
    topic: &str,
    (key, value): Payload,
    meter: &mut Meter,
) -> DeliveryFuture {
    meter.count(key, value);
    let record = FutureRecord::to(topic).key(key).payload(value);
    offer(record, |r| producer.send_result(r), || std::thread::sleep(PAUSE))
}

async fn connect_futures(args: &Args, first: Payload, meter: &mut Meter) -> FutureProducer {
    let producer = producer_config(args).create().unwrap();
    enqueue(&producer, args.text("topic"), first, meter).await.unwrap().unwrap();
    meter.connected();
    producer
}

pub async fn bulk_futures(args: &Args) {
    let (mut payloads, mut meter, topic) = (args.payloads(), Meter::start(), args.text("topic"));
    let producer = connect_futures(args, payloads.next().unwrap(), &mut meter).await;
    let mut pending = VecDeque::new();
    for (i, payload) in (1..args.number("records")).zip(payloads) {
        let sent = (i % STRIDE == 0).then(Instant::now);
        pending.push_back((enqueue(&producer, topic, payload, &mut meter), sent));
        while sent.is_some()
            && let Some((delivery, sent)) = pending.front_mut()
            && let Poll::Ready(result) =
                std::pin::pin!(delivery).poll(&mut Context::from_waker(Waker::noop()))
        {
            result.unwrap().unwrap();
            meter.latencies.extend(sent.map(|t| t.elapsed()));
            pending.pop_front();
        }
    }
    for (delivery, sent) in pending {
        delivery.await.unwrap().unwrap();
        meter.latencies.extend(sent.map(|t| t.elapsed()));
    }
    meter.report();
}

pub async fn awaited(args: &Args) {
    let (mut payloads, mut meter, topic) = (args.payloads(), Meter::start(), args.text("topic"));
    let producer = connect_futures(args, payloads.next().unwrap(), &mut meter).await;
    let (mut pending, window) = (VecDeque::new(), args.number("window"));
    for payload in payloads.take(args.number("records") - 1) {
        pending.push_back(enqueue(&producer, topic, payload, &mut meter));
        if pending.len() == window {
            pending.pop_front().unwrap().await.unwrap().unwrap();
        }
    }
    for delivery in pending {
        delivery.await.unwrap().unwrap();
    }
    meter.report();
}

pub async fn serial(args: &Args) {
    let (mut payloads, mut meter, topic) = (args.payloads(), Meter::start(), args.text("topic"));
    let producer = connect_futures(args, payloads.next().unwrap(), &mut meter).await;
    for payload in payloads.take(args.number("records") - 1) {
        let sent = Instant::now();
        enqueue(&producer, topic, payload, &mut meter).await.unwrap().unwrap();
        meter.latencies.push(sent.elapsed());
    }
    meter.report();
}
