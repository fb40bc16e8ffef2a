//! Checks a client through the fault proxy. `docs/conformance-drivers.md` describes the drivers.

mod batch;
mod checks;
mod consumer;
mod copier;
mod driver;
mod job;
mod producer;
mod seed;
mod stage;
mod transcript;
mod venue;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::driver::Driver;
use self::stage::Stage;
use self::transcript::Transcript;
use self::venue::Venue;
use crate::check::{Checked, Finding};
use crate::evidence::Evidence;
use crate::options::{Common, Pace};
use crate::run::Run;
use crate::{Trouble, report};

/// The deadline outlasts the 45 s for which Kafka keeps a silent member of a KIP-848 group.
const PACE: Pace = Pace { deadline: Duration::from_secs(90), jobs: 16 };
const INTRODUCTION: Duration = Duration::from_secs(20);
const OPEN_FILES: u64 = 10_240;

#[derive(Args)]
#[command(after_help = "By default 16 checks run at once, and each has a deadline of 90 s.")]
pub(crate) struct Options {
    /// Starts one instance of the client; run by `sh -c`, many times at once
    #[arg(long, value_name = "COMMAND", required_unless_present = "list")]
    driver: Option<String>,
    /// A real cluster, without TLS or SASL [default: three brokers in this process]
    #[arg(short, long, value_name = "HOST:PORT[,...]")]
    brokers: Option<String>,
    /// The transaction.version of the brokers in this process
    #[arg(long, value_name = "1|2", default_value_t = 2, conflicts_with = "brokers")]
    #[arg(value_parser = value_parser!(i16).range(1..=2))]
    transaction_version: i16,
    #[command(flatten)]
    common: Common,
}

pub(crate) async fn run(options: Options) -> Result<ExitCode, Trouble> {
    let checks = options.common.select(checks::all())?;
    let Some(command) = options.driver.filter(|_| !options.common.list) else {
        return report::list(&checks, &options.common);
    };
    allow_more_files();
    let pace = options.common.pace(PACE);
    let mut run = Run::start("client", &options.common)?;
    let opening = Venue::open(options.brokers.as_deref(), options.transaction_version);
    let venue = run.unless_interrupted(opening).await.ok_or("stopped by a signal")??;
    let introduction = introduce(&command, pace.deadline.min(INTRODUCTION));
    let client = run.unless_interrupted(introduction).await.ok_or("stopped by a signal")?;
    run.fact("client", client.unwrap_or_else(|finding| format!("unknown: {}", finding.reason())));
    run.fact("cluster", &venue.description);

    run.checks(&checks, pace, async |check, evidence| {
        let started = Instant::now();
        match attempt(check.body, &venue, &command, evidence.clone()).await {
            // A client with short timeouts can give up only because the machine is busy.
            Err(Finding::Inconclusive(why)) if started.elapsed() < pace.deadline / 3 => {
                evidence.note(format_args!("the check starts again, since {why}"));
                attempt(check.body, &venue, &command, evidence).await
            }
            ended => ended,
        }
    })
    .await;

    for problem in run.unless_interrupted(venue.tidy()).await.unwrap_or_default() {
        run.warn(problem);
    }
    run.finish()
}

async fn attempt(body: checks::Body, venue: &Venue, command: &str, evidence: Evidence) -> Checked {
    let stage = Stage::new(venue, command, evidence).await?;
    match body(&stage).await {
        // A lie counts even if the client never got as far as the rule.
        ended @ (Ok(()) | Err(Finding::Inconclusive(_))) => stage.judge().await.and(ended),
        ended => ended,
    }
}

/// Each connection of a driver takes up to three sockets here, so a run can pass the usual limit of 1,024.
fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// The client's name and version.
async fn introduce(command: &str, patience: Duration) -> Checked<String> {
    match tokio::time::timeout(patience, Driver::start(command, "driver", &Transcript::new())).await {
        Ok(driver) => Ok(driver?.client.clone()),
        Err(_) => Err(Finding::failed(format_args!("no reply to `hello` within {patience:?}"))),
    }
}
