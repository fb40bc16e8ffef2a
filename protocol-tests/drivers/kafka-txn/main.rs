//! Lets `kafka-conformance client` check this crate. `docs/conformance-drivers.md` has the protocol.

mod lines;
mod session;

use kafka_txn::TcpConnector;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let mut session = session::Session::new(TcpConnector::default());
    lines::serve(async |command| session.obey(&command).await).await
}
