//! State that commits with the output. This file is the map in memory, [`format`] what its changelog holds, and
//! [`changelog`] writes and restores that.

pub(super) mod changelog;
mod format;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::config::Settings;
use super::error::PipelineError;
use crate::lean::sort_by;

/// About what the map and the allocator add to each key and value.
const ENTRY_OVERHEAD: usize = 96;

type Key = Arc<[u8]>;
type Value = Box<[u8]>;

/// The memory that all partitions' states share.
#[derive(Debug)]
pub(super) struct Budget {
    limit: usize,
    /// The most that one key and its value may have, since they are one record of the changelog.
    entry_limit: usize,
    used: AtomicUsize,
}

impl Budget {
    /// `None` in a pipeline without state.
    pub(super) fn of(settings: &Settings) -> Option<Arc<Self>> {
        settings.state_bytes.map(|limit| Self::new(limit, settings.producer.record_limit()))
    }

    fn new(limit: usize, record_limit: usize) -> Arc<Self> {
        let entry_limit = record_limit.saturating_sub(format::ENTRY_FRAMING);
        Arc::new(Self { limit, entry_limit, used: AtomicUsize::new(0) })
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }
}

/// One input partition's keys and values, in order of key.
///
/// Its changes commit in the same transaction as the output and the offsets, and are undone if that aborts. It
/// follows its partition to another instance.
pub struct State {
    entries: BTreeMap<Key, Value>,
    /// Each change since the last checkpoint, with the value that it replaced.
    journal: Vec<(Key, Option<Value>)>,
    journal_bytes: usize,
    bytes: usize,
    /// `None` in a pipeline without state.
    budget: Option<Arc<Budget>>,
    fault: Option<Fault>,
}

#[derive(Clone, Copy)]
enum Fault {
    NotEnabled,
    OverBudget,
    EntryTooLarge(usize),
}

impl State {
    pub(super) fn new(budget: Option<Arc<Budget>>) -> Self {
        Self {
            entries: BTreeMap::new(),
            journal: Vec::new(),
            journal_bytes: 0,
            bytes: 0,
            budget,
            fault: None,
        }
    }

    /// The value of `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.entries.get(key.as_ref()).map(|value| &**value)
    }

    /// Sets the value of `key`. The pipeline stops at this record if that exceeds the budget, or if the key and the
    /// value come within 8 bytes of the [record size limit](crate::ProducerConfig::max_record_bytes).
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref());
        let bytes = key.len() + value.len();
        if self.budget.as_ref().is_some_and(|budget| bytes > budget.entry_limit) {
            self.fault.get_or_insert(Fault::EntryTooLarge(bytes));
        }
        self.change(key, Some(value));
    }

    /// Removes `key`, if it is there.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        if self.entries.contains_key(key.as_ref()) {
            self.change(key.as_ref(), None);
        }
    }

    /// All entries, in order of key.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.entries.iter().map(|(key, value)| (&**key, &**value))
    }

    /// The entries whose keys are in `range`, such as `"a".."c"`, in order. A range that runs backwards is empty.
    pub fn range<K: AsRef<[u8]>, R: RangeBounds<K>>(
        &self,
        range: R,
    ) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> + use<'_, K, R> {
        let bounds = (range.start_bound().map(K::as_ref), range.end_bound().map(K::as_ref));
        let runs_backwards = match bounds {
            (Bound::Included(start), Bound::Included(end)) => start > end,
            (
                Bound::Included(start) | Bound::Excluded(start),
                Bound::Included(end) | Bound::Excluded(end),
            ) => start >= end,
            _ => false,
        };
        let entries = (!runs_backwards).then(|| self.entries.range::<[u8], _>(bounds));
        entries.into_iter().flatten().map(|(key, value)| (&**key, &**value))
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn change(&mut self, key: &[u8], value: Option<&[u8]>) {
        // The record is going to fail, and must not take any more memory first.
        if self.fault.is_none() {
            let (key, old) = self.set(key, value.map(Value::from));
            self.journal_bytes += size(&key, old.as_deref().or(Some(&[])));
            self.journal.push((key, old));
        }
    }

    /// Returns the value that was there.
    fn set(&mut self, key: &[u8], value: Option<Value>) -> (Key, Option<Value>) {
        let added = size(key, value.as_deref());
        let (key, old) = match value {
            None => self
                .entries
                .remove_entry(key)
                .map_or_else(|| (key.into(), None), |(key, old)| (key, Some(old))),
            Some(value) => {
                match self.entries.range_mut::<[u8], _>((Bound::Included(key), Bound::Included(key))).next() {
                    Some((key, old)) => (key.clone(), Some(std::mem::replace(old, value))),
                    None => {
                        let key = Key::from(key);
                        (key.clone(), self.entries.insert(key, value))
                    }
                }
            }
        };
        let removed = size(&key, old.as_deref());
        self.bytes = self.bytes + added - removed;
        if let Some(budget) = self.budget.as_ref().filter(|_| added != removed) {
            let before = budget.used.fetch_add(added.wrapping_sub(removed), Ordering::Relaxed);
            if added > removed && before + added - removed > budget.limit {
                self.fault = Some(Fault::OverBudget);
            }
        }
        (key, old)
    }

    #[inline]
    pub(super) fn note_use(&mut self) {
        if self.budget.is_none() {
            self.fault = Some(Fault::NotEnabled);
        }
    }

    #[inline]
    pub(super) fn check(&self) -> Result<(), PipelineError> {
        self.fault.map_or(Ok(()), |fault| Err(self.explain(fault)))
    }

    /// Judges the size as it is now, whatever it was on the way.
    fn check_budget(&mut self) -> Result<(), PipelineError> {
        self.fault =
            self.budget.as_ref().filter(|budget| budget.used() > budget.limit).map(|_| Fault::OverBudget);
        self.check()
    }

    #[cold]
    fn explain(&self, fault: Fault) -> PipelineError {
        match (fault, &self.budget) {
            (Fault::OverBudget, Some(budget)) => PipelineError::state(format_args!(
                "the state exceeds its budget of {} bytes, of which this partition has {} in {} keys",
                budget.limit,
                self.bytes,
                self.len()
            )),
            (Fault::EntryTooLarge(bytes), Some(budget)) => PipelineError::state(format_args!(
                "a key and its value have {bytes} bytes, and the record size limit leaves room for {}",
                budget.entry_limit
            )),
            _ => PipelineError::config(
                "the processor uses state, and the pipeline has none: set `PipelineConfig::state`",
            ),
        }
    }

    /// The number of changes since the last checkpoint.
    #[inline]
    pub(super) fn changes(&self) -> usize {
        self.journal.len()
    }

    #[inline]
    pub(super) fn journal_bytes(&self) -> usize {
        self.journal_bytes
    }

    /// Takes back all changes but the first `kept`.
    pub(super) fn undo(&mut self, kept: usize) {
        for (key, old) in self.journal.split_off(kept).into_iter().rev() {
            self.journal_bytes -= size(&key, old.as_deref().or(Some(&[])));
            self.set(&key, old);
        }
        self.fault = None;
    }

    /// The keys that the changes after the first `skipped` have left with another value, and that value.
    pub(super) fn changed(&self, skipped: usize) -> Vec<(&[u8], Option<&[u8]>)> {
        let mut firsts: Vec<_> = self.journal[skipped..].iter().collect();
        sort_by(&mut firsts, |(one, _), (other, _)| one.cmp(other));
        firsts.dedup_by(|(later, _), (first, _)| later == first);
        let compared = firsts.into_iter().map(|(key, old)| (&**key, old.as_deref(), self.get(key)));
        compared.filter(|(_, old, new)| old != new).map(|(key, _, new)| (key, new)).collect()
    }

    pub(super) fn committed(&mut self) {
        (self.journal, self.journal_bytes) = (Vec::new(), 0);
    }
}

