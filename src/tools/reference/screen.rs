//! Which elements of a large result to look at.
//!
//! For a random vector x, `D·x` should be `A·(B·x)`, which costs only a pass over each matrix, and
//! a wrong element makes its row stand out from the rounding noise. This only ranks rows and
//! columns. The verdict comes from the elements' own bounds, so it is never a false alarm.

use super::{Matrix, Product};
use crate::base::layout::{COLUMN, ROW};

/// A matrix that takes up to this many multiply-adds is checked whole.
const SMALL_WORK: usize = 1 << 22;
/// How many rows or columns are taken for being most wrong, and how many more at random.
const LINES: usize = 16;

/// Rows and columns of one matrix of `d`, whose crossings include its worst elements.
pub(super) fn suspects(
    product: &Product<'_>,
    d: Matrix<'_>,
    batch: usize,
    random: &mut fastrand::Rng,
) -> [Vec<usize>; 2] {
    let (m, n) = (d.extent(ROW), d.extent(COLUMN));
    // Working out an element's range costs about as much as 32 multiply-adds.
    if (m * n).saturating_mul(product.depth() + 32) <= SMALL_WORK {
        return [m, n].map(|extent| (0..extent).collect());
    }
    let (mut rows, mut columns) = (vec![], vec![]);
    if product.activation.is_none() && !d.ty.is_complex() {
        // Unequal weights, as two equal errors would cancel under ±1 half of the time.
        let mut weight = || (1.0 + random.f64()) * if random.bool() { 1.0 } else { -1.0 };
        let x: Vec<f64> = (0..n).map(|_| weight()).collect();
        rows = worst(&residuals(product, d, batch, &x));

        // Only those rows count now, so that the columns found cross them at their errors.
        let mut y = vec![0.0; m];
        rows.iter().for_each(|&row| y[row] = weight());
        let [c, bias] = [product.c, product.bias].map(|term| term.map(Matrix::t));
        let transposed = Product { a: product.b.t(), b: product.a.t(), c, bias, ..*product };
        columns = worst(&residuals(&transposed, d.t(), batch, &y));
    }
    [(rows, m), (columns, n)].map(|(mut lines, extent)| {
        lines.extend([0, extent - 1]);
        lines.extend((0..LINES).map(|_| random.usize(0..extent)));
        lines.sort_unstable();
        lines.dedup();
        lines
    })
}

/// `(D − alpha·A·B − beta·C − bias)·x`.
fn residuals(product: &Product<'_>, d: Matrix<'_>, batch: usize, x: &[f64]) -> Vec<f64> {
    let (m, k) = (d.extent(ROW), product.depth());
    let mut residuals = d.times(batch, m, x);
    let mut subtract = |scale: f64, term: Vec<f64>| {
        residuals.iter_mut().zip(term).for_each(|(residual, term)| *residual -= scale * term);
    };
    let mut inner = product.b.times(batch, k, x);
    if product.a.ty.bits() == 1 {
        // a XOR b = b + a·(1 − 2b).
        subtract(product.alpha.re, vec![inner.iter().sum(); m]);
        let total: f64 = x.iter().sum();
        inner.iter_mut().for_each(|value| *value = total - 2.0 * *value);
    }
    subtract(product.alpha.re, product.a.times(batch, m, &inner));
    for (scale, term) in [(product.beta.re, product.used_c()), (1.0, product.bias)] {
        term.into_iter().for_each(|term| subtract(scale, term.times(batch, m, x)));
    }
    residuals
}

/// Where the largest residuals are. NaN counts as the largest.
fn worst(residuals: &[f64]) -> Vec<usize> {
    let mut lines: Vec<usize> = (0..residuals.len()).collect();
    if lines.len() > LINES {
        let size = |line: usize| residuals[line].abs();
        lines.select_nth_unstable_by(LINES, |&i, &j| size(j).total_cmp(&size(i)));
        lines.truncate(LINES);
    }
    lines
}
