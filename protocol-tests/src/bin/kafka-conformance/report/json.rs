//! The report as one JSON document.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::Report;
use crate::check::{Check, Verdict};
use crate::text::is_unprintable;

pub(super) fn list<B>(checks: &[Check<B>], out: &mut dyn Write) -> io::Result<()> {
    let checks = checks.iter().map(|it| json!({ "name": it.name, "kip": it.kip, "rule": it.rule }));
    write(&json!({ "checks": Value::from_iter(checks) }), out)
}

pub(super) fn report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let facts = report.facts.iter().map(|(name, value)| (name.replace(' ', "_"), json!(value)));
    let totals = Verdict::ALL.map(|verdict| (verdict.name().to_owned(), json!(report.count(verdict))));
    let checks = report.outcomes.iter().map(|outcome| {
        json!({
            "name": outcome.name,
            "kip": outcome.kip,
            "rule": outcome.rule,
            "verdict": outcome.verdict().name(),
            "reason": outcome.reason(),
            "exchange": report.exchange(outcome),
            "seconds": outcome.took.as_secs_f64(),
        })
    });
    let document = json!({
        "suite": report.suite,
        "subject": Map::from_iter(facts),
        "totals": Map::from_iter(totals),
        "checks": Value::from_iter(checks),
        "warnings": report.warnings,
        "interrupted": report.interrupted,
        "shortfall": report.shortfall(),
        "seconds": report.took.as_secs_f64(),
    });
    write(&document, out)
}

/// serde_json escapes only the controls below a space. The others can occur only in strings.
fn write(document: &Value, out: &mut dyn Write) -> io::Result<()> {
    for character in format!("{document:#}\n").chars() {
        match character != '\n' && is_unprintable(character) {
            true => write!(out, "\\u{:04x}", u32::from(character)),
            false => write!(out, "{character}"),
        }?;
    }
    Ok(())
}
