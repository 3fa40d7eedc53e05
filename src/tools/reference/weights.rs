//! Random weights as each format's files hold them, and the value of each by the format's definition.

use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;

use super::Range;
use crate::{
    api::{device::Device, quantized::Quantized},
    base::{
        error::{Result, try_vec},
        numeric::ElementType::{self, BF16, E4M3, F16, F32},
        quantized::{Checkpoint, Floats, GgufType, GgufType::*, GptqFormat, Groups, Offsets},
    },
};

/// A way to store weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightFormat {
    /// Blocks of this type.
    Gguf(GgufType),
    /// Codes of so many bits in groups of this size, whose scales have this type.
    Grouped(Grouped, u32, usize, ElementType),
    /// DeepSeek's.
    BlockFp8,
}

/// How groups lie in a file, and what each has beside its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouped {
    /// ONNX's, with no zero points.
    Symmetric,
    /// ONNX's, with packed ones.
    Onnx,
    /// ONNX's, with fractions for zero points.
    OnnxFloats,
    /// MLX's, with biases.
    Mlx,
    /// GPTQ's first format.
    Gptq,
    /// Its second, with the inputs' groups shuffled.
    ActOrder,
    /// AWQ's.
    Awq,
}

/// An N × K weight. Its arrays are words, so that they are aligned for any type.
pub(crate) struct Sample {
    format: WeightFormat,
    pub extents: [usize; 2],
    codes: Vec<i32>,
    scales: Vec<i32>,
    offsets: Vec<i32>,
    groups: Vec<i32>,
}

