//! `sm90`: `wgmma`, fed by TMA. `wgmma` has no `f64`, which takes Ampere's main loop
//! with Hopper's larger `mma` shapes.

mod cost;
mod source;
mod tile;

pub(crate) use cost::DenseRates;
pub(crate) use tile::{Stream, WarpgroupTile};

use super::mma::Mma;
use crate::{
    base::{
        caps::{Api, Caps},
        error::{Result, ensure, error},
        numeric::ElementType::{self, *},
        operand::Operand,
        quantized::{CHUNK, FP8_BLOCK},
    },
    codegen::{
        interface::{Access, Role},
        source::Source,
        tile::{BlockTile, Major},
    },
    ops::gemm::{
        Factors, Family, Kernel, Maps, Multiply, Precision, Split,
        cost::Rates,
        order::TileOrder,
        recipe::{Loading, Recipe, Style, major_of},
    },
    schedule::{
        im2col::Im2col,
        window::{Axis, Window},
    },
};

pub(crate) struct Hopper;

/// A block's M and N, its K in bytes, a warpgroup's M and N, the stages and the cluster.
type Shipped = ([u32; 3], [u32; 2], u32, [u32; 2]);

/// Widths come in small steps, so that one of them leaves the last wave nearly full.
const SHIPPED: &[Shipped] = &[
    ([128, 256, 128], [64, 256], 4, [2, 1]),
    ([256, 128, 128], [128, 128], 4, [1, 2]),
    ([128, 224, 128], [64, 224], 4, [2, 1]),
    ([128, 192, 128], [128, 192], 5, [2, 1]),
    ([192, 128, 128], [192, 128], 5, [1, 2]),
    ([128, 160, 128], [128, 160], 5, [2, 1]),
    ([128, 128, 128], [128, 128], 5, [1, 2]),
    ([128, 128, 128], [128, 128], 5, [1, 1]),
    ([128, 96, 128], [64, 96], 7, [1, 1]),
];

/// These need a second set of sums for one instruction.
const SHIPPED_PROMOTING: &[Shipped] = &[
    ([256, 128, 128], [128, 128], 4, [1, 2]),
    ([128, 192, 128], [64, 192], 5, [2, 1]),
    ([128, 128, 256], [64, 128], 3, [2, 1]),
];

/// For products that the others would leave processors idle on.
const SHIPPED_SMALL: &[Shipped] = &[
    ([128, 64, 128], [64, 64], 8, [1, 1]),
    ([64, 128, 128], [64, 64], 8, [1, 1]),
    ([64, 64, 128], [64, 64], 12, [1, 1]),
    ([128, 32, 128], [64, 32], 8, [1, 1]),
    ([64, 32, 128], [64, 32], 12, [1, 1]),
    ([64, 16, 256], [64, 16], 8, [1, 1]),
];

/// Further ones for dense products of 16-bit floats, to fill one wave more closely.
///
/// A transposed one has the odd width along M, so that its tiles of a row-major B are still whole
/// lines. Blocks that share B are fastest row by row.
const SHIPPED_DENSE: &[&str] = &[
    "sm90_128x208x64_64x208_5_c2x1",
    "sm90_192x96x64_192x96_5_c1x2",
    "sm90_128x112x64_64x112_7_c2x1_b1",
    "sm90_128x160x64_128x160_5_c2x1_t",
    "sm90_192x96x64_192x96_5_c1x2_t",
    "sm90_128x96x64_64x96_7_c2x1_b1_t",
    "sm90_64x96x64_64x96_10_c2x1_b1_t",
    // A step's waits take as long as a small tile's multiplies, so these take half as many steps.
    "sm90_64x64x128_64x64_6_c2x1",
    "sm90_64x64x128_64x64_6_c1x2",
    "sm90_64x48x128_64x48_7",
    "sm90_64x48x128_64x48_7_c1x2_t",
    "sm90_64x32x128_64x32_8_t",
    "sm90_64x16x128_64x16_10_t",
];

fn dense_kernels() -> impl Iterator<Item = Kernel> {
    SHIPPED_DENSE.iter().flat_map(|name| name.parse())
}

