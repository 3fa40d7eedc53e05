//! Layouts whose rows or columns come in groups.

use super::{COLUMN, Layout, ROW, Shape};
use crate::base::error::{Result, ensure};

/// Kernels add an index and a phase in 32 bits.
const LARGEST_GROUP: usize = 1 << 30;

/// An axis whose neighbours are adjacent within a group. Its stride leads from group to group, and
/// is at least a group long, so places rise along the axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interleave {
    axis: u8,
    /// A group has 2^shift elements.
    shift: u8,
    /// The distance between neighbours in a group: 1, or 2 for one part of complex elements.
    step: u8,
    /// How far into its group the first element is.
    phase: u32,
}

impl Interleave {
    pub fn axis(self) -> usize {
        self.axis.into()
    }

    pub fn size(self) -> usize {
        1 << self.shift
    }

    pub fn step(self) -> usize {
        self.step.into()
    }

    pub fn phase(self) -> usize {
        self.phase as usize
    }

    pub(super) fn t(self) -> Self {
        Self { axis: (ROW + COLUMN) as u8 - self.axis, ..self }
    }

    pub(super) fn subdivided(self, parts: usize) -> Self {
        Self { step: self.step * parts as u8, ..self }
    }

    /// As a window at `origin` sees it.
    pub(super) fn from(self, origin: [usize; 3]) -> Self {
        let phase = self.phase().wrapping_add(origin[self.axis()]) % self.size();
        Self { phase: phase as u32, ..self }
    }

    pub(super) fn distance(self, index: usize, stride: usize) -> usize {
        let index = index.saturating_add(self.phase());
        let group = (index >> self.shift).saturating_mul(stride);
        match group.checked_add(index % self.size() * self.step()) {
            Some(end) if end < usize::MAX => end - self.phase() * self.step(),
            _ => usize::MAX,
        }
    }
}

impl Layout {
    /// CUTLASS's `ColumnMajorInterleaved<size>`, packed. Each group of `size` columns is a row-major
    /// matrix, and the groups follow each other. `size` is a power of two.
    ///
    /// ```
    /// use warptile::{Device, Layout, Tensor};
    ///
    /// let x = Tensor::from_slice(&Device::open()?, [8], &[0, 1, 2, 3, 4, 5, 6, 7])?;
    /// let matrix = x.view_as(Layout::column_major_interleaved([2, 4], 2)?)?;
    /// assert_eq!(matrix.to_vec()?, [0, 1, 4, 5, 2, 3, 6, 7]);
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn column_major_interleaved(shape: impl Into<Shape>, size: usize) -> Result<Self> {
        let shape @ Shape { extents: [.., rows, columns], .. } = shape.into();
        let group = rows.max(1).saturating_mul(size);
        let matrix = group.saturating_mul(columns.div_ceil(size.max(1)));
        let [a, b, c, ..] = Self::row_major(shape.with_matrix([matrix, 1])).axis_strides();
        Self::from_axes(shape, [a, b, c, size, group]).interleaved_columns(size)
    }

    /// CUTLASS's `RowMajorInterleaved<size>`, packed: each group of `size` rows is column-major.
    pub fn row_major_interleaved(shape: impl Into<Shape>, size: usize) -> Result<Self> {
        let shape @ Shape { extents: [.., rows, columns], .. } = shape.into();
        Ok(Self::column_major_interleaved(shape.with_matrix([columns, rows]), size)?.t())
    }

    /// This layout with each `size` columns adjacent, and its column stride leading from one such
    /// group to the next. For rows, use it between two [transposes](Self::t).
    pub fn interleaved_columns(self, size: usize) -> Result<Self> {
        ensure!(
            size.is_power_of_two() && size <= LARGEST_GROUP,
            InvalidLayout,
            "a layout can be interleaved by a power of two up to {LARGEST_GROUP}, not by {size}"
        );
        ensure!(self.interleave.is_none(), InvalidLayout, "a layout can be interleaved only once");
        let stride = self.strides[COLUMN];
        ensure!(
            self.extents[COLUMN] <= size || stride >= size,
            InvalidLayout,
            "groups of {size} cannot be {stride} elements apart: they would overlap"
        );
        let interleave =
            Interleave { axis: COLUMN as u8, shift: size.ilog2() as u8, step: 1, phase: 0 };
        Ok(self.grouped((size > 1).then_some(interleave)))
    }

    /// How many rows, and how many columns, make a group: 1 for an axis that is not interleaved.
    pub fn interleave(&self) -> [usize; 2] {
        [ROW, COLUMN].map(|axis| self.interleave_of(axis).map_or(1, Interleave::size))
    }

    pub(super) fn interleave_of(&self, axis: usize) -> Option<Interleave> {
        self.interleave.filter(|interleave| interleave.axis() == axis)
    }

    /// With this interleave, or with plain strides if it all lies within one group.
    pub(super) fn grouped(mut self, interleave: Option<Interleave>) -> Self {
        let Some(interleave) = interleave.filter(|_| !self.is_empty()) else { return self };
        let extent = self.extents[interleave.axis()];
        if extent > interleave.size() - interleave.phase() {
            self.interleave = Some(interleave);
        } else if extent > 1 {
            self.strides[interleave.axis()] = interleave.step();
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_those_of_cutlass() {
        let layout = Layout::column_major_interleaved([64, 96], 32).unwrap();
        assert_eq!((layout.index([0, 5, 70]), layout.interleave()), (4262, [1, 32]));
        assert_eq!(Layout::row_major_interleaved([96, 64], 32).unwrap().index([0, 70, 5]), 4262);
    }

    #[test]
    fn a_window_keeps_its_places() {
        let layout = Layout::row_major_interleaved([2, 19, 3], 4).unwrap().with_offset(7);
        for (first, rows) in (0..19).flat_map(|first| (1..=19 - first).map(move |n| (first, n))) {
            let window = layout.window([1, first, 1], [1, rows, 1]);
            assert!(window.indices().eq((first..first + rows).map(|i| layout.index([1, i, 1]))));
        }
    }
}
