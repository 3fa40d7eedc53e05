//! Conversion through `f64`, which holds every value of every element type exactly.

use half::{bf16, f16};

use super::ElementType::{self, *};

impl ElementType {
    /// The least and greatest value of an integer type.
    pub(crate) fn integer_range(self) -> (i64, i64) {
        let count = 1i64 << self.bits().min(32);
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// The value that the low [`bits`](Self::bits) of `raw` stand for.
    #[inline]
    pub(crate) fn decode(self, raw: u64) -> f64 {
        let unused = 64 - self.bits();
        match self {
            F16 => f16::from_bits(raw as u16).to_f64_const(),
            BF16 => f32::from_bits((raw as u32) << 16).into(),
            F32 => f32::from_bits(raw as u32).into(),
            F64 => f64::from_bits(raw),
            I8 | I4 | I32 => ((raw << unused) as i64 >> unused) as f64,
            U8 | U4 | B1 => (raw << unused >> unused) as f64,
        }
    }

    /// The bits of the value nearest to `value`, ties to even. Integers saturate, and NaN gives 0.
    #[inline]
    pub(crate) fn encode(self, value: f64) -> u64 {
        match self {
            F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
            BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            F32 => (value as f32).to_bits().into(),
            F64 => value.to_bits(),
            _ => {
                let (least, greatest) = self.integer_range();
                let whole = (value.round_ties_even() as i64).clamp(least, greatest);
                whole as u64 & ((1 << self.bits()) - 1)
            }
        }
    }

    /// The value of this type nearest to `value`, ties to even. Integer types saturate, and turn
    /// NaN into 0.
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
    if f64::from(nearest) == value || !nearest.is_finite() {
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
        for ty in ElementType::ALL {
            let mut bytes = [0xff; 32];
            ty.store(&mut bytes, 3, 0.0);
            let cleared: u32 = bytes.iter().map(|byte| byte.count_zeros()).sum();
            assert_eq!((cleared, ty.load(&bytes, 3)), (ty.bits(), 0.0), "{ty}");
        }
    }
}
