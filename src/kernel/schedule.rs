//! The dispatches that solve a problem with a given kernel.

use super::{
    Kernel, Spec,
    spec::{Access, Multiply, TensorSpec},
};
use crate::{
    caps::Caps,
    epilogue::{Input, Scalar},
    error::Result,
    problem::Problem,
    tile::Major,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    /// The kernels to compile.
    pub specs: Vec<Spec>,
    pub steps: Vec<Step>,
    /// The bytes of each [`Slot::Workspace`](crate::operand::Slot::Workspace).
    pub workspaces: Vec<usize>,
}

/// One dispatch, before it has memory or scalar values.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// An index into [`Schedule::specs`].
    pub spec: usize,
    pub grid: [u32; 3],
    pub tensors: Vec<Input>,
    /// M, N and K.
    pub sizes: [u32; 3],
    pub scalars: Vec<Scalar>,
}

impl Schedule {
    pub fn new(problem: &Problem, kernel: Kernel, _caps: &Caps) -> Result<Self> {
        if problem.d.layout.is_empty() {
            return Ok(Self::default());
        }
        let [batch, m, n, k] = problem.extents().map(|e| e as u32);
        let spec = Spec::Multiply(Multiply {
            kernel,
            factors: problem.factors(),
            majors: [Major::K; 2],
            tensors: problem
                .operands()
                .map(|o| TensorSpec { ty: o.ty, access: Access::Strided })
                .collect(),
            epilogue: problem.epilogue.expr.clone(),
            scalars: problem.epilogue.scalars.iter().map(|s| s.ty()).collect(),
        });
        let tensors =
            [problem.a, problem.b, problem.d].map(|operand| Input { operand, guarded: false });
        let step = Step {
            spec: 0,
            grid: [m.div_ceil(kernel.block[0]) * n.div_ceil(kernel.block[1]), batch, 1],
            tensors: [&tensors[..], &problem.epilogue.inputs].concat(),
            sizes: [m, n, k],
            scalars: problem.epilogue.scalars.clone(),
        };
        Ok(Self { specs: vec![spec], steps: vec![step], workspaces: vec![] })
    }
}
