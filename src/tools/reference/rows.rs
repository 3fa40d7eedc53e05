//! What the operators on rows may give, for one row. `unit` is the last place of 1 in their arithmetic.

use std::cmp::Ordering;

use super::Range;

/// How many roundings a term of a statistic may go through. Sums are trees, in which no chain is
/// longer than the CPU's, of a sixteenth of a segment.
fn depth(row: &[f64]) -> f64 {
    row.len().min(1100) as f64 + 16.0
}

pub(crate) fn softmax(row: &[f64], unit: f64) -> Vec<Range> {
    let live = || row.iter().copied().filter(|&x| x != f64::NEG_INFINITY);
    let [least, most] = [f64::min, f64::max].map(|pick| live().reduce(pick).unwrap_or(0.0));
    let sum: f64 = row.iter().map(|x| (x - most).exp()).sum();
    // An exponential is off by a last place of its argument, and there are a few in a chain.
    let relative = (depth(row) + 8.0 * (most - least).min(110.0)) * unit;
    let each = |x: &f64| match (x - most).exp() / sum {
        _ if *x == f64::NEG_INFINITY && !sum.is_nan() => Range::exactly(0.0),
        y => Range::around(y, relative * y + f64::from(f32::MIN_POSITIVE)),
    };
    row.iter().map(each).collect()
}

/// A layer norm if it `centers`, and else an RMS norm.
pub(crate) fn norm(row: &[f64], centers: bool, epsilon: f64, unit: f64) -> Vec<Range> {
    let count = row.len() as f64;
    let mean =
        if centers { row[0] + row.iter().map(|x| x - row[0]).sum::<f64>() / count } else { 0.0 };
    let size = (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count + epsilon).sqrt();
    let widest = row.iter().map(|x| (x - mean).abs()).fold(0.0, f64::max);
    // The mean is a sum of differences, and is rounded at each level. A constant row's is exact.
    let shift = if centers && widest > 0.0 {
        (2.0 * depth(row) * widest + 16.0 * mean.abs()) / size
    } else {
        0.0
    };
    let each = |x: &f64| {
        let y = (x - mean) / size;
        Range::around(y, unit * (depth(row) * y.abs() + shift * (1.0 + y.abs())))
    };
    row.iter().map(each).collect()
}

/// The row's columns, best first.
pub(crate) fn ranking(row: &[f64], largest: bool, nan_wins: bool) -> Vec<usize> {
    let class = |x: f64| x.is_nan() != nan_wins;
    let mut columns: Vec<_> = (0..row.len()).collect();
    columns.sort_by(|&i, &j| {
        let (a, b) = if largest { (-row[i], -row[j]) } else { (row[i], row[j]) };
        class(a).cmp(&class(b)).then(a.partial_cmp(&b).unwrap_or(Ordering::Equal))
    });
    columns
}
