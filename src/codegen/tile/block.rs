//! All the maps of one block: global memory → shared memory → fragments → accumulators → D.

use super::{
    Instruction, Major,
    fragment::ldmatrix_rows,
    output::{OutputMap, Slab},
    shared::{SharedTile, Swizzle},
    thread_map::{ThreadMap, mode, split},
};
use crate::base::error::{Result, ensure};

/// The shapes that a kernel is given; the rest is derived.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shapes {
    /// M, N and K.
    pub block: [u32; 3],
    /// With less K than the block, warps slice each tile along K and their sums are added at the end.
    pub warp: [u32; 3],
    pub stages: u32,
    pub majors: [Major; 2],
}

/// How fragments come out of shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Read {
    /// Each thread loads this many adjacent elements.
    Vector(u32),
    /// `ldmatrix.x4`, transposed unless K is contiguous.
    Ldmatrix,
    /// A whole cooperative matrix.
    Cooperative,
}

#[derive(Clone, Debug)]
pub(crate) struct OperandTile {
    pub major: Major,
    /// The elements that one copy moves, along the major axis.
    pub vector: u32,
    /// `(thread, copy) → (mn, k)`.
    pub copies: ThreadMap,
    pub shared: SharedTile,
    pub read: Read,
    /// `(thread, read) → (mn, k)`, for all the steps along K in turn.
    pub reads: ThreadMap,
}

#[derive(Clone, Debug)]
pub(crate) struct BlockTile {
    pub shapes: Shapes,
    pub threads: u32,
    pub instruction: [u32; 3],
    pub operands: [OperandTile; 2],
    /// `(thread, accumulator) → (m, n)`.
    pub accumulators: ThreadMap,
    pub output: OutputMap,
    pub shared_bytes: u32,
}

impl Shapes {
    /// How many warps a block has, if `instruction` can tile these shapes.
    fn warps(&self, instruction: &Instruction) -> Result<u32> {
        let Self { block: block @ [m, n, k], warp: warp @ [warp_m, warp_n, warp_k], .. } = *self;
        let [unit_m, unit_n, unit_k] = instruction.shape;
        ensure!(
            block.iter().chain(&warp).all(|extent| extent.is_power_of_two()),
            NotSupported,
            "block and warp extents must be powers of two"
        );
        ensure!(
            (unit_m..=m).contains(&warp_m)
                && (unit_n..=n).contains(&warp_n)
                && (unit_k..=k).contains(&warp_k),
            NotSupported,
            "a warp must fit in its block, and a {unit_m}x{unit_n}x{unit_k} step in the warp"
        );
        let warps = (m / warp_m * (n / warp_n)).saturating_mul(k / warp_k);
        ensure!(warps <= 32, NotSupported, "a block can have 32 warps, not {warps}");
        Ok(warps)
    }

    /// The same warps, with a third of each side that can be cut in three.
    fn without_threes(mut self) -> Self {
        for x in 0..2 {
            if self.block[x].is_multiple_of(3) && self.warp[x].is_multiple_of(3) {
                (self.block[x], self.warp[x]) = (self.block[x] / 3, self.warp[x] / 3);
            }
        }
        self
    }

    /// The `(mn, k)` extents of operand `x`.
    pub(super) fn extents(&self, x: usize) -> [u32; 2] {
        [self.block[x], self.block[2]]
    }

    /// Operand `x` of `instruction`, repeated over the warp's tile, over K and over the warps.
    pub(super) fn fragments(&self, instruction: &Instruction, x: usize) -> ThreadMap {
        let (unit, unit_k) = (instruction.shape[x], instruction.shape[2]);
        let warps = [0, 1, 2].map(|axis| {
            let step = [x, 2].map(|own| if axis == own { self.warp[axis] } else { 0 });
            mode(self.block[axis] / self.warp[axis], step)
        });
        let repeats =
            [mode(self.warp[x] / unit, [unit, 0]), mode(self.warp[2] / unit_k, [0, unit_k])];
        instruction.operands[x].clone().repeated(&warps, &repeats)
    }

