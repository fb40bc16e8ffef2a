//! Compressing sealed batches, once each. Fast codecs run on the driver, and slow ones as blocking jobs.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::task::{JoinError, JoinHandle};

use super::pool::Buffer;
use super::slot::OpenBatch;
use crate::batch::{BatchBuilder, Codecs, PackedBatch};
use crate::config::{Compression, ProducerSettings};
use crate::driver::Nature;
use crate::protocol::idempotence::BatchId;

const MOST_JOBS: usize = 4;
/// Below this size even a slow codec takes less time than a trip to another thread.
const INLINE_BELOW: usize = 4 << 10;

pub(super) type Packed = (usize, BatchId, PackedBatch);

#[derive(Debug)]
pub(super) struct Packer {
    compression: Compression,
    keeps_records: bool,
    offloads: bool,
    idle: Vec<Workbench>,
    /// Bounded by the memory budget, which these batches are still charged to.
    queue: VecDeque<(usize, BatchId, BatchBuilder, Plain)>,
    jobs: VecDeque<JoinHandle<(Packed, Workbench)>>,
}

/// A sealed batch's records.
#[derive(Debug)]
pub(super) enum Plain {
    Owned(Buffer),
    /// Shared with the batch's deliveries.
    Kept(Bytes),
}

#[derive(Debug, Default)]
struct Workbench {
    codecs: Codecs,
    output: Vec<u8>,
}

impl Packer {
    pub(super) fn new(settings: &ProducerSettings, nature: Nature) -> Self {
        let ProducerSettings { compression, keeps_records, .. } = *settings;
        let offloads =
            matches!(compression, Compression::Gzip | Compression::Zstd) && matches!(nature, Nature::Real);
        Self {
            compression,
            keeps_records,
            offloads,
            idle: Vec::new(),
            queue: VecDeque::new(),
            jobs: VecDeque::new(),
        }
    }

    /// `None` means that the batch will come from [`Self::poll_packed`].
    pub(super) fn pack(&mut self, slot: usize, batch: OpenBatch) -> Option<PackedBatch> {
        let (id, builder, size) = (batch.id(), batch.builder, batch.buffer.bytes.len());
        let plain = self.unload(batch);
        if self.offloads && size >= INLINE_BELOW {
            self.queue.push_back((slot, id, builder, plain));
            return None;
        }
        let mut workbench = self.idle.pop().unwrap_or_default();
        let packed = workbench.pack(builder, plain, self.compression);
        self.idle.push(workbench);
        Some(packed)
    }

    /// Takes the records out of the batch. If they are to be kept, its deliveries have them from now on.
    pub(super) fn unload(&self, OpenBatch { buffer, handle, .. }: OpenBatch) -> Plain {
        match self.keeps_records {
            true => Plain::Kept(handle.records.get_or_init(|| Bytes::from_owner(buffer)).clone()),
            false => Plain::Owned(buffer),
        }
    }

    /// Starts the jobs that may start, and returns the oldest if it is done.
    pub(super) fn poll_packed(&mut self, cx: &mut Context<'_>) -> Poll<Result<Packed, JoinError>> {
        while self.jobs.len() < MOST_JOBS
            && let Some((slot, id, builder, plain)) = self.queue.pop_front()
        {
            let (mut workbench, compression) = (self.idle.pop().unwrap_or_default(), self.compression);
            let job = move || ((slot, id, workbench.pack(builder, plain, compression)), workbench);
            self.jobs.push_back(tokio::task::spawn_blocking(job));
        }
        let Some(oldest) = self.jobs.front_mut() else { return Poll::Pending };
        let done = std::task::ready!(Pin::new(oldest).poll(cx));
        self.jobs.pop_front();
        Poll::Ready(done.map(|(packed, workbench)| {
            self.idle.push(workbench);
            packed
        }))
    }
}

impl Workbench {
    fn pack(&mut self, builder: BatchBuilder, plain: Plain, compression: Compression) -> PackedBatch {
        let records: &[u8] = match &plain {
            Plain::Owned(buffer) => &buffer.bytes,
            Plain::Kept(bytes) => bytes,
        };
        // Each batch names its own codec, so one that cannot be compressed can go as it is.
        let is_compressed = compression != Compression::None
            && self.codecs.compress(compression, records, &mut self.output).is_ok();
        let body = match plain {
            Plain::Owned(mut buffer) => {
                if is_compressed {
                    buffer.replace(&self.output);
                }
                Bytes::from_owner(buffer)
            }
            Plain::Kept(_) if is_compressed => Bytes::copy_from_slice(&self.output),
            Plain::Kept(bytes) => bytes,
        };
        builder.finish(body, if is_compressed { compression } else { Compression::None })
    }
}
