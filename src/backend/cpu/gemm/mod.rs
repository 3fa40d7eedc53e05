//! Products. A task works out one window's sums in its thread's cache, and finishes them from there.
//!
//! Each sum is added in an order that does not depend on the number of threads.

mod bytes;
mod floats;
mod im2col;
mod irregular;
mod quantized;
mod streaming;

use bytemuck::Pod;

use self::{
    im2col::Im2col,
    irregular::{Bands, Placing},
};
use super::{
    Cpu,
    epilogue::{Addends, Epilogue},
    matrix::{Lines, Matrix},
    memory::{Aligned, Locked, Scratch},
    simd::Simd,
    threads::Threads,
    tiling::Tiling,
    weights::Weights,
};
use crate::{
    base::{
        error::Result,
        numeric::ElementType::{F32, F64},
    },
    codegen::interface::{Role, Word},
    ops::gemm::{FEW_CPU_ROWS, Multiply},
};

/// The rows of a task's sums are padded to a multiple of this many columns.
pub(super) const COLUMN_UNIT: usize = 64;
/// The most rows and columns of a task whose factors are packed.
const LARGEST: [usize; 2] = [512, 128];
/// Such tasks shrink until there are this many, or they are this small.
const ENOUGH_TASKS: usize = 16;
const SMALLEST: [usize; 2] = [64, 64];
/// The most sums of a task that streams B: they stay in the first-level cache.
const STREAMED_SUMS: usize = 8192;
/// Below this many multiply-adds, waking threads costs more than it saves. Loading an element of a
/// factor counts as `LOAD` of them.
const PARALLEL: usize = 1 << 21;
const LOAD: usize = 16;

/// One window of a product, over one slice of K.
struct Task<'a, T> {
    /// M × K and N × K.
    a: Matrix<'a>,
    b: Matrix<'a>,
    /// Whether the whole of B has plain lines along K. Asking the window would let the tiling change
    /// a sum's order.
    along_k: bool,
    /// Whether B is streamed, and not packed. The same goes for that.
    is_thin: bool,
    /// What the product is added to.
    sums: &'a mut [T],
    /// The sums from one row to the next: a multiple of [`COLUMN_UNIT`].
    pitch: usize,
    panels: &'a mut [Aligned; 3],
}

impl Cpu {
    pub(super) fn multiply(&self, spec: &Multiply, locked: &Locked) -> Result<()> {
        let (b, simd) = (locked.matrix(Role::B), self.simd);
        let dense = |task: Task<f32>| multiply_floats(simd, task);
        if let Some(encoding) = spec.factors.weights {
            let all = Weights::new(encoding, b, &locked.dispatch.params.words);
            return self.tasks(spec, locked, |task, origin| {
                let own = all.window(origin, task.b.extents()[0]);
                quantized::multiply(simd, task, own, dense)
            });
        }
        match spec.factors.accumulator() {
            F32 => self.tasks(spec, locked, |task, _| dense(task)),
            F64 => self.tasks(spec, locked, |task, _| floats::multiply::<f64>(simd, task)),
            _ => self.tasks(spec, locked, |task, _| bytes::multiply(simd, task)),
        }
    }

