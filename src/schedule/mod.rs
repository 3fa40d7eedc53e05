//! The dispatches that do a piece of work, before they have memory. Nothing here knows an operator.

pub(crate) mod chunk;
#[cfg(any(feature = "wgpu", feature = "cuda-unpinned"))]
mod encode;
pub(crate) mod im2col;
mod params;
mod tensors;
pub(crate) mod window;

#[cfg(any(feature = "wgpu", feature = "cuda-unpinned"))]
pub(crate) use encode::Argument;
pub(crate) use params::{Params, Words};
pub(crate) use tensors::Tensors;

use crate::{
    base::operand::{Operand, Slot},
    codegen::{
        epilogue::{Input, ScalarInput},
        interface::Role,
    },
};

/// In a caller's workspace, each of ours starts at a multiple of this, as any binding can.
const WORKSPACE_ALIGNMENT: usize = 256;

/// `S` says which kernel to compile.
#[derive(Clone, Debug)]
pub(crate) struct Schedule<S> {
    pub specs: Vec<S>,
    pub steps: Vec<Step>,
    /// The bytes of each [`Slot::Workspace`].
    pub workspaces: Vec<usize>,
    /// The bytes of [`Slot::Turns`] and of [`Slot::Flags`].
    pub turns: usize,
    pub flags: usize,
    /// The most slices that a split of K has in any piece. Cuts for a device's limits are not slices.
    pub slices: u32,
}

/// One dispatch, before it has memory or scalar values.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// An index into [`Schedule::specs`].
    pub spec: usize,
    pub grid: [u32; 3],
    /// In the order of the kernel's interface. None is complex.
    pub tensors: Vec<(Role, Input)>,
    pub words: Words,
    pub scalars: Vec<ScalarInput>,
}

impl Step {
    pub fn operand(&self, role: Role) -> Option<Operand> {
        self.tensors.iter().find(|(own, _)| *own == role).map(|(_, input)| input.operand)
    }
}

impl<S> Default for Schedule<S> {
    fn default() -> Self {
        Self { specs: vec![], steps: vec![], workspaces: vec![], turns: 0, flags: 0, slices: 0 }
    }
}

impl<S: PartialEq> Schedule<S> {
    /// What a caller must give, to do without the device's own.
    pub fn workspace_bytes(&self) -> usize {
        self.workspaces.iter().sum::<usize>() + self.flags
    }

    /// An operand like `like` in workspace `index`, with aligned, padded rows.
    pub fn workspace(&mut self, index: usize, like: Operand) -> Operand {
        let layout = chunk::padded(like.ty, like.layout.extents);
        self.reserve(index, like.ty.bytes(layout.span()).next_multiple_of(WORKSPACE_ALIGNMENT));
        Operand { slot: Slot::Workspace(index), layout, ..like }
    }

    fn reserve(&mut self, index: usize, bytes: usize) {
        self.workspaces.resize(self.workspaces.len().max(index + 1), 0);
        self.workspaces[index] = self.workspaces[index].max(bytes);
    }

    /// Adds the steps of `next`, whose workspaces are those of the same numbers here.
    pub fn append(&mut self, next: Self) {
        for (index, bytes) in next.workspaces.into_iter().enumerate() {
            self.reserve(index, bytes);
        }
        (self.turns, self.slices) = (self.turns.max(next.turns), self.slices.max(next.slices));
        self.flags = self.flags.max(next.flags);
        let specs: Vec<_> = next.specs.into_iter().map(|spec| self.spec(spec)).collect();
        self.steps
            .extend(next.steps.into_iter().map(|step| Step { spec: specs[step.spec], ..step }));
    }

    /// The index of `spec`, which is added if it is new.
    pub fn spec(&mut self, spec: S) -> usize {
        self.specs.iter().position(|known| *known == spec).unwrap_or_else(|| {
            self.specs.push(spec);
            self.specs.len() - 1
        })
    }
}
