//! How long a product would take, in cycles of the busiest processor.
//!
//! A step along K takes as long as the slowest of its multiplies, the loading of its tiles, and the
//! latency that stages and neighbouring blocks leave unhidden. The whole takes as long as the
//! slowest of a processor's blocks, the cache, and device memory. Shapes, peaks and the number of
//! processors are the device's; `benches/fit.rs` fits the rates to timings.

use bytemuck::{Pod, Zeroable};

use super::{
    AsyncEpilogue, Factors, Family, Irregular, Kernel, Problem, SplitK,
    kernels::hopper::DenseRates,
    order::TileOrder,
    recipe::Style,
    staging::{copied_bytes, needed},
    stream::StreamK,
};
use crate::{
    base::{
        caps::Caps,
        layout::{COLUMN, ROW},
        operand::Operand,
        quantized::Encoding,
    },
    codegen::{source::BoxShape, tile::Major},
    schedule::im2col::Im2col,
};

/// The bytes that device memory moves in a cycle, for each processor.
const MEMORY: f64 = 12.5;
/// The cycles from the end of one dispatch to the work of the next.
const CUDA_DISPATCH: f64 = 2800.0;
const WGPU_DISPATCH: f64 = 5600.0;
/// The multiply-adds in a cycle of tensor cores that are only imitated.
const IMITATED_PEAK: f64 = 48.0;
/// The most slices worth trying.
const MOST_SLICES: f64 = 256.0;
/// What storing an element by itself costs, in instructions.
const LONE_STORE: u32 = 44;
/// The same for taking an element into its row's reduction.
const FOLD_WEIGHT: u32 = 5;
/// On Hopper, the cycles for a warp to merge what its lanes have of a row, and to store that.
const FOLD_ROW: f64 = 16.0;
/// How many times as long TMA takes to fill a line with zeros as to load it.
const ZERO_FILL: f64 = 2.5;
/// On Hopper, the bytes that the producer's threads gather in a cycle.
const GATHERING: f64 = 17.0;
/// How much of each processor's tile of D the cache takes at once. The rest waits for memory, and
/// another tile's multiplies do not hide that.
const BURST_BYTES: f64 = 65536.0;

/// With stream-K, the cycles for each byte of sums that a block passes on and takes over.
const RELAY: f64 = 0.1;
/// Its blocks are out of step, and so share less in the cache.
const ASTRAY: f64 = 1.04;

/// The instructions that fetch an element of an im2col matrix by itself.
const LONE_LOAD: f64 = 12.0;
/// The cycles that a streaming thread waits for each element of A that it loads by itself.
const LONE_WAIT: f64 = 125.0;

/// The instructions that decode a weight in `f32`, and those more for a table. In pairs it takes half.
const DECODING: f64 = 4.4;
const LOOKING_UP: f64 = 1.5;
/// On Hopper, the cycles of a step for each byte of a weight, and for each instruction that decodes.
const DECODING_STEP: [f64; 2] = [780.0, 1.5];

/// What a style of kernel achieves on one processor.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Rates {
    /// A warp of side s takes `slowness`·(1 + `reuse` / s) times as long as it would at the peak.
    slowness: f64,
    reuse: f64,
    /// The bytes that it can load in a cycle, alone and while all the others do, and store.
    loads: f64,
    cache: f64,
    stores: f64,
    /// Cycles: from a load to its data, and of overhead for each step and for each tile.
    latency: f64,
    step: f64,
    tile: f64,
    /// The bytes' worth of memory's time that each line of a tile wastes.
    scatter: f64,
}

#[rustfmt::skip]
impl Rates {
    pub const TILED: Self       = Self::new([0.90, 26.0,  96.0, 26.0,  6.0, 1000.0, 32.0, 850.0,  0.0]);
    pub const COOPERATIVE: Self = Self::new([1.02, 21.0,  92.0, 21.0, 18.0, 1200.0, 16.0, 820.0, 32.0]);
    pub const PERSISTENT: Self  = Self::new([1.06, 0.83, 140.0, 44.0, 21.0, 1500.0,  9.2, 640.0,  0.0]);
    pub const STREAMING: Self   = Self::new([2.81, 0.46,  30.0, 60.0, 20.0, 1900.0,  3.8, 520.0, 32.0]);

    const fn new([slowness, reuse, loads, cache, stores, latency, step, tile, scatter]: [f64; 9]) -> Self {
        Self { slowness, reuse, loads, cache, stores, latency, step, tile, scatter }
    }
}

