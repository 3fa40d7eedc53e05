//! WebAssembly's SIMD. A module cannot ask for it, and every engine with WebGPU has it.

use std::arch::wasm32::*;

use super::{Isa, Vector, by_register};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Simd128;

impl Isa for Simd128 {
    const REGISTERS: usize = 4;
    const FUSES: bool = false;
    const SPREADS_BYTES: bool = true;

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "simd128")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        enabled(work)
    }

    #[inline(always)]
    fn mul_add(self, a: Vector<f32>, b: Vector<f32>, c: Vector<f32>) -> Vector<f32> {
        by_register!(4, |a, b, c| f32x4_add(f32x4_mul(a, b), c))
    }

    #[inline(always)]
    fn dot_pairs(self, a: Vector<u32>, b: Vector<u32>, sums: Vector<i32>) -> Vector<i32> {
        by_register!(4, |a, b, sums| i32x4_add(sums, i32x4_dot_i16x8(a, b)))
    }
}
