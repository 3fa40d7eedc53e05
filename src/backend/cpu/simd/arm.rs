//! NEON with its dot products, as since the Cortex-A75 and Apple's A13.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each only needs what `detect` has found")]

use std::arch::{aarch64::*, asm, is_aarch64_feature_detected};

use super::{Isa, Vector, by_register};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

impl Isa for Neon {
    const REGISTERS: usize = 8;
    const DOTS_CODES: bool = true;

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn mul_add(self, a: Vector<f32>, b: Vector<f32>, c: Vector<f32>) -> Vector<f32> {
        by_register!(4, |a, b, c| unsafe { vfmaq_f32(c, a, b) })
    }

    #[inline(always)]
    fn dot(self, a: Vector<u32>, b: Vector<u32>, sums: Vector<i32>) -> Vector<i32> {
        by_register!(4, |a, b, sums| unsafe { sdot(a, b, sums) })
    }

    #[inline(always)]
    fn zip(self, a: Vector<u32>, b: Vector<u32>) -> [Vector<u32>; 2] {
        [
            by_register!(4, |a, b| unsafe { vzip1q_u32(a, b) }),
            by_register!(4, |a, b| unsafe { vzip2q_u32(a, b) }),
        ]
    }

    #[inline(always)]
    fn widen_halves(self, halves: Vector<u16>) -> Vector<f32> {
        by_register!(4, |halves| unsafe { fcvtl(halves) })
    }

    #[inline(always)]
    fn narrow_to_halves(self, values: Vector<f32>) -> Vector<u16> {
        by_register!(4, |values| unsafe { fcvtn(values) })
    }
}

// These have no stable intrinsics in the oldest Rust that we support.

#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(a: int8x16_t, b: int8x16_t, mut sums: int32x4_t) -> int32x4_t {
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

#[inline]
#[target_feature(enable = "neon")]
fn fcvtl(halves: uint16x4_t) -> float32x4_t {
    let values;
    unsafe {
        asm!("fcvtl {:v}.4s, {:v}.4h", out(vreg) values, in(vreg) halves, options(pure, nomem, nostack));
    }
    values
}

#[inline]
#[target_feature(enable = "neon")]
fn fcvtn(values: float32x4_t) -> uint16x4_t {
    let halves;
    unsafe {
        asm!("fcvtn {:v}.4h, {:v}.4s", out(vreg) halves, in(vreg) values, options(pure, nomem, nostack));
    }
    halves
}
