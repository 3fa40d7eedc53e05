//! `wgsl-skinny` and `cuda-skinny`: for products whose time is that of reading one factor.
//!
//! A kernel's `warp` is one thread's share.

mod tile;

pub(crate) use tile::SkinnyTile;

use super::{simt::Simt, streaming};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        numeric::ElementType::F64,
        operand::Operand,
    },
    codegen::{
        header::Header,
        interface::Access,
        language::Language,
        source::{Needs, Source},
        tile::Major,
        wgsl::shader,
    },
    ops::gemm::{
        Factors, Family, Kernel, Maps, Multiply, Problem,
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

impl Skinny {
    fn threads(spec: &Multiply, caps: &Caps) -> Result<SkinnyTile> {
        spec.kernel.check_ranges()?;
        ensure!(spec.kernel.cluster == [1; 2], NotSupported, "it has no clusters");
        let tile = SkinnyTile::new(spec.shapes(), spec.sum_bytes())?;
        caps.check_block(tile.patches.threads(), tile.shared_bytes)?;
        Ok(tile)
    }
}

impl Recipe for Skinny {
    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        self.0.instructions(factors, caps)?;
        ensure!(factors.a.bits() >= 8, NotSupported, "it takes whole bytes, not {factors}");
        Ok(vec![[1; 3]])
    }

    fn peak(&self, factors: Factors, caps: &Caps) -> f64 {
        if factors.a.is_float() { self.0.peak(factors, caps) } else { 64.0 }
    }

    fn shipped(&self, factors: Factors, _: &Caps) -> Vec<Kernel> {
        let family = if self.0 == Simt::Wgsl { Family::WgslSkinny } else { Family::CudaSkinny };
        let kernel = move |(m, depth): (u32, u32), n: u32| {
            // f64 takes two registers.
            let depth = if factors.a == F64 { depth / 2 } else { depth };
            Kernel::new(family, [m, n, THREADS / (n / 4) * depth], [m, 4, depth], 1)
        };
        ROWS.into_iter().flat_map(|rows| COLUMNS.map(|n| kernel(rows, n))).collect()
    }

    fn loading(&self, operand: Operand, _: &Caps) -> Loading {
        Loading { major: major_of(operand), access: Access::Strided, repack: false }
    }

    fn repacks(&self) -> bool {
        false
    }

    fn streams(&self) -> bool {
        true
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
        Self::threads(spec, caps).map(Maps::Skinny)
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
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
        let main_loop = (&[shader!("order/grid"), shader!("gemm/skinny")][..], "gemm/skinny.cuh");
        let needs = Needs::new(threads, tile.shared_bytes);
        streaming::source(header, spec, main_loop, needs, caps)
    }
}
