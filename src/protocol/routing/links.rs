//! All links of one router, and the choice among them for a request that any broker can answer.

use std::time::Duration;

use super::link::{Lane, Link, Reach};
use crate::address::Address;
use crate::error::{Error, ErrorKind};
use crate::lean::{VecMap, sort_by_key};
use crate::protocol::Tick;

/// How long a silent address has before the next one is dialled beside it.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct Links {
    pub(super) links: VecMap<(Address, Lane), Link>,
    /// When each address was last passed over, counted in such events, and the failure if it was one.
    shunned: VecMap<Address, (u64, Option<Error>)>,
    shuns: u64,
}

impl Links {
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (&(Address, Lane), &mut Link)> {
        self.links.iter_mut()
    }

    pub(crate) fn is_connected(&self, key: &(Address, Lane)) -> bool {
        self.links.get(key).and_then(Link::connection).is_some()
    }

    pub(crate) fn is_open(&self, key: &(Address, Lane)) -> bool {
        self.links.get(key).is_some_and(Link::is_open)
    }

    pub(super) fn link(&mut self, address: &Address, lane: Lane) -> &mut Link {
        self.links.get_or_insert_with((address.clone(), lane), || Link::new(address.clone()))
    }

    /// Puts `address` last among the candidates.
    pub(super) fn shun(&mut self, address: &Address, failure: Option<Error>) {
        self.shuns += 1;
        self.shunned.insert(address.clone(), (self.shuns, failure));
    }

    /// A mark to pass to [`Self::all_failed_since`].
    pub(super) fn mark(&self) -> u64 {
        self.shuns
    }

    /// Forgets the unused links and the failures of addresses that are no longer `known`.
    pub(super) fn prune(&mut self, known: impl Fn(&Address) -> bool) {
        self.links.retain(|(address, _), link| known(address) || !link.is_unused());
        self.shunned.retain(|address, _| known(address));
    }

    /// Whether a broker has just turned suspect. It goes last among the candidates.
    pub(super) fn has_new_suspect(&mut self, tick: &mut Tick) -> bool {
        let links = self.links.values_mut();
        let suspects: Vec<_> =
            links.filter_map(|link| link.turns_suspect(tick).then(|| link.address().clone())).collect();
        suspects.iter().for_each(|address| self.shun(address, None));
        !suspects.is_empty()
    }

    /// Whether a connection waits for the next round to close it.
    pub(super) fn any_broken(&self) -> bool {
        self.links.values().any(Link::is_broken)
    }

    /// A frozen broker closes no connection. Once the cluster has dropped it, waiting out the request timeout
    /// would only use up the time of whatever transaction is open.
    pub(super) fn break_off_suspects(&mut self, is_listed: impl Fn(&Address) -> bool) {
        for link in self.links.values_mut().filter(|link| link.is_suspect() && !is_listed(link.address())) {
            link.break_off(Error::new(
                ErrorKind::Network,
                "the broker is silent, and the cluster no longer lists it",
            ));
        }
    }

    /// An address whose control link is ready, dialling towards one if there is none.
    ///
    /// The one that failed longest ago comes first. The bootstrap addresses are among the `candidates`,
    /// so when every known broker has failed, the client goes back to them (KIP-899).
    ///
    /// A login that one broker has just refused is not tried on the others. Unless one of them has a connection,
    /// the call goes to the one that refused, and fails there at once.
    pub(super) fn any(&mut self, tick: &mut Tick, mut candidates: Vec<Address>) -> Option<Address> {
        let control = |address: &Address| self.links.get(&(address.clone(), Lane::Control));
        let refused =
            candidates.iter().find(|it| control(it).and_then(|link| link.refusal(tick.now())).is_some());
        let refused = refused.cloned();
        if refused.is_some() {
            candidates.retain(|address| control(address).and_then(Link::connection).is_some());
        }
        sort_by_key(&mut candidates, |address| {
            let connection = control(address).and_then(Link::connection);
            let greeted = connection.is_some_and(|connection| connection.broker().is_some());
            (self.shunned.get(address).map(|(when, _)| *when), !greeted, connection.is_none())
        });
        for address in candidates {
            let link = self.link(&address, Lane::Control);
            let reach = link.reach(tick);
            // A link without a connection is dialled at the end of this round.
            let since = link.connection().map_or(tick.now(), |connection| connection.shaking_hands_since());
            match reach {
                Reach::Ready => return Some(address),
                Reach::Pending if !tick.reached(since + HEAD_START) => return None,
                Reach::Pending | Reach::Failed(_) => {}
            }
        }
        refused
    }

    /// The failures of all `candidates`, if each has failed since `mark` was taken.
    pub(super) fn all_failed_since(&self, mark: u64, candidates: &[Address]) -> Option<Error> {
        let failure = |address| self.shunned.get(address).filter(|(when, _)| *when > mark)?.1.as_ref();
        summarize(candidates.iter().map(failure).collect::<Option<_>>()?)
    }

    pub(super) fn latest_failures(&self) -> Option<Error> {
        summarize(self.shunned.values().filter_map(|(_, failure)| failure.as_ref()).collect())
    }
}

/// One error for several addresses. It is retriable if any of theirs is, unless a login was refused.
fn summarize(failures: Vec<&Error>) -> Option<Error> {
    if let Some(&refusal) = failures.iter().find(|it| it.kind() == ErrorKind::Authentication) {
        return Some(refusal.clone());
    }
    let first = failures.first()?;
    let kind = if failures.iter().any(|it| it.is_retriable()) { ErrorKind::Network } else { first.kind() };
    let shown: Vec<_> = failures.iter().take(3).map(ToString::to_string).collect();
    Some(Error::new(kind, shown.join("; ")))
}
