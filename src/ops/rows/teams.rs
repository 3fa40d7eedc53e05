//! How threads share out rows, and where rows must be cut to fit a device.

use super::{ROUND_WORK, RowKernel, RowKind};
use crate::{
    base::{
        caps::{Api, Caps},
        error::Result,
        numeric::ElementType::{self, F64},
        operand::Operand,
    },
    codegen::{
        epilogue::Epilogue,
        interface::Word::{self, *},
    },
    ops::{Schedule, Spec},
    schedule::{Tensors, Words, chunk},
};

/// The most elements that top-k gives: a quarter of a long segment, so that each pass shrinks a row.
pub(crate) const MOST_RANKS: usize = 2048;

/// A block's threads, each of which holds so many `runs` of `run` adjacent values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub threads: u32,
    pub run: u32,
    pub runs: u32,
}

impl Block {
    /// One for short rows, which leaves room for many blocks, and one for rows that it cannot hold.
    ///
    /// More values to a thread spread the cost of merging, but each of several `results` has one
    /// thread look through its own again.
    fn both(ty: ElementType, results: usize, caps: &Caps) -> [Self; 2] {
        let block = |threads, run, runs| Self { threads, run, runs };
        match caps.api {
            Api::Cuda { .. } if ty == F64 => [block(256, 8, 2), block(512, 8, 2)],
            Api::Cuda { .. } if results > 1 => [block(256, 8, 2), block(512, 8, 4)],
            Api::Cuda { .. } => [block(128, 8, 4), block(512, 8, 4)],
            Api::Wgsl(_) if ty == F64 || results > 1 => [block(256, 4, 4), block(256, 4, 8)],
            Api::Wgsl(_) => [block(128, 4, 8), block(256, 4, 8)],
            // A task takes what a block would.
            Api::Cpu => [block(64, 256, 1); 2],
        }
    }

    /// The values of one thread.
    pub fn share(self) -> usize {
        (self.run * self.runs) as usize
    }

    fn capacity(self) -> usize {
        self.threads as usize * self.share()
    }
}

/// A block, in teams of `size` threads. The size is a launch argument, so two kernels serve all
/// lengths.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub block: Block,
    size: u32,
}

impl Teams {
    /// For rows of this type and length, of which each segment gives so many `results`.
    pub fn new(ty: ElementType, length: usize, results: usize, caps: &Caps) -> Self {
        let [short, long] = Block::both(ty, results, caps);
        let saves_a_pass = length <= long.capacity() || 16 * results > short.capacity();
        let block = if length > short.capacity() && saves_a_pass { long } else { short };
        let size = length.min(block.capacity()).div_ceil(block.share()).next_power_of_two();
        Self { block, size: size as u32 }
    }

    /// A thread to a segment: neighbours then take neighbouring rows.
    pub fn across(ty: ElementType, caps: &Caps) -> Self {
        Self { block: Block::both(ty, 1, caps)[0], size: 1 }
    }

    pub fn segment(self) -> usize {
        self.size as usize * self.block.share()
    }

    /// How many a row of this length has.
    pub fn segments(self, length: usize) -> usize {
        length.div_ceil(self.segment()).max(1)
    }

    /// The extents of pieces that each fit one dispatch, and whose rows leave room for `findings`
    /// values from each segment. The `operands` have the rows of `whole`, whose values are of type `ty`.
    pub fn pieces(
        self,
        whole @ [batch, m, n]: [usize; 3],
        operands: impl Iterator<Item = Operand> + Clone,
        (ty, findings): (ElementType, usize),
        caps: &Caps,
    ) -> Result<[usize; 3]> {
        let too_long = |[batch, m, n, _]: [usize; 4]| {
            // What is not as long as a row is never cut along it.
            let overflows = |operand: Operand| {
                let is_cut = operand.layout.extents[2] == whole[2];
                let extents = [batch, m, if is_cut { n } else { usize::MAX }];
                chunk::overflowing_axis(operand, extents, caps)
                    .filter(|&axis| extents[axis] > 1 && (is_cut || axis < 2))
            };
            let values = (batch.saturating_mul(m))
                .saturating_mul(self.segments(n) * whole[2].div_ceil(n.max(1)).max(1))
                .saturating_mul(findings.next_multiple_of(4));
            let is_crowded = !chunk::fits_workspace(F64, values, caps) && batch * m > 1;
            let elements = [batch, m, n].into_iter().fold(1, usize::saturating_mul) as u64;
            let is_slow = elements > u64::from(caps.processors) * Caps::MOVED_AT_ONCE
                && caps.moving_work(ty, elements, ROUND_WORK * findings as u64)
                    > caps.submission_work;
            let rows = usize::from(m > batch);
            (operands.clone().find_map(overflows).or(is_crowded.then_some(rows)))
                .or(is_slow.then_some(if batch * m > 1 { rows } else { 2 }))
        };
        let (whole, unit) = ([batch, m, n, 1], [1, 1, self.segment(), 1]);
        let [batch, m, n, _] = chunk::halve(operands.clone(), whole, whole, unit, too_long)?;
        Ok([batch, m, n])
    }
}

impl Schedule {
    /// Adds a dispatch over rows of these extents. `tensors` has been given `epilogue`.
    pub(super) fn push_rows(
        &mut self,
        (kind, teams): (RowKind, Teams),
        [batch, m, n, k]: [usize; 4],
        (tensors, epilogue): (Tensors, &Epilogue),
        caps: &Caps,
    ) {
        let (Teams { block, size }, slices) = (teams, teams.segments(n));
        let interface = tensors.interface(Word::OF_ROWS, epilogue);
        let sizes = [(Batches, batch), (M, m), (N, n), (K, k), (Slices, slices)];
        let sizes = sizes.map(|(word, size)| (word, size as u32));
        let words = Words::new(interface.words, sizes.into_iter().chain([(Team, size)]));
        // Fewer blocks will do, as they loop.
        let blocks = (batch * m * slices).div_ceil((block.threads / size) as usize);
        let grid = [blocks.min(caps.grid[0] as usize) as u32, 1, 1];
        let spec = self.spec(Spec::Rows(RowKernel { kind, block, interface }));
        self.steps.push(tensors.step(spec, grid, words));
    }
}

/// Where each piece of whole rows starts, and its extents.
pub(super) fn bands(
    [batch, m, n]: [usize; 3],
    piece: [usize; 3],
) -> impl Iterator<Item = [[usize; 3]; 2]> {
    chunk::origins([batch, m, 1, 1], [piece[0], piece[1], 1, 1]).map(move |[first, row, ..]| {
        [[first, row, 0], [piece[0].min(batch - first), piece[1].min(m - row), n]]
    })
}

/// The same for the pieces of one band.
pub(super) fn parts(
    [[first, row, _], [batch, m, n]]: [[usize; 3]; 2],
    width: usize,
) -> impl Iterator<Item = [[usize; 3]; 2]> + Clone {
    let part = move |column| [[first, row, column], [batch, m, width.min(n - column)]];
    (0..n.max(1)).step_by(width.max(1)).map(part)
}
