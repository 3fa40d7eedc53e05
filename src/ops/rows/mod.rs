//! Operators along rows: reductions, top-k, softmax and the norms.
//!
//! A team of threads holds a segment of a row in registers, and merges what its threads find there.
//! A row of many segments is shared among teams, whose findings meet in a further dispatch.

mod fold;
mod normalize;
mod source;
mod teams;

pub(crate) use fold::{Folded, Partials, Unfolded};
pub(crate) use normalize::Normalizing;
pub(crate) use teams::{Block, MOST_RANKS};

use crate::codegen::interface::Interface;

/// What a round of a fold takes for each element, in multiply-adds.
pub(crate) const ROUND_WORK: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowKernel {
    pub kind: RowKind,
    pub block: Block,
    pub interface: Interface,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RowKind {
    /// Gives each segment's K results.
    Fold(Fold),
    Normalize(Normalization, Phase),
}

/// What a row is reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fold {
    Sum,
    /// Its greatest magnitude, or a NaN, in `f32`. With no index to keep, it takes far fewer
    /// instructions than the best element.
    Amax,
    /// Its best elements and their indices, best first. Of equal ones, the first wins.
    Best {
        largest: bool,
        nan_wins: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Normalization {
    Softmax,
    Rms,
    Layer,
}

/// Where a dispatch gets its statistics, and what it does with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Phase {
    /// It merges K stored ones for each row, in place of measuring its segment.
    pub merges: bool,
    /// It normalizes its segment, in place of storing them.
    pub applies: bool,
}

impl RowKernel {
    /// As `layer_norm_measure_f32`. It is a part of the signature.
    pub fn name(&self) -> String {
        let kind = match self.kind {
            RowKind::Fold(fold) => fold.name().into(),
            RowKind::Normalize(normalization, Phase { merges, applies }) => {
                let phases = [["_measure", ""], ["_merge", "_apply"]];
                [normalization.name(), phases[usize::from(merges)][usize::from(applies)]].concat()
            }
        };
        format!("{kind}_{}", self.interface.sum)
    }
}

impl Fold {
    /// It is a part of a signature.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Amax => "amax",
            Self::Best { largest: true, nan_wins: true } => "max",
            Self::Best { largest: false, nan_wins: true } => "min",
            Self::Best { largest: true, nan_wins: false } => "largest",
            Self::Best { largest: false, nan_wins: false } => "smallest",
        }
    }

    pub fn has_indices(self) -> bool {
        matches!(self, Self::Best { .. })
    }
}

impl Normalization {
    pub fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::Rms => "rms_norm",
            Self::Layer => "layer_norm",
        }
    }
}
