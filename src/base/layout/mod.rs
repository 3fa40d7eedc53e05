//! Where the elements of a batch of matrices lie in linear storage.

mod interleave;
mod meeting;
mod overlap;

use std::{fmt, ops::Range};

pub(crate) use interleave::Interleave;
pub(crate) use meeting::Footprint;

use super::error::{Result, ensure, error};

pub(crate) const BATCH: usize = 0;
pub(crate) const ROW: usize = 1;
pub(crate) const COLUMN: usize = 2;

/// Extents or strides written as `[columns]`, `[rows, columns]` or `[batch, rows, columns]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape(pub(crate) [usize; 3]);

impl From<[usize; 1]> for Shape {
    fn from([columns]: [usize; 1]) -> Self {
        Self([1, 1, columns])
    }
}

impl From<[usize; 2]> for Shape {
    fn from([rows, columns]: [usize; 2]) -> Self {
        Self([1, rows, columns])
    }
}

impl From<[usize; 3]> for Shape {
    fn from(extents: [usize; 3]) -> Self {
        Self(extents)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [1, rows, columns] => write!(f, "{rows}x{columns}"),
            [batch, rows, columns] => write!(f, "{batch}x{rows}x{columns}"),
        }
    }
}

/// The extents, strides and offset of a batch of matrices, all counted in elements.
///
/// Element `(b, r, c)` lies at `offset + b·strides[0] + r·strides[1] + c·strides[2]`. A stride of 0
/// broadcasts. The stride of an axis of extent 1 is never used, and reads back as 0. Rows or
/// columns may also be [interleaved](Self::column_major_interleaved).
///
/// ```
/// use warptile::{Device, Layout, Tensor};
///
/// let x = Tensor::from_slice(&Device::open()?, [6], &[0, 1, 2, 3, 4, 5])?;
/// // Column-major, with a leading dimension of 3.
/// let layout = Layout::strided([2, 2], [1, 3]).with_offset(1);
/// assert_eq!(x.view_as(layout)?.to_vec()?, [1, 4, 2, 5]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Layout {
    pub(crate) extents: [usize; 3],
    pub(crate) strides: [usize; 3],
    pub(crate) offset: usize,
    pub(crate) interleave: Option<Interleave>,
}

impl Layout {
    /// Packed matrices whose rows are contiguous.
    pub fn row_major(shape: impl Into<Shape>) -> Self {
        let extents @ [_, rows, columns] = shape.into().0;
        Self::strided(extents, [rows.saturating_mul(columns), columns, 1])
    }

    /// Packed matrices whose columns are contiguous.
    pub fn column_major(shape: impl Into<Shape>) -> Self {
        let [batch, rows, columns] = shape.into().0;
        Self::row_major([batch, columns, rows]).t()
    }

    /// Any strides, one for each extent.
    pub fn strided<const RANK: usize>(extents: [usize; RANK], strides: [usize; RANK]) -> Self
    where
        [usize; RANK]: Into<Shape>,
    {
        let (extents, strides) = (extents.into().0, strides.into().0);
        let strides = std::array::from_fn(|axis| if extents[axis] > 1 { strides[axis] } else { 0 });
        Self { extents, strides, offset: 0, interleave: None }
    }

    /// The same layout, starting at element `offset`.
    pub fn with_offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// Each matrix transposed.
    pub fn t(mut self) -> Self {
        self.extents.swap(ROW, COLUMN);
        self.strides.swap(ROW, COLUMN);
        self.interleave = self.interleave.map(Interleave::t);
        self
    }

    /// `[batch, rows, columns]`.
    pub fn extents(&self) -> [usize; 3] {
        self.extents
    }

    /// The distances between neighbouring matrices, rows and columns, or groups of those that are
    /// interleaved.
    pub fn strides(&self) -> [usize; 3] {
        self.strides
    }

