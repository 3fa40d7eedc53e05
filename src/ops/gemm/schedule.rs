//! The steps of a product: for each piece, stage the factors, multiply, and add the slices.

use super::{
    AsyncEpilogue, Kernel, Multiply, Problem, Split, SplitK,
    chunk::{Demands, pieces},
    recipe::{Loading, Style},
    reduce::{self, InKernel, Reducing},
    staging,
    stream::StreamK,
};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{Layout, ROW},
        numeric::ElementType::I32,
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::Epilogue,
        interface::{Access, Role, Word},
        tile::Major,
    },
    ops::{Schedule, Spec, pass::PassKind},
    schedule::{Tensors, Words, chunk::origins, im2col::Im2col},
};

/// The workspaces. A's copy is in 0, and B's in 1.
const CARRIED_SUMS: usize = 2;
pub(super) const SLICES: usize = 3;
/// The whole of A, as quantised weights need it.
pub(super) const PREPARED: usize = 4;
/// The whole of A and of its scales, where a kernel cannot reach their rows.
pub(super) const GATHERED: usize = 5;
pub(super) const GATHERED_SCALES: usize = 6;
/// The list of a grouped product's bands, and a triangle that waits to be mirrored.
pub(super) const BANDS: usize = 7;
pub(super) const MIRRORED: usize = 8;
/// The roots of the scales of A, and then of B.
pub(super) const ROOTS: usize = 9;
/// From here on, they are a reduction's or a convolution's.
pub(in crate::ops) const SPARE: usize = 11;
/// From here on, nothing outlasts the folding of some rows.
pub(super) const FURTHER: usize = SPARE + 3;

/// The slices of K: how many there are, and how deep all but the last are.
#[derive(Clone, Copy)]
struct Slices {
    count: u32,
    depth: u32,
}

/// How a piece is multiplied.
struct Multiplying {
    kernel: Kernel,
    folding: Option<InKernel>,
    split: Split,
    slices: usize,
    /// The list of its groups' bands.
    bands: Option<Operand>,
}

impl Schedule {
    pub fn product(problem: &Problem, kernel: Kernel, split: SplitK, caps: &Caps) -> Result<Self> {
        let mut schedule = Self::default();
        let stored =
            schedule.store_unreduced(problem).or_else(|| schedule.store_for_mirror(problem));
        let own = stored.as_ref().unwrap_or(problem);
        schedule.push_product(own, kernel, split, caps)?;
        let cleared = own.irregular.groups.and_then(|groups| Some((groups.ends, groups.cleared?)));
        cleared.map_or(Ok(()), |(ends, d)| schedule.clear_rest(ends, d, caps))?;
        match (stored.map(|stored| stored.d), &problem.reduction, problem.irregular.half) {
            (Some(d), Some(to), _) => {
                let d = cleared.map_or(d, |cleared| cleared.1);
                schedule.reduce_stored(
                    if problem.reduces_columns { d.t() } else { d },
                    to,
                    caps,
                )?;
            }
            (Some(d), None, Some(half)) => schedule.mirror(half, [d, problem.d], caps)?,
            _ => {}
        }
        Ok(schedule)
    }

