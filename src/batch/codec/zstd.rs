//! zstd in safe Rust.

use std::io;

use zrip::{CompressContext, DecompressContext, DecompressError};

use super::{OVER_LIMIT, ZSTD_LEVEL};

/// A block of four bytes can stand for 128 KiB, and none for more.
const BEST_RATIO: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Zstd {
    compressor: Option<Box<CompressContext>>,
    decompressor: Option<Box<DecompressContext>>,
}

impl Zstd {
    pub(super) fn compress(&mut self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            empty => empty.insert(Box::new(CompressContext::new(ZSTD_LEVEL).map_err(io::Error::other)?)),
        };
        // The encoder is young. A broker decompresses every batch with the reference library, and with a checksum
        // of the plain bytes it refuses one that was encoded wrongly.
        compressor.set_content_checksum(true);
        out.extend_from_slice(&compressor.compress(plain).map_err(io::Error::other)?);
        Ok(())
    }

    pub(super) fn decompress(&mut self, packed: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        // The decoder makes room for the size that a frame declares, if that is within its limit.
        let possible = packed.len().saturating_mul(BEST_RATIO);
        match self.decompressor.get_or_insert_default().decompress_into_with_limit(
            packed,
            out,
            limit.min(possible),
        ) {
            Ok(_) => Ok(()),
            Err(DecompressError::OutputTooSmall) if limit <= possible => Err(OVER_LIMIT.into()),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}
