//! The dispatches that solve a problem with a given kernel.

use super::{
    Kernel, Spec, chunk,
    family::Intake,
    source::REPACK_THREADS,
    spec::{Access, Multiply, Repack, TensorSpec},
};
use crate::{
    caps::Caps,
    epilogue::{Epilogue, Input, Scalar},
    error::Result,
    operand::{Operand, Slot},
    problem::Problem,
    tile::Major,
};

/// The workspace that carries sums from one piece of K to the next. A's is 0 and B's is 1.
const PARTIAL_SUMS: usize = 2;

#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    /// The kernels to compile.
    pub specs: Vec<Spec>,
    pub steps: Vec<Step>,
    /// The bytes of each [`Slot::Workspace`].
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
    pub fn new(problem: &Problem, kernel: Kernel, caps: &Caps) -> Result<Self> {
        let mut schedule = Self::default();
        if problem.d.layout.is_empty() {
            return Ok(schedule);
        }
        let problem = problem.with_row_major_output();
        let intake = |operand| kernel.family.recipe().intake(operand, caps);
        let packed = [problem.a, problem.b].map(|operand| intake(operand).repack);
        let (whole, extents) =
            (problem.extents(), chunk::extents(&problem, kernel.block, packed, caps)?);

        // What each factor's workspace holds, so that pieces which share a window repack it once.
        let mut held = [None; 2];
        for origin in chunk::origins(whole, extents) {
            let mut piece = problem.window(origin, extents);
            if extents[3] < whole[3] {
                schedule.carry(&mut piece, origin[3] == 0, origin[3] + extents[3] >= whole[3]);
            }
            let intakes = [piece.a, piece.b].map(intake);
            for (x, operand) in [&mut piece.a, &mut piece.b].into_iter().enumerate() {
                if intakes[x].repack && !operand.layout.is_empty() {
                    let fresh = held[x].replace(*operand) != Some(*operand);
                    *operand = schedule.repack(*operand, x, intakes[x].major, fresh, caps);
                }
            }
            schedule.multiply(&piece, kernel, intakes, caps);
        }
        Ok(schedule)
    }

    /// Makes a piece of K add to the sums of those before it. Only the last applies the epilogue.
    fn carry(&mut self, piece: &mut Problem, first: bool, last: bool) {
        let ty = piece.factors().accumulator();
        let sums = self.workspace(PARTIAL_SUMS, Operand { ty, ..piece.d });
        if !last {
            (piece.d, piece.epilogue) = (sums, Epilogue::identity(ty));
        }
        if !first {
            piece.epilogue = piece.epilogue.continuing(sums);
        }
    }

    /// An operand like `like` in workspace `index`, with aligned, padded rows.
    fn workspace(&mut self, index: usize, like: Operand) -> Operand {
        let layout = chunk::padded(like.ty, like.layout.extents);
        self.workspaces.resize(self.workspaces.len().max(index + 1), 0);
        let bytes = like.ty.bytes(layout.span()).next_multiple_of(16);
        self.workspaces[index] = self.workspaces[index].max(bytes);
        Operand { slot: Slot::Workspace(index), layout, ..like }
    }

    /// Factor `x` in its workspace, copied there if `fresh`.
    fn repack(
        &mut self,
        operand: Operand,
        x: usize,
        major: Major,
        fresh: bool,
        caps: &Caps,
    ) -> Operand {
        let orient = |operand: Operand| if major == Major::K { operand } else { operand.t() };
        let mut from = orient(operand);
        if from.layout.strides[0] == 0 {
            from.layout.extents[0] = 1;
        }
        let mut to = self.workspace(x, from);
        if fresh {
            let [batch, rows, columns] = from.layout.extents;
            let vectors = rows.saturating_mul(columns.div_ceil(from.ty.per_vector() as usize));
            let blocks = vectors.div_ceil(REPACK_THREADS as usize).min(caps.grid[0] as usize);
            let spec = Repack { ty: from.ty, transposes: from.layout.is_column_major() };
            let step = Step {
                spec: self.spec(Spec::Repack(spec)),
                grid: [blocks as u32, batch as u32, 1],
                tensors: [from, to].map(unguarded).into(),
                sizes: [rows as u32, columns as u32, 0],
                scalars: vec![],
            };
            self.steps.push(step);
        }
        to.layout.extents[0] = operand.layout.extents[0];
        orient(to)
    }

    fn multiply(&mut self, piece: &Problem, kernel: Kernel, intakes: [Intake; 2], caps: &Caps) {
        let Epilogue { expr, inputs, scalars } = &piece.epilogue;
        let tensor = |(index, operand): (usize, Operand)| {
            // CUDA's epilogue tests alignment as it goes; WGSL's bindings have a type.
            let quads = (8..=32).contains(&operand.ty.bits()) && operand.layout.has_vector_rows(4);
            let access = match index {
                0 | 1 => intakes[index].access,
                3.. if operand == piece.d => Access::Output,
                _ if quads && caps.wgsl().is_some() => Access::Vector,
                _ => Access::Strided,
            };
            TensorSpec { ty: operand.ty, access }
        };
        let spec = self.spec(Spec::Multiply(Multiply {
            kernel,
            factors: piece.factors(),
            majors: intakes.map(|intake| intake.major),
            tensors: piece.operands().enumerate().map(tensor).collect(),
            epilogue: expr.clone(),
            scalars: scalars.iter().map(|scalar| scalar.ty()).collect(),
        }));
        let [batch, m, n, k] = piece.extents().map(|extent| extent as u32);
        self.steps.push(Step {
            spec,
            grid: [m.div_ceil(kernel.block[0]) * n.div_ceil(kernel.block[1]), batch, 1],
            tensors: [&[piece.a, piece.b, piece.d].map(unguarded), &inputs[..]].concat(),
            sizes: [m, n, k],
            scalars: scalars.clone(),
        });
    }

    fn spec(&mut self, spec: Spec) -> usize {
        self.specs.iter().position(|known| *known == spec).unwrap_or_else(|| {
            self.specs.push(spec);
            self.specs.len() - 1
        })
    }
}

fn unguarded(operand: Operand) -> Input {
    Input { operand, guarded: false }
}
