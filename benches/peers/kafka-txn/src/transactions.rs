//! The workloads of a transactional producer.

use std::time::Instant;

use common::{Args, COMMIT_INTERVAL, Meter, STRIDE};
use kafka_txn::Record;

use crate::Result;
use crate::clients::{connect, producer_config};

/// A commit succeeds only if every record of its transaction did.
pub async fn txn_produce(args: &Args) -> Result {
    let (mut payloads, mut meter, total) = (args.payloads(), Meter::start(), args.number("records"));
    let mut producer =
        connect(args).await?.transactional_producer(args.text("id"), producer_config(args)?).await?;
    meter.connected();
    let topic = producer.topic(args.text("topic")).await?;
    while meter.records < total {
        let (transaction, began) = (producer.begin().await?, Instant::now());
        while meter.records < total && began.elapsed() < COMMIT_INTERVAL {
            for (key, value) in payloads.by_ref().take(STRIDE.min(total - meter.records)) {
                transaction.send(&topic, Record::new(value).key(key)).await?;
                meter.count(key, value);
            }
        }
        let ending = Instant::now();
        transaction.commit().await?;
        meter.committed(ending);
    }
    meter.report();
    Ok(producer.close().await?)
}

pub async fn commit_rate(args: &Args) -> Result {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let mut producer =
        connect(args).await?.transactional_producer(args.text("id"), producer_config(args)?).await?;
    meter.connected();
    while meter.running(args.number("seconds")) {
        let began = Instant::now();
        let transaction = producer.begin().await?;
        for (index, (key, value)) in (0..10).zip(&mut payloads) {
            transaction.send(args.text("topic"), Record::new(value).key(key).partition(index % 3)).await?;
            meter.count(key, value);
        }
        transaction.commit().await?;
        meter.committed(began);
    }
    meter.report();
    Ok(producer.close().await?)
}
