//! The keys and values of one lane's records, end to end in a few large buffers.
//!
//! An allocation for each record would cost more than all the rest of sending it.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

const SMALLEST_CHUNK: usize = 512;
const LARGEST_CHUNK: usize = 64 << 10;

/// First in, first out. No record lies across two chunks.
#[derive(Default)]
pub(super) struct Copies {
    full: VecDeque<Bytes>,
    filling: BytesMut,
    bytes: usize,
}

impl Copies {
    #[inline]
    pub(super) fn push(&mut self, key: &[u8], payload: &[u8]) {
        let size = key.len() + payload.len();
        if self.filling.capacity() - self.filling.len() < size {
            self.make_room(size);
        }
        self.filling.extend_from_slice(key);
        self.filling.extend_from_slice(payload);
        self.bytes += size;
    }

    /// A chunk is as large as what the lane holds, so that thousands of quiet lanes hold little.
    fn make_room(&mut self, size: usize) {
        let next = BytesMut::with_capacity(self.bytes.clamp(SMALLEST_CHUNK, LARGEST_CHUNK).max(size));
        let full = std::mem::replace(&mut self.filling, next);
        self.full.extend((!full.is_empty()).then(|| full.freeze()));
    }

    /// The oldest record, which has this size.
    #[inline]
    pub(super) fn pop(&mut self, size: usize) -> Bytes {
        self.bytes -= size;
        let Some(oldest) = self.full.front_mut() else {
            let record = self.filling.split_to(size).freeze();
            if self.bytes == 0 && record.len() + self.filling.capacity() > SMALLEST_CHUNK {
                self.filling = BytesMut::new();
            }
            return record;
        };
        let record = oldest.split_to(size);
        if oldest.is_empty() {
            self.full.pop_front();
        }
        record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_any_size_come_back_whole_and_in_order() {
        let (mut copies, mut model, mut random) =
            (Copies::default(), VecDeque::new(), fastrand::Rng::with_seed(0));
        for _ in 0..5000 {
            if random.bool() {
                let size = [0, 1, 100, 600, 70_000][random.usize(..5)];
                let record: Vec<_> = (0..size).map(|index| (index + model.len()) as u8).collect();
                copies.push(&record[..size / 3], &record[size / 3..]);
                model.push_back(record);
            } else if let Some(expected) = model.pop_front() {
                assert_eq!(copies.pop(expected.len()), expected);
            }
        }
    }
}
