//! Batch buffers under a byte budget.
//!
//! A buffer is charged from when it is taken until the last request or delivery that refers to it is
//! gone. Free buffers stay only while the budget has room for them.

use std::mem;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use crate::cpu;
use crate::driver::lock;
use crate::lean::VecMap;

/// Small, so that many idle partitions pin little.
const SMALLEST: usize = 1024;
/// What is kept about a batch beside its records.
const BOOKKEEPING: usize = 1024;
/// Thousands of smaller buffers that grow in turn leave holes in the heap, of up to half their size.
const PACKS_WELL: usize = 256 << 10;
/// Under a budget this small, neither adds up to much.
const SMALL_BUDGET: usize = 8 << 20;

#[derive(Debug)]
pub(super) struct Pool {
    budget: usize,
    /// A permit per byte. Waiters are served in order, and nobody gets past them.
    available: Semaphore,
    free: Mutex<Free>,
}

#[derive(Debug, Default)]
struct Free {
    by_charge: VecMap<usize, Vec<Vec<u8>>>,
    charges: usize,
}

#[derive(Debug)]
pub(super) struct Buffer {
    pub(super) bytes: Vec<u8>,
    charge: usize,
    pool: Arc<Pool>,
}

impl Pool {
    pub(super) fn new(budget: usize) -> Arc<Self> {
        Arc::new(Self { budget, available: Semaphore::new(budget), free: Mutex::default() })
    }

    pub(super) fn try_take(self: &Arc<Self>, size: usize) -> Option<Buffer> {
        let charge = self.charge_for(size);
        self.available.try_acquire_many(charge as u32).ok()?.forget();
        Some(self.buffer(size, charge))
    }

    pub(super) async fn take(self: &Arc<Self>, size: usize) -> Buffer {
        let charge = self.charge_for(size);
        // The semaphore is never closed.
        mem::forget(self.available.acquire_many(charge as u32).await);
        self.buffer(size, charge)
    }

    pub(super) fn in_use(&self) -> usize {
        self.budget - self.available.available_permits()
    }

    /// Waiters take every byte that comes free, so this is true whenever there are any.
    pub(super) fn is_exhausted(&self) -> bool {
        self.available.available_permits() == 0
    }

    /// Few distinct sizes make buffers reusable. The cap lets the largest record through on its own.
    fn capacity_for(&self, size: usize) -> usize {
        size.max(SMALLEST).next_power_of_two().min(self.budget)
    }

    fn charge_for(&self, size: usize) -> usize {
        let capacity = self.capacity_for(size);
        let has_overhead = capacity < PACKS_WELL && self.budget > SMALL_BUDGET;
        capacity + if has_overhead { capacity / 2 + BOOKKEEPING } else { 0 }
    }

    fn buffer(self: &Arc<Self>, size: usize, charge: usize) -> Buffer {
        let mut free = lock(&self.free);
        let reused = free.pop(charge).filter(|bytes| bytes.capacity() >= size);
        while free.charges > self.available.available_permits() {
            let Some((&largest, _)) = free.by_charge.iter().rfind(|(_, buffers)| !buffers.is_empty()) else {
                break;
            };
            free.pop(largest);
        }
        drop(free);
        Buffer {
            bytes: reused.unwrap_or_else(|| Vec::with_capacity(self.capacity_for(size).max(size))),
            charge,
            pool: self.clone(),
        }
    }
}

impl Free {
    fn pop(&mut self, charge: usize) -> Option<Vec<u8>> {
        self.by_charge.get_mut(&charge)?.pop().inspect(|_| self.charges -= charge)
    }
}

impl Buffer {
    /// Has the next `bytes` of room loaded into the cache. A buffer that has been through the queue is no longer
    /// there, and releasing the slot's lock waits for every write.
    #[inline]
    pub(super) fn warm(&mut self, bytes: usize) {
        const CACHE_LINE: usize = 64;
        /// More would wait for memory as well.
        const MOST_LINES: usize = 16;
        let lines = (bytes / CACHE_LINE + 1).min(MOST_LINES);
        let room = self.bytes.spare_capacity_mut();
        (1..=lines).filter_map(|line| room.get(line * CACHE_LINE)).for_each(cpu::prefetch);
    }

    /// Moves the contents to a buffer of `size` bytes, if that is `reserved` or the budget allows it now.
    #[cold]
    pub(super) fn grow(&mut self, size: usize, reserved: &mut Option<Buffer>) -> bool {
        let reserved = reserved.take().filter(|it| it.bytes.capacity() >= size);
        let Some(mut larger) = reserved.or_else(|| self.pool.try_take(size)) else { return false };
        larger.bytes.extend_from_slice(&self.bytes);
        *self = larger;
        true
    }

    /// Replaces the contents, moving to a smaller buffer if one is to be had.
    pub(super) fn replace(&mut self, contents: &[u8]) {
        if self.pool.charge_for(contents.len()) != self.charge
            && let Some(fitting) = self.pool.try_take(contents.len())
        {
            *self = fitting;
        }
        self.bytes.clear();
        self.bytes.reserve_exact(contents.len());
        self.bytes.extend_from_slice(contents);
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut bytes = mem::take(&mut self.bytes);
        let capacity = bytes.capacity();
        if capacity == self.pool.capacity_for(capacity) && self.charge == self.pool.charge_for(capacity) {
            bytes.clear();
            let mut free = lock(&self.pool.free);
            free.charges += self.charge;
            free.by_charge.get_or_default(self.charge).push(bytes);
        }
        self.pool.available.add_permits(self.charge);
    }
}
