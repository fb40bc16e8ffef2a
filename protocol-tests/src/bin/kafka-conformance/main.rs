//! Checks a broker's or a client's claim to Kafka's transactions. `docs/conformance.md` is the reference.

mod broker;
mod check;
mod client;
mod evidence;
mod options;
mod report;
mod run;
mod text;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Why a run could not take place. It ends the program with status 2.
type Trouble = Box<dyn std::error::Error>;

const EXAMPLES: &str = "\
Examples:
  kafka-conformance broker -b localhost:9092
  kafka-conformance broker -b localhost:9092 --junit report.xml sequence. fencing.
  kafka-conformance broker --list
  kafka-conformance client --driver 'python3 driver.py'

Exit status:
  0  A check passed, and none failed
  1  A check failed
  2  Bad usage, or the run could not start, was cut short or could check nothing";

/// Checks brokers and clients against the rules of Kafka's idempotence and transactions.
#[derive(Parser)]
#[command(name = "kafka-conformance", after_help = EXAMPLES)]
enum Command {
    /// Checks a broker with raw requests, on topics, groups and ids of its own
    Broker(broker::Options),
    /// Checks a client in any language through the fault proxy, by way of a driver
    Client(client::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let status = match Command::parse() {
        Command::Broker(options) => broker::run(options).await,
        Command::Client(options) => client::run(options).await,
    };
    status.unwrap_or_else(|trouble| {
        _ = writeln!(std::io::stderr(), "kafka-conformance: {}", text::printable(&trouble.to_string()));
        ExitCode::from(2)
    })
}
