//! Runs checks side by side, each within its deadline, and reports on them.

use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Trouble;
use crate::check::{Check, Checked, Finding, Outcome, Verdict};
use crate::evidence::Evidence;
use crate::options::{Common, Pace};
use crate::report::{Outputs, Report};
use crate::text::shortened;

/// One run of a subcommand: [`start`](Self::start), [`checks`](Self::checks), tidying up, [`finish`](Self::finish).
pub(crate) struct Run {
    report: Report,
    outputs: Outputs,
    started: Instant,
    signals: [Signal; 2],
}

impl Run {
    /// Opens the report's files, so that a bad path is found before anything is checked.
    pub(crate) fn start(suite: &'static str, options: &Common) -> Result<Self, Trouble> {
        Ok(Self {
            report: Report::new(suite, options.verbose),
            outputs: Outputs::open(options)?,
            started: Instant::now(),
            signals: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
        })
    }

    /// Tells something of the subject, such as its version. Facts head the report.
    pub(crate) fn fact(&mut self, name: &'static str, value: impl ToString) {
        self.report.facts.push((name, shortened(value.to_string())));
    }

    /// Tells of a problem that is no check's verdict, such as a topic that could not be deleted.
    pub(crate) fn warn(&mut self, warning: impl ToString) {
        self.report.warnings.push(shortened(warning.to_string()));
    }

    /// Tells why checks could not be made, through no fault of the subject's. The run is then no success.
    pub(crate) fn hindered(&mut self, why: String) {
        self.report.hindrance = Some(why);
    }

    /// Gives `work` up at the next SIGINT or SIGTERM.
    pub(crate) async fn unless_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let done = tokio::select! {
            done = work => Some(done),
            () = interruption(&mut self.signals) => None,
        };
        self.report.interrupted |= done.is_none();
        done
    }

    /// Calls `attempt` for each check. Its future is dropped at the deadline, or at a signal.
    pub(crate) async fn checks<B>(
        &mut self,
        checks: &[Check<B>],
        pace: Pace,
        attempt: impl AsyncFn(&Check<B>, Evidence) -> Checked,
    ) {
        self.outputs.heading(&self.report);
        let mut running = stream::iter(checks)
            .map(|check| judge(check, pace.deadline, &attempt))
            .buffer_unordered(pace.jobs);
        while let Some(Some(outcome)) = self.unless_interrupted(running.next()).await {
            self.outputs.row(&outcome);
            self.report.outcomes.push(outcome);
        }
        if self.report.interrupted {
            _ = writeln!(std::io::stderr(), "kafka-conformance: tidying up; a second signal stops that");
        }
        self.report.outcomes.sort_by_key(|it| checks.iter().position(|check| check.name == it.name));
    }

    /// Writes the reports, and gives the exit status.
    pub(crate) fn finish(mut self) -> Result<ExitCode, Trouble> {
        self.report.took = self.started.elapsed();
        self.outputs.write(&self.report)?;
        match (self.report.count(Verdict::Failed), self.report.shortfall()) {
            (0, None) => Ok(ExitCode::SUCCESS),
            (0, Some(why)) => Err(why.into()),
            _ => Ok(ExitCode::FAILURE),
        }
    }
}

async fn interruption([interrupt, terminate]: &mut [Signal; 2]) {
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
}

/// Runs one check to its verdict.
pub(crate) async fn judge<B>(
    check: &Check<B>,
    deadline: Duration,
    attempt: &impl AsyncFn(&Check<B>, Evidence) -> Checked,
) -> Outcome {
    let (evidence, started) = (Evidence::default(), Instant::now());
    let attempt = AssertUnwindSafe(attempt(check, evidence.clone())).catch_unwind();
    let mut result = match tokio::time::timeout(deadline, attempt).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(Finding::failed("the check panicked, which is a bug in kafka-conformance")),
        Err(_) => Err(Finding::failed(format_args!("not finished within the deadline of {deadline:?}"))),
    };
    if let Err(Finding::Failed(reason) | Finding::Unsupported(reason) | Finding::Inconclusive(reason)) =
        &mut result
    {
        *reason = shortened(std::mem::take(reason));
    }
    let Check { name, kip, rule, .. } = *check;
    Outcome { name, kip, rule, result, exchange: evidence.lines(), took: started.elapsed() }
}
