//! Decoding quantised weights, a vector of words at a time.
//!
//! Each lane has one word of codes: eight neighbouring weights, or four. They come out in as many
//! vectors, each with one weight of every word, so no code ever leaves its lane.

mod fixed_point;
mod scalings;

use std::array;

use bytemuck::{cast, cast_slice, cast_slice_mut};

use self::{
    fixed_point::FixedPoint,
    scalings::{STRETCH, Scalings, unit},
};
use super::{
    matrix::Matrix,
    simd::{Isa, LANES, LINE, Simd, Vector, convert::Stored, padded, total, transpose, vectorized},
};
use crate::{
    base::{
        numeric::{E4M3, E5M2, ElementType},
        quantized::{CHUNK, Code, Encoding, Offset, Packing, Sections},
    },
    codegen::interface::Word,
    schedule::Words,
};

/// The most weights in a vector of words. Rows of floats are padded to a multiple.
pub(super) const RUN: usize = 8 * LANES;
/// Where each weight of a word is: the first four are the low nibbles of its bytes.
const NIBBLES: [u32; 8] = [0, 8, 16, 24, 4, 12, 20, 28];

/// Some rows of weights, from a column on that starts a chunk, or a super-block if there are any.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    words: Matrix<'a>,
    packing: Packing,
}

/// Gives each of several vectors when it is wanted: registers would not hold them all.
trait Vectors: Fn(usize) -> Vector<f32> {}
impl<F: Fn(usize) -> Vector<f32>> Vectors for F {}

/// What becomes of a row's weights.
trait Taker {
    /// Lane l of vector v is weight `N · (LANES · index + l) + v`.
    fn take<const N: usize>(&mut self, isa: impl Isa, index: usize, weights: impl Vectors);
}

/// A row to write them into.
struct InOrder<'a>(&'a mut [f32]);

/// Their products with `a`, in two chains, as one would wait for itself.
struct Dots<'a> {
    a: &'a [Vector<f32>],
    sums: [Vector<f32>; 2],
}

impl Taker for InOrder<'_> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, isa: impl Isa, index: usize, weights: impl Vectors) {
        let to = cast_slice_mut(&mut self.0[index * N * LANES..][..N * LANES]);
        let mut all = [[0.0; LANES]; N];
        for at in 0..N {
            all[at] = weights(at);
        }
        transpose(isa, (cast_slice(&all), LANES), (to, N), [N, LANES]);
    }
}

impl Taker for Dots<'_> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, isa: impl Isa, index: usize, weights: impl Vectors) {
        let a = &self.a[index * N..][..N];
        for at in 0..N {
            self.sums[at % 2] = isa.mul_add(a[at], weights(at), self.sums[at % 2]);
        }
    }
}

impl<'a> Weights<'a> {
    pub fn new(encoding: Encoding, words: Matrix<'a>, given: &Words) -> Self {
        use Word::{FirstK, HighAt, OffsetsAt, ScalesAt};
        let [first, high, scales, offsets] = given.get([FirstK, HighAt, ScalesAt, OffsetsAt]);
        let sections = Sections { high, scales, offsets, pitch: 4 * words.extents()[1] };
        Self { words, packing: Packing { encoding, sections, first } }
    }

    /// So many `rows`, from `[batch, row, column]` on.
    pub fn window(self, [batch, row, column]: [usize; 3], rows: usize) -> Self {
        let words = self.words.window([batch, row, 0], [rows, usize::MAX]);
        Self { words, packing: self.packing.skipping(column) }
    }

    pub fn rows(self) -> usize {
        self.words.extents()[0]
    }

    /// Writes the first `count` of each row, and more up to a whole [`RUN`], into rows of `pitch`.
    pub fn decode(self, simd: Simd, count: usize, to: &mut [f32], pitch: usize) {
        vectorized!(simd, |isa| self.each_row(
            isa,
            #[inline(always)]
            |index, row, scalings| {
                self.take_row(isa, row, count, scalings, &mut InOrder(&mut to[index * pitch..]));
            }
        ));
    }

