//! zstd through the reference library.

use std::io;

use ::zstd::bulk::Compressor;
use ::zstd::stream::read::Decoder;
use ::zstd::zstd_safe::{DCtx, ResetDirective, compress_bound};

use super::{ZSTD_LEVEL, read_capped};

#[derive(Default)]
pub(super) struct Zstd {
    compressor: Option<Compressor<'static>>,
    decompressor: Option<DCtx<'static>>,
}

impl Zstd {
    pub(super) fn compress(&mut self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            empty => empty.insert(Compressor::new(ZSTD_LEVEL)?),
        };
        out.reserve(compress_bound(plain.len()));
        compressor.compress_to_buffer(plain, out).map(drop)
    }

    pub(super) fn decompress(&mut self, packed: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        let context = self.decompressor.get_or_insert_with(DCtx::create);
        // The previous batch may have failed in the middle of a frame.
        context
            .reset(ResetDirective::SessionOnly)
            .map_err(|_| io::Error::other("cannot reset the decoder"))?;
        read_capped(Decoder::with_context(packed, context), out, limit)
    }
}
