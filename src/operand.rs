//! A tensor as planning sees it: a type and a layout, with no memory behind it yet.

use crate::{layout::Layout, numeric::ElementType};

/// Which of a launch's buffers an operand lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    A,
    B,
    C,
    Bias,
    D,
    /// The n-th scratch buffer of the launch.
    Workspace(usize),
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
}
