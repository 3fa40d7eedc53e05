//! AVX2, and AVX-512 as it has been since Cascade Lake and Zen 4.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each only needs what `detect` has found")]

use std::arch::{is_x86_feature_detected as has, x86_64::*};

use super::{Isa, Vector, by_register};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (has!("avx2") && has!("fma") && has!("f16c")).then_some(Self(()))
    }
}

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let has_core = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
        Avx2::detect().filter(|_| has_core && has!("avx512vnni")).map(|_| Self(()))
    }
}

impl Isa for Avx2 {
    const REGISTERS: usize = 8;
    // Its instruction for bytes saturates.
    const SPREADS_BYTES: bool = true;
    const DOTS_CODES: bool = true;

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn mul_add(self, a: Vector<f32>, b: Vector<f32>, c: Vector<f32>) -> Vector<f32> {
        by_register!(2, |a, b, c| unsafe { _mm256_fmadd_ps(a, b, c) })
    }

    #[inline(always)]
    fn look_up(self, table: Vector<f32>, indices: Vector<u32>) -> Vector<f32> {
        let [low, high]: [__m256; 2] = bytemuck::cast(table);
        by_register!(2, |indices| unsafe {
            let is_high = _mm256_castsi256_ps(_mm256_slli_epi32(indices, 28));
            let [low, high] =
                [_mm256_permutevar8x32_ps(low, indices), _mm256_permutevar8x32_ps(high, indices)];
            _mm256_blendv_ps(low, high, is_high)
        })
    }

    #[inline(always)]
    fn pick(self, table: [f32; 8], indices: Vector<u32>) -> Vector<f32> {
        let table = bytemuck::cast(table);
        by_register!(2, |indices| unsafe { _mm256_permutevar8x32_ps(table, indices) })
    }

    #[inline(always)]
    fn repeat<const N: usize>(self, values: &[f32; N], places: Vector<u32>) -> Vector<f32> {
        let quads: &[[f32; 4]] = values.as_chunks().0;
        let quads = [[quads[0]; 2], [quads[N / 8]; 2]];
        by_register!(2, |quads, places| unsafe { _mm256_permutevar_ps(quads, places) })
    }

    #[inline(always)]
    fn dot_codes(
        self,
        [low, high]: [Vector<u32>; 2],
        digits: &[[Vector<u32>; 2]; 3],
    ) -> Vector<i32> {
        let [[a, b], [c, d], [e, f]] = *digits;
        by_register!(2, |low, high, a, b, c, d, e, f| unsafe {
            // Four products of such codes fit in 16 bits.
            macro_rules! dot {
                ($x:expr, $y:expr, $times:expr) => {{
                    let [x, y] = [_mm256_maddubs_epi16(low, $x), _mm256_maddubs_epi16(high, $y)];
                    _mm256_madd_epi16(_mm256_add_epi16(x, y), _mm256_set1_epi16($times))
                }};
            }
            let lower = _mm256_add_epi32(dot!(c, d, 256), dot!(e, f, 1));
            _mm256_add_epi32(_mm256_slli_epi32(dot!(a, b, 1), 16), lower)
        })
    }

    #[inline(always)]
    fn mul_sub_whole(self, a: Vector<i32>, b: Vector<i32>, c: Vector<i32>) -> Vector<i32> {
        by_register!(2, |a, b, c| unsafe { _mm256_sub_epi32(c, _mm256_mullo_epi32(a, b)) })
    }

    #[inline(always)]
    fn dot_pairs(self, a: Vector<u32>, b: Vector<u32>, sums: Vector<i32>) -> Vector<i32> {
        by_register!(2, |a, b, sums| unsafe { _mm256_add_epi32(sums, _mm256_madd_epi16(a, b)) })
    }

    #[inline(always)]
    fn zip(self, a: Vector<u32>, b: Vector<u32>) -> [Vector<u32>; 2] {
        [
            by_register!(2, |a, b| unsafe { _mm256_unpacklo_epi32(a, b) }),
            by_register!(2, |a, b| unsafe { _mm256_unpackhi_epi32(a, b) }),
        ]
    }

    #[inline(always)]
    fn shift(self, words: Vector<u32>, bits: Vector<u32>) -> Vector<u32> {
        by_register!(2, |words, bits| unsafe { _mm256_srlv_epi32(words, bits) })
    }

