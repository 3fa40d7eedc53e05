//! Factors that a kernel cannot read where they are, and their copies.
//!
//! A complex product is one real product, as in BLIS's 1m method. A's rows are taken as they lie,
//! with parts in alternate columns. Each element of B becomes a 2 × 2 block, so that the sums come
//! out with their parts in alternate columns too. No multiplication is wasted.

use super::{
    Kernel, Problem,
    recipe::{Style, major_of},
    rewrite::Rewriting,
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, error},
        layout::{BATCH, COLUMN, Layout, ROW},
        numeric::{ElementType, Rounding},
        operand::Operand,
    },
    codegen::{epilogue::Epilogue, tile::Major},
    ops::Schedule,
    schedule::chunk::padded,
};

/// What a factor is copied to: padded lines along `major`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Staging {
    pub ty: ElementType,
    pub major: Major,
    /// How many rows each of the factor's becomes.
    pub rows: usize,
    pub rewriting: Option<Rewriting>,
    /// Whether TMA reads it.
    is_boxed: bool,
}

impl Staging {
    fn plain(ty: ElementType, major: Major) -> Self {
        Self { ty, major, rows: 1, rewriting: None, is_boxed: false }
    }

    /// How many rows the kernel reads of a factor of so many, [with the padding](with_padding). For
    /// TMA, a short line is as long as a box's: a power of two.
    pub fn rows_read(self, rows: usize) -> usize {
        if !self.is_boxed || self.major == Major::K {
            return rows;
        }
        let is_short = self.ty.bytes(rows) < 128;
        let rows = if is_short { rows.next_power_of_two() } else { rows };
        padded(self.ty, [1, 2, rows]).strides[ROW]
    }

    /// How many columns the copy of so many has.
    pub fn columns(self, columns: usize) -> usize {
        let run = self.rewriting.and_then(|rewriting| rewriting.run);
        run.map_or(columns, |run| columns.next_multiple_of(run).saturating_mul(2))
    }
}

/// How A and B must be copied for `kernel`, if at all.
pub(super) fn needed(problem: &Problem, kernel: Kernel, caps: &Caps) -> [Option<Staging>; 2] {
    let recipe = kernel.family.recipe();
    let (taken, rewriting) =
        (recipe.takes(problem.factors()), Rewriting::of(problem, kernel, caps));
    [(0, problem.a, taken.a), (1, problem.b, taken.b)].map(|(x, operand, ty)| {
        if problem.is_encoded(x) || (x == 0 && problem.im2col.is_some()) {
            return None;
        }
        if let Some(Rewriting { run, .. }) = rewriting {
            let major = run.map_or(major_of(operand), |_| Major::K);
            return Some(Staging { rewriting, ..Staging::plain(ty, major) });
        }
        if x == 0 && problem.irregular.gather.is_some() {
            return (!problem.gathers_in(kernel, caps)).then_some(Staging::plain(ty, Major::K));
        }
        if operand.ty.is_complex() {
            let in_place = x == 0
                && operand.has_plain_rows()
                && !recipe.loading(operand.as_real(), caps).repack;
            return (!in_place)
                .then_some(Staging { rows: 1 + x, ..Staging::plain(operand.ty, Major::K) });
        }
        let loading = recipe.loading(Operand { ty, ..operand }, caps);
        let is_boxed = recipe.style(taken) == Style::Persistent;
        (loading.repack || ty != operand.ty)
            .then_some(Staging { is_boxed, ..Staging::plain(ty, loading.major) })
    })
}

/// How much the copy of each factor that needs one reads and writes.
pub(super) fn copied_bytes(
    problem: &Problem,
    kernel: Kernel,
    caps: &Caps,
) -> impl Iterator<Item = f64> {
    let factors = [problem.a, problem.b].into_iter().zip(needed(problem, kernel, caps));
    factors.filter_map(|(Operand { ty, layout, .. }, staging)| {
        let Staging { ty: to, rows, rewriting, .. } = staging?;
        let [reads, writes] = rewriting.map_or([1, rows as u32], Rewriting::passes);
        let bits = reads * ty.bits() + writes * to.bits();
        let shared_by = if layout.strides[BATCH] == 0 { layout.extents[BATCH].max(1) } else { 1 };
        Some((layout.len() / shared_by) as f64 * f64::from(bits) / 8.0)
    })
}

