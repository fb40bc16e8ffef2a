//! The rules for a broker, by area.

/// An area's table. A row has the name, the transaction versions, the KIP, the function and the rule. It makes
/// one check for each version, or a single one if it has no transaction to speak of.
macro_rules! checks {
    ($($name:literal [$($version:ident)*] $kip:literal $run:ident $rule:literal;)*) => {
        pub(super) fn checks() -> Vec<Check<Body>> {
            let mut all = Vec::new();
            $(all.extend(checks!(@row $name [$($version)*] $kip $run $rule));)*
            all
        }
    };
    (@row $name:literal [] $kip:literal $run:ident $rule:literal) => {
        [Body::check($name, $kip, $rule, Protocol::V1, |lab| Box::pin($run(lab)))]
    };
    (@row $name:literal [$($version:ident)+] $kip:literal $run:ident $rule:literal) => {
        [$(Body::check(
            concat!($name, ".", stringify!($version)), $kip, $rule, checks!(@$version), |lab| Box::pin($run(lab)),
        )),+]
    };
    (@v1) => { Protocol::V1 };
    (@v2) => { Protocol::V2 };
}

mod aborted;
mod describe;
mod end_txn;
mod fencing;
mod init;
mod markers;
mod offsets;
mod prepared;
mod sequences;
mod stable;
mod timeouts;
mod writes;

use futures::future::LocalBoxFuture;
use kafka_protocol::messages::ApiKey;
use protocol_tests::raw::code::*;
use protocol_tests::raw::{ABORT, Batch, COMMIT, COMMITTED, Protocol, UNCOMMITTED};

use super::answer::{ensure, expect};
use super::group::{Group, NO_OFFSET};
use super::lab::{Lab, NEWEST};
use super::log::Read;
use super::partition::Partition;
use super::subject::Subject;
use super::transaction::Txn;
use crate::check::{Check, Checked, Finding};
use crate::evidence::Evidence;

/// The codes of a leader or a group coordinator for a transaction's write in an old epoch.
const OLD_EPOCH: [i16; 4] =
    [INVALID_PRODUCER_EPOCH, PRODUCER_FENCED, TRANSACTION_ABORTABLE, INVALID_TXN_STATE];
/// Their codes for a write that belongs to no transaction.
const UNREGISTERED: [i16; 2] = [TRANSACTION_ABORTABLE, INVALID_TXN_STATE];

type Function = for<'a> fn(&'a Lab<'a>) -> LocalBoxFuture<'a, Checked>;

pub(super) struct Body {
    protocol: Protocol,
    function: Function,
}

impl Body {
    fn check(
        name: &'static str,
        kip: u16,
        rule: &'static str,
        protocol: Protocol,
        function: Function,
    ) -> Check<Self> {
        Check { name, kip, rule, body: Self { protocol, function } }
    }

    pub(super) async fn attempt(&self, subject: &Subject, evidence: Evidence) -> Checked {
        if !subject.speaks(self.protocol) {
            return Err(Finding::unsupported("needs transaction version 2"));
        }
        let lab = Lab::open(subject, self.protocol, evidence).await?;
        (self.function)(&lab).await?;
        lab.close();
        Ok(())
    }
}

/// The timeouts come first, so that the others run while they wait.
pub(super) fn all() -> Vec<Check<Body>> {
    let areas = [
        timeouts::checks,
        init::checks,
        sequences::checks,
        fencing::checks,
        writes::checks,
        end_txn::checks,
        markers::checks,
        stable::checks,
        aborted::checks,
        offsets::checks,
        prepared::checks,
        describe::checks,
    ];
    areas.iter().flat_map(|area| area()).collect()
}

/// A transaction with one record in a new partition, and the record's offset.
async fn open<'a>(lab: &'a Lab<'a>) -> Checked<(Partition<'a>, Txn<'a>, i64)> {
    let (partition, mut txn) = (lab.partition().await?, lab.txn().await?);
    let offset = txn.write(&partition).await?;
    Ok((partition, txn, offset))
}

/// Demands that an offset in an old epoch is refused.
async fn refuses_offsets(group: &Group<'_>, outdated: &Txn<'_>) -> Checked {
    let answer = group.commit_in(outdated, 2).await?;
    if answer.result.is_ok() {
        // Without a marker, the write would hang a partition that other groups share. The cleanup aborts this one.
        group.write_in(&outdated.successor().await?, 3).await?;
    }
    answer.refused(OLD_EPOCH)
}