    /// Where each group of `width` consecutive fragment values starts.
    fn vector_reads(&self, instruction: &Instruction, x: usize, width: u32) -> ThreadMap {
        let ThreadMap { thread, value } = self.fragments(instruction, x);
        ThreadMap { thread, value: split(&value, width).1 }
    }

    /// Instructions repeat along M first, and so do warps.
    fn accumulators(&self, instruction: &Instruction) -> ThreadMap {
        let ([m, n, k], [warp_m, warp_n, warp_k], [unit_m, unit_n, _]) =
            (self.block, self.warp, instruction.shape);
        instruction.accumulators.clone().repeated(
            &[
                mode(m / warp_m, [warp_m, 0]),
                mode(n / warp_n, [0, warp_n]),
                mode(k / warp_k, [0, 0]),
            ],
            &[mode(warp_m / unit_m, [unit_m, 0]), mode(warp_n / unit_n, [0, unit_n])],
        )
    }

    /// All stages of both operands, in the units of their offsets.
    fn staging(&self, operands: &[OperandTile; 2]) -> u32 {
        self.stages * (operands[0].shared.size() + operands[1].shared.size())
    }
}

impl BlockTile {
    /// Plain arithmetic on cells of `cell_bytes`, which the block's K counts. Shared tiles are
    /// M- and N-major, so that a thread reads `width` rows or columns at once.
    pub fn simt(shapes: Shapes, cell_bytes: u32, width: u32) -> Result<Self> {
        let instruction = Instruction::simt(width);
        let threads = 32 * shapes.warps(&instruction)?;
        let operand = |x: usize| -> Result<_> {
            let (major, extents) = (shapes.majors[x], shapes.extents(x));
            // A K-major copy writes down a column; four more cells a row spread it over the banks.
            let pad = if major == Major::K { 4 } else { 0 };
            Ok(OperandTile {
                major,
                vector: 4,
                copies: ThreadMap::strip_mined(major.orient(extents), threads, 4)?.oriented(major),
                shared: SharedTile::padded(Major::Mn, extents, pad),
                read: Read::Vector(width),
                reads: shapes.vector_reads(&instruction, x, width),
            })
        };
        let operands = [operand(0)?, operand(1)?];
        let cells = shapes.staging(&operands);
        let accumulators = shapes.accumulators(&instruction);
        let slab = Slab { deposit_width: width, run: 4, pad: 0, budget: cells };
        let output = OutputMap::new(&accumulators, threads, slab)?;
        let (instruction, shared_bytes) =
            (instruction.shape, cells.max(output.size()) * cell_bytes);
        Ok(Self { shapes, threads, instruction, operands, accumulators, output, shared_bytes })
    }

    /// Tensor cores on `bits`-wide factors, with `run` columns of D stored at once.
    pub fn mma(shapes: Shapes, instruction: &Instruction, bits: u32, run: u32) -> Result<Self> {
        let threads = 32 * shapes.warps(instruction)?;
        ensure!(
            shapes.warp[..2].iter().all(|&extent| extent >= 32),
            NotSupported,
            "a tensor-core warp must be at least 32x32"
        );
        let vector = 128 / bits;
        let operand = |x: usize| -> Result<_> {
            let (major, extents) = (shapes.majors[x], shapes.extents(x));
            let (shared, read) = if instruction.volta {
                let swizzle = |row_bytes| Swizzle::volta(major, row_bytes);
                (SharedTile::swizzled(major, extents, bits, swizzle), Read::Vector(vector))
            } else if bits == 16 || (major == Major::K && bits <= 32) {
                (SharedTile::swizzled(major, extents, bits, Swizzle::ldmatrix), Read::Ldmatrix)
            } else {
                // `ldmatrix` cannot move these. Lanes read 32 bytes from each of four rows.
                (SharedTile::padded(major, extents, 2 * vector).in_bytes(bits), Read::Vector(1))
            };
            let reads = match read {
                Read::Vector(width) => shapes.vector_reads(instruction, x, width),
                _ => ldmatrix_rows(&shapes.fragments(instruction, x), major, bits),
            };
            let copies = ThreadMap::warp_raked(major.orient(extents), threads, vector, 8)?;
            Ok(OperandTile { major, vector, copies: copies.oriented(major), shared, read, reads })
        };
        let operands = [operand(0)?, operand(1)?];
        let (staging, sum_bytes) = (shapes.staging(&operands), (bits / 8).max(4));
        let accumulators = shapes.accumulators(instruction);
        let slab = Slab { deposit_width: 2, run, pad: 8, budget: staging / sum_bytes };
        let output = OutputMap::new(&accumulators, threads, slab)?;
        let (instruction, shared_bytes) =
            (instruction.shape, staging.max(output.size() * sum_bytes));
        Ok(Self { shapes, threads, instruction, operands, accumulators, output, shared_bytes })
    }

