//! A few rows of floats by a matrix, which is read once and widened in registers.

use std::array;

use half::{bf16, f16};

use super::{Task, lines};
use crate::{
    backend::cpu::{
        matrix::Lines,
        simd::{Isa, LANES, Simd, Vector, convert::Stored, map, padded, total, vectorized},
    },
    base::{
        error::Result,
        numeric::{E4M3, E5M2, ElementType},
    },
    ops::gemm::FEW_CPU_ROWS,
};

/// How many of A's values are taken at once: they stay in the first-level cache.
const HELD: usize = 8192;
/// So much of K is taken at once, however many the rows.
pub(super) const LEAST_DEPTH: usize = HELD / FEW_CPU_ROWS;
/// How many of B's lines are read side by side.
const LINES: usize = 4;
/// How many bytes ahead in them it asks for. The processor's own guesses stop at each page.
const AHEAD: usize = 512;

trait Float: Stored<Wide = f32> {}
impl<S: Stored<Wide = f32>> Float for S {}

/// B must have plain rows or columns.
pub(super) fn multiply(simd: Simd, task: Task<f32>) -> Result<()> {
    match task.b.ty() {
        ElementType::F16 => stream::<f16>(simd, task),
        ElementType::BF16 => stream::<bf16>(simd, task),
        ElementType::E4M3 => stream::<E4M3>(simd, task),
        ElementType::E5M2 => stream::<E5M2>(simd, task),
        _ => stream::<f32>(simd, task),
    }
}

fn stream<S: Float>(simd: Simd, task: Task<f32>) -> Result<()> {
    let depth = (HELD / task.a.extents()[0]).next_multiple_of(LANES);
    let (pieces, Task { sums, pitch, panels, along_k: is_along_k, .. }) =
        (task.pieces(depth), task);
    for [a, b] in pieces {
        let [m, k] = a.extents();
        let depth = k.next_multiple_of(LANES);
        let rows = panels[0].room(m * depth)?;
        rows.chunks_mut(depth).for_each(|row| row[k..].fill(0.0));
        a.load(simd, rows, depth);
        let rows = Rows { values: rows, pitch: depth };
        if is_along_k {
            vectorized!(simd, |isa| along_k::<_, S>(isa, rows, lines(b), sums, pitch));
        } else {
            vectorized!(simd, |isa| along_n::<S>(isa, rows, lines(b.t()), sums, pitch));
        }
    }
    Ok(())
}

/// A's rows, padded with zeros to whole vectors.
#[derive(Clone, Copy)]
struct Rows<'a> {
    values: &'a [f32],
    pitch: usize,
}

/// Each sum is a dot product of a row and a line of B.
#[inline(always)]
fn along_k<I: Isa, S: Float>(isa: I, a: Rows, b: Lines<S>, sums: &mut [f32], pitch: usize) {
    let (n, m) = (b.count, a.values.len() / a.pitch);
    let row = |row: usize| a.values[row * a.pitch..][..a.pitch].as_chunks().0;
    for column in (0..n).step_by(LINES) {
        // Past the edge the last line repeats, into the padding of the sums.
        let lines = array::from_fn(|line| b.get(column + line));
        let mut add = |row: usize, dots: [f32; LINES]| {
            sums[row * pitch + column..].iter_mut().zip(dots).for_each(|(sum, dot)| *sum += dot);
        };
        let in_fours = if I::REGISTERS >= 32 { m / 4 * 4 } else { 0 };
        for first in (0..in_fours).step_by(4) {
            let dots = dots::<S, 4>(isa, array::from_fn(|i| row(first + i)), lines);
            (first..).zip(dots).for_each(|(row, dots)| add(row, dots));
        }
        for last in in_fours..m {
            add(last, dots(isa, [row(last)], lines)[0]);
        }
    }
}

