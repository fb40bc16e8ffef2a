//! The subcommand `broker`.

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use kafka_txn::{Client, ProducerConfig};

use crate::check::{Check, Finding};
use crate::options::{Common, Connection, Pace};
use crate::run::Run;
use crate::{Trouble, report};

const PACE: Pace = Pace { deadline: Duration::from_secs(30), jobs: 16 };

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    common: Common,
}

pub(crate) async fn run(Options { connection, common }: Options) -> Result<ExitCode, Trouble> {
    let rule = "InitProducerId without a transactional id gives a producer id.";
    let checks = common.select(vec![Check { name: "init.idempotent", kip: 98, rule, body: () }])?;
    if common.list {
        return report::list(&checks, &common);
    }
    let properties = connection.properties()?;
    let mut run = Run::start("broker", &common)?;
    let bootstrap = properties.get("bootstrap.servers");
    let client = properties.apply_to_client(Client::builder(bootstrap)).connect().await?;
    run.fact("address", bootstrap.unwrap_or_default());
    run.checks(&checks, common.pace(PACE), async |_, evidence| {
        evidence.note("InitProducerId");
        client.producer(ProducerConfig::new()).await.map(drop).map_err(Finding::failed)
    })
    .await;
    run.finish()
}
