//! The few encodings that every format of quantised weights is brought to.
//!
//! Each row of a weight is four sections: codes, their high bits, scales and offsets. Codes come in
//! chunks of 32, which are eight quads. Each quad is decoded as the four bytes of a word:
//!
//! | Bits | Quad j of a chunk, in each byte |
//! |---|---|
//! | 8 | Word j |
//! | 4 | Nibble j mod 2 of word j / 2 |
//! | 5 | That, below bit j of the chunk's word of high bits |
//! | 6 | That, below bit pair j mod 4 of its word j / 4 of high bits |

mod block_fp8;
mod checkpoint;
mod gguf;
mod groups;
mod rounded;
mod rows;

use std::fmt;

pub use checkpoint::{Checkpoint, GptqFormat};
pub use gguf::GgufType;
pub use groups::{Floats, Groups, Offsets};
pub(crate) use rows::Encoded;

use super::numeric::ElementType::{self, BF16, E4M3, F16, F32, I8, I16, I32, U8};

/// The codes that are packed together. Rows are padded to whole chunks.
pub(crate) const CHUNK: usize = 32;
/// The weights that share a [nested](Scaling::Nested) scale's two `f16`.
pub(crate) const SUPER_BLOCK: usize = 256;
/// The side of a [block](Scaling::Blocks) of FP8 weights, and the width of one of activations.
pub(crate) const FP8_BLOCK: usize = 128;

/// A weight is `scale · (level − zero point) + bias`, rounded once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encoding {
    pub code: Code,
    pub scaling: Scaling,
}

/// What level a code stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    /// Itself, in 4, 5, 6 or 8 bits.
    Unsigned(u32),
    /// One of GGUF's sixteen uneven levels.
    Nonlinear,
    /// A 4-bit float. Its level is twice its value, so that it is a whole number.
    E2M1,
    /// An `i8` or an 8-bit float.
    Byte(ElementType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scaling {
    None,
    /// A float for each `size` weights of a row.
    Groups {
        size: u32,
        ty: ElementType,
        offset: Offset,
    },
    /// An `f32` for each block, repeated in each of its rows.
    Blocks,
    /// Each super-block's offset is two `f16`, d and dmin, and each chunk has two bytes. With
    /// `minimums`, d times the first is its scale, and −dmin times the second its bias. Without,
    /// they are signed, and d times each is the scale of half the chunk.
    Nested {
        minimums: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Offset {
    /// The zero point is the middle of the codes' range.
    None,
    /// Floats, or `u8` of up to one more than the greatest code.
    ZeroPoints(ElementType),
    /// Of the scales' type.
    Biases,
}

/// Where a row's sections start, and its length, in bytes. The codes come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sections {
    pub high: usize,
    pub scales: usize,
    pub offsets: usize,
    pub pitch: usize,
}

/// How a kernel finds weights in a matrix of words, which holds whole rows of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Packing {
    pub encoding: Encoding,
    pub sections: Sections,
    /// The column that it starts from.
    pub first: usize,
}

/// The scales or the offsets of a row: one of type `ty` for each `span` weights.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plane {
    pub ty: ElementType,
    pub span: usize,
}

impl Packing {
    pub fn new(encoding: Encoding, k: usize) -> Self {
        Self { encoding, sections: encoding.sections(k), first: 0 }
    }

    pub fn skipping(self, columns: usize) -> Self {
        Self { first: self.first + columns, ..self }
    }
}

