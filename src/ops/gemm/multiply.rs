//! Everything that a product's compiled kernel depends on.

use super::{
    Factors, Irregularity, Kernel, Problem, Stream,
    kernels::{hopper::WarpgroupTile, skinny::SkinnyTile},
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        layout::ROW,
        numeric::{ElementType, Rounding},
        operand::{Operand, Slot},
        quantized::CHUNK,
    },
    codegen::{
        epilogue::{Epilogue, Input},
        interface::{Access, Interface, Role, TensorSpec, Word},
        source::Source,
        tile::{BlockTile, Major, Shapes},
        weights::Decoding,
    },
    ops::rows::Fold,
};

/// `D = epilogue(A·B)`, for real factors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Multiply {
    pub kernel: Kernel,
    pub factors: Factors,
    /// Which axis of A and of B threads walk along.
    pub majors: [Major; 2],
    pub split: Split,
    pub asynchronous: AsyncEpilogue,
    /// If set, it stores no results, but what this makes of each row of a tile.
    pub fold: Option<Fold>,
    pub irregular: Irregularity,
    /// Whether it is given a list of such products.
    pub listed: bool,
    /// Whether the CPU must add in one order for any M, as other kernels always do.
    pub keeps_order: bool,
    /// Those of the image, if A is its im2col matrix.
    pub dimensions: Option<usize>,
    pub interface: Interface,
}

/// The maps of any product's kernel.
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only pictures look inside"))]
pub(crate) enum Maps {
    Block(Box<BlockTile>),
    Warpgroup(Box<WarpgroupTile>),
    Skinny(SkinnyTile),
    /// Its threads load whole rows and columns themselves, in the same way for all operands.
    Implicit,
}

/// Which of the epilogue's tensors Hopper's kernel can move asynchronously.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct AsyncEpilogue {
    /// Whether TMA can store D, and whether that is by its columns.
    pub stores: bool,
    pub by_columns: bool,
    /// Each input, if it is aligned.
    pub streams: Vec<Option<Stream>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Split {
    None,
    /// Slice s stores its sums s·M rows down D.
    Parallel,
    /// Slices pass their sums on through [`Role::Partial`], and the last applies the epilogue.
    Serial,
    /// Some tiles are cut, and their sums go to [`Role::Partial`].
    Stream,
}

impl AsyncEpilogue {
    /// `d` is where the results are stored, unless they are reduced.
    pub(super) fn of(d: Option<Operand>, epilogue: &Epilogue, problem: &Problem) -> Self {
        let irregular = problem.irregular.kind();
        // TMA clips a store only to whole vectors.
        let has_vectors = |x: Operand| x.layout.has_vector_rows(x.ty.per_vector() as usize);
        // `stmatrix` transposes only 16-bit types.
        let by_columns = d
            .is_some_and(|d| d.ty.bits() == 16 && !has_vectors(d) && has_vectors(d.t()))
            && !irregular.is_any()
            && problem.weights.is_none()
            && problem.im2col.is_none()
            && !epilogue.accumulator.is_complex();
        let stream = |&Input { operand: x, written, .. }: &Input| {
            let is_scattered = irregular.scatters && x.slot == Slot::D;
            let is_aligned = (8..=32).contains(&x.ty.bits()) && has_vectors(x);
            (is_aligned && !written && !is_scattered && !by_columns)
                .then_some(Stream { bits: x.ty.bits(), one_row: x.layout.strides[ROW] == 0 })
        };
        let stores = by_columns || d.is_some_and(has_vectors);
        Self { stores, by_columns, streams: epilogue.inputs.iter().map(stream).collect() }
    }
}

impl Multiply {
    /// `kernel` on aligned operands, storing the bare sum as `output`.
    pub fn plain(
        kernel: Kernel,
        factors: Factors,
        majors: [Major; 2],
        output: ElementType,
    ) -> Self {
        let factors = kernel.family.recipe().takes(factors);
        let tensors = [(Role::A, factors.a), (Role::B, factors.b), (Role::D, output.real())];
        let tensors = tensors.map(|(role, ty)| {
            let (access, written) = (Access::Vector, role == Role::D);
            let (interleaved, nested) = (false, false);
            TensorSpec {
                role,
                ty,
                access,
                interleaved,
                nested,
                guarded: false,
                written,
                writable: written,
            }
        });
        let epilogue =
            Epilogue::converting(factors.accumulator(), output.real(), Rounding::default());
        let interface = Interface::new(tensors.into(), Word::OF_MATRICES, &epilogue);
        Self {
            kernel,
            factors,
            majors,
            split: Split::None,
            asynchronous: AsyncEpilogue::default(),
            fold: None,
            irregular: Irregularity::default(),
            listed: false,
            keeps_order: false,
            dimensions: None,
            interface,
        }
    }

