//! The flags that both subcommands have.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use kafka_txn::Properties;

use crate::Trouble;
use crate::check::Check;

/// Which checks to run, and where the report goes.
#[derive(Args)]
pub(crate) struct Common {
    /// Only the checks whose name contains one of these [default: all]
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Leaves out the checks whose name contains this; may be repeated
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Filters must match a whole name
    #[arg(long)]
    exact: bool,
    /// Prints the checks and their rules, and runs nothing
    #[arg(long)]
    pub(crate) list: bool,
    /// What goes to stdout
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub(crate) format: Format,
    /// Also writes the report to this file as JSON
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    pub(crate) json: Option<PathBuf>,
    /// Also writes the report to this file as JUnit XML
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    pub(crate) junit: Option<PathBuf>,
    /// Shows the exchange of every check, whatever its verdict
    #[arg(short, long)]
    pub(crate) verbose: bool,
    /// A check that takes longer fails
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=86_400))]
    deadline: Option<u64>,
    /// How many checks run at once
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Junit,
}

/// How fast a run goes.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// For each check, from its own start.
    pub(crate) deadline: Duration,
    pub(crate) jobs: usize,
}

impl Common {
    /// A filter that matches nothing is refused, since a misspelt name would otherwise pass.
    pub(crate) fn select<B>(
        &self,
        mut checks: Vec<Check<B>>,
        connection: Option<&Connection>,
    ) -> Result<Vec<Check<B>>, Trouble> {
        let matches = |filter: &String, check: &Check<B>| match self.exact {
            true => check.name == filter,
            false => check.name.contains(filter.as_str()),
        };
        let mut filters = self.filters.iter().chain(&self.skip);
        if let Some(idle) = filters.find(|filter| !checks.iter().any(|check| matches(filter, check))) {
            // It may hold a password, or be a word of one that the shell split off its `-X`.
            return Err(if idle.contains('=') {
                "no check has `=` in its name; a setting needs -X in front of it".into()
            } else if connection.is_some_and(|it| !it.settings.is_empty()) {
                "a filter matches no check; --list shows their names, and a setting with spaces needs quotes"
                    .into()
            } else {
                format!("no check matches `{idle}`; --list shows their names").into()
            });
        }
        checks.retain(|check| {
            let named = |filters: &[String]| filters.iter().any(|filter| matches(filter, check));
            (self.filters.is_empty() || named(&self.filters)) && !named(&self.skip)
        });
        match checks.is_empty() {
            true => Err("--skip leaves no check to run".into()),
            false => Ok(checks),
        }
    }

    /// The subcommand's `usual` pace, with what the flags change.
    pub(crate) fn pace(&self, usual: Pace) -> Pace {
        Pace {
            deadline: self.deadline.map_or(usual.deadline, Duration::from_secs),
            jobs: self.jobs.map_or(usual.jobs, usize::from),
        }
    }
}

/// How to reach a cluster, as for `kafka-txn`.
#[derive(Args)]
pub(crate) struct Connection {
    /// The brokers to start from [default: the property bootstrap.servers]
    #[arg(short, long, value_name = "HOST:PORT[,...]")]
    brokers: Option<String>,
    /// A properties file, in Java's format or kcat's; may be repeated, and -X wins over it
    #[arg(short = 'F', long = "config-file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A setting under librdkafka's or Java's name; may be repeated
    // Kept as text here, since clap would echo a password along with an error.
    #[arg(short = 'X', long = "property", value_name = "PROPERTY=VALUE")]
    settings: Vec<String>,
}

impl Connection {
    /// The settings, with `-b` as `bootstrap.servers`.
    pub(crate) fn properties(&self) -> Result<Properties, Trouble> {
        let mut properties = Properties::load(&self.files, &self.settings)?;
        if let Some(brokers) = &self.brokers {
            properties.set("bootstrap.servers", brokers)?;
        }
        if properties.get("bootstrap.servers").is_none() {
            return Err("name a broker with -b HOST:PORT or -X bootstrap.servers".into());
        }
        properties.validate_client()?;
        Ok(properties)
    }
}
