//! Element types, their storage, and conversion between them.

mod convert;
mod element;
mod scalar;

use std::{fmt, str::FromStr};

pub use convert::Rounding;
pub(crate) use convert::round_to_odd;
pub use element::{B1, E4M3, E5M2, Element, I4, U4, pack, unpack};
pub(crate) use element::{packed_bytes, unpack_into};
pub use scalar::Scalar;

use super::error::{Error, Result, error};

/// An element type as a run-time value. It prints and parses in lower case (`f16`, `i8`, `cf32`);
/// CUTLASS's `s4`, `s8`, `s16` and `s32` parse too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ElementType {
    /// IEEE half precision.
    F16,
    /// bfloat16.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// Signed 8-bit integer.
    I8,
    /// Unsigned 8-bit integer.
    U8,
    /// Signed 4-bit integer, two to a byte.
    I4,
    /// Unsigned 4-bit integer, two to a byte.
    U4,
    /// One bit, eight to a byte. A product of these counts the positions that differ.
    B1,
    /// Signed 32-bit integer: an output, never a factor.
    I32,
    /// Signed 16-bit integer: an output, never a factor.
    I16,
    /// An 8-bit float with 3 bits of mantissa, up to 448, and no infinity.
    E4M3,
    /// An 8-bit float with 2 bits of mantissa, up to 57,344.
    E5M2,
    /// A real and an imaginary `f32`.
    CF32,
    /// A real and an imaginary `f64`.
    CF64,
}

use ElementType::*;

impl ElementType {
    pub(crate) const ALL: [Self; 15] =
        [F16, BF16, F32, F64, I8, U8, I4, U4, B1, I32, I16, E4M3, E5M2, CF32, CF64];

    /// The width of one element in memory.
    pub const fn bits(self) -> u32 {
        match self {
            B1 => 1,
            I4 | U4 => 4,
            I8 | U8 | E4M3 | E5M2 => 8,
            F16 | BF16 | I16 => 16,
            F32 | I32 => 32,
            F64 | CF32 => 64,
            CF64 => 128,
        }
    }

    /// Whether this is a floating-point type, real or complex.
    pub const fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64 | E4M3 | E5M2 | CF32 | CF64)
    }

    /// Whether an element has an imaginary part.
    pub const fn is_complex(self) -> bool {
        matches!(self, CF32 | CF64)
    }

    /// The type that a product of these is usually stored in: their own, but `i32` for integers
    /// and `bf16` for 8-bit floats.
    pub const fn default_output(self) -> Self {
        match self {
            E4M3 | E5M2 => BF16,
            _ if self.is_float() => self,
            _ => I32,
        }
    }

    /// The type of each of an element's [parts](Self::parts).
    pub(crate) const fn real(self) -> Self {
        match self {
            CF32 => F32,
            CF64 => F64,
            _ => self,
        }
    }

    /// How many real numbers make an element.
    pub(crate) const fn parts(self) -> usize {
        if self.is_complex() { 2 } else { 1 }
    }

    pub(crate) const fn is_fp8(self) -> bool {
        matches!(self, E4M3 | E5M2)
    }

    /// A type of the same width that arithmetic passes through with every bit intact.
    pub(crate) const fn verbatim(self) -> Self {
        match self {
            E4M3 | E5M2 => U8,
            F16 | BF16 => I16,
            F32 => I32,
            _ => self,
        }
    }

    pub(crate) const fn name(self) -> &'static str {
        match self {
            F16 => "f16",
            BF16 => "bf16",
            F32 => "f32",
            F64 => "f64",
            I8 => "i8",
            U8 => "u8",
            I4 => "i4",
            U4 => "u4",
            B1 => "b1",
            I32 => "i32",
            I16 => "i16",
            E4M3 => "e4m3",
            E5M2 => "e5m2",
            CF32 => "cf32",
            CF64 => "cf64",
        }
    }

    pub(crate) const fn is_signed(self) -> bool {
        !matches!(self, U8 | U4 | B1)
    }

    /// The arithmetic type that holds every value of this one: `f32`, `f64`, `i32` or complex.
    pub(crate) const fn widened(self) -> Self {
        match self {
            F64 | CF32 | CF64 => self,
            F16 | BF16 | F32 | E4M3 | E5M2 => F32,
            _ => I32,
        }
    }

    /// How many elements make 16 bytes, the widest access that a GPU thread has.
    pub(crate) const fn per_vector(self) -> u32 {
        128 / self.bits()
    }

    /// The bytes that `count` packed elements take, saturating.
    pub(crate) fn bytes(self, count: usize) -> usize {
        usize::try_from((count as u128 * u128::from(self.bits())).div_ceil(8)).unwrap_or(usize::MAX)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ElementType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_ascii_lowercase();
        let name = name.strip_prefix('s').map_or(name.clone(), |bits| format!("i{bits}"));
        Self::ALL.into_iter().find(|ty| ty.name() == name).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            error!(InvalidProblem, "unknown element type {text:?}: the types are {names}")
        })
    }
}
