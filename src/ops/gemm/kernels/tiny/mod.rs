//! `wgsl-tiny` and `cuda-tiny`: for batches of matrices too small to occupy a block each.
//!
//! A kernel's `block` is one team's tile, and its `warp` is one thread's share of that.

mod tile;

use tile::TinyTile;

use super::{simt::Simt, skinny::Skinny, streaming};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        operand::Operand,
    },
    codegen::{
        header::Header,
        language::Language,
        source::{Needs, Source},
        tile::Major,
        wgsl::shader,
    },
    ops::gemm::{
        Factors, Family, Kernel, Maps, Multiply,
        cost::{Model, overlapped},
        order::TileOrder,
        recipe::{Loading, Recipe},
    },
};

/// The greatest M and N that it is for.
const TINY: usize = 16;
/// As in the rates of other kernels. Its other costs are counted.
const LATENCY: f64 = 800.0;
const SCATTER: f64 = 10.0;

/// It takes the types and layouts that this does.
pub(crate) struct Tiny(pub Skinny);

impl Tiny {
    fn teams(spec @ Multiply { kernel, .. }: &Multiply, caps: &Caps) -> Result<TinyTile> {
        let tile = TinyTile::new(spec.shapes())?;
        let plain = Kernel::new(kernel.family, kernel.block, kernel.warp, kernel.stages);
        let in_order = (kernel.cluster, kernel.band) == (plain.cluster, plain.band);
        ensure!(in_order, NotSupported, "it has no clusters or bands");
        caps.check_block(TinyTile::THREADS, tile.shared_bytes(spec.sum_bytes()))?;
        Ok(tile)
    }
}

impl Recipe for Tiny {
    fn instructions(&self, factors: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        ensure!(factors.weights.is_none(), NotSupported, "it takes no quantised weights");
        self.0.instructions(factors, caps)
    }

    fn peak(&self, factors: Factors, caps: &Caps) -> f64 {
        self.0.peak(factors, caps)
    }

    fn shipped(&self, _: Factors, _: &Caps) -> Vec<Kernel> {
        let family = if self.0.0 == Simt::Wgsl { Family::WgslTiny } else { Family::CudaTiny };
        [4, 2, 1].map(|rows| Kernel::new(family, [rows, 4, 4 * rows], [rows, 4, 4], 1)).into()
    }

    fn loading(&self, operand: Operand, caps: &Caps) -> Loading {
        self.0.loading(operand, caps)
    }

    fn repacks(&self) -> bool {
        false
    }

    fn streams(&self) -> bool {
        true
    }

    fn order(&self, _: Factors) -> TileOrder {
        TileOrder::Packed
    }

    fn tiles_per_block(&self, kernel: Kernel) -> u32 {
        TinyTile { layers: kernel.block[0] }.teams()
    }

    fn specializes_in(&self, [batch, m, n, _]: [usize; 4]) -> bool {
        m.max(n) <= TINY && batch > 1
    }

    /// The slowest of issuing its instructions, of looking up four cache
    /// lines a cycle, of its loads' latency, and of device memory.
    fn time(&self, model: &Model, kernel: Kernel, steps: f64, slices: f64) -> f64 {
        let ([batch, m, n, k], [factor, _, result]) = (model.extents, model.bytes);
        let rows = f64::from(kernel.block[0]);
        let threads = model.blocks(kernel) * rows;
        let warps = (threads * slices / 32.0 / model.processors).ceil();
        // A load reaches into each of its warp's matrices, but into one line at most for a team.
        let lines = |side: f64| (batch / threads * side * k * factor / 4.0).clamp(1.0, 32.0 / rows);
        let [a, b] = model.in_runs.map(|whole| if whole { 1.0 } else { 4.0 });
        let lookups = steps * (rows * a * lines(m) + 4.0 * b * lines(n));
        // A run is located and widened, and each of its loads guarded.
        let step = 16.0 * rows + rows * (6.0 + 4.0 * a) + 4.0 * (6.0 + 4.0 * b);
        let instructions = 120.0 + 10.0 * rows + 4.0 * model.epilogue + steps * step;
        // Over several steps, each takes only a short piece of a row.
        let scatter = 1.0 + SCATTER * (steps - 1.0) / steps / (4.0 * rows * factor);
        overlapped([
            warps * instructions * 32.0 / model.peak,
            warps * lookups / 4.0,
            (warps / 32.0).ceil() * steps * LATENCY,
            model.moved((m + n) * k * factor * scatter + m * n * result),
        ])
    }

    fn takes_irregular(&self) -> bool {
        false
    }

    fn maps(&self, spec: &Multiply, caps: &Caps) -> Result<Maps> {
        Self::teams(spec, caps).map(|_| Maps::Implicit)
    }

    fn source(&self, spec: &Multiply, caps: &Caps) -> Result<Source> {
        let tile = Self::teams(spec, caps)?;
        let mut header = Header::new(Language::of(caps));
        header.interface(&spec.interface, true);
        header.flag("K_MAJOR", spec.majors[1] == Major::K);
        header.constant("THREADS", TinyTile::THREADS);
        header.constant("LAYERS", tile.layers);
        header.constant("SHARES", tile.shares());
        let [own, layer] = tile.member();
        header.function("tile_of", &["block", "t"], &own);
        header.function("layer_of", &["t"], &layer);
        for (name, body) in
            ["tile_matrix", "tile_row", "tile_column"].into_iter().zip(tile.corner())
        {
            header.function(name, &["tile", "tiles_m", "tiles_n"], &body);
        }
        header.function("share_offset", &["t", "row"], &tile.share_offset());
        let main_loop = (&[shader!("gemm/tiny")][..], &["gemm/tiny.cuh"][..]);
        let needs = Needs::new(TinyTile::THREADS, tile.shared_bytes(spec.sum_bytes()));
        streaming::source(header, spec, (None, main_loop), needs, caps)
    }
}
