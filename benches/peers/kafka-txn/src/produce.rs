//! The workloads of a producer without transactions.

use std::collections::VecDeque;
use std::time::Instant;

use common::{Args, Meter, Payload, STRIDE};
use kafka_txn::{Delivery, Producer, Record};

use crate::Result;
use crate::clients::{connect, producer_config};

/// A producer whose first record is acknowledged.
pub async fn start(args: &Args, (key, value): Payload, meter: &mut Meter) -> Result<Producer> {
    let producer = connect(args).await?.producer(producer_config(args)?).await?;
    producer.send(args.text("topic"), Record::new(value).key(key)).await?.await?;
    meter.count(key, value);
    meter.connected();
    Ok(producer)
}

pub async fn finish(producer: Producer, meter: Meter) -> Result {
    producer.close().await?;
    meter.report();
    Ok(())
}

/// Only the deliveries that are timed are kept. `close` reports a failure of any other.
async fn send_all(args: &Args, producer: Producer, share: impl Iterator<Item = Payload>) -> Result<Meter> {
    let (topic, by_name) = (producer.topic(args.text("topic")).await?, args.text("api") == "names");
    let (mut meter, mut timed) = (Meter::start(), VecDeque::<(Delivery, Instant)>::new());
    for (index, (key, value)) in share.enumerate() {
        let sent = (index % STRIDE == STRIDE - 1).then(Instant::now);
        let record = Record::new(value).key(key);
        let delivery = match by_name {
            true => producer.send(topic.name(), record).await?,
            false => producer.send(&topic, record).await?,
        };
        meter.count(key, value);
        if let Some(sent) = sent {
            timed.push_back((delivery, sent));
            while let Some((oldest, sent)) = timed.front_mut()
                && let Some(result) = oldest.try_result()
            {
                result?;
                meter.latencies.push(sent.elapsed());
                timed.pop_front();
            }
        }
    }
    for (delivery, sent) in timed {
        delivery.await?;
        meter.latencies.push(sent.elapsed());
    }
    Ok(meter)
}

pub async fn bulk(args: &'static Args) -> Result {
    let ((first, shares), mut meter) = (args.shares(), Meter::start());
    let producer = start(args, first, &mut meter).await?;
    let spawn = |share| tokio::spawn(send_all(args, producer.clone(), share));
    for sender in shares.into_iter().map(spawn).collect::<Vec<_>>() {
        meter.absorb(sender.await??);
    }
    finish(producer, meter).await
}

pub async fn awaited(args: &Args) -> Result {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let producer = start(args, payloads.next().ok_or("a record")?, &mut meter).await?;
    let topic = producer.topic(args.text("topic")).await?;
    let (mut pending, window) = (VecDeque::new(), args.number("window"));
    for (key, value) in payloads.take(args.number("records") - 1) {
        pending.push_back(producer.send(&topic, Record::new(value).key(key)).await?);
        meter.count(key, value);
        if pending.len() == window
            && let Some(oldest) = pending.pop_front()
        {
            oldest.await?;
        }
    }
    for delivery in pending {
        delivery.await?;
    }
    finish(producer, meter).await
}

pub async fn serial(args: &Args) -> Result {
    let (mut payloads, mut meter, topic) = (args.payloads(), Meter::start(), args.text("topic"));
    let producer = start(args, payloads.next().ok_or("a record")?, &mut meter).await?;
    for (key, value) in payloads.take(args.number("records") - 1) {
        let sent = Instant::now();
        producer.send(topic, Record::new(value).key(key)).await?.await?;
        meter.count(key, value);
        meter.latencies.push(sent.elapsed());
    }
    finish(producer, meter).await
}

/// A thread keeps the schedule, since tokio's timers round up to a millisecond. Each record gets a task.
pub async fn paced(args: &'static Args) -> Result {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let producer = start(args, payloads.next().ok_or("a record")?, &mut meter).await?;
    let shared = producer.clone();
    let spawn = move |(due, (key, value)): (Instant, Payload)| {
        let producer = shared.clone();
        tokio::spawn(async move {
            producer.send(args.text("topic"), Record::new(value).key(key)).await?.await?;
            Result::Ok((key, value, due.elapsed()))
        })
    };
    let pacer = tokio::task::spawn_blocking(|| args.schedule().zip(payloads).map(spawn).collect::<Vec<_>>());
    for send in pacer.await? {
        let (key, value, latency) = send.await??;
        meter.count(key, value);
        meter.latencies.push(latency);
    }
    finish(producer, meter).await
}
