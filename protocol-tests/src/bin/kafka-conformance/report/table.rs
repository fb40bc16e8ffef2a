//! The report for a terminal. A row is printed as soon as its check ends.

use std::io::{self, Write};

use super::Report;
use crate::check::{Check, Outcome, Verdict};
use crate::text::printable;

pub(super) fn list<B>(checks: &[Check<B>], out: &mut dyn Write) -> io::Result<()> {
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    checks.iter().try_for_each(|it| writeln!(out, "{:width$}  KIP-{:<4} {}", it.name, it.kip, it.rule))
}

pub(super) fn heading(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for (name, value) in &report.facts {
        writeln!(out, "{name}: {}", printable(value))?;
    }
    writeln!(out)
}

pub(super) fn row(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let verdict = outcome.verdict();
    let label = if verdict == Verdict::Failed { "FAILED" } else { verdict.name() };
    write!(out, "{label:12} {:5.1} s  KIP-{:<4} {}", outcome.took.as_secs_f64(), outcome.kip, outcome.name)?;
    match outcome.reason().filter(|_| verdict == Verdict::Unsupported) {
        Some(reason) => writeln!(out, " ({})", printable(reason)),
        None => writeln!(out),
    }
}

/// What follows the rows: the proof of each failure, and the totals.
pub(super) fn ending(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for outcome in &report.outcomes {
        let Some(exchange) = report.exchange(outcome) else { continue };
        writeln!(out, "\n--- {}: {}", outcome.name, outcome.verdict().name())?;
        writeln!(out, "Rule:  {} (KIP-{})", outcome.rule, outcome.kip)?;
        if let Some(reason) = outcome.reason() {
            writeln!(out, "Found: {}", printable(reason))?;
        }
        exchange.iter().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
    }
    writeln!(out)?;
    report.warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", printable(warning)))?;
    let totals = Verdict::ALL.map(|verdict| format!("{} {}", report.count(verdict), verdict.name()));
    let ending = if report.interrupted { ", and then interrupted" } else { "" };
    writeln!(out, "{} in {:.1} s{ending}", totals.join(", "), report.took.as_secs_f64())
}
