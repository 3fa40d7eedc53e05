//! Functions of `f32` with no branches or calls, so that a loop over one becomes vector code.

use std::{f32, f64};

use super::Isa;

/// Past these a gate is closed. Going on would make subnormal numbers, whose arithmetic is slow.
const SIGMOID_END: f32 = 87.0;
const NORMAL_END: f32 = 12.7;

#[inline(always)]
fn mul_add<I: Isa>(_: I, a: f32, b: f32, c: f32) -> f32 {
    if I::FUSES { a.mul_add(b, c) } else { a * b + c }
}

/// The highest power comes first.
#[inline(always)]
fn polynomial<const N: usize>(isa: impl Isa, x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = mul_add(isa, sum, x, coefficient);
    }
    sum
}

/// Worked out in `f64`, so that it is all but always the nearest `f32`.
#[inline(always)]
pub(crate) fn exp<I: Isa>(_: I, x: f32) -> f32 {
    // Adding it leaves a whole number in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let mul_add = |a: f64, b, c| if I::FUSES { a.mul_add(b, c) } else { a * b + c };
    let x = f64::from(x.clamp(-105.0, 89.0));
    let rounded = mul_add(x, f64::consts::LOG2_E, ROUNDER);
    let rest = mul_add(rounded - ROUNDER, -f64::consts::LN_2, x);
    let mut sum = 0.0;
    for coefficient in const { taylor::<12>() } {
        sum = mul_add(sum, rest, coefficient);
    }
    (sum * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)) as f32
}

/// The series of `exp`, highest power first.
const fn taylor<const N: usize>() -> [f64; N] {
    let (mut coefficients, mut power) = ([1.0; N], 1);
    while power < N {
        coefficients[N - 1 - power] = coefficients[N - power] / power as f64;
        power += 1;
    }
    coefficients
}

/// `exp(−rate·size)`, or zero if `size` is past `end`.
#[inline(always)]
fn decay(isa: impl Isa, rate: f32, size: f32, end: f32) -> f32 {
    const ROUNDER: f32 = (3 << 22) as f32;
    // A minimax fit to 2ˣ from −½ to ½, within ε of it.
    #[allow(clippy::approx_constant, reason = "the fit's slope is near ln 2, but is not it")]
    const POWER: [f32; 6] =
        [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0];
    let (within, scale) = (if size > end { 0.0 } else { size }, -rate * f32::consts::LOG2_E);
    let rounded = mul_add(isa, within, scale, ROUNDER);
    let rest = mul_add(isa, within, scale, ROUNDER - rounded);
    let whole = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    polynomial(isa, rest, POWER) * if size > end { 0.0 } else { whole }
}

/// A closed gate gives zero even for an infinite x.
#[inline(always)]
fn gated(x: f32, gate: f32) -> f32 {
    if gate == 0.0 { 0.0 } else { x * gate }
}

#[inline(always)]
pub(crate) fn sigmoid(isa: impl Isa, x: f32) -> f32 {
    let small = decay(isa, 1.0, x.abs(), SIGMOID_END);
    (if x >= 0.0 { 1.0 } else { small }) / (1.0 + small)
}

#[inline(always)]
pub(crate) fn silu(isa: impl Isa, x: f32) -> f32 {
    gated(x, sigmoid(isa, x))
}

/// (1 + tanh u) / 2 is sigmoid(2u), which does not cancel.
#[inline(always)]
pub(crate) fn gelu_tanh(isa: impl Isa, x: f32) -> f32 {
    gated(x, sigmoid(isa, x * mul_add(isa, 0.071_354_82 * x, x, 1.595_769_2)))
}

#[inline(always)]
pub(crate) fn gelu(isa: impl Isa, x: f32) -> f32 {
    // A least-squares fit to Φ(−x)·exp(x²/2) / t up to `NORMAL_END`, within 1.3 ε of it.
    #[rustfmt::skip]
    const TAIL: [f32; 9] = [
        -0.029_536_765, 0.145_816_25, -0.259_391_58, 0.163_202_7, -0.025_750_635,
        0.106_563_68, 0.119_582_76, 0.139_893_83, 0.139_619_72,
    ];
    let t = 1.0 / mul_add(isa, 0.35, x.abs(), 1.0);
    let bell = decay(isa, 0.5, x * x, NORMAL_END * NORMAL_END);
    let tail = t * polynomial(isa, t, TAIL) * bell;
    gated(x, if x < 0.0 { tail } else { 1.0 - tail })
}

#[inline(always)]
pub(crate) fn tanh(isa: impl Isa, x: f32) -> f32 {
    let (size, square) = (x.abs(), x * x);
    let small = decay(isa, 2.0, size, SIGMOID_END / 2.0);
    // Near zero the difference would cancel, and Lambert's continued fraction needs few addends.
    let near = size * polynomial(isa, square, [1.0 / 945.0, 1.0 / 9.0, 1.0]);
    let far = polynomial(isa, square, [1.0 / 63.0, 4.0 / 9.0, 1.0]);
    let [above, below] = if size < 0.5 { [near, far] } else { [1.0 - small, 1.0 + small] };
    (above / below).copysign(x)
}

/// The nearest, saturating, and 0 for NaN. A plain `as` would be done a lane at a time.
#[inline(always)]
pub(crate) fn round_to_i32(x: f32) -> i32 {
    const END: f32 = -(i32::MIN as f32);
    let within = if x.abs() < END { x.round_ties_even() } else { 0.0 };
    let beyond = if x >= END {
        i32::MAX
    } else if x <= -END {
        i32::MIN
    } else {
        0
    };
    // SAFETY: it is a whole number that fits.
    beyond | unsafe { within.to_int_unchecked::<i32>() }
}
