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

use std::cell::Cell;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::driver::Driver;
use self::stage::{HITCH, Stage};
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
    let checks = options.common.select(checks::all(), None)?;
    let Some(command) = options.driver.filter(|_| !options.common.list) else {
        return report::list(&checks, &options.common);
    };
    allow_more_files();
    let pace = options.common.pace(PACE);
    let mut run = Run::start("client", &options.common)?;
    let opening = Venue::open(options.brokers.as_deref(), options.transaction_version);
    let venue = run.unless_interrupted(opening).await.ok_or("stopped by a signal")??;
    let introduction = introduce(&command, pace.deadline.min(INTRODUCTION));
    let client = run.unless_interrupted(introduction).await.ok_or("stopped by a signal")??;
    run.fact("client", client);
    run.fact("cluster", &venue.description);
    run.fact("prefix", venue.stem());

    let hitches = Cell::new(0);
    run.checks(&checks, pace, async |check, evidence| {
        let started = Instant::now();
        let ended = match attempt(check.body, &venue, &command, evidence.clone()).await {
            // A client with short timeouts can give up only because the machine is busy.
            Err(Finding::Inconclusive(why)) if started.elapsed() < pace.deadline / 3 => {
                evidence.note(format_args!("the check starts again, since {why}"));
                attempt(check.body, &venue, &command, evidence).await
            }
            ended => ended,
        };
        if matches!(&ended, Err(Finding::Inconclusive(why)) if why.starts_with(HITCH)) {
            hitches.set(hitches.get() + 1);
        }
        ended
    })
    .await;
    if hitches.get() > 0 {
        run.hindered(format!("{HITCH} on the cluster in {} of the checks", hitches.get()));
    }

    match run.unless_interrupted(venue.tidy()).await {
        Some(problems) => problems.into_iter().for_each(|problem| run.warn(problem)),
        None => run.warn(format!("topics, groups and open transactions may be left, under {}", venue.stem())),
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

/// The client's name and version. A driver that runs and gives none is left to fail each check.
async fn introduce(command: &str, patience: Duration) -> Result<String, Trouble> {
    let mut driver =
        Driver::spawn(command, "driver", &Transcript::new()).map_err(|it| it.reason().to_owned())?;
    match tokio::time::timeout(patience, driver.greet()).await {
        Ok(Ok(client)) => Ok(client),
        Ok(Err(finding)) => match driver.exit_code().await {
            // What `sh` gives for a command that is not executable, and for one that is not found.
            Some(126 | 127) => Err(format!("--driver cannot be run: {}", finding.reason()).into()),
            _ => Ok(format!("unknown: {}", finding.reason())),
        },
        Err(_) => Ok(format!("unknown: no reply to `hello` within {patience:?}")),
    }
}