    #[inline(always)]
    fn join_nibbles(self, low: Vector<u32>, high: Vector<u32>) -> Vector<u32> {
        by_register!(2, |low, high| unsafe { _mm256_or_si256(low, _mm256_slli_epi32(high, 4)) })
    }

    #[inline(always)]
    fn mask(self, words: Vector<u32>, mask: u32) -> Vector<u32> {
        by_register!(2, |words| unsafe { _mm256_and_si256(words, _mm256_set1_epi32(mask as i32)) })
    }

    #[inline(always)]
    fn to_floats(self, whole: Vector<i32>) -> Vector<f32> {
        by_register!(2, |whole| unsafe { _mm256_cvtepi32_ps(whole) })
    }

    #[inline(always)]
    fn prefetch<T>(self, address: *const T) {
        unsafe { _mm_prefetch(address.cast(), _MM_HINT_T0) };
    }

    #[inline(always)]
    fn widen_halves(self, halves: Vector<u16>) -> Vector<f32> {
        by_register!(2, |halves| unsafe { _mm256_cvtph_ps(halves) })
    }

    #[inline(always)]
    fn narrow_to_halves(self, values: Vector<f32>) -> Vector<u16> {
        by_register!(2, |values| unsafe { _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT) })
    }
}

impl Isa for Avx512 {
    const REGISTERS: usize = 32;
    const UNSIGNED_DOT: bool = true;
    const LOOKS_UP: bool = true;
    const DOTS_CODES: bool = true;

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn mul_add(self, a: Vector<f32>, b: Vector<f32>, c: Vector<f32>) -> Vector<f32> {
        by_register!(1, |a, b, c| unsafe { _mm512_fmadd_ps(a, b, c) })
    }

    #[inline(always)]
    fn look_up(self, table: Vector<f32>, indices: Vector<u32>) -> Vector<f32> {
        by_register!(1, |table, indices| unsafe { _mm512_permutexvar_ps(indices, table) })
    }

    #[inline(always)]
    fn dot(self, a: Vector<u32>, b: Vector<u32>, sums: Vector<i32>) -> Vector<i32> {
        by_register!(1, |a, b, sums| unsafe { _mm512_dpbusd_epi32(sums, a, b) })
    }

    #[inline(always)]
    fn zip(self, a: Vector<u32>, b: Vector<u32>) -> [Vector<u32>; 2] {
        [
            by_register!(1, |a, b| unsafe { _mm512_unpacklo_epi32(a, b) }),
            by_register!(1, |a, b| unsafe { _mm512_unpackhi_epi32(a, b) }),
        ]
    }

    #[inline(always)]
    fn shift(self, words: Vector<u32>, bits: Vector<u32>) -> Vector<u32> {
        by_register!(1, |words, bits| unsafe { _mm512_srlv_epi32(words, bits) })
    }

    #[inline(always)]
    fn join_nibbles(self, low: Vector<u32>, high: Vector<u32>) -> Vector<u32> {
        by_register!(1, |low, high| unsafe { _mm512_or_si512(low, _mm512_slli_epi32(high, 4)) })
    }

    #[inline(always)]
    fn mask(self, words: Vector<u32>, mask: u32) -> Vector<u32> {
        by_register!(1, |words| unsafe { _mm512_and_si512(words, _mm512_set1_epi32(mask as i32)) })
    }

    #[inline(always)]
    fn to_floats(self, whole: Vector<i32>) -> Vector<f32> {
        by_register!(1, |whole| unsafe { _mm512_cvtepi32_ps(whole) })
    }

    #[inline(always)]
    fn prefetch<T>(self, address: *const T) {
        unsafe { _mm_prefetch(address.cast(), _MM_HINT_T0) };
    }

    /// A server's memory is further off than the first-level cache has loads in flight for.
    #[inline(always)]
    fn stream<T>(self, address: *const T) {
        unsafe { _mm_prefetch(address.wrapping_byte_add(8192).cast(), _MM_HINT_T1) };
    }

    #[inline(always)]
    fn widen_halves(self, halves: Vector<u16>) -> Vector<f32> {
        by_register!(1, |halves| unsafe { _mm512_cvtph_ps(halves) })
    }

    #[inline(always)]
    fn narrow_to_halves(self, values: Vector<f32>) -> Vector<u16> {
        by_register!(1, |values| unsafe { _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT) })
    }
}