    /// `multiply` is also told where its window of B starts.
    fn tasks<T: Pod>(
        &self,
        spec @ Multiply { factors, interface, .. }: &Multiply,
        locked: &Locked,
        multiply: impl Fn(Task<T>, [usize; 3]) -> Result<()> + Sync,
    ) -> Result<()> {
        use Word::*;
        let words = &locked.dispatch.params.words;
        let [m, n, k, depth] = words.get([M, N, K, SliceDepth]);
        let [_, batch, slices] = locked.dispatch.grid.map(|extent| extent as usize);
        let [a, b] = [Role::A, Role::B].map(|role| locked.matrix(role));
        let (epilogue, parts) =
            (Epilogue::new(self.simd, interface, locked), interface.sum.parts());
        let (bands, placing) =
            (Bands::new(self.simd, spec, locked), Placing::new(self.simd, spec, locked));
        let im2col = spec.dimensions.map(|dimensions| Im2col::new(a, words, dimensions));

        // Each band of a group is a matrix of its own.
        let [batch, height] = bands.as_ref().map_or([batch, m], Bands::extents);
        let streams = |rows| factors.accumulator() != F64 && is_thin(rows, b);
        let (whole, along_k) = ([batch * slices, height, n], b.has_plain_rows());
        // To keep one order, rows go by the few as a thin product's do, or else one by one.
        let keeps_order = spec.keeps_order && factors.accumulator().is_float();
        let few = if streams(FEW_CPU_ROWS) && factors.weights.is_none() { FEW_CPU_ROWS } else { 1 };
        let tile = match (streams(height), &bands) {
            (_, Some(_)) if keeps_order => [height, COLUMN_UNIT],
            (_, None) if keeps_order => [height.min(LARGEST[0]), COLUMN_UNIT],
            (true, _) => streamed_tile(whole, along_k, self.threads.count),
            (false, Some(_)) => [height, LARGEST[1]],
            (false, None) => tile(whole),
        };
        let tiling = Tiling::new(whole, tile);
        let work =
            [batch, height + LOAD, n + LOAD, k + LOAD].into_iter().fold(1, usize::saturating_mul);
        let threads = if work < PARALLEL { 1 } else { self.threads.count };
        let threads =
            if streams(height) { threads } else { Threads::with_room(threads.min(tiling.len())) };

        self.threads.run(tiling.len(), threads, |task, Scratch { sums, panels, registers }| {
            let ([matrix, row, column], [rows, columns]) = tiling.nth(task);
            let (batch, slice) = (matrix / slices, matrix % slices);
            let [batch, row, rows] = bands.as_ref().map_or([batch, row, rows], |x| x.nth(batch));
            let is_thin = streams(if keeps_order {
                few
            } else if bands.is_some() {
                rows
            } else {
                m
            });
            let corner = [batch, row, column / parts];
            if placing.as_ref().is_some_and(|x| !x.touches(corner, [rows, columns / parts])) {
                return Ok(());
            }
            let (first, pitch) = (slice * depth, columns.next_multiple_of(COLUMN_UNIT));
            let depth = depth.min(k.saturating_sub(first));
            let sums = sums.room(rows * pitch)?;
            sums.fill(T::zeroed());
            let [most_rows, most] = match im2col {
                Some(_) => [rows.max(1), im2col::DEPTH],
                None if keeps_order => [few, streaming::LEAST_DEPTH],
                None => [rows.max(1), depth.max(1)],
            };
            let (end, tops) = (first + depth, (0..rows).step_by(most_rows));
            let firsts = (first..end).step_by(most);
            for (first, top) in firsts.flat_map(|first| tops.clone().map(move |top| (first, top))) {
                let (row, rows, depth) =
                    (row + top, most_rows.min(rows - top), most.min(end - first));
                let a = match im2col {
                    Some(a) => a.unfold(batch, row..row + rows, first..first + depth, registers)?,
                    None => a.window([batch, row, first], [rows, depth]),
                };
                let b = b.window([batch, column, first], [columns, depth]);
                let sums = &mut sums[top * pitch..][..rows * pitch];
                multiply(
                    Task { a, b, along_k, is_thin, sums, pitch, panels },
                    [batch, column, first],
                )?;
            }
            let sums = Matrix::of(sums, factors.accumulator(), [rows, columns], pitch);
            let matrix = if parts == 2 { sums.alternate_columns() } else { sums };
            let addends = Addends { matrix, origin: [0; 3], count: 1, below: 0 };
            // The slices' sums lie below one another.
            let origin = [batch, slice * m + row, column / parts];
            // SAFETY: the tiling's windows do not overlap, nor do bands, and each is one task's.
            unsafe {
                match placing.as_ref().filter(|_| slices == 1) {
                    Some(placing) => placing.finish(&epilogue, addends, origin, panels, registers),
                    None => epilogue.finish(addends, origin, matrix.extents(), registers),
                }
            }
        })
    }
}

fn is_thin(m: usize, b: Matrix) -> bool {
    m <= FEW_CPU_ROWS && (b.has_plain_rows() || b.t().has_plain_rows())
}

fn multiply_floats(simd: Simd, task: Task<f32>) -> Result<()> {
    if task.is_thin { streaming::multiply(simd, task) } else { floats::multiply(simd, task) }
}

/// Adds A·Bᵀ to `sums`, whose `pitch` is a multiple of [`COLUMN_UNIT`]. It uses the first two panels.
pub(super) fn add_product(
    simd: Simd,
    [a, b]: [Matrix; 2],
    sums: &mut [f32],
    pitch: usize,
    panels: &mut [Aligned; 3],
) -> Result<()> {
    let (along_k, is_thin) = (b.has_plain_rows(), is_thin(a.extents()[0], b));
    multiply_floats(simd, Task { a, b, along_k, is_thin, sums, pitch, panels })
}

/// The library's order of summation follows the shape that it is given, so threads have no say here.
fn tile(whole @ [_, m, n]: [usize; 3]) -> [usize; 2] {
    let mut most = LARGEST;
    loop {
        // Equal parts, so that no thread is left with a sliver.
        let even =
            |extent: usize, most: usize| extent.div_ceil(extent.div_ceil(most).max(1)).max(1);
        let tile = [even(m, most[0]), even(n, most[1]).next_multiple_of(COLUMN_UNIT)];
        if Tiling::new(whole, tile).len() >= ENOUGH_TASKS || most == SMALLEST {
            return tile;
        }
        // Each row of tasks packs B again, which costs more than reading A again.
        most[usize::from(most[1] > SMALLEST[1])] /= 2;
    }
}

/// Here a sum's order is the same in any tile. If B lies along N, wide ones keep its lines long.
fn streamed_tile([batch, m, n]: [usize; 3], along_k: bool, threads: usize) -> [usize; 2] {
    let tasks = (threads * if along_k { 8 } else { 1 }).div_ceil(batch.max(1));
    let tasks = tasks.max((m * n).div_ceil(STREAMED_SUMS));
    [m.max(1), n.div_ceil(tasks).max(1).next_multiple_of(COLUMN_UNIT)]
}

impl<'a, T> Task<'a, T> {
    /// A and B, cut along K into pieces of at most this depth.
    fn pieces(&self, depth: usize) -> impl Iterator<Item = [Matrix<'a>; 2]> + use<'a, T> {
        let factors = [self.a, self.b];
        let piece = move |k| factors.map(|x| x.window([0, 0, k], [usize::MAX, depth]));
        (0..self.a.extents()[1]).step_by(depth).map(piece)
    }
}

/// Those of a factor that is streamed.
fn lines<S: Pod>(factor: Matrix) -> Lines<S> {
    factor.lines().expect("only plain lines are streamed")
}