fn size(key: &[u8], value: Option<&[u8]>) -> usize {
    value.map_or(0, |value| key.len() + value.len() + ENTRY_OVERHEAD)
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.used.fetch_sub(self.bytes, Ordering::Relaxed);
        }
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").field("len", &self.len()).field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Model = BTreeMap<Vec<u8>, Vec<u8>>;

    fn contents(state: &State) -> Model {
        state.iter().map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
    }

    #[test]
    fn no_range_panics() {
        let mut state = State::new(Some(Budget::new(1 << 20, 1 << 20)));
        ["a", "b", "c"].iter().for_each(|key| state.put(key, ""));
        assert_eq!((state.range("a".."c").count(), state.range("b"..="b").count()), (2, 1));
        assert_eq!(state.range("c".."a").count() + state.range("c"..="a").count(), 0);
        assert_eq!(state.range::<&str, _>((Bound::Excluded("b"), Bound::Excluded("b"))).count(), 0);
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest())]

        #[test]
        fn a_checkpoint_is_reached_by_its_changes_and_left_by_undoing_them(
            checkpoints in prop::collection::vec((prop::collection::vec((0..6u8, prop::option::of(0..3usize)), 0..20), any::<bool>()), 1..6),
        ) {
            let budget = Budget::new(1 << 20, 1 << 20);
            let (mut state, mut changelog) = (State::new(Some(budget.clone())), Model::new());
            for (changes, commits) in checkpoints {
                for (key, length) in changes {
                    match length {
                        Some(length) => state.put([key], vec![key; length]),
                        None => state.delete([key]),
                    }
                }
                if commits {
                    for (key, value) in state.changed(0) {
                        let old = match value {
                            Some(value) => changelog.insert(key.to_vec(), value.to_vec()),
                            None => changelog.remove(key),
                        };
                        prop_assert_ne!(old.as_deref(), value);
                    }
                    state.committed();
                } else {
                    state.undo(0);
                }
                prop_assert_eq!(&contents(&state), &changelog);
                prop_assert_eq!(state.journal_bytes(), 0);
                prop_assert_eq!(budget.used(), changelog.iter().map(|(key, value)| size(key, Some(value))).sum::<usize>());
            }
            drop(state);
            prop_assert_eq!(budget.used(), 0);
        }
    }
}
