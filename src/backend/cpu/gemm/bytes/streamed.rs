//! A few rows by a B that lies along K: each of its lines is read once, where it is.

use std::array;

use bytemuck::cast;

use super::{BYTES, ONES, Piece, Sign, total};
use crate::backend::cpu::{
    gemm::lines,
    simd::{Isa, LANES, Vector},
};

impl Piece<'_> {
    #[inline(always)]
    pub fn stream(&self, isa: impl Isa, sums: &mut [i32], pitch: usize) {
        let (a, b, sign, weights) = (&self.a, lines(self.b), self.b_sign, self.weights);
        for column in (0..b.count).step_by(4) {
            let lines = array::from_fn(|line| b.get(column + line));
            let of_b = if weights.of_b == 0 { [0; 4] } else { dots(isa, |_| ONES, lines, sign) };
            for index in 0..a.count {
                let (row, own) = a.get(index);
                let sums = sums[index * pitch + column..].iter_mut();
                for ((sum, dot), of_b) in sums.zip(dots(isa, |at| row[at], lines, sign)).zip(of_b) {
                    *sum = sum.wrapping_add(weights.dot * dot + own + weights.of_b * of_b);
                }
            }
        }
    }
}

/// Those of a row, which is given a vector at a time, with each line.
#[inline(always)]
fn dots(
    isa: impl Isa,
    row: impl Fn(usize) -> Vector<u32>,
    lines: [&[u8]; 4],
    sign: Sign,
) -> [i32; 4] {
    let (whole, mut sums) = (lines[0].len() / BYTES, [[0; LANES]; 4]);
    let vectors = lines.map(|line| &line.as_chunks::<BYTES>().0[..whole]);
    for at in 0..whole {
        for line in 0..4 {
            sums[line] = isa.dot(sign.apply(cast(vectors[line][at])), row(at), sums[line]);
        }
    }
    let mut dots = [0; 4];
    for line in 0..4 {
        let (rest, mut last) = (&lines[line][whole * BYTES..], [sign.flip as u8; BYTES]);
        if !rest.is_empty() {
            last[..rest.len()].copy_from_slice(rest);
            sums[line] = isa.dot(sign.apply(cast(last)), row(whole), sums[line]);
        }
        dots[line] = total(sums[line]);
    }
    dots
}
