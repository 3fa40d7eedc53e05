//! A formula's operators, on many values at once and in their own types.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::{
    matrix::with_stored,
    simd::{Isa, LANES, Simd, convert::Stored, math, vectorized},
};
use crate::{
    base::numeric::{
        ElementType::{self, F32, F64, I32},
        round_to_odd,
    },
    codegen::formula::Operator,
};

/// The values of one step, in `f32`, `f64` or `i32`. A few of these fit the first-level cache.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Register([u64; Register::LEN]);

impl Register {
    pub const LEN: usize = 1024;

    #[inline(always)]
    pub fn all<T: Pod>(&self) -> &[T] {
        cast_slice(&self.0)
    }

    #[inline(always)]
    pub fn all_mut<T: Pod>(&mut self) -> &mut [T] {
        cast_slice_mut(&mut self.0)
    }

    pub fn fill(&mut self, ty: ElementType, value: f64, len: usize) {
        match ty {
            F64 => self.all_mut()[..len].fill(value),
            F32 => self.all_mut()[..len].fill(value as f32),
            _ => self.all_mut()[..len].fill(value as i32),
        }
    }
}

/// `each!(to, len, |x: T, ..| body)` sets `len` values of `to` from those of the registers `x, ..`.
macro_rules! each {
    ($to:ident, $len:ident, |$($x:ident: $ty:ty),+| $body:expr) => {{
        $(let $x = &$x.all::<$ty>()[..$len];)+
        for (index, to) in $to.all_mut()[..$len].iter_mut().enumerate() {
            $(let $x = $x[index];)+
            *to = $body;
        }
    }};
}

/// Takes one step from operands of type `from` to results of type `ty`. `len` is whole vectors.
pub(super) fn apply(
    simd: Simd,
    operator: Operator,
    types: [ElementType; 2],
    operands: [&Register; 3],
    to: &mut Register,
    len: usize,
) {
    vectorized!(simd, |isa| apply_in(isa, operator, types, operands, to, len));
}

#[inline(always)]
fn apply_in(
    isa: impl Isa,
    operator: Operator,
    [from, ty]: [ElementType; 2],
    [x, y, z]: [&Register; 3],
    to: &mut Register,
    len: usize,
) {
    use Operator::*;

    use crate::codegen::formula::Activation::*;
    macro_rules! any {
        (|$($x:ident),+| $body:expr) => {
            match from {
                I32 => each!(to, len, |$($x: i32),+| $body),
                _ => float!(|$($x),+| $body),
            }
        };
    }
    macro_rules! float {
        (|$($x:ident),+| $body:expr) => {
            match from {
                F32 => each!(to, len, |$($x: f32),+| $body),
                _ => each!(to, len, |$($x: f64),+| $body),
            }
        };
    }
    // One body serves three types, for which the same cast may do nothing or be lossless.
    #[allow(clippy::unnecessary_cast, clippy::useless_conversion)]
    match (operator, from) {
        (Add, I32) => each!(to, len, |x: i32, y: i32| x.wrapping_add(y)),
        (Sub, I32) => each!(to, len, |x: i32, y: i32| x.wrapping_sub(y)),
        (Mul, I32) => each!(to, len, |x: i32, y: i32| x.wrapping_mul(y)),
        (Neg, I32) => each!(to, len, |x: i32| x.wrapping_neg()),
        (Abs, I32) => each!(to, len, |x: i32| x.wrapping_abs()),
        (Add, _) => float!(|x, y| x + y),
        (Sub, _) => float!(|x, y| x - y),
        (Mul, _) => float!(|x, y| x * y),
        (Div, _) => float!(|x, y| x / y),
        (Neg, _) => float!(|x| -x),
        (Abs, _) => float!(|x| x.abs()),
        (Sqrt, _) => float!(|x| x.sqrt()),
        (Ln, _) => float!(|x| x.ln()),
        (Sin, _) => float!(|x| x.sin()),
        (Cos, _) => float!(|x| x.cos()),
        (Pow, _) => float!(|x, y| x.powf(y)),
        (Trunc, _) => float!(|x| x.trunc()),
        (Masked, _) => each!(to, len, |x: u32, y: u32| x & y),
        (Exp, F32) => each!(to, len, |x: f32| math::exp(isa, x)),
        (Exp, _) => each!(to, len, |x: f64| x.exp()),
        (Activation(Relu), _) => {
            any!(|x| if x < Zeroable::zeroed() { Zeroable::zeroed() } else { x })
        }
        (Activation(Gelu), F32) => each!(to, len, |x: f32| math::gelu(isa, x)),
        (Activation(GeluTanh), F32) => each!(to, len, |x: f32| math::gelu_tanh(isa, x)),
        (Activation(Silu), F32) => each!(to, len, |x: f32| math::silu(isa, x)),
        (Activation(Sigmoid), F32) => each!(to, len, |x: f32| math::sigmoid(isa, x)),
        (Activation(Tanh), F32) => each!(to, len, |x: f32| math::tanh(isa, x)),
        (Activation(activation), _) => each!(to, len, |x: f64| activation.eval(x)),
        (Less, _) => any!(|x, y| i32::from(x < y)),
        (LessEqual, _) => any!(|x, y| i32::from(x <= y)),
        (Equal, _) => any!(|x, y| i32::from(x == y)),
        (Select, F64) => each!(to, len, |x: i32, y: u64, z: u64| if x != 0 { y } else { z }),
        (Select, _) => each!(to, len, |x: i32, y: u32, z: u32| if x != 0 { y } else { z }),
        (Cast(_), _) if ty == F32 => any!(|x| x as f32),
        (Cast(_), _) if ty == F64 => any!(|x| f64::from(x)),
        (Cast(_), F32) => each!(to, len, |x: f32| math::round_to_i32(x)),
        (Cast(_), _) => each!(to, len, |x: f64| x.round_ties_even() as i32),
        (Narrow, _) => any!(|x| round_to_odd(x.into())),
        (Chop(narrow), _) => any!(|x| narrow.chop(x.into()) as f32),
        (Round(narrow), I32) => {
            let (least, greatest) = narrow.integer_range();
            each!(to, len, |x: i32| x.max(least as i32).min(greatest as i32));
        }
        (Round(narrow), _) => with_stored!(narrow, S => round::<S>(isa, x, to, len)),
    }
}

#[inline(always)]
fn round<S: Stored>(isa: impl Isa, from: &Register, to: &mut Register, len: usize) {
    let (from, to) = (from.all()[..len].as_chunks().0, to.all_mut().as_chunks_mut::<LANES>().0);
    for (from, to) in from.iter().zip(to) {
        *to = S::widen(isa, S::narrow(isa, *from));
    }
}
