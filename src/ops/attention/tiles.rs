//! Each family's tiles, and what they take.

use super::{cuda, wgsl};
use crate::{
    base::{
        caps::Caps,
        numeric::ElementType::{self, BF16, F16},
    },
    ops::gemm::{Family, Kernel},
};

/// The widest head that it is for; the queries and keys of a block, and of a warp; and its stages.
type Tile = (u32, [u32; 2], [u32; 2], u32);

/// For many rows, for fewer, and for the few of decoding. Of each list, the first that fits is shipped.
type Tiles = &'static [&'static [Tile]];

const HOPPER: Tiles = &[
    &[(64, [192, 128], [64, 128], 3)],
    &[
        (64, [128, 128], [64, 128], 3),
        (128, [128, 128], [64, 128], 2),
        (192, [128, 96], [64, 96], 2),
        (256, [128, 80], [64, 80], 2),
    ],
];

const AMPERE: Tiles = &[
    &[(128, [128, 64], [32, 64], 1)],
    &[(256, [64, 64], [16, 64], 1), (256, [64, 32], [16, 32], 1)],
    &[
        (128, [16, 128], [16, 32], 3),
        (64, [16, 128], [16, 32], 2),
        (128, [16, 64], [16, 16], 3),
        (192, [16, 64], [16, 16], 2),
        (256, [16, 64], [16, 16], 1),
    ],
];

/// Volta's too.
const TURING: Tiles = &[
    &[(128, [128, 64], [16, 64], 1)],
    &[(256, [64, 32], [16, 32], 1)],
    &[(256, [16, 64], [16, 16], 1), (256, [16, 32], [16, 16], 1)],
];

const CUDA_SIMT: Tiles = &[
    &[(256, [64, 32], [16, 32], 1), (256, [32, 16], [16, 16], 1)],
    &[(256, [16, 64], [16, 16], 1), (256, [16, 32], [16, 16], 1), (256, [16, 16], [16, 16], 1)],
];

/// For 16 × 16 matrices, and for 8 × 8.
const LARGE_MATRICES: Tiles = &[
    &[(128, [64, 64], [16, 64], 1), (256, [32, 32], [16, 16], 1)],
    // Decoding waits for memory, with only one tile of keys on its way.
    &[(128, [16, 128], [16, 16], 1), (128, [16, 64], [16, 16], 1), (256, [16, 32], [16, 16], 1)],
];
const SMALL_MATRICES: Tiles = &[
    &[(128, [32, 32], [8, 32], 1), (256, [16, 32], [8, 16], 1)],
    &[(128, [8, 64], [8, 16], 1), (256, [8, 32], [8, 16], 1)],
];

const WGSL_SIMT: Tiles = &[
    &[
        (256, [16, 128], [16, 128], 1),
        (256, [16, 64], [16, 64], 1),
        (256, [8, 128], [8, 128], 1),
        (256, [8, 64], [8, 64], 1),
    ],
    &[(256, [4, 128], [4, 128], 1), (256, [4, 64], [4, 64], 1)],
];

const CPU: Tiles = &[&[(256, [64, 256], [64, 256], 1)]];

/// The tiles of `family` for heads of this type and width. A narrower head is padded with zeros.
pub(crate) fn shipped(family: Family, ty: ElementType, width: usize, caps: &Caps) -> Vec<Kernel> {
    let arch = caps.cuda_arch().unwrap_or(0);
    let tables: &[Tiles] = match (family, ty) {
        (Family::Sm90, F16 | BF16) if arch == 90 => &[HOPPER, AMPERE],
        (Family::Sm80, F16 | BF16) if arch >= 80 => &[AMPERE],
        (Family::Sm75, F16) if arch >= 75 => &[TURING],
        (Family::Sm70, F16) if arch >= 70 => &[TURING],
        (Family::CudaSimt, _) if arch > 0 => &[CUDA_SIMT],
        (Family::WgslCoop, _) => match wgsl::matrices(ty, caps).map(|matrices| matrices.size) {
            Some(16) => &[LARGE_MATRICES],
            Some(_) => &[SMALL_MATRICES],
            None => &[],
        },
        (Family::WgslSimt, _) if caps.wgsl().is_some() => &[WGSL_SIMT],
        (Family::Cpu, _) if !caps.compiles() => &[CPU],
        _ => &[],
    };
    let widths: &[u32] = match family {
        Family::Cpu => &[256],
        Family::WgslCoop => &[64, 128, 256],
        Family::WgslSimt => &[32, 64, 128, 256],
        _ => &[32, 64, 96, 128, 192, 256],
    };
    let Some(&width) = widths.iter().find(|&&held| held as usize >= width) else { return vec![] };
    let kernel = |&(_, [m, n], [warp_m, warp_n], stages): &Tile| {
        Kernel::new(family, [m, n, width], [warp_m, warp_n, width], stages)
    };
    let fits = |&kernel: &Kernel| {
        let needs = match caps.wgsl() {
            _ if family == Family::Cpu => return true,
            Some(_) => wgsl::needs(kernel, ty, caps),
            // Later cards would spill with Turing's widest sums.
            None if family == Family::Sm75 && arch >= 80 && kernel.block == [64, 32, 256] => None,
            None => Some(cuda::needs(kernel, ty)),
        };
        needs.is_some_and(|needs| caps.check_block(needs.threads, needs.shared_bytes).is_ok())
    };
    let first =
        |tiles: &&[Tile]| tiles.iter().filter(|tile| tile.0 >= width).map(kernel).find(fits);
    tables.iter().copied().flatten().filter_map(first).collect()
}

/// Whether its sums and scores leave it registers for a soft cap.
pub(crate) fn takes_cap(kernel: Kernel) -> bool {
    kernel.block[0] <= 128
}

/// The same of a mask.
pub(crate) fn takes_mask(kernel @ Kernel { block: [.., width], warp, .. }: Kernel) -> bool {
    takes_cap(kernel) && if uses_tma(kernel) { width <= 192 } else { warp[0] != 32 || width <= 64 }
}

/// Whether it is Hopper's own. That family takes Ampere's kernel for what TMA cannot load, and for a few rows.
pub(crate) fn uses_tma(kernel: Kernel) -> bool {
    kernel.family == Family::Sm90 && kernel.warp[0] == 64
}