/// By quantised weights. Decoding a tile takes as long as multiplying 100 rows by it.
const SHIPPED_DECODING: &[Shipped] = &[
    ([256, 128, 128], [256, 64], 4, [1, 2]),
    ([192, 128, 128], [192, 64], 5, [1, 2]),
    ([128, 128, 128], [128, 64], 6, [1, 1]),
    ([64, 128, 128], [64, 64], 8, [1, 1]),
    ([32, 128, 128], [32, 64], 8, [1, 1]),
];

/// For blocks of FP8. A stage is one block deep, and lies within one block of B.
const SHIPPED_SCALING: &[Shipped] = &[
    ([256, 128, 128], [128, 128], 4, [1, 2]),
    ([128, 128, 128], [64, 128], 5, [2, 1]),
    ([128, 128, 128], [64, 128], 5, [1, 1]),
    ([128, 64, 128], [64, 64], 8, [1, 1]),
    ([64, 128, 128], [64, 64], 8, [1, 1]),
    ([64, 64, 128], [64, 32], 12, [1, 1]),
    ([64, 32, 128], [64, 16], 12, [1, 1]),
];

/// Further ones for convolutions, which have many pixels and few filters. Clusters share the filters.
const SHIPPED_CONVOLVING: &[Shipped] = &[
    ([192, 128, 128], [192, 128], 5, [2, 1]),
    ([128, 128, 128], [128, 128], 5, [2, 1]),
    ([256, 64, 128], [256, 64], 5, [1, 1]),
];

fn kernel_of(&([m, n, bytes], warp, stages, cluster): &Shipped, ty: ElementType) -> Kernel {
    let block = [m, n, (bytes * 8 / ty.bits()).min(256)];
    Family::Sm90.kernel((block, warp, stages)).with_cluster(cluster)
}

/// How weights come to a kernel that decodes them.
#[derive(Clone, Copy)]
struct WeightRing {
    slots: u32,
    /// The columns in a slot: 128 bytes of codes.
    depth: u32,
    bytes: u32,
}

impl WeightRing {
    fn of(spec: &Multiply) -> Option<Self> {
        let (words, [m, n, _]) = (spec.decoding(CHUNK as u32)?.words(), spec.kernel.block);
        // Few rows are through a slot sooner than memory answers.
        let (chunks, slots) = (32 / words[0], if m <= 128 { 3 } else { 2 });
        let bytes = slots * n * chunks * words.iter().sum::<u32>() * 4;
        Some(Self { slots, depth: chunks * CHUNK as u32, bytes })
    }
}

impl Hopper {
    /// The shared memory for the weights that wait to be decoded, or for each stage's scales.
    fn feeding_bytes(spec @ Multiply { kernel, factors, .. }: &Multiply) -> Result<u32> {
        let [m, n, k] = kernel.block;
        if factors.scales_sums() {
            let block = FP8_BLOCK as u32;
            let is_within = k == block && block.is_multiple_of(n);
            ensure!(is_within, NotSupported, "for blocks of FP8, K is {block} and N divides that");
            return Ok(kernel.stages * (m + 2) * 4);
        }
        let Some(ring) = WeightRing::of(spec) else { return Ok(0) };
        ensure!(
            ([n, k], kernel.warp, kernel.cluster[0]) == ([128, 64], [m, 64, k], 1),
            NotSupported,
            "by quantised weights, a block's N and K are 128 and 64, a warpgroup has half of that N, \
             and a cluster has one row"
        );
        ensure!(spec.fold.is_none(), NotSupported, "by quantised weights, no warp has a whole row");
        Ok(ring.bytes)
    }