#[inline(always)]
fn dots<S: Float, const ROWS: usize>(
    isa: impl Isa,
    rows: [&[Vector<f32>]; ROWS],
    lines: [&[S]; LINES],
) -> [[f32; LINES]; ROWS] {
    let whole = lines[0].len() / LANES;
    let mut sums = [[[0.0; LANES]; LINES]; ROWS];
    if whole * LANES < lines[0].len() {
        add_products(
            isa,
            &mut sums,
            map(rows, |row| row[whole]),
            map(lines, |line| padded(&line[whole * LANES..])),
        );
    }
    let rows = map(rows, |row| &row[..whole]);
    let lines = map(lines, |line| &line.as_chunks().0[..whole]);
    for at in 0..whole {
        for line in lines {
            isa.prefetch(line.as_ptr().wrapping_add(at).wrapping_byte_add(AHEAD));
        }
        add_products(isa, &mut sums, map(rows, |row| row[at]), map(lines, |line| line[at]));
    }
    map(sums, |row| map(row, total))
}

#[inline(always)]
fn add_products<S: Float, const ROWS: usize>(
    isa: impl Isa,
    sums: &mut [[Vector<f32>; LINES]; ROWS],
    a: [Vector<f32>; ROWS],
    b: [Vector<S>; LINES],
) {
    for line in 0..LINES {
        let b = S::widen(isa, b[line]);
        for row in 0..ROWS {
            sums[row][line] = isa.mul_add(a[row], b, sums[row][line]);
        }
    }
}

/// Each line of `b`, which is K × N, is scaled and added to each row of sums.
#[inline(always)]
fn along_n<S: Float>(isa: impl Isa, a: Rows, b: Lines<S>, sums: &mut [f32], pitch: usize) {
    const GROUP: usize = 2 * LINES;
    let in_groups = b.count / GROUP * GROUP;
    for k in (0..in_groups).step_by(GROUP) {
        add_lines::<S, GROUP>(isa, a, k, array::from_fn(|line| b.get(k + line)), sums, pitch);
    }
    for k in in_groups..b.count {
        add_lines::<S, 1>(isa, a, k, [b.get(k)], sums, pitch);
    }
}

#[inline(always)]
fn add_lines<S: Float, const COUNT: usize>(
    isa: impl Isa,
    a: Rows,
    k: usize,
    lines: [&[S]; COUNT],
    sums: &mut [f32],
    pitch: usize,
) {
    let (whole, rows) = (lines[0].len() / LANES, a.values.len() / a.pitch);
    let mut scales = [[0.0; COUNT]; FEW_CPU_ROWS];
    for row in 0..rows {
        scales[row].copy_from_slice(&a.values[row * a.pitch + k..][..COUNT]);
    }
    let (scales, sums, pitch) = (&scales[..rows], sums.as_chunks_mut().0, pitch / LANES);
    let vectors = map(lines, |line| &line.as_chunks().0[..whole]);
    for at in 0..whole {
        add_scaled(isa, scales, map(vectors, |line| line[at]), &mut sums[at..], pitch);
    }
    if whole * LANES < lines[0].len() {
        let last = map(lines, |line| padded(&line[whole * LANES..]));
        add_scaled(isa, scales, last, &mut sums[whole..], pitch);
    }
}

#[inline(always)]
fn add_scaled<S: Float, const COUNT: usize>(
    isa: impl Isa,
    scales: &[[f32; COUNT]],
    b: [Vector<S>; COUNT],
    sums: &mut [Vector<f32>],
    pitch: usize,
) {
    let mut wide = [[0.0; LANES]; COUNT];
    for line in 0..COUNT {
        wide[line] = S::widen(isa, b[line]);
    }
    for (row, scales) in scales.iter().enumerate() {
        let mut sum = sums[row * pitch];
        for line in 0..COUNT {
            sum = isa.mul_add([scales[line]; LANES], wide[line], sum);
        }
        sums[row * pitch] = sum;
    }
}
