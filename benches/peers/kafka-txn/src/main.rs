//! This client, through its public API and with its defaults but for the shared settings. `api=threads` uses
//! tokio's multi-threaded runtime, as several senders always do, and `api=names` names the topic in every send.

mod clients;
mod produce;
mod read;
mod transactions;
mod watched;

use common::Args;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

async fn spawned(args: &'static Args) -> Result {
    match args.workload.as_str() {
        "produce" => produce::bulk(args).await,
        "produce-await" => produce::awaited(args).await,
        "produce-serial" => produce::serial(args).await,
        "produce-paced" => produce::paced(args).await,
        "txn-produce" => transactions::txn_produce(args).await,
        "commit-rate" => transactions::commit_rate(args).await,
        "consume" => read::consume(args).await,
        other => Err(format!("this contestant has no workload `{other}`").into()),
    }
}

fn main() -> Result {
    let args: &Args = Box::leak(Box::new(Args::parse()));
    let mut runtime = match args.text("api") == "threads" || args.senders() > 1 {
        true => tokio::runtime::Builder::new_multi_thread(),
        false => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    // A pipeline's meter is shared without a lock, so those cannot be spawned.
    match args.workload.as_str() {
        "copy" => runtime.block_on(read::copy(args)),
        "count" => runtime.block_on(read::count(args)),
        "watched-produce" => runtime.block_on(watched::produce(args)),
        "watched-consume" => runtime.block_on(watched::consume(args)),
        "watched-copy" => runtime.block_on(watched::copy(args)),
        _ => runtime.block_on(runtime.spawn(spawned(args)))?,
    }
}