    fn warpgroups(spec: &Multiply, caps: &Caps) -> Result<WarpgroupTile> {
        spec.kernel.check_ranges()?;
        let (mut shapes, bits, interface) = (spec.shapes(), spec.factors.a.bits(), &spec.interface);
        if bits != 16 {
            shapes.majors = [Major::K; 2];
        }
        let output_bits = interface.tensor(Role::D).ty.bits();
        let is_real = !interface.sum.is_complex() && interface.formula.outputs.len() == 1;
        let buffered = is_real && spec.split != Split::Parallel && (8..=32).contains(&output_bits);
        // What is folded passes through no buffer, so its chunks may be as wide as any.
        let buffered_bits = if spec.fold.is_some() { 16 } else { output_bits.clamp(8, 32) };
        let (feeding_bytes, decodes) =
            (Self::feeding_bytes(spec)?, spec.factors.decoded().is_some());
        let tile = WarpgroupTile::new(shapes, [bits, buffered_bits], decodes)?;
        let is_staggered = spec.fold.is_some() && tile.teams == 1 && !spec.factors.promotes();
        let mut tile = WarpgroupTile { feeding_bytes, is_staggered, ..tile };
        if spec.asynchronous.by_columns {
            tile.turn_buffer();
        }
        if buffered {
            tile.add_buffers(&spec.asynchronous.streams, caps.shared_bytes);
        }
        if spec.fold.is_some() {
            tile.trade_buffers(caps.shared_bytes);
        }

        let ([m, n], bytes) = (spec.kernel.cluster, tile.shared_bytes());
        ensure!(m <= 2 && n <= 2, NotSupported, "a cluster is at most 2x2");
        ensure!(
            bytes <= caps.shared_bytes,
            NotSupported,
            "it needs {bytes} bytes of shared memory, and a block of this device can have {}",
            caps.shared_bytes
        );
        let promoted = if spec.factors.promotes() { shapes.warp[1] / 2 } else { 0 };
        let sums = tile.accumulators.values() + promoted;
        ensure!(sums <= 192, NotSupported, "{sums} sums do not fit in a thread's registers");
        Ok(tile)
    }
}

/// Whether TMA can address these rows. Their length may be anything.
fn has_boxes(lines: Operand) -> bool {
    let (layout, vector) = (lines.layout, lines.ty.per_vector() as usize);
    let aligned = [layout.offset, layout.strides[0], layout.strides[1]]
        .iter()
        .all(|x| x.is_multiple_of(vector));
    lines.has_plain_rows() && aligned && (layout.extents[1] <= 1 || layout.strides[1] > 0)
}