/// One product, as one family sees it.
pub(crate) struct Model<'a> {
    caps: &'a Caps,
    has_stream_k: bool,
    /// `[batch, m, n, k]`, of real numbers.
    pub extents: [f64; 4],
    /// The bytes in an element of a factor, of a sum and of D.
    pub bytes: [f64; 3],
    /// The bytes in an element of B as it is loaded, and the instructions that decode one.
    pub b_bytes: f64,
    pub decoding: f64,
    /// The epilogue's instructions for each element, with those of an unaligned store.
    pub epilogue: f64,
    /// Whether the kernel reads A along M, and B along N, and not along K.
    pub across: [bool; 2],
    /// The M of A and the N of B as they are loaded, which a copy's padding may add to.
    pub sides: [f64; 2],
    /// Whether their lines start where the cache's do.
    pub in_lines: [bool; 2],
    /// Whether A and B each come in aligned runs of four.
    pub in_runs: [bool; 2],
    /// Whether a streaming kernel multiplies on tensor cores.
    pub on_tensor_cores: bool,
    pub factors: Factors,
    style: Style,
    rates: Rates,
    /// What takes their place for a dense product on Hopper.
    dense: Option<DenseRates>,
    pub peak: f64,
    pub processors: f64,
    /// The shared memory that a processor's blocks have between them.
    shared_bytes: f64,
    dispatch: f64,
    /// Whether D's rows are reduced.
    folds: bool,
    /// Whether the kernel itself gathers A's rows.
    gathers: bool,
    irregular: Irregular,
    im2col: Option<Im2col>,
    /// M, or that of all groups.
    all_rows: f64,
    /// The time of copying the factors first.
    staging: f64,
}

/// About the greatest of `times`, and more where they are close, as overlap is never perfect.
pub(super) fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().sqrt().sqrt()
}

impl<'a> Model<'a> {
    /// For the kernels that have the family of `kernel`, and gather as it does.
    pub fn new(problem: &Problem, kernel: Kernel, caps: &'a Caps) -> Self {
        let (problem, recipe) = (kernel.orient(problem), kernel.family.recipe());
        let (factors, d) = (recipe.takes(problem.factors()), problem.d);
        let [batch, m, n, k] = problem.typical_extents().map(|x| x as f64);
        let parts = problem.a.ty.parts() as f64 * f64::from(factors.parts());
        let dispatch = if caps.wgsl().is_some() { WGPU_DISPATCH } else { CUDA_DISPATCH };
        let processors = f64::from(caps.processors);
        let copy = |bytes: f64| dispatch + bytes / (MEMORY * processors);
        let folding = problem.reduction.as_ref().map_or(0, |_| FOLD_WEIGHT);
        let by_columns =
            kernel.transposed && AsyncEpilogue::of(Some(d), &problem.epilogue, &problem).by_columns;
        let is_plain = !d.ty.is_complex()
            && !problem.gated
            && (8..=32).contains(&d.ty.bits())
            && d.layout.has_vector_rows(d.ty.per_vector() as usize);
        // The inputs of a transposed kernel's epilogue lie across its runs.
        let lone =
            if by_columns { problem.epilogue.inputs.len() as u32 } else { (!is_plain).into() };
        let (layouts, style) = ([problem.a.layout, problem.b.layout], recipe.style(factors));
        let on_tensor_cores = recipe.run_of_a(factors, caps) > 4;
        let decoded = if on_tensor_cores { factors.a } else { factors.b };
        let across = [problem.a, problem.b].map(|x| recipe.loading(x, caps).major == Major::Mn);
        let (copied, extents) = (
            needed(&problem, kernel, caps),
            [batch, m, n * problem.sums_per_element() as f64, k * parts],
        );
        let sides = [0, 1].map(|x| {
            let side = extents[1 + x] as usize;
            copied[x].map_or(side, |staging| staging.rows_read(side))
        });
        Self {
            caps,
            has_stream_k: problem.has_stream_k(kernel, caps),
            extents,
            bytes: [factors.a, factors.accumulator(), d.ty.real()]
                .map(|ty| f64::from(ty.bits()) / 8.0),
            b_bytes: factors
                .weights
                .map_or(f64::from(factors.b.bits()) / 8.0, Encoding::bytes_per_weight),
            decoding: factors.decoded().map_or(0.0, |encoding| {
                let looking_up = if encoding.code.table().is_some() { LOOKING_UP } else { 0.0 };
                looking_up + if encoding.decodes_in(decoded) { DECODING / 2.0 } else { DECODING }
            }),
            on_tensor_cores,
            folds: problem.reduction.is_some(),
            gathers: problem.gathers_in(kernel, caps),
            irregular: problem.irregular,
            im2col: problem.im2col,
            all_rows: problem.extents()[1] as f64,
            epilogue: f64::from(problem.epilogue.formula.weight() + folding + lone * LONE_STORE),
            across,
            sides: sides.map(|side| side as f64),
            in_lines: [0, 1].map(|x| {
                let Operand { ty, layout, .. } = [problem.a, problem.b][x];
                let pitch = layout.strides[if across[x] { COLUMN } else { ROW }];
                copied[x].is_some() || ty.bytes(pitch).is_multiple_of(128)
            }),
            in_runs: [layouts[0], if across[1] { layouts[1].t() } else { layouts[1] }]
                .map(|lines| lines.has_vectors(4)),
            factors,
            style,
            rates: recipe.rates(factors),
            dense: (style == Style::Persistent && problem.is_dense()).then_some(DenseRates::FITTED),
            peak: if recipe.is_imitated(problem.factors(), caps) {
                IMITATED_PEAK
            } else {
                // Two steps of parts make three products.
                recipe.peak(factors, caps) * if factors.parts() > 1 { 2.0 / 3.0 } else { 1.0 }
            },
            processors,
            shared_bytes: caps.shared_bytes.into(),
            dispatch,
            staging: copied_bytes(&problem, kernel, caps).map(copy).sum(),
        }
    }

