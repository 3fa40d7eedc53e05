//! A product by quantised weights: how its problem differs, and the steps around its kernel.

use super::{Kernel, Problem, schedule::PREPARED};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        layout::{COLUMN, Layout, ROW},
        numeric::ElementType::{BF16, E4M3, F16, F32, I32},
        operand::Operand,
        quantized::{CHUNK, Encoding, FP8_BLOCK, Packing},
    },
    codegen::{
        epilogue::{Function, Term, Terms},
        formula::Leaf,
    },
    ops::Schedule,
};

/// Up to this many columns, a matrix of bytes is not worth a kernel that decodes.
const FEW_COLUMNS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Weights {
    pub packing: Packing,
    /// A row of K indices: the column of A that each stored weight meets, unless it is its own.
    pub order: Option<Operand>,
    /// ⌈K / 128⌉ for each row of A, or of the table that it is gathered from, if that is in blocks of FP8.
    pub a_scales: Option<Operand>,
}

impl Weights {
    pub fn new(packing: Packing) -> Self {
        Self { packing, order: None, a_scales: None }
    }

    /// As [`Problem::window`]. A cut along K is at a whole block.
    pub(super) fn window(
        self,
        [batch, m, _, k]: [usize; 4],
        extents: [usize; 4],
        gathers: bool,
    ) -> Self {
        let [m, rows] = if gathers { [0, usize::MAX] } else { [m, extents[1]] };
        let cut = |scales: Operand| {
            let blocks = extents[3].div_ceil(FP8_BLOCK);
            scales.window([batch, m, k / FP8_BLOCK], [extents[0], rows, blocks])
        };
        Self { packing: self.packing.skipping(k), a_scales: self.a_scales.map(cut), ..self }
    }
}

impl Problem {
    /// With `stored` in place of its B, which was only a stand-in of the right shape.
    pub fn with_weights(self, stored: Operand, mut weights: Weights) -> Result<Self> {
        let a = self.irregular.gather.map_or(self.a, |gather| gather.table);
        let (ty, shape) = (a.ty, a.layout.shape());
        let is_plain = a.layout.interleave.is_none();
        if let Some(scales) = &mut weights.a_scales {
            let is_fp8 = ty == E4M3 && weights.packing.encoding == Encoding::BLOCK_FP8;
            ensure!(is_fp8, InvalidProblem, "scales are for an e4m3 A by weights in blocks of FP8");
            ensure!(scales.ty == F32, InvalidProblem, "A's scales must be f32, not {}", scales.ty);
            let wanted = shape.with_columns(self.extents()[3].div_ceil(FP8_BLOCK));
            let (given, has_groups) = (scales.layout.extents, scales.layout.interleave.is_some());
            ensure!(
                given[ROW..] == wanted.matrices()[ROW..],
                InvalidProblem,
                "A is {shape}, so its scales must be {wanted}, not {}",
                scales.layout.shape()
            );
            ensure!(is_plain && !has_groups, NotSupported, "blocks of FP8 cannot be interleaved");
            *scales = scales.broadcast(wanted)?;
        } else {
            ensure!(
                matches!(ty, F16 | BF16 | F32),
                InvalidProblem,
                "quantised weights take an A of f16, bf16 or f32, or of e4m3 with its scales, not {ty}"
            );
        }
        let is_orderly = is_plain || weights.order.is_none();
        ensure!(is_orderly, NotSupported, "act-order weights cannot take an interleaved A");
        let rows = [ROW, COLUMN].map(|axis| stored.layout.extents[axis]);
        let b = stored.broadcast(shape.with_matrix(rows))?;
        Ok(Self { b, weights: Some(weights), ..self }.with_batch_as_rows())
    }

    /// The same product with B as quantised weights that have no scales, if it lies as they would.
    pub fn with_bytes_as_weights(&self) -> Option<Self> {
        let encoding = Encoding::of_plain(self.b.ty).filter(|_| self.weights.is_none())?;
        let [_, _, n, k] = self.extents();
        let suits = matches!(self.a.ty, F16 | BF16 | F32)
            && n > FEW_COLUMNS
            && k.is_multiple_of(CHUNK)
            && self.b.layout.has_vector_rows(16)
            && (self.is_batch_invariant || !self.d.layout.is_column_major());
        let weights = Some(Weights::new(Packing::new(encoding, k)));
        suits.then(|| Self { weights, ..self.clone() }.with_batch_as_rows())
    }

