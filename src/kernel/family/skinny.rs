//! `wgsl-skinny` and `cuda-skinny`: for products whose time is that of reading one factor.
//!
//! A kernel's `warp` is one thread's share.

use super::{Family, Intake, Kernel, Recipe, Style, major_of, simt::Simt};
use crate::{
    caps::Caps,
    error::{Result, ensure},
    kernel::{
        Source,
        source::streaming,
        spec::{Access, Multiply},
    },
    numeric::ElementType::F64,
    operand::Operand,
    problem::Factors,
    tile::{Maps, SkinnyTile},
};

/// It runs wherever this does.
pub(super) struct Skinny(pub Simt);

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

    fn intake(&self, operand: Operand, _: &Caps) -> Intake {
        Intake { major: major_of(operand), access: Access::Strided, repack: false }
    }

    fn style(&self, _: Factors) -> Style {
        Style::Streaming
    }

    fn maps(&self, spec: &Multiply, caps: &Caps) -> Result<Maps> {
        Self::threads(spec, caps).map(Maps::Skinny)
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
        streaming::skinny(spec, &Self::threads(spec, caps)?, caps)
    }
}
