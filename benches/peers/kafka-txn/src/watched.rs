//! Clients that the harness watches while they are idle, stalled or soaking.
//!
//! Each stops after its first record until the line `go` arrives on standard input, and ends when that closes.
//! Every line is answered with the process's vital signs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use common::process::{cpu_seconds, memory_kb, open_sockets};
use common::{Args, Meter};
use kafka_txn::Record;
use tokio::sync::Notify;

use crate::clients::{connect, consumer, pipeline_config};
use crate::{Result, produce};

#[derive(Default)]
struct Watch {
    records: AtomicUsize,
    go: Notify,
    end: Notify,
}

impl Watch {
    fn start() -> Arc<Self> {
        let (watch, runtime) = (Arc::<Self>::default(), tokio::runtime::Handle::current().metrics());
        let shared = watch.clone();
        std::thread::spawn(move || {
            for line in std::io::stdin().lines().map_while(std::io::Result::ok) {
                if line == "go" {
                    shared.go.notify_one();
                }
                println!(
                    r#"{{"records":{},"cpu_s":{},"rss_kb":{},"peak_kb":{},"tasks":{},"sockets":{}}}"#,
                    shared.records.load(Relaxed),
                    cpu_seconds(),
                    memory_kb("VmRSS"),
                    memory_kb("VmHWM"),
                    runtime.num_alive_tasks(),
                    open_sockets()
                );
            }
            shared.end.notify_one();
        });
        watch
    }

    async fn count(&self) {
        if self.records.fetch_add(1, Relaxed) == 0 {
            self.go.notified().await;
        }
    }
}

pub async fn produce(args: &Args) -> Result {
    let (mut payloads, mut meter, watch) = (args.payloads(), Meter::start(), Watch::start());
    let producer = produce::start(args, payloads.next().ok_or("a record")?, &mut meter).await?;
    let topic = producer.topic(args.text("topic")).await?;
    watch.count().await;
    for (key, value) in payloads.take(args.number("records") - 1) {
        producer.send(&topic, Record::new(value).key(key)).await?;
        meter.count(key, value);
        watch.count().await;
    }
    watch.end.notified().await;
    produce::finish(producer, meter).await
}

pub async fn consume(args: &Args) -> Result {
    let (mut meter, watch, mut consumer) = (Meter::start(), Watch::start(), consumer(args).await?);
    loop {
        let event = tokio::select! {
            event = consumer.recv() => event?,
            () = watch.end.notified() => break,
        };
        let Some(batch) = event else { continue };
        for record in &batch {
            meter.count(record.key().ok_or("a key")?, record.value().ok_or("a value")?);
            watch.count().await;
        }
    }
    meter.report();
    Ok(())
}

/// It prints no result line: after an abort it sees records again, so only the log can vouch for it.
pub async fn copy(args: &Args) -> Result {
    let (watch, output) = (Watch::start(), args.text("output"));
    let pipeline =
        connect(args).await?.pipeline(args.text("id"), args.text("topic"), pipeline_config(args)?)?;
    let (handle, shared) = (pipeline.handle(), watch.clone());
    tokio::spawn(async move {
        shared.end.notified().await;
        handle.shutdown();
    });
    let running = pipeline.run(async |record, effects| {
        effects.send(output, record.to_record());
        watch.count().await;
        Ok(())
    });
    running.await?;
    Ok(())
}
