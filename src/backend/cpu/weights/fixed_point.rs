//! One row by weights of up to six bits, in integers. Nothing is rounded on the way there.
//!
//! The eight activations that meet a word of codes are whole multiples of one power of two, written
//! in three signed bytes. What those do not hold makes a further term. So a code takes three
//! multiplies of bytes, which is about half the work of making it a float.

use std::{array, hint::black_box};

use bytemuck::{cast, cast_slice};

use super::{
    RUN, joined,
    scalings::{STRETCH, Scalings, unit},
};
use crate::{
    backend::cpu::simd::{Isa, LANES, Simd, Vector, map, padded, total, vectorized},
    base::quantized::{CHUNK, Code, Encoding, Offset, Packing},
};

/// The bits of a multiple. Eight products with 6-bit codes must fit in an `i32`.
const BITS: i32 = 22;
/// Between its powers of two, no sum overflows and no unit is subnormal.
const RANGE: std::ops::Range<f32> = 1e-30..1e30;

/// A row of activations.
pub(super) struct FixedPoint {
    terms: Vec<Term>,
    /// The sum of those that meet each [`unit`] of weights.
    sums: Vec<Vector<f32>>,
}

/// A part of the activations that meet one vector of words.
#[repr(align(64))]
struct Term {
    /// From the highest down, for the low nibbles and for the high ones.
    digits: [[Vector<u32>; 2]; 3],
    /// The sum of each lane's multiples, and what they are multiples of.
    totals: Vector<i32>,
    units: Vector<f32>,
    index: usize,
}

impl Term {
    /// Takes as much as it can out of `run`.
    #[inline(always)]
    fn take(index: usize, run: &mut [f32; RUN]) -> Option<Self> {
        let (mut digits, mut totals, mut units) = ([[[[0i8; 4]; LANES]; 2]; 3], [0; _], [0.0; _]);
        for (lane, values) in run.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let most = values.iter().map(|x| x.abs().to_bits()).max()?;
            if most == 0 {
                continue;
            }
            RANGE.contains(&f32::from_bits(most)).then_some(())?;
            units[lane] = f32::from_bits(most & 0x7f80_0000) / (1 << (BITS - 1)) as f32;
            for (at, value) in values.iter_mut().enumerate() {
                let multiple = (*value / units[lane]) as i32;
                *value -= multiple as f32 * units[lane];
                totals[lane] += multiple;
                for (place, digits) in digits.iter_mut().enumerate() {
                    digits[at / 4][lane][at % 4] = ((multiple + 0x8080) >> (16 - 8 * place)
                        ^ if place > 0 { 0x80 } else { 0 })
                        as i8;
                }
            }
        }
        Some(Self { digits: digits.map(cast), totals, units, index })
    }
}

impl FixedPoint {
    /// `None` where floats would be as quick: for wider codes, and for activations with many bits.
    /// `a` is whole [`RUN`]s.
    pub fn new(
        simd: Simd,
        a: &[f32],
        Packing { encoding, sections, first }: Packing,
    ) -> Option<Self> {
        fn pays<I: Isa>(_: I) -> bool {
            I::DOTS_CODES
        }
        let is_narrow = matches!(encoding.code, Code::Unsigned(..=6));
        // The error bound of a short row has no room for the few roundings more.
        let is_long = (2 * RUN..=STRETCH).contains(&a.len());
        let is_within = (first + a.len()) / 2 <= sections.pitch;
        if !is_narrow || !is_within || !is_long || !vectorized!(simd, |isa| pays(isa)) {
            return None;
        }
        let (mut terms, most) = (vec![], a.len() / RUN * 5 / 3);
        for (index, mut run) in a.as_chunks::<RUN>().0.iter().copied().enumerate() {
            // Even zeros make one, as they may meet a NaN.
            loop {
                terms.push(Term::take(index, &mut run).filter(|_| terms.len() < most)?);
                if run.iter().all(|&rest| rest == 0.0) {
                    break;
                }
            }
        }
        let sums: Vec<f32> = a
            .chunks(unit(encoding))
            .map(|own| own.iter().map(|&x| f64::from(x)).sum::<f64>() as f32)
            .collect();
        Some(Self { terms, sums: sums.chunks(LANES).map(padded).collect() })
    }

