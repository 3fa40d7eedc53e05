//! Strided windows on a tensor. Making one copies nothing.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    ptr,
};

use super::storage::{Dynamic, Storage};
use crate::{
    base::{
        error::{Result, ensure},
        layout::{BATCH, COLUMN, Footprint, Layout, ROW, Shape},
        numeric::ElementType,
        operand::{Operand, Slot},
    },
    runtime::binding::Place,
};

/// Part of a [`Tensor`](crate::Tensor), in any arrangement, to read.
///
/// ```
/// use warptile::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::open()?, [2, 2], &[1, 2, 3, 4])?;
/// let repeated = x.t().rows(1..)?.broadcast([2, 2])?;
/// assert_eq!(repeated.to_vec()?, [2, 4, 2, 4]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[must_use]
pub struct View<'a, T> {
    pub(crate) storage: &'a Storage,
    /// Lies within the storage.
    pub(crate) layout: Layout,
    element: PhantomData<T>,
}

/// Part of a [`Tensor`](crate::Tensor), in any arrangement, to write.
///
/// ```
/// use warptile::{Device, Tensor};
///
/// let mut x = Tensor::<i32>::zeros(&Device::open()?, [2, 2])?;
/// x.view_mut().columns(1..)?.fill(7)?;
/// assert_eq!(x.to_vec()?, [0, 7, 0, 7]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[must_use]
pub struct ViewMut<'a, T>(pub(crate) View<'a, T>);

impl<'a, T> View<'a, T> {
    pub(crate) fn new(storage: &'a Storage, layout: Layout) -> Self {
        // No memory bounds an empty view's strides and offset, and they are never used.
        let layout =
            if layout.is_empty() { Layout::strided(layout.extents, [0; 3]) } else { layout };
        Self { storage, layout, element: PhantomData }
    }

    pub(crate) fn erased(self) -> View<'a, Dynamic> {
        View::new(self.storage, self.layout)
    }

    /// Where the view's elements lie in its tensor.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// `[batch, rows, columns]`.
    pub fn extents(&self) -> [usize; 3] {
        self.layout.extents
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        self.storage.ty
    }

    /// The transpose of each matrix.
    pub fn t(self) -> Self {
        Self::new(self.storage, self.layout.t())
    }

    /// Some matrices of the batch.
    pub fn batches(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice(BATCH, range)
    }

    /// Some rows of each matrix.
    pub fn rows(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice(ROW, range)
    }

    /// Some columns of each matrix.
    pub fn columns(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice(COLUMN, range)
    }

    /// Repeats axes of extent 1 to make `shape`.
    pub fn broadcast(self, shape: impl Into<Shape>) -> Result<Self> {
        Ok(Self::new(self.storage, self.layout.broadcast("the view", shape.into().0)?))
    }

    /// This view as planning sees it, if it is on the device of `output`.
    pub(crate) fn operand(&self, slot: Slot, output: View<'_, Dynamic>) -> Result<Operand> {
        let (own, other) = (&self.storage.device, &output.storage.device);
        ensure!(
            own.is(other),
            InvalidProblem,
            "{slot} is on {own:?} and D on a separately opened {other:?}: \
             make all operands with one Device or its clones"
        );
        // An epilogue may read D in place, also through a second wrapping of its memory.
        let in_epilogue = !matches!(slot, Slot::A | Slot::B);
        let slot = if in_epilogue && self.rewraps(output) { Slot::D } else { slot };
        Ok(Operand { slot, ty: self.storage.ty, layout: self.rebased().1 })
    }

    /// Whether it is another tensor's view of just the elements of `other`.
    pub(crate) fn rewraps(&self, other: View<'_, Dynamic>) -> bool {
        let place = |x: Footprint| x.origin + x.layout.offset as i128 * i128::from(x.bits);
        self.beside(other).is_some_and(|[own, theirs]| {
            (self.storage.ty, own.layout.with_offset(0), place(own))
                == (other.storage.ty, theirs.layout.with_offset(0), place(theirs))
        })
    }

    /// Whether it shares memory with `other`, which is on the same device.
    pub(crate) fn overlaps(&self, other: View<'_, Dynamic>) -> bool {
        self.beside(other).is_some_and(|[own, theirs]| own.meets(&theirs))
    }

    /// Where both lie, if they can meet. Borrowing keeps the views of one tensor apart.
    fn beside(&self, other: View<'_, Dynamic>) -> Option<[Footprint; 2]> {
        let [own, theirs] = [self.storage, other.storage];
        own.foreign.or(theirs.foreign).filter(|_| !ptr::eq(own, theirs))?;
        let distance = own.device.backend().distance(&own.buffer, &theirs.buffer)?;
        Some([(self.erased(), 0), (other, distance)].map(|(View { storage, layout, .. }, at)| {
            let (bits, start) = (storage.ty.bits(), storage.foreign.unwrap_or(0));
            Footprint { layout, bits, origin: 8 * at + start as i128 * i128::from(bits) }
        }))
    }

    /// Where its [operand](Self::operand)'s offset counts from.
    pub(crate) fn place(&self) -> Place {
        (self.storage.buffer.clone(), self.rebased().0)
    }

    fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.layout.extents[axis],
        };
        Ok(Self::new(self.storage, self.layout.slice(axis, start..end)?))
    }

    /// The byte offset of the last 16-byte boundary at or before the view, and the layout from it.
    pub(crate) fn rebased(&self) -> (usize, Layout) {
        let offset = self.storage.foreign.unwrap_or(0) + self.layout.offset;
        let per_vector = self.storage.ty.per_vector() as usize;
        (offset / per_vector * 16, self.layout.with_offset(offset % per_vector))
    }
}

impl<T> ViewMut<'_, T> {
    /// The same elements, to read.
    pub fn view(&self) -> View<'_, T> {
        self.0
    }

    /// The transpose of each matrix.
    pub fn t(self) -> Self {
        Self(self.0.t())
    }

    /// Some matrices of the batch.
    pub fn batches(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.batches(range).map(Self)
    }

    /// Some rows of each matrix.
    pub fn rows(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.rows(range).map(Self)
    }

    /// Some columns of each matrix.
    pub fn columns(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.columns(range).map(Self)
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T> From<&'a ViewMut<'_, T>> for View<'a, T> {
    fn from(view: &'a ViewMut<'_, T>) -> Self {
        view.0
    }
}

impl<'a, T> From<&'a mut ViewMut<'_, T>> for ViewMut<'a, T> {
    fn from(view: &'a mut ViewMut<'_, T>) -> Self {
        Self(view.0)
    }
}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View({}, {:?})", self.storage.ty, self.layout)
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ViewMut({}, {:?})", self.0.storage.ty, self.0.layout)
    }
}
