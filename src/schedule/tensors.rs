//! A step's tensors, and how its kernel reaches them.

use crate::{
    base::{
        caps::Caps,
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::{Epilogue, Input},
        interface::{Access, Role, TensorSpec},
    },
};

pub(crate) struct Tensors {
    d: Operand,
    /// Whether runs of four columns may be taken as vectors. A binding of WGSL has a type, and
    /// branches would slow Hopper's epilogue and a transpose. Other CUDA kernels test as they go.
    pub quads: bool,
    pub inputs: Vec<(Role, Input)>,
    pub specs: Vec<TensorSpec>,
}

impl Tensors {
    pub fn new(d: Operand, caps: &Caps) -> Self {
        Self { d, quads: caps.wgsl().is_some(), inputs: vec![], specs: vec![] }
    }

    pub fn push(&mut self, role: Role, input: Input, access: Access) {
        let operand = input.operand.real_parts();
        let in_workspace = |operand: Operand| matches!(operand.slot, Slot::Workspace(_));
        self.inputs.push((role, Input { operand, ..input }));
        self.specs.push(TensorSpec {
            role,
            ty: operand.ty,
            access,
            interleaved: operand.layout.interleave.is_some(),
            writable: role == Role::D || (in_workspace(operand) && in_workspace(self.d)),
        });
    }

    /// Adds a tensor that is read or written in runs along its rows.
    pub fn push_runs(&mut self, role: Role, input: Input) {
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
    pub fn push_output(&mut self, epilogue: &Epilogue) {
        self.push_runs(Role::D, self.d.into());
        for (index, &input) in epilogue.inputs.iter().enumerate() {
            self.push_runs(Role::Input(index), input);
        }
    }
}