    /// Adds to each sum the dot product of its row and the first `count` of `a`, which it reorders.
    /// Zeros follow those, up to a whole [`RUN`].
    pub fn add_dots(self, simd: Simd, a: &mut [f32], count: usize, sums: &mut [f32]) {
        if let Some(a) = FixedPoint::new(simd, a, self.packing) {
            return vectorized!(simd, |isa| self.each_row(
                isa,
                #[inline(always)]
                |index, row, scalings| sums[index] +=
                    a.dot(isa, self.packing, row, count, scalings)
            ));
        }
        let each = 32 / self.packing.encoding.code.split()[0];
        for run in a.chunks_mut(each * LANES) {
            let given: [f32; RUN] = padded(run);
            (0..).zip(run).for_each(|(at, x)| *x = given[at % LANES * each + at / LANES]);
        }
        vectorized!(simd, |isa| self.each_row(
            isa,
            #[inline(always)]
            |index, row, scalings| {
                let mut dots = Dots { a: a.as_chunks().0, sums: [[0.0; LANES]; 2] };
                self.take_row(isa, row, count, scalings, &mut dots);
                sums[index] += total(isa.mul_add(dots.sums[0], [1.0; LANES], dots.sums[1]));
            }
        ));
    }

    #[inline(always)]
    fn each_row(self, isa: impl Isa, mut take: impl FnMut(usize, &[u32], &mut Scalings)) {
        let Some(lines) = self.words.lines::<u32>() else { return };
        let mut scalings = Scalings { scales: [1.0; _], offsets: [-0.0; _], zeros: [0; _] };
        for index in 0..lines.count {
            let row = lines.get(index);
            // The next row's scales are needed before its codes, but lie after them.
            for word in (self.packing.sections.high / 4..row.len()).step_by(LINE / 4) {
                isa.prefetch(row.as_ptr().wrapping_add(row.len() + word));
            }
            take(index, row, &mut scalings);
        }
    }

    #[inline(always)]
    fn take_row<I: Isa>(
        self,
        isa: I,
        row: &[u32],
        count: usize,
        scalings: &mut Scalings,
        taker: &mut impl Taker,
    ) {
        let Packing { encoding, sections, first } = self.packing;
        let (code, subtracts) = (encoding.code, matches!(encoding.offset(), Offset::ZeroPoints(_)));
        let high = |bits| &row[sections.high / 4..sections.scales / 4][first / CHUNK * bits..];
        // `$codes` is worked out once for a vector of words, and `$level` for each of its weights.
        macro_rules! with {
            ($each:literal, $subtracts:literal, |$x:ident, $at:ident| $level:expr) => {
                with!($each, $subtracts, |$x, _| $x, |$at| $level)
            };
            ($each:literal, $subtracts:literal, |$x:ident, $index:pat_param| $codes:expr, |$at:ident| $level:expr) => {
                self.scaled::<$each, $subtracts, _>(
                    isa,
                    (row, count),
                    scalings,
                    taker,
                    #[inline(always)]
                    |$x, $index| $codes,
                    #[inline(always)]
                    |$x, $at| $level,
                )
            };
        }
        let table = code.table().unwrap_or(array::from_fn(|code| code as i8)).map(f32::from);
        match code {
            Code::Unsigned(4) if subtracts => with!(8, true, |x, at| nibble(isa, x, at)),
            Code::Unsigned(4) if !I::LOOKS_UP => with!(8, false, |x, at| nibble(isa, x, at)),
            Code::Unsigned(4) | Code::Nonlinear | Code::E2M1 => {
                with!(8, false, |x, at| isa.look_up(table, isa.shift(x, [NIBBLES[at]; LANES])))
            }
            Code::Unsigned(bits @ (5 | 6)) => {
                let (bits, high) = (bits as usize - 4, high(bits as usize - 4));
                with!(8, false, |x, index| joined(isa, x, &high[4 * bits * index..], bits), |at| {
                    byte(isa, x[at / 4], at % 4)
                });
            }
            Code::Unsigned(_) if subtracts => with!(4, true, |x, at| byte(isa, x, at)),
            Code::Unsigned(_) => with!(4, false, |x, at| byte(isa, x, at)),
            Code::Byte(ElementType::E4M3) => with!(4, false, |x, at| widened::<E4M3>(isa, x, at)),
            Code::Byte(ElementType::E5M2) => with!(4, false, |x, at| widened::<E5M2>(isa, x, at)),
            Code::Byte(_) => with!(4, false, |x, at| {
                isa.to_floats(array::from_fn(|lane| (x[lane] << (24 - 8 * at)) as i32 >> 24))
            }),
        }
    }

