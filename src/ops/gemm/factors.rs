//! The types that can be multiplied.

use std::fmt;

use crate::base::{
    error::{Result, ensure},
    numeric::ElementType::{self, B1, BF16, F16, F32, I16, I32},
    quantized::Encoding,
};

/// How much accuracy a product may give up for speed. This is a permission: a kernel that has no
/// faster arithmetic computes at full precision. One that is not for the factors' type is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Exact factors; 16-bit floats are summed in `f32`.
    #[default]
    Full,
    /// `f32` and `cf32` factors may be rounded to TF32's 11 significant bits.
    Tf32,
    /// `f16` products may be summed in `f16`.
    F16Accumulation,
}

/// The types of A and B and the precision asked for: what decides which families can serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Factors {
    pub a: ElementType,
    /// For `weights`, what they are decoded to.
    pub b: ElementType,
    pub precision: Precision,
    /// How B is quantised. An A of 8-bit floats then has a scale for each block of a row.
    pub weights: Option<Encoding>,
}

impl Factors {
    pub const fn of(ty: ElementType, precision: Precision) -> Self {
        Self { a: ty, b: ty, precision, weights: None }
    }

    pub fn new(a: ElementType, b: ElementType, precision: Precision) -> Result<Self> {
        let factors = Self { b, ..Self::of(a, precision) };
        let (wide, narrow) = (factors.wider(), if a == factors.wider() { b } else { a });
        let is_twin = a.is_float() == b.is_float() && a.bits() == b.bits() && a.bits() <= 8;
        let holds_other = wide.is_float()
            && !wide.is_complex()
            && wide.bits() > narrow.bits().max(8)
            && !matches!(narrow, B1 | I16 | I32);
        ensure!(
            a == b || is_twin || holds_other,
            InvalidProblem,
            "A is {a} but B is {b}: convert one, as only integers of one width, 8-bit floats, or a \
             float and a narrower type can be mixed"
        );
        let is_factor = !matches!(a, I16 | I32);
        ensure!(is_factor, NotSupported, "{a} matrices cannot be multiplied: convert them to f64");
        let needed = match precision {
            Precision::Full => wide.real(),
            Precision::Tf32 => F32,
            Precision::F16Accumulation => F16,
        };
        let allowed = wide.real() == needed;
        ensure!(allowed, InvalidProblem, "{precision:?} is for {needed}, but A and B are {wide}");
        Ok(factors)
    }

    /// Every valid combination of real types of one width.
    pub fn all() -> impl Iterator<Item = Self> {
        let precisions = [Precision::Full, Precision::Tf32, Precision::F16Accumulation];
        let pairs = ElementType::ALL.into_iter().flat_map(|a| ElementType::ALL.map(|b| (a, b)));
        let pairs = pairs.filter(|(a, b)| !a.is_complex() && a.bits() == b.bits());
        pairs.flat_map(move |(a, b)| precisions.map(|p| Self::new(a, b, p))).flatten()
    }

    /// The type that holds the other's values, or A's.
    pub fn wider(self) -> ElementType {
        if self.b.bits() > self.a.bits() { self.b } else { self.a }
    }

    /// The types of their real and imaginary parts.
    pub fn real(self) -> Self {
        Self { a: self.a.real(), b: self.b.real(), ..self }
    }

    /// [`real`](Self::real), in types of one width.
    pub fn uniform(self) -> Self {
        let is_mixed = self.a.bits() != self.b.bits();
        if is_mixed { Self { a: self.wider(), b: self.wider(), ..self } } else { self.real() }
    }

    /// For plain arithmetic, which widens each factor by itself.
    pub fn for_arithmetic(self) -> Self {
        match self.weights {
            Some(_) => Self { a: if self.a.is_fp8() { F32 } else { self.a }, b: F32, ..self },
            None if self.a.widened() == self.b.widened() => self.real(),
            None => self.uniform(),
        }
    }

    /// [`uniform`](Self::uniform), with 8-bit floats as `f16`, which holds them exactly. Scaled ones
    /// need the range of `bf16`.
    pub fn without_fp8(self) -> Self {
        let ty = if self.weights.is_some() { BF16 } else { F16 };
        if self.wider().is_fp8() { Self { a: ty, b: ty, ..self } } else { self.uniform() }
    }

    /// Of what a family takes: the encoding that its kernels decode, and do not multiply as it is.
    pub fn decoded(self) -> Option<Encoding> {
        self.weights.filter(|_| !self.a.is_fp8())
    }

    /// Of the same: whether its kernels multiply blocks of FP8, and scale their sums.
    pub fn scales_sums(self) -> bool {
        self.weights.is_some() && self.a.is_fp8()
    }

    /// The type in which the epilogue receives the sum.
    pub fn accumulator(self) -> ElementType {
        self.wider().widened()
    }
}

impl fmt::Display for Factors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.precision {
            Precision::Tf32 if self.a.is_complex() => f.write_str("complex tf32"),
            Precision::Tf32 => f.write_str("tf32"),
            Precision::F16Accumulation => f.write_str("f16 summed in f16"),
            Precision::Full if self.a == self.b || self.weights.is_some() => {
                write!(f, "{}", self.a)
            }
            Precision::Full => write!(f, "{} by {}", self.a, self.b),
        }?;
        self.weights.map_or(Ok(()), |encoding| write!(f, " by {encoding}"))
    }
}
