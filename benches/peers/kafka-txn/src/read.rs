//! The workloads that read: a consumer, and two pipelines. A pipeline times no commit for its caller, so they
//! report no latency.

use std::cell::RefCell;

use common::{Args, Meter};
use kafka_txn::{PipelineHandle, Progress, Record};

use crate::Result;
use crate::clients::{connect, consumer, pipeline_config};

const STATE_BYTES: usize = 256 << 20;

pub async fn consume(args: &Args) -> Result {
    let (mut meter, total) = (Meter::start(), args.number("records"));
    let mut consumer = consumer(args).await?;
    while meter.records < total
        && let Some(batch) = consumer.recv().await?
    {
        if meter.records == 0 {
            meter.connected();
        }
        for record in &batch {
            meter.count(record.key().ok_or("a key")?, record.value().ok_or("a value")?);
        }
    }
    meter.report();
    Ok(())
}

/// Counts a pipeline's output, and ends the run at the last record.
struct Tally {
    meter: RefCell<Meter>,
    total: usize,
}

impl Tally {
    fn start(args: &Args) -> Self {
        Self { meter: Meter::start().into(), total: args.number("records") }
    }

    #[inline]
    fn count(&self, key: &[u8], value: &[u8], pipeline: &PipelineHandle) {
        let mut meter = self.meter.borrow_mut();
        if meter.records == 0 {
            meter.connected();
        }
        meter.count(key, value);
        if meter.records == self.total {
            pipeline.shutdown();
        }
    }

    fn report(self, progress: Progress) -> Result {
        if progress.committed != self.total as u64 {
            return Err(format!("the run is not complete: {progress:?}").into());
        }
        self.meter.into_inner().report();
        Ok(())
    }
}

pub async fn copy(args: &Args) -> Result {
    let (tally, output) = (Tally::start(args), args.text("output"));
    let pipeline =
        connect(args).await?.pipeline(args.text("id"), args.text("topic"), pipeline_config(args)?)?;
    let handle = pipeline.handle();
    let running = pipeline.run(async |record, effects| {
        tally.count(record.key().ok_or("a key")?, record.value().ok_or("a value")?, &handle);
        effects.send(output, record.to_record());
        Ok(())
    });
    let progress = running.await?;
    tally.report(progress)
}

pub async fn count(args: &Args) -> Result {
    let (tally, output) = (Tally::start(args), args.text("output"));
    let config = pipeline_config(args)?.state(STATE_BYTES);
    let pipeline = connect(args).await?.pipeline(args.text("id"), args.text("topic"), config)?;
    let handle = pipeline.handle();
    let running = pipeline.run(async |record, effects| {
        let key = record.key().ok_or("a key")?;
        let before = effects.state().get(key).map(<[u8; 8]>::try_from).transpose()?;
        let count = (before.map_or(0, u64::from_be_bytes) + 1).to_be_bytes();
        effects.state().put(key, count);
        effects.send(output, Record::new(&count).key(key));
        tally.count(key, &count, &handle);
        Ok(())
    });
    let progress = running.await?;
    tally.report(progress)
}
