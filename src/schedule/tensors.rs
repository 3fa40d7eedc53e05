//! A step's tensors and formulas, and how its kernel reaches them.

use super::{Step, Words};
use crate::{
    base::{
        caps::Caps,
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::{Epilogue, Input, ScalarInput},
        formula::Formula,
        interface::{Access, Interface, Named, Role, TensorSpec, Word},
    },
};

pub(crate) struct Tensors {
    d: Operand,
    /// The length of the runs that may be taken as vectors, if any. A binding of WGSL has a type, and
    /// branches would slow Hopper's epilogue and a transpose. Other CUDA kernels test as they go.
    pub vectors: Option<usize>,
    /// A caller's workspace is one buffer, which wgpu must bind alike for all that lies in it.
    pub writes_workspace: bool,
    inputs: Vec<(Role, Input)>,
    specs: Vec<TensorSpec>,
    scalars: Vec<ScalarInput>,
    sources: Vec<(Named, Formula)>,
}

fn in_workspace(operand: Operand) -> bool {
    matches!(operand.slot, Slot::Workspace(_))
}

impl Tensors {
    pub const QUADS: Option<usize> = Some(4);

    pub fn new(d: Operand, caps: &Caps) -> Self {
        let vectors = caps.wgsl().and(Self::QUADS);
        Self {
            d,
            vectors,
            writes_workspace: in_workspace(d),
            inputs: vec![],
            specs: vec![],
            scalars: vec![],
            sources: vec![],
        }
    }

    pub fn push(&mut self, role: Role, input: Input, access: Access) {
        let (operand, written) = (input.operand.real_parts(), input.written || role == Role::D);
        self.inputs.push((role, Input { operand, ..input }));
        self.specs.push(TensorSpec {
            role,
            ty: operand.ty,
            access,
            interleaved: operand.layout.interleave.is_some(),
            nested: operand.layout.nest.is_some(),
            guarded: input.guarded,
            written,
            writable: written || (in_workspace(operand) && self.writes_workspace),
        });
    }

    /// Adds a tensor that is read or written in runs along its rows.
    pub fn push_runs(&mut self, role: Role, input: Input) {
        let Operand { ty, layout, .. } = input.operand;
        let has_vectors = self.vectors.is_some_and(|width| layout.has_vectors(width));
        let access = if role != Role::D && input.operand == self.d {
            Access::Output
        } else if has_vectors && ty.bits() >= 8 && !ty.is_complex() {
            Access::Vector
        } else {
            Access::Strided
        };
        self.push(role, input, access);
    }

    /// Adds D and what `epilogue` takes.
    pub fn push_output(&mut self, epilogue: &Epilogue) {
        self.push_runs(Role::D, self.d.into());
        self.push_formula(epilogue);
    }

    /// Adds a formula beside the epilogue, which must have been added.
    pub fn push_source(&mut self, name: Named, source: &Epilogue) {
        let formula = self.push_formula(source);
        self.sources.push((name, formula));
    }

    /// Adds what a formula takes, and returns it as it then is.
    pub fn push_formula(&mut self, of: &Epilogue) -> Formula {
        let first = self.specs.iter().filter(|x| matches!(x.role, Role::Input(_))).count();
        for (index, &input) in (first..).zip(&of.inputs) {
            self.push_runs(Role::Input(index), input);
        }
        let formula = of.formula.clone().behind(first, self.scalars.len());
        self.scalars.extend(&of.scalars);
        formula
    }

    pub fn interface(&self, words: &'static [Word], epilogue: &Epilogue) -> Interface {
        let scalars = self.scalars.iter().map(|scalar| scalar.ty).collect();
        let sources = self.sources.clone();
        Interface { scalars, sources, ..Interface::new(self.specs.clone(), words, epilogue) }
    }

    pub fn step(self, spec: usize, grid: [u32; 3], words: Words) -> Step {
        Step { spec, grid, tensors: self.inputs, words, scalars: self.scalars }
    }
}
