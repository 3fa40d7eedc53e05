//! The values that one element of a result may take.
//!
//! The sum is known to within a bound. Rounding never reorders two numbers, so the ends of that
//! range are carried through the epilogue's own roundings, and an exact sum gives an exact result.

use std::{f64::consts, fmt};

use super::Product;
use crate::{
    expr::Activation,
    numeric::ElementType::{self, F32, F64, I32},
    problem::Precision,
};

/// An activation may be off by this many times its type's epsilon, of `1 + |result|`.
const ACTIVATION_EPSILONS: f64 = 16.0;

/// Both ends are included. If either is NaN, the value must be NaN.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range(f64, f64);

impl Range {
    fn exactly(value: f64) -> Self {
        Self(value, value)
    }

    fn around(value: f64, error: f64) -> Self {
        if value.is_finite() { Self(value - error, value + error) } else { Self::exactly(value) }
    }

    /// `rising` must never decrease.
    fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        let low = rising(self.0);
        Self(low, if self.0 == self.1 { low } else { rising(self.1) })
    }

    fn hull(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn contains(self, value: f64) -> bool {
        let is_nan = self.0.is_nan() || self.1.is_nan();
        if is_nan { value.is_nan() } else { (self.0..=self.1).contains(&value) }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(low, high) if low < high => write!(f, "from {low:?} to {high:?}"),
            Self(value, _) => write!(f, "{value:?}"),
        }
    }
}

/// What the contracts allow for one product, worked out once for all its elements.
pub(super) struct Rules {
    integer_factors: bool,
    /// The sum may be off by `relative·Σ|a·b| + absolute`.
    relative: f64,
    absolute: f64,
    /// Whole numbers add exactly while `Σ|a·b|` is at most this.
    exact_up_to: f64,
    /// The type that the epilogue computes in.
    arithmetic: ElementType,
    alpha: f64,
    beta: f64,
    activation: Option<Activation>,
    output: ElementType,
}

impl Rules {
    pub fn new(product: &Product<'_>, output: ElementType) -> Self {
        let Product { a, alpha, beta, activation, precision, .. } = *product;
        let beta = if product.c.is_some() { beta } else { 1.0 };
        let power = |exponent| 2f64.powi(exponent);
        // What one addition may lose: a whole last place of f32, as tensor cores truncate, and for
        // f64 a half each here and there. A sum may also lose whatever is below the normal range.
        let (step, underflow, exact_up_to) = match (a.ty, precision) {
            (F64, _) => (power(-52), power(-1022), power(52)),
            (_, Precision::F16Accumulation) => (power(-11), power(-24), power(11)),
            _ => (power(-23), power(-126), power(23)),
        };
        let factors = if precision == Precision::Tf32 { power(-9) + power(-20) } else { 0.0 };
        let k = product.depth() as f64;

        let terms = [product.c, product.bias].into_iter().flatten().map(|term| term.ty);
        let types = terms.chain([a.ty, output]);
        let integral = output == I32
            && !types.clone().any(ElementType::is_float)
            && matches!(activation, None | Some(Activation::Relu))
            && [alpha, beta].iter().all(|&scale| f64::from(scale as i32) == scale);
        let float = if types.clone().any(|ty| ty == F64) { F64 } else { F32 };
        let arithmetic = if integral { I32 } else { float };
        Self {
            integer_factors: !a.ty.is_float(),
            relative: factors + (k + 2.0) * step,
            absolute: k * underflow,
            exact_up_to,
            arithmetic,
            alpha: arithmetic.round(alpha),
            beta: arithmetic.round(beta),
            activation,
            output,
        }
    }

    /// What the accumulator may hold, given `Σ a·b`, `Σ |a·b|` and whether all factors are whole.
    pub fn sum(&self, sum: f64, magnitude: f64, whole: bool) -> Range {
        if self.integer_factors {
            Range::exactly(wrap(sum as i64))
        } else if whole && magnitude <= self.exact_up_to {
            Range::exactly(sum)
        } else {
            Range::around(sum, self.relative * magnitude + self.absolute)
        }
    }

    /// What D may hold, given the accumulator and this element of C and of the bias.
    pub fn finish(&self, sum: Range, c: Option<f64>, bias: Option<f64>) -> Range {
        let mut x = self.scale(self.alpha, sum);
        if let Some(c) = c {
            x = self.add(x, self.scale(self.beta, Range::exactly(c)));
        }
        if let Some(bias) = bias {
            x = self.add(x, Range::exactly(self.round(bias)));
        }
        // A product may have been left unrounded for an addition that never came.
        x = x.map(|x| self.round(x));
        if let Some(activation) = self.activation {
            x = self.activate(activation, x);
        }
        x.map(|x| self.output.round(x))
    }

    fn round(&self, x: f64) -> f64 {
        match self.arithmetic {
            F32 => f64::from(x as f32),
            I32 => wrap(x as i64),
            _ => x,
        }
    }

    fn add(&self, x: Range, y: Range) -> Range {
        Range(self.round(x.0 + y.0), self.round(x.1 + y.1))
    }

    fn scale(&self, scale: f64, x: Range) -> Range {
        if self.arithmetic == I32 {
            return Range::exactly(wrap(scale as i64 * x.0 as i64));
        }
        let product = |x: f64| {
            let x = self.round(x);
            let (wide, rounded) = (scale * x, self.round(scale * x));
            // Integer products are the same everywhere. With floats, a shader compiler may fuse
            // this multiplication into the addition that follows.
            if self.integer_factors || !rounded.is_finite() {
                Range::exactly(rounded)
            } else if self.arithmetic == F64 && scale.mul_add(x, -wide) != 0.0 {
                Range(wide.next_down(), wide.next_up())
            } else {
                Range::exactly(rounded).hull(Range::exactly(wide))
            }
        };
        if x.0 == x.1 { product(x.0) } else { product(x.0).hull(product(x.1)) }
    }

    fn activate(&self, activation: Activation, x: Range) -> Range {
        // A gate is a rising function from 0 to 1. `lowest` is where x times it is least.
        let gated = |gate: fn(f64) -> f64, lowest: f64| {
            let value = |x: f64| Range::exactly(if gate(x) == 0.0 { 0.0 } else { x * gate(x) });
            let others = [x.1, lowest].into_iter().filter(|&other| x.0 < other && other <= x.1);
            others.map(value).fold(value(x.0), Range::hull)
        };
        let exact = match activation {
            Activation::Relu => return x.map(|x| if x < 0.0 { 0.0 } else { x }),
            Activation::Sigmoid => x.map(logistic),
            Activation::Tanh => x.map(f64::tanh),
            Activation::Silu => gated(logistic, -1.278_464_542_761_074),
            Activation::Gelu => gated(normal, -0.751_791_524_693_564),
            Activation::GeluTanh => gated(normal_by_tanh, -0.752_461_422_071_016),
        };
        let epsilon = if self.arithmetic == F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let near = |y: f64| Range::around(y, ACTIVATION_EPSILONS * epsilon * (1.0 + y.abs()));
        Range(near(exact.0).0, near(exact.1).1)
    }
}

fn wrap(x: i64) -> f64 {
    f64::from(x as i32)
}

fn logistic(x: f64) -> f64 {
    0.5 + 0.5 * (0.5 * x).tanh()
}

fn normal(x: f64) -> f64 {
    0.5 + 0.5 * libm::erf(x / consts::SQRT_2)
}

fn normal_by_tanh(x: f64) -> f64 {
    0.5 + 0.5 * ((2.0 / consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()
}
