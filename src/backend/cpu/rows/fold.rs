//! Sums, greatest magnitudes, and the best elements.

use std::cmp::Ordering;

use bytemuck::{Pod, cast, cast_slice};

use super::{Job, Scratch, Task, across_lanes};
use crate::{
    base::error::Result,
    codegen::interface::{Named, Role},
    ops::rows::Fold,
};

pub(super) trait Value: Pod + PartialOrd {
    fn plus(self, other: Self) -> Self;
}

impl Value for i32 {
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
}

impl Value for f32 {
    fn plus(self, other: Self) -> Self {
        self + other
    }
}

impl Value for f64 {
    fn plus(self, other: Self) -> Self {
        self + other
    }
}

impl Job<'_> {
    pub(super) fn fold<T: Value>(&self, fold: Fold) -> Result<()> {
        let (k, source) = (self.k(), self.source(Named::Indices));
        self.each(|task, Scratch { sums, panels: [own, best, chosen], registers }| {
            let Task {
                origin: origin @ [batch, top, _],
                extents: extents @ [rows, width],
                segment,
            } = task;
            // SAFETY: the window is this task's.
            let values = unsafe { self.values.evaluate::<T>(origin, extents, sums, registers) }?;
            let (best, line) =
                (best.room::<T>(rows * k)?, |row: usize| row * width..(row + 1) * width);
            let Fold::Best { largest, nan_wins } = fold else {
                for (row, result) in best.iter_mut().enumerate() {
                    *result = match &values[line(row)] {
                        line if fold == Fold::Amax => cast(amax(cast_slice(line))),
                        line => across_lanes(line, T::zeroed(), |x| x, T::plus),
                    };
                }
                // SAFETY: each segment has its own columns of D.
                return unsafe { self.finish(task, segment, best, registers) };
            };

            // SAFETY: it saves nothing.
            let indices = unsafe { source.evaluate::<i32>(origin, extents, own, registers) }?;
            let (chosen, mut field) = (chosen.room::<i32>(rows * k)?, vec![]);
            let order =
                |a: &(T, i32), b: &(T, i32)| rank(a.0, b.0, largest, nan_wins).then(a.1.cmp(&b.1));
            for row in 0..rows {
                let all = values[line(row)].iter().zip(&indices[line(row)]);
                let all = all.map(|(&value, &index)| (value, index)).filter(|x| x.1 >= 0);
                field.clear();
                if k == 1 {
                    field.extend(all.min_by(order))
                } else {
                    field.extend(all)
                }
                if field.len() > k {
                    field.select_nth_unstable_by(k, order);
                    field.truncate(k);
                }
                field.sort_unstable_by(order);
                // A short segment leaves gaps.
                field.resize(k, (T::zeroed(), -1));
                for (at, &(value, index)) in (row * k..).zip(&field) {
                    (best[at], chosen[at]) = (value, index);
                }
            }
            let to = self.locked.matrix(Role::Indices).window([batch, top, segment * k], [rows, k]);
            // SAFETY: each segment has its own columns of both outputs.
            unsafe {
                to.store(self.cpu.simd, chosen, k);
                self.finish(task, segment * k, best, registers)
            }
        })
    }
}

/// Magnitudes are in the order of their bits, with NaN on top.
fn amax(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().map(|x| x.abs().to_bits()).fold(0, u32::max))
}

/// `Less` if `a` is the better.
fn rank<T: PartialOrd>(a: T, b: T, largest: bool, nan_wins: bool) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    match a.partial_cmp(&b) {
        Some(order) if largest => order.reverse(),
        Some(order) => order,
        None if nan_wins => is_nan(&b).cmp(&is_nan(&a)),
        None => is_nan(&a).cmp(&is_nan(&b)),
    }
}
