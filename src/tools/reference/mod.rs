//! What a product should be, worked out on the host for checking.
//!
//! Each element gets a range of allowed values, which is a single value wherever the arithmetic is
//! exact. Nothing here is shared with a backend or with the epilogue's expression, so that a
//! mistake there cannot hide itself.

mod activation;
mod allowed;
pub(crate) mod attention;
pub(crate) mod convolution;
pub(crate) mod expression;
pub(crate) mod format;
mod matrix;
mod range;
pub(crate) mod rows;
mod screen;
#[cfg(test)]
mod tests;
pub(crate) mod weights;

use std::fmt;

use allowed::Rules;
pub(crate) use matrix::Matrix;
use num_complex::Complex;
pub(crate) use range::Range;

use crate::{
    base::{
        layout::{BATCH, COLUMN, ROW},
        numeric::Rounding,
    },
    codegen::formula::Activation,
    ops::gemm::Precision,
};

/// Factors are decoded this much of K at a time, so that memory does not grow with K.
const PANEL_DEPTH: usize = 1024;
/// How many wrong elements a [`Mismatch`] lists.
const LISTED: usize = 4;

/// `activation(alpha·A·B + beta·C + bias)`, with extents that make a valid product.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    /// M × K.
    pub a: Matrix<'a>,
    /// K × N.
    pub b: Matrix<'a>,
    /// For a product in place, what D held before.
    pub c: Option<Matrix<'a>>,
    pub bias: Option<Matrix<'a>>,
    /// Whether A and B are each conjugated.
    pub conjugates: [bool; 2],
    pub alpha: Complex<f64>,
    pub beta: Complex<f64>,
    pub activation: Option<Activation>,
    pub precision: Precision,
    /// Whether Hopper's tensor cores may have summed 8-bit floats, which they do in fewer bits.
    pub short_sums: bool,
    pub rounding: Rounding,
}

/// The elements of a result that lie outside their ranges.
#[derive(Debug, Default)]
pub(crate) struct Mismatch {
    checked: usize,
    wrong: usize,
    first: Vec<([usize; 3], f64, Range)>,
}

impl<'a> Product<'a> {
    /// Plain `a·b`.
    pub fn new(a: Matrix<'a>, b: Matrix<'a>) -> Self {
        Self {
            a,
            b,
            c: None,
            bias: None,
            conjugates: [false; 2],
            alpha: 1.0.into(),
            beta: 1.0.into(),
            activation: None,
            precision: Precision::Full,
            short_sums: false,
            rounding: Rounding::NearestEven,
        }
    }

    /// Compares every element of `d`, at the cost of a whole product.
    pub fn check_all(&self, d: Matrix<'_>) -> Result<(), Mismatch> {
        self.check_chosen(d, |_| [ROW, COLUMN].map(|axis| (0..d.extent(axis)).collect()))
    }

    /// Checks a product of any size in a few passes over its operands: compares the edges, a random
    /// sample, and the rows and columns that a random projection of all elements finds most wrong.
    /// A projection cannot see through an activation or saturation, and complex results get none.
    /// That leaves the first two.
    pub fn check(&self, d: Matrix<'_>) -> Result<(), Mismatch> {
        let mut random = fastrand::Rng::with_seed(0);
        self.check_chosen(d, |batch| screen::suspects(self, d, batch, &mut random))
    }

    /// K, or 0 where the factors do not count.
    fn depth(&self) -> usize {
        if self.alpha == 0.0.into() { 0 } else { self.a.extent(COLUMN) }
    }