    /// With the first `count` weights of a `row`.
    #[inline(always)]
    pub fn dot(
        &self,
        isa: impl Isa,
        packing @ Packing { encoding, sections, first }: Packing,
        row: &[u32],
        count: usize,
        scalings: &mut Scalings,
    ) -> f32 {
        let (count, bits) = (count.next_multiple_of(CHUNK), encoding.code.split()[1]);
        scalings.load(isa, packing, cast_slice(row), first..first + count);
        let biased = self.center(isa, encoding, scalings);
        // Past the last codes lie other bytes of the row, which meet zeros.
        let codes = &row[first / 8..].as_chunks().0[..count.div_ceil(RUN)];
        let high = &row[sections.high / 4..sections.scales / 4][first / CHUNK * bits..];
        macro_rules! with {
            ($unit:expr, |$x:ident, $index:pat_param| $bytes:expr) => {
                self.products::<{ RUN / $unit }>(
                    isa,
                    (codes, scalings),
                    biased,
                    #[inline(always)]
                    |$x, $index| $bytes,
                )
            };
        }
        total(match (bits, unit(encoding)) {
            (0, CHUNK) => with!(CHUNK, |x, _| nibbles(isa, x)),
            (0, _) => with!(CHUNK / 2, |x, _| nibbles(isa, x)),
            (_, CHUNK) => with!(CHUNK, |x, at| joined(isa, x, &high[4 * bits * at..], bits)),
            _ => with!(CHUNK / 2, |x, at| joined(isa, x, &high[4 * bits * at..], bits)),
        })
    }

    /// Takes each unit's level that is nearest to zero as its zero point, and gives the products
    /// with the biases that are left. No weight is less than its bias, so those cancel nothing.
    #[inline(always)]
    fn center(
        &self,
        isa: impl Isa,
        encoding: Encoding,
        Scalings { scales, offsets, zeros }: &mut Scalings,
    ) -> Vector<f32> {
        /// Added to this, a float is rounded, and lies in the low bits.
        const UNITS: f32 = 8_388_608.0;
        let subtracts = matches!(encoding.offset(), Offset::ZeroPoints(_));
        let (top, mut sum) = (((1 << encoding.code.bits()) - 1) as f32, [0.0; LANES]);
        let planes = scales.as_chunks::<LANES>().0.iter().zip(offsets.as_chunks::<LANES>().0);
        for ((&a, (&scales, &offsets)), zeros) in
            self.sums.iter().zip(planes).zip(zeros.as_chunks_mut().0)
        {
            let exact = match subtracts {
                true => offsets,
                false => array::from_fn(|lane| -offsets[lane] / scales[lane]),
            };
            let placed = map(exact, |x| {
                let x = if x > 0.0 { x } else { 0.0 };
                UNITS + if x < top { x } else { top }
            });
            *zeros = map(placed, |x| x.to_bits() as i32 & 255);
            let nearest = map(placed, |x| x - UNITS);
            let biases = match subtracts {
                true => array::from_fn(|lane| (nearest[lane] - offsets[lane]) * scales[lane]),
                false => isa.mul_add(nearest, scales, offsets),
            };
            sum = isa.mul_add(biases, a, sum);
        }
        sum
    }

    /// A vector of words has so many UNITS, and `bytes` gives its codes.
    #[inline(always)]
    fn products<const UNITS: usize>(
        &self,
        isa: impl Isa,
        (codes, Scalings { scales, zeros, .. }): (&[Vector<u32>], &Scalings),
        mut sum: Vector<f32>,
        bytes: impl Fn(Vector<u32>, usize) -> [Vector<u32>; 2],
    ) -> Vector<f32> {
        // Known to the compiler, these would become slower shuffles.
        let places = black_box(array::from_fn(|lane| (lane * UNITS / LANES) as u32));
        let [zeros, scales] =
            [cast_slice(zeros), scales].map(|x| &x.as_chunks::<UNITS>().0[..codes.len()]);
        for Term { digits, totals, units, index } in &self.terms {
            let words = &codes[*index];
            isa.stream(words.as_ptr());
            let codes = bytes(*words, *index);
            let zeros = cast(isa.repeat(&zeros[*index], places));
            let products = isa.mul_sub_whole(zeros, *totals, isa.dot_codes(codes, digits));
            let products = isa.mul_add(isa.to_floats(products), *units, [-0.0; LANES]);
            sum = isa.mul_add(products, isa.repeat(&scales[*index], places), sum);
        }
        sum
    }
}

#[inline(always)]
fn nibbles(isa: impl Isa, words: Vector<u32>) -> [Vector<u32>; 2] {
    [isa.mask(words, 0x0f0f_0f0f), isa.mask(isa.shift(words, [4; LANES]), 0x0f0f_0f0f)]
}
