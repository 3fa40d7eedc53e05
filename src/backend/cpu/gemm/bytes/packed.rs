//! Many rows by B, which is packed so that each lane has a column of its own.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{ONES, Piece, Sign};
use crate::{
    backend::cpu::{
        gemm::COLUMN_UNIT,
        matrix::Matrix,
        memory::Aligned,
        simd::{Isa, LANES, Vector, spread, transpose},
    },
    base::error::Result,
};

/// The vectors across the columns that are packed at once.
const STRIPS: usize = COLUMN_UNIT / LANES;

/// The sums of some columns, and what each of those gets whatever the row.
struct Sums<'a> {
    values: &'a mut [i32],
    pitch: usize,
    of_b: &'a [i32],
}

impl Piece<'_> {
    #[inline(always)]
    pub fn pack_and_multiply<I: Isa>(
        &self,
        isa: I,
        sums: &mut [i32],
        pitch: usize,
        [b_panel, wide_panel]: &mut [Aligned; 2],
    ) -> Result<()> {
        let ([n, k], m, words) = (self.b.extents(), self.a.count, LANES * self.a.vectors);
        let (packed, spare) = b_panel.room::<Columns>(2 * words)?.split_at_mut(words);
        let (packed, spare) = (&mut packed[..k.div_ceil(4)], spare.as_flattened_mut());
        let is_few = m < 4;
        let wide_a = wide_panel.room(if I::SPREADS_BYTES && !is_few { m * words } else { 0 })?;
        self.spread_rows(wide_a);
        let row = |row| cast_slice(self.a.get(row).0);
        let wide_row = |row: usize| wide_a[row.min(m - 1) * words..].as_flattened();
        let (dot, dot_pairs) = (|b, a, x| isa.dot(b, a, x), |b, a, x| isa.dot_pairs(b, a, x));

        for first in (0..n).step_by(COLUMN_UNIT) {
            pack_columns(isa, self.b, first, self.b_sign, spare, packed);
            let b: &[[Vector<u32>; STRIPS]] = cast_slice(packed);
            let of_b = self.sums_of(isa, b);
            if is_few || I::REGISTERS >= 32 {
                let sums = Sums { values: &mut sums[first..], pitch, of_b: of_b.as_flattened() };
                match is_few {
                    true => self.multiply::<1, STRIPS>(row, b, sums, dot),
                    false => self.multiply::<6, STRIPS>(row, b, sums, dot),
                }
                continue;
            }
            // With few registers, a strip at a time. It is copied so as to fit the first-level cache.
            for (strip, of_b) in of_b.iter().enumerate() {
                let sums = Sums { values: &mut sums[first + strip * LANES..], pitch, of_b };
                if I::SPREADS_BYTES {
                    let wide = &mut cast_slice_mut(spare)[..b.len()];
                    for (wide, b) in wide.iter_mut().zip(b) {
                        *wide = spread(b[strip]);
                    }
                    match I::REGISTERS {
                        8.. => self.multiply::<6, 1>(wide_row, cast_slice(wide), sums, dot_pairs),
                        _ => self.multiply::<2, 1>(wide_row, cast_slice(wide), sums, dot_pairs),
                    }
                } else {
                    let copy = &mut cast_slice_mut(spare)[..b.len()];
                    copy.iter_mut().zip(b).for_each(|(copy, b)| *copy = [b[strip]]);
                    self.multiply::<6, 1>(row, copy, sums, dot);
                }
            }
        }
        Ok(())
    }

    /// Makes a pair of words of each of A's, as far as there is room.
    #[inline(always)]
    fn spread_rows(&self, wide: &mut [[u32; 2]]) {
        for (row, wide) in wide.chunks_mut(LANES * self.a.vectors).enumerate() {
            for (&bytes, wide) in self.a.get(row).0.iter().zip(wide.chunks_exact_mut(LANES)) {
                let [even, odd] = spread(bytes);
                (0..LANES).for_each(|lane| wide[lane] = [even[lane], odd[lane]]);
            }
        }
    }

    /// What each column's sums get whatever the row.
    #[inline(always)]
    fn sums_of(&self, isa: impl Isa, b: &[[Vector<u32>; STRIPS]]) -> [Vector<i32>; STRIPS] {
        let mut sums = [[0; LANES]; STRIPS];
        if self.weights.of_b != 0 {
            for b in b {
                for strip in 0..STRIPS {
                    sums[strip] = isa.dot(b[strip], ONES, sums[strip]);
                }
            }
            sums.as_flattened_mut().iter_mut().for_each(|sum| *sum *= self.weights.of_b);
        }
        sums
    }

    /// Takes `ROWS` by `VECTORS` of the sums at a time, in registers.
    #[inline(always)]
    fn multiply<'a, const ROWS: usize, const VECTORS: usize>(
        &self,
        row_of_a: impl Fn(usize) -> &'a [u32],
        b: &[[Vector<u32>; VECTORS]],
        Sums { values, pitch, of_b }: Sums,
        dot: impl Fn(Vector<u32>, Vector<u32>, Vector<i32>) -> Vector<i32>,
    ) {
        for top in (0..self.a.count).step_by(ROWS) {
            let mut rows: [&[u32]; ROWS] = [&[]; ROWS];
            for row in 0..ROWS {
                rows[row] = &row_of_a(top + row)[..b.len()];
            }
            let mut dots = [[[0; LANES]; VECTORS]; ROWS];
            for at in 0..b.len() {
                for row in 0..ROWS {
                    let a = [rows[row][at]; LANES];
                    for vector in 0..VECTORS {
                        dots[row][vector] = dot(b[at][vector], a, dots[row][vector]);
                    }
                }
            }
            for (row, dots) in (top..self.a.count).zip(&dots) {
                let sums = &mut values[row * pitch..][..VECTORS * LANES];
                let (dots, own) = (dots.as_flattened(), self.a.get(row).1);
                for (column, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.wrapping_add(self.weights.dot * dots[column] + own + of_b[column]);
                }
            }
        }
    }
}