    /// One tall product in place of a batch that shares its weights, if nothing tells them apart.
    /// They are then decoded once.
    fn with_batch_as_rows(self) -> Self {
        let [batch, m, ..] = self.extents();
        let merged = |x: Operand| {
            let shape = [batch.checked_mul(m)?, x.layout.extents[COLUMN]];
            let fits = shape[0] <= i32::MAX as usize;
            Some(Operand { layout: x.layout.reshape(shape.into()).ok().filter(|_| fits)?, ..x })
        };
        let all = || {
            let (epilogue, mut weights) = (&self.epilogue, self.weights?);
            let has_rows = epilogue.formula.leaves().any(|leaf| leaf == Leaf::Position(ROW));
            let is_shared =
                batch > 1 && self.b.layout.strides[0] == 0 && !self.irregular.kind().is_any();
            let merges = epilogue.operands().all(|x| merged(x).is_some());
            (is_shared && merges && !has_rows && self.reduction.is_none()).then_some(())?;
            weights.a_scales = weights.a_scales.map_or(Some(None), |x| merged(x).map(Some))?;
            Some(Self {
                a: merged(self.a)?,
                b: self.b.matrices().next()?,
                d: merged(self.d)?,
                epilogue: epilogue.map_inputs(|x| merged(x).unwrap_or(x)),
                reduction: None,
                weights: Some(weights),
                ..self
            })
        };
        all().unwrap_or_else(|| self.clone())
    }

    /// Its weights as kernels are given them.
    pub(super) fn words(&self) -> Operand {
        let layout = self.b.layout.with_width(self.b.ty.bits(), I32.bits());
        Operand { ty: I32, layout: layout.unwrap_or(self.b.layout), ..self.b }
    }

    /// The codes and the scales of weights in blocks of FP8, as two matrices.
    pub(super) fn blocks_of_b(&self, Packing { sections, first, .. }: Packing) -> [Operand; 2] {
        let ([batch, n, _], k) = (self.b.layout.extents, self.extents()[3]);
        let bytes = self.b.layout.with_width(I32.bits(), E4M3.bits()).unwrap_or(self.b.layout);
        let scales = [0, 0, sections.scales / 4 + first / FP8_BLOCK];
        [
            Operand { ty: E4M3, layout: bytes, ..self.b }.window([0, 0, first], [batch, n, k]),
            Operand { ty: F32, ..self.b }.window(scales, [batch, n, k.div_ceil(FP8_BLOCK)]),
        ]
    }
}

/// A matrix as a batch of its whole blocks of columns, and then of any last, narrower one. Each comes
/// with its `scales`, as a column.
pub(crate) fn fp8_blocks<const N: usize>(
    matrices: [Operand; N],
    scales: Operand,
) -> impl Iterator<Item = ([Operand; N], Operand)> {
    let [_, m, k] = matrices[0].layout.extents;
    let parts = [(0, k / FP8_BLOCK, FP8_BLOCK), (k / FP8_BLOCK, 1, k % FP8_BLOCK)];
    parts.into_iter().filter(move |part| m * part.1 * part.2 > 0).map(
        move |(first, count, width)| {
            let blocks = |x: Operand, step: usize, width| {
                let [_, row, column] = x.layout.strides;
                let layout = Layout::strided([count, m, width], [step * column, row, column]);
                Operand { layout: layout.with_offset(x.layout.index([0, 0, first * step])), ..x }
            };
            (matrices.map(|x| blocks(x, FP8_BLOCK, width)), blocks(scales, 1, 1))
        },
    )
}

impl Schedule {
    /// The product that is left once A is as `kernel` takes it: in the order of the weights, and
    /// scaled unless the kernel does that.
    pub(super) fn prepare(
        &mut self,
        problem: Problem,
        kernel: Kernel,
        caps: &Caps,
    ) -> Result<Problem> {
        let Some(weights @ Weights { order, a_scales, .. }) = problem.weights else {
            return Ok(problem);
        };
        let ty = kernel.family.recipe().takes(problem.factors()).a;
        let a_scales = a_scales.filter(|_| !ty.is_fp8());
        if order.is_none() && a_scales.is_none() {
            return Ok(problem);
        }
        let like = Operand { ty, ..problem.a };
        let (a, from) = match problem.irregular.groups {
            Some(_) => (self.shared_workspace(PREPARED, like), problem.a.distinct()),
            None => (self.workspace(PREPARED, like), problem.a),
        };
        if let Some(order) = order {
            self.reorder_columns([from, a], order, true, caps)?;
        }
        let matrices = from.matrices().zip(a.matrices());
        for ((from, to), scales) in matrices.zip(a_scales.into_iter().flat_map(Operand::matrices)) {
            for ([from, to], scales) in fp8_blocks([from, to], scales) {
                let factors = [from, scales.broadcast(from.layout.shape())?].map(Term::Tensor);
                let expression = [&factors[..], &[Term::Apply(Function::Mul, [0, 1, 1])]].concat();
                self.append(Self::map(Terms { expression, ..Terms::default() }, to, caps)?);
            }
        }
        let weights = Some(Weights { order: None, a_scales: None, ..weights });
        Ok(Problem { a, weights, ..problem })
    }
}
