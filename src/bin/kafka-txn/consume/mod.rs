//! `kafka-txn consume`.

mod format;
mod json;

use std::io::IsTerminal;

use clap::Args;
use format::Format;
use futures_util::FutureExt;
use kafka_txn::{Consumer, ConsumerConfig, Properties, Start};

use crate::escape::Separator;
use crate::failure::Failure;
use crate::options::{Common, connect};
use crate::output::{Halt, Output, reader_gone};
use crate::stop::Stop;

const EXAMPLES: &str = r"Examples:
  kafka-txn consume -b localhost:9092 -t orders -e
  kafka-txn consume -b localhost:9092 -t orders -o end -f '%p@%o %k: %s\n'
  kafka-txn consume -b localhost:9092 -t orders -p 0 -o 100 -c 10 -J
  kafka-txn consume -b localhost:9092 -t orders -e -X isolation.level=read_uncommitted";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Options {
    #[command(flatten)]
    common: Common,
    /// Where to start in each partition: beginning, end, an offset, -N before the end, or s@MILLISECONDS
    #[arg(short, long, default_value = "beginning", value_parser = origin, allow_negative_numbers = true)]
    offset: Origin,
    /// Stops after this many records
    #[arg(short, long)]
    count: Option<u64>,
    /// Stops at the last stable offset as it stands at the start
    #[arg(short, long)]
    exit_at_end: bool,
    /// Prints %t topic, %p partition, %o offset, %k key, %s value, %T timestamp, %h headers, %K key size,
    /// %S value size, %%, and escapes such as \n and \t [default: %s\n]
    #[arg(short, long, value_parser = Format::parser(), allow_hyphen_values = true)]
    format: Option<Format>,
    /// Prints each record as a line of JSON
    #[arg(short = 'J', long, conflicts_with_all = ["format", "key_separator", "delimiter"])]
    json: bool,
    /// Prints the key and SEP before each value
    #[arg(short = 'K', long, value_name = "SEP", value_parser = Separator::parser(), allow_hyphen_values = true)]
    #[arg(conflicts_with = "format")]
    key_separator: Option<Separator>,
    /// Prints SEP after each value instead of a line feed
    #[arg(short = 'D', long, value_name = "SEP", value_parser = Separator::parser(), allow_hyphen_values = true)]
    #[arg(conflicts_with = "format")]
    delimiter: Option<Separator>,
    /// Changes nothing: only errors are reported anyway
    #[arg(short, long, hide = true)]
    quiet: bool,
}

#[derive(Clone, Copy)]
enum Origin {
    At(Start),
    BeforeEnd(i64),
}

fn origin(text: &str) -> Result<Origin, &'static str> {
    let start = match (text, text.parse(), text.strip_prefix("s@").map(str::parse)) {
        ("beginning", ..) => Start::Beginning,
        ("end", ..) => Start::End,
        (_, Ok(offset @ 0..), _) => Start::Offset(offset),
        (_, Ok(negative), _) => return Ok(Origin::BeforeEnd(negative)),
        (.., Some(Ok(time @ 0..))) => Start::Timestamp(time),
        _ => return Err("use beginning, end, an offset, -N or s@MILLISECONDS"),
    };
    Ok(Origin::At(start))
}

pub(crate) async fn run(options: Options, stop: &Stop) -> Result<(), Failure> {
    let properties = options.common.properties()?;
    let mut output = Output::new(stop);
    let printed = print(&options, &properties, &mut output, stop).await;
    let flushed = output.flush().await;
    match printed.and(flushed) {
        // Without an end to reach, a signal is the normal way to finish.
        Err(Halt::Signal) if !options.exit_at_end && options.count.is_none() => Ok(()),
        result => result.or_else(Halt::into_result),
    }
}

async fn open(options: &Options, properties: &Properties) -> Result<Consumer, Failure> {
    let config = properties.apply_to_consumer(ConsumerConfig::new());
    config.validate().map_err(Failure::usage)?;
    let client = connect(properties).await?;
    let mut consumer = client.consumer(config).map_err(Failure::at_start)?;
    let partitions = options.common.partitions(&client).await?;
    match options.offset {
        Origin::At(start) => partitions.into_iter().try_for_each(|it| consumer.assign(it, start))?,
        Origin::BeforeEnd(negative) => {
            for (partition, bounds) in client.watermarks(&partitions).await? {
                let offset = bounds.last_stable_offset().saturating_add(negative);
                consumer.assign(partition, Start::Offset(offset.max(bounds.log_start_offset())))?;
            }
        }
    }
    if options.exit_at_end {
        consumer.stop_at_current_end().await?;
    }
    Ok(consumer)
}

async fn print(
    options: &Options,
    properties: &Properties,
    output: &mut Output,
    stop: &Stop,
) -> Result<(), Halt> {
    let plain = || Format::plain(options.key_separator.as_ref(), options.delimiter.as_ref());
    let (format, terminal) = (options.format.clone().unwrap_or_else(plain), std::io::stdout().is_terminal());
    let mut consumer = stop.unless_requested(open(options, properties)).await.ok_or(Halt::Signal)??;
    let mut remaining = options.count.unwrap_or(u64::MAX);
    while remaining > 0 {
        let event = match stop.unless_requested(consumer.recv()).now_or_never() {
            Some(event) => event,
            None => {
                output.flush().await?;
                tokio::select! {
                    event = stop.unless_requested(consumer.recv()) => event,
                    () = reader_gone() => return Err(Halt::ReaderGone),
                }
            }
        };
        // The consumer retries transient faults itself, and reports only those that have lasted.
        let Some(batch) = event.ok_or(Halt::Signal)?? else { break };
        for record in batch.iter().take(remaining.try_into().unwrap_or(usize::MAX)) {
            match options.json {
                true => json::append_record(&mut output.buffer, &record),
                false => format.append_record(&mut output.buffer, &record, terminal),
            }
            remaining -= 1;
            if output.is_full() {
                output.flush().await?;
            }
        }
    }
    Ok(())
}