/// For each four steps of K, a word of each column.
type Columns = [u32; COLUMN_UNIT];

/// Packs B's columns from `first` on. Those past the edge may hold anything.
#[inline(always)]
fn pack_columns(
    isa: impl Isa,
    b: Matrix,
    first: usize,
    sign: Sign,
    spare: &mut [u32],
    packed: &mut [Columns],
) {
    let ([n, k], zero) = (b.extents(), sign.flip as u8);
    let width = COLUMN_UNIT.min(n - first);
    if b.lies_across() {
        let whole = b.t().lines::<u8>().filter(|_| width == COLUMN_UNIT);
        for (top, words) in (0..).step_by(4).zip(packed) {
            let mut lines = [[zero; COLUMN_UNIT]; 4];
            for (k, line) in (top..k).zip(&mut lines) {
                match whole {
                    Some(whole) => line.copy_from_slice(&whole.get(k)[first..][..COLUMN_UNIT]),
                    None => b.t().gather(k, first, &mut line[..width]),
                }
            }
            for column in 0..COLUMN_UNIT {
                let byte = |line: usize| u32::from(lines[line][column]) << (8 * line);
                words[column] = (byte(0) | byte(1) | byte(2) | byte(3)) ^ sign.flip;
            }
        }
        return;
    }
    let pitch = spare.len() / COLUMN_UNIT;
    for (column, line) in (first..n).zip(spare.chunks_mut(pitch)) {
        let bytes: &mut [u8] = cast_slice_mut(line);
        b.gather(column, 0, &mut bytes[..k]);
        bytes[k..].fill(zero);
        line.iter_mut().for_each(|word| *word ^= sign.flip);
    }
    let extents = [COLUMN_UNIT, packed.len()];
    transpose(isa, (spare, pitch), (packed.as_flattened_mut(), COLUMN_UNIT), extents);
}
