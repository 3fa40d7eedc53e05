//! What a family must say for its kernels to be selected, scheduled and compiled.

use super::{
    Factors, Kernel, Maps, Multiply, Problem,
    cost::{Model, Rates},
    order::TileOrder,
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure, error},
        operand::Operand,
    },
    codegen::{
        interface::Access,
        source::Source,
        tile::{BlockTile, Major},
    },
    schedule::im2col::Im2col,
};

pub(super) trait Recipe {
    /// What its kernels multiply when a product has these factors. The other methods get this.
    fn takes(&self, factors: Factors) -> Factors {
        factors.for_arithmetic()
    }

    /// The M, N and K of its multiply instructions, best first, or why it has none for these factors.
    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>>;

    /// The multiply-adds that one processor does in a cycle, at best.
    fn peak(&self, factors: Factors, caps: &Caps) -> f64;

    /// Whether the device takes its instructions, but is faster without them.
    fn is_imitated(&self, _: Factors, _: &Caps) -> bool {
        false
    }

    /// The shapes that it ships, for factors that it serves. Some may not fit the device.
    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Kernel>;

    /// How it takes an `(mn, k)` operand.
    fn loading(&self, operand: Operand, caps: &Caps) -> Loading;

    /// Whether it can take the rows of this A through indices.
    fn gathers(&self, _: Kernel, table: Operand, caps: &Caps) -> bool {
        let Loading { major, access, repack } = self.loading(table, caps);
        let is_loaded_whole = access == Access::Vector || self.streams();
        caps.compiles() && !table.ty.is_complex() && major == Major::K && is_loaded_whole && !repack
    }

    fn takes_irregular(&self) -> bool {
        true
    }

    /// Whether a shipped kernel is withheld from all but [dense](Problem::is_dense) products.
    fn is_only_for_dense(&self, _: Kernel) -> bool {
        false
    }

    fn for_groups(&self, kernel: Kernel) -> Vec<Kernel> {
        vec![kernel]
    }

    /// The kernels to choose among for a convolution, given those for a plain product.
    fn for_images(&self, shipped: Vec<Kernel>, _: &Im2col) -> Vec<Kernel> {
        shipped
    }

    /// Fails unless `kernel` can take this as its A.
    fn check_im2col(&self, Kernel { warp: [m, n, _], .. }: Kernel, a: &Im2col) -> Result<()> {
        ensure!(!self.streams(), NotSupported, "it has no convolution");
        ensure!(!a.is_padded(), NotSupported, "it cannot pad channels");
        ensure!(
            a.has_vectors() || m * n <= 32 * 64,
            NotSupported,
            "its sums leave no registers to gather channels that are not whole vectors"
        );
        Ok(())
    }

    /// Whether it copies unaligned factors, instead of having kernels for them.
    fn repacks(&self) -> bool {
        true
    }

    /// Whether its threads load the factors straight into registers.
    fn streams(&self) -> bool {
        false
    }

    /// How many of A's elements it then loads at once, if they are aligned.
    fn run_of_a(&self, _: Factors, _: &Caps) -> usize {
        4
    }

    fn style(&self, _: Factors) -> Style {
        if self.streams() { Style::Streaming } else { Style::Tiled }
    }

    fn order(&self, _: Factors) -> TileOrder {
        TileOrder::Grid
    }

    fn tiles_per_block(&self, _: Kernel) -> u32 {
        1
    }

    /// Whether it is made for a product of these `[batch, m, n, k]`, and so competes with the
    /// device's best family.
    fn specializes_in(&self, _: [usize; 4]) -> bool {
        false
    }

    /// Whether it would rather compute Dᵀ = Bᵀ·Aᵀ, though D's rows are contiguous.
    fn transposes(&self, problem: &Problem) -> bool {
        // A complex B is copied at twice its size.
        let [_, m, n, _] = problem.extents();
        problem.a.ty.is_complex() && n / 16 > m
    }

    fn rates(&self, _: Factors) -> Rates {
        if self.streams() { Rates::STREAMING } else { Rates::TILED }
    }

    /// The cycles of the product itself, in so many slices of so many steps along K.
    fn time(&self, model: &Model, kernel: Kernel, steps: f64, slices: f64) -> f64 {
        model.in_blocks(kernel, steps, slices)
    }

    /// Whether it has registers only for the plainest epilogue, stored whole.
    fn is_crowded(&self, _: Kernel, _: Factors) -> bool {
        false
    }

    /// The index maps of a [tiled](Style::Tiled) kernel.
    fn tile(&self, _: &Multiply, _: &Caps) -> Result<BlockTile> {
        Err(error!(NotSupported, "it has no thread maps"))
    }

    /// A kernel's maps, or why it cannot be built for this device.
    fn maps(&self, spec: &Multiply, caps: &Caps) -> Result<Maps> {
        Ok(Maps::Block(spec.tile(caps)?.into()))
    }

    /// Fails unless `kernel` can be built for this device in every layout. The factors are the
    /// product's own.
    fn check(&self, kernel: Kernel, factors: Factors, caps: &Caps) -> Result<()> {
        let [k, mn] = [Major::K, Major::Mn];
        [[k, k], [k, mn], [mn, k], [mn, mn]].into_iter().try_for_each(|majors| {
            let spec = Multiply::plain(kernel, factors, majors, factors.a.default_output());
            spec.maps(caps).map(drop)
        })
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source>;
}

/// How a family's kernels get their factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// A block for each tile, whose threads copy them to shared memory.
    Tiled,
    /// Blocks that stay on their processors, fed by TMA.
    Persistent,
    /// Threads load runs straight into registers, as an epilogue does.
    Streaming,
}

/// A kernel's block, warp and stages.
pub(super) type Shipped = ([u32; 3], [u32; 2], u32);

/// How a kernel loads one factor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loading {
    pub major: Major,
    pub access: Access,
    /// Whether the operand must first be copied to where it has that major and access.
    pub repack: bool,
}

impl Loading {
    pub fn of_images(a: Im2col) -> Self {
        let access = if a.has_vectors() { Access::Vector } else { Access::Strided };
        Self { major: Major::K, access, repack: false }
    }

    /// In aligned 16-byte vectors along `major`.
    pub fn vectors(operand: Operand, major: Major) -> Self {
        let repack = !has_vectors(operand, major, operand.ty.per_vector());
        Self { major, access: Access::Vector, repack }
    }
}

/// The axis along which an `(mn, k)` operand's elements lie closest together.
pub(super) fn major_of(operand: Operand) -> Major {
    if operand.layout.is_column_major() { Major::Mn } else { Major::K }
}

pub(super) fn has_vectors(operand: Operand, major: Major, width: u32) -> bool {
    let lines = if major == Major::K { operand.layout } else { operand.layout.t() };
    lines.has_vector_rows(width as usize)
}
