//! A layout as its user sees it: up to five axes, to slice, reorder, regroup and broadcast.

use std::{fmt, ops::Range};

use super::{
    AXES, Layout, Shape,
    nest::{Nest, common_divisor},
    shape::Rank,
};
use crate::base::error::{Result, ensure, error};

impl Layout {
    /// [`strided`](Self::strided), for a number of axes that is known only at run time.
    pub fn from_strides(extents: &[usize], strides: &[usize]) -> Result<Self> {
        let (shape, given) = (Shape::try_from(extents)?, strides.len());
        let rank = shape.len();
        ensure!(rank == given, InvalidLayout, "{rank} axes take {rank} strides, not {given}");
        Ok(Self::from_axes(shape, Shape::of(strides).extents))
    }

    /// The extent of every axis.
    pub fn shape(&self) -> Shape {
        let [batch, rows, columns] = self.extents;
        let [a, b, c] = self.nest.map_or([1, 1, batch], |nest| nest.extents);
        let extents = [a, b, c, rows, columns];
        let needed = extents.iter().skip_while(|&&extent| extent == 1).count();
        Shape { extents, rank: Rank(self.rank.0.max(needed as u8)) }
    }

    /// The stride of every axis of the [shape](Self::shape).
    pub fn all_strides(&self) -> Vec<usize> {
        self.axis_strides()[AXES - self.shape().len()..].into()
    }

    /// For a message: three, or more if it has more axes.
    pub(crate) fn named_strides(&self) -> Vec<usize> {
        if self.nest.is_some() { self.all_strides() } else { self.strides.into() }
    }

    pub(crate) fn axis_strides(&self) -> [usize; AXES] {
        let [batch, row, column] = self.strides;
        let [a, b, c] = self.nest.map_or([0, 0, batch], |nest| nest.strides);
        [a, b, c, row, column]
    }

    pub(crate) fn from_axes(Shape { extents, rank }: Shape, strides: [usize; AXES]) -> Self {
        let [a, b, c, rows, columns] = extents;
        let [x, y, z, row, column] =
            std::array::from_fn(|axis| if extents[axis] > 1 { strides[axis] } else { 0 });
        Self {
            extents: [a.saturating_mul(b).saturating_mul(c), rows, columns],
            strides: [common_divisor(x, common_divisor(y, z)), row, column],
            offset: 0,
            interleave: None,
            nest: ([a, b] != [1; 2]).then_some(Nest { extents: [a, b, c], strides: [x, y, z] }),
            rank,
        }
    }

    /// A part along one of all five axes.
    pub(crate) fn slice(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let mut shape = self.shape();
        if range.start > range.end || range.end > shape.extents[axis] {
            let name = match AXES - axis {
                1 => "columns".into(),
                2 => "rows".into(),
                _ if self.nest.is_none() => "batches".into(),
                behind => format!("along its axis {} the indices", shape.len() - behind),
            };
            return Err(error!(InvalidLayout, "a {shape} view has no {name} {range:?}"));
        }
        shape.extents[axis] = range.len();
        let mut origin = [0; 3];
        let (last, strides) = (axis.checked_sub(AXES - 2), self.axis_strides());
        last.into_iter().for_each(|last| origin[1 + last] = range.start);
        let interleave = self.interleave.map(|interleave| interleave.from(origin));
        let part = Self::from_axes(shape, strides).grouped(interleave);
        Ok(part.with_offset(match last {
            _ if part.is_empty() => 0,
            Some(_) => self.index(origin),
            None => self.offset + range.start * strides[axis],
        }))
    }

    /// Stretches axes of extent 1 to match `shape`. An error calls this layout `name`.
    pub(crate) fn broadcast(&self, name: impl fmt::Display, shape: Shape) -> Result<Self> {
        let own = self.shape();
        ensure!(
            own.extents.iter().zip(shape.extents).all(|(&from, to)| from == 1 || from == to),
            InvalidProblem,
            "{name} is {own}, which does not broadcast to {shape}: each extent must match or be 1"
        );
        let layout = Self::from_axes(shape, self.axis_strides());
        Ok(layout.grouped(self.interleave).with_offset(self.offset))
    }