    fn push_product(
        &mut self,
        problem: &Problem,
        kernel: Kernel,
        split: SplitK,
        caps: &Caps,
    ) -> Result<()> {
        if problem.d.layout.is_empty() {
            return self.reduce_nothing(problem, caps);
        }
        let problem = self.settle_rows(kernel.orient(problem), kernel, caps)?;
        let problem = self.prepare(problem, kernel, caps)?;
        let (whole, taken) = (problem.extents(), kernel.family.recipe().takes(problem.factors()));
        let parts = problem.a.ty.parts() * taken.parts() as usize;
        let [block_m, block_n, block_k] = kernel.block.map(|extent| extent as usize);
        let unit = [1, block_m, block_n / problem.sums_per_element(), block_k / parts];

        let tiled = kernel.family.recipe().style(problem.factors().uniform()) == Style::Tiled;
        let takes_turns = caps.cuda_arch().is_some() && tiled && !problem.irregular.kind().is_any();
        let mut extents = whole;
        if problem.is_batch_invariant {
            extents[3] = whole[3].min(problem.invariant_depth(caps));
        }
        let tiles = whole[3].div_ceil(unit[3]).max(1);
        let slices = (split.slices().min(caps.grid[1]) as usize).min(tiles);
        let (split, slices) = match split {
            SplitK::Parallel(_) => (Split::Parallel, slices),
            SplitK::Stream if problem.has_stream_k(kernel, caps) => (Split::Stream, 1),
            SplitK::Stream => (Split::None, 1),
            SplitK::Serial(_) if takes_turns => (Split::Serial, slices),
            SplitK::Serial(_) => {
                let depth = tiles.div_ceil(slices);
                extents[3] = extents[3].min(depth * unit[3]);
                self.slices = tiles.div_ceil(depth) as u32;
                (Split::None, 1)
            }
        };
        let stagings = staging::needed(&problem, kernel, caps);
        let fold_width = reduce::fold_width(&problem, kernel, caps).filter(|_| slices == 1);
        let demands = Demands { kernel, unit, stagings, split, slices, fold_width };
        let extents = pieces(&problem, extents, &demands, caps)?;

        // What each factor's workspace holds, so that pieces which share a window copy it once.
        let (mut held, mut listed) = ([None; 2], None);
        // If no pass can store the sum of its slices, a piece with no depth follows the last to do so.
        let ends_apart = slices > 1 && problem.irregular.places_results();
        let with_end = |origin @ [batch, m, n, k]: [usize; 4]| {
            let end = (ends_apart && k + extents[3] >= whole[3]).then_some([batch, m, n, whole[3]]);
            [origin].into_iter().chain(end)
        };
        for origin in origins(whole, extents).flat_map(with_end) {
            let mut piece = problem.window(origin, extents);
            let is_last = origin[3] + if ends_apart { 0 } else { extents[3] } >= whole[3];
            let reducing = problem.reduction.as_ref().filter(|_| is_last).map(|to| {
                Reducing::new(self, to, &mut piece, [whole, origin, extents], fold_width)
            });
            if extents[3] < whole[3] || ends_apart {
                self.carry(&mut piece, origin[3] == 0, is_last);
            }
            let factors = self.stage_factors(&mut piece, kernel, &mut held, caps)?;
            let folding = reducing.as_ref().and_then(Reducing::in_kernel).transpose()?;
            let bands = self.list_bands_of(&piece, kernel, &mut listed, caps)?;
            let how = Multiplying { kernel, folding, split, slices, bands };
            for (part, first_row) in piece.with_tables(caps) {
                self.multiply(&part, factors, &how, first_row, caps)?;
            }
            reducing.map_or(Ok(()), |reducing| reducing.finish(self, caps))?;
        }
        Ok(())
    }

    /// A product's steps for alpha = 0: it is over an empty K, so nothing reads or copies A or B.
    pub fn without_factors(&self) -> Self {
        let mut schedule = self.clone();
        schedule.steps.retain_mut(|step| match self.specs[step.spec] {
            Spec::Multiply(_) => {
                step.words[Word::K] = 0;
                true
            }
            _ => step.tensors.iter().all(|(_, x)| !matches!(x.operand.slot, Slot::A | Slot::B)),
        });
        schedule
    }

    /// Makes a piece of K add to the sums of those before it. Only the last applies the epilogue.
    fn carry(&mut self, piece: &mut Problem, first: bool, last: bool) {
        let ty = piece.epilogue.accumulator;
        let sums = self.sums_of(piece, CARRIED_SUMS, piece.d.layout.extents[ROW]);
        if !last {
            piece.irregular.scatter = None;
            (piece.d, piece.epilogue) = (sums, Epilogue::identity(ty));
        }
        if !first {
            piece.epilogue = piece.epilogue.continuing(sums);
        }
    }

