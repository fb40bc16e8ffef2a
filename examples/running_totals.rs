//! For each amount, writes its account's total so far. An increment is not idempotent, so the totals are state that
//! commits with the output, and follows its partition from one process to another.

mod common;

use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser};
use common::{Failure, Input, Setting, parse, say};
use kafka_txn::{
    Client, ConsumedRecord, ConsumerConfig, Effects, Error, ErrorKind, NewTopic, ProcessError, Record, Start,
};

/// Writes each account's total after each of its amounts, exactly once. Runs until stopped.
#[derive(Parser)]
#[command(name = "running_totals")]
struct Options {
    #[command(flatten)]
    input: Input,
    /// The topic to write, which is created if it is missing
    #[arg(long, value_name = "TOPIC", default_value = "totals")]
    to: String,
    /// The memory for the totals
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    memory: u32,
}

fn add(to: &str, record: ConsumedRecord<'_>, effects: &mut Effects) -> Result<(), ProcessError> {
    let (account, amount) = parse(&record)?;
    let before =
        effects.state().get(account).map(<[u8; 8]>::try_from).transpose()?.map_or(0, i64::from_be_bytes);
    let total = before.checked_add(amount).ok_or_else(|| ProcessError::reject("the total would overflow"))?;
    effects.state().put(account, total.to_be_bytes());
    effects.send(to, Record::new(&total.to_string()).key(account));
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Options::parse()).await)
}

async fn run(Options { input, to, memory }: Options) -> Result<(), Failure> {
    if input.from == to {
        Options::command()
            .error(clap::error::ErrorKind::ArgumentConflict, "--from and --to name the same topic")
            .exit();
    }
    let Setting { client, config, demonstration } = input.connect().await?;
    // A group's id may have characters that a topic's name may not.
    let prefix = input.group.replace(|it: char| !it.is_ascii_alphanumeric() && !".-".contains(it), "_");
    let config = config.state((memory as usize).saturating_mul(1 << 20)).changelog_prefix(&prefix);
    let pipeline = client.pipeline(&input.group, &input.from, config)?;
    create_output(&client, &input.from, &to).await?;
    common::shut_down_on_signal(pipeline.handle());
    common::complete(pipeline.run(async |record, effects| add(&to, record, effects)).await?)?;
    if demonstration.is_some() { show(&client, &to).await } else { Ok(()) }
}

/// Like the pipeline, this waits out an outage of any length.
async fn create_output(client: &Client, from: &str, to: &str) -> Result<(), Error> {
    loop {
        let created = async {
            let partitions = client.partitions(from).await?.len() as i32;
            client.create_topic(NewTopic::new(to).partitions(partitions)).await
        };
        match created.await {
            Err(error) if error.is_retriable() => tokio::time::sleep(Duration::from_millis(200)).await,
            // Whoever may not create topics is not told whether this one exists.
            Err(error) if matches!(error.kind(), ErrorKind::TopicExists | ErrorKind::Authorization) => {
                return Ok(());
            }
            result => return result,
        }
    }
}

async fn show(client: &Client, topic: &str) -> Result<(), Failure> {
    let mut consumer = client.consumer(ConsumerConfig::new())?;
    let partitions = consumer.assign_topic(topic, Start::Beginning).await?;
    for (partition, log) in client.watermarks(&partitions).await? {
        consumer.stop_at(&partition, Some(log.high_watermark()))?;
    }
    while let Some(batch) = consumer.recv().await? {
        for record in &batch {
            let [account, total] =
                [record.key(), record.value()].map(|text| text.unwrap_or_default().escape_ascii());
            say(format_args!("out: {account} {total}"));
        }
    }
    Ok(())
}
