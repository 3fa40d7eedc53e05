//! The kernels that go into a folder beside a plan's own, so that any size and layout can run.
//!
//! They are found by scheduling small products and copies that between them take every turn that
//! the scheduler has, and taking the [`general`] form of each kernel that those need.

use std::collections::HashSet;

use crate::{
    backend::cuda::general,
    base::{
        caps::Caps,
        error::Result,
        layout::Layout,
        numeric::{ElementType, Rounding},
        operand::{Operand, Slot},
        quantized::{FP8_BLOCK, Packing},
    },
    codegen::formula::Leaf,
    ops::{
        Schedule, Spec,
        gemm::{self, Constraints, Family, Problem, SplitK, Weights},
        pass::{Pass, PassKind},
        rows::Folded,
    },
    runtime::Runtime,
};

/// A product of this size suits a kernel that serves most others tolerably.
const TYPICAL: usize = 2048;
/// What a block can have on every card since Ampere. Most that take an A100's code have less than it.
const COMMON_SHARED_BYTES: u32 = 99 << 10;

impl Runtime {
    /// A named kernel or family is all that may run, so it is compiled alone. So is a product
    /// that indexes rows, which has no general kernel.
    pub fn reserve_for_product(&self, problem: &Problem, constraints: Constraints) -> Result<()> {
        if self.keeps_reserve()
            && constraints.kernel.is_none()
            && !problem.irregular.kind().is_indexed()
        {
            self.programs_of(&for_product(self, problem, constraints)?)?;
        }
        Ok(())
    }

    pub fn reserve_for_copy(&self, specs: &[Spec]) -> Result<()> {
        if self.keeps_reserve() { self.programs_of(&generals(specs)).map(drop) } else { Ok(()) }
    }

    pub(super) fn keeps_reserve(&self) -> bool {
        self.precompiles && self.family.is_none()
    }
}

/// What products with the types and the epilogue of `problem` may need.
fn for_product(
    runtime: &Runtime,
    problem: &Problem,
    constraints: Constraints,
) -> Result<Vec<Spec>> {
    let (caps, factors) = (runtime.backend().caps(), problem.factors());
    let simt = runtime.candidates(Family::CudaSimt, factors)?;
    let simt = simt.iter().copied().find(|kernel| kernel.block[0] <= 64).unwrap_or(simt[0]);
    if problem.im2col.is_some() {
        let steps = |split| Ok(Schedule::product(problem, simt, split, caps)?.specs);
        let specs: Result<Vec<_>> =
            [SplitK::NONE].into_iter().chain(constraints.split).map(steps).collect();
        return Ok(generals(&specs?.concat()));
    }
    // A factor that must be copied, and outgrows the workspace, is multiplied in pieces of K.
    let cramped = Caps { workspace_bytes: 64 << 10, ..caps.clone() };
    let deep = 1024 * factors.a.per_vector() as usize;

    let mut specs = vec![];
    // A column-major D swaps the factors, which may differ in type and conjugation.
    for problem in problem.can_turn().then(|| problem.transposed()).iter().chain([problem]) {
        let mut probe = resized(problem, [32, 32, deep], [false; 2]);
        for split in [SplitK::NONE, SplitK::Parallel(2)].into_iter().chain(constraints.split) {
            specs.extend(Schedule::product(&probe, simt, split, caps)?.specs);
        }
        // Weights that need A prepared take only a plain one.
        if problem.weights.is_none_or(|x| x.order.is_none() && x.a_scales.is_none()) {
            probe.a.layout = Layout::column_major_interleaved(probe.a.layout.extents, 2)?;
        }
        for split in [SplitK::NONE].into_iter().chain(constraints.split) {
            specs.extend(Schedule::product(&probe, simt, split, &cramped)?.specs);
        }
    }
    for operand in problem.tensors() {
        specs.extend(copies(operand.ty, caps)?);
    }
    let mut specs = generals(&specs);

    // Hopper's and the skinny kernels suit few sizes and alignments. A tiled one suits them all, and
    // there is one for each way round that the factors may lie.
    let tiled = [Family::Sm80, Family::Sm75, Family::Sm70, Family::CudaSimt];
    let family = tiled.into_iter().find(|&family| runtime.candidates(family, factors).is_ok());
    let constraints = Constraints {
        family,
        split: constraints.split.or(Some(SplitK::NONE)),
        ..Constraints::default()
    };
    let modest = Caps { shared_bytes: caps.shared_bytes.min(COMMON_SHARED_BYTES), ..caps.clone() };
    let kernels = family.map_or(Ok(vec![]), |family| gemm::candidates(family, factors, &modest));
    for across in [[false, false], [false, true], [true, false], [true, true]] {
        let probe = resized(&problem.with_row_major_output(), [TYPICAL; 3], across);
        let own = gemm::select(&probe, &modest, constraints, |_, _| kernels.clone())?
            .schedule(&probe, caps)?
            .specs;
        let (products, passes): (Vec<_>, _) =
            own.into_iter().partition(|x| matches!(x, Spec::Multiply(_)));
        specs.extend(products.into_iter().chain(generals(&passes)));
    }
    Ok(HashSet::<_>::from_iter(specs).into_iter().collect())
}

