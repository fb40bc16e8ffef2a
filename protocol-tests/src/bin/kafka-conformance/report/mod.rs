//! The report of a run, and where it goes.

mod json;
mod junit;
mod table;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::Trouble;
use crate::check::{Check, Outcome, Verdict};
use crate::options::{Common, Format};

pub(crate) struct Report {
    /// The subcommand.
    suite: &'static str,
    verbose: bool,
    pub(crate) facts: Vec<(&'static str, String)>,
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) warnings: Vec<String>,
    pub(crate) interrupted: bool,
    pub(crate) hindrance: Option<String>,
    pub(crate) took: Duration,
}

impl Report {
    pub(crate) fn new(suite: &'static str, verbose: bool) -> Self {
        let (facts, outcomes, warnings, hindrance) = Default::default();
        Self {
            suite,
            verbose,
            facts,
            outcomes,
            warnings,
            interrupted: false,
            hindrance,
            took: Duration::ZERO,
        }
    }

    pub(crate) fn count(&self, verdict: Verdict) -> usize {
        self.outcomes.iter().filter(|outcome| outcome.verdict() == verdict).count()
    }

    /// Why the run is no success even if no check failed.
    pub(crate) fn shortfall(&self) -> Option<&str> {
        let judged = self.count(Verdict::Passed) + self.count(Verdict::Failed);
        let interrupted = self.interrupted.then_some("stopped by a signal");
        let idle =
            (judged == 0).then_some("nothing could be checked: each check was unsupported or inconclusive");
        interrupted.or(self.hindrance.as_deref()).or(idle)
    }

    /// The outcome's exchange, if the report shows it.
    fn exchange<'a>(&self, outcome: &'a Outcome) -> Option<&'a [String]> {
        let telling = matches!(outcome.verdict(), Verdict::Failed | Verdict::Inconclusive);
        (telling || self.verbose).then_some(&outcome.exchange)
    }

    fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        match format {
            Format::Table => table::ending(self, &mut out),
            Format::Json => json::report(self, &mut out),
            Format::Junit => junit::report(self, &mut out),
        }?;
        out.flush()
    }
}

/// Stdout, and the files of `--json` and `--junit`.
pub(crate) struct Outputs {
    stdout: Format,
    files: Vec<(Format, PathBuf, File)>,
}

impl Outputs {
    pub(crate) fn open(options: &Common) -> Result<Self, Trouble> {
        if options.json.is_some() && options.json == options.junit {
            return Err("--json and --junit name the same file".into());
        }
        let mut files = Vec::new();
        for (format, path) in [(Format::Json, &options.json), (Format::Junit, &options.junit)] {
            if let Some(path) = path {
                let file = File::create(path).map_err(|error| format!("cannot write {path:?}: {error}"))?;
                files.push((format, path.clone(), file));
            }
        }
        Ok(Self { stdout: options.format, files })
    }

    pub(crate) fn heading(&self, report: &Report) {
        self.while_running(|out| table::heading(report, out));
    }

    pub(crate) fn row(&self, outcome: &Outcome) {
        self.while_running(|out| table::row(outcome, out));
    }

    /// A stdout that is gone must not stop the run from tidying up, and the last write meets its error again.
    fn while_running(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if self.stdout == Format::Table {
            _ = write(&mut io::stdout());
        }
    }

    pub(crate) fn write(self, report: &Report) -> Result<(), Trouble> {
        let printed = to_stdout(|out| report.write(self.stdout, out));
        for (format, path, mut file) in self.files {
            report.write(format, &mut file).map_err(|error| format!("cannot write {path:?}: {error}"))?;
        }
        printed
    }
}

/// What `--list` does.
pub(crate) fn list<B>(checks: &[Check<B>], options: &Common) -> Result<ExitCode, Trouble> {
    match options.format {
        Format::Table => to_stdout(|out| table::list(checks, out)),
        Format::Json => to_stdout(|out| json::list(checks, out)),
        Format::Junit => Err("--list has the formats table and json".into()),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// A reader that has had enough, such as `head`, is no error.
fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Trouble> {
    match write(&mut io::stdout()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to stdout: {error}").into())
        }
        _ => Ok(()),
    }
}