    /// Cooperative matrices of `size`² elements, in subgroups of at most `lanes`. The reads, the
    /// accumulators and the deposits take the subgroup's number as their thread.
    /// With `whole_rows`, the slab is as wide as the tile, so that its rows can be folded.
    pub fn cooperative(
        shapes: Shapes,
        size: u32,
        bits: u32,
        lanes: u32,
        whole_rows: bool,
    ) -> Result<Self> {
        let instruction = Instruction::cooperative(size);
        // No swizzle ties these sides to powers of two.
        let warps = shapes.without_threes().warps(&instruction)?;
        let (threads, vector, matrix) = (lanes * warps, 128 / bits, size * size);
        let operand = |x: usize| -> Result<_> {
            let (major, extents) = (shapes.majors[x], shapes.extents(x));
            let lines = major.orient(extents);
            let copies = ThreadMap::strip_mined(lines, threads, vector)?;
            // Padded lines of four vectors overlap their neighbours' banks, but not those four on.
            let copies = if lines[0] == 4 * vector { copies.interleaved() } else { copies };
            Ok(OperandTile {
                major,
                vector,
                copies: copies.oriented(major),
                // A cooperative load takes a stride, not a swizzle.
                shared: SharedTile::padded(major, extents, vector),
                read: Read::Cooperative,
                reads: shapes.vector_reads(&instruction, x, matrix),
            })
        };
        let operands = [operand(0)?, operand(1)?];
        let accumulators = shapes.accumulators(&instruction);
        // WGSL cannot lay an f32 slab over f16 tiles, so the slab is only as large as it must be.
        let budget = (4 * threads).max(matrix * warps) * 3 / 2;
        let band = shapes.block[0] / shapes.warp[0] * size * (shapes.block[1] + 4);
        let budget = if whole_rows { budget.max(band) } else { budget };
        let slab = Slab { deposit_width: matrix, run: 4, pad: 4, budget };
        let output = OutputMap::new(&accumulators, threads, slab)?;
        let shared_bytes = shapes.staging(&operands) * bits / 8 + output.size() * 4;
        let instruction = instruction.shape;
        Ok(Self { shapes, threads, instruction, operands, accumulators, output, shared_bytes })
    }

    /// Gives each thread copies of a K-major B that are adjacent, in runs of up to `most` elements.
    pub fn copy_b_in_runs(&mut self, most: u32) -> Result<()> {
        let ([n, k], b) = (self.shapes.extents(1), &mut self.operands[1]);
        let run = most.min(k).min(n * k / self.threads);
        b.copies = ThreadMap::strip_mined([k, n], self.threads, run)?.oriented(Major::K);
        b.copies.value.insert(0, mode(run / b.vector, [0, b.vector]));
        Ok(())
    }

    /// The length of [those runs](Self::copy_b_in_runs).
    pub fn run_of_b(&self) -> u32 {
        self.operands[1].copies.value[0].extent * self.operands[1].vector
    }

    /// How many instructions deep a warp's share of one tile is.
    pub fn k_steps(&self) -> u32 {
        self.shapes.warp[2] / self.instruction[2]
    }
}
