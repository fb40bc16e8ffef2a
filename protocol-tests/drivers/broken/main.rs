//! A client with defects, which shows that the checks of `kafka-conformance client` can fail.
//!
//! It is this crate's driver, with each defect put in either above the client or between it and its socket.

mod batches;
mod defect;
mod fetches;
#[path = "../kafka-txn/lines.rs"]
mod lines;
mod messages;
mod misuse;
#[path = "../kafka-txn/session.rs"]
mod session;
mod wire;

use clap::Parser;

/// A driver for `kafka-conformance client` whose client is broken on purpose.
#[derive(Parser)]
struct Options {
    #[arg(value_enum)]
    defects: Vec<defect::Defect>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let mut client = misuse::Misuse::new(wire::Wire::new(Options::parse().defects));
    lines::serve(async |command| client.obey(command).await).await
}
