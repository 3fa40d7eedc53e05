//! What an activation may give.

use std::f64::consts;

use super::Range;
use crate::{base::numeric::ElementType, codegen::formula::Activation};

/// A result may be off by this many times its type's epsilon, of `1 + |result|`.
const ABSOLUTE: f64 = 16.0;
/// That says little of a tail. So it must also be this close, relatively, to the true value at an
/// input that is as close.
const RELATIVE: f64 = 16.0;

/// The epsilon, the least normal value and the greatest value of `f64`, or else of `f32`.
pub(super) fn limits(float: ElementType) -> [f64; 3] {
    if float == ElementType::F64 {
        [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX]
    } else {
        [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from)
    }
}

/// `activation` of `x`, computed in `float`.
pub(super) fn allowed(activation: Activation, x: Range, float: ElementType) -> Range {
    let exact = image(activation, x);
    if activation == Activation::Relu || !(x.0.is_finite() && x.1.is_finite()) {
        return exact;
    }
    let [epsilon, least, greatest] = limits(float);
    let absolute = exact.widened(|y| ABSOLUTE * epsilon * (1.0 + y.abs()));
    let nearby = x.widened(|x| RELATIVE * epsilon * x.abs()).map(|x| x.clamp(-greatest, greatest));
    // A gate may be flushed to zero before it multiplies x, which is then below a thousand.
    let relative =
        image(activation, nearby).widened(|y| RELATIVE * epsilon * y.abs() + 1e3 * least);
    Range(absolute.0.max(relative.0), absolute.1.min(relative.1).min(greatest))
}

fn image(activation: Activation, x: Range) -> Range {
    // A gate is a rising function from 0 to 1. `lowest` is where x times it is least.
    let gated = |gate: fn(f64) -> f64, lowest: f64| {
        let value = |x: f64| Range::exactly(if gate(x) == 0.0 { 0.0 } else { x * gate(x) });
        let others = [x.1, lowest].into_iter().filter(|&other| x.0 < other && other <= x.1);
        others.map(value).fold(value(x.0), Range::hull)
    };
    match activation {
        Activation::Relu => x.map(|x| if x < 0.0 { 0.0 } else { x }),
        Activation::Sigmoid => x.map(logistic),
        Activation::Tanh => x.map(libm::tanh),
        Activation::Silu => gated(logistic, -1.278_464_542_761_074),
        Activation::Gelu => gated(normal, -0.751_791_524_693_564),
        Activation::GeluTanh => gated(normal_by_tanh, -0.752_461_422_071_016),
    }
}

fn logistic(x: f64) -> f64 {
    if x < 0.0 { x.exp() * logistic(-x) } else { 0.5 + 0.5 * (0.5 * x).tanh() }
}

fn normal(x: f64) -> f64 {
    if x < 0.0 {
        0.5 * libm::erfc(-x / consts::SQRT_2)
    } else {
        0.5 + 0.5 * libm::erf(x / consts::SQRT_2)
    }
}

fn normal_by_tanh(x: f64) -> f64 {
    logistic(2.0 * (2.0 / consts::PI).sqrt() * (x + 0.044715 * x.powi(3)))
}
