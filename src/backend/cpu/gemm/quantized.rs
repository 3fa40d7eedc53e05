//! Floats by quantised weights. One row meets the weights in registers. For more, a panel of weights
//! is decoded in the cache, and multiplied as any other floats are.

use std::mem;

use super::Task;
use crate::{
    backend::cpu::{
        matrix::Matrix,
        simd::{LANES, Simd},
        weights::{RUN, Weights},
    },
    base::{error::Result, numeric::ElementType::F32},
};

/// How much of one row is held at once, and the most rows and columns of a panel.
const HELD: usize = 8192;
const PANEL: [usize; 2] = [128, 512];

/// The task's own B is ignored. `dense` multiplies by a panel.
pub(super) fn multiply(
    simd: Simd,
    Task { a, is_thin, sums, pitch, panels, .. }: Task<f32>,
    weights: Weights,
    dense: impl Fn(Task<f32>) -> Result<()>,
) -> Result<()> {
    let ([m, k], n) = (a.extents(), weights.rows());
    let mut room = mem::take(&mut panels[2]);
    let depth = if m == 1 { HELD } else { PANEL[1] };
    for first in (0..k).step_by(depth) {
        let a = a.window([0, 0, first], [m, depth]);
        let (depth, padded) = (a.extents()[1], a.extents()[1].next_multiple_of(RUN));
        if m == 1 {
            let row = room.room::<f32>(padded)?;
            row[depth..].fill(0.0);
            a.load(simd, row, 0);
            weights.window([0, 0, first], n).add_dots(simd, row, depth, sums);
            continue;
        }
        for column in (0..n).step_by(PANEL[0]) {
            // Its lines are padded, so as not to share sets of the cache.
            let (own, line) = (weights.window([0, column, first], PANEL[0]), padded + LANES);
            let panel = room.room(own.rows() * line)?;
            own.decode(simd, depth, panel, line);
            let b = Matrix::of::<f32>(panel, F32, [own.rows(), depth], line);
            dense(Task { a, b, along_k: true, is_thin, sums: &mut sums[column..], pitch, panels })?;
        }
    }
    panels[2] = room;
    Ok(())
}