/// A copy with the padding of its lines, if they lie across K. That only feeds outputs which are
/// never stored, and TMA loads it faster than it would fill in zeros.
pub(super) fn with_padding(mut copy: Operand) -> Operand {
    let Layout { extents: [_, rows, _], strides: [_, step, pitch], .. } = copy.layout;
    if step == 1 && pitch > rows {
        copy.layout.extents[ROW] = pitch;
    }
    copy
}

/// Fails, with CUTLASS's status, if a factor's layout would make `kernel` need a copy of it.
pub(crate) fn check_in_place(problem: &Problem, kernel: Kernel, caps: &Caps) -> Result<()> {
    let problem = kernel.orient(problem);
    for (operand, staging) in [problem.a, problem.b].into_iter().zip(needed(&problem, kernel, caps))
    {
        let (slot, empty) = (operand.slot, operand.layout.is_empty());
        let is_for_layout = |x: &Staging| x.rows == 1 && x.rewriting.is_none() && !empty;
        let Some(Staging { ty, major, .. }) = staging.filter(is_for_layout) else {
            continue;
        };
        let (lines, axis) =
            if major == Major::K { (operand, "K") } else { (operand.t(), "M or N") };
        let why = if ty != operand.ty {
            error!(NotSupported, "it multiplies {ty}, and {slot} is {}", operand.ty)
        } else if !lines.has_plain_rows() {
            error!(InvalidLayout, "{slot} is not contiguous along {axis}")
        } else {
            let (vector, Layout { offset, strides, .. }) = (ty.per_vector(), operand.layout);
            error!(
                MisalignedOperand,
                "{slot}'s offset {offset} and strides {strides:?} do not make whole, aligned \
                 vectors of {vector} elements along {axis}"
            )
        };
        return Err(why.context(format!("{kernel} needs a copy of {slot}")));
    }
    Ok(())
}

impl Schedule {
    /// The real factors of `piece` as `kernel` reads them. Their workspaces have `held` these windows.
    pub(super) fn stage_factors(
        &mut self,
        piece: &mut Problem,
        kernel: Kernel,
        held: &mut [Option<Operand>; 2],
        caps: &Caps,
    ) -> Result<[Operand; 2]> {
        let (mut factors, mut roots) = ([piece.a, piece.b], [None; 2]);
        for (x, staging) in needed(piece, kernel, caps).into_iter().enumerate() {
            let Some(staging) = staging else { continue };
            let fresh = held[x].replace(factors[x]) != Some(factors[x]);
            (factors[x], roots[x]) = match staging.rewriting {
                Some(_) => self.rewrite(factors[x], x, staging, fresh, caps)?,
                None => (self.stage(piece, x, staging, fresh, caps), None),
            };
        }
        if let [Some(of_a), Some(of_b)] = roots {
            piece.scale_back([of_a, of_b]);
        }
        Ok(factors.map(Operand::as_real))
    }

    /// Factor `x` of `piece` in its workspace, copied there if `fresh`.
    fn stage(
        &mut self,
        piece: &Problem,
        x: usize,
        staging @ Staging { ty, major, rows, .. }: Staging,
        fresh: bool,
        caps: &Caps,
    ) -> Operand {
        let orient = |operand: Operand| if major == Major::K { operand } else { operand.t() };
        let mut from = orient([piece.a, piece.b][x]);
        let batch = from.layout.extents[BATCH];
        if from.layout.strides[BATCH] == 0 {
            from.layout.extents[BATCH] = 1;
        }
        let mut like = orient(Operand { ty, ..from });
        like.layout.extents[ROW] = rows * staging.rows_read(like.layout.extents[ROW]);
        let mut staged = self.workspace(x, orient(like));
        staged.layout.extents[COLUMN] = from.layout.extents[COLUMN];

        let mut to = staged;
        let columns = from.layout.extents[COLUMN].next_multiple_of(ty.per_vector() as usize);
        to.layout.extents = [from.layout.extents[BATCH], from.layout.extents[ROW], columns];
        to.layout.strides[ROW] *= rows;
        to.layout.strides[COLUMN] = 1;
        if fresh && !from.layout.is_empty() {
            if rows == 1 {
                self.convert(from, to, Rounding::default(), caps);
            } else {
                // A conjugate's sign joins B's entries, whichever factor it belongs to.
                let [a, b] = piece.conjugates;
                for parts in [[(0, false), (1, a == b)], [(1, b), (0, a)]] {
                    self.pass(from, 1, to, &Epilogue::rearranging(ty, parts), caps);
                    to.layout.offset += staged.layout.strides[ROW];
                }
            }
        }
        staged.layout.extents[BATCH] = batch;
        orient(staged)
    }
}
