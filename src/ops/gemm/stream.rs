//! Stream-K: which tiles are cut along K, so that the last wave of blocks is full.
//!
//! On CUDA the kernel works that out, in `order/stream.cuh`. No workgroup of WGSL may wait for
//! another, so there the last rows or columns of tiles are sliced, and a pass adds the slices.

use super::{AsyncEpilogue, Kernel, Problem, order::TileOrder, schedule::SLICES};
use crate::{
    base::{
        caps::Caps,
        layout::{COLUMN, Layout},
        numeric::ElementType::I32,
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::{Epilogue, Input},
        interface::{Access, Role, Word},
    },
    ops::Schedule,
    schedule::{Tensors, chunk},
};

/// A block has at most so many warps, and each has a flag.
const FLAGS_PER_BLOCK: usize = 32;
/// A workgroup's start and end take as long as this much of K, and so does adding up one slice's sums
/// for one processor.
const BLOCK_DEPTH: f64 = 128.0;
const ADDING_DEPTH: f64 = 170.0;
/// The depths that are tried for a slice, in 48ths of K.
const DEPTHS: std::ops::Range<u32> = 4..46;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StreamK {
    /// So many blocks have equal shares.
    Shares(u32),
    Tail(Tail),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tail {
    /// Its first tile, which is in the first row or the first column.
    corner: [u32; 2],
    tiles: u32,
    slices: u32,
    /// Those of all its slices but the last.
    steps: u32,
    /// The time of its first dispatch, in that of one tile.
    pub waves: f64,
}

impl Problem {
    /// Whether `kernel` has a form with stream-K for it. Only a persistent one keeps its order of
    /// summation then.
    pub(super) fn has_stream_k(&self, kernel: Kernel, caps: &Caps) -> bool {
        let recipe = kernel.family.recipe();
        let is_persistent = recipe.order(recipe.takes(self.factors())) == TileOrder::Persistent;
        let suits = match is_persistent {
            // Without TMA to store D, it would spill registers.
            true => AsyncEpilogue::of(Some(self.d.as_real()), &self.epilogue, self).stores,
            false => self.extents()[0] == 1 && !self.is_batch_invariant,
        };
        suits && self.is_dense() && caps.compiles() && !recipe.streams()
    }
}

impl StreamK {
    /// For a batch of real products that [has stream-K](Problem::has_stream_k), if it has a use for that.
    pub fn of(kernel: Kernel, [batch, m, n, k]: [u32; 4], caps: &Caps) -> Option<Self> {
        let tiles = [0, 1].map(|x| [m, n][x].div_ceil(kernel.block[x] * kernel.cluster[x]));
        let (steps, cluster) = (k.div_ceil(kernel.block[2]), kernel.cluster[0] * kernel.cluster[1]);
        let all = batch.checked_mul(tiles[0])?.checked_mul(tiles[1])?;
        let owners = (caps.processors.min(caps.grid[0]) / cluster).max(1);
        if steps < 2 || all.is_multiple_of(owners) {
            return None;
        }
        if caps.wgsl().is_some() {
            return Tail::best(kernel, tiles, steps, caps).map(Self::Tail);
        }
        // The kernel counts the shares' steps in 32 bits.
        let fits = steps.checked_mul(4 * owners).is_some();
        (all > owners && fits).then_some(Self::Shares(owners * cluster))
    }
}

impl Tail {
    fn best(kernel: Kernel, tiles: [u32; 2], steps: u32, caps: &Caps) -> Option<Self> {
        let ([block_m, block_n, block_k], all) = (kernel.block, tiles[0] * tiles[1]);
        let [ends, adding] = [BLOCK_DEPTH, ADDING_DEPTH].map(|depth| depth / f64::from(block_k));
        let in_full_waves = all - all % caps.processors;
        let of = |axis: usize, own: u32| {
            let mut corner = [0; 2];
            corner[axis] = in_full_waves / tiles[1 - axis];
            let (whole, slices) = (corner[axis] * tiles[1 - axis], steps.div_ceil(own));
            let (tiles, last) = (all - whole, steps - (slices - 1) * own);
            let blocks = tiles.checked_mul(slices)?;
            let sums = (blocks as usize).saturating_mul((block_m * block_n) as usize);
            // Sums may be f64.
            let fits = chunk::fits_workspace(I32, sums.saturating_mul(2), caps)
                && blocks <= caps.grid[0].saturating_sub(whole);
            let kinds = [(whole, steps), (blocks - tiles, own), (tiles, last)];
            let kinds = kinds.map(|(count, steps)| (count, f64::from(steps) + ends));
            let waves = || makespan(kinds, caps.processors) / kinds[0].1;
            (slices > 1 && fits).then(|| Self { corner, tiles, slices, steps: own, waves: waves() })
        };
        let mut depths: Vec<_> =
            DEPTHS.map(|share| (u64::from(steps) * u64::from(share)).div_ceil(48) as u32).collect();
        depths.dedup();
        let tails = depths.into_iter().flat_map(|own| [of(0, own), of(1, own)]).flatten();
        let adding = adding / f64::from(caps.processors) / (f64::from(steps) + ends);
        let time = |tail: &Self| tail.waves + adding * f64::from(tail.blocks());
        tails.min_by(|a, b| time(a).total_cmp(&time(b)))
    }

    pub fn blocks(self) -> u32 {
        self.tiles * self.slices
    }

    /// Its first row and column of sums.
    fn origin(self, kernel: Kernel) -> [u32; 2] {
        [0, 1].map(|x| self.corner[x] * kernel.block[x])
    }
}

/// When so many blocks of each length are done, if each in turn goes to the first free processor.
fn makespan(kinds: [(u32, f64); 3], processors: u32) -> f64 {
    let (full, length) = (kinds[0].0 / processors, kinds[0].1);
    // Processors that become free together, the first of them last.
    let mut free = vec![(f64::from(full) * length, processors)];
    for (mut left, length) in [(kinds[0].0 % processors, length), kinds[1], kinds[2]] {
        while let Some((time, count)) = free.pop_if(|_| left > 0) {
            let taken = count.min(left);
            left -= taken;
            free.extend((count > taken).then_some((time, count - taken)));
            let place = free.partition_point(|other| other.0 > time + length);
            free.insert(place, (time + length, taken));
        }
    }
    free[0].0
}

/// What a kernel with stream-K has beside the usual.
pub(super) struct Streamed {
    pub words: Vec<(Word, u32)>,
    /// The blocks of its grid, unless those are persistent.
    pub blocks: Option<u32>,
    /// For a tail: its slices' sums, their number, and its first row and column of D.
    pub tail: Option<(Operand, u32, [usize; 2])>,
}

impl Schedule {
    /// Adds the tensors that `stream_k` takes for this piece, whose sums have so many `tiles`.
    pub(super) fn stream(
        &mut self,
        stream_k: StreamK,
        (piece, kernel, tiles): (&Problem, Kernel, u32),
        tensors: &mut Tensors,
        caps: &Caps,
    ) -> Streamed {
        let like =
            |ty, extents: [usize; 2]| Operand { ty, layout: Layout::row_major(extents), ..piece.d };
        let (sum, written) =
            (piece.epilogue.accumulator, |x: Operand| Input { written: true, ..x.into() });
        match stream_k {
            StreamK::Shares(blocks) => {
                let ([m, n, k], depth) = (kernel.block, kernel.warp[2]);
                let words = m * n * (k / depth) * sum.real().bits() / 32;
                let sums = self.workspace(SLICES, like(I32, [blocks as usize, words as usize]));
                tensors.push(Role::Partial, written(sums), Access::Strided);
                tensors.push(Role::Flags, written(self.cleared_flags(caps)), Access::Strided);
                let recipe = kernel.family.recipe();
                if recipe.order(recipe.takes(piece.factors())) == TileOrder::Persistent {
                    return Streamed { words: vec![], blocks: None, tail: None };
                }
                let words = vec![(Word::Slices, blocks)];
                Streamed { words, blocks: Some(tiles - tiles % blocks), tail: None }
            }
            StreamK::Tail(tail @ Tail { slices, steps, .. }) => {
                let ([_, m, n, _], [row, column]) = (piece.extents(), tail.origin(kernel));
                let origin = [row as usize, column as usize / piece.sums_per_element()];
                let extents = [(m - origin[0]) * slices as usize, n - origin[1]];
                let sums = self.workspace(SLICES, like(sum, extents));
                // Its rows are padded, so that a run that an edge cuts can still be stored whole.
                let mut runs = sums.as_real();
                if !sum.is_complex() && sum.bits() == 32 {
                    runs.layout.extents[COLUMN] = extents[1].next_multiple_of(4);
                    runs.layout.strides[COLUMN] = 1;
                }
                tensors.vectors = Tensors::QUADS;
                tensors.push_runs(Role::Partial, written(runs));
                Streamed {
                    words: vec![
                        (Word::SliceDepth, steps * kernel.block[2]),
                        (Word::FirstRow, row),
                        (Word::FirstColumn, column),
                    ],
                    blocks: Some(tiles + tail.tiles * (slices - 1)),
                    tail: Some((sums, slices, origin)),
                }
            }
        }
    }

    fn cleared_flags(&mut self, caps: &Caps) -> Operand {
        let layout = Layout::row_major([caps.processors as usize * FLAGS_PER_BLOCK]);
        let flags = Operand { slot: Slot::Flags, ty: I32, layout };
        if std::mem::replace(&mut self.flags, I32.bytes(layout.len())) == 0 {
            self.pass(flags, 0, flags, &Epilogue::identity(I32), caps);
        }
        flags
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_go_to_the_first_free_processor() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let processors = random.u32(1..9);
            let kinds = [(); 3].map(|()| (random.u32(..20), f64::from(random.u32(1..30))));
            let mut free = vec![0f64; processors as usize];
            for length in kinds.iter().flat_map(|&(count, length)| vec![length; count as usize]) {
                *free.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap() += length;
            }
            assert_eq!(makespan(kinds, processors), free.into_iter().fold(0.0, f64::max));
        }
    }
}
