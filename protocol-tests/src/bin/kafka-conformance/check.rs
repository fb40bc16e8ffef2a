//! What a check is, and how it can end.

use std::fmt::Display;
use std::time::Duration;

/// One rule, and the `body` that tries it. Each subcommand has its own type of body.
pub(crate) struct Check<B> {
    /// `area.what-holds`. Filters and reports refer to it, so it never changes.
    pub(crate) name: &'static str,
    /// The Kafka Improvement Proposal behind the rule.
    pub(crate) kip: u16,
    /// One sentence.
    pub(crate) rule: &'static str,
    pub(crate) body: B,
}

/// Why a check did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    /// The subject broke the rule, or hung, died or talked nonsense.
    Failed(String),
    /// The subject does not offer what the rule is about.
    Unsupported(String),
    /// The situation that the rule is about did not come about.
    Inconclusive(String),
}

/// The result of a check, or of a step of one.
pub(crate) type Checked<T = ()> = Result<T, Finding>;

impl Finding {
    pub(crate) fn failed(reason: impl Display) -> Self {
        Self::Failed(reason.to_string())
    }

    pub(crate) fn unsupported(reason: impl Display) -> Self {
        Self::Unsupported(reason.to_string())
    }

    pub(crate) fn inconclusive(reason: impl Display) -> Self {
        Self::Inconclusive(reason.to_string())
    }

    pub(crate) fn reason(&self) -> &str {
        let (Self::Failed(reason) | Self::Unsupported(reason) | Self::Inconclusive(reason)) = self;
        reason
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passed,
    Failed,
    Unsupported,
    Inconclusive,
}

impl Verdict {
    pub(crate) const ALL: [Self; 4] = [Self::Passed, Self::Failed, Self::Unsupported, Self::Inconclusive];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Unsupported => "unsupported",
            Self::Inconclusive => "inconclusive",
        }
    }
}

/// A check that has ended.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) name: &'static str,
    pub(crate) kip: u16,
    pub(crate) rule: &'static str,
    pub(crate) result: Checked,
    /// The lines of its [`Evidence`](crate::evidence::Evidence).
    pub(crate) exchange: Vec<String>,
    pub(crate) took: Duration,
}

impl Outcome {
    pub(crate) fn verdict(&self) -> Verdict {
        match self.result {
            Ok(()) => Verdict::Passed,
            Err(Finding::Failed(_)) => Verdict::Failed,
            Err(Finding::Unsupported(_)) => Verdict::Unsupported,
            Err(Finding::Inconclusive(_)) => Verdict::Inconclusive,
        }
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        self.result.as_ref().err().map(Finding::reason)
    }
}
