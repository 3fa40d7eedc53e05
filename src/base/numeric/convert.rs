//! Conversion through `f64`, which holds every value of every real type exactly. A complex element
//! is converted a part at a time, as its [real type](ElementType::real).

use half::{bf16, f16};

use super::ElementType::{self, *};

/// What becomes of a value that its destination's type cannot hold exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rounding {
    /// It becomes the nearest value, and the even one of two.
    #[default]
    NearestEven,
    /// It becomes the nearest value that is no larger in magnitude.
    TowardZero,
}

/// The shape of a floating-point format.
struct Format {
    mantissa: i32,
    /// The exponent of the least normal value.
    least_exponent: i32,
    greatest: f64,
}

impl Format {
    /// The exponent that `size` has in this format, and the gap to the next value.
    #[inline]
    fn binade(&self, size: f64) -> (i32, f64) {
        let exponent = ((size.to_bits() >> 52) as i32 - 1023).max(self.least_exponent);
        (exponent, f64::from_bits(((exponent - self.mantissa + 1023) as u64) << 52))
    }
}

impl ElementType {
    #[inline]
    fn format(self) -> Format {
        let (mantissa, least_exponent, greatest) = match self {
            E4M3 => (3, -6, 448.0),
            E5M2 => (2, -14, 57344.0),
            F16 => (10, -14, f16::MAX.into()),
            BF16 => (7, -126, bf16::MAX.into()),
            F32 | CF32 => (23, -126, f32::MAX.into()),
            _ => (52, -1022, f64::MAX),
        };
        Format { mantissa, least_exponent, greatest }
    }

    /// `value` rounded toward zero to this floating-point type, of at most 32 bits. Infinities stay.
    #[inline(always)]
    pub(crate) fn chop(self, value: f64) -> f64 {
        let format = self.format();
        let size = value.abs().min(format.greatest);
        let (_, gap) = format.binade(size);
        if value.is_finite() { ((size / gap).floor() * gap).copysign(value) } else { value }
    }

    /// The least and greatest value of an integer type.
    pub(crate) fn integer_range(self) -> (i64, i64) {
        let count = 1i64 << self.bits().min(32);
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// The value that the low [`bits`](Self::bits) of `raw` stand for.
    #[inline]
    pub(crate) fn decode(self, raw: u64) -> f64 {
        let unused = 64 - self.real().bits();
        match self {
            E4M3 if raw & 0x7f == 0x7f => f64::NAN,
            // With its fields where f16 has them, only the bias differs.
            E4M3 => 256.0 * F16.decode((raw & 0x80) << 8 | (raw & 0x7f) << 7),
            E5M2 => F16.decode(raw << 8),
            F16 => f16::from_bits(raw as u16).to_f64_const(),
            BF16 => f32::from_bits((raw as u32) << 16).into(),
            F32 | CF32 => f32::from_bits(raw as u32).into(),
            F64 | CF64 => f64::from_bits(raw),
            I8 | I4 | I16 | I32 => ((raw << unused) as i64 >> unused) as f64,
            U8 | U4 | B1 => (raw << unused >> unused) as f64,
        }
    }

    /// The bits of the value nearest to `value`, as [`round`](Self::round) says.
    #[inline]
    pub(crate) fn encode(self, value: f64) -> u64 {
        match self {
            F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
            BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            F32 | CF32 => (value as f32).to_bits().into(),
            F64 | CF64 => value.to_bits(),
            E4M3 | E5M2 if value.is_nan() => 0x7f,
            E4M3 | E5M2 => {
                let format = self.format();
                let size = value.abs().min(format.greatest);
                let (exponent, gap) = format.binade(size);
                let binades = ((exponent - format.least_exponent) as u64) << format.mantissa;
                value.to_bits() >> 63 << 7 | (binades + (size / gap).round_ties_even() as u64)
            }
            _ => {
                let (least, greatest) = self.integer_range();
                let whole = (value.round_ties_even() as i64).clamp(least, greatest);
                whole as u64 & ((1 << self.bits()) - 1)
            }
        }
    }

    /// The value of this type nearest to `value`, ties to even. Integer types saturate, and turn
    /// NaN into 0. The 8-bit floats saturate too, as tensor cores' conversions do.
    pub fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value))
    }

    /// Element `index` of packed, little-endian storage.
    #[inline]
    pub(crate) fn load(self, bytes: &[u8], index: usize) -> f64 {
        self.decode(self.load_raw(bytes, index))
    }

    /// Rounds `value` into element `index` of packed storage.
    #[inline]
    pub(crate) fn store(self, bytes: &mut [u8], index: usize, value: f64) {
        self.store_raw(bytes, index, self.encode(value));
    }

    #[inline]
    pub(crate) fn load_raw(self, bytes: &[u8], index: usize) -> u64 {
        fn read<const N: usize>(bytes: &[u8], index: usize) -> u64 {
            let mut raw = [0; 8];
            raw[..N].copy_from_slice(&bytes[index * N..][..N]);
            u64::from_le_bytes(raw)
        }
        match self.bits() as usize {
            64 => read::<8>(bytes, index),
            32 => read::<4>(bytes, index),
            16 => read::<2>(bytes, index),
            8 => read::<1>(bytes, index),
            bits => {
                let (byte, shift) = (index / (8 / bits), index % (8 / bits) * bits);
                u64::from(bytes[byte] >> shift) & ((1 << bits) - 1)
            }
        }
    }

    #[inline]
    pub(crate) fn store_raw(self, bytes: &mut [u8], index: usize, raw: u64) {
        fn write<const N: usize>(bytes: &mut [u8], index: usize, raw: u64) {
            bytes[index * N..][..N].copy_from_slice(&raw.to_le_bytes()[..N]);
        }
        match self.bits() as usize {
            64 => write::<8>(bytes, index, raw),
            32 => write::<4>(bytes, index, raw),
            16 => write::<2>(bytes, index, raw),
            8 => write::<1>(bytes, index, raw),
            bits => {
                let (byte, shift) = (index / (8 / bits), index % (8 / bits) * bits);
                let mask = ((1u8 << bits) - 1) << shift;
                bytes[byte] = bytes[byte] & !mask | (raw as u8) << shift & mask;
            }
        }
    }
}

