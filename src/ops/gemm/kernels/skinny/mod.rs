//! `wgsl-skinny` and `cuda-skinny`: for products whose time is that of reading one factor.
//!
//! A kernel's `warp` is one thread's share, but in those that multiply weights on tensor cores.

mod mma;
mod tile;

pub(crate) use tile::SkinnyTile;

use super::{simt::Simt, streaming};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        numeric::ElementType::{F16, F32, F64},
        operand::Operand,
    },
    codegen::{
        header::Header,
        interface::{Access, Role},
        language::Language,
        source::{Needs, Source},
        tile::Major,
        wgsl::shader,
    },
    ops::gemm::{
        Factors, Family, Kernel, Maps, Multiply, Problem,
        cost::Model,
        recipe::{Loading, Recipe, major_of},
    },
};

/// The greatest M or N that it is for.
const SKINNY: usize = 16;

/// It runs wherever this does.
pub(crate) struct Skinny(pub Simt);

/// A block's M, and a thread's K. With more sums, fewer loads fit in the registers: two blocks
/// of 8 rows, which run side by side and share B in the cache, are faster than one of 16.
const ROWS: [(u32, u32); 3] = [(1, 16), (4, 16), (8, 8)];
/// A block's N: narrow where K is contiguous, and wide where N is.
const COLUMNS: [u32; 2] = [8, 128];
const THREADS: u32 = 128;
/// On CUDA, for very small products that other families would first copy.
const SMALL: [[u32; 3]; 2] = [[4, 16, 128], [4, 4, 4]];
/// The same for quantised weights, and a block's N with its threads. Each has few bytes in flight.
const ROWS_BY_WEIGHTS: [(u32, u32); 3] = [(1, 32), (4, 16), (8, 16)];
const COLUMNS_OF_WEIGHTS: [(u32, u32); 3] = [(8, 128), (16, 256), (16, 128)];

impl Skinny {
    fn threads(spec: &Multiply, caps: &Caps) -> Result<SkinnyTile> {
        spec.kernel.check_ranges()?;
        ensure!(spec.kernel.cluster == [1; 2], NotSupported, "it has no clusters");
        let tile =
            SkinnyTile::new(spec.shapes(), spec.sum_bytes(), spec.factors.weights.is_some())?;
        caps.check_block(tile.patches.threads(), tile.shared_bytes)?;
        Ok(tile)
    }
}

impl Recipe for Skinny {
    fn takes(&self, factors: Factors) -> Factors {
        match factors.weights {
            // Each run is converted by itself, so even integers need no copy.
            None if factors.accumulator() == F32 && factors.a.bits().min(factors.b.bits()) >= 8 => {
                factors.as_they_are()
            }
            _ => factors.for_arithmetic(),
        }
    }

    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        self.0.instructions(factors, caps)?;
        ensure!(factors.a.bits() >= 8, NotSupported, "it takes whole bytes, not {factors}");
        Ok(vec![mma::instruction(factors, caps).unwrap_or([1; 3])])
    }

    fn peak(&self, factors: Factors, caps: &Caps) -> f64 {
        if factors.a.is_float() { self.0.peak(factors, caps) } else { 64.0 }
    }

    fn shipped(&self, factors: Factors, caps: &Caps) -> Vec<Kernel> {
        if mma::instruction(factors, caps).is_some() {
            return mma::shipped(factors);
        }
        let family = if self.0 == Simt::Wgsl { Family::WgslSkinny } else { Family::CudaSkinny };
        let kernel = move |(m, depth): (u32, u32), (n, threads): (u32, u32)| {
            // f64 takes two registers.
            let depth = if factors.a == F64 { depth / 2 } else { depth };
            Kernel::new(family, [m, n, threads / (n / 4) * depth], [m, 4, depth], 1)
        };
        if factors.weights.is_some() {
            let of_rows = |rows| COLUMNS_OF_WEIGHTS.map(|columns| kernel(rows, columns));
            return ROWS_BY_WEIGHTS.into_iter().flat_map(of_rows).collect();
        }
        let small = (self.0 == Simt::Cuda).then(|| Kernel::new(family, SMALL[0], SMALL[1], 1));
        ROWS.into_iter()
            .flat_map(|rows| COLUMNS.map(|n| kernel(rows, (n, THREADS))))
            .chain(small)
            .collect()
    }

    fn loading(&self, operand: Operand, _: &Caps) -> Loading {
        Loading { major: major_of(operand), access: Access::Strided, repack: false }
    }

    fn is_only_for_dense(&self, kernel: Kernel) -> bool {
        [kernel.block, kernel.warp] == SMALL
    }

    fn repacks(&self) -> bool {
        false
    }

    fn streams(&self) -> bool {
        true
    }

    fn run_of_a(&self, factors: Factors, caps: &Caps) -> usize {
        mma::instruction(factors, caps).map_or(4, |_| 8)
    }

    fn time(&self, model: &Model, kernel: Kernel, steps: f64, slices: f64) -> f64 {
        match model.on_tensor_cores {
            true => mma::time(model, kernel, steps, slices),
            false => model.in_blocks(kernel, steps, slices),
        }
    }

    fn specializes_in(&self, [_, m, n, _]: [usize; 4]) -> bool {
        m.min(n) <= SKINNY
    }

    /// The small factor comes first.
    fn transposes(&self, problem: &Problem) -> bool {
        let [_, m, n, _] = problem.extents();
        n <= SKINNY && SKINNY < m
    }

    fn maps(&self, spec: &Multiply, caps: &Caps) -> Result<Maps> {
        if mma::instruction(spec.factors, caps).is_some() {
            return mma::needs(spec, caps).map(|_| Maps::Implicit);
        }
        Self::threads(spec, caps).map(Maps::Skinny)
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
        if mma::instruction(spec.factors, caps).is_some() {
            return mma::source(spec, caps);
        }
        let tile = Self::threads(spec, caps)?;
        let (mut header, threads) = (Header::new(Language::of(caps)), tile.patches.threads());
        header.outline(spec, threads, 1);
        header.flag("K_MAJOR", spec.majors[1] == Major::K);
        header.constant("PATCHES", tile.patches.values());
        header.constant("LAYERS", tile.layers);
        header.constant("ROWS_AT_ONCE", tile.rows_at_once);
        header.constant("OUTPUT_STEPS", spec.kernel.block[0] / tile.rows_at_once);
        let [n, k] = tile.patches.coordinate();
        header.function("patch_n", &["t", "i"], &n);
        header.function("patch_k", &["t", "i"], &k);
        header.function("thread_of", &["group", "layer"], &tile.thread);
        let decoding = spec.decoding(spec.kernel.warp[2]);
        if caps.wgsl().is_some() {
            // With one row, it saves a fifth of the arithmetic. Only wider floats could overflow.
            let is_half = spec.interface.tensor(Role::A).ty == F16;
            header.flag("SCALES_SUMS", decoding.is_some() && is_half && spec.kernel.block[0] == 1);
        }
        let (wgsl, cuda) = match decoding {
            Some(_) => ("", "load/weight_patches.cuh"),
            None => (shader!("load/patches"), "load/patches.cuh"),
        };
        let main_loop = ([wgsl, shader!("gemm/skinny")], [cuda, "gemm/skinny.cuh"]);
        let needs = Needs::new(threads, tile.shared_bytes);
        streaming::source(header, spec, (decoding, (&main_loop.0, &main_loop.1)), needs, caps)
    }
}
