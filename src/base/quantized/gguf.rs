//! GGUF's blocks.

use std::{array, fmt, str::FromStr};

use super::{
    CHUNK, Code, Encoded, Encoding, Offset, SUPER_BLOCK, Scaling,
    rows::{Row, check_extents, check_length},
};
use crate::base::{
    error::{Error, Result, ensure, error},
    numeric::ElementType::{BF16, F16},
};

/// A type of quantised blocks in a GGUF file. It prints and parses as `q4_0`, `q4_k` or `iq4_nl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GgufType {
    /// 4 bits, and a scale for each 32.
    Q4_0,
    /// 4 bits, and a scale and a minimum for each 32.
    Q4_1,
    /// 5 bits, and a scale for each 32.
    Q5_0,
    /// 5 bits, and a scale and a minimum for each 32.
    Q5_1,
    /// 8 bits, and a scale for each 32.
    Q8_0,
    /// 4 bits in blocks of 256, with a 6-bit scale and minimum for each 32.
    Q4K,
    /// 5 bits in blocks of 256, with a 6-bit scale and minimum for each 32.
    Q5K,
    /// 6 bits in blocks of 256, with an 8-bit scale for each 16.
    Q6K,
    /// Sixteen uneven levels, and a scale for each 32.
    Iq4Nl,
    /// Those levels in blocks of 256, with a 6-bit scale for each 32.
    Iq4Xs,
    /// 4-bit floats, and a power of two for each 32.
    Mxfp4,
}

use GgufType::*;

impl GgufType {
    /// Every type.
    pub const ALL: &[Self] = &[Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K, Iq4Nl, Iq4Xs, Mxfp4];

    /// The weights in a block.
    pub const fn block_len(self) -> usize {
        if matches!(self, Q4K | Q5K | Q6K | Iq4Xs) { SUPER_BLOCK } else { CHUNK }
    }

    /// The bytes in a block.
    pub const fn block_bytes(self) -> usize {
        self.facts().1
    }

    const fn facts(self) -> (&'static str, usize, Encoding) {
        const fn flat(code: Code, offset: Offset) -> Encoding {
            Encoding::grouped(code, CHUNK as u32, F16, offset)
        }
        const fn nested(code: Code, minimums: bool) -> Encoding {
            Encoding { code, scaling: Scaling::Nested { minimums } }
        }
        match self {
            Q4_0 => ("q4_0", 18, flat(Code::Unsigned(4), Offset::None)),
            Q4_1 => ("q4_1", 20, flat(Code::Unsigned(4), Offset::Biases)),
            Q5_0 => ("q5_0", 22, flat(Code::Unsigned(5), Offset::None)),
            Q5_1 => ("q5_1", 24, flat(Code::Unsigned(5), Offset::Biases)),
            Q8_0 => ("q8_0", 34, flat(Code::Unsigned(8), Offset::None)),
            Q4K => ("q4_k", 144, nested(Code::Unsigned(4), true)),
            Q5K => ("q5_k", 176, nested(Code::Unsigned(5), true)),
            Q6K => ("q6_k", 210, nested(Code::Unsigned(6), false)),
            Iq4Nl => ("iq4_nl", 18, flat(Code::Nonlinear, Offset::None)),
            Iq4Xs => ("iq4_xs", 136, nested(Code::Nonlinear, false)),
            Mxfp4 => ("mxfp4", 17, Encoding::grouped(Code::E2M1, CHUNK as u32, BF16, Offset::None)),
        }
    }

    pub(crate) fn encoding(self) -> Encoding {
        self.facts().2
    }

    pub(crate) fn encode(self, extents @ [n, k]: [usize; 2], bytes: &[u8]) -> Result<Encoded> {
        check_extents(extents)?;
        let (len, size) = (self.block_len(), self.block_bytes());
        ensure!(
            k.is_multiple_of(len),
            InvalidLayout,
            "rows of {self} are whole blocks of {len} weights, so K cannot be {k}"
        );
        let row_bytes = k / len * size;
        check_length("bytes", bytes.len(), n * row_bytes, &format!("a {n}x{k} {self} weight"))?;
        Encoded::new(self.encoding(), extents, |index, row| {
            for (at, block) in bytes[index * row_bytes..][..row_bytes].chunks(size).enumerate() {
                self.write(block, at, row);
            }
        })
    }