    /// A workspace for so many rows of the piece's sums. Groups share one matrix.
    fn sums_of(&mut self, piece: &Problem, index: usize, rows: usize) -> Operand {
        let ([batch, _, n, _], ty) = (piece.extents(), piece.epilogue.accumulator);
        let apart = usize::from(piece.irregular.groups.is_none());
        let layout = Layout::strided([batch, rows, n], [apart, 0, 0]);
        self.shared_workspace(index, Operand { ty, layout, ..piece.d })
    }

    /// The piece's product, from its factors as the kernel reads them.
    fn multiply(
        &mut self,
        piece: &Problem,
        [a, b]: [Operand; 2],
        &Multiplying { kernel, ref folding, split, slices, bands }: &Multiplying,
        first_row: usize,
        caps: &Caps,
    ) -> Result<()> {
        let ([batch, m, k], [_, n, _]) = (a.layout.extents, b.layout.extents);
        let [batch, m, n, k] = [batch, m, n, k].map(|extent| extent as u32);
        let depth = k.div_ceil(slices as u32).max(1).next_multiple_of(kernel.block[2]);
        let slices = Slices { count: k.div_ceil(depth).max(1), depth };
        self.slices = self.slices.max(slices.count);
        let stream_k =
            (split == Split::Stream).then(|| StreamK::of(kernel, [batch, m, n, k], caps));
        let stream_k = stream_k.flatten();
        let split = if slices.count == 1 && stream_k.is_none() { Split::None } else { split };
        let tiles = m.div_ceil(kernel.block[0]) * n.div_ceil(kernel.block[1]);

        let sums = match split {
            Split::None | Split::Stream => Operand { ty: piece.epilogue.accumulator, ..piece.d },
            Split::Serial => self.sums_of(piece, SLICES, m as usize),
            Split::Parallel => self.sums_of(piece, SLICES, m as usize * slices.count as usize),
        };
        let bare = Epilogue::identity(sums.ty.real());
        let (d, epilogue) = if split == Split::Parallel {
            (sums.as_real(), &bare)
        } else {
            (folding.as_ref().map_or(piece.d, |folding| folding.values), &piece.epilogue)
        };

        let recipe = kernel.family.recipe();
        let factors = recipe.takes(piece.factors());
        let style = recipe.style(factors);
        let persistent = style == Style::Persistent;
        let [a, b] = [(a, piece.a), (b, piece.b)].map(|(read, own)| {
            if persistent && read.slot != own.slot { staging::with_padding(read) } else { read }
        });
        let packing = piece.weights.map(|weights| weights.packing);
        let blocks = packing.filter(|_| factors.scales_sums()).map(|x| piece.blocks_of_b(x));
        let packing = packing.filter(|_| blocks.is_none());
        let b = blocks.map_or_else(|| packing.map_or(b, |_| piece.words()), |[codes, _]| codes);
        let (irregular, im2col) = (piece.irregular, piece.im2col);
        let a = piece.table_of_a().unwrap_or(a);
        let of_a = im2col.map_or_else(|| recipe.loading(a, caps), Loading::of_images);
        let loadings = [of_a, recipe.loading(b, caps)];
        let mut tensors = Tensors::new(d, caps);
        let has_tail = matches!(stream_k, Some(StreamK::Tail(_)));
        tensors.writes_workspace |= has_tail;
        if style == Style::Streaming {
            tensors.vectors = Some(recipe.run_of_a(factors, caps));
            tensors.push_runs(Role::A, a.into());
        } else {
            tensors.push(Role::A, a.into(), loadings[0].access);
        }
        if style != Style::Tiled {
            tensors.vectors = Tensors::QUADS;
        }
        match loadings[1].major {
            _ if packing.is_some() => tensors.push(Role::B, b.into(), Access::Vector),
            _ if style != Style::Streaming => tensors.push(Role::B, b.into(), loadings[1].access),
            Major::K => tensors.push_runs(Role::B, b.into()),
            Major::Mn => tensors.push_runs(Role::B, b.t().into()),
        }
        // A run of four sums is only two complex columns.
        tensors.vectors.take_if(|_| epilogue.accumulator.is_complex());
        // WGSL cannot store a part of a vector.
        tensors.vectors.take_if(|_| irregular.half.is_some() && caps.wgsl().is_some());
        match folding {
            Some(folding) => folding.push(&mut tensors, epilogue),
            None => tensors.push_output(epilogue),
        }
        if split == Split::Serial {
            let layout = Layout::row_major([batch as usize, tiles as usize, 2]);
            self.turns = self.turns.max(I32.bytes(layout.len()));
            tensors.push(Role::Partial, sums.as_real().into(), Access::Strided);
            let turns = Operand { slot: Slot::Turns, ty: I32, layout };
            tensors.push(Role::Turns, turns.into(), Access::Strided);
        }
        let streamed = stream_k.map(|x| self.stream(x, (piece, kernel, tiles), &mut tensors, caps));
        if let Some(([_, of_b], of_a)) = blocks.zip(piece.weights.and_then(|x| x.a_scales)) {
            tensors.push(Role::ScalesOfA, of_a.into(), Access::Strided);
            tensors.push(Role::ScalesOfB, of_b.into(), Access::Strided);
        }
        tensors.vectors = None;
        irregular.push(&mut tensors, bands)?;
        let words = match irregular.kind().is_any() {
            _ if im2col.is_some() => Word::OF_WINDOWS,
            _ if has_tail => Word::OF_TAILS,
            true => packing.map_or(Word::OF_IRREGULAR, |_| Word::OF_IRREGULAR_WEIGHTS),
            false => packing.map_or(Word::OF_MATRICES, |_| Word::OF_WEIGHTS),
        };
        let interface = tensors.interface(words, epilogue);
        let sizes = [(Word::M, m), (Word::N, n), (Word::K, k), (Word::Batches, batch)];
        let slicing = [(Word::Slices, slices.count), (Word::SliceDepth, slices.depth)];
        let sections = packing.into_iter().flat_map(Word::of_packing).map(|(x, at)| (x, at as u32));
        let of_rows = im2col.into_iter().flat_map(Im2col::words).chain(irregular.words(first_row));
        let of_stream = streamed.iter().flat_map(|streamed| streamed.words.iter().copied());
        let values = sizes.into_iter().chain(slicing).chain(sections).chain(of_rows);
        let words = Words::new(words, values.chain(of_stream));
        let spec = self.spec(Spec::Multiply(Multiply {
            kernel,
            factors,
            majors: loadings.map(|loading| loading.major),
            split,
            asynchronous: if persistent {
                AsyncEpilogue::of(folding.is_none().then_some(d), epilogue, piece)
            } else {
                AsyncEpilogue::default()
            },
            fold: folding.as_ref().map(|folding| folding.fold),
            irregular: irregular.kind(),
            listed: false,
            keeps_order: piece.is_batch_invariant && !caps.compiles(),
            dimensions: im2col.map(|im2col| im2col.window.dimensions),
            interface,
        }));
        let height = kernel.block[0] * kernel.cluster[0];
        let [batch, tiles_m] = bands
            .map_or([batch, m.div_ceil(height)], |bands| [1, bands.layout.extents[ROW] as u32 - 1]);
        let mut grid = recipe.order(factors).grid(kernel, [batch, tiles_m, n], slices.count, caps);
        grid[0] = streamed.as_ref().and_then(|streamed| streamed.blocks).unwrap_or(grid[0]);
        self.steps.push(tensors.step(spec, grid, words));
        let sliced = (split == Split::Parallel).then_some((sums, slices.count, [0; 2]));
        if let Some((sums, slices, [row, column])) = sliced.or(streamed.and_then(|x| x.tail)) {
            let (origin, extents) = ([0, row, column], [batch as usize, usize::MAX, usize::MAX]);
            let (sums, d) = (sums.window([0; 3], extents), piece.d.window(origin, extents));
            let epilogue = &piece.epilogue.window(origin, extents);
            match piece.is_batch_invariant {
                true => {
                    self.push_pass((PassKind::Reduce(1), None), sums, slices, d, epilogue, caps)
                }
                false => self.pass(sums, slices, d, epilogue, caps),
            }
        }
        Ok(())
    }
}