const NONLINEAR: [i32; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const E2M1: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

/// Field `index` of a stream of bits, lowest first.
fn field(bytes: &[u8], bits: u32, index: usize) -> i32 {
    let bit = |i: usize| i32::from(bytes[i / 8] >> (i % 8) & 1);
    (0..bits as usize).map(|i| bit(index * bits as usize + i) << i).sum()
}

/// Of either sign, and such that weights of up to this many levels are of about 1.
fn scale(random: &mut Rng, levels: f64) -> f64 {
    (0.5 + random.f64()) / levels * if random.u8(..4) == 0 { -1.0 } else { 1.0 }
}

impl Sample {
    pub fn new(format: WeightFormat, extents @ [n, k]: [usize; 2], seed: u64) -> Result<Self> {
        let mut random = Rng::with_seed(seed);
        let mut own = Self {
            format,
            extents,
            codes: vec![],
            scales: vec![],
            offsets: vec![],
            groups: vec![],
        };
        for (array, bytes) in own.lengths().into_iter().enumerate() {
            let mut words = try_vec::<i32>(bytes.div_ceil(4))?;
            random.fill(cast_slice_mut(&mut words));
            *[&mut own.codes, &mut own.scales, &mut own.offsets][array] = words;
        }
        let [codes, scales, offsets]: [&mut [u8]; 3] =
            [&mut own.codes, &mut own.scales, &mut own.offsets].map(|x| cast_slice_mut(x));
        match format {
            WeightFormat::Gguf(ty) => {
                let (halves, levels): (&[usize], _) = match ty {
                    Q4_0 | Q5_0 => (&[0], 8.0),
                    Q4_1 | Q5_1 => (&[0, 2], 8.0),
                    Q8_0 | Iq4Nl => (&[0], 64.0),
                    Q4K | Q5K => (&[0, 2], 256.0),
                    Iq4Xs => (&[0], 1024.0),
                    Q6K => (&[208], 1024.0),
                    Mxfp4 => (&[], 1.0),
                };
                for block in codes.chunks_exact_mut(ty.block_bytes()) {
                    halves
                        .iter()
                        .for_each(|&at| F16.store(&mut block[at..], 0, scale(&mut random, levels)));
                    if ty == Mxfp4 {
                        block[0] = random.u8(123..129);
                    }
                }
            }
            WeightFormat::Grouped(kind, bits, size, ty) => {
                let levels = f64::from(1u32 << bits);
                for at in 0..n * k.div_ceil(size) {
                    ty.store(scales, at, scale(&mut random, levels / 2.0));
                    match kind {
                        Grouped::OnnxFloats => ty.store(offsets, at, levels * random.f64()),
                        Grouped::Mlx => ty.store(offsets, at, scale(&mut random, 1.0)),
                        _ => {}
                    }
                }
                own.groups = (0..k).map(|column| (column / size) as i32).collect();
                if kind == Grouped::ActOrder {
                    random.shuffle(&mut own.groups);
                }
            }
            WeightFormat::BlockFp8 => {
                codes.iter_mut().filter(|code| **code & 0x7f == 0x7f).for_each(|nan| *nan = 1);
                (0..scales.len() / 4)
                    .for_each(|at| F32.store(scales, at, scale(&mut random, 64.0)));
            }
        }
        Ok(own)
    }

    /// The bytes of its codes, its scales and its offsets.
    pub fn lengths(&self) -> [usize; 3] {
        let [n, k] = self.extents;
        match self.format {
            WeightFormat::Gguf(ty) => [n * (k / ty.block_len()) * ty.block_bytes(), 0, 0],
            WeightFormat::BlockFp8 => [n * k, 4 * n.div_ceil(128) * k.div_ceil(128), 0],
            WeightFormat::Grouped(kind, bits, size, ty) => {
                let count = k.div_ceil(size);
                let packed = |fields: usize| (fields * bits as usize).div_ceil(8);
                let (padded, floats) = (n * packed(count * size), ty.bytes(n * count));
                match kind {
                    Grouped::Symmetric => [padded, floats, 0],
                    Grouped::Onnx => [padded, floats, n * packed(count)],
                    Grouped::OnnxFloats | Grouped::Mlx => [padded, floats, floats],
                    _ => [packed(n * k), floats, packed(n * count)],
                }
            }
        }
    }

    fn arrays(&self) -> [&[u8]; 3] {
        let (arrays, lengths) = ([&self.codes, &self.scales, &self.offsets], self.lengths());
        [0, 1, 2].map(|index| &cast_slice(arrays[index])[..lengths[index]])
    }

    pub fn load(&self, device: &Device) -> Result<Quantized> {
        let ([codes, scales, offsets], extents) = (self.arrays(), self.extents);
        let floats = |ty, bytes| match ty {
            F16 => Floats::F16(cast_slice(bytes)),
            BF16 => Floats::BF16(cast_slice(bytes)),
            _ => Floats::F32(cast_slice(bytes)),
        };
        let (kind, bits, size, ty) = match self.format {
            WeightFormat::Gguf(ty) => return Quantized::from_gguf(device, ty, extents, codes),
            WeightFormat::BlockFp8 => {
                return Quantized::from_block_fp8(
                    device,
                    extents,
                    cast_slice(codes),
                    floats(F32, scales),
                );
            }
            WeightFormat::Grouped(kind, bits, size, ty) => (kind, bits, size, ty),
        };
        let (scales, g_idx) =
            (floats(ty, scales), (kind != Grouped::Awq).then_some(&self.groups[..]));
        let layer = Checkpoint {
            qweight: &self.codes,
            qzeros: &self.offsets,
            scales,
            g_idx,
            group_size: Some(size),
        };
        let offsets = match kind {
            Grouped::Gptq => return Quantized::from_gptq(device, extents, layer, GptqFormat::V1),
            Grouped::ActOrder => {
                return Quantized::from_gptq(device, extents, layer, GptqFormat::V2);
            }
            Grouped::Awq => return Quantized::from_awq(device, extents, layer),
            Grouped::Symmetric => Offsets::None,
            Grouped::Onnx => Offsets::PackedZeroPoints(offsets),
            Grouped::OnnxFloats => Offsets::ZeroPoints(floats(ty, offsets)),
            Grouped::Mlx => Offsets::Biases(floats(ty, offsets)),
        };
        Quantized::from_groups(device, extents, Groups { bits, size, codes, scales, offsets })
    }

    /// Exactly.
    pub fn row(&self, row: usize) -> Vec<f64> {
        let arrays = self.arrays();
        (0..self.extents[1]).map(|column| self.weight(arrays, row, column)).collect()
    }

    fn weight(&self, [codes, scales, offsets]: [&[u8]; 3], row: usize, column: usize) -> f64 {
        let [n, k] = self.extents;
        let (kind, bits, size, ty) = match self.format {
            WeightFormat::Gguf(ty) => {
                let block = (row * k + column) / ty.block_len();
                return in_block(ty, &codes[block * ty.block_bytes()..], column % ty.block_len());
            }
            WeightFormat::BlockFp8 => {
                let scale = F32.load(scales, row / 128 * k.div_ceil(128) + column / 128);
                return scale * E4M3.load(codes, row * k + column);
            }
            WeightFormat::Grouped(kind, bits, size, ty) => (kind, bits, size, ty),
        };
        let (group, count, per_word) =
            (self.groups[column] as usize, k.div_ceil(size), 32 / bits as usize);
        let (own, across) = (row * count + group, group * n + row);
        let in_row =
            |bytes: &[u8], index| f64::from(field(&bytes[bytes.len() / n * row..], bits, index));
        let in_awq = |bytes, line: usize| {
            let place = [0, 2, 4, 6, 1, 3, 5, 7].iter().position(|&x| x == row % 8).unwrap_or(0);
            field(bytes, 4, line * n + row / 8 * 8 + place)
        };
        let in_gptq =
            || field(codes, bits, (column / per_word * n + row) * per_word + column % per_word);
        let level = match kind {
            Grouped::Symmetric => in_row(codes, column) - f64::from(1u32 << (bits - 1)),
            Grouped::Onnx => in_row(codes, column) - in_row(offsets, group),
            Grouped::OnnxFloats => in_row(codes, column) - ty.load(offsets, own),
            Grouped::Mlx => {
                return ty.load(scales, own) * in_row(codes, column) + ty.load(offsets, own);
            }
            Grouped::Gptq => (in_gptq() - field(offsets, bits, across) - 1).into(),
            Grouped::ActOrder => (in_gptq() - field(offsets, bits, across)).into(),
            Grouped::Awq => (in_awq(codes, column) - in_awq(offsets, group)).into(),
        };
        let is_across = matches!(kind, Grouped::Gptq | Grouped::ActOrder | Grouped::Awq);
        level * ty.load(scales, if is_across { across } else { own })
    }
}

/// Weight `i` of a GGUF block.
fn in_block(ty: GgufType, block: &[u8], i: usize) -> f64 {
    let (half, byte) = (|at: usize| F16.load(&block[at..], 0), |at: usize| i32::from(block[at]));
    let nibble = |at: usize, is_high: bool| if is_high { byte(at) / 16 } else { byte(at) % 16 };
    let (g, l) = (i / 32, i % 32);
    let split = |first: usize| nibble(first + l % 16, l >= 16);
    let five = |first: usize| f64::from(split(first + 4) + 16 * field(&block[first..], 1, i));
    match ty {
        Q4_0 => half(0) * f64::from(split(2) - 8),
        Q4_1 => half(0) * f64::from(split(4)) + half(2),
        Q5_0 => half(0) * (five(2) - 16.0),
        Q5_1 => half(0) * five(4) + half(2),
        Q8_0 => half(0) * f64::from(block[2 + i] as i8),
        Iq4Nl => half(0) * f64::from(NONLINEAR[split(2) as usize]),
        Mxfp4 => {
            let size = 2f64.powi(byte(0) - 127) * E2M1[split(1) as usize % 8];
            if split(1) < 8 { size } else { -size }
        }
        Q4K | Q5K => {
            let s = |at: usize| byte(4 + at);
            let (scale, minimum) = match g {
                ..4 => (s(g) % 64, s(g + 4) % 64),
                _ => (s(g + 4) % 16 + 16 * (s(g - 4) / 64), s(g + 4) / 16 + 16 * (s(g) / 64)),
            };
            let (first, fifth) = if ty == Q5K { (48, byte(16 + l) >> g & 1) } else { (16, 0) };
            let q = nibble(first + 32 * (g / 2) + l, g % 2 == 1) + 16 * fifth;
            half(0) * f64::from(scale * q) - half(2) * f64::from(minimum)
        }
        Q6K => {
            let (h, g) = (g / 4, g % 4);
            let q = nibble(64 * h + 32 * (g % 2) + l, g >= 2)
                + 16 * (byte(128 + 32 * h + l) >> (2 * g) & 3);
            half(208) * f64::from(block[192 + i / 16] as i8) * f64::from(q - 32)
        }
        Iq4Xs => {
            let scale = field(&block[4..], 4, g) + 16 * field(&block[2..], 2, g) - 32;
            half(0) * f64::from(scale * NONLINEAR[split(8 + 16 * g) as usize])
        }
    }
}

/// A row of a factor: as it is, and rounded as a kernel may round it.
pub(crate) struct Line([Vec<f64>; 2]);

impl Line {
    /// For a product whose A is of type `a`. Scaled 8-bit floats may be widened to `bf16`.
    pub fn new(exact: Vec<f64>, a: ElementType) -> Self {
        let ty = if a.is_fp8() { BF16 } else { a };
        let rounded = exact.iter().map(|&x| ty.round(F32.round(x))).collect();
        Self([exact, rounded])
    }

    /// What its dot product with `other` may be. A kernel rounds all its weights or none, so this
    /// allows far less than a rounding of each would.
    pub fn dot(&self, other: &Self, a: ElementType) -> Range {
        let [exact, rounded] = [0, 1].map(|x| super::dot([0.0; 2], &self.0[x], &other.0[x]));
        let depth = self.0[0].len() as f64;
        // Hopper cuts each product of 8-bit floats to 13 bits below the largest. In a short sum those
        // errors need not average out, so only the dense product's bound holds.
        let short = if a.is_fp8() { 2f64.powi(if depth < 64.0 { -9 } else { -11 }) } else { 0.0 };
        let error = (depth + 8.0) * f64::from(f32::EPSILON) + short;
        Range::around(exact[0], error * exact[1])
            .hull(Range::around(rounded[0], error * rounded[1]))
    }
}