    /// Makes `block` the one `at` this place in `row`.
    fn write(self, block: &[u8], at: usize, row: &mut Row) {
        let half = |byte: usize| F16.load_raw(&block[byte..], 0);
        match self {
            Q4_0 | Q4_1 | Q5_0 | Q5_1 | Iq4Nl => {
                let (head, nibbles) = block.split_at(block.len() - 16);
                let mut codes = split_nibbles(nibbles);
                if matches!(self, Q5_0 | Q5_1) {
                    let fifth = &head[head.len() - 4..];
                    codes = array::from_fn(|i| codes[i] | (fifth[i / 8] >> (i % 8) & 1) << 4);
                }
                row.set_chunk(at, codes);
                row.set_scale(at, half(0));
                if matches!(self, Q4_1 | Q5_1) {
                    row.set_offset(at, half(2));
                }
            }
            Q8_0 => {
                row.set_chunk(at, array::from_fn(|i| block[2 + i] ^ 0x80));
                row.set_scale(at, half(0));
            }
            Mxfp4 => {
                row.set_chunk(at, split_nibbles(&block[1..]));
                // Half of 2^(e − 127), as the levels are doubled. The least two are subnormal.
                let scale = match u64::from(block[0]) {
                    255 => BF16.encode(f64::NAN),
                    e @ ..2 => 0x20 << e,
                    e => (e - 1) << 7,
                };
                row.set_scale(at, scale);
            }
            Q4K | Q5K => {
                row.set_offset(at, half(0) | half(2) << 16);
                let (six, (fifth, nibbles)) =
                    (&block[4..16], block[16..].split_at(block.len() - 16 - 128));
                for g in 0..8 {
                    let codes = array::from_fn(|l| {
                        let high = fifth.get(l).map_or(0, |bits| bits >> g & 1);
                        nibbles[g / 2 * 32 + l] >> (g % 2 * 4) & 15 | high << 4
                    });
                    row.set_chunk(8 * at + g, codes);
                    let pair = [0, 1].map(|which| match g {
                        ..4 => six[g + 4 * which] & 63,
                        _ => six[g + 4] >> (4 * which) & 15 | six[g - 4 + 4 * which] >> 6 << 4,
                    });
                    row.set_scale(8 * at + g, u16::from_le_bytes(pair).into());
                }
            }
            Q6K => {
                row.set_offset(at, half(208));
                for (h, g) in (0..8).map(|chunk| (chunk / 4, chunk % 4)) {
                    let (low, high) = (&block[64 * h + g % 2 * 32..], &block[128 + 32 * h..]);
                    let codes = array::from_fn(|l| {
                        low[l] >> (g / 2 * 4) & 15 | (high[l] >> (2 * g) & 3) << 4
                    });
                    row.set_chunk(8 * at + 4 * h + g, codes);
                }
                (0..16).for_each(|i| row.set_scale(16 * at + i, block[192 + i].into()));
            }
            Iq4Xs => {
                row.set_offset(at, half(0));
                for g in 0..8 {
                    row.set_chunk(8 * at + g, split_nibbles(&block[8 + 16 * g..]));
                    let high = block[2 + g / 4] >> (g % 4 * 2) & 3;
                    let scale = (block[4 + g / 2] >> (g % 2 * 4) & 15 | high << 4).wrapping_sub(32);
                    (0..2).for_each(|i| row.set_scale(16 * at + 2 * g + i, scale.into()));
                }
            }
        }
    }
}

/// The low nibbles of sixteen bytes, and then the high ones.
fn split_nibbles(bytes: &[u8]) -> [u8; CHUNK] {
    array::from_fn(|i| bytes[i % 16] >> (i / 16 * 4) & 15)
}

impl fmt::Display for GgufType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.facts().0)
    }
}

impl FromStr for GgufType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_named = |ty: &Self| ty.facts().0.eq_ignore_ascii_case(text);
        Self::ALL.iter().copied().find(is_named).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|ty| ty.facts().0).collect();
            error!(NotSupported, "unknown GGUF type {text:?}: the types are {}", names.join(", "))
        })
    }
}