    /// Where the first element lies.
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape(self.extents)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.extents.contains(&0)
    }

    /// The number of elements, saturating.
    pub(crate) fn len(&self) -> usize {
        self.extents.into_iter().fold(1, usize::saturating_mul)
    }

    /// How far the last element along `axis` lies from the first, saturating.
    pub(crate) fn reach(&self, axis: usize) -> usize {
        self.distance(axis, self.extents[axis].saturating_sub(1))
    }

    /// How far element `index` along `axis` lies from the first, saturating.
    #[inline]
    fn distance(&self, axis: usize, index: usize) -> usize {
        match self.interleave_of(axis) {
            Some(interleave) => interleave.distance(index, self.strides[axis]),
            None => index.saturating_mul(self.strides[axis]),
        }
    }

    /// The distance between the closest neighbours along `axis`.
    fn step(&self, axis: usize) -> usize {
        self.interleave_of(axis).map_or(self.strides[axis], |interleave| interleave.step())
    }

    /// The length of storage from the first element to the last, saturating.
    pub(crate) fn span(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        (0..3).map(|axis| self.reach(axis)).fold(1, usize::saturating_add)
    }

    /// The least length of storage that holds this layout, saturating.
    pub(crate) fn end(&self) -> usize {
        if self.is_empty() { 0 } else { self.offset.saturating_add(self.span()) }
    }

    #[inline]
    pub(crate) fn index(&self, [batch, row, column]: [usize; 3]) -> usize {
        let within = self.distance(ROW, row) + self.distance(COLUMN, column);
        self.offset + batch * self.strides[BATCH] + within
    }

    /// Where each element lies, in row-major order.
    pub(crate) fn indices(self) -> impl Iterator<Item = usize> {
        let [batch, rows, columns] = if self.is_empty() { [0; 3] } else { self.extents };
        (0..batch * rows).flat_map(move |line| {
            let first = self.index([line / rows, line % rows, 0]);
            (0..columns).map(move |column| first + self.distance(COLUMN, column))
        })
    }

    /// The part at `origin` with at most these extents.
    pub(crate) fn window(&self, origin: [usize; 3], extents: [usize; 3]) -> Self {
        let extents = std::array::from_fn(|i| extents[i].min(self.extents[i] - origin[i]));
        let interleave = self.interleave.map(|interleave| interleave.from(origin));
        let window = Self::strided(extents, self.strides).grouped(interleave);
        window.with_offset(if window.is_empty() { 0 } else { self.index(origin) })
    }

    pub(crate) fn slice(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let name = ["batches", "rows", "columns"][axis];
        let valid = range.start <= range.end && range.end <= self.extents[axis];
        ensure!(valid, InvalidLayout, "a {} view has no {name} {range:?}", self.shape());
        let (mut origin, mut extents) = ([0; 3], self.extents);
        (origin[axis], extents[axis]) = (range.start, range.len());
        Ok(self.window(origin, extents))
    }

    /// Stretches axes of extent 1 to match `extents`. An error calls this layout `name`.
    pub(crate) fn broadcast(&self, name: impl fmt::Display, extents: [usize; 3]) -> Result<Self> {
        if (0..3).any(|axis| self.extents[axis] != 1 && self.extents[axis] != extents[axis]) {
            let (from, to) = (self.shape(), Shape(extents));
            return Err(error!(
                InvalidProblem,
                "{name} is {from}, which does not broadcast to {to}: each extent must match or be 1"
            ));
        }
        Ok(Self::strided(extents, self.strides).grouped(self.interleave).with_offset(self.offset))
    }

    /// The same places, counted in units of which `parts` make an element.
    pub(crate) fn subdivided(self, parts: usize) -> Self {
        Self {
            strides: self.strides.map(|stride| stride * parts),
            offset: self.offset * parts,
            interleave: self.interleave.map(|interleave| interleave.subdivided(parts)),
            ..self
        }
    }

    /// Whether rows are contiguous, in whole, aligned vectors of `width` elements.
    pub(crate) fn has_vector_rows(&self, width: usize) -> bool {
        self.interleave.is_none() && self.has_vectors(width)
    }

    /// Whether each `width` columns make an aligned vector, wherever the next one lies.
    pub(crate) fn has_vectors(&self, width: usize) -> bool {
        let sizes = [self.offset, self.extents[COLUMN], self.strides[ROW], self.strides[BATCH]];
        let groups = self.interleave.map_or([0; 3], |interleave| match interleave.axis() {
            COLUMN => [interleave.size(), interleave.phase(), self.strides[COLUMN]],
            _ => [interleave.step(); 3],
        });
        self.step(COLUMN) == 1 && sizes.iter().chain(&groups).all(|size| size.is_multiple_of(width))
    }

    /// Whether neighbours in a column lie closer together than neighbours in a row.
    pub(crate) fn is_column_major(&self) -> bool {
        match (self.step(ROW), self.step(COLUMN)) {
            (0, _) => false,
            (row, 0) => row == 1,
            (row, column) => row < column,
        }
    }

    /// Whether reading its rows would waste most of each access.
    pub(crate) fn lies_across(&self) -> bool {
        self.is_column_major() && self.strides[COLUMN] > 0
    }
}

#[cfg(all(test, target_pointer_width = "64"))]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_not_cut_to_32_bits_and_never_wrap() {
        assert_eq!(Layout::row_major([2, 49152, 65536]).strides()[BATCH], 3_221_225_472);
        assert_eq!(Layout::row_major([usize::MAX; 3]).end(), usize::MAX);
        assert_eq!(Layout::strided([3], [usize::MAX / 2 + 1]).end(), usize::MAX);
    }
}