impl Recipe for Hopper {
    fn takes(&self, factors: Factors) -> Factors {
        // Sums in f16 would be no faster.
        let own = factors.in_whole_bytes();
        if own.a == F16 { Factors { precision: Precision::Full, ..own } } else { own }
    }

    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        let arch = caps.cuda_arch().ok_or_else(|| error!(NotSupported, "it runs on CUDA"))?;
        ensure!(arch == 90, NotSupported, "it needs exactly sm_90, and this is sm_{arch}");
        match factors.a {
            F64 => Ok(vec![[16, 8, 4], [16, 8, 8], [16, 8, 16]]),
            B1 => Err(error!(NotSupported, "it has no {factors} instruction")),
            I8 | U8
                if factors.a != factors.b
                    && matches!(caps.api, Api::Cuda { has_ptx_84: false, .. }) =>
            {
                Err(error!(NotSupported, "its {factors} instruction needs NVRTC 12.4 or later"))
            }
            F32 if factors.precision == Precision::Full || factors.weights.is_some() => {
                Err(error!(NotSupported, "it has no {factors} instruction"))
            }
            ty => Ok((1..=16).map(|n| [64, 16 * n, 2 * ty.per_vector()]).collect()),
        }
    }

    fn peak(&self, factors: Factors, _: &Caps) -> f64 {
        if factors.a == F64 { 128.0 } else { 2048.0 * 16.0 / f64::from(factors.a.bits()) }
    }

    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Kernel> {
        if factors.a == F64 {
            let amperes = Mma::Ampere.shipped(factors, caps).into_iter();
            return amperes.map(|kernel| Kernel { family: Family::Sm90, ..kernel }).collect();
        }
        let kernel = |shipped| kernel_of(shipped, factors.a);
        if factors.weights.is_some() {
            let own = if factors.scales_sums() { SHIPPED_SCALING } else { SHIPPED_DECODING };
            return own.iter().map(kernel).collect();
        }
        let large = if factors.promotes() { SHIPPED_PROMOTING } else { SHIPPED };
        let dense = dense_kernels().filter(|_| factors.a.bits() == 16);
        large.iter().chain(SHIPPED_SMALL).map(kernel).chain(dense).collect()
    }

    fn loading(&self, operand: Operand, caps: &Caps) -> Loading {
        if operand.ty == F64 {
            return Mma::Ampere.loading(operand, caps);
        }
        // `wgmma` transposes only 16-bit types.
        let major = if operand.ty.bits() == 16 { major_of(operand) } else { Major::K };
        let lines = if major == Major::K { operand } else { operand.t() };
        Loading { major, access: Access::Vector, repack: !has_boxes(lines) }
    }

    /// In whole vectors, and with no TMA to round `f32`. A taller tile would take longer to copy
    /// than to multiply.
    fn gathers(&self, kernel: Kernel, table: Operand, _: &Caps) -> bool {
        let ty = table.ty;
        let has_vectors = table.layout.has_vector_rows(ty.per_vector() as usize);
        kernel.block[0] <= 128 && ty != F32 && !ty.is_complex() && has_vectors
    }

    fn is_only_for_dense(&self, kernel: Kernel) -> bool {
        dense_kernels().any(|own| own == kernel)
    }

    /// A cluster's blocks have one group, so with more than one row of them its last band is padded further.
    fn for_groups(&self, kernel: Kernel) -> Vec<Kernel> {
        let clusters: &[_] = if kernel.cluster[0] > 1 { &[[1, 2], [1, 1]] } else { &[] };
        [kernel].into_iter().chain(clusters.iter().map(|&x| kernel.with_cluster(x))).collect()
    }

    /// Where a stage would straddle two taps, there are twice as many of half the depth.
    fn for_images(&self, mut kernels: Vec<Kernel>, a: &Im2col) -> Vec<Kernel> {
        kernels.extend(SHIPPED_CONVOLVING.iter().map(|shipped| kernel_of(shipped, a.table.ty)));
        let halved = |Kernel { block: [m, n, k], warp, stages, cluster, .. }| {
            Family::Sm90
                .kernel(([m, n, k / 2], [warp[0], warp[1]], 2 * stages))
                .with_cluster(cluster)
        };
        let fits = |kernel: Kernel| a.depth.is_multiple_of(kernel.block[2] as usize);
        kernels
            .into_iter()
            .map(|kernel| if fits(kernel) { kernel } else { halved(kernel) })
            .collect()
    }

    fn check_im2col(&self, kernel: Kernel, a: &Im2col) -> Result<()> {
        let (depth, Window { axes, dimensions }) = (kernel.block[2], a.window);
        ensure!(
            a.has_vectors() && a.depth.is_multiple_of(depth as usize),
            NotSupported,
            "it takes aligned channels in multiples of {depth}, and a group has {}",
            a.depth
        );
        // A tensor map has so many bits for each corner, and an instruction for each offset.
        let half = 1 << ([16, 8, 5][dimensions - 1] - 1);
        let is_in_range = |axis: &Axis| {
            let [least, most] = axis.reach(0);
            axis.stride <= 8
                && most - least < 2 * half
                && axis.corners().iter().all(|corner| (-half..half).contains(corner))
        };
        ensure!(
            axes.iter().all(is_in_range),
            NotSupported,
            "its window or stride is too large for TMA"
        );
        let repeats = axes.iter().any(|axis| axis.extent > 1 && axis.pitch == 0);
        ensure!(!repeats, NotSupported, "TMA cannot read an image that is broadcast");
        Ok(())
    }

    fn style(&self, factors: Factors) -> Style {
        if factors.a == F64 { Style::Tiled } else { Style::Persistent }
    }

    fn order(&self, factors: Factors) -> TileOrder {
        if factors.a == F64 { TileOrder::Grid } else { TileOrder::Persistent }
    }

    fn rates(&self, factors: Factors) -> Rates {
        if factors.a == F64 { Rates::TILED } else { Rates::PERSISTENT }
    }

    fn is_crowded(&self, kernel: Kernel, factors: Factors) -> bool {
        // A transposed kernel has an address for each element that its epilogue loads.
        let [m, n, _] = kernel.warp;
        kernel.transposed || m * n > 128 * 128 || (factors.promotes() && n > 128)
    }

    fn tile(&self, spec: &Multiply, caps: &Caps) -> Result<BlockTile> {
        Mma::Ampere.tile(spec, caps)
    }

    fn maps(&self, spec: &Multiply, caps: &Caps) -> Result<Maps> {
        if spec.factors.a == F64 {
            return Mma::Ampere.maps(spec, caps);
        }
        let ([_, n, _], own) = (spec.instruction(caps)?, spec.warp_width());
        let tile = Self::warpgroups(spec, caps)?;
        ensure!(n == own, NotSupported, "its instruction must be as wide as its warpgroup, {own}");
        Ok(Maps::Warpgroup(tile.into()))
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
        if spec.factors.a == F64 {
            return Mma::Ampere.source(spec, caps);
        }
        Ok(source::multiply(spec, &Self::warpgroups(spec, caps)?))
    }
}
