//! Strided windows on a tensor. Making one copies nothing.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Bound, RangeBounds},
};

use super::storage::{Dynamic, Storage};
use crate::base::{
    error::{Result, ensure, error},
    layout::{AXES, Layout, Shape},
    numeric::{Element, ElementType},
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
    /// The storage's, unless it is reinterpreted.
    pub(crate) ty: ElementType,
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
            if layout.is_empty() { Layout::from_axes(layout.shape(), [0; AXES]) } else { layout };
        Self { storage, ty: storage.ty, layout, element: PhantomData }
    }

    pub(crate) fn erased(self) -> View<'a, Dynamic> {
        View { storage: self.storage, ty: self.ty, layout: self.layout, element: PhantomData }
    }

    /// Where the view's elements lie in its tensor.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// `[batch, rows, columns]`, where the batch is all leading axes together.
    pub fn extents(&self) -> [usize; 3] {
        self.layout.extents
    }

    /// The extent of every axis.
    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        self.ty
    }

    /// The transpose of each matrix.
    pub fn t(self) -> Self {
        self.arranged(self.layout.t())
    }

    /// Some matrices of the batch: a part of the third axis from the end.
    pub fn batches(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.part(AXES - 3, range)
    }

    /// Some rows of each matrix.
    pub fn rows(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.part(AXES - 2, range)
    }

    /// Some columns of each matrix.
    pub fn columns(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.part(AXES - 1, range)
    }

    /// Repeats axes of extent 1 to make `shape`.
    pub fn broadcast(self, shape: impl Into<Shape>) -> Result<Self> {
        Ok(self.arranged(self.layout.broadcast("the view", shape.into())?))
    }

    /// Part of one axis of the [shape](Self::shape), which are counted from 0.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.part(self.padded_axis(axis)?, range)
    }

    /// The same elements in the same row-major order, with other extents. It fails if no strides
    /// can do that, as after some permutations.
    pub fn reshape(self, shape: impl Into<Shape>) -> Result<Self> {
        Ok(self.arranged(self.layout.reshape(shape.into())?))
    }

    /// The axes in another order: axis `i` of the result is axis `order[i]` of this view.
    pub fn permute(self, order: impl AsRef<[usize]>) -> Result<Self> {
        Ok(self.arranged(self.layout.permute(order.as_ref())?))
    }

    /// The same bits as elements of type `U`. If those have another width, rows must be contiguous
    /// and aligned, and their length changes.
    pub fn reinterpret<U: Element>(self) -> Result<View<'a, U>> {
        let (from, to) = (self.ty, U::TYPE);
        let starts_whole = self.start_bits().is_multiple_of(to.bits().into());
        let layout = self.layout.with_width(from.bits(), to.bits()).filter(|_| starts_whole);
        let layout = layout.ok_or_else(|| {
            error!(
                InvalidLayout,
                "{self:?} cannot be seen as {to}: its rows must be contiguous, and start and end \
                 where one of those would"
            )
        })?;
        Ok(View { ty: to, ..View::new(self.storage, layout) })
    }

    pub(crate) fn arranged(self, layout: Layout) -> Self {
        Self { ty: self.ty, ..Self::new(self.storage, layout) }
    }

    /// Which of all five axes the caller's `axis` is.
    fn padded_axis(&self, axis: usize) -> Result<usize> {
        let shape = self.shape();
        let rank = shape.len();
        ensure!(axis < rank, InvalidLayout, "a {shape} view has {rank} axes, so no axis {axis}");
        Ok(AXES - rank + axis)
    }

    fn part(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.shape().extents[axis],
        };
        Ok(self.arranged(self.layout.slice(axis, start..end)?))
    }
}

impl<'a, T> ViewMut<'a, T> {
    /// The same elements, to read.
    pub fn view(&self) -> View<'_, T> {
        self.0
    }

    /// The same elements for a shorter time, so that this view can be used again.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.0)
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

    /// [`View::slice`], to write.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice(axis, range).map(Self)
    }

    /// [`View::reshape`], to write.
    pub fn reshape(self, shape: impl Into<Shape>) -> Result<Self> {
        self.0.reshape(shape).map(Self)
    }

    /// [`View::permute`], to write.
    pub fn permute(self, order: impl AsRef<[usize]>) -> Result<Self> {
        self.0.permute(order).map(Self)
    }

    /// [`View::reinterpret`], to write.
    pub fn reinterpret<U: Element>(self) -> Result<ViewMut<'a, U>> {
        self.0.reinterpret().map(ViewMut)
    }

    /// What lies before index `at` of an [axis](View::slice), and the rest. One operation can read
    /// either half and write the other.
    ///
    /// ```
    /// use warptile::{Device, Gemm, Tensor};
    ///
    /// let mut a = Tensor::from_slice(&Device::open()?, [2, 2], &[2f32, 0., 3., 25.])?;
    /// // A step of Cholesky's factorization: A₂₂ −= A₂₁·A₂₁ᵀ.
    /// let (below, corner) = a.view_mut().rows(1..)?.split_columns(1)?;
    /// Gemm::new(&below, below.view().t()).alpha(-1.0).beta(1.0).run(corner)?;
    /// assert_eq!(a.to_vec()?, [2., 0., 3., 16.]);
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn split(self, axis: usize, at: usize) -> Result<(Self, Self)> {
        let axis = self.0.padded_axis(axis)?;
        self.halves(axis, at)
    }

    /// [`split`](Self::split) before row `at`.
    pub fn split_rows(self, at: usize) -> Result<(Self, Self)> {
        self.halves(AXES - 2, at)
    }

    /// [`split`](Self::split) before column `at`.
    pub fn split_columns(self, at: usize) -> Result<(Self, Self)> {
        self.halves(AXES - 1, at)
    }

    fn halves(self, axis: usize, at: usize) -> Result<(Self, Self)> {
        let is_apart = !self.0.layout.overlaps_itself();
        ensure!(is_apart, InvalidLayout, "{self:?} cannot be split, as its elements overlap");
        Ok((Self(self.0.part(axis, ..at)?), Self(self.0.part(axis, at..)?)))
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
        write!(f, "View({}, {:?})", self.ty, self.layout)
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ViewMut({}, {:?})", self.0.ty, self.0.layout)
    }
}
