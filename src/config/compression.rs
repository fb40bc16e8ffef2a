use std::fmt;
use std::str::FromStr;

use crate::error::{Error, ErrorKind};

/// The codec of a record batch. Each needs the Cargo feature of its name, which is on by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// No compression.
    #[default]
    None,
    /// Small but slow.
    Gzip,
    /// Fast.
    Snappy,
    /// Fast, and the fastest to read.
    Lz4,
    /// Smaller than lz4, and slower. The feature `zstd-c` makes it faster to read.
    Zstd,
}

impl Compression {
    /// In the order of their numbers in a batch's attributes.
    pub(crate) const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub(crate) fn ensure_built(self) -> Result<(), Error> {
        let built = [
            true,
            cfg!(feature = "gzip"),
            cfg!(feature = "snappy"),
            cfg!(feature = "lz4"),
            cfg!(feature = "zstd"),
        ];
        if built[self as usize] { Ok(()) } else { Err(self.not_built()) }
    }

    pub(crate) fn not_built(self) -> Error {
        Error::new(ErrorKind::Unsupported, format_args!("kafka-txn was built without its `{self}` feature"))
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::config(format_args!("unknown codec `{name}`: use none, gzip, snappy, lz4 or zstd"))
        })
    }
}