/// Narrows to `f32` leaving the last bit set if inexact, so that a second rounding to a 16-bit
/// type gives what one rounding would. `half`'s own `from_f64` rounds twice.
#[inline]
pub(crate) fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_round_once_to_nearest_even() {
        for (ty, infinity) in [(F16, 0x7c00), (BF16, 0x7f80)] {
            for low in 0..infinity - 1 {
                let tie = (ty.decode(low) + ty.decode(low + 1)) / 2.0;
                assert_eq!(ty.encode(ty.decode(low)), low);
                assert_eq!(ty.encode(tie), low + low % 2);
                assert_eq!(ty.encode(tie.next_down().max(0.0)), low);
                assert_eq!(ty.encode(-tie.next_up()), 0x8000 | (low + 1));
            }
            assert_eq!(ty.encode(1e300), infinity);
            assert!(ty.round(f64::NAN).is_nan());
        }
    }

    #[test]
    fn bytes_round_to_nearest_even_and_saturate() {
        for (ty, top, least, greatest) in [(E4M3, 0x7e, -9, 448.0), (E5M2, 0x7b, -16, 57344.0)] {
            assert_eq!([ty.decode(1), ty.decode(top)], [2f64.powi(least), greatest]);
            for low in 0..top {
                let tie = (ty.decode(low) + ty.decode(low + 1)) / 2.0;
                assert_eq!([ty.encode(ty.decode(low)), ty.encode(tie)], [low, low + low % 2]);
                assert_eq!(ty.encode(-tie.next_up()), 0x80 | (low + 1));
            }
            assert_eq!([1e9, f64::INFINITY].map(|x| ty.encode(x)), [top; 2]);
            assert!(ty.round(f64::NAN).is_nan());
        }
    }

    #[test]
    fn chopping_never_grows_a_value() {
        for (ty, top) in [(F16, 0x7bff), (BF16, 0x7f7f), (E4M3, 0x7e), (E5M2, 0x7b)] {
            for low in 0..top {
                let [low, high] = [low, low + 1].map(|raw| ty.decode(raw));
                assert_eq!([ty.chop(high), ty.chop(-high.next_down())], [high, -low]);
            }
            assert_eq!(ty.chop(1e300), ty.decode(top));
        }
        assert_eq!(F32.chop(16_777_219.0), 16_777_218.0);
    }

    #[test]
    fn integers_round_to_even_and_saturate() {
        let values = [0.5, 1.5, -2.5, 1e20, f64::NEG_INFINITY, f64::NAN];
        let rounded = |ty: ElementType| values.map(|value| ty.round(value) as i64);
        assert_eq!(rounded(I8), [0, 2, -2, 127, -128, 0]);
        assert_eq!(rounded(U8), [0, 2, 0, 255, 0, 0]);
        assert_eq!(rounded(I4), [0, 2, -2, 7, -8, 0]);
        assert_eq!(rounded(U4), [0, 2, 0, 15, 0, 0]);
        assert_eq!(rounded(B1), [0, 1, 0, 1, 0, 0]);
        assert_eq!(rounded(I32), [0, 2, -2, i32::MAX.into(), i32::MIN.into(), 0]);
    }

    #[test]
    fn a_store_leaves_its_neighbours_alone() {
        for ty in ElementType::ALL.map(ElementType::real) {
            let mut bytes = [0xff; 32];
            ty.store(&mut bytes, 3, 0.0);
            let cleared: u32 = bytes.iter().map(|byte| byte.count_zeros()).sum();
            assert_eq!((cleared, ty.load(&bytes, 3)), (ty.bits(), 0.0), "{ty}");
        }
    }
}
