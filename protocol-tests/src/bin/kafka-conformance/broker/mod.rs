//! The subcommand `broker`.

mod answer;
mod checks;
mod cleanup;
mod group;
mod lab;
mod log;
mod names;
mod partition;
mod subject;
#[cfg(test)]
mod tests;
mod transaction;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, value_parser};
use kafka_txn::testing::Cluster;
use kafka_txn::{Client, Properties};

use self::names::Names;
use self::subject::Subject;
use crate::options::{Common, Connection, Pace};
use crate::run::Run;
use crate::{Trouble, report};

/// The deadline covers a transaction's timeout and the ten seconds between Kafka's looks for overdue ones.
const PACE: Pace = Pace { deadline: Duration::from_secs(30), jobs: 16 };

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    connection: Connection,
    /// Checks kafka-txn's in-process cluster, at this transaction version
    #[arg(long, value_name = "1|2", value_parser = value_parser!(i16).range(1..=2), conflicts_with = "Connection")]
    in_process: Option<i16>,
    /// What the name of each topic, group and transactional id starts with
    #[arg(long, default_value = "kafka-conformance-", value_parser = names::parse_prefix)]
    prefix: String,
    /// Demands Apache Kafka's very answers, even where others would serve a client as well
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    common: Common,
}

pub(crate) async fn run(options: Options) -> Result<ExitCode, Trouble> {
    let Options { connection, in_process, prefix, strict, common } = options;
    let checks = common.select(checks::all(), Some(&connection))?;
    if common.list {
        return report::list(&checks, &common);
    }
    let (cluster, properties) = match in_process {
        Some(level) => {
            let cluster = Cluster::builder().brokers(3).transaction_version(level).start().await?;
            let properties = Properties::parse([format!("bootstrap.servers={}", cluster.bootstrap())])?;
            (Some(cluster), properties)
        }
        None => (None, connection.properties()?),
    };
    let (mut run, pace) = (Run::start("broker", &common)?, common.pace(PACE));
    let address = properties.get("bootstrap.servers").unwrap_or_default().to_owned();
    run.fact("address", if cluster.is_some() { "in process" } else { &address });

    let builder = move || properties.apply_to_client(Client::builder([&address]));
    let discovery = Subject::discover(builder, Names::new(&prefix), strict, pace.deadline);
    let subject = run.unless_interrupted(discovery).await.ok_or("stopped by a signal")??;
    run.fact("brokers", subject.brokers.len());
    run.fact("transaction version", subject.transaction_level());
    run.fact("mode", if strict { "strict" } else { "lenient" });
    run.fact("prefix", subject.names.stem());

    run.checks(&checks, pace, async |check, evidence| check.body.attempt(&subject, evidence).await).await;
    run.unless_interrupted(cleanup::run(&subject)).await.into_iter().flatten().for_each(|it| run.warn(it));
    if let Some(left) = subject.names.left_over() {
        run.warn(left);
    }
    if subject.denied.get() {
        run.hindered(format!("the login lacks permissions on names that start with `{prefix}`"));
    }
    run.finish()
}
