//! What a kernel is given: tensors by role, named words, and an epilogue's scalars.
//!
//! One [`Interface`] makes both the kernel's `Params` struct and the bytes that fill it.

use std::fmt;

use super::{epilogue::Epilogue, formula::Formula};
use crate::base::numeric::ElementType;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interface {
    /// In the order of the parameter block, as are the words and the scalars that follow them.
    pub tensors: Vec<TensorSpec>,
    pub words: &'static [Word],
    pub scalars: Vec<ElementType>,
    /// What the formula is given. If it is complex, a product's sums are its parts in alternate
    /// columns.
    pub sum: ElementType,
    pub formula: Formula,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorSpec {
    pub role: Role,
    /// Never complex: a kernel takes such a tensor's real parts.
    pub ty: ElementType,
    pub access: Access,
    pub interleaved: bool,
    /// Whether it may lie in a buffer that is written, which wgpu must then bind alike.
    pub writable: bool,
}

/// It prints as the tensor's name in a kernel and in its signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    A,
    B,
    D,
    Input(usize),
    Partial,
    /// Two counters for each tile: the slices that have started, and that have finished.
    Turns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// In whole, aligned vectors.
    Vector,
    /// With any strides.
    Strided,
    /// It is D itself, and is read through D's accessors.
    Output,
}

/// A `u32` of the parameter block. It prints as its field's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Word {
    M,
    N,
    K,
    /// Always 0, which no compiler can know.
    Zero,
    Batches,
    /// How many slices K has.
    Slices,
    /// How deep all but the last of them are.
    SliceDepth,
}

impl Word {
    /// Those of a batch of matrices that are summed over K: a product's, and a pass's.
    pub const OF_MATRICES: &[Self] =
        &[Self::M, Self::N, Self::K, Self::Zero, Self::Batches, Self::Slices, Self::SliceDepth];
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::M => "m",
            Self::N => "n",
            Self::K => "k",
            Self::Zero => "zero",
            Self::Batches => "batches",
            Self::Slices => "slices",
            Self::SliceDepth => "slice_depth",
        })
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::A => f.write_str("a"),
            Self::B => f.write_str("b"),
            Self::D => f.write_str("d"),
            Self::Input(index) => write!(f, "input{index}"),
            Self::Partial => f.write_str("partial"),
            Self::Turns => f.write_str("turns"),
        }
    }
}

impl Interface {
    pub fn new(tensors: Vec<TensorSpec>, words: &'static [Word], epilogue: &Epilogue) -> Self {
        let scalars = epilogue.scalars.iter().map(|scalar| scalar.ty).collect();
        let (sum, formula) = (epilogue.accumulator, epilogue.formula.clone());
        Self { tensors, words, scalars, sum, formula }
    }

    /// Where the tensor of this role is in the parameter block. The kernel must have one.
    pub fn position(&self, role: Role) -> usize {
        let position = self.tensors.iter().position(|tensor| tensor.role == role);
        position.unwrap_or_else(|| panic!("the kernel has no tensor {role}"))
    }

    pub fn tensor(&self, role: Role) -> TensorSpec {
        self.tensors[self.position(role)]
    }

    /// The tensors that the epilogue reads.
    pub fn inputs(&self) -> impl Iterator<Item = TensorSpec> + Clone {
        self.tensors.iter().copied().filter(|tensor| matches!(tensor.role, Role::Input(_)))
    }
}
