//! A batch of matrices in host memory.

use std::sync::LazyLock;

use num_complex::Complex;

use crate::base::{
    layout::{COLUMN, Layout, ROW},
    numeric::ElementType::{self, BF16, F16, F32},
    parallel::parallel_map,
};

/// Decoding `f16` in software would be most of the cost of checking a large product.
static HALVES: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..1 << 16).map(|bits| F16.decode(bits) as f32).collect());

/// Packed storage and a layout within it. An axis of extent 1 broadcasts to any index.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub bytes: &'a [u8],
    pub ty: ElementType,
    pub layout: Layout,
}

impl Matrix<'_> {
    pub(super) fn t(self) -> Self {
        Self { layout: self.layout.t(), ..self }
    }

    pub(super) fn extent(&self, axis: usize) -> usize {
        self.layout.extents[axis]
    }

    pub(super) fn get(&self, at: [usize; 3]) -> f64 {
        self.ty.load(self.bytes, self.layout.index(at))
    }

    /// The real parts for 0, and for 1 the imaginary parts of a complex matrix.
    pub fn part(self, part: usize) -> Self {
        let layout = self.layout.subdivided(self.ty.parts());
        Self { ty: self.ty.real(), layout: layout.with_offset(layout.offset + part), ..self }
    }

    pub fn complex(&self, at: [usize; 3]) -> Complex<f64> {
        if self.ty.is_complex() {
            Complex::new(self.part(0).get(at), self.part(1).get(at))
        } else {
            self.get(at).into()
        }
    }

    /// Fills `values` from the row that starts at `at`.
    pub(super) fn read(&self, at: [usize; 3], values: &mut [f64]) {
        fn fill(values: &mut [f64], mut at: usize, step: usize, load: impl Fn(usize) -> f64) {
            for value in values {
                *value = load(at);
                at += step;
            }
        }
        if self.layout.interleave.is_some() {
            return (at[COLUMN]..).zip(values).for_each(|(j, x)| *x = self.get([at[0], at[1], j]));
        }
        let (bytes, first, step) = (self.bytes, self.layout.index(at), self.layout.strides[COLUMN]);
        // Naming the common types lets the compiler specialise the loop for each.
        match self.ty {
            F16 => {
                let halves = &HALVES[..];
                fill(values, first, step, |at| halves[F16.load_raw(bytes, at) as usize].into());
            }
            BF16 => fill(values, first, step, |at| BF16.load(bytes, at)),
            F32 => fill(values, first, step, |at| F32.load(bytes, at)),
            ty => fill(values, first, step, |at| ty.load(bytes, at)),
        }
    }

    /// One matrix, broadcast to `rows` rows, times the vector `x`.
    pub(super) fn times(&self, batch: usize, rows: usize, x: &[f64]) -> Vec<f64> {
        let mut y = vec![0.0; rows];
        // Each band is worth a thread, and has whole cache lines of a column.
        let band = (1 << 21) / x.len().max(1) + 32;
        if rows <= band {
            self.add_rows([batch, 0], x, &mut y);
        } else {
            let bands = y.chunks_mut(band).enumerate();
            parallel_map(bands, |(index, y)| self.add_rows([batch, index * band], x, y));
        }
        y
    }

    /// Adds to `y` the products of `x` with the rows from `first` on. It reads in storage order.
    fn add_rows(&self, [batch, first]: [usize; 2], x: &[f64], y: &mut [f64]) {
        const RUN: usize = 512;
        let mut run = [0.0; RUN];
        if self.layout.is_column_major() || (x.len() < 8 && self.extent(ROW) > 8) {
            for (column, &weight) in x.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
                for (index, y) in y.chunks_mut(RUN).enumerate() {
                    self.t().read([batch, column, first + index * RUN], &mut run[..y.len()]);
                    y.iter_mut().zip(&run).for_each(|(y, value)| *y += weight * value);
                }
            }
        } else {
            for (row, y) in (first..).zip(y) {
                for (index, x) in x.chunks(RUN).enumerate() {
                    self.read([batch, row, index * RUN], &mut run[..x.len()]);
                    // Skipping keeps a NaN out of the lines that give it no weight.
                    let terms = x.iter().zip(&run).filter(|(x, _)| **x != 0.0);
                    *y += terms.map(|(x, value)| x * value).sum::<f64>();
                }
            }
        }
    }
}
