//! A broker's answer to one request, and what a check can demand of it.

use std::fmt::{self, Debug, Display};

use kafka_txn::ErrorCode;

use crate::check::{Checked, Finding};

#[must_use]
pub(super) struct Answer<T = ()> {
    /// The request, in words.
    pub(super) request: String,
    /// What the value is, such as "offset". Empty if there is no value to show.
    pub(super) label: &'static str,
    /// The value, or the error code.
    pub(super) result: Result<T, i16>,
    pub(super) strict: bool,
}

impl<T: Debug> Answer<T> {
    pub(super) fn accepted(self) -> Checked<T> {
        let finding = self.unlike("success");
        self.result.map_err(|_| finding)
    }

    fn unlike(&self, expected: impl Display) -> Finding {
        Finding::failed(format_args!("{self}; expected {expected}"))
    }

    fn show(&self, result: &Result<T, i16>) -> String {
        match result {
            Ok(_) if self.label.is_empty() => "success".to_owned(),
            Ok(value) => format!("{} {value:?}", self.label),
            Err(code) => ErrorCode::new(*code).to_string(),
        }
    }
}

impl<T: Debug + PartialEq> Answer<T> {
    pub(super) fn gives(self, value: T) -> Checked {
        self.one_of([Ok(value)])
    }

    /// As [`one_of`](Self::one_of), for error codes.
    pub(super) fn refused<const N: usize>(self, codes: [i16; N]) -> Checked {
        self.one_of(codes.map(Err))
    }

    /// The first is Apache Kafka's answer. The others serve a client as well, and pass unless the run is strict.
    pub(super) fn one_of<const N: usize>(self, results: [Result<T, i16>; N]) -> Checked {
        let allowed = &results[..if self.strict { N.min(1) } else { N }];
        if allowed.contains(&self.result) {
            return Ok(());
        }
        Err(self.unlike(allowed.iter().map(|it| self.show(it)).collect::<Vec<_>>().join(" or ")))
    }
}

impl<T: Debug> Display for Answer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", self.request, self.show(&self.result))
    }
}

pub(super) fn expect<T: Debug + PartialEq>(what: &str, found: T, expected: T) -> Checked {
    ensure(found == expected, format_args!("{what}: {found:?}; expected {expected:?}"))
}

pub(super) fn ensure(holds: bool, otherwise: impl Display) -> Checked {
    if holds { Ok(()) } else { Err(Finding::failed(otherwise)) }
}
