//! Runs the program, and reads its report.

use std::fmt;
use std::process::Command;

use serde_json::Value;

pub(crate) const KIT: &str = env!("CARGO_BIN_EXE_kafka-conformance");
pub(crate) const DRIVER: &str = concat!("'", env!("CARGO_BIN_EXE_kafka-txn-driver"), "'");
pub(crate) const BROKEN_DRIVER: &str = concat!("'", env!("CARGO_BIN_EXE_broken-driver"), "'");

pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) report: Value,
}

pub(crate) struct Outcome {
    pub(crate) name: String,
    pub(crate) verdict: String,
    pub(crate) reason: String,
    pub(crate) exchange: String,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}\n{}", self.name, self.verdict, self.reason, self.exchange)
    }
}

pub(crate) fn assert_all_pass<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) {
    let (passed, others): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(|it| it.verdict == "passed");
    assert!(others.is_empty(), "{}", others.iter().map(ToString::to_string).collect::<String>());
    assert!(passed.len() >= 40, "only {} checks ran", passed.len());
}

pub(crate) fn run(arguments: &[&str]) -> Run {
    let output = Command::new(KIT).args(["client", "--format", "json"]).args(arguments).output().unwrap();
    let report = serde_json::from_slice(&output.stdout);
    let report =
        report.unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(&output.stderr)));
    Run { status: output.status.code(), report }
}

impl Run {
    pub(crate) fn outcomes(&self) -> Vec<Outcome> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let outcome = |check: &Value| Outcome {
            name: text(&check["name"]),
            verdict: text(&check["verdict"]),
            reason: text(&check["reason"]),
            exchange: check["exchange"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|line| text(line) + "\n")
                .collect(),
        };
        self.report["checks"].as_array().unwrap().iter().map(outcome).collect()
    }
}

/// The outcomes of the `checks`, or of all. Some checks need a client with short timeouts, which may give up on
/// a busy machine. So an inconclusive one gets a second try, by itself.
pub(crate) fn conclusive(arguments: &[&str], checks: &[&str]) -> Vec<Outcome> {
    let attempt =
        |checks: &[&str]| run(&[arguments, &["--exact", "--jobs", "32"], checks].concat()).outcomes();
    let confirmed = |outcome: Outcome| match &*outcome.verdict {
        "inconclusive" => attempt(&[&outcome.name]).remove(0),
        _ => outcome,
    };
    attempt(checks).into_iter().map(confirmed).collect()
}

pub(crate) fn names() -> Vec<String> {
    run(&["--list"]).outcomes().into_iter().map(|outcome| outcome.name).collect()
}
