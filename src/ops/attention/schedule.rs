//! The steps of attention: pieces that fit a device's bindings, each in as many dispatches as its
//! grid and its watchdog need.

use std::ops::Range;

use super::{
    Attending, AttentionKernel, Features, MERGING_THREADS, select::resident, tiles::uses_tma,
};
use crate::{
    base::{
        caps::Caps,
        error::{Error, Result, ensure},
        layout::Layout,
        numeric::ElementType::{F32, I32},
        operand::Operand,
    },
    codegen::{
        epilogue::{Epilogue, Input, Term, Terms},
        interface::{
            Access, Named, Role,
            Word::{self, *},
        },
    },
    ops::{
        Schedule, Spec,
        gemm::{Kernel, Way},
    },
    schedule::{Tensors, Words, chunk},
};

/// A section of the order has at least so many waves of blocks. With about one, each persistent block
/// would get tiles of the same length again and again.
const WAVES: usize = 4;

/// How many heads share a tile. TMA loads only whole rows of one.
pub(super) fn packing(problem: &Attending, kernel: Kernel) -> usize {
    if uses_tma(kernel) { 1 } else { problem.group() }
}

/// The most keys that a block goes through, if each query sees up to so many.
pub(super) fn depth(Kernel { block: [m, n, _], .. }: Kernel, seen: usize, slices: usize) -> usize {
    (seen + m as usize).div_ceil(slices) + n as usize
}

/// In multiply-adds.
pub(super) fn work_per_key(Kernel { block: [m, _, width], .. }: Kernel) -> u64 {
    2 * u64::from(m * width)
}

/// Whether Q, K or V can be read in vectors of 16 bytes.
pub(super) fn is_aligned(Operand { ty, layout, .. }: Operand) -> bool {
    layout.is_empty() || layout.has_vector_rows(ty.per_vector() as usize)
}

/// Its matrices are found in the same way whatever the batch's extents, so that one kernel serves all.
fn nested(operand: Operand) -> Operand {
    Operand { layout: operand.layout.flattened().nested(), ..operand }
}

/// A formula, or one that gives zeros.
fn or_zeros(formula: Option<&Epilogue>, is_float: bool) -> Result<Epilogue> {
    let zeros = || Epilogue::source(&Terms::default(), I32, is_float);
    formula.map_or_else(zeros, |formula| Ok(formula.map_inputs(nested)))
}

/// A piece, and how it is done.
struct Pass<'a> {
    problem: Attending,
    kernel: Kernel,
    slices: usize,
    /// Which of how many queries it has.
    first_query: usize,
    all_queries: usize,
    caps: &'a Caps,
}

impl Schedule {
    pub fn attention(problem: &Attending, Way { kernel, split }: Way, caps: &Caps) -> Result<Self> {
        let (mut schedule, whole) = (Self::default(), problem.extents());
        if whole.contains(&0) {
            return Ok(schedule);
        }
        schedule.slices = split.slices();
        let (slices, all_queries) = (split.slices() as usize, whole[2]);
        let pass = |ranges: [Range<usize>; 3]| {
            let first_query = ranges[2].start;
            Ok(Pass {
                problem: problem.piece(ranges)?,
                kernel,
                slices,
                first_query,
                all_queries,
                caps,
            })
        };
        let (mut piece, units) = (whole, [1, problem.group(), 1]);
        while let Some(crowded) = pass(piece.map(|extent| 0..extent))?.too_large() {
            let axis = (0..3).find(|&axis| piece[axis] > units[axis]);
            let axis = axis.ok_or(crowded)?;
            piece[axis] = piece[axis].div_ceil(2).next_multiple_of(units[axis]);
        }
        let [whole, piece] = [whole, piece].map(|[a, b, c]| [a, b, c, 1]);
        chunk::check_pieces(whole, piece)?;
        for origin in chunk::origins(whole, piece) {
            let range = |axis: usize| origin[axis]..whole[axis].min(origin[axis] + piece[axis]);
            pass([0, 1, 2].map(range))?.push(&mut schedule)?;
        }
        Ok(schedule)
    }
}

