//! The types that can be multiplied.

use std::fmt;

use crate::base::{
    error::{Result, ensure},
    numeric::ElementType::{self, B1, BF16, F16, F32, I4, I8, I16, I32, U4, U8},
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
    /// `f32` factors may each be split in two narrower parts, which tensor cores multiply about as
    /// accurately as plain arithmetic does the whole. Where the parts are `f16`, as on V100, T4 and
    /// wgpu, the rows of A and the columns of B are scaled by powers of two, and an element keeps
    /// all its bits down to 2⁻²⁶ of its line's greatest.
    SplitF32,
    /// Where tensor cores take only `f16`, `bf16` factors may be scaled in the same way and converted.
    /// An element stays exact down to 2⁻²⁹ of its line's greatest.
    ScaledBf16,
}

impl Precision {
    /// Whether it allows the factors to be rewritten in another type.
    pub(crate) fn rewrites(self) -> bool {
        matches!(self, Self::SplitF32 | Self::ScaledBf16)
    }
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
            Precision::Tf32 | Precision::SplitF32 => F32,
            Precision::ScaledBf16 => BF16,
            Precision::F16Accumulation => F16,
        };
        let allowed = wide.real() == needed;
        ensure!(allowed, InvalidProblem, "{precision:?} is for {needed}, but A and B are {wide}");
        Ok(factors)
    }

    /// Every valid combination of real types of one width.
    pub fn all() -> impl Iterator<Item = Self> {
        use Precision::*;
        let precisions = [Full, Tf32, F16Accumulation, SplitF32, ScaledBf16];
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

    /// Without a permission to rewrite them.
    pub fn as_they_are(self) -> Self {
        if self.precision.rewrites() { Self { precision: Precision::Full, ..self } } else { self }
    }

    /// For plain arithmetic, which widens each factor by itself.
    pub fn for_arithmetic(self) -> Self {
        match self.weights {
            Some(_) => Self { a: if self.a.is_fp8() { F32 } else { self.a }, b: F32, ..self },
            None if self.a.widened() == self.b.widened() => self.real(),
            None => self.uniform(),
        }
        .as_they_are()
    }

    /// For tensor cores that take TF32 and `bf16`, but nothing narrower than a byte.
    pub fn in_whole_bytes(self) -> Self {
        let [a, b] = [self.a, self.b].map(|ty| match ty {
            I4 if !self.wider().is_float() => I8,
            U4 if !self.wider().is_float() => U8,
            _ => ty,
        });
        let own = Self { a, b, ..self }.uniform();
        if self.precision == Precision::ScaledBf16 { own.as_they_are() } else { own }
    }

    /// For tensor cores whose only narrow float is `f16`.
    pub fn in_halves(self) -> Self {
        match self.precision {
            Precision::SplitF32 => Self { a: F16, b: F16, ..self },
            Precision::ScaledBf16 => Self::of(F16, Precision::Full),
            _ => self.without_fp8(),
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

    /// Of the same: how many numbers its kernels are given for each element along K.
    pub fn parts(self) -> u32 {
        if self.precision == Precision::SplitF32 { 2 } else { 1 }
    }

    /// Of the same: whether the tensor cores' own sums are too coarse to be kept for all of K.
    pub fn promotes(self) -> bool {
        self.a.is_fp8() || self.parts() > 1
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
            Precision::SplitF32 => f.write_str("split f32"),
            Precision::ScaledBf16 => f.write_str("scaled bf16"),
            Precision::F16Accumulation => f.write_str("f16 summed in f16"),
            Precision::Full if self.a == self.b || self.weights.is_some() => {
                write!(f, "{}", self.a)
            }
            Precision::Full => write!(f, "{} by {}", self.a, self.b),
        }?;
        self.weights.map_or(Ok(()), |encoding| write!(f, " by {encoding}"))
    }
}
