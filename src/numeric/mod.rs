//! Element types, their storage, and conversion between them.

mod convert;
mod element;

use std::{fmt, str::FromStr};

pub(crate) use convert::round_to_odd;
pub use element::{B1, Element, I4, U4, pack, unpack};
pub(crate) use element::{packed_bytes, unpack_with};

use crate::error::{Error, Result, error};

/// An element type as a run-time value. It prints and parses as its Rust name (`f16`, `i8`);
/// CUTLASS's `s4`, `s8` and `s32` parse too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
}

use ElementType::*;

impl ElementType {
    pub(crate) const ALL: [Self; 10] = [F16, BF16, F32, F64, I8, U8, I4, U4, B1, I32];

    /// The width of one element in memory.
    pub const fn bits(self) -> u32 {
        match self {
            B1 => 1,
            I4 | U4 => 4,
            I8 | U8 => 8,
            F16 | BF16 => 16,
            F32 | I32 => 32,
            F64 => 64,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    /// The type that a product of these is usually stored in: their own, or `i32` for integers.
    pub const fn default_output(self) -> Self {
        if self.is_float() { self } else { I32 }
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
        }
    }

    pub(crate) const fn is_signed(self) -> bool {
        !matches!(self, U8 | U4 | B1)
    }

    /// The arithmetic type that holds every value of this one: `f32`, `f64` or `i32`.
    pub(crate) const fn widened(self) -> Self {
        match self {
            F64 => F64,
            F16 | BF16 | F32 => F32,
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