impl Pass<'_> {
    /// The merge has bindings of its own for the sinks and the epilogue.
    fn merges(&self) -> bool {
        self.slices > 1 || self.problem.operands().count() > self.caps.bindings as usize
    }

    /// Each row has the sums of each slice in whole runs of four, and then a run for its statistics.
    fn partials(&self) -> Operand {
        let ([batch, heads, m], [_, width]) = (self.problem.extents(), self.problem.widths());
        let layout =
            Layout::row_major([batch * heads, m, self.slices * (width.next_multiple_of(4) + 4)]);
        Operand { ty: F32, layout, ..self.problem.d }
    }

    /// A packed sequence may start anywhere in a tile.
    fn tiles(&self) -> usize {
        let rows = self.problem.extents()[2] * packing(&self.problem, self.kernel);
        match self.problem.indices.query_starts {
            Some(_) => rows / self.kernel.block[0] as usize + self.problem.sequences() + 2,
            None => rows.div_ceil(self.kernel.block[0] as usize),
        }
    }

    fn blocks(&self) -> usize {
        let [batch, heads, _] = self.problem.extents();
        let units = batch * heads / packing(&self.problem, self.kernel);
        units.saturating_mul(self.tiles()).saturating_mul(self.slices)
    }

    /// Why it must be cut, if it must.
    fn too_large(&self) -> Option<Error> {
        let check = || {
            for operand @ Operand { slot, layout, .. } in self.problem.operands() {
                ensure!(
                    chunk::overflowing_axis(operand, layout.extents, self.caps).is_none(),
                    NotSupported,
                    "{slot} spreads over more than the {} bytes that this device can bind, even for \
                     one head: keep each head's keys together, or in a smaller pool of pages",
                    self.caps.binding_bytes
                );
            }
            let partials = chunk::padded(F32, self.partials().layout.extents).span();
            ensure!(
                (!self.merges() || chunk::fits_workspace(F32, partials, self.caps))
                    && self.blocks() <= chunk::MAX_EXTENT,
                NotSupported,
                "there are too many heads that share keys, or too many sequences, for {} slices",
                self.slices
            );
            Ok(())
        };
        check().err()
    }

    fn push(&self, schedule: &mut Schedule) -> Result<()> {
        let (Self { problem, kernel, caps, .. }, features) = (self, self.problem.features());
        let partials = self.merges().then(|| schedule.workspace(0, self.partials()));
        let mut tensors = Tensors::new(partials.unwrap_or(nested(problem.d)), caps);
        for (role, x) in
            [(Role::Queries, problem.q), (Role::Keys, problem.k), (Role::Values, problem.v)]
        {
            tensors.push(
                role,
                nested(x).into(),
                if is_aligned(x) { Access::Vector } else { Access::Strided },
            );
        }
        let epilogue = self.push_results(&mut tensors, partials.is_none())?;
        let indices = [
            (Named::Lengths, problem.indices.lengths),
            (Named::QueryStarts, problem.indices.query_starts),
            (Named::KeyStarts, problem.indices.key_starts),
            (Named::Pages, problem.indices.pages),
        ];
        for (name, operand) in indices {
            let term = operand.map_or(Term::Accumulator, Term::Tensor);
            tensors.push_source(name, &Epilogue::of_term(term, I32)?);
        }
        tensors.vectors = Tensors::QUADS;
        tensors.push_source(Named::Mask, &or_zeros(problem.mask.as_ref(), true)?);

        let own = match partials {
            Some(_) => Features { partial: true, sinks: false, log_sum_exp: false, ..features },
            None => features,
        };
        let each = depth(*kernel, problem.keys_seen(), self.slices) as u64 * work_per_key(*kernel);
        let most = (caps.submission_work / each).max(caps.processors.into());
        let interface = tensors.interface(Word::OF_ATTENTION, &epilogue);
        let spec = AttentionKernel { kernel: Some(*kernel), features: own, interface };
        self.dispatch(schedule, spec, tensors, [self.blocks() as u64, most]);

        let Some(partials) = partials else { return Ok(()) };
        let mut tensors = Tensors::new(nested(problem.d), caps);
        let epilogue = self.push_results(&mut tensors, true)?;
        tensors.vectors = Tensors::QUADS;
        tensors.push_source(Named::Stored, &Epilogue::of_term(Term::Tensor(partials), F32)?);
        let Features { sinks, log_sum_exp, .. } = features;
        let features = Features { sinks, log_sum_exp, ..Features::default() };
        let interface = tensors.interface(Word::OF_ATTENTION, &epilogue);
        let runs = problem.extents().iter().product::<usize>() * problem.widths()[1].div_ceil(4);
        let blocks = runs.div_ceil(MERGING_THREADS as usize / self.team());
        let spec = AttentionKernel { kernel: None, features, interface };
        self.dispatch(schedule, spec, tensors, [blocks as u64, u64::MAX]);
        Ok(())
    }

    /// Adds D, and all that ends a row if the dispatch `ends` any. It gives the epilogue.
    fn push_results(&self, tensors: &mut Tensors, ends: bool) -> Result<Epilogue> {
        let Attending { epilogue, sinks, log_sum_exp, .. } = &self.problem;
        let epilogue = if ends { epilogue.map_inputs(nested) } else { Epilogue::identity(F32) };
        tensors.vectors = Tensors::QUADS;
        tensors.push_output(&epilogue);
        tensors.vectors = None;
        tensors.push_source(Named::Sinks, &or_zeros(sinks.as_ref().filter(|_| ends), true)?);
        if let Some(operand) = log_sum_exp.filter(|_| ends) {
            tensors.push_runs(Role::LogSumExp, Input { written: true, ..nested(operand).into() });
        }
        Ok(epilogue)
    }

    /// The threads that merge one run's slices.
    fn team(&self) -> usize {
        (self.slices / 4).next_power_of_two().min(32)
    }

    /// So many blocks, with at most so many to a dispatch.
    fn dispatch(
        &self,
        schedule: &mut Schedule,
        spec: AttentionKernel,
        tensors: Tensors,
        [blocks, most]: [u64; 2],
    ) {
        let (Self { problem, kernel, caps, .. }, is_persistent) =
            (self, spec.kernel.is_some_and(uses_tma));
        let ([batch, heads, m], [k, value_width]) = (problem.extents(), problem.widths());
        let (packing, [pages, page_size]) = (packing(problem, *kernel), problem.pages());
        let waves = WAVES * caps.processors as usize * resident(*kernel);
        // Where all tiles take equally long, those of one head run together.
        let is_even = problem.window.iter().all(|&side| side >= problem.keys());
        let section = if is_even { 1 } else { waves.div_ceil(self.tiles() * self.slices) };
        let sizes = [
            (M, m),
            (N, problem.keys()),
            (K, k),
            (ValueWidth, value_width),
            (Batches, batch),
            (Sequences, problem.sequences()),
            (Heads, heads),
            (Group, problem.group()),
            (Packing, packing),
            (FirstRow, self.first_query),
            (AllRows, self.all_queries),
            (Left, problem.window[0]),
            (Right, problem.window[1]),
            (AlignsEnds, problem.aligns_ends.into()),
            (Pages, pages),
            (PageSize, page_size),
            (Slices, self.slices),
            (Team, self.team()),
            (Tiles, self.tiles()),
            (
                Section,
                section.next_multiple_of(problem.group() / packing).min(batch * heads / packing),
            ),
        ];
        let floats = [
            (Scale, problem.scale / problem.cap.unwrap_or(1.0)),
            (Cap, problem.cap.unwrap_or(0.0)),
        ];
        let values = sizes.map(|(word, size)| (word, size as u32));
        let words = Words::new(
            Word::OF_ATTENTION,
            values.into_iter().chain(floats.map(|(word, x)| (word, x.to_bits()))),
        );
        let step = tensors.step(schedule.spec(Spec::Attention(spec)), [1; 3], words);
        let most = most.min(caps.grid[0].into()).min(blocks);
        for first in (0..blocks).step_by(most as usize) {
            let (mut step, count) = (step.clone(), most.min(blocks - first) as u32);
            (step.words[FirstBlock], step.words[Blocks]) = (first as u32, count);
            step.grid[0] = if is_persistent { count.min(caps.processors) } else { count };
            schedule.steps.push(step);
        }
    }
}
