//! What bits stand for, and how values round, straight from each format's definition. It searches
//! where the library's conversions compute, so the two have no mistake in common.

use crate::base::numeric::{
    ElementType::{self, *},
    Rounding,
};

/// A float of 8 or 16 bits.
#[derive(Clone, Copy)]
struct Small {
    mantissa: u32,
    bias: i32,
    /// The bits of the greatest finite value.
    top: u64,
}

impl Small {
    fn of(ty: ElementType) -> Option<Self> {
        let (mantissa, bias, top) = match ty {
            F16 => (10, 15, 0x7bff),
            BF16 => (7, 127, 0x7f7f),
            E4M3 => (3, 7, 0x7e),
            E5M2 => (2, 15, 0x7b),
            _ => return None,
        };
        Some(Self { mantissa, bias, top })
    }

    /// The value of bits without a sign, as if no exponent were reserved.
    fn size(self, bits: u64) -> f64 {
        let (one, exponent) = (1 << self.mantissa, (bits >> self.mantissa) as i32);
        let significand = bits % one + if exponent > 0 { one } else { 0 };
        let last_place = exponent.max(1) - self.bias - self.mantissa as i32;
        significand as f64 * f64::from_bits(((1023 + last_place) as u64) << 52)
    }

    /// The bits of the greatest finite value that is at most `size`.
    fn floor(self, size: f64) -> u64 {
        let (mut low, mut high) = (0, self.top + 1);
        while high - low > 1 {
            let middle = (low + high) / 2;
            (low, high) = if self.size(middle) <= size { (middle, high) } else { (low, middle) };
        }
        low
    }
}

/// The value that `bits` stand for in the real type `ty`.
pub(crate) fn value_of(ty: ElementType, bits: u64) -> f64 {
    let top_bit = 1 << (ty.bits() - 1);
    let (negative, rest) = (bits & top_bit != 0, bits % top_bit);
    match (ty, Small::of(ty)) {
        (_, Some(small)) => {
            let size = match rest {
                _ if rest <= small.top => small.size(rest),
                _ if rest == small.top + 1 && ty != E4M3 => f64::INFINITY,
                _ => f64::NAN,
            };
            if negative { -size } else { size }
        }
        (F32, _) => f32::from_bits(bits as u32).into(),
        (F64, _) => f64::from_bits(bits),
        _ if negative && ty.is_signed() => rest as f64 - top_bit as f64,
        _ => bits as f64,
    }
}

/// `value` as the real type `ty` holds it.
pub(crate) fn rounded(ty: ElementType, value: f64, rounding: Rounding) -> f64 {
    let (size, chops) = (value.abs(), rounding == Rounding::TowardZero);
    match (ty, Small::of(ty)) {
        _ if value.is_nan() => return if ty.is_float() { value } else { 0.0 },
        (_, Some(small)) => {
            let low = small.floor(size);
            let tie = (small.size(low) + small.size(low + 1)) / 2.0;
            let up =
                size.is_infinite() || (!chops && (size > tie || (size == tie && low % 2 == 1)));
            let saturates = ty.bits() == 8 && low == small.top;
            value_of(ty, low + u64::from(up && !saturates))
        }
        (F32, _) if chops && f64::from(size as f32) > size => (size as f32).next_down().into(),
        (F32, _) => (size as f32).into(),
        (F64, _) => size,
        _ => {
            let count = 2f64.powi(ty.bits() as i32);
            let least = if ty.is_signed() { -count / 2.0 } else { 0.0 };
            let whole = if chops { value.trunc() } else { value.round_ties_even() };
            // Integers have no −0.
            return whole.clamp(least, least + count - 1.0) + 0.0;
        }
    }
    .copysign(value)
}
