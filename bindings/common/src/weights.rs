//! Quantised weights from the arrays of a model's file, whose shapes give their extents.

use std::sync::Arc;

use warptile::{
    Device, E4M3, Element, ElementType, GgufType, Quantized, Result, bf16, f16,
    formats::{Checkpoint, Floats, GptqFormat, Groups, Offsets},
};

use crate::{Array, ensure, error, named};

/// A product's second factor, or a gather's table.
#[derive(Clone)]
pub enum Factor {
    /// Its elements.
    Dense(Array),
    /// N × K weights. A product is by their transpose.
    Quantized(Arc<Quantized>),
}

/// `blocks` is a matrix of bytes, with a row for each of the weight's.
pub fn gguf(device: &Device, blocks: &Array, ty: &str) -> Result<Quantized> {
    let ty: GgufType = ty.parse()?;
    let ([n, bytes], size) = (matrix::<u8>("the blocks", blocks)?, ty.block_bytes());
    ensure!(
        bytes.is_multiple_of(size),
        InvalidLayout,
        "a row of {ty} is blocks of {size} bytes, so it cannot have {bytes}"
    );
    let k = (bytes / size).saturating_mul(ty.block_len());
    Quantized::from_gguf(device, ty, [n, k], &blocks.view().to_packed()?)
}

/// A layer's `qweight`, `qzeros` and `scales`. The format is `gptq`, `gptq_v2` or `awq`.
pub fn checkpoint(
    device: &Device,
    format: &str,
    [qweight, qzeros, scales]: [&Array; 3],
    g_idx: Option<&Array>,
    group_size: Option<usize>,
) -> Result<Quantized> {
    let formats =
        [("gptq", Some(GptqFormat::V1)), ("gptq_v2", Some(GptqFormat::V2)), ("awq", None)];
    let gptq = named("format", format, &formats)?;
    let ([rows, columns], [_, words]) =
        (matrix::<i32>("qweight", qweight)?, matrix::<i32>("qzeros", qzeros)?);
    let [_, n] = extents("the scales", scales)?;
    let (packed, k) = match gptq {
        Some(_) => (n, rows.saturating_mul(n) / words.max(1)),
        None => (words, rows),
    };
    ensure!(
        columns == packed,
        InvalidLayout,
        "a {format} layer's qweight has {packed} columns if its scales are {}, but this is {}",
        scales.shape(),
        qweight.shape()
    );
    let [qweight, qzeros] =
        [("qweight", qweight), ("qzeros", qzeros)].map(|(name, x)| values(name, x));
    let (qweight, qzeros, scales) = (&qweight?, &qzeros?, Owned::new("the scales", scales)?);
    let g_idx = g_idx.map(|g_idx| values("g_idx", g_idx)).transpose()?;
    let layer = Checkpoint {
        qweight,
        qzeros,
        scales: scales.floats(),
        g_idx: g_idx.as_deref(),
        group_size,
    };
    match gptq {
        Some(format) => Quantized::from_gptq(device, [n, k], layer, format),
        None => Quantized::from_awq(device, [n, k], layer),
    }
}

/// Codes of so many `bits` in groups of this `size`, in bytes or in words. K is that of whole groups
/// unless it is given. Zero points are floats, or packed as the codes are.
pub fn groups(
    device: &Device,
    [codes, scales]: [&Array; 2],
    [zero_points, biases]: [Option<&Array>; 2],
    (bits, size): (u32, usize),
    k: Option<usize>,
) -> Result<Quantized> {
    let packed = |name, array: &Array| {
        let ty = array.view().element_type();
        ensure!(!ty.is_float(), InvalidProblem, "{name} must be packed in integers, not {ty}");
        array.view().to_packed()
    };
    let is_float = |array: &&Array| array.view().element_type().is_float();
    ensure!(
        zero_points.and(biases).is_none(),
        InvalidProblem,
        "a group has a zero point or a bias, not both"
    );
    let floats = zero_points
        .filter(is_float)
        .or(biases)
        .map(|x| Owned::new("the offsets", x))
        .transpose()?;
    let whole =
        zero_points.filter(|x| !is_float(x)).map(|x| packed("zero points", x)).transpose()?;
    let offsets = match (&floats, &whole) {
        (Some(floats), _) if biases.is_some() => Offsets::Biases(floats.floats()),
        (Some(floats), _) => Offsets::ZeroPoints(floats.floats()),
        (_, Some(whole)) => Offsets::PackedZeroPoints(whole),
        _ => Offsets::None,
    };
    codes.check_rank("the codes", 2)?;
    let (n, count) = (codes.shape()[0], scales.shape().iter().product::<usize>());
    let k = k.unwrap_or((count / n.max(1)).saturating_mul(size));
    let (codes, scales) = (&packed("codes", codes)?, Owned::new("the scales", scales)?);
    Quantized::from_groups(
        device,
        [n, k],
        Groups { bits, size, codes, scales: scales.floats(), offsets },
    )
}

/// A matrix of `e4m3`, and one with a scale for each of its blocks.
pub fn block_fp8(device: &Device, codes: &Array, scales: &Array) -> Result<Quantized> {
    let own = matrix::<E4M3>("the codes", codes)?;
    let (given, wanted) = (extents("the scales", scales)?, own.map(|extent| extent.div_ceil(128)));
    ensure!(given == wanted, InvalidLayout, "{own:?} codes take {wanted:?} scales, not {given:?}");
    let scales = Owned::new("the scales", scales)?;
    Quantized::from_block_fp8(device, own, &values("the codes", codes)?, scales.floats())
}

/// A matrix of floats, rounded to so many `bits` in groups of this `size`.
pub fn floats(device: &Device, weights: &Array, bits: u32, size: usize) -> Result<Quantized> {
    let (own, values) = (extents("the weights", weights)?, Owned::new("the weights", weights)?);
    Quantized::from_floats(device, own, values.floats(), bits, size)
}

fn extents(name: &str, array: &Array) -> Result<[usize; 2]> {
    let shape = array.shape();
    shape[..].try_into().map_err(|_| error!(InvalidLayout, "{name} must be a matrix, not {shape}"))
}

fn check_type<T: Element>(name: &str, array: &Array) -> Result<()> {
    let ty = array.view().element_type();
    ensure!(ty == T::TYPE, InvalidProblem, "{name} must be {}, not {ty}", T::TYPE);
    Ok(())
}

fn matrix<T: Element>(name: &str, array: &Array) -> Result<[usize; 2]> {
    check_type::<T>(name, array).and(extents(name, array))
}

fn values<T: Element>(name: &str, array: &Array) -> Result<Vec<T>> {
    check_type::<T>(name, array)?;
    array.view().reinterpret::<T>()?.to_vec()
}

/// What [`Floats`] borrows.
enum Owned {
    F16(Vec<f16>),
    BF16(Vec<bf16>),
    F32(Vec<f32>),
}

impl Owned {
    fn new(name: &str, array: &Array) -> Result<Self> {
        match array.view().element_type() {
            ElementType::F16 => values(name, array).map(Self::F16),
            ElementType::BF16 => values(name, array).map(Self::BF16),
            ElementType::F32 => values(name, array).map(Self::F32),
            ty => Err(error!(InvalidProblem, "{name} must be f16, bf16 or f32, not {ty}")),
        }
    }

    fn floats(&self) -> Floats<'_> {
        match self {
            Self::F16(values) => Floats::F16(values),
            Self::BF16(values) => Floats::BF16(values),
            Self::F32(values) => Floats::F32(values),
        }
    }
}
