//! Whatever instructions the program was compiled for.

use std::array;

use super::{Isa, Vector};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable;

impl Isa for Portable {
    const REGISTERS: usize = 4;
    const FUSES: bool = false;
    const SPREADS_BYTES: bool = true;

    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn mul_add(self, a: Vector<f32>, b: Vector<f32>, c: Vector<f32>) -> Vector<f32> {
        array::from_fn(|lane| a[lane] * b[lane] + c[lane])
    }
}