    /// As `sm80_128x256x32_64x64_3_f16_f16_km`, for a K-major A and an M/N-major B. It is a part of
    /// the signature.
    pub fn name(&self) -> String {
        let [a, b] = self.majors.map(|major| if major == Major::K { 'k' } else { 'm' });
        let second = self.factors.weights.map_or(self.factors.b.to_string(), |x| x.to_string());
        let image = self.dimensions.map(|count| format!("_conv{count}d")).unwrap_or_default();
        format!("{}_{}_{second}_{a}{b}{image}", self.kernel, self.factors.a)
    }

    pub fn source(&self, caps: &Caps) -> Result<Source> {
        self.kernel.family.recipe().source(self, caps)
    }

    /// The M, N and K of its multiply instruction.
    pub fn instruction(&self, caps: &Caps) -> Result<[u32; 3]> {
        let shapes = self.kernel.family.recipe().instructions(self.factors, caps)?;
        // Where the shapes differ in N, one as wide as the warp comes first.
        let as_wide = shapes.iter().find(|shape| shape[1] == self.warp_width() && shape[0] == 64);
        let wanted = self.kernel.instruction.unwrap_or(*as_wide.unwrap_or(&shapes[0]));
        let factors = self.factors;
        ensure!(
            shapes.contains(&wanted),
            NotSupported,
            "its instructions for {factors} are {shapes:?}, not {wanted:?}"
        );
        Ok(wanted)
    }

    /// The N of a `wgmma` that covers a warpgroup's share. By quantised weights it computes Dᵀ.
    pub fn warp_width(&self) -> u32 {
        self.kernel.warp[usize::from(self.factors.decoded().is_none())]
    }

    pub fn sum_bytes(&self) -> u32 {
        self.factors.accumulator().bits() / 8
    }

    /// Whether it takes two plain matrices, and all of them.
    pub fn has_dense_factors(&self) -> bool {
        self.factors.weights.is_none() && self.dimensions.is_none() && !self.irregular.is_any()
    }

    pub fn shapes(&self) -> Shapes {
        let Kernel { block, warp, stages, .. } = self.kernel;
        let b = if self.factors.weights.is_some() { Major::K } else { self.majors[1] };
        Shapes { block, warp, stages, majors: [self.majors[0], b] }
    }

    /// How it takes B, if it decodes that in runs of this length.
    pub fn decoding(&self, run: u32) -> Option<Decoding> {
        self.factors.decoded().map(|encoding| Decoding { encoding, run, ty: self.factors.b })
    }

    /// The kernel's index maps, or why it cannot be built for this device.
    pub fn maps(&self, caps: &Caps) -> Result<Maps> {
        let maps =
            self.instruction(caps).and_then(|_| self.kernel.family.recipe().maps(self, caps));
        maps.map_err(|why| why.context(format!("cannot use {}", self.kernel)))
    }

    /// The workgroup memory through which WGSL's threads merge what they have folded.
    pub fn state_bytes(&self, threads: u32) -> u32 {
        let field = self.interface.tensor(Role::D).ty.bits() / 8;
        self.fold.map_or(0, |fold| threads * fold.state_fields() * field)
    }

    /// Those of a tiled kernel, within the limits that all such families share.
    pub fn tile(&self, caps: &Caps) -> Result<BlockTile> {
        self.kernel.check_ranges()?;
        let mut tile = self.kernel.family.recipe().tile(self, caps)?;
        if self.factors.weights.is_some() {
            tile.copy_b_in_runs(CHUNK as u32)?;
        }
        if self.fold.is_some() {
            tile.output.drain_by_rows(self.kernel.block[1], tile.threads)?;
            tile.shared_bytes += caps.wgsl().map_or(0, |_| self.state_bytes(tile.threads));
        }
        ensure!(self.kernel.cluster == [1; 2], NotSupported, "it has no clusters");
        caps.check_block(tile.threads, tile.shared_bytes)?;
        let [m, n, _] = self.kernel.block;
        let sums = m * n * tile.output.layers / tile.threads;
        ensure!(sums <= 256, NotSupported, "{sums} sums do not fit in a thread's registers");
        let copies = tile.operands[0].copies.values() + tile.operands[1].copies.values();
        ensure!(copies <= 24, NotSupported, "a thread can copy 24 vectors a tile, not {copies}");
        Ok(tile)
    }
}
