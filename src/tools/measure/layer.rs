//! Checks `D = gelu_tanh(alpha·A·B + beta·C + bias) + residual`.
//!
//! The reference allows one rounding. This allows what cuBLAS's two kernels do as well: a rounding
//! to D's type on either side of the activation, and the hardware's approximate tanh.

use std::f64::consts::PI;

use super::Case;
use crate::{
    base::{
        error::{Result, ensure},
        numeric::ElementType::{self, *},
        parallel::parallel_map,
    },
    ops::gemm::Precision,
    tools::reference::{Matrix, Product},
};

/// GELU's steepest slope, rounded up.
const SLOPE: f64 = 1.13;
/// Twice the relative error of `tanh.approx`.
const TANH_ERROR: f64 = 1.0 / 1024.0;

pub(super) fn check_types(case: &Case) -> Result<()> {
    let [a, _, d] = case.formats.map(|format| format.ty);
    ensure!(
        a.is_float() && !a.is_complex() && matches!(d, F16 | BF16 | F32 | F64),
        NotSupported,
        "a layer multiplies real floats into f16, bf16, f32 or f64, not {a} into {d}"
    );
    Ok(())
}

/// Looks at a random element of each row and of each column, so every tile is seen many times.
pub(super) fn check(
    product: &Product<'_>,
    bias: &[u8],
    residual: &[u8],
    d: Matrix<'_>,
) -> Result<(), String> {
    let ([batches, m, n], k) = (d.layout.extents, product.a.layout.extents[2]);
    let get = |matrix: Matrix<'_>, at| matrix.ty.load(matrix.bytes, matrix.layout.index(at));
    let sum_error = match product.precision {
        Precision::F16Accumulation => (k + 2) as f64 * epsilon(F16),
        Precision::Tf32 => (k + 2) as f64 * epsilon(F32) + 2.0 * epsilon(F16),
        Precision::SplitF32 => (k + 10) as f64 * epsilon(F32),
        Precision::Full | Precision::ScaledBf16 => (k + 2) as f64 * epsilon(product.a.ty.widened()),
    };
    let compare = |at @ [batch, i, j]: [usize; 3]| {
        let terms = (0..k).map(|l| get(product.a, [batch, i, l]) * get(product.b, [batch, l, j]));
        let (sum, magnitude) = terms.fold((0.0, 0.0), |(s, m), term| (s + term, m + term.abs()));
        let (c, bias) =
            (product.c.map_or(0.0, |c| product.beta.re * get(c, at)), d.ty.load(bias, j));
        let x = product.alpha.re * sum + c + bias;
        let gelu = 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
        let (expected, found) = (gelu + get(Matrix { bytes: residual, ..d }, at), get(d, at));

        let rounded = x.abs() + c.abs() + bias.abs() + gelu.abs() + expected.abs();
        let allowed = SLOPE * sum_error * product.alpha.re.abs() * magnitude
            + TANH_ERROR * x.abs()
            + epsilon(d.ty) * (rounded + 1.0);
        let right = (found - expected).abs() <= allowed || found == d.ty.round(expected);
        (!right).then(|| format!("D{at:?} is {found:?}, not within {allowed:.1e} of {expected:?}"))
    };

    let (mut random, mut places) = (fastrand::Rng::with_seed(0), vec![]);
    for batch in 0..batches {
        places.extend((0..m).map(|i| [batch, i, random.usize(..n)]));
        places.extend((0..n).map(|j| [batch, random.usize(..m), j]));
    }
    let checked = places.len();
    let wrong: Vec<String> =
        parallel_map(places.into_iter(), compare).into_iter().flatten().collect();
    let Some(first) = wrong.first() else { return Ok(()) };
    Err(format!("{} of {checked} checked elements are wrong; {first}", wrong.len()))
}

/// The gap between 1 and the next value.
fn epsilon(ty: ElementType) -> f64 {
    ty.decode(ty.encode(1.0) + 1) - 1.0
}
