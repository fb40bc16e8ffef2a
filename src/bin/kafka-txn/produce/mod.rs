//! `kafka-txn produce`.

mod feed;
mod idempotent;
mod input;
mod prepare;
mod transactional;

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use feed::Feed;
use futures_util::TryFutureExt;
use input::Input;
use kafka_txn::{ProducerConfig, Properties};

use crate::escape::Separator;
use crate::failure::Failure;
use crate::options::{Common, connect};
use crate::stop::Stop;
use crate::txn::TokenFile;

const EXAMPLES: &str = r"Examples:
  echo 'alice:250' | kafka-txn produce -b localhost:9092 -t deposits -K :
  kafka-txn produce -b localhost:9092 -t orders --transactional-id loader < orders.txt
  tail -f log | kafka-txn produce -b localhost:9092 -t logs --transactional-id tail --transaction-size 100
  kafka-txn produce -b localhost:9092 -t orders --transactional-id loader --prepare orders.token < orders.txt
  find . -print0 | kafka-txn produce -b localhost:9092 -t files -D '\0' -z zstd";

/// The producer's default.
const RECORD_LIMIT: usize = 1 << 20;
/// Even with short timeouts, a new cluster gets the time to set up its transaction coordinator.
const SHORTEST_BLOCK: Duration = Duration::from_secs(15);
/// The usual `transaction.max.timeout.ms`, since the timeout aborts a prepared transaction too.
const PREPARED_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// What the producer would wait without that long timeout.
const USUAL_BLOCK: Duration = Duration::from_secs(60);

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Options {
    #[command(flatten)]
    common: Common,
    /// Splits a key off each line at the first SEP; a line without one has a null key
    #[arg(short = 'K', long, value_name = "SEP", value_parser = Separator::parser(), allow_hyphen_values = true)]
    key_separator: Option<Separator>,
    /// Splits the input on SEP instead of line ends, and changes no byte
    #[arg(short = 'D', long, value_name = "SEP", value_parser = Separator::parser(), allow_hyphen_values = true)]
    delimiter: Option<Separator>,
    /// Compresses with none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC")]
    compression: Option<String>,
    /// Writes all of stdin as one transaction, fencing any earlier producer with this id
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,
    /// Commits every N lines and at the end, and prints `committed TOTAL` each time
    #[arg(long, value_name = "N")]
    transaction_size: Option<NonZeroU64>,
    /// Leaves the transaction prepared, and saves its token in FILE for `txn commit` or `txn abort`
    #[arg(long, value_name = "FILE", conflicts_with = "transaction_size")]
    prepare: Option<PathBuf>,
    /// Also commits an offset of the group ID.witness, which keeps the outcome known after ID is used again
    #[arg(long, requires = "prepare")]
    witness: bool,
}

pub(crate) async fn run(options: Options, stop: &Stop) -> Result<(), Failure> {
    let mut properties = options.common.properties()?;
    for (name, flag) in
        [("compression.type", &options.compression), ("transactional.id", &options.transactional_id)]
    {
        flag.iter().try_for_each(|value| properties.set(name, value)).map_err(Failure::usage)?;
    }
    let transactional_id = options.transactional_id.as_deref().or(properties.get("transactional.id"));
    if options.transaction_size.is_some() && transactional_id.is_none() {
        return Err(Failure::usage("--transaction-size needs --transactional-id"));
    }
    if options.prepare.is_some() && transactional_id.is_none() {
        return Err(Failure::usage("--prepare needs --transactional-id"));
    }
    let token_file = options.prepare.as_deref().map(TokenFile::reserve).transpose()?;
    let record_limit = properties.get("message.max.bytes").and_then(|it| it.parse().ok());
    let longest =
        record_limit.unwrap_or(RECORD_LIMIT) + options.key_separator.as_ref().map_or(0, |it| it.0.len());
    let feed = || {
        let input = Input::stdin(options.delimiter.as_ref(), longest);
        Feed::new(input, options.key_separator.as_ref(), options.common.partition)
    };
    let (config, topic) = (config(&properties, token_file.is_some()), &options.common.topic);
    transactional_id
        .map_or_else(|| config.validate(), |_| config.validate_transactional())
        .map_err(Failure::usage)?;

    // Stdin is left alone until the producer is ready.
    let client = start(stop, connect(&properties)).await?;
    match transactional_id {
        None => {
            let producer = start(stop, client.producer(config).map_err(Failure::at_start)).await?;
            let topic = start(stop, producer.topic(topic).map_err(Failure::at_start)).await?;
            idempotent::write(&producer, &topic, feed(), stop).await
        }
        Some(id) => {
            let mut producer =
                start(stop, client.transactional_producer(id, config).map_err(Failure::at_start)).await?;
            let topic = start(stop, producer.topic(topic).map_err(Failure::at_start)).await?;
            if options.witness {
                start(stop, producer.keep_witness(&options.common.topic).map_err(Failure::from)).await?;
            }
            if let Some(file) = token_file {
                return prepare::write(producer, &topic, feed(), file, stop).await;
            }
            let size = options.transaction_size.map_or(u64::MAX, NonZeroU64::get);
            transactional::write(producer, &topic, feed(), size, stop).await?;
            stop.unless_requested(transactional::await_markers(&client, id)).await;
            Ok(())
        }
    }
}

async fn start<T>(stop: &Stop, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    stop.unless_requested(step)
        .await
        .unwrap_or_else(|| Err(Failure::interrupted().and("nothing was written")))
}

/// Whoever shortens a timeout wants to hear of a failure sooner, so the other waits shrink with it.
fn config(properties: &Properties, prepares: bool) -> ProducerConfig {
    let timeouts = ["delivery.timeout.ms", "transaction.timeout.ms"].into_iter();
    let longest = timeouts.filter_map(|name| properties.get(name)?.parse().ok()).max();
    let mut defaults = ProducerConfig::new();
    if prepares {
        let timeout = PREPARED_TIMEOUT.max(Duration::from_millis(longest.unwrap_or(0)));
        defaults = defaults.transaction_timeout(timeout).max_block(USUAL_BLOCK);
    }
    if let Some(milliseconds) = longest {
        defaults = defaults.max_block(Duration::from_millis(milliseconds).max(SHORTEST_BLOCK));
    }
    properties.apply_to_producer(defaults)
}
