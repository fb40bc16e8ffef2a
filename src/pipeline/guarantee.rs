//! What a pipeline promises, which is what its weakest link can.

use std::fmt;
use std::str::FromStr;

use super::error::PipelineError;
use super::sink::SinkKind;
use crate::error::Error;
use crate::types::Isolation;

/// What a crash may do to a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Guarantee {
    /// Offsets are committed on a timer, whatever was processed. A record may be lost or repeated.
    None,
    /// Offsets are committed, and then the records are processed. A record may be lost, and is never repeated.
    AtMostOnce,
    /// The output is written, and then the offsets are committed. A record may be repeated, and is never lost.
    AtLeastOnce,
    /// At least once, into a sink that knows a repeat by its [id](crate::OutputId) and drops it.
    EffectivelyOnce,
    /// Output and offsets are committed in one transaction. The processor may see a record again, but only one
    /// attempt counts.
    #[default]
    ExactlyOnce,
}

impl Guarantee {
    const ALL: [Self; 5] =
        [Self::ExactlyOnce, Self::EffectivelyOnce, Self::AtLeastOnce, Self::AtMostOnce, Self::None];

    fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::AtMostOnce => "at-most-once",
            Self::AtLeastOnce => "at-least-once",
            Self::EffectivelyOnce => "effectively-once",
            Self::ExactlyOnce => "exactly-once",
        }
    }
}

/// A name such as `exactly-once`.
impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Guarantee {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::config(format_args!("a guarantee is one of {}", Self::ALL.map(Self::name).join(", ")))
        })
    }
}

/// When offsets are committed, relative to the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Together,
    OutputFirst,
    OffsetsFirst,
    Unordered,
}

impl Order {
    /// Whether offsets may be committed before their records are processed, so that no other member will.
    pub(super) fn commits_ahead(self) -> bool {
        matches!(self, Self::OffsetsFirst | Self::Unordered)
    }
}

/// The order of steps for what was asked, and what the whole path then gives, which may be more.
pub(super) fn weakest_link(
    asked: Guarantee,
    source: Isolation,
    sink: SinkKind,
    has_state: bool,
) -> Result<(Order, Guarantee), PipelineError> {
    use Guarantee::{AtLeastOnce, AtMostOnce, EffectivelyOnce, ExactlyOnce};
    let refuse = |why: &str| Err(PipelineError::config(format_args!("{asked} is more than the {why}")));
    let (order, given) = match (asked, sink) {
        (ExactlyOnce | EffectivelyOnce, _) if source == Isolation::ReadUncommitted => {
            return refuse("source can give: read_uncommitted input includes aborted records");
        }
        (ExactlyOnce | EffectivelyOnce, SinkKind::Function) => {
            return refuse(
                "sink can give: a function commits apart from the offsets, so ask for at-least-once",
            );
        }
        (ExactlyOnce, SinkKind::Idempotent) => {
            return refuse(
                "sink can give: an idempotent store commits apart from the offsets, so ask for effectively-once",
            );
        }
        (ExactlyOnce | EffectivelyOnce, SinkKind::Kafka) | (_, SinkKind::Transactional) => {
            (Order::Together, ExactlyOnce)
        }
        (EffectivelyOnce | AtLeastOnce, SinkKind::Idempotent) => (Order::OutputFirst, EffectivelyOnce),
        (AtLeastOnce, _) => (Order::OutputFirst, AtLeastOnce),
        (AtMostOnce, _) => (Order::OffsetsFirst, AtMostOnce),
        (Guarantee::None, _) => (Order::Unordered, Guarantee::None),
    };
    if has_state && (order, sink) != (Order::Together, SinkKind::Kafka) {
        let link = if sink == SinkKind::Kafka {
            format!("the guarantee is {asked}")
        } else {
            "the sink is not Kafka".into()
        };
        let why = "state commits with the offsets only in a Kafka transaction";
        return Err(PipelineError::config(format_args!("{why}, but {link}")));
    }
    let reads_aborted =
        source == Isolation::ReadUncommitted && matches!(given, ExactlyOnce | EffectivelyOnce);
    let weaker = if asked == AtMostOnce { AtMostOnce } else { AtLeastOnce };
    Ok((order, if reads_aborted { weaker } else { given }))
}