/// The general forms of `specs`. A copy goes along rows or across them as its layouts decide, so it
/// gets both.
pub(super) fn generals(specs: &[Spec]) -> Vec<Spec> {
    let ways = |spec: Spec| match spec {
        Spec::Pass(pass)
            if matches!(pass.kind, PassKind::Copy | PassKind::Transpose(1))
                && pass.interface.formula.leaves().any(|x| matches!(x, Leaf::Accumulator(_))) =>
        {
            let of_kind = |kind| Spec::Pass(Pass { kind, ..pass.clone() });
            [PassKind::Copy, PassKind::Transpose(1)].map(of_kind).into()
        }
        _ => vec![spec],
    };
    specs.iter().filter_map(general).flat_map(ways).collect()
}

/// What fills `ty`, and copies it by elements and by words.
fn copies(ty: ElementType, caps: &Caps) -> Result<Vec<Spec>> {
    let operand = |slot, layout| Operand { slot, ty, layout };
    let [even, odd] = [64, 63].map(|side| Layout::row_major([side, side]));
    let mut specs = vec![];
    for (from, to) in [(None, odd), (Some(odd), odd), (Some(even), even), (Some(even.t()), even)] {
        let (from, to) = (from.map(|from| operand(Slot::A, from)), operand(Slot::D, to));
        specs.extend(Schedule::copy(from, to, Rounding::default(), caps)?.specs);
    }
    Ok(specs)
}

/// `problem` with packed operands of these sizes. `across` says which factors have K strided.
fn resized(problem: &Problem, [m, n, k]: [usize; 3], across: [bool; 2]) -> Problem {
    let packed = |operand, shape: [usize; 2], across| Operand {
        layout: if across { Layout::column_major(shape) } else { Layout::row_major(shape) },
        ..operand
    };
    let results = if problem.reduces_columns { n } else { m };
    Problem {
        a: packed(problem.a, [m, k], across[0]),
        b: packed(
            problem.b,
            [problem.share(1, [1, m, n, k])[1], k],
            across[1] && !problem.is_encoded(1),
        ),
        weights: problem.weights.map(|weights| Weights {
            packing: Packing::new(weights.packing.encoding, k),
            order: weights.order.map(|order| packed(order, [1, k], false)),
            a_scales: weights.a_scales.map(|x| packed(x, [m, k.div_ceil(FP8_BLOCK)], false)),
        }),
        d: packed(problem.d, [m, n], false),
        epilogue: problem.epilogue.map_inputs(|input| packed(input, [m, n], false)),
        reduction: problem.reduction.clone().map(|to| {
            let [values, indices] =
                [to.values, to.indices].map(|x| Some(packed(x?, [results, 1], false)));
            Folded { values, indices, ..to }
        }),
        ..*problem
    }
}
