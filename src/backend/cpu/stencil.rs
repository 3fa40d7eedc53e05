//! Depthwise filters and pooling. A task has some channels of some pixels.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable, cast};

use super::{
    Cpu,
    epilogue::{Addends, Epilogue},
    matrix::Matrix,
    memory::{Locked, Scratch},
    simd::{
        convert::{Stored, widen},
        vectorized,
    },
    tiling::Tiling,
};
use crate::{
    base::{
        error::Result,
        numeric::ElementType::{BF16, F16, F32, I8},
    },
    codegen::interface::{Interface, Role},
    ops::pass::{Pooling, Stencil},
    schedule::window::{Axis, Window},
};

/// The results of a task, and the most weights that it widens.
const TASK: usize = 1 << 13;
const MOST_WEIGHTS: usize = 1 << 16;
/// The least taps in all that are worth more than one thread.
const PARALLEL: usize = 1 << 18;

trait Value: Pod + PartialOrd {
    const ONE: Self;
    const LEAST: Self;

    fn add_product(self, a: Self, b: Self) -> Self;
    fn to_f32(self) -> f32;
}

impl Value for f32 {
    const ONE: Self = 1.0;
    const LEAST: Self = Self::NEG_INFINITY;

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }
}

impl Value for i32 {
    const ONE: Self = 1;
    const LEAST: Self = Self::MIN;

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self.wrapping_add(a.wrapping_mul(b))
    }

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self as f32
    }
}

impl Cpu {
    pub(super) fn stencil(
        &self,
        stencil: Stencil,
        interface: &Interface,
        locked: &Locked,
    ) -> Result<()> {
        match interface.tensor(Role::A).ty {
            F16 => self.slide::<half::f16>(stencil, interface, locked),
            BF16 => self.slide::<half::bf16>(stencil, interface, locked),
            F32 => self.slide::<f32>(stencil, interface, locked),
            I8 => self.slide::<i8>(stencil, interface, locked),
            _ => self.slide::<u8>(stencil, interface, locked),
        }
    }

    fn slide<S: Stored<Wide: Value>>(
        &self,
        Stencil { pooling, dimensions, .. }: Stencil,
        interface: &Interface,
        locked: &Locked,
    ) -> Result<()> {
        let window = Window::of(&locked.dispatch.params.words, dimensions);
        let (image, epilogue) =
            (locked.matrix(Role::A), Epilogue::new(self.simd, interface, locked));
        let ([m, n], taps) = (locked.matrix(Role::D).extents(), window.taps());
        let columns = n.min(TASK).min(MOST_WEIGHTS.div_ceil(taps));
        let tiling = Tiling::new([1, m, n], [TASK / columns, columns]);
        let threads = if (m * n).saturating_mul(taps) < PARALLEL { 1 } else { self.threads.count };
        self.threads.run(tiling.len(), threads, |task, Scratch { sums, panels, registers }| {
            let (origin @ [_, top, left], extents @ [rows, columns]) = tiling.nth(task);
            let [weights, stored, pixel] = panels;
            let weights =
                weights.room::<S::Wide>(if pooling.is_none() { taps * columns } else { 0 })?;
            if pooling.is_none() {
                locked
                    .matrix(Role::B)
                    .window([0, 0, left], [taps, columns])
                    .load(self.simd, weights, columns);
            }
            let (stored, pixel) = (stored.room::<S>(columns)?, pixel.room::<S::Wide>(columns)?);
            let sums = sums.room::<S::Wide>(rows * columns)?;
            sums.fill(if pooling == Some(Pooling::Max) {
                Value::LEAST
            } else {
                Zeroable::zeroed()
            });
            let [x, y, z, _] = window.axes;

            vectorized!(
                self.simd,
                |isa| for (row, sums) in (top..).zip(sums.chunks_mut(columns)) {
                    let (corner, mut count) = (window.corner(row), 0);
                    let along =
                        |axis: Axis| (0..axis.taps as isize).map(move |tap| tap * axis.dilation);
                    let offsets = along(z).flat_map(|z| {
                        along(y).flat_map(move |y| along(x).map(move |x| [x, y, z, 0]))
                    });
                    for (tap, offset) in offsets.enumerate() {
                        if window.has(corner, offset) {
                            image.gather(
                                window.row(from_fn(|i| corner[i] + offset[i])) as usize,
                                left,
                                stored,
                            );
                            widen(isa, stored, pixel);
                            count += 1;
                        } else if pooling.is_none() {
                            pixel.fill(Zeroable::zeroed());
                        } else {
                            continue;
                        }
                        take(
                            pooling,
                            sums,
                            pixel,
                            weights.get(tap * columns..).unwrap_or_default(),
                        );
                    }
                    if let Some(Pooling::Mean { counts_padding }) = pooling {
                        let divisor = if counts_padding { taps } else { count.max(1) } as f32;
                        // A mean is an f32, even of integers.
                        sums.iter_mut().for_each(|sum| *sum = cast(sum.to_f32() / divisor));
                    }
                }
            );
            let matrix = Matrix::of(sums, interface.sum, extents, columns);
            let addends = Addends { matrix, origin: [0; 3], count: 1, below: 0 };
            // SAFETY: the tiling's windows do not overlap, and each is one task's.
            unsafe { epilogue.finish(addends, origin, extents, registers) }
        })
    }
}

#[inline(always)]
fn take<T: Value>(pooling: Option<Pooling>, sums: &mut [T], pixel: &[T], weights: &[T]) {
    let pairs = sums.iter_mut().zip(pixel);
    match pooling {
        None => pairs.zip(weights).for_each(|((sum, &x), &w)| *sum = sum.add_product(x, w)),
        Some(Pooling::Mean { .. }) => pairs.for_each(|(sum, &x)| *sum = sum.add_product(x, T::ONE)),
        #[expect(clippy::eq_op, reason = "it finds a NaN")]
        Some(Pooling::Max) => {
            pairs.for_each(|(most, &x)| *most = if x > *most || x != x { x } else { *most })
        }
    }
}
