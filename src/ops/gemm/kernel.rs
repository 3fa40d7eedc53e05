//! The numbers that define a kernel within its family, and how a product is split among blocks.

use std::{fmt, str::FromStr};

use super::{Family, Problem};
use crate::base::error::{Error, Result, ensure, error};

/// No extent, count of stages or band may be larger.
const LARGEST: u32 = 4096;
const DEFAULT_BAND: u32 = 8;

/// A family and its tile shapes.
///
/// It prints and parses as `family_block_warp_stages`: `sm80_128x256x32_64x64_3` has blocks of
/// 128 × 256 outputs that advance 32 elements along K, warps of 64 × 64, and three stages. A warp
/// that slices K has a third extent. What is not the default follows: `_i16x8x8` for the
/// instruction, `_c2x1` for the cluster, `_b4` for the band, and `_t` for an `sm90` kernel that
/// computes Dᵀ = Bᵀ·Aᵀ, so that its M runs along D's rows.
///
/// ```
/// use warptile::{Family, Kernel};
///
/// let kernel = Kernel::new(Family::Sm80, [64, 64, 64], [32, 32, 32], 4).with_band(1);
/// assert_eq!(kernel, "sm80_64x64x64_32x32x32_4_b1".parse()?);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Kernel {
    pub(crate) family: Family,
    pub(crate) block: [u32; 3],
    pub(crate) warp: [u32; 3],
    pub(crate) stages: u32,
    pub(crate) instruction: Option<[u32; 3]>,
    pub(crate) cluster: [u32; 2],
    pub(crate) band: u32,
    pub(crate) transposed: bool,
}

/// How K is divided among blocks. Every order of summation is fixed, and the epilogue runs once, on
/// the complete sum. There are never more slices than tiles of K, and one slice is no split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SplitK {
    /// Each slice stores its own sums, and a second kernel adds them.
    Parallel(u32),
    /// The slices take turns to add to one copy of the sums: within one dispatch on CUDA, and in a
    /// dispatch each where blocks may not wait for each other, as on wgpu, or do not, as in `sm90`,
    /// `cuda-skinny` and `cuda-tiny`.
    Serial(u32),
    /// Stream-K: only the tiles that would leave the last wave of blocks part-filled are cut, so
    /// that all multiprocessors finish together. It takes one dispatch on CUDA, and two on wgpu.
    ///
    /// It is no split where the last wave is full, in the CPU, skinny and tiny families, and for
    /// anything but a dense product that stores its D. Only `sm90` streams a batch, and it needs
    /// a D whose lines are whole 16-byte vectors.
    Stream,
}

impl SplitK {
    pub(crate) const NONE: Self = Self::Parallel(1);

    /// The number of slices that every tile has.
    pub fn slices(self) -> u32 {
        match self {
            Self::Parallel(slices) | Self::Serial(slices) => slices,
            Self::Stream => 1,
        }
    }
}

impl Kernel {
    /// A kernel with these [block](Self::block) and [warp](Self::warp) shapes. Whether it can be
    /// built is known only with a device and types: see
    /// [`Gemm::can_implement`](crate::Gemm::can_implement).
    pub fn new(family: Family, block: [u32; 3], warp: [u32; 3], stages: u32) -> Self {
        let (instruction, cluster, band) = (None, [1; 2], DEFAULT_BAND);
        Self { family, block, warp, stages, instruction, cluster, band, transposed: false }
    }

    /// Multiplies with the instruction of this M, N and K, and not with the family's first choice.
    pub fn with_instruction(self, shape: [u32; 3]) -> Self {
        Self { instruction: Some(shape), ..self }
    }

    /// Sets the [cluster](Self::cluster), which only `sm90` has.
    pub fn with_cluster(self, cluster: [u32; 2]) -> Self {
        Self { cluster, ..self }
    }

    /// Sets the [order of the blocks](Self::band).
    pub fn with_band(self, band: u32) -> Self {
        Self { band, ..self }
    }

    /// The family that this kernel belongs to.
    pub fn family(&self) -> Family {
        self.family
    }

    /// The M, N and K of the tile that one block (workgroup) multiplies at a time. In the tiny
    /// families a block has many such tiles, from neighbouring matrices.
    pub fn block(&self) -> [u32; 3] {
        self.block
    }

    /// The M, N and K of the part that one warp (subgroup; in `sm90`, warpgroup) multiplies.
    /// With less K than the block, this is CUTLASS's sliced-K: the warps' sums are added in
    /// shared memory.
    pub fn warp(&self) -> [u32; 3] {
        self.warp
    }

