//! Turns transfers into debits and credits exactly once, while the processor is aborted, crashed and fenced.
//!
//! Start with `processor.rs`, which is the part to copy. `story.rs` mistreats it, and `audit.rs` checks
//! the result.

mod audit;
mod bank;
mod process;
mod processor;
mod story;

use std::io::Write;
use std::process::ExitCode;

use bank::{Bank, Failure};
use clap::Parser;
use kafka_txn::testing::Cluster;
use kafka_txn::{Error, ErrorKind, PipelineError, PipelineErrorKind, Properties};

/// Turns transfers into debits and credits while the processor is aborted, crashed and fenced, and exits
/// with 0 only if an audit finds nothing lost, doubled or torn.
#[derive(Parser)]
#[command(name = "ledger")]
struct Options {
    /// A real cluster [default: three brokers inside this process]
    #[arg(short, long, value_name = "HOST:PORT[,...]")]
    brokers: Option<String>,
    /// A properties file; may be repeated
    #[arg(short = 'F', value_name = "FILE")]
    files: Vec<std::path::PathBuf>,
    /// A setting under librdkafka's or Java's name; may be repeated
    #[arg(short = 'X', value_name = "PROPERTY=VALUE")]
    properties: Vec<String>,
    /// The number of transfers
    #[arg(short = 'n', long, default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(20..=10_000_000))]
    transfers: u64,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(failure) = run(Options::parse()).await else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "ledger: {failure}");
    let is_usage = failure.downcast_ref().map(Error::kind) == Some(ErrorKind::Config)
        || failure.downcast_ref().map(PipelineError::kind) == Some(PipelineErrorKind::Config);
    ExitCode::from(if is_usage { 2 } else { 1 })
}

async fn run(options: Options) -> Result<(), Failure> {
    // Unlike `println!`, this does not panic on a closed pipe, so the topics are still cleaned up.
    let say = |line: String| drop(writeln!(std::io::stdout(), "{line}"));
    let properties = Properties::load(&options.files, &options.properties)?;
    properties.validate_producer()?;
    let cluster;
    let bootstrap = match options.brokers.as_deref().or(properties.get("bootstrap.servers")) {
        Some(brokers) => brokers.to_owned(),
        None => {
            cluster = Cluster::builder().brokers(3).start().await?;
            say("Started three brokers inside this process. Pass -b HOST:PORT to use real ones.".into());
            cluster.bootstrap()
        }
    };
    let audit = story::tell(&Bank::new(bootstrap, properties, options.transfers), say).await?;
    if audit.is_clean() { Ok(()) } else { Err("the audit failed".into()) }
}
