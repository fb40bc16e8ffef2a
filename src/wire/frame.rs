//! A connection's bytes in both directions: frames that are each an `i32` size and that many bytes.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::buf::Limit;
use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::WireError;

/// Below this size, copying a batch is cheaper than giving it a segment of its own.
const COPY_BELOW: usize = 2048;

/// One request being encoded. Large record batches are referred to, not copied.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub(super) bytes: Vec<u8>,
    /// Each goes before the byte of `bytes` at its index.
    spliced: Vec<(usize, Bytes)>,
}

impl Output {
    pub(super) fn new() -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.put_i32(0);
        Self { bytes, spliced: Vec::new() }
    }

    pub(super) fn splice(&mut self, shared: &Bytes) {
        if shared.len() < COPY_BELOW {
            self.bytes.extend_from_slice(shared);
        } else {
            self.spliced.push((self.bytes.len(), shared.clone()));
        }
    }

    /// Fills in the frame's size and queues the frame.
    pub(super) fn finish(mut self, queue: &mut Segments) -> Result<(), WireError> {
        let total = self.bytes.len() + self.spliced.iter().map(|(_, shared)| shared.len()).sum::<usize>();
        let size = i32::try_from(total - 4).map_err(|_| WireError::new("it exceeds 2 GiB"))?;
        self.bytes[..4].copy_from_slice(&size.to_be_bytes());
        let (own, mut from) = (Bytes::from(self.bytes), 0);
        for (at, shared) in self.spliced {
            queue.segments.extend([own.slice(from..at), shared]);
            from = at;
        }
        queue.segments.extend(Some(own.slice(from..)).filter(|rest| !rest.is_empty()));
        queue.queued += total as u64;
        Ok(())
    }
}

/// Frames that wait for the socket.
#[derive(Debug, Default)]
pub(crate) struct Segments {
    segments: VecDeque<Bytes>,
    queued: u64,
    written: u64,
}

impl Segments {
    /// The bytes ever queued, which is where the latest frame ends.
    pub(crate) fn queued(&self) -> u64 {
        self.queued
    }

    /// The bytes ever handed to the socket.
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// Fills `slices` with what to write next, and returns how many it filled.
    pub(crate) fn slices<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        slices.iter_mut().zip(&self.segments).map(|(slice, segment)| *slice = IoSlice::new(segment)).count()
    }

    pub(crate) fn advance(&mut self, mut count: usize) {
        while let Some(front) = self.segments.front_mut() {
            let step = count.min(front.len());
            front.advance(step);
            count -= step;
            self.written += step as u64;
            if !front.is_empty() {
                break;
            }
            self.segments.pop_front();
        }
    }
}

const SMALL_READ: usize = 16 << 10;
const SPARE_BUFFERS: usize = 4;
const SMALL_SPARE: usize = 2 << 20;

/// Received bytes. A large frame is read straight into a buffer of its own, which its batches then share.
#[derive(Debug, Default)]
pub(crate) struct Input {
    small: BytesMut,
    large: Option<LargeFrame>,
    /// Buffers of earlier large frames. Reusing one saves a page fault per 4 KiB.
    spares: VecDeque<(BytesMut, usize)>,
}

#[derive(Debug)]
struct LargeFrame {
    buffer: BytesMut,
    size: usize,
}

impl Input {
    /// Where the socket's next bytes go. There is room as long as [`Self::next_frame`] has no frame.
    pub(crate) fn space(&mut self) -> Limit<&mut BytesMut> {
        if let Some(LargeFrame { buffer, size }) = &mut self.large {
            let missing = *size - buffer.len();
            return buffer.limit(missing);
        }
        if self.small.capacity() - self.small.len() < SMALL_READ / 4 {
            self.small.reserve(SMALL_READ);
        }
        (&mut self.small).limit(SMALL_READ)
    }

    /// Whether reading on is all that can be done, because a large frame within `limit` is not whole yet.
    pub(crate) fn is_inside_large_frame(&mut self, limit: usize) -> bool {
        self.begin_large_frame(limit);
        self.large.as_ref().is_some_and(|frame| frame.buffer.len() < frame.size)
    }

    /// What has come of the next frame, its size included, unless it is a large one.
    pub(crate) fn peek(&self) -> &[u8] {
        &self.small
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.small.is_empty() && self.large.is_none()
    }

    /// The next whole frame, without its size. The size is checked before anything is allocated.
    pub(crate) fn next_frame(&mut self, limit: usize) -> Result<Option<Bytes>, WireError> {
        if self.large.is_none() {
            let Some(size) = self.claimed_size() else { return Ok(None) };
            if size > limit {
                return Err(WireError::new(format_args!("it claims {size} bytes, and the limit is {limit}")));
            }
            if self.small.len() >= 4 + size {
                self.small.advance(4);
                return Ok(Some(self.small.split_to(size).freeze()));
            }
            self.begin_large_frame(limit);
        }
        let Some(LargeFrame { mut buffer, .. }) =
            self.large.take_if(|frame| frame.buffer.len() == frame.size)
        else {
            return Ok(None);
        };
        let capacity = buffer.capacity();
        let frame = buffer.split().freeze();
        self.spares.truncate(SPARE_BUFFERS - 1);
        self.spares.push_front((buffer, capacity));
        Ok(Some(frame))
    }

    fn claimed_size(&self) -> Option<usize> {
        self.small.first_chunk().map(|&prefix| u32::from_be_bytes(prefix) as usize)
    }

    /// Moves what has come of the next frame to a buffer of its own, if it is large, allowed and not whole.
    fn begin_large_frame(&mut self, limit: usize) {
        let is_due = |&size: &usize| size > SMALL_READ && size <= limit && self.small.len() - 4 < size;
        if let Some(size) = self.claimed_size().filter(is_due) {
            let mut buffer = self.buffer_for(size);
            buffer.extend_from_slice(&self.small[4..]);
            self.small.clear();
            self.large = Some(LargeFrame { buffer, size });
        }
    }

    fn buffer_for(&mut self, size: usize) -> BytesMut {
        // A much larger buffer would pin memory that the consumer's budget does not count.
        let fits = size..=size.saturating_mul(2);
        let spare = self
            .spares
            .iter_mut()
            .position(|(spare, capacity)| fits.contains(capacity) && spare.try_reclaim(size));
        match spare.and_then(|at| self.spares.remove(at)) {
            Some((buffer, _)) => buffer,
            None => {
                // Those that are free did not fit, and would only add to the new one.
                self.spares
                    .retain_mut(|(spare, capacity)| *capacity < SMALL_SPARE || !spare.try_reclaim(*capacity));
                BytesMut::with_capacity(size + size / 16)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_frame_is_known_from_its_first_bytes_unless_it_exceeds_the_limit() {
        const SIZE: usize = 2 * SMALL_READ;
        let mut input = Input::default();
        input.space().put_u32(SIZE as u32);
        input.space().put_u8(7);
        assert!(!input.is_inside_large_frame(SIZE - 1));
        input.next_frame(SIZE - 1).unwrap_err();

        assert!(input.is_inside_large_frame(SIZE));
        input.space().put_bytes(7, SIZE - 1);
        assert!(!input.is_inside_large_frame(SIZE));
        assert_eq!(input.next_frame(SIZE).unwrap().unwrap(), [7; SIZE][..]);
    }
}
