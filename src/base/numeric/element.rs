//! The Rust types that a tensor can hold, and how they are packed.

use std::borrow::Cow;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use num_complex::Complex;

use super::ElementType;
use crate::base::error::{Result, ensure, try_vec};

mod sealed {
    pub trait Sealed: bytemuck::Zeroable {
        /// The values' own memory, if that is how a device stores them.
        fn bytes(values: &[Self]) -> Option<&[u8]>;
        fn bytes_mut(values: &mut [Self]) -> Option<&mut [u8]>;
    }
}

/// A type that a [`Tensor`](crate::Tensor) can hold. It cannot be implemented outside this crate.
pub trait Element:
    sealed::Sealed + Copy + Default + PartialEq + std::fmt::Debug + Send + Sync + 'static
{
    /// This type as a run-time value.
    const TYPE: ElementType;

    /// The nearest value, by the rules of [`ElementType::round`].
    fn from_f64(value: f64) -> Self;

    /// The same value, exactly. Of a complex number, its real part.
    fn to_f64(self) -> f64;
}

macro_rules! whole_bytes {
    ($($rust:ty, $variant:ident, $from_bits:expr, $to_f64:expr;)*) => {$(
        impl sealed::Sealed for $rust {
            fn bytes(values: &[Self]) -> Option<&[u8]> {
                Some(bytemuck::cast_slice(values))
            }
            fn bytes_mut(values: &mut [Self]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut(values))
            }
        }

        impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
            fn from_f64(value: f64) -> Self {
                $from_bits(Self::TYPE.encode(value) as _)
            }
            fn to_f64(self) -> f64 {
                $to_f64(self)
            }
        }
    )*};
}

whole_bytes! {
    f16, F16, f16::from_bits, f64::from;
    bf16, BF16, bf16::from_bits, f64::from;
    f32, F32, f32::from_bits, f64::from;
    f64, F64, f64::from_bits, f64::from;
    i8, I8, u8::cast_signed, f64::from;
    u8, U8, std::convert::identity, f64::from;
    i16, I16, u16::cast_signed, f64::from;
    i32, I32, u32::cast_signed, f64::from;
    E4M3, E4M3, E4M3, |x: Self| Self::TYPE.decode(x.0.into());
    E5M2, E5M2, E5M2, |x: Self| Self::TYPE.decode(x.0.into());
    Complex<f32>, CF32, |bits| f32::from_bits(bits).into(), |x: Self| f64::from(x.re);
    Complex<f64>, CF64, |bits| f64::from_bits(bits).into(), |x: Self| x.re;
}

macro_rules! byte_float {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// [`Element`] converts it from and to `f64`.
        #[derive(Clone, Copy, Default, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The value that has these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The value's bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f64() == other.to_f64()
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.to_f64().fmt(f)
            }
        }
    )*};
}

byte_float! {
    /// An 8-bit float with 4 bits of exponent and 3 of mantissa.
    E4M3;
    /// An 8-bit float with 5 bits of exponent and 2 of mantissa.
    E5M2;
}

macro_rules! sub_byte {
    ($($(#[$doc:meta])* $name:ident($host:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Zeroable)]
        pub struct $name($host);

        impl $name {
            /// The nearest value that this type holds.
            pub fn saturating(value: i32) -> Self {
                Self::from_f64(value.into())
            }

            /// The value as a whole byte.
            pub fn get(self) -> $host {
                self.0
            }
        }

        impl sealed::Sealed for $name {
            fn bytes(_: &[Self]) -> Option<&[u8]> {
                None
            }
            fn bytes_mut(_: &mut [Self]) -> Option<&mut [u8]> {
                None
            }
        }

        impl Element for $name {
            const TYPE: ElementType = ElementType::$name;
            fn from_f64(value: f64) -> Self {
                Self(Self::TYPE.round(value) as $host)
            }
            fn to_f64(self) -> f64 {
                self.0.into()
            }
        }
    )*};
}

sub_byte! {
    /// An integer from −8 to 7. A device holds two to a byte: see [`pack`].
    I4(i8);
    /// An integer from 0 to 15. A device holds two to a byte: see [`pack`].
    U4(u8);
    /// A bit. A device holds eight to a byte: see [`pack`].
    B1(u8);
}

/// The bytes that a device stores `values` as.
///
/// Elements follow each other with no gaps, even between rows, and fill each byte from its low
/// bits up. Signed values are in two's complement. Unused bits of the last byte are zero.
///
/// ```
/// use warptile::{I4, pack, unpack};
///
/// let values = [1, -2, 3].map(I4::saturating);
/// assert_eq!(pack(&values), [0xe1, 0x03]);
/// assert_eq!(unpack::<I4>(&[0xe1, 0x03], 3)?, values);
/// # Ok::<(), warptile::Error>(())
/// ```
pub fn pack<T: Element>(values: &[T]) -> Vec<u8> {
    packed_bytes(values).into_owned()
}

/// The first `count` elements of `bytes`: the inverse of [`pack`].
pub fn unpack<T: Element>(bytes: &[u8], count: usize) -> Result<Vec<T>> {
    let (ty, needed) = (T::TYPE, T::TYPE.bytes(count));
    let given = bytes.len();
    ensure!(needed <= given, InvalidLayout, "{count} {ty} values take {needed} bytes, not {given}");
    let mut values = try_vec(count)?;
    unpack_into(bytes, &mut values);
    Ok(values)
}

/// [`pack`], without a copy where none is needed.
pub(crate) fn packed_bytes<T: Element>(values: &[T]) -> Cow<'_, [u8]> {
    T::bytes(values).map(Cow::Borrowed).unwrap_or_else(|| {
        let mut bytes = vec![0; T::TYPE.bytes(values.len())];
        for (index, value) in values.iter().enumerate() {
            T::TYPE.store(&mut bytes, index, value.to_f64());
        }
        Cow::Owned(bytes)
    })
}

/// Fills `values` from `bytes`, which has at least that many.
pub(crate) fn unpack_into<T: Element>(bytes: &[u8], values: &mut [T]) {
    if let Some(packed) = T::bytes_mut(values) {
        return packed.copy_from_slice(&bytes[..packed.len()]);
    }
    for (index, value) in values.iter_mut().enumerate() {
        *value = T::from_f64(T::TYPE.load(bytes, index));
    }
}