    /// `prepare` is given a vector of words, of N codes each, and its index. From what it makes,
    /// `level` gives each of the N.
    #[inline(always)]
    fn scaled<const N: usize, const SUBTRACTS: bool, T: Copy>(
        self,
        isa: impl Isa,
        (row, count): (&[u32], usize),
        scalings: &mut Scalings,
        taker: &mut impl Taker,
        prepare: impl Fn(Vector<u32>, usize) -> T,
        level: impl Fn(T, usize) -> Vector<f32>,
    ) {
        let (first, unit) = (self.packing.first, unit(self.packing.encoding));
        let (places, each) = (array::from_fn(|lane| (lane * N / unit) as u32), N * LANES / unit);
        let codes = &row[first / N..][..count.next_multiple_of(CHUNK) / N];
        for (start, codes) in (0..).step_by(STRETCH).zip(codes.chunks(STRETCH / N)) {
            let own = first + start..first + start + N * codes.len();
            scalings.load(isa, self.packing, cast_slice(row), own);
            let (whole, rest) = codes.as_chunks();
            let last = (!rest.is_empty()).then(|| padded(rest));
            for (at, words) in whole.iter().chain(&last).enumerate() {
                isa.stream(words.as_ptr());
                let index = start / (N * LANES) + at;
                let scale = isa.pick(padded(&scalings.scales[each * at..][..8]), places);
                let offset = isa.pick(padded(&scalings.offsets[each * at..][..8]), places);
                let codes = prepare(*words, index);
                taker.take::<N>(
                    isa,
                    index,
                    #[inline(always)]
                    |at| match SUBTRACTS {
                        true => {
                            let level = isa.mul_add(offset, [-1.0; _], level(codes, at));
                            isa.mul_add(level, scale, [-0.0; _])
                        }
                        false => isa.mul_add(level(codes, at), scale, offset),
                    },
                );
            }
        }
    }
}

#[inline(always)]
fn nibble(isa: impl Isa, words: Vector<u32>, at: usize) -> Vector<f32> {
    isa.to_floats(cast(isa.mask(isa.shift(words, [NIBBLES[at]; LANES]), 15)))
}

#[inline(always)]
fn byte(isa: impl Isa, words: Vector<u32>, at: usize) -> Vector<f32> {
    isa.to_floats(cast(isa.mask(isa.shift(words, [8 * at as u32; LANES]), 255)))
}

/// As bytes, the low and then the high `nibbles`, each below so many `bits` of the `high` ones.
#[inline(always)]
fn joined(isa: impl Isa, nibbles: Vector<u32>, high: &[u32], bits: usize) -> [Vector<u32>; 2] {
    let high: [u32; 8] = high.first_chunk().copied().unwrap_or_else(|| padded(high));
    let places = array::from_fn(|lane| (lane * bits / 4) as u32);
    let high = cast(isa.pick(cast(high), places));
    let mut bytes = [[0; LANES]; 2];
    for odd in 0..2 {
        let own = isa.shift(high, array::from_fn(|lane| ((2 * lane + odd) * bits % 8) as u32));
        let own = isa.mask(own, 0x0101_0101 * ((1 << bits) - 1));
        let low = isa.mask(isa.shift(nibbles, [4 * odd as u32; LANES]), 0x0f0f_0f0f);
        bytes[odd] = isa.join_nibbles(low, own);
    }
    bytes
}

#[inline(always)]
fn widened<S: Stored<Wide = f32>>(isa: impl Isa, words: Vector<u32>, at: usize) -> Vector<f32> {
    S::widen(isa, cast::<Vector<u8>, _>(array::from_fn(|lane| (words[lane] >> (8 * at)) as u8)))
}
