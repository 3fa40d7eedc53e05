//! Integers, by dot products of four bytes. Those of less than a byte are spread to one first.
//!
//! An instruction takes fixed signs. Flipping a byte's top bit gives it the other sign and moves it
//! by 128, which sums of rows put right: Σ(a + p)(b + q) = Σab + q·Σa + p·Σb + K·p·q.

mod packed;
mod streamed;

use bytemuck::cast_slice_mut;

use super::Task;
use crate::{
    backend::cpu::{
        matrix::Matrix,
        simd::{Isa, LANES, Simd, Vector, map, vectorized},
    },
    base::{
        error::Result,
        numeric::ElementType::{self, B1},
    },
    ops::gemm::FEW_CPU_ROWS,
};

/// How much of K is taken at once, so that B's packed columns stay in the first-level cache.
const DEPTH: usize = 512;
/// The same for a few rows. If B lies along K its lines are long, and if along N they are few enough
/// for the processor to fetch each ahead.
const DEPTH_ALONG_K: usize = 16384;
const DEPTH_ALONG_N: usize = 16;
/// The bytes of a vector.
const BYTES: usize = 4 * LANES;
const ONES: Vector<u32> = [0x0101_0101; LANES];

/// How a factor's bytes are given to the instruction.
#[derive(Clone, Copy)]
struct Sign {
    /// The bits to flip in each word.
    flip: u32,
    /// What must then be added to each byte to give its value.
    offset: i32,
}

impl Sign {
    fn new(ty: ElementType, as_signed: bool) -> Self {
        match (ty.is_signed(), as_signed) {
            (true, false) => Self { flip: 0x8080_8080, offset: -128 },
            (false, true) => Self { flip: 0x8080_8080, offset: 128 },
            _ => Self { flip: 0, offset: 0 },
        }
    }

    #[inline(always)]
    fn apply(self, words: Vector<u32>) -> Vector<u32> {
        map(words, |word| word ^ self.flip)
    }
}

/// What one piece of K adds to a sum: `dot·Σab + of_a·Σa + of_b·Σb + each·K`, wrapping.
#[derive(Clone, Copy)]
struct Weights {
    dot: i32,
    of_a: i32,
    of_b: i32,
    each: i32,
}

impl Weights {
    fn new(ty: ElementType, [Sign { offset: p, .. }, Sign { offset: q, .. }]: [Sign; 2]) -> Self {
        match ty {
            // Two bits differ by a + b − 2ab.
            B1 => Self { dot: -2, of_a: 1 - 2 * q, of_b: 1 - 2 * p, each: p + q - 2 * p * q },
            _ => Self { dot: 1, of_a: q, of_b: p, each: p * q },
        }
    }
}

/// A task's factors over a piece of K.
struct Piece<'a> {
    a: Rows<'a>,
    b: Matrix<'a>,
    b_sign: Sign,
    weights: Weights,
}

pub(super) fn multiply(simd: Simd, task: Task<i32>) -> Result<()> {
    vectorized!(simd, |isa| multiply_in(isa, task))
}

#[inline(always)]
fn multiply_in<I: Isa>(isa: I, task: Task<i32>) -> Result<()> {
    let signs @ [a_sign, b_sign] =
        [Sign::new(task.a.ty(), true), Sign::new(task.b.ty(), !I::UNSIGNED_DOT)];
    let (weights, [m, _]) = (Weights::new(task.a.ty(), signs), task.a.extents());
    let streams = m <= FEW_CPU_ROWS && task.along_k;
    let pieces = task.pieces(match m <= FEW_CPU_ROWS {
        true if streams => DEPTH_ALONG_K,
        true if task.b.lies_across() => DEPTH_ALONG_N,
        _ => DEPTH,
    });
    let Task { sums, pitch, panels: [a_panel, spare @ ..], .. } = task;
    for [a, b] in pieces {
        let values = a_panel.room(m * (a.extents()[1].div_ceil(BYTES) + 1))?;
        let piece = Piece { a: Rows::pack(isa, a, a_sign, weights, values), b, b_sign, weights };
        if streams {
            piece.stream(isa, sums, pitch);
        } else {
            piece.pack_and_multiply(isa, sums, pitch, spare)?;
        }
    }
    Ok(())
}

#[inline(always)]
fn total(x: Vector<i32>) -> i32 {
    x.into_iter().fold(0, i32::wrapping_add)
}

/// A's rows, padded with zeros to whole vectors. One more follows each, which starts with what its
/// sums get whatever the column.
struct Rows<'a> {
    values: &'a [Vector<u32>],
    count: usize,
    vectors: usize,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    fn pack(
        isa: impl Isa,
        a: Matrix,
        sign: Sign,
        weights: Weights,
        values: &'a mut [Vector<u32>],
    ) -> Self {
        let [count, k] = a.extents();
        let vectors = k.div_ceil(BYTES);
        for (index, row) in values.chunks_mut(vectors + 1).enumerate() {
            let bytes: &mut [u8] = cast_slice_mut(row);
            a.gather(index, 0, &mut bytes[..k]);
            bytes[k..].fill(sign.flip as u8);
            let mut sum = [0; LANES];
            for vector in &mut row[..vectors] {
                *vector = sign.apply(*vector);
                sum = isa.dot(ONES, *vector, sum);
            }
            row[vectors][0] = (weights.of_a * total(sum) + weights.each * k as i32) as u32;
        }
        Self { values, count, vectors }
    }

    /// Past the edge the last repeats.
    #[inline(always)]
    fn get(&self, row: usize) -> (&'a [Vector<u32>], i32) {
        let row = &self.values[row.min(self.count - 1) * (self.vectors + 1)..];
        (&row[..self.vectors], row[self.vectors][0] as i32)
    }
}
