//! Decoding the scales and offsets of a stretch of a row.

use std::ops::Range;

use bytemuck::{cast, cast_slice};
use half::{bf16, f16};

use crate::{
    backend::cpu::simd::{Isa, LANES, convert::widen, map},
    base::{
        numeric::ElementType,
        quantized::{CHUNK, Encoding, Offset, Packing, Plane, SUPER_BLOCK},
    },
};

/// The weights whose scales are decoded at once.
pub(super) const STRETCH: usize = 8192;
/// The most scales that they have, with room to read past the last.
pub(super) const SCALES: usize = 2 * STRETCH / CHUNK + LANES;

/// For each [`unit`] of a stretch. A weight is `(level − offset) · scale` if it has a zero point of
/// its own, and else `level · scale + offset`.
pub(super) struct Scalings {
    pub scales: [f32; SCALES],
    pub offsets: [f32; SCALES],
    /// Whole zero points, for products in fixed point.
    pub zeros: [i32; SCALES],
}

/// A chunk, or half of one if that is all that shares a scale.
pub(super) fn unit(encoding: Encoding) -> usize {
    if encoding.scales().is_some_and(|scales| scales.span < CHUNK) { CHUNK / 2 } else { CHUNK }
}

impl Scalings {
    /// Those of some `weights` of a row. What an encoding lacks is left as it is.
    #[inline(never)]
    pub fn load(&mut self, isa: impl Isa, packing: Packing, row: &[u8], weights: Range<usize>) {
        let Packing { encoding, sections, .. } = packing;
        let Some(Plane { ty, span }) = encoding.scales() else { return };
        let [inner, outer] = [sections.scales, sections.offsets].map(|start| &row[start..]);
        let unit = unit(encoding);
        let (first, count, repeats) = (weights.start / unit, weights.len() / unit, span / unit);
        // Past the end, weights are zero.
        self.scales[count..][..LANES].fill(0.0);
        self.offsets[count..][..LANES].fill(-0.0);
        let (scales, offsets) = (&mut self.scales[..count], &mut self.offsets[..count]);
        isa.run(
            #[inline(always)]
            || {
                if encoding.is_nested() {
                    let blocks = weights.start / SUPER_BLOCK..weights.end / SUPER_BLOCK;
                    let minimums = (encoding.offset() == Offset::Biases).then_some(&mut *offsets);
                    load_nested(isa, [inner, outer], blocks, scales, minimums);
                } else {
                    load_plane(isa, ty, inner, [first, repeats], scales);
                    if let Some(plane) = encoding.offsets() {
                        load_plane(isa, plane.ty, outer, [first, repeats], offsets);
                    }
                }
                // It is a power of two, so this is exact.
                let zero = encoding.zero_point() as f32;
                if zero > 0.0 {
                    offsets.iter_mut().zip(scales).for_each(|(to, scale)| *to = -zero * *scale);
                }
            },
        );
    }
}

#[inline(always)]
fn load_nested(
    isa: impl Isa,
    [inner, outer]: [&[u8]; 2],
    blocks: Range<usize>,
    scales: &mut [f32],
    mut minimums: Option<&mut [f32]>,
) {
    let mut factors = [0.0; 2 * STRETCH / SUPER_BLOCK];
    let outer: &[f16] = cast_slice(&outer[4 * blocks.start..4 * blocks.end]);
    widen(isa, outer, &mut factors[..outer.len()]);
    let inner = inner.as_chunks::<LANES>().0[blocks].iter().zip(factors.as_chunks().0);
    for (at, (&bytes, &[d, dmin])) in inner.enumerate() {
        if let Some(minimums) = &mut minimums {
            let pairs = map(cast::<_, [u16; SUPER_BLOCK / CHUNK]>(bytes), i32::from);
            scales.as_chunks_mut().0[at] = map(pairs, |pair| d * (pair & 255) as f32);
            minimums.as_chunks_mut().0[at] = map(pairs, |pair| -dmin * (pair >> 8) as f32);
        } else {
            scales.as_chunks_mut().0[at] = map(bytes, |byte| d * f32::from(byte as i8));
        }
    }
}

/// Fills `to` from the `first` unit on. Each of a section's values serves `repeats` of them.
#[inline(always)]
fn load_plane(
    isa: impl Isa,
    ty: ElementType,
    bytes: &[u8],
    [first, repeats]: [usize; 2],
    to: &mut [f32],
) {
    let groups = first / repeats..(first + to.len()).div_ceil(repeats);
    let (bytes, count) = (&bytes[ty.bytes(groups.start)..ty.bytes(groups.end)], groups.len());
    let mut values = [0.0; STRETCH / CHUNK];
    let own = if repeats == 1 { &mut *to } else { &mut values[..count] };
    match ty {
        ElementType::F16 => widen::<f16>(isa, cast_slice(bytes), own),
        ElementType::BF16 => widen::<bf16>(isa, cast_slice(bytes), own),
        ElementType::F32 => own.copy_from_slice(cast_slice(bytes)),
        _ => own.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = byte.into()),
    }
    if repeats > 1 {
        let (head, rest) = to.split_at_mut((repeats - first % repeats).min(to.len()));
        let groups = [head].into_iter().chain(rest.chunks_mut(repeats));
        groups.zip(values).for_each(|(to, x)| to.fill(x));
    }
}
