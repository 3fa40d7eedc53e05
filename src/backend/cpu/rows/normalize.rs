//! Softmax and the norms, by the formulas of `cuda/rows/`.

use std::ops::{Add, Div, Mul, Sub};

use bytemuck::Pod;

use super::{Job, Scratch, Task, across_lanes};
use crate::{
    backend::cpu::simd::{Isa, math, vectorized},
    base::error::Result,
    codegen::interface::Named,
    ops::rows::{
        Normalization::{self, *},
        Phase,
    },
};

pub(super) trait Float:
    Pod
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Into<f64>
{
    const LOWEST: Self;
    fn of(value: f64) -> Self;
    fn exp(self, isa: impl Isa) -> Self;
}

impl Float for f32 {
    const LOWEST: Self = Self::MIN;

    fn of(value: f64) -> Self {
        value as Self
    }

    #[inline(always)]
    fn exp(self, isa: impl Isa) -> Self {
        math::exp(isa, self)
    }
}

impl Float for f64 {
    const LOWEST: Self = Self::MIN;

    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn exp(self, _: impl Isa) -> Self {
        self.exp()
    }
}

/// Of some values: how many, their mean or their maximum, and the sum of their squares or their
/// exponentials from there.
#[derive(Clone, Copy)]
struct Statistics {
    count: f64,
    center: f64,
    spread: f64,
}

impl Statistics {
    /// Of one value or more.
    #[inline(always)]
    fn measure<T: Float>(isa: impl Isa, kind: Normalization, values: &[T]) -> Self {
        let (count, zero, first) = (values.len() as f64, T::zeroed(), values[0]);
        let center = match kind {
            Softmax => {
                across_lanes(values, T::LOWEST, |x| x, |most, x| if x > most { x } else { most })
            }
            Rms => zero,
            Layer => first + across_lanes(values, zero, |x| x - first, T::add) / T::of(count),
        };
        let spread = match kind {
            Softmax => across_lanes(
                values,
                zero,
                #[inline(always)]
                |x| (x - center).exp(isa),
                T::add,
            ),
            Rms | Layer => across_lanes(values, zero, |x| (x - center) * (x - center), T::add),
        };
        Self { count, center: center.into(), spread: spread.into() }
    }

    fn merge(kind: Normalization, a: Self, b: Self) -> Self {
        let (count, gap) = (a.count + b.count, b.center - a.center);
        if kind == Softmax {
            let center = a.center.max(b.center);
            let [a, b] = [a, b].map(|x| x.spread * (x.center - center).exp());
            return Self { count, center, spread: a + b };
        }
        let step = gap * b.count / count;
        Self { count, center: a.center + step, spread: a.spread + b.spread + gap * step * a.count }
    }

    #[inline(always)]
    fn apply<T: Float>(self, isa: impl Isa, kind: Normalization, epsilon: f64, values: &mut [T]) {
        let center = T::of(self.center);
        if kind == Softmax {
            let scale = T::of(if self.spread == 0.0 { 0.0 } else { 1.0 / self.spread });
            for x in values {
                *x = (*x - center).exp(isa) * scale;
            }
        } else {
            let scale = T::of(1.0 / (self.spread / self.count + epsilon).sqrt());
            for x in values {
                *x = (*x - center) * scale;
            }
        }
    }
}

impl Job<'_> {
    pub(super) fn normalize<T: Float>(&self, kind: Normalization, phase: Phase) -> Result<()> {
        let (k, [stored, epsilon]) =
            (self.k(), [Named::Stored, Named::Epsilon].map(|x| self.source(x)));
        self.each(|task, Scratch { sums, panels: [earlier, own, _], registers }| {
            let Task {
                origin: origin @ [batch, top, column],
                extents: extents @ [rows, width],
                segment,
            } = task;
            // SAFETY: the window is this task's, and only the values' formula saves anything.
            let (epsilon, earlier, values) = unsafe {
                (
                    epsilon.evaluate::<T>(origin, [1, 1], own, registers)?[0].into(),
                    stored.evaluate::<T>([batch, top, 0], [rows, 4 * k], earlier, registers)?,
                    self.values.evaluate::<T>(origin, extents, sums, registers)?,
                )
            };
            let (earlier, own) = (earlier.as_chunks::<4>().0, own.room::<[T; 4]>(rows)?);
            vectorized!(self.cpu.simd, |isa| for row in 0..rows {
                let line = &mut values[row * width..][..width];
                let parts = earlier[row * k..][..k].iter().map(|stored| {
                    let [count, center, spread, _] = stored.map(T::into);
                    Statistics { count, center, spread }
                });
                let all = match parts.reduce(|a, b| Statistics::merge(kind, a, b)) {
                    Some(all) => all,
                    None => Statistics::measure(isa, kind, line),
                };
                own[row] = [all.count, all.center, all.spread, 0.0].map(T::of);
                if phase.applies {
                    all.apply(isa, kind, epsilon, line);
                }
            });
            let (column, results) =
                if phase.applies { (column, &*values) } else { (4 * segment, own.as_flattened()) };
            // SAFETY: each segment has its own columns of D.
            unsafe { self.finish(task, column, results, registers) }
        })
    }
}
