//! Floats by quantised weights. One row meets each chunk in registers. For more, a panel of weights
//! is decoded in the cache, and multiplied as any other floats are.

use std::mem;

use super::Task;
use crate::{
    backend::cpu::{
        matrix::Matrix,
        simd::{LANES, Simd},
        weights::{Weights, dealt},
    },
    base::{error::Result, numeric::ElementType::F32, quantized::CHUNK},
};

/// How much of one row is held at once, and the most rows and columns of a panel.
const HELD: usize = 8192;
const PANEL: [usize; 2] = [128, 512];

/// The task's own B is ignored. `dense` multiplies by a panel.
pub(super) fn multiply(
    simd: Simd,
    Task { a, sums, pitch, panels, .. }: Task<f32>,
    weights: Weights,
    dense: impl Fn(Task<f32>) -> Result<()>,
) -> Result<()> {
    let ([m, k], n) = (a.extents(), weights.rows());
    let mut room = mem::take(&mut panels[2]);
    let depth = if m == 1 { HELD } else { PANEL[1] };
    for first in (0..k).step_by(depth) {
        let a = a.window([0, 0, first], [m, depth]);
        let (depth, chunks) = (a.extents()[1], a.extents()[1].div_ceil(CHUNK));
        if m == 1 {
            let row = room.room::<f32>(chunks * CHUNK)?;
            row[depth..].fill(0.0);
            a.load(simd, row, 0);
            for chunk in row.as_chunks_mut().0 {
                *chunk = bytemuck::cast(dealt(*chunk));
            }
            weights.window([0, 0, first], n).add_dots(simd, bytemuck::cast_slice(row), sums);
            continue;
        }
        for column in (0..n).step_by(PANEL[0]) {
            // Its lines are padded, so as not to share sets of the cache.
            let (own, line) =
                (weights.window([0, column, first], PANEL[0]), chunks * CHUNK + LANES);
            let panel = room.room(own.rows() * line)?;
            own.decode(simd, chunks, panel, line);
            let b = Matrix::of::<f32>(panel, F32, [own.rows(), depth], line);
            dense(Task { a, b, along_k: true, sums: &mut sums[column..], pitch, panels })?;
        }
    }
    panels[2] = room;
    Ok(())
}