    /// The counts of slices worth trying: none, and those that just fill a part of a wave of blocks,
    /// or a few waves.
    pub fn splits(&self, kernel: Kernel) -> impl Iterator<Item = SplitK> {
        // Adding a packed kernel's slices would take a block for each matrix after all.
        let is_packed = kernel.family.recipe().order(self.factors) == TileOrder::Packed;
        // A transposed one's would have to be turned.
        let most = if is_packed || kernel.transposed { 1.0 } else { MOST_SLICES };
        let most = (self.extents[3] / f64::from(kernel.block[2]) / 2.0).min(most);
        let one_wave = self.processors / self.blocks(kernel);
        let filling =
            [0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0].map(|waves| (waves * one_wave).min(most) as u32);
        let mut slices: Vec<_> = [1].into_iter().chain(filling.map(|x| x.max(1))).collect();
        slices.dedup();
        // Shares are equal only if each has a processor to itself, and passing sums on takes
        // registers that a kernel with two sets of them, or a plain one, cannot spare.
        let is_large = kernel.block[0] * kernel.block[1] >= 8 * kernel.warp[0] * kernel.warp[1];
        let is_alone =
            self.style == Style::Persistent || (is_large && self.resident(kernel) == 1.0);
        let can_share = is_alone && !self.factors.promotes() && kernel.family != Family::CudaSimt;
        let stream_k = (can_share || self.caps.wgsl().is_some()).then(|| self.stream_k(kernel));
        slices.into_iter().map(SplitK::Parallel).chain(stream_k.flatten().map(|_| SplitK::Stream))
    }

    fn stream_k(&self, kernel: Kernel) -> Option<StreamK> {
        let extents = self.extents.map(|extent| extent as u32);
        self.has_stream_k.then(|| StreamK::of(kernel, extents, self.caps))?
    }

    /// How many lie along M or N. A lone block counts as one.
    pub fn clusters(&self, Kernel { block, cluster, .. }: Kernel, x: usize) -> f64 {
        (self.extents[1 + x] / f64::from(block[x] * cluster[x])).ceil().max(1.0)
    }

    pub fn blocks(&self, kernel @ Kernel { block, cluster, .. }: Kernel) -> f64 {
        let [mut down, across] = [0, 1].map(|x| self.clusters(kernel, x));
        if self.irregular.groups.is_some() {
            // On average, half of a group's last band is padding.
            let band = f64::from(block[0] * cluster[0]);
            down = ((self.extents[1] + (band - 1.0) / 2.0) / band).max(1.0);
        }
        let all = down * across;
        let own = if self.irregular.half.is_some() {
            all.min((all + down.max(across)) / 2.0)
        } else {
            all
        };
        self.extents[0] * own * f64::from(cluster[0] * cluster[1])
    }

    /// How many tiles a processor works on at once.
    fn resident(&self, kernel: Kernel) -> f64 {
        let ([m, n, k], [warp_m, warp_n, warp_k]) =
            (kernel.block.map(f64::from), kernel.warp.map(f64::from));
        let ([factor, sum, _], warps) = (self.bytes, m / warp_m * n / warp_n * k / warp_k);
        let by_registers = |each_warp: f64, warps: f64| 65536.0 / warps / each_warp;
        let count = match self.style {
            Style::Persistent => 2.0 / warps,
            Style::Streaming => by_registers(32.0 * (8.0 * m + 48.0), warps / 32.0),
            Style::Tiled => {
                let shared =
                    f64::from(kernel.stages) * (m + n) * (k * factor + 16.0) + 1536.0 * warps;
                by_registers(warp_m * warp_n * sum / 4.0 + 2560.0, warps)
                    .min(self.shared_bytes / shared)
            }
        };
        count.floor().clamp(1.0, 6.0)
    }

