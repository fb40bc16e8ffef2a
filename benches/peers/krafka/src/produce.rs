//! The workloads of a producer without transactions.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use common::{Args, Meter, Payload, STRIDE};
use krafka::Result;
use krafka::producer::Producer;

use crate::clients::{Pending, producer, record};

async fn connect(args: &Args, (key, value): Payload, meter: &mut Meter) -> Result<Arc<Producer>> {
    let producer = producer(args).await?.build().await?;
    assert!(producer.send(record(args.text("topic"), key, value)).await?.is_persisted());
    meter.count(key, value);
    meter.connected();
    Ok(Arc::new(producer))
}

async fn send_all(
    producer: Arc<Producer>,
    topic: &str,
    share: impl Iterator<Item = Payload>,
) -> Result<Meter> {
    let (mut meter, mut pending) = (Meter::start(), Pending::default());
    for (index, (key, value)) in share.enumerate() {
        let sent = (index % STRIDE == STRIDE - 1).then(Instant::now);
        pending.0.push_back((producer.enqueue(record(topic, key, value)).await?, sent));
        meter.count(key, value);
        if sent.is_some() {
            pending.check_ready(&mut meter)?;
        }
    }
    for (delivery, sent) in pending.0 {
        assert!(delivery.await?.is_persisted());
        meter.latencies.extend(sent.map(|sent| sent.elapsed()));
    }
    Ok(meter)
}

pub async fn bulk(args: &'static Args) -> Result<()> {
    let ((first, shares), mut meter) = (args.shares(), Meter::start());
    let producer = connect(args, first, &mut meter).await?;
    let spawn = |share| tokio::spawn(send_all(producer.clone(), args.text("topic"), share));
    for sender in shares.into_iter().map(spawn).collect::<Vec<_>>() {
        meter.absorb(sender.await.unwrap()?);
    }
    meter.report();
    producer.close().await
}

pub async fn awaited(args: &Args) -> Result<()> {
    let (mut payloads, mut meter, topic) = (args.payloads(), Meter::start(), args.text("topic"));
    let producer = connect(args, payloads.next().unwrap(), &mut meter).await?;
    let (mut pending, window) = (VecDeque::new(), args.number("window"));
    for (key, value) in payloads.take(args.number("records") - 1) {
        pending.push_back(producer.enqueue(record(topic, key, value)).await?);
        meter.count(key, value);
        if pending.len() == window {
            assert!(pending.pop_front().unwrap().await?.is_persisted());
        }
    }
    for delivery in pending {
        assert!(delivery.await?.is_persisted());
    }
    meter.report();
    producer.close().await
}

pub async fn serial(args: &Args) -> Result<()> {
    let (mut payloads, mut meter, topic) = (args.payloads(), Meter::start(), args.text("topic"));
    let producer = connect(args, payloads.next().unwrap(), &mut meter).await?;
    for (key, value) in payloads.take(args.number("records") - 1) {
        let sent = Instant::now();
        assert!(producer.send(record(topic, key, value)).await?.is_persisted());
        meter.count(key, value);
        meter.latencies.push(sent.elapsed());
    }
    meter.report();
    producer.close().await
}

/// A thread keeps the schedule, since tokio's timers round up to a millisecond. Each record gets a task.
pub async fn paced(args: &'static Args) -> Result<()> {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let producer = connect(args, payloads.next().unwrap(), &mut meter).await?;
    let shared = producer.clone();
    let spawn = move |(due, (key, value)): (Instant, Payload)| {
        let producer = shared.clone();
        tokio::spawn(async move {
            assert!(producer.send(record(args.text("topic"), key, value)).await?.is_persisted());
            Result::Ok((key, value, due.elapsed()))
        })
    };
    let pacer = tokio::task::spawn_blocking(|| args.schedule().zip(payloads).map(spawn).collect::<Vec<_>>());
    for send in pacer.await.unwrap() {
        let (key, value, latency) = send.await.unwrap()?;
        meter.count(key, value);
        meter.latencies.push(latency);
    }
    meter.report();
    producer.close().await
}
