//! The client checks. A body brings a situation about, and its stage then compares the logs with all that was
//! reported. So a body asserts only what the history cannot show.

mod commits;
mod fencing;
mod formats;
mod groups;
mod producing;
mod reading;
mod transactions;

use futures::future::LocalBoxFuture;
use kafka_txn::ErrorCode;
use kafka_txn::testing::Fault;

use super::producer::LONG_OUTAGE;
use super::stage::Stage;
use crate::check::{Check, Checked};

pub(super) type Body = for<'a> fn(&'a Stage<'a>) -> LocalBoxFuture<'a, Checked>;

/// Defines `checks()` from entries of the form `"name", KIP, "rule", function(arguments after the stage);`.
macro_rules! checks {
    ($($name:literal, $kip:literal, $rule:literal, $body:ident($($argument:expr),*);)*) => {
        pub(super) fn checks() -> Vec<crate::check::Check<super::Body>> {
            vec![$(crate::check::Check {
                name: $name,
                kip: $kip,
                rule: $rule,
                body: |stage| Box::pin($body(stage, $($argument),*)),
            }),*]
        }
    };
}
use checks;

pub(super) fn all() -> Vec<Check<Body>> {
    let areas = [
        producing::checks(),
        transactions::checks(),
        commits::checks(),
        fencing::checks(),
        reading::checks(),
        formats::checks(),
        groups::checks(),
    ];
    areas.into_iter().flatten().collect()
}

/// The broker answers with `code` and applies nothing.
fn refusal(code: ErrorCode) -> Fault {
    Fault::error(code)
}

/// The broker applies the request and still answers with `code`.
fn applied_but(code: ErrorCode) -> Fault {
    Fault::error_after_applying(code)
}

/// Keeps the faults up until the client gives its `work` up, or its hasty timeouts are well past. A client may
/// go on trying beyond them, which is the only way to stay exact.
async fn outlast<T>(stage: &Stage<'_>, work: impl Future<Output = Checked<T>>) -> Checked<T> {
    let mut work = std::pin::pin!(work);
    let in_time = tokio::time::timeout(LONG_OUTAGE, &mut work).await;
    stage.note("the faults are healed");
    stage.faults().clear();
    match in_time {
        Ok(done) => done,
        Err(_) => work.await,
    }
}