    pub fn time(&self, kernel: Kernel, split: SplitK) -> f64 {
        let ([_, m, n, k], [_, sum, result]) = (self.extents, self.bytes);
        let block_k = f64::from(kernel.block[2]);
        let steps = (k / block_k / f64::from(split.slices())).ceil().max(1.0);
        let slices = (k / block_k / steps).ceil().max(1.0);
        let is_crowded = kernel.family.recipe().is_crowded(kernel, self.factors);
        if is_crowded && self.finishing(slices).1 > 5.0 {
            return f64::INFINITY;
        }
        let stream_k = (split == SplitK::Stream).then(|| self.stream_k(kernel)).flatten();
        if let Some(rates) = &self.dense {
            return self.staging + rates.time(self, kernel, [steps, slices], stream_k.is_some());
        }
        let area = f64::from(kernel.block[0] * kernel.block[1]);
        let in_waves = |waves| ASTRAY * self.in_waves(kernel, steps, 1.0, waves);
        let rest = match stream_k {
            Some(StreamK::Shares(_)) => {
                in_waves(self.blocks(kernel) / self.processors) + area * sum * RELAY
            }
            Some(StreamK::Tail(tail)) => {
                let sums = f64::from(tail.blocks()) * area * sum;
                in_waves(tail.waves) + self.dispatch + self.moved(sums)
            }
            None => {
                let passes = if self.irregular.places_results() { 3.0 } else { 1.0 };
                let adding = passes * self.dispatch + self.moved(m * n * (slices * sum + result));
                let product = kernel.family.recipe().time(self, kernel, steps, slices);
                product + if slices > 1.0 { adding } else { 0.0 }
            }
        };
        self.staging + self.dispatch + rest
    }

    /// The bytes that a product in so many slices stores for each sum, and the instructions it takes.
    pub fn finishing(&self, slices: f64) -> (f64, f64) {
        if slices > 1.0 { (self.bytes[1], 8.0) } else { (self.bytes[2], self.epilogue) }
    }

    /// The rates that it goes by, to fit and to print.
    #[cfg(feature = "cli")]
    pub fn rates_mut(&mut self) -> &mut [f64] {
        match &mut self.dense {
            Some(dense) => bytemuck::cast_slice_mut(bytemuck::bytes_of_mut(dense)),
            None => bytemuck::cast_slice_mut(bytemuck::bytes_of_mut(&mut self.rates)),
        }
    }

    #[cfg(feature = "cli")]
    pub fn describe_rates(&self) -> String {
        self.dense.map_or_else(|| format!("{:.3?}", self.rates), |dense| format!("{dense:.3?}"))
    }

    /// The time that device memory takes for so many bytes of each matrix.
    pub fn moved(&self, bytes: f64) -> f64 {
        self.extents[0] * bytes / (MEMORY * self.processors)
    }

    /// The bytes in a line of B's tile.
    fn line(&self, kernel: Kernel) -> f64 {
        f64::from(kernel.block[if self.across[1] { 1 } else { 2 }]) * self.bytes[0]
    }

    /// How many of A's rows and B's columns loading a tile is worth, if so many are `inside` them.
    fn loaded(&self, kernel: Kernel, inside: [f64; 2]) -> [f64; 2] {
        let shortness = |line: f64| (128.0 / line).max(1.0);
        match self.style {
            Style::Tiled => inside,
            // Threads that stream short lines use only a part of each access.
            Style::Streaming => [inside[0], inside[1] * shortness(self.line(kernel)).sqrt()],
            Style::Persistent => {
                let [rows, columns] = [0, 1].map(|x| {
                    let shrinks = BoxShape::can_shrink(self.across[x], kernel.cluster[1 - x])
                        && (x == 1 || self.im2col.is_none());
                    let zeros = if shrinks { 0.0 } else { f64::from(kernel.block[x]) - inside[x] };
                    inside[x] + ZERO_FILL * zeros
                });
                // A box's lines are a power of two long, and a short one takes as long as any.
                let line = f64::from(1 << kernel.warp[1].trailing_zeros()) * self.bytes[0];
                [rows, columns * if self.across[1] { shortness(line) } else { 1.0 }]
            }
        }
    }

