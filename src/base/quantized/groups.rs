//! Integers in groups along K, each with a scale, as ONNX and MLX store them.

use bytemuck::cast_slice;
use half::{bf16, f16};

use super::{
    CHUNK, Code, Encoded, Encoding, Offset,
    rows::{check_extents, check_length},
};
use crate::base::{
    error::{Result, ensure},
    numeric::ElementType::{self, BF16, F16, F32, U8},
};

/// Floats on the host, of any type that weights and scales are stored in.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named for its type")]
pub enum Floats<'a> {
    F16(&'a [f16]),
    BF16(&'a [bf16]),
    F32(&'a [f32]),
}

/// An N × K weight of unsigned integers, as in ONNX's `MatMulNBits` and in MLX.
#[derive(Clone, Copy, Debug)]
pub struct Groups<'a> {
    /// The width of a code: 4, 5, 6 or 8.
    pub bits: u32,
    /// How many weights of a row share a scale: 16, a multiple of 32, or all of them.
    pub size: usize,
    /// Each row's codes, lowest bits first, padded to whole groups.
    pub codes: &'a [u8],
    /// N × ⌈K / size⌉.
    pub scales: Floats<'a>,
    /// How codes become signed.
    pub offsets: Offsets<'a>,
}

/// What each of [`Groups`] has beside its scale.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Offsets<'a> {
    /// Nothing: a weight is `scale · (code − 2^(bits − 1))`.
    None,
    /// A weight is `scale · (code − zero point)`. These are packed as the codes are, with each row
    /// padded to whole bytes.
    PackedZeroPoints(&'a [u8]),
    /// The same, with zero points that are floats.
    ZeroPoints(Floats<'a>),
    /// A weight is `scale · code + bias`. They are of the scales' type.
    Biases(Floats<'a>),
}

impl<'a> Floats<'a> {
    fn parts(self) -> (ElementType, &'a [u8]) {
        match self {
            Self::F16(values) => (F16, cast_slice(values)),
            Self::BF16(values) => (BF16, cast_slice(values)),
            Self::F32(values) => (F32, cast_slice(values)),
        }
    }

    pub(super) fn ty(self) -> ElementType {
        self.parts().0
    }

    pub(super) fn len(self) -> usize {
        self.parts().1.len() / self.ty().bytes(1)
    }

    pub(super) fn bits(self, index: usize) -> u64 {
        self.ty().load_raw(self.parts().1, index)
    }

    pub(super) fn get(self, index: usize) -> f32 {
        match self {
            Self::F16(values) => values[index].to_f32(),
            Self::BF16(values) => values[index].to_f32(),
            Self::F32(values) => values[index],
        }
    }
}

/// Field `index` of a stream of bits, lowest first.
pub(super) fn field(bytes: &[u8], bits: u32, index: usize) -> u8 {
    let at = index * bits as usize;
    let pair = [bytes[at / 8], bytes.get(at / 8 + 1).copied().unwrap_or(0)];
    (u16::from_le_bytes(pair) >> (at % 8)) as u8 & u8::MAX >> (8 - bits)
}

/// The shape of a grouped weight, checked.
#[derive(Clone, Copy)]
pub(super) struct Grouping {
    extents: [usize; 2],
    bits: u32,
    pub size: usize,
    /// The groups in a row.
    pub count: usize,
}

impl Grouping {
    pub fn new(extents @ [_, k]: [usize; 2], bits: u32, size: usize) -> Result<Self> {
        check_extents(extents)?;
        let is_known = matches!(bits, 4 | 5 | 6 | 8);
        ensure!(is_known, NotSupported, "codes can have 4, 5, 6 or 8 bits, not {bits}");
        let is_chunked = size == CHUNK / 2 || size.is_multiple_of(CHUNK);
        ensure!(
            size > 0 && (is_chunked || size >= k),
            NotSupported,
            "a group is 16 weights, a multiple of 32 or a whole row, not {size}"
        );
        // One kernel serves whole rows of every length.
        let own = if size >= k && !(is_chunked && size <= 256) { 1 << 31 } else { size };
        Ok(Self { extents, bits, size: own, count: k.div_ceil(size) })
    }

    /// How zero points of these values are stored. They are floats of type `ty` if nothing less will do.
    pub fn zero_points(self, values: impl Iterator<Item = f32> + Clone, ty: ElementType) -> Offset {
        let range = (1u32 << self.bits) as f32;
        if values.clone().all(|x| x == range / 2.0) {
            return Offset::None;
        }
        let is_byte = |x: f32| x == f32::from(x as u8) && x <= range;
        Offset::ZeroPoints(if values.into_iter().all(is_byte) { U8 } else { ty })
    }

    /// `code` takes a row and a column. `group` takes a row and a group, and gives the bits of its
    /// scale, which is a `ty`, and the value of its offset.
    pub fn encode(
        self,
        (ty, offset): (ElementType, Offset),
        code: impl Fn(usize, usize) -> u8 + Sync,
        group: impl Fn(usize, usize) -> (u64, f32) + Sync,
    ) -> Result<Encoded> {
        let encoding = Encoding::grouped(Code::Unsigned(self.bits), self.size as u32, ty, offset);
        Encoded::new(encoding, self.extents, |index, row| {
            row.set_codes(self.extents[1], |column| code(index, column));
            for at in 0..self.count {
                let (scale, value) = group(index, at);
                row.set_scale(at, scale);
                row.set_offset(at, encoding.offsets().map_or(0, |x| x.ty.encode(value.into())));
            }
        })
    }
}

impl Groups<'_> {
    pub(crate) fn encode(self, extents @ [n, k]: [usize; 2]) -> Result<Encoded> {
        let Self { bits, size, codes, scales, offsets } = self;
        let grouping @ Grouping { count, .. } = Grouping::new(extents, bits, size)?;
        let of = format!("a {n}x{k} weight of {bits} bits in groups of {size}");
        let row_bytes = |fields: usize| fields.saturating_mul(bits as usize).div_ceil(8);
        let [pitch, zeros_pitch] = [count.saturating_mul(size), count].map(row_bytes);
        check_length("bytes of codes", codes.len(), n.saturating_mul(pitch), &of)?;
        check_length("scales", scales.len(), n * count, &of)?;
        match offsets {
            Offsets::None => Ok(()),
            Offsets::PackedZeroPoints(x) => {
                check_length("bytes of zero points", x.len(), n * zeros_pitch, &of)
            }
            Offsets::ZeroPoints(x) => check_length("zero points", x.len(), n * count, &of),
            Offsets::Biases(x) => check_length("biases", x.len(), n * count, &of),
        }?;
        let value = |row: usize, group: usize| match offsets {
            Offsets::None => 0.0,
            Offsets::PackedZeroPoints(x) => field(&x[row * zeros_pitch..], bits, group).into(),
            Offsets::ZeroPoints(x) | Offsets::Biases(x) => x.get(row * count + group),
        };
        let values = (0..n * count).map(|at| value(at / count, at % count));
        let offset = match offsets {
            Offsets::None => Offset::None,
            Offsets::PackedZeroPoints(_) => grouping.zero_points(values, F16),
            Offsets::ZeroPoints(x) => grouping.zero_points(values, x.ty()),
            Offsets::Biases(biases) => {
                let [own, other] = [scales.ty(), biases.ty()];
                ensure!(
                    own == other,
                    InvalidProblem,
                    "the scales are {own}, but the biases {other}"
                );
                Offset::Biases
            }
        };
        grouping.encode(
            (scales.ty(), offset),
            |row, column| field(&codes[row * pitch..], bits, column),
            |row, group| (scales.bits(row * count + group), value(row, group)),
        )
    }
}