    /// How many tiles along K shared memory holds. `sm90` gives up those beyond the third if an
    /// epilogue's inputs need the room.
    pub fn stages(&self) -> u32 {
        self.stages
    }

    /// The instruction's M, N and K if they were set. [`Plan::instruction`](crate::Plan::instruction)
    /// knows the family's own choice.
    pub fn instruction(&self) -> Option<[u32; 3]> {
        self.instruction
    }

    /// How many blocks along M and N run side by side, and load the tiles that they share only once.
    pub fn cluster(&self) -> [u32; 2] {
        self.cluster
    }

    /// Blocks, or their clusters, sweep bands of this many rows of tiles, column by column. 1 goes
    /// row by row, and 4096, the most, goes down whole columns. The default is 8.
    pub fn band(&self) -> u32 {
        self.band
    }

    /// How many tiles a block has. They are numbered on through the batch if it has several.
    pub(crate) fn tiles_per_block(&self) -> u32 {
        self.family.recipe().tiles_per_block(*self)
    }

    /// A block's multiply-adds for each element of K, or as many as would take as long. One with few
    /// rows waits for memory instead.
    pub(crate) fn work_per_k(&self) -> u64 {
        u64::from(self.block[0].max(32)) * u64::from(self.block[1] * self.tiles_per_block())
    }

    /// Bounds the numbers, so that nothing that is derived from them overflows.
    pub(super) fn check_ranges(&self) -> Result<()> {
        let numbers = self
            .block
            .into_iter()
            .chain(self.warp)
            .chain(self.cluster)
            .chain([self.stages, self.band]);
        let valid = numbers.into_iter().all(|number| (1..=LARGEST).contains(&number));
        ensure!(valid, NotSupported, "its numbers must be from 1 to {LARGEST}");
        let may_turn = !self.transposed || self.family == Family::Sm90;
        ensure!(may_turn, NotSupported, "only sm90 has transposed kernels");
        Ok(())
    }

    /// The product as it takes it: with D's rows contiguous, unless the factors matter more.
    pub(super) fn orient(self, problem: &Problem) -> Problem {
        let problem = problem.with_row_major_output();
        let turns = self.transposed || self.family.recipe().transposes(&problem);
        if turns && problem.can_turn() { problem.transposed() } else { problem }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { family, block, warp, stages, instruction, cluster, band, transposed } = self;
        let shape =
            |extents: &[u32]| extents.iter().map(u32::to_string).collect::<Vec<_>>().join("x");
        let warp = if warp[2] == block[2] { &warp[..2] } else { warp };
        let mut name = format!("{family}_{}_{}_{stages}", shape(block), shape(warp));
        name.extend(instruction.map(|extents| format!("_i{}", shape(&extents))));
        name.extend((*cluster != [1; 2]).then(|| format!("_c{}", shape(cluster))));
        name.extend((*band != DEFAULT_BAND).then(|| format!("_b{band}")));
        name.extend(transposed.then_some("_t"));
        f.pad(&name)
    }
}

impl FromStr for Kernel {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        fn numbers<const N: usize>(text: &str) -> Option<[u32; N]> {
            let number = |n: &str| n.parse().ok().filter(|n| (1..=LARGEST).contains(n));
            text.split('x').map(number).collect::<Option<Vec<u32>>>()?.try_into().ok()
        }
        let malformed =
            || error!(InvalidProblem, "{text:?} is not a kernel name like sm80_128x256x32_64x64_3");
        let [family, block, warp, stages, ref options @ ..] =
            text.split('_').collect::<Vec<_>>()[..]
        else {
            return Err(malformed());
        };
        let parse = |family| {
            let (block, [stages]) = (numbers::<3>(block)?, numbers(stages)?);
            let warp = numbers(warp).or_else(|| numbers(warp).map(|[m, n]| [m, n, block[2]]))?;
            options.iter().try_fold(Self::new(family, block, warp, stages), |kernel, option| {
                match option.split_at_checked(1)? {
                    ("i", shape) => Some(kernel.with_instruction(numbers(shape)?)),
                    ("c", shape) => Some(kernel.with_cluster(numbers(shape)?)),
                    ("b", band) => Some(kernel.with_band(numbers::<1>(band)?[0])),
                    ("t", "") => Some(Kernel { transposed: true, ..kernel }),
                    _ => None,
                }
            })
        };
        parse(family.parse()?).ok_or_else(malformed)
    }
}