    /// The product of a kernel whose blocks have one tile at a time.
    pub fn in_blocks(&self, kernel: Kernel, steps: f64, slices: f64) -> f64 {
        self.in_waves(
            kernel,
            steps,
            slices,
            (self.blocks(kernel) * slices / self.processors).ceil(),
        )
    }

    /// The same, if the busiest processor has so many of them.
    fn in_waves(&self, kernel: Kernel, steps: f64, slices: f64, waves: f64) -> f64 {
        let ([_, m, n, k], [factor, ..], rates) = (self.extents, self.bytes, &self.rates);
        let ([block_m, block_n, block_k], [warp_m, warp_n, warp_k]) =
            (kernel.block.map(f64::from), kernel.warp.map(f64::from));
        let (stored, epilogue) = self.finishing(slices);
        let is_persistent = self.style == Style::Persistent;
        // A warp that folds stores one value and its index for each row.
        let folds = self.folds && is_persistent;
        let stored = if folds { 8.0 / warp_n } else { stored };
        let blocks = self.blocks(kernel) * slices;
        let resident = self.resident(kernel).min((blocks / self.processors).ceil());

        let (rows, columns) = (block_m.min(m), block_n.min(n));
        // TMA does not stop at the end of a group.
        let lines = if is_persistent { block_m.min(self.all_rows) } else { rows };
        let [a, b] = self.loaded(kernel, [lines, columns]).map(|lines| lines * block_k);
        let [a, b] = [a * factor, b * self.b_bytes];
        let mut pace = rates.slowness * (1.0 + rates.reuse / 2.0 * (1.0 / warp_m + 1.0 / warp_n));
        let mut latency = rates.latency;
        if self.style == Style::Streaming {
            // An element that is loaded by itself feeds four columns, or each of the rows.
            let [a, b] = self.in_runs.map(|whole| if whole { 0.0 } else { 4.0 });
            pace *= 1.0 + a / 4.0 + b / block_m;
            latency += if self.in_runs[0] { 0.0 } else { warp_m * warp_k * LONE_WAIT };
        }
        let ahead = f64::from(kernel.stages.max(2) - 1);
        let in_flight = match self.im2col {
            _ if is_persistent => ahead,
            // Only another block's multiplies hide the finding of pixels.
            Some(_) => resident,
            None => ahead * resident,
        };
        let multiplying = block_m * block_n * block_k / self.peak * pace;
        let decoding = block_n * block_k * self.decoding / 128.0;
        let is_piecemeal = self.im2col.is_some_and(|a| !a.has_vectors());
        let fetching = if is_piecemeal { block_m * block_k * LONE_LOAD / 128.0 } else { 0.0 };
        let gathers = is_persistent && self.gathers;
        let step = [
            if is_persistent && decoding > 0.0 {
                multiplying.max(DECODING_STEP[0] * self.b_bytes + DECODING_STEP[1] * decoding)
            } else {
                multiplying + decoding + fetching
            },
            if gathers { rows * block_k * factor / GATHERING } else { (a + b) / rates.loads },
            latency / in_flight,
        ];
        let main_loop = steps * (overlapped(step) + rates.step);
        // Processors that keep step all store at once, faster than the cache can pass it on.
        let is_full = blocks >= 0.9 * self.processors;
        let in_step = is_full && resident == 1.0;
        let stores = if in_step { rates.stores.min(2.0 * MEMORY) } else { rates.stores };
        let store = rates.tile + rows * columns * (stored / stores).max(epilogue / 128.0);
        let tile = if resident > 1.0 { overlapped([main_loop, store]) } else { main_loop + store };
        let bursts = is_full && is_persistent && slices == 1.0;
        let excess = if bursts { (rows * columns * stored - BURST_BYTES).max(0.0) } else { 0.0 };
        let merged = if folds { rows * block_n / warp_n } else { 0.0 };
        let exposed = excess / MEMORY + merged * FOLD_ROW;
        let own = (waves - 1.0) * tile + main_loop + store + waves * exposed;

        let [cluster_m, cluster_n] = kernel.cluster.map(f64::from);
        let cache =
            blocks * steps * (a / cluster_n + b / cluster_m) / (rates.cache * self.processors);
        let scatter = 1.0 + rates.scatter / self.line(kernel).max(64.0);
        // Windows overlap, and the cache has what they share.
        let of_a = self
            .im2col
            .map_or(m * k, |a| (m * k).min(a.table.layout.len() as f64 / self.extents[0]));
        let factors = (of_a * factor + n * k * self.b_bytes) * scatter;
        let memory = self.moved(factors + m * n * slices * stored);
        overlapped([own, cache, memory])
    }
}
