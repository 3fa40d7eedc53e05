//! How long Hopper's kernel takes over a dense product, in cycles.

use bytemuck::{Pod, Zeroable};

use crate::{
    codegen::source::BoxShape,
    ops::gemm::{
        Kernel,
        cost::{Model, overlapped},
    },
};

/// A cache line, which is also the longest line of a box.
const LINE: f64 = 128.0;
/// The size of the cache.
const CACHE_BYTES: f64 = 50e6;
/// What adding a stage's sums in true `f32` costs, in elements of a warpgroup's tile.
const PROMOTION: f64 = 1900.0;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct DenseRates {
    /// A warpgroup of n columns takes `slowness`·(1 + `reuse` / n) times as long as at the peak, and
    /// `sharing` more if the two share each tile.
    slowness: f64,
    reuse: f64,
    sharing: f64,
    /// The bytes that a processor can load in a cycle: alone, from the cache while all the others
    /// do, and from memory.
    loads: f64,
    cache: f64,
    memory: f64,
    /// How much longer a factor takes to come from memory if many clusters ask for each line, not one.
    asking: f64,
    /// How many times as long TMA takes to fill a line with zeros as to load it, if lines lie along
    /// K and if they lie across it.
    fills: [f64; 2],
    /// What a short line costs of the rest of a whole one, and how much more one that straddles two.
    short: f64,
    straddling: f64,
    /// Many blocks ask for a thin tile's lines at once. For a side of s that costs `crowding` / s more.
    crowding: f64,
    /// How much of each processor's tile of D the cache takes at once, and the cycles for each byte
    /// more, which another tile's multiplies do not hide.
    burst: f64,
    excess: f64,
    /// Cycles: from a load to its data, and of overhead for each step, for each tile, for a launch,
    /// and for one of clusters.
    latency: f64,
    step: f64,
    tile: f64,
    launch: f64,
    clusters: f64,
    /// The same for the launch that adds slices, and for each slice.
    adding: [f64; 2],
    /// The same for stream-K, and for each byte of sums that it passes on with the tensor cores idle.
    relay: [f64; 2],
}

impl DenseRates {
    /// On an H100 and an H200, with the former's memory.
    pub const FITTED: Self = Self {
        slowness: 1.07,
        reuse: 4.57,
        sharing: 0.0465,
        loads: 175.0,
        cache: 65.6,
        memory: 14.3,
        asking: 0.681,
        fills: [10.7, 20.4],
        short: 0.947,
        straddling: 0.816,
        crowding: 24.8,
        burst: 49_800.0,
        excess: 0.307,
        latency: 1480.0,
        step: 89.6,
        tile: 903.0,
        launch: 958.0,
        clusters: 814.0,
        adding: [4390.0, 49.9],
        relay: [12_300.0, 0.088],
    };

    /// The bytes' worth of loading a stage of factor `x`, for its processor and for the cache.
    fn loading(&self, model: &Model, kernel: Kernel, x: usize) -> [f64; 2] {
        let (extent, side, across) = (model.sides[x], f64::from(kernel.block[x]), model.across[x]);
        let (blocks, sharers) =
            (model.clusters(kernel, x) * f64::from(kernel.cluster[x]), kernel.cluster[1 - x]);
        // A box's lines are a power of two long.
        let line = LINE.min(f64::from(1 << kernel.warp[x].trailing_zeros()) * model.bytes[0]);
        // Only the box that the edge cuts has zeros.
        let boxed = if across { line / model.bytes[0] } else { side / f64::from(sharers) };
        let missing = (-extent).rem_euclid(boxed) / blocks;
        let is_shrunk = BoxShape::can_shrink(across, sharers) && extent <= side;
        let zeros = if is_shrunk { 0.0 } else { missing * self.fills[usize::from(across)] };
        let short = if across { self.short * (LINE / line - 1.0) } else { 0.0 };
        let straddling = if model.in_lines[x] { 0.0 } else { self.straddling };
        let loaded = (side - missing) * (1.0 + short) * (1.0 + straddling);
        let depth = f64::from(kernel.block[2]) * model.bytes[0];
        [(loaded + zeros) * depth, loaded * depth / f64::from(sharers)]
    }

    /// In so many slices of so many steps, or else with stream-K.
    pub fn time(
        &self,
        model: &Model,
        kernel: Kernel,
        [steps, slices]: [f64; 2],
        streams: bool,
    ) -> f64 {
        let ([batch, m, n, k], [factor, sum, result]) = (model.extents, model.bytes);
        let ([block_m, block_n, block_k], [height, width, _]) =
            (kernel.block.map(f64::from), kernel.warp.map(f64::from));
        let takes_turns = kernel.warp == kernel.block;
        let each = model.blocks(kernel) * slices / model.processors;
        let waves = if streams { each } else { each.ceil() };

        let promotion = if model.factors.promotes() { PROMOTION / height } else { 0.0 };
        let pace = self.slowness
            * (1.0
                + (self.reuse + promotion) / width
                + if takes_turns { 0.0 } else { self.sharing });
        let multiplying = block_m * block_n * block_k / model.peak * pace;
        let [a, b] = [0, 1].map(|x| self.loading(model, kernel, x));
        let waiting = self.latency / f64::from(kernel.stages - 1);
        let step = overlapped([multiplying, (a[0] + b[0]) / self.loads, waiting]);
        let main_loop = steps * (step + self.step);

        let (stored, epilogue) = model.finishing(slices);
        let area = block_m.min(m) * block_n.min(n);
        let store = self.tile + area * epilogue / 128.0;
        let tile = if takes_turns { overlapped([main_loop, store]) } else { main_loop + store };
        let excess = if slices > 1.0 { 0.0 } else { (area * stored - self.burst).max(0.0) };
        let mut own =
            (waves - 1.0) * tile + main_loop + store + waves * each.min(1.0) * excess * self.excess;
        if streams {
            own += self.relay[0]
                + if takes_turns { 0.0 } else { block_m * block_n * sum * self.relay[1] };
            // The blocks that share the last waves are out of step, so they share only the factors
            // that stay in the cache.
            let shared = 1.0 + each.fract();
            let side = (shared * model.processors * block_m * block_n).sqrt();
            let missed = 1.0 - CACHE_BYTES / (2.0 * side * k * factor);
            own += shared * (missed * steps * (a[1] + b[1]) / self.memory - main_loop).max(0.0);
        }
        let crowding = 1.0 + self.crowding / block_m.min(block_n);
        let cache = each * steps * (a[1] + b[1]) * crowding / self.cache;

        let moved = |bytes: f64| batch * bytes / (self.memory * model.processors);
        let [down, across] = [0, 1].map(|x| model.clusters(kernel, x));
        let asked = |clusters: f64| 1.0 + self.asking * (1.0 - 1.0 / clusters);
        let rows = m * asked(across) + n * asked(down);
        let memory = moved(rows * k * factor + m * n * slices * stored);
        let launch = self.launch + if kernel.cluster == [1; 2] { 0.0 } else { self.clusters };
        let adding = if slices > 1.0 {
            self.adding[0] + self.adding[1] * slices + moved(m * n * (slices * sum + result))
        } else {
            0.0
        };
        launch + overlapped([own, cache, memory]) + adding
    }
}
