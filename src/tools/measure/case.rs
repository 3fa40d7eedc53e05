//! A product to measure, described without any memory.

use std::{fmt, time::Duration};

use super::{Distribution, Rate};
use crate::{
    api::device::Device,
    base::{
        error::Result,
        layout::Layout,
        numeric::ElementType,
        operand::{Operand, Slot},
    },
    codegen::epilogue::Terms,
    ops::gemm::{Constraints, Factors, Family, Kernel, Precision, Problem, SplitK},
};

/// `D = alpha·A·B + beta·D`, with packed operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// `[batch, m, n, k]`.
    pub extents: [usize; 4],
    /// How A, B and D are stored.
    pub formats: [Format; 3],
    /// The arithmetic that both providers may use.
    pub precision: Precision,
    /// Alpha and beta.
    pub scales: [f64; 2],
    /// How warptile splits K, unless that is left to selection.
    pub split: Option<SplitK>,
    /// Whether it is a layer instead: `D = gelu_tanh(all that + bias) + residual`. The bias has a
    /// value for each column, the residual is stored like D, and both have D's type.
    pub layer: bool,
    /// Whether warptile's product is [batch-invariant](crate::Gemm::batch_invariant).
    pub batch_invariant: bool,
}

/// A type and an order. It prints as CUTLASS's profiler spells it: `f16:column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    /// The elements' type.
    pub ty: ElementType,
    /// Whether columns are contiguous, and not rows.
    pub column_major: bool,
}

impl Case {
    /// Plain `D = A·B`.
    pub fn new(extents: [usize; 4], formats: [Format; 3], precision: Precision) -> Self {
        Self {
            extents,
            formats,
            precision,
            scales: [1.0, 0.0],
            split: None,
            layer: false,
            batch_invariant: false,
        }
    }

    /// `kernel`, or else the one that a plan would take, with the M, N and K of its instruction.
    /// This allocates and compiles nothing.
    pub fn select(&self, device: &Device, kernel: Option<Kernel>) -> Result<(Kernel, [u32; 3])> {
        let problem = self.problem()?;
        let constraints = Constraints { kernel, split: self.split, ..Constraints::default() };
        let choice = device.runtime.select(&problem, constraints)?;
        let choice = device.runtime.recall(&problem, constraints).unwrap_or(choice);
        Ok((choice.kernel, choice.instruction))
    }

    /// The shipped kernels for these types on `device`, or why the types make no product.
    pub fn candidates(&self, device: &Device) -> Result<Vec<Kernel>> {
        let factors = self.factors()?;
        let of = |family| device.runtime.candidates(family, factors).unwrap_or_default();
        Ok(Family::ALL.into_iter().flat_map(of).collect())
    }

    /// The type in which products may be summed.
    pub fn accumulator(&self) -> ElementType {
        match self.precision {
            Precision::F16Accumulation => ElementType::F16,
            _ => self.formats[0].ty.widened(),
        }
    }

    /// Its real multiplications and additions.
    pub fn operations(&self) -> f64 {
        let per_term = if self.formats[0].ty.is_complex() { 8.0 } else { 2.0 };
        per_term * self.extents.map(|extent| extent as f64).iter().product::<f64>()
    }

    /// Its speed, if it takes this long.
    pub fn rate(&self, time: Duration) -> Rate {
        let unit = if self.formats[0].ty.is_float() { "FLOP" } else { "OP" };
        Rate(self.operations() / time.as_secs_f64(), unit)
    }

    /// The type, if any, that operands so drawn could overflow on the way to a result. That result
    /// then depends on the order of the sum, and cannot be checked.
    pub fn may_overflow(&self, distribution: Option<Distribution>) -> Option<ElementType> {
        let [a, b, d] = self.formats.map(|format| format.ty.real());
        let [in_a, in_b, in_c] = self.layouts().map(|x| distribution.map_or(1.0, |y| y.largest(x)));
        let sum =
            a.round(in_a) * b.round(in_b) * (self.extents[3] * self.formats[0].ty.parts()) as f64;
        let result = self.scales[0].abs() * sum + self.scales[1].abs() * in_c;
        let last = if self.layer || d == ElementType::F64 { d } else { a.widened() };
        let stages = [(a, in_a), (b, in_b), (self.accumulator().real(), sum), (last, result)];
        stages.into_iter().find(|&(ty, size)| ty.round(size).is_infinite()).map(|(ty, _)| ty)
    }

    /// The sizes of A, B and D.
    pub fn bytes(&self) -> [usize; 3] {
        std::array::from_fn(|i| self.formats[i].ty.bytes(self.layouts()[i].len()))
    }

    /// The bare product.
    pub(super) fn problem(&self) -> Result<Problem> {
        let (slots, layouts) = ([Slot::A, Slot::B, Slot::D], self.layouts());
        let operands = [0, 1, 2].map(|i| Operand {
            slot: slots[i],
            ty: self.formats[i].ty,
            layout: layouts[i],
        });
        let problem = Problem::new(operands, Terms::default(), self.precision)?;
        Ok(Problem { is_batch_invariant: self.batch_invariant, ..problem })
    }

    pub(super) fn factors(&self) -> Result<Factors> {
        Factors::new(self.formats[0].ty, self.formats[1].ty, self.precision)
    }

    pub(super) fn layouts(&self) -> [Layout; 3] {
        let [batch, m, n, k] = self.extents;
        let shapes = [[batch, m, k], [batch, k, n], [batch, m, n]];
        std::array::from_fn(|i| match self.formats[i].column_major {
            true => Layout::column_major(shapes[i]),
            false => Layout::row_major(shapes[i]),
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.ty, if self.column_major { "column" } else { "row" })
    }
}

/// The profiler's flags for this case.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { extents: [batch, m, n, k], formats: [a, b, d], precision, scales, .. } = self;
        write!(f, "--m={m} --n={n} --k={k}")?;
        if *batch != 1 {
            write!(f, " --batch_count={batch}")?;
        }
        write!(f, " --A={a} --B={b} --C={d}")?;
        if let ([alpha, beta], false) = (scales, *scales == [1.0, 0.0]) {
            write!(f, " --alpha={alpha} --beta={beta}")?;
        }
        if self.layer {
            f.write_str(" --epilogue=bias-gelu-residual")?;
        }
        if self.batch_invariant {
            f.write_str(" --batch-invariant")?;
        }
        match self.split {
            Some(SplitK::Parallel(slices)) => write!(f, " --split_k_slices={slices}")?,
            Some(SplitK::Serial(slices)) => {
                write!(f, " --split_k_slices={slices} --split_k_mode=serial")?;
            }
            Some(SplitK::Stream) => f.write_str(" --split_k_mode=stream")?,
            None => {}
        }
        f.write_str(match precision {
            Precision::Full => "",
            Precision::Tf32 => " --precision=tf32",
            Precision::F16Accumulation => " --precision=f16-accumulation",
            Precision::SplitF32 => " --precision=split-f32",
            Precision::ScaledBf16 => " --precision=scaled-bf16",
        })
    }
}
