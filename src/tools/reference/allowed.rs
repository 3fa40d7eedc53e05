//! The values that one element of a result may take.
//!
//! The sum is known to within a bound. Rounding never reorders two numbers, so the ends of that
//! range are carried through the epilogue's own roundings, and an exact sum gives an exact result.

use num_complex::Complex;

use super::{Product, Range, activation, format::rounded};
use crate::{
    base::numeric::{
        ElementType::{self, F32, F64, I32},
        Rounding,
    },
    codegen::formula::Activation,
    ops::gemm::Precision,
};

/// What the contracts allow for one product, worked out once for all its elements.
pub(super) struct Rules {
    integer_factors: bool,
    /// The sum may be off by `relative·Σ|a·b| + absolute`.
    relative: f64,
    absolute: f64,
    /// Whole numbers add exactly while `Σ|a·b|` is at most this.
    exact_up_to: f64,
    /// Whether nothing is scaled, and integers are only added.
    adds_integers: bool,
    /// The type that the epilogue computes in.
    arithmetic: ElementType,
    alpha: Complex<f64>,
    beta: Complex<f64>,
    activation: Option<Activation>,
    /// The type of a part of D.
    output: ElementType,
    rounding: Rounding,
}

impl Rules {
    pub fn new(product: &Product<'_>, output: ElementType) -> Self {
        let Product { a, alpha, beta, activation, precision, rounding, .. } = *product;
        let beta = if product.c.is_some() { beta } else { 1.0.into() };
        let power = |exponent| 2f64.powi(exponent);
        // What one addition may lose: a whole last place of f32, as tensor cores truncate, and for
        // f64 a half each here and there. A sum may also lose whatever is below the normal range.
        let (step, underflow, exact_up_to) = match (a.ty.real(), precision) {
            (F64, _) => (power(-52), power(-1022), power(52)),
            (_, Precision::F16Accumulation) => (power(-11), power(-24), power(11)),
            _ => (power(-23), power(-126), power(23)),
        };
        // TF32 rounds both factors. A short sum, which cuts its terms to 13 bits, is held to the same.
        let coarse = precision == Precision::Tf32 || (product.short_sums && a.ty.is_fp8());
        let factors = match precision {
            _ if coarse => power(-9) + power(-20),
            // Each part is rounded, the two low ones never meet, and the rest are three sums.
            Precision::SplitF32 => power(-20),
            _ => 0.0,
        };
        let k = (product.depth() * a.ty.parts()) as f64;

        let terms = [product.c, product.bias].into_iter().flatten().map(|term| term.ty);
        let types = terms.clone().chain([a.ty, output]);
        let of_integers = !terms.chain([a.ty]).any(ElementType::is_float)
            && matches!(activation, None | Some(Activation::Relu));
        let is_unscaled = alpha == Complex::ONE && [Complex::ONE, Complex::ZERO].contains(&beta);
        let integral = output == I32
            && of_integers
            && [alpha, beta].iter().all(|scale| f64::from(scale.re as i32) == scale.re);
        let float = if types.clone().any(|ty| ty.real() == F64) { F64 } else { F32 };
        let arithmetic = if integral { I32 } else { float };
        let round = |x: Complex<f64>| Complex::new(arithmetic.round(x.re), arithmetic.round(x.im));
        Self {
            integer_factors: !a.ty.is_float(),
            relative: factors + (k + 2.0) * step,
            absolute: k * underflow,
            exact_up_to,
            adds_integers: of_integers && is_unscaled && !integral,
            arithmetic,
            alpha: round(alpha),
            beta: round(beta),
            activation,
            output: output.real(),
            rounding,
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

    /// What each part of D may hold, given those of the accumulator, of C and of the bias.
    pub fn finish(
        &self,
        sum: [Range; 2],
        c: Option<Complex<f64>>,
        bias: Option<Complex<f64>>,
        part: usize,
    ) -> Range {
        let parts = |x: Complex<f64>| [x.re, x.im].map(|x| Range::exactly(self.round(x)));
        let mut x = self.scale_part(self.alpha, sum, part);
        if let Some(c) = c {
            x = self.add(x, self.scale_part(self.beta, parts(c), part));
        }
        if let Some(bias) = bias {
            x = self.add(x, parts(bias)[part]);
        }
        // A product may have been left unrounded for an addition that never came.
        x = x.map(|x| self.round(x));
        if let Some(activation) = self.activation {
            x = activation::allowed(activation, x, self.arithmetic);
        }
        if self.adds_integers && part == 0 {
            let total = sum[0].0 + [c, bias].iter().flatten().map(|x| x.re).sum::<f64>();
            let exact =
                Range::exactly(if self.activation.is_some() { total.max(0.0) } else { total });
            // Where `i32` may wrap, floats take over.
            x = if total.abs() < f64::from(i32::MAX - 8192) { exact } else { exact.hull(x) };
        }
        match self.rounding {
            // This is much the faster, and the checks of conversions hold the two together.
            Rounding::NearestEven => x.map(|x| self.output.round(x)),
            rounding => x.map(|x| rounded(self.output, x, rounding)),
        }
    }

    /// One part of a complex product.
    fn scale_part(&self, scale: Complex<f64>, x: [Range; 2], part: usize) -> Range {
        let straight = self.scale(scale.re, x[part]);
        let crossed = if part == 0 { -scale.im } else { scale.im };
        if crossed == 0.0 { straight } else { self.add(straight, self.scale(crossed, x[1 - part])) }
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
}

fn wrap(x: i64) -> f64 {
    f64::from(x as i32)
}
