//! The dispatches that solve a problem with a given kernel, or that make a copy.

mod chunk;
mod pass;
mod product;
mod staging;

pub(crate) use staging::check_in_place;
pub(super) use staging::copied_bytes;

use super::{
    Slices, Spec,
    spec::{Access, Role, TensorSpec},
};
use crate::{
    caps::Caps,
    epilogue::{Epilogue, Input, ScalarInput},
    operand::{Operand, Slot},
};

/// The workspaces. A's copy is in 0, and B's in 1.
const CARRIED_SUMS: usize = 2;
const SLICES: usize = 3;
/// In a caller's workspace, each of ours starts at a multiple of this, as any binding can.
const WORKSPACE_ALIGNMENT: usize = 256;

#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    /// The kernels to compile.
    pub specs: Vec<Spec>,
    pub steps: Vec<Step>,
    /// The bytes of each [`Slot::Workspace`].
    pub workspaces: [usize; 4],
    /// The bytes of [`Slot::Turns`].
    pub turns: usize,
    /// The most slices that a split of K has in any piece. Cuts for a device's limits are not slices.
    pub slices: u32,
}

/// One dispatch, before it has memory or scalar values.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// An index into [`Schedule::specs`].
    pub spec: usize,
    pub grid: [u32; 3],
    /// None is complex.
    pub tensors: Vec<Input>,
    /// M, N and K.
    pub sizes: [u32; 3],
    pub slices: Slices,
    pub scalars: Vec<ScalarInput>,
}

impl Schedule {
    /// An operand like `like` in workspace `index`, with aligned, padded rows.
    fn workspace(&mut self, index: usize, like: Operand) -> Operand {
        let layout = chunk::padded(like.ty, like.layout.extents);
        let bytes = like.ty.bytes(layout.span()).next_multiple_of(WORKSPACE_ALIGNMENT);
        self.workspaces[index] = self.workspaces[index].max(bytes);
        Operand { slot: Slot::Workspace(index), layout, ..like }
    }

    fn spec(&mut self, spec: Spec) -> usize {
        self.specs.iter().position(|known| *known == spec).unwrap_or_else(|| {
            self.specs.push(spec);
            self.specs.len() - 1
        })
    }
}

/// A step's tensors, and how its kernel reaches them.
struct Tensors {
    d: Operand,
    /// Whether runs of four columns may be taken as vectors. A binding of WGSL has a type, and
    /// branches would slow Hopper's epilogue and a transpose. Other CUDA kernels test as they go.
    quads: bool,
    inputs: Vec<Input>,
    specs: Vec<TensorSpec>,
}

impl Tensors {
    fn new(d: Operand, caps: &Caps) -> Self {
        Self { d, quads: caps.wgsl().is_some(), inputs: vec![], specs: vec![] }
    }

    fn push(&mut self, role: Role, input: Input, access: Access) {
        let operand = input.operand.real_parts();
        let in_workspace = |operand: Operand| matches!(operand.slot, Slot::Workspace(_));
        self.inputs.push(Input { operand, ..input });
        self.specs.push(TensorSpec {
            role,
            ty: operand.ty,
            access,
            interleaved: operand.layout.interleave.is_some(),
            writable: role == Role::D || (in_workspace(operand) && in_workspace(self.d)),
        });
    }

    /// Adds a tensor that is read or written in runs along its rows.
    fn push_runs(&mut self, role: Role, input: Input) {
        let Operand { ty, layout, .. } = input.operand;
        let access = if role != Role::D && input.operand == self.d {
            Access::Output
        } else if self.quads && ty.bits() >= 8 && !ty.is_complex() && layout.has_vectors(4) {
            Access::Vector
        } else {
            Access::Strided
        };
        self.push(role, input, access);
    }

    /// Adds D and what `epilogue` reads.
    fn push_output(&mut self, epilogue: &Epilogue) {
        self.push_runs(Role::D, self.d.into());
        for (index, &input) in epilogue.inputs.iter().enumerate() {
            self.push_runs(Role::Input(index), input);
        }
    }
}
