//! A number that a caller passes beside tensors.

use half::{bf16, f16};
use num_complex::Complex;

/// An alpha, a beta or a value to fill with. It comes exactly from an `i32`, a float, or a
/// [`Complex`] of `f32` or `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar(pub(crate) Complex<f64>);

macro_rules! reals {
    ($($rust:ty),*) => {$(
        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Self {
                Self(f64::from(value).into())
            }
        }
    )*};
}

reals!(i32, f16, bf16, f32, f64);

impl From<Complex<f32>> for Scalar {
    fn from(Complex { re, im }: Complex<f32>) -> Self {
        Self(Complex::new(re.into(), im.into()))
    }
}

impl From<Complex<f64>> for Scalar {
    fn from(value: Complex<f64>) -> Self {
        Self(value)
    }
}
