//! Factors that reach tensor cores in a narrower float than their own.
//!
//! One in `f16` is first scaled, line by line. One in two parts has a run of high parts, as long as
//! an instruction's K, before each run of low ones.

use super::{
    Kernel, Multiply, Problem,
    schedule::{FURTHER, ROOTS},
    staging::Staging,
};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{BATCH, COLUMN, Layout},
        numeric::ElementType::{F16, F32},
        operand::Operand,
    },
    codegen::{epilogue::Epilogue, tile::Major},
    ops::{
        Schedule,
        rows::{Fold, Folded, Unfolded},
    },
};

/// Volta's warps take two instructions' K at a time.
const SHORTEST_RUN: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rewriting {
    pub scales: bool,
    /// The length of a run of parts, if there are two.
    pub run: Option<usize>,
}

impl Rewriting {
    /// What `kernel` needs of both factors, if anything.
    pub fn of(problem: &Problem, kernel: Kernel, caps: &Caps) -> Option<Self> {
        let own = Some(problem.factors()).filter(|&own| kernel.family.rewrites(own))?;
        let spec = Multiply::plain(kernel, own, [Major::K; 2], F32);
        let run = spec.instruction(caps).ok().filter(|_| spec.factors.parts() > 1);
        let run = run.map(|[_, _, k]| k.max(SHORTEST_RUN) as usize);
        Some(Self { scales: spec.factors.a == F16, run })
    }

    /// How often it reads each element, and how often it writes one.
    pub fn passes(self) -> [u32; 2] {
        [self.scales, self.run.is_some()].map(|again| 1 + u32::from(again))
    }
}

impl Schedule {
    /// As [`Self::stage`], with the roots of its scales as a row.
    pub(super) fn rewrite(
        &mut self,
        factor: Operand,
        x: usize,
        staging @ Staging { ty, major, rewriting, .. }: Staging,
        fresh: bool,
        caps: &Caps,
    ) -> Result<(Operand, Option<Operand>)> {
        let orient = |operand: Operand| if major == Major::K { operand } else { operand.t() };
        let (lines, from) = (factor.distinct(), orient(factor.distinct()));
        let ([batch, count, _], [_, rows, columns]) = (lines.layout.extents, from.layout.extents);
        let like = |ty, extents| Operand { ty, layout: Layout::row_major(extents), ..from };
        let staged = self.workspace(x, like(ty, [batch, rows, staging.columns(columns)]));
        let scales = rewriting.filter(|rewriting| rewriting.scales);
        let scales = scales.map(|_| self.workspace(ROOTS + x, like(F32, [batch, 2, count])));
        let [roots, inverses] =
            [0, 1].map(|row| scales.map(|all| all.window([0, row, 0], [batch, 1, count])));

        if fresh && !from.layout.is_empty() {
            if let Some((roots, inverses)) = roots.zip(inverses) {
                let to = Folded {
                    fold: Fold::Amax,
                    ranks: 1,
                    values: Some(roots.t()),
                    indices: None,
                    epilogue: Epilogue::root_of_scale(inverses.t()),
                };
                self.fold(&Unfolded::floats(lines)?, &to, FURTHER, caps)?;
            }
            let (to, low) = match rewriting.and_then(|rewriting| rewriting.run) {
                Some(run) => (part(staged, run, 0)?, Some(part(staged, run, 1)?)),
                None => (padded(staged), None),
            };
            let mut inverses = inverses.map(|inverses| orient(inverses.t()));
            inverses.iter_mut().for_each(|all| all.layout.extents = to.layout.extents);
            self.push_map(from, 1, to, &Epilogue::narrowing(from.ty, inverses, low), caps);
        }
        let for_all = |mut operand: Operand| {
            operand.layout.extents[BATCH] = factor.layout.extents[BATCH];
            operand
        };
        Ok((for_all(orient(staged)), roots.map(for_all)))
    }
}

impl Problem {
    /// Has the epilogue scale each sum back, given a row of roots for A and one for B.
    pub(super) fn scale_back(&mut self, [of_a, mut of_b]: [Operand; 2]) {
        if self.gated {
            of_b.ty = self.epilogue.accumulator;
            of_b.layout.strides[BATCH] /= 2;
        }
        self.epilogue = self.epilogue.scaling_back([of_a.t(), of_b].map(|mut roots| {
            roots.layout.extents = self.d.layout.extents;
            roots
        }));
    }
}

/// The first or the second of the runs that alternate along the rows of `staged`.
fn part(staged: Operand, run: usize, index: usize) -> Result<Operand> {
    let Layout { extents: [batch, rows, columns], strides: [matrix, row, _], .. } = staged.layout;
    let layout = Layout::strided([batch, rows, columns / 2], [matrix, row, 2 * run]);
    Ok(Operand { layout: layout.with_offset(index * run).interleaved_columns(run)?, ..staged })
}

/// With the columns that make its rows whole vectors.
fn padded(mut staged: Operand) -> Operand {
    let columns = &mut staged.layout.extents[COLUMN];
    *columns = columns.next_multiple_of(staged.ty.per_vector() as usize);
    staged.layout.strides[COLUMN] = 1;
    staged
}
