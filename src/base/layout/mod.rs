//! Where the elements of a batch of matrices lie in linear storage.

mod axes;
mod interleave;
mod meeting;
mod nest;
mod overlap;
mod shape;

pub(crate) use interleave::Interleave;
pub(crate) use meeting::Footprint;
pub(crate) use nest::{Nest, common_divisor};
pub(crate) use shape::AXES;
use shape::Rank;
pub use shape::Shape;

pub(crate) const BATCH: usize = 0;
pub(crate) const ROW: usize = 1;
pub(crate) const COLUMN: usize = 2;

/// The extents, strides and offset of a batch of matrices, all counted in elements.
///
/// Element `(b, r, c)` lies at `offset + b·strides[0] + r·strides[1] + c·strides[2]`. A stride of 0
/// broadcasts. The stride of an axis of extent 1 is never used, and reads back as 0. The batch may
/// have up to three axes, and rows or columns may be [interleaved](Self::column_major_interleaved).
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
    /// The batch's own axes, if it has more than one.
    pub(crate) nest: Option<Nest>,
    rank: Rank,
}

impl Layout {
    /// Packed matrices whose rows are contiguous.
    pub fn row_major(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        let behind =
            |axis| shape.extents[axis + 1..].iter().copied().fold(1, usize::saturating_mul);
        Self::from_axes(shape, std::array::from_fn(behind))
    }

    /// Packed matrices whose columns are contiguous.
    pub fn column_major(shape: impl Into<Shape>) -> Self {
        let shape @ Shape { extents: [.., rows, columns], .. } = shape.into();
        Self::row_major(shape.with_matrix([columns, rows])).t()
    }

    /// Any strides, one for each extent.
    pub fn strided<const RANK: usize>(extents: [usize; RANK], strides: [usize; RANK]) -> Self
    where
        [usize; RANK]: Into<Shape>,
    {
        Self::from_axes(extents.into(), strides.into().extents)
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
        self.rank.0 = self.rank.0.max(2);
        self
    }

    /// `[batch, rows, columns]`, where the batch is all leading axes together.
    pub fn extents(&self) -> [usize; 3] {
        self.extents
    }

    /// The distances between neighbouring matrices, rows and columns, or groups of those that are
    /// interleaved. For a batch of several axes, see [`all_strides`](Self::all_strides).
    pub fn strides(&self) -> [usize; 3] {
        self.strides
    }

    /// Where the first element lies.
    pub fn offset(&self) -> usize {
        self.offset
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
        match (self.interleave_of(axis), &self.nest) {
            (Some(interleave), _) => interleave.distance(index, self.strides[axis]),
            (_, Some(nest)) if axis == BATCH => nest.distance(index),
            _ => index.saturating_mul(self.strides[axis]),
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
        self.offset + self.distance(BATCH, batch) + within
    }

    /// Where each element lies, in row-major order.
    pub(crate) fn indices(self) -> impl Iterator<Item = usize> {
        let [batch, rows, columns] = if self.is_empty() { [0; 3] } else { self.extents };
        (0..batch * rows).flat_map(move |line| {
            let first = self.index([line / rows, line % rows, 0]);
            (0..columns).map(move |column| first + self.distance(COLUMN, column))
        })
    }

    /// The part at `origin` with at most these extents. Of a nested batch it takes a
    /// [piece](Nest::piece).
    pub(crate) fn window(&self, origin: [usize; 3], extents: [usize; 3]) -> Self {
        let extents @ [batch, rows, columns] =
            std::array::from_fn(|i| extents[i].min(self.extents[i] - origin[i]));
        let window = match self.nest.map(|nest| nest.extents_of(batch)) {
            Some([a, b, c]) => {
                Self::strided([a, b, c, rows, columns], self.axis_strides()).flattened()
            }
            None => Self::strided(extents, self.strides),
        };
        let window = window.grouped(self.interleave.map(|interleave| interleave.from(origin)));
        window.with_offset(if window.is_empty() { 0 } else { self.index(origin) })
    }

    /// The same places, counted in units of which `parts` make an element.
    pub(crate) fn subdivided(self, parts: usize) -> Self {
        let interleave = self.interleave.map(|interleave| interleave.subdivided(parts));
        Self { interleave, ..self.rescaled(|size| size * parts) }
    }

    /// The same bits as elements of another width, if its rows are whole ones of those.
    pub(crate) fn with_width(self, from: u32, to: u32) -> Option<Self> {
        if from == to {
            return Some(self);
        }
        let [parts, cell] = [from / to, to / from].map(|ratio| ratio.max(1) as usize);
        let mut rows = self;
        rows.strides[COLUMN] =
            if self.extents[COLUMN] > 1 && !self.is_empty() { self.step(COLUMN) } else { 1 };
        self.end().max(self.extents[COLUMN]).checked_mul(parts)?;
        let mut new = rows.has_vector_rows(cell).then(|| rows.rescaled(|x| x / cell * parts))?;
        new.extents[COLUMN] = self.extents[COLUMN] / cell * parts;
        new.strides[COLUMN] = usize::from(new.extents[COLUMN] > 1);
        Some(new)
    }

    /// Its even columns for 0, and its odd ones for 1. It must not be interleaved.
    pub(crate) fn alternate_columns(mut self, first: usize) -> Self {
        assert!(self.interleave.is_none());
        self.offset += first * self.strides[COLUMN];
        self.extents[COLUMN] /= 2;
        self.strides[COLUMN] *= if self.extents[COLUMN] > 1 { 2 } else { 0 };
        self
    }

    fn rescaled(mut self, change: impl Fn(usize) -> usize) -> Self {
        self.nest.iter_mut().for_each(|nest| nest.strides = nest.strides.map(&change));
        Self { strides: self.strides.map(&change), offset: change(self.offset), ..self }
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