impl Code {
    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) => bits,
            Self::Nonlinear | Self::E2M1 => 4,
            Self::Byte(_) => 8,
        }
    }

    /// How many of its bits lie among the codes, and how many among the high bits.
    pub fn split(self) -> [usize; 2] {
        if self.bits() == 8 { [8, 0] } else { [4, self.bits() as usize - 4] }
    }

    /// Each code's level, if they are looked up.
    pub fn table(self) -> Option<[i8; 16]> {
        match self {
            Self::Nonlinear => {
                Some([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
            }
            Self::E2M1 => Some([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]),
            _ => None,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Byte(ty) if ty.is_float())
    }
}

impl Encoding {
    pub const BLOCK_FP8: Self = Self { code: Code::Byte(E4M3), scaling: Scaling::Blocks };

    pub const fn grouped(code: Code, size: u32, ty: ElementType, offset: Offset) -> Self {
        Self { code, scaling: Scaling::Groups { size, ty, offset } }
    }

    /// That of a plain matrix of `ty`, if kernels can read one as they do quantised weights.
    pub fn of_plain(ty: ElementType) -> Option<Self> {
        (ty == I8 || ty.is_fp8()).then_some(Self { code: Code::Byte(ty), scaling: Scaling::None })
    }

    /// The same, where neighbouring rows no longer share their scales.
    pub fn row_by_row(self) -> Self {
        match self.scaling {
            Scaling::Blocks => Self::grouped(self.code, FP8_BLOCK as u32, F32, Offset::None),
            _ => self,
        }
    }

    pub fn scales(self) -> Option<Plane> {
        let (ty, span) = match self.scaling {
            Scaling::None => return None,
            Scaling::Groups { size, ty, .. } => (ty, size as usize),
            Scaling::Blocks => (F32, FP8_BLOCK),
            Scaling::Nested { minimums: true } => (I16, CHUNK),
            Scaling::Nested { minimums: false } => (I8, CHUNK / 2),
        };
        Some(Plane { ty, span })
    }

    pub fn offsets(self) -> Option<Plane> {
        match (self.scaling, self.offset()) {
            (Scaling::Nested { .. }, _) => Some(Plane { ty: I32, span: SUPER_BLOCK }),
            (_, Offset::None) => None,
            (_, Offset::ZeroPoints(ty)) => self.scales().map(|scales| Plane { ty, ..scales }),
            (_, Offset::Biases) => self.scales(),
        }
    }

    pub fn offset(self) -> Offset {
        match self.scaling {
            Scaling::Groups { offset, .. } => offset,
            Scaling::Nested { minimums: true } => Offset::Biases,
            _ => Offset::None,
        }
    }

    pub fn is_nested(self) -> bool {
        matches!(self.scaling, Scaling::Nested { .. })
    }

    /// The zero point of all weights that have none of their own.
    pub fn zero_point(self) -> u32 {
        match (self.code, self.offset()) {
            (Code::Unsigned(bits), Offset::None) => 1 << (bits - 1),
            _ => 0,
        }
    }

    /// Whether arithmetic on pairs of `ty` gives its weights with one rounding. That takes whole
    /// levels and zero points which `ty` holds with a bit to spare, and scales of that very type.
    pub fn decodes_in(self, ty: ElementType) -> bool {
        let has_small_levels = matches!(self.code, Code::Unsigned(..=6) | Code::E2M1);
        let has_own_scales = self.scales().is_none_or(|scales| scales.ty == ty);
        let has_whole_zeros = !matches!(self.offset(), Offset::ZeroPoints(ty) if ty != U8);
        (ty == F16 || (ty == BF16 && has_small_levels))
            && !self.code.is_float()
            && has_own_scales
            && has_whole_zeros
    }

    /// For rows of `k` weights.
    pub fn sections(self, k: usize) -> Sections {
        let (padded, [low, high]) = (k.next_multiple_of(CHUNK), self.code.split());
        // Two `f32` may be loaded at once.
        let bytes = |plane: Option<Plane>| {
            plane
                .map_or(0, |Plane { ty, span }| ty.bytes(padded.div_ceil(span)).next_multiple_of(8))
        };
        let scales = (padded / 8 * (low + high)).next_multiple_of(8);
        let offsets = scales + bytes(self.scales());
        let end = offsets + bytes(self.offsets());
        // Long rows start at a sector of the cache.
        let pitch = end.next_multiple_of(if end > 2048 { 32 } else { 16 });
        Sections { high: padded / 8 * low, scales, offsets, pitch }
    }

    /// The bytes that a weight takes, with its share of the scales.
    pub fn bytes_per_weight(self) -> f64 {
        let share = |Plane { ty, span }| f64::from(ty.bits()) / span as f64;
        let planes = self.scales().into_iter().chain(self.offsets());
        (f64::from(self.code.bits()) + planes.map(share).sum::<f64>()) / 8.0
    }
}

/// As `u4-g128-f16-zu8`. It is a part of a kernel's signature, and of a tuning class.
impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Code::Unsigned(bits) => write!(f, "u{bits}"),
            Code::Nonlinear => f.write_str("nl4"),
            Code::E2M1 => f.write_str("e2m1"),
            Code::Byte(ty) => write!(f, "{ty}"),
        }?;
        match self.scaling {
            Scaling::None => f.write_str("-plain"),
            Scaling::Groups { size, ty, .. } => write!(f, "-g{size}-{ty}"),
            Scaling::Blocks => f.write_str("-blocks"),
            Scaling::Nested { .. } => f.write_str("-nested"),
        }?;
        match self.offset() {
            Offset::None => Ok(()),
            Offset::ZeroPoints(ty) => write!(f, "-z{ty}"),
            Offset::Biases => f.write_str("-biases"),
        }
    }
}
