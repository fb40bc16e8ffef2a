//! The exchange that a check has with its subject, kept as proof of the verdict.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};

use crate::text::shortened;

const MAX_LINES: usize = 400;

/// The latest lines of an exchange. Clones write to the same lines, which outlive a check that is given up.
#[derive(Clone, Default)]
pub(crate) struct Evidence(Arc<Mutex<Lines>>);

#[derive(Default)]
struct Lines {
    /// Each line, and how often it came in a row.
    latest: VecDeque<(String, u64)>,
    dropped: u64,
}

impl Evidence {
    /// Adds a line. It may hold any text of the subject's, since the reports escape it.
    pub(crate) fn note(&self, line: impl Display) {
        let line = shortened(line.to_string());
        let mut lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match lines.latest.back_mut() {
            Some((last, times)) if *last == line => *times += 1,
            _ => lines.latest.push_back((line, 1)),
        }
        if lines.latest.len() > MAX_LINES {
            lines.latest.pop_front();
            lines.dropped += 1;
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let lines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let gap = (lines.dropped > 0).then(|| format!("({} earlier lines)", lines.dropped));
        let latest = lines.latest.iter().map(|(line, times)| match times {
            1 => line.clone(),
            _ => format!("{line} ({times} times)"),
        });
        gap.into_iter().chain(latest).collect()
    }
}
