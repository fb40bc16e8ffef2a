//! Compression. No decoder trusts a declared size, and each stops at a limit.

#[cfg(feature = "snappy")]
mod snappy;
#[cfg(feature = "zstd")]
#[cfg_attr(feature = "zstd-c", path = "zstd_c.rs")]
mod zstd;

use std::fmt;
use std::io::{self, Read, Write};

use super::corrupt;
use crate::config::Compression;
use crate::error::{Error, ErrorKind};

/// The codecs, with whatever state is worth keeping between batches.
#[derive(Default)]
pub(crate) struct Codecs {
    #[cfg(feature = "snappy")]
    snappy: snappy::Snappy,
    #[cfg(feature = "zstd")]
    zstd: zstd::Zstd,
}

impl Codecs {
    /// Replaces the contents of `out` with the compressed form of `plain`.
    pub(crate) fn compress(
        &mut self,
        codec: Compression,
        plain: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        out.clear();
        let written = match codec {
            Compression::None => out.write_all(plain),
            #[cfg(feature = "gzip")]
            Compression::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                encoder.write_all(plain).and_then(|()| encoder.try_finish())
            }
            #[cfg(feature = "snappy")]
            Compression::Snappy => self.snappy.compress(plain, out),
            #[cfg(feature = "lz4")]
            Compression::Lz4 => {
                use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
                // Java refuses linked blocks.
                let frame =
                    FrameInfo::new().block_mode(BlockMode::Independent).block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, out);
                encoder.write_all(plain).and_then(|()| Ok(encoder.try_finish()?))
            }
            #[cfg(feature = "zstd")]
            Compression::Zstd => self.zstd.compress(plain, out),
            #[allow(unreachable_patterns, reason = "reached when a codec's feature is off")]
            _ => return Err(codec.not_built()),
        };
        written.map_err(|error| {
            Error::new(ErrorKind::InvalidRecord, format_args!("{codec} compression failed: {error}"))
        })
    }

    /// Replaces the contents of `out` with the decompressed form of `packed`, of at most `limit` bytes.
    pub(crate) fn decompress(
        &mut self,
        codec: Compression,
        packed: &[u8],
        out: &mut Vec<u8>,
        limit: usize,
    ) -> Result<(), Error> {
        out.clear();
        let read = match codec {
            Compression::None => read_capped(packed, out, limit),
            #[cfg(feature = "gzip")]
            Compression::Gzip => read_capped(flate2::bufread::MultiGzDecoder::new(packed), out, limit),
            #[cfg(feature = "snappy")]
            Compression::Snappy => snappy::decompress(packed, out, limit),
            #[cfg(feature = "lz4")]
            Compression::Lz4 => read_capped(lz4_flex::frame::FrameDecoder::new(packed), out, limit),
            #[cfg(feature = "zstd")]
            Compression::Zstd => self.zstd.decompress(packed, out, limit),
            #[allow(unreachable_patterns, reason = "reached when a codec's feature is off")]
            _ => return Err(codec.not_built()),
        };
        read.map_err(|error| match error.kind() {
            OVER_LIMIT => Error::new(
                ErrorKind::RecordTooLarge,
                format_args!(
                    "its {codec} data decompresses to more than the batch size limit of {limit} bytes"
                ),
            ),
            _ => corrupt(format_args!("its {codec} data is damaged: {error}")),
        })
    }
}

impl fmt::Debug for Codecs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codecs").finish_non_exhaustive()
    }
}

/// Level 3, the usual default, costs a third more and makes batches of small records no smaller.
#[cfg(feature = "zstd")]
const ZSTD_LEVEL: i32 = 1;
const OVER_LIMIT: io::ErrorKind = io::ErrorKind::FileTooLarge;

/// Appends all of `source` to `out`, unless that makes it longer than `limit`.
fn read_capped(source: impl Read, out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    source.take(limit.saturating_sub(out.len()) as u64 + 1).read_to_end(out)?;
    if out.len() > limit { Err(OVER_LIMIT.into()) } else { Ok(()) }
}
