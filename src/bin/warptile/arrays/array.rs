//! An array in host memory, as its file stored it.

use std::fmt;

use anyhow::{Context, Result, ensure};
use warptile::{Device, Dynamic, E4M3, E5M2, Element, ElementType, Tensor, bf16, f16};

use super::Weights;

pub struct Array {
    /// What messages call it.
    pub name: &'static str,
    pub stored: Stored,
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<usize>,
    /// Little-endian, with no gaps.
    pub bytes: Vec<u8>,
    /// If it has these, it has no bytes yet.
    pub weights: Option<Box<Weights>>,
}

/// The element types that files have.
#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    E4M3,
    E5M2,
    F16,
    BF16,
    F32,
    F64,
    CF32,
    CF64,
    Bool,
    Integer { signed: bool, bytes: usize },
}

impl Stored {
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::E4M3 | Self::E5M2 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 | Self::CF32 => 8,
            Self::CF64 => 16,
            Self::Integer { bytes, .. } => bytes,
        }
    }

    /// The type of a complex number's parts. Any other is its own.
    pub fn part(self) -> Self {
        match self {
            Self::CF32 => Self::F32,
            Self::CF64 => Self::F64,
            real => real,
        }
    }

    pub fn is_complex(self) -> bool {
        self.part() != self
    }

    /// The same type on a device, if there is one.
    pub fn element(self) -> Option<ElementType> {
        self.to_string().parse().ok()
    }

    pub fn is_float(self) -> bool {
        self.element().is_some_and(ElementType::is_float)
    }

    /// An integer's exact value.
    fn integer(self, element: &[u8]) -> i128 {
        let signed = matches!(self, Self::Integer { signed: true, .. });
        let unused = 128 - 8 * element.len();
        let raw = element.iter().rfold(0, |raw, &byte| raw << 8 | i128::from(byte));
        if signed { raw << unused >> unused } else { raw }
    }

    /// The real part, or with `part` 1 the imaginary one.
    fn value(self, element: &[u8], part: usize) -> f64 {
        let (ty, mut parts) = (self.part(), element.chunks_exact(self.part().bytes()));
        parts.nth(part).map_or(0.0, |bytes| ty.real_value(bytes))
    }

    fn real_value(self, element: &[u8]) -> f64 {
        match (self, element) {
            (Self::E4M3, &[a]) => E4M3::from_bits(a).to_f64(),
            (Self::E5M2, &[a]) => E5M2::from_bits(a).to_f64(),
            (Self::F16, &[a, b]) => f16::from_le_bytes([a, b]).into(),
            (Self::BF16, &[a, b]) => bf16::from_le_bytes([a, b]).into(),
            (Self::F32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]).into(),
            (Self::F64, _) => f64::from_bits(self.integer(element) as u64),
            (Self::Bool, _) => (element != [0]).into(),
            _ => self.integer(element) as f64,
        }
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = 8 * self.bytes();
        match self {
            Self::Bool => f.write_str("bool"),
            Self::E4M3 => f.write_str("e4m3"),
            Self::E5M2 => f.write_str("e5m2"),
            Self::BF16 => f.write_str("bf16"),
            Self::CF32 | Self::CF64 => write!(f, "c{}", self.part()),
            Self::F16 | Self::F32 | Self::F64 => write!(f, "f{bits}"),
            Self::Integer { signed: true, .. } => write!(f, "i{bits}"),
            Self::Integer { signed: false, .. } => write!(f, "u{bits}"),
        }
    }
}

impl Array {
    /// As in NumPy, a vector is its own transpose.
    pub fn transposed_if(mut self, transpose: bool) -> Self {
        if let (true, rank @ 2..) = (transpose, self.shape.len()) {
            self.shape.swap(rank - 2, rank - 1);
            self.strides.swap(rank - 2, rank - 1);
        }
        self
    }

    /// Each element's bytes, in the order they are stored.
    fn elements(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.bytes.chunks_exact(self.stored.bytes())
    }

    /// The exact values of an array of integers or bool, and nothing of any other.
    pub fn integers(&self) -> impl Iterator<Item = i128> {
        let count = if self.stored.is_float() { 0 } else { usize::MAX };
        self.elements().take(count).map(|element| self.stored.integer(element))
    }

    /// The real part of the element that is stored at `index`.
    pub fn value(&self, index: usize) -> f64 {
        let bytes = self.stored.bytes();
        self.stored.value(&self.bytes[index * bytes..][..bytes], 0)
    }

    /// The greatest magnitude of a finite value, or of its real part.
    pub fn largest(&self) -> f64 {
        let values = self.elements().map(|element| self.stored.value(element, 0).abs());
        values.filter(|value| value.is_finite()).fold(0.0, f64::max)
    }

    /// The elements as a vector of `ty`, in the order they are stored, so that the strides hold.
    pub fn upload(self, device: &Device, ty: ElementType) -> Result<Tensor<Dynamic>> {
        let (name, len, mut spoiled) = (self.name, self.elements().len(), 0usize);
        let keeps_parts = ty.is_complex() || !self.stored.is_complex();
        ensure!(keeps_parts, "{name} is complex, and {ty} would lose its imaginary parts");
        let parts = if ty.is_complex() { 2 } else { 1 };
        let tensor = if self.stored.element() == Some(ty) {
            Tensor::from_packed_of(device, ty, [len], &self.bytes)
        } else {
            let element = |at| &self.bytes[at * self.stored.bytes()..][..self.stored.bytes()];
            let values = (0..len * parts).map(|i| self.stored.value(element(i / parts), i % parts));
            let values = values.inspect(|&value| spoiled += usize::from(spoils(ty, value)));
            Tensor::from_values_of(device, ty, [len], values)
        };
        if spoiled > 0 {
            let fate = match ty.round(f64::INFINITY).is_finite() {
                true if ty.is_float() => "were clamped",
                true => "were rounded or clamped",
                false => "became infinite",
            };
            let len = len * parts;
            note!("{spoiled} of {name}'s {len} values do not fit {ty}, and {fate}");
        }
        tensor.with_context(|| format!("cannot put {name} on the device"))
    }
}

/// Prints a shape as Python does.
pub struct Tuple<'a>(pub &'a [usize]);

impl fmt::Display for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<String> = self.0.iter().map(usize::to_string).collect();
        write!(f, "({}{})", extents.join(", "), if extents.len() == 1 { "," } else { "" })
    }
}

/// Whether converting does more than lose the last digits of a float.
pub fn spoils(ty: ElementType, value: f64) -> bool {
    match ty {
        ElementType::E4M3 => value.abs() > 448.0,
        ElementType::E5M2 => value.abs() > 57344.0,
        _ if !ty.is_float() => ty.round(value) != value,
        _ => value.abs() > f16::MAX.into() && value.is_finite() && ty.round(value).is_infinite(),
    }
}

/// The strides of a packed array whose last axis is contiguous.
pub fn packed_strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|next| count(&shape[next..])).collect()
}

/// The number of elements, saturating.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}
