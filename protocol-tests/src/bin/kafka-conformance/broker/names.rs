//! The names that a run makes up. Each is recorded before a broker hears of it, so the cleanup misses none.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use protocol_tests::bed::unique;

/// In the order of the cleanup: open transactions hold groups and topics, and members hold groups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owned {
    TransactionalId(String),
    Member { group: String, id: String, classic: bool },
    Group(String),
    Topic(String),
}

pub(super) struct Names {
    stem: String,
    count: Cell<u32>,
    owned: RefCell<BTreeSet<Owned>>,
}

impl Names {
    pub(super) fn new(prefix: &str) -> Self {
        Self { stem: format!("{prefix}{}-", unique("run")), count: Cell::new(0), owned: RefCell::default() }
    }

    /// What all names of this run start with, and no other run's.
    pub(super) fn stem(&self) -> &str {
        &self.stem
    }

    /// A name that needs no cleanup.
    pub(super) fn unused(&self, kind: &str) -> String {
        self.count.set(self.count.get() + 1);
        format!("{}{kind}{}", self.stem, self.count.get())
    }

    pub(super) fn claim(&self, kind: &str, owned: fn(String) -> Owned) -> String {
        let name = self.unused(kind);
        self.record(owned(name.clone()));
        name
    }

    pub(super) fn record(&self, owned: Owned) {
        self.owned.borrow_mut().insert(owned);
    }

    pub(super) fn release(&self, owned: &Owned) {
        self.owned.borrow_mut().remove(owned);
    }

    pub(super) fn owned(&self) -> Vec<Owned> {
        self.owned.borrow().iter().cloned().collect()
    }

    /// A warning about what has not been released.
    pub(super) fn left_over(&self) -> Option<String> {
        let count = |kind: fn(&Owned) -> bool| self.owned.borrow().iter().filter(|it| kind(it)).count();
        let topics = count(|it| matches!(it, Owned::Topic(_)));
        let groups = count(|it| matches!(it, Owned::Group(_)));
        let ids = count(|it| matches!(it, Owned::TransactionalId(_)));
        (topics + groups + ids > 0).then(|| {
            let left = format!("{topics} topics, {groups} groups and {ids} open transactions");
            format!("up to {left} are left, under names that start with {}", self.stem)
        })
    }
}

/// A topic's name has at most 249 characters, and the run adds some thirty.
pub(super) fn parse_prefix(prefix: &str) -> Result<String, &'static str> {
    let legal = prefix.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    match legal && prefix.len() <= 200 {
        true => Ok(prefix.to_owned()),
        false => Err("it may have up to 200 of the characters a-z, A-Z, 0-9, `.`, `_` and `-`"),
    }
}