    /// Axis `i` of the result is axis `order[i]` of this.
    pub(crate) fn permute(&self, order: &[usize]) -> Result<Self> {
        let (shape, strides) = (self.shape(), self.all_strides());
        ensure!(
            order.len() == shape.len() && (0..order.len()).all(|axis| order.contains(&axis)),
            InvalidLayout,
            "{order:?} must name each of the {} axes of a {shape} view once, counting from 0",
            shape.len()
        );
        self.check_plain("permuted")?;
        let [extents, strides] =
            [&*shape, &strides].map(|of| order.iter().map(|&axis| of[axis]).collect::<Vec<_>>());
        Ok(Self::from_strides(&extents, &strides)?.with_offset(self.offset))
    }

    /// The same elements in the same row-major order, with other extents.
    pub(crate) fn reshape(&self, shape: Shape) -> Result<Self> {
        let own = self.shape();
        let (had, wanted) = (own.count(), shape.count());
        ensure!(
            had == wanted && had < usize::MAX,
            InvalidLayout,
            "a {own} view has {had} elements, so it cannot be reshaped to {shape}"
        );
        if self.is_empty() {
            return Ok(Self::row_major(shape));
        }
        self.check_plain("reshaped")?;
        // From the last axis on, each new one is cut from a run of old ones that continue each other.
        let mut old = own.extents.into_iter().zip(self.axis_strides()).filter(|x| x.0 > 1).rev();
        let (mut strides, mut left, mut stride) = ([0; AXES], 1usize, 0usize);
        for (axis, &extent) in shape.extents.iter().enumerate().rev() {
            while !left.is_multiple_of(extent) {
                let next = old.next().filter(|next| left == 1 || next.1 == left * stride);
                let (more, step) = next.ok_or_else(|| {
                    error!(
                        InvalidLayout,
                        "no strides make a {own} view with strides {:?} into {shape}: \
                         copy it first, with `to_tensor`",
                        self.all_strides()
                    )
                })?;
                (stride, left) = (if left == 1 { step } else { stride }, left * more);
            }
            strides[axis] = stride;
            (stride, left) = (stride * extent, left / extent);
        }
        Ok(Self::from_axes(shape, strides).with_offset(self.offset))
    }

    /// With one more axis at the end, of extent 1, if it has room for that.
    pub(crate) fn as_column(&self) -> Option<Self> {
        let Shape { extents: [1, a, b, c, d], rank } = self.shape() else { return None };
        let rank = Rank((rank.0 + 1).min(AXES as u8));
        self.reshape(Shape { extents: [a, b, c, d, 1], rank }).ok()
    }

    fn check_plain(&self, done: &str) -> Result<()> {
        ensure!(
            self.interleave.is_none(),
            InvalidLayout,
            "an interleaved view cannot be {done}: copy it first, with `to_tensor`"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reshape_keeps_every_place_and_fails_only_where_no_strides_could() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut refused = 0;
        for _ in 0..20_000 {
            let mut shape = || {
                let mut extents = [1; AXES];
                [2, 2, 2, 3, 3].into_iter().for_each(|x| extents[random.usize(..AXES)] *= x);
                Shape::from(extents)
            };
            let (from, to, mut order) = (shape(), shape(), [0, 1, 2, 3, 4]);
            order.swap(random.usize(..AXES), random.usize(..AXES));
            let layout = Layout::row_major(from).with_offset(7).permute(&order).unwrap();
            let places: Vec<_> = layout.indices().collect();
            // If any strides will do, they are the distances to each axis's second element.
            let distance = |unit: usize| places.get(unit).map_or(0, |x| x - 7);
            let strides = Layout::row_major(to).axis_strides().map(distance);
            let only = Layout::from_axes(to, strides).with_offset(7);
            let expected = only.indices().eq(places).then_some(only);
            assert_eq!(layout.reshape(to).ok(), expected, "{layout:?} into {to}");
            refused += usize::from(expected.is_none());
        }
        assert!((2_000..18_000).contains(&refused), "{refused}");
    }
}
