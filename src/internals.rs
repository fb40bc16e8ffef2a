//! What this repository's own benchmarks and tests reach past the public API for. It may change in any release.

use bytes::Bytes;

use crate::batch::{BatchBuilder, Codecs, RawBatch, Scratch, Stamp, payload_bytes};
use crate::config::Compression;
use crate::error::Error;
use crate::protocol::fetch::filter::Filter;
use crate::record::Record;
use crate::types::{ProducerIdentity, Sequence};
use crate::wire::AbortedTransaction;

/// Encodes and decodes batches with buffers that are kept, as a producer and a consumer do.
#[derive(Debug, Default)]
pub struct BatchCodec {
    codecs: Codecs,
    plain: Vec<u8>,
    packed: Vec<u8>,
    scratch: Scratch,
}

impl BatchCodec {
    /// Appends one transactional batch at offset 0 to `log`.
    pub fn encode(
        &mut self,
        records: &[Record<'_>],
        compression: Compression,
        producer_id: i64,
        log: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let mut builder = BatchBuilder::default();
        self.plain.clear();
        for record in records {
            builder.append(&mut self.plain, record, payload_bytes(record), 0);
        }
        self.codecs.compress(compression, &self.plain, &mut self.packed)?;
        let batch = builder.finish(Bytes::copy_from_slice(&self.packed), compression);
        let stamp =
            Stamp { identity: ProducerIdentity { producer_id, epoch: 0 }, sequence: Sequence::default() };
        log.extend_from_slice(&batch.header(stamp, true));
        log.extend_from_slice(batch.body());
        Ok(())
    }

    /// Checks, decompresses and indexes every batch of `log`. Returns the number of records.
    pub fn decode(&mut self, mut log: Bytes) -> Result<usize, Error> {
        let mut count = 0;
        while let Some(batch) = RawBatch::split_from(&mut log)? {
            let records =
                batch.decode(&mut self.codecs, std::mem::take(&mut self.scratch), usize::MAX / 2)?;
            count += records.entries().len();
            self.scratch = records.into_scratch();
        }
        Ok(count)
    }
}

/// The records of `log` that read_committed delivers. `aborted` has producer ids and first offsets.
pub fn count_committed(log: Bytes, aborted: &[(i64, i64)]) -> Result<usize, Error> {
    let aborted =
        aborted.iter().map(|&(producer_id, first_offset)| AbortedTransaction { producer_id, first_offset });
    let (mut filter, mut count) = (Filter::new(log, aborted.collect()), 0);
    while let Some(sifted) = filter.next_batch()? {
        count += if sifted.deliver { sifted.batch.record_count() as usize } else { 0 };
    }
    Ok(count)
}

/// Decodes a message from the front of `bytes` without letting it choose how much is allocated.
#[cfg(feature = "testing")]
pub fn decode_guarded<M: kafka_protocol::protocol::Decodable>(
    bytes: &mut Bytes,
    version: i16,
    flexible: bool,
) -> Result<M, String> {
    crate::wire::guard::decode_with_records(bytes, version, flexible).map_err(|error| error.to_string())
}
