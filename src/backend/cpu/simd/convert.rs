//! Between the types in memory and those of arithmetic, with no branches.

use bytemuck::{Pod, cast};
use half::{bf16, f16};

use super::{Isa, LANES, Vector, map, padded};
use crate::base::numeric::{E4M3, E5M2};

/// A type in memory.
pub(crate) trait Stored: Pod {
    /// The type of arithmetic that holds all its values.
    type Wide: Pod;

    fn widen(isa: impl Isa, stored: Vector<Self>) -> Vector<Self::Wide>;

    /// As [`ElementType::round`](crate::ElementType::round) rounds.
    fn narrow(isa: impl Isa, wide: Vector<Self::Wide>) -> Vector<Self>;
}

macro_rules! stored {
    ($($ty:ty),+ as $wide:ty: |$isa:pat_param, $x:ident| $widen:expr, $narrow:expr) => {$(
        impl Stored for $ty {
            type Wide = $wide;

            #[inline(always)]
            fn widen($isa: impl Isa, $x: Vector<Self>) -> Vector<$wide> {
                $widen
            }

            #[inline(always)]
            #[allow(unused_variables, reason = "only some need the instruction set")]
            fn narrow($isa: impl Isa, $x: Vector<$wide>) -> Vector<Self> {
                $narrow
            }
        }
    )+};
}

stored!(f32, f64, i32 as Self: |_, x| x, x);
stored!(i8, u8, i16 as i32: |_, x|
    map(x, i32::from),
    map(x, |x| x.clamp(Self::MIN.into(), Self::MAX.into()) as Self)
);
stored!(f16 as f32: |isa, x| isa.widen_halves(cast(x)), cast(isa.narrow_to_halves(x)));
stored!(bf16 as f32: |_, x|
    map(x, |x| f32::from_bits(u32::from(x.to_bits()) << 16)),
    cast(map(x, narrow_to_bf16))
);
stored!(E5M2 as f32: |isa, x|
    isa.widen_halves(map(x, |x| u16::from(x.to_bits()) << 8)),
    cast(map(x, narrow_to_fp8::<2, -14, 57344>))
);
stored!(E4M3 as f32: |isa, x|
    map(isa.widen_halves(map(map(x, |x| x.to_bits().into()), e4m3_as_half)), |x| 256.0 * x),
    cast(map(x, narrow_to_fp8::<3, -6, 448>))
);

/// Converts a slice into another of the same length.
#[inline(always)]
fn convert<T: Pod, U: Pod>(from: &[T], to: &mut [U], change: impl Fn(Vector<T>) -> Vector<U>) {
    let ((from, from_rest), (to, to_rest)) = (from.as_chunks(), to.as_chunks_mut::<LANES>());
    for (from, to) in from.iter().zip(to) {
        *to = change(*from);
    }
    if !from_rest.is_empty() {
        to_rest.copy_from_slice(&change(padded(from_rest))[..from_rest.len()]);
    }
}

#[inline(always)]
pub(crate) fn widen<S: Stored>(isa: impl Isa, from: &[S], to: &mut [S::Wide]) {
    convert(
        from,
        to,
        #[inline(always)]
        |x| S::widen(isa, x),
    );
}

#[inline(always)]
pub(crate) fn narrow<S: Stored>(isa: impl Isa, from: &[S::Wide], to: &mut [S]) {
    convert(
        from,
        to,
        #[inline(always)]
        |x| S::narrow(isa, x),
    );
}

/// With its fields where `f16` has them, only the bias differs.
#[inline(always)]
fn e4m3_as_half(bits: u16) -> u16 {
    let (sign, size) = (bits & 0x80, bits & 0x7f);
    // Only NaN carries into the exponent's top bit.
    sign << 8 | ((size + 1) & 0x80 | size) << 7
}

/// No subnormal `f32` arises, as arithmetic on those is slow.
#[inline(always)]
pub(super) fn widen_half(bits: u16) -> f32 {
    let (sign, size) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let rebias = if size >= 0x7c00 { 255 - 31 } else { 127 - 15 };
    let subnormal = (size as i32 as f32 / (1 << 24) as f32).to_bits();
    f32::from_bits(sign | if size < 0x400 { subnormal } else { (size << 13) + (rebias << 23) })
}

#[inline(always)]
pub(super) fn narrow_to_half(x: f32) -> u16 {
    // The limit's code is that of infinity.
    let size = if x.is_nan() { 0x7e00 } else { code::<10, -14, 65536>(x) };
    (x.to_bits() >> 16 & 0x8000 | size) as u16
}

#[inline(always)]
fn narrow_to_bf16(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = if x.is_nan() { bits | 1 << 22 } else { bits + 0x7fff + (bits >> 16 & 1) };
    (rounded >> 16) as u16
}

#[inline(always)]
fn narrow_to_fp8<const MANTISSA: u32, const LEAST: i32, const LIMIT: u32>(x: f32) -> u8 {
    let signed = x.to_bits() >> 24 & 0x80 | code::<MANTISSA, LEAST, LIMIT>(x);
    if x.is_nan() { 0x7f } else { signed as u8 }
}

/// The bits of `|x|`, up to `LIMIT`, in a float whose least normal exponent is `LEAST`.
#[inline(always)]
fn code<const MANTISSA: u32, const LEAST: i32, const LIMIT: u32>(x: f32) -> u32 {
    let (size, least) = (x.abs().to_bits().min((LIMIT as f32).to_bits()), (127 + LEAST) as u32);
    let exponent = (size >> 23).max(least);
    // This number's last place is the narrow float's, so adding it rounds.
    let anchor = (exponent + 23 - MANTISSA) << 23;
    let places = (f32::from_bits(size) + f32::from_bits(anchor)).to_bits() - anchor;
    ((exponent - least) << MANTISSA) + places
}
