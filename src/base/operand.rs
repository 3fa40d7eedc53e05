//! A tensor as planning sees it: a type and a layout, with no memory behind it yet.

use std::fmt;

use super::{
    error::{Result, ensure},
    layout::{BATCH, COLUMN, Layout, Shape},
    numeric::ElementType,
};

/// Which of a launch's buffers an operand lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    A,
    B,
    C,
    Bias,
    D,
    /// The rows to gather or scatter, or the columns that a reduction has chosen.
    Indices,
    /// The column that each of a quantised weight's stored ones is.
    Order,
    /// Those of activations in blocks of FP8.
    Scales,
    /// Where each group of a product's rows ends, and the rows of A and of D that those are.
    Ends,
    Gathered,
    Scattered,
    /// Attention's.
    Queries,
    Keys,
    Values,
    Lengths,
    QueryStarts,
    KeyStarts,
    Pages,
    LogSumExp,
    /// The n-th tensor that an epilogue expression loads.
    Loaded(usize),
    /// The n-th scratch buffer of the launch.
    Workspace(usize),
    /// The counters of serial split-K, which are zero between dispatches. wgpu has none. There it
    /// lists a grouped product's bands, which must never share a buffer with what is written.
    Turns,
    /// Those of stream-K, which are zero between dispatches too. A caller's workspace holds them
    /// behind the rest, and only there must they be cleared first.
    Flags,
}

impl Slot {
    /// Those that a caller can fill, beside an expression's.
    pub const NAMED: [Self; 18] = {
        use Slot::*;
        [
            A,
            B,
            C,
            Bias,
            D,
            Indices,
            Scales,
            Ends,
            Gathered,
            Scattered,
            Queries,
            Keys,
            Values,
            Lengths,
            QueryStarts,
            KeyStarts,
            Pages,
            LogSumExp,
        ]
    };

    /// Whether it is read only where D is written, so that the two may be one.
    pub fn may_be_d(self) -> bool {
        matches!(self, Self::C | Self::Bias | Self::D | Self::Loaded(_))
    }

    /// What an error calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::A => "A",
            Self::B => "B",
            Self::C => "C",
            Self::D => "D",
            Self::Bias => "the bias",
            Self::Indices => "the index tensor",
            Self::Scales => "the tensor of scales",
            Self::Ends => "the tensor of the groups' ends",
            Self::Gathered => "the tensor of rows to gather",
            Self::Scattered => "the tensor of rows to scatter to",
            Self::Queries => "Q",
            Self::Keys => "K",
            Self::Values => "V",
            Self::Lengths => "the tensor of lengths",
            Self::QueryStarts => "the tensor of the queries' starts",
            Self::KeyStarts => "the tensor of the keys' starts",
            Self::Pages => "the block table",
            Self::LogSumExp => "the log-sum-exp",
            Self::Order => "the order of the weights' columns",
            Self::Loaded(_) => "a tensor of an expression",
            Self::Workspace(_) | Self::Turns | Self::Flags => "the workspace",
        }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loaded(index) => write!(f, "the expression's tensor {}", index + 1),
            _ => f.write_str(self.name()),
        }
    }
}

/// The layout's offset counts from a 16-byte boundary in the slot's buffer. Binding says which
/// boundary, so one plan serves all views that are aligned alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub slot: Slot,
    pub ty: ElementType,
    pub layout: Layout,
}

impl Operand {
    pub fn t(self) -> Self {
        Self { layout: self.layout.t(), ..self }
    }

    pub fn window(self, origin: [usize; 3], extents: [usize; 3]) -> Self {
        Self { layout: self.layout.window(origin, extents), ..self }
    }

    /// Each matrix of its batch.
    pub fn matrices(self) -> impl Iterator<Item = Self> {
        let [batch, rows, columns] = self.layout.extents;
        (0..batch).map(move |index| self.window([index, 0, 0], [1, rows, columns]))
    }

    /// Its first matrix, if they are all that one.
    pub fn distinct(self) -> Self {
        let is_shared = self.layout.strides[BATCH] == 0;
        if is_shared { self.window([0; 3], [1, usize::MAX, usize::MAX]) } else { self }
    }

    /// Stretched to `shape`, with no more axes to its batch than it needs.
    pub fn broadcast(self, shape: Shape) -> Result<Self> {
        Ok(Self { layout: self.layout.broadcast(self.slot, shape)?, ..self }.flattened())
    }

    pub fn flattened(self) -> Self {
        Self { layout: self.layout.flattened(), ..self }
    }

    /// Fails if it cannot be written to. An error calls it `name`.
    pub fn check_output(&self, name: &str) -> Result<()> {
        ensure!(
            !self.layout.overlaps_itself(),
            InvalidLayout,
            "{name} is {} with strides {:?}, so its elements overlap: each needs its own place",
            self.layout.shape(),
            self.layout.named_strides()
        );
        Ok(())
    }

    /// The real parts, as kernels take a tensor. Each imaginary part lies one place further on.
    pub fn real_parts(self) -> Self {
        Self { ty: self.ty.real(), layout: self.layout.subdivided(self.ty.parts()), ..self }
    }

    /// Each complex column as two real ones. Its rows must be [contiguous](Self::has_plain_rows).
    pub fn as_real(self) -> Self {
        let mut real = self.real_parts();
        if self.ty.is_complex() {
            real.layout.extents[COLUMN] *= 2;
            real.layout.strides[COLUMN] = 1;
        }
        real
    }

    pub fn has_plain_rows(&self) -> bool {
        let Layout { extents, strides, interleave, .. } = self.layout;
        interleave.is_none() && (extents[COLUMN] <= 1 || strides[COLUMN] == 1)
    }
}
