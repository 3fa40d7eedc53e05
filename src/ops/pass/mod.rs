//! Kernels that only move data: copies, fills, maps, gathers, scatters, stencils and the sum over slices of K.

mod combine;
mod indexed;
mod map;
mod schedule;
mod source;
mod square;
mod stencil;

pub(crate) use combine::Combining;
pub(crate) use indexed::Indexed;
pub(super) use schedule::pieces;
pub(crate) use stencil::{Pooling, Stencil};

use crate::{
    base::{numeric::ElementType, quantized::Encoding},
    codegen::interface::{Interface, Role},
};

/// `D = epilogue(A)`, at the speed of memory. Its K is A's number of columns; D's further columns,
/// which pad its rows, get the epilogue of zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pass {
    pub kind: PassKind,
    /// How a gather's table is quantised, if it is.
    pub weights: Option<Encoding>,
    pub interface: Interface,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PassKind {
    Copy,
    /// A is given transposed, and is turned in shared memory. Each element of D is a cell: this many
    /// of A's, packed into a word.
    Transpose(u32),
    /// A holds slices below one another. This many threads share each run's sum.
    Reduce(u32),
    /// A is a table, whose rows are taken by index.
    Gather,
    /// D is such a table.
    Scatter,
    /// A is such a table, of which each row of D adds up several, with weights.
    Combine,
    /// A is an image, and each row of D comes from a window of its pixels.
    Stencil(Stencil),
}

impl Pass {
    /// As `transpose_f16_f32`. It is a part of the signature.
    pub fn name(&self) -> String {
        let [from, to] = self.types();
        let from = self.weights.map_or(from.to_string(), |encoding| encoding.to_string());
        format!("{}_{from}_{to}", self.kind.name())
    }

    /// Whether it is a plain copy, conversion or fill.
    #[cfg(feature = "cuda-unpinned")]
    pub fn only_moves(&self) -> bool {
        use crate::codegen::formula::Operator::*;
        let formula = &self.interface.formula;
        matches!(self.kind, PassKind::Copy | PassKind::Transpose(_))
            && formula.saves.is_empty()
            && formula.operators().all(|x| matches!(x, Cast(_) | Narrow | Chop(_) | Trunc | Neg))
    }

    /// Those of A and D.
    pub fn types(&self) -> [ElementType; 2] {
        [Role::A, Role::D].map(|role| self.interface.tensor(role).ty)
    }
}

impl PassKind {
    fn name(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Transpose(_) => "transpose",
            Self::Reduce(_) => "reduce",
            Self::Gather => "gather",
            Self::Scatter => "scatter",
            Self::Combine => "combine",
            Self::Stencil(stencil) => stencil.name(),
        }
    }
}