    /// C, unless it does not count.
    fn used_c(&self) -> Option<Matrix<'a>> {
        self.c.filter(|_| self.beta != 0.0.into())
    }

    /// Compares the crossings of the rows and columns that `choose` gives for each matrix.
    fn check_chosen(
        &self,
        d: Matrix<'_>,
        mut choose: impl FnMut(usize) -> [Vec<usize>; 2],
    ) -> Result<(), Mismatch> {
        if d.layout.is_empty() {
            return Ok(());
        }
        let (rules, mut found) = (Rules::new(self, d.ty), Mismatch::default());
        for batch in 0..d.extent(BATCH) {
            let [rows, columns] = choose(batch);
            let sums = self.accumulators(&rules, batch, &rows, &columns);
            let places = rows.iter().flat_map(|&i| columns.iter().map(move |&j| [batch, i, j]));
            for (at, sum) in places.zip(sums) {
                let [c, bias] = [self.used_c(), self.bias].map(|x| x.map(|x| x.complex(at)));
                let Complex { re, im } = d.complex(at);
                for (part, value) in [re, im].into_iter().enumerate().take(d.ty.parts()) {
                    found.compare(at, value, rules.finish(sum, c, bias, part));
                }
            }
        }
        found.verdict()
    }

    /// What the parts of the sum may be at each crossing.
    fn accumulators(
        &self,
        rules: &Rules,
        batch: usize,
        rows: &[usize],
        columns: &[usize],
    ) -> Vec<[Range; 2]> {
        let (mut totals, mut whole) = (vec![[[0.0; 2]; 2]; rows.len() * columns.len()], true);
        // A part's factor is 1, i or −i.
        let unit = |x: usize, part| match (part, self.conjugates[x]) {
            (0, _) => Complex::new(1.0, 0.0),
            (_, conjugated) => Complex::new(0.0, if conjugated { -1.0 } else { 1.0 }),
        };
        for [i, j] in [[0, 0], [0, 1], [1, 0], [1, 1]].into_iter().take(self.a.ty.parts().pow(2)) {
            let real = Self { a: self.a.part(i), b: self.b.part(j), ..*self };
            let ((sums, own_whole), weight) =
                (real.sums(batch, rows, columns), unit(0, i) * unit(1, j));
            whole &= own_whole;
            for (total, [sum, magnitude]) in totals.iter_mut().map(|x| &mut x[i ^ j]).zip(sums) {
                *total = [total[0] + (weight.re + weight.im) * sum, total[1] + magnitude];
            }
        }
        let allowed = |[sum, magnitude]: [f64; 2]| rules.sum(sum, magnitude, whole);
        totals.into_iter().map(|parts| parts.map(allowed)).collect()
    }

    /// `Σ a·b` and `Σ |a·b|` at each crossing, and whether all factors were small whole numbers.
    fn sums(&self, batch: usize, rows: &[usize], columns: &[usize]) -> (Vec<[f64; 2]>, bool) {
        let (mut sums, mut whole) = (vec![[0.0; 2]; rows.len() * columns.len()], true);
        for start in (0..self.depth()).step_by(PANEL_DEPTH) {
            let depth = PANEL_DEPTH.min(self.depth() - start);
            let [a, b] = [(self.a, rows), (self.b.t(), columns)].map(|(factor, lines)| {
                let mut panel = vec![0.0; lines.len() * depth];
                for (&line, values) in lines.iter().zip(panel.chunks_mut(depth)) {
                    factor.read([batch, line, start], values);
                }
                // TF32, the narrowest format that a factor is ever rounded to, holds these exactly.
                whole &= panel.iter().all(|&x| x.abs() <= 2048.0 && x == f64::from(x as i32));
                panel
            });
            for (a, sums) in a.chunks(depth).zip(sums.chunks_mut(columns.len())) {
                for (b, total) in b.chunks(depth).zip(sums) {
                    *total = dot(*total, a, b);
                }
            }
        }
        if self.a.ty.bits() == 1 {
            let count = |matrix: Matrix<'_>, line| {
                (0..self.depth()).map(|k| matrix.get([batch, line, k])).sum::<f64>()
            };
            let in_columns: Vec<f64> = columns.iter().map(|&j| count(self.b.t(), j)).collect();
            for (&row, sums) in rows.iter().zip(sums.chunks_mut(columns.len())) {
                let in_row = count(self.a, row);
                // For bits, a XOR b = a + b − 2ab.
                for ([sum, _], in_column) in sums.iter_mut().zip(&in_columns) {
                    *sum = in_row + in_column - 2.0 * *sum;
                }
            }
        }
        (sums, whole)
    }
}

pub(crate) fn dot([mut sum, mut magnitude]: [f64; 2], a: &[f64], b: &[f64]) -> [f64; 2] {
    // A test build does not inline iterators, and this loop is most of its time.
    let mut k = 0;
    while k < a.len() {
        let term = a[k] * b[k];
        (sum, magnitude, k) = (sum + term, magnitude + term.abs(), k + 1);
    }
    [sum, magnitude]
}

impl Mismatch {
    pub fn verdict(self) -> Result<(), Self> {
        if self.wrong == 0 { Ok(()) } else { Err(self) }
    }

    pub fn compare(&mut self, at: [usize; 3], value: f64, allowed: Range) {
        self.checked += 1;
        if !allowed.contains(value) {
            self.wrong += 1;
            if self.first.len() < LISTED {
                self.first.push((at, value, allowed));
            }
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} checked elements are wrong", self.wrong, self.checked)?;
        self.first
            .iter()
            .try_for_each(|(at, value, allowed)| write!(f, "; D{at:?} is {value:?}, not {allowed}"))
    }
}
