//! Matrices in device memory.

use std::{fmt, marker::PhantomData};

use super::{
    device::Device,
    storage::{Dynamic, Storage},
    view::{View, ViewMut},
};
use crate::base::{
    error::{Result, ensure, error, try_vec},
    layout::{Layout, Shape},
    numeric::{Element, ElementType, packed_bytes},
};

/// An array of up to five [axes](Shape) on a device, packed in row-major order.
///
/// [Views](View) give any other arrangement of the same memory. A vector counts as one row.
///
/// ```
/// use warptile::{Device, Tensor};
///
/// let device = Device::open()?;
/// let x = Tensor::from_slice(&device, [2, 3], &[1f32, 2., 3., 4., 5., 6.])?;
/// assert_eq!(x.t().to_vec()?, [1., 4., 2., 5., 3., 6.]);
/// assert_eq!(x.view().columns(1..)?.to_vec()?, [2., 3., 5., 6.]);
/// # Ok::<(), warptile::Error>(())
/// ```
pub struct Tensor<T> {
    storage: Storage,
    layout: Layout,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    /// A tensor of zeros.
    pub fn zeros(device: &Device, shape: impl Into<Shape>) -> Result<Self> {
        Self::allocate(device, T::TYPE, shape.into())
    }

    /// A copy of `values`, which are in row-major order.
    pub fn from_slice(device: &Device, shape: impl Into<Shape>, values: &[T]) -> Result<Self> {
        let shape = shape.into();
        check_count(shape, 1, values.len())?;
        Self::from_packed(device, shape, &packed_bytes(values))
    }

    /// A copy of `bytes`, which are as [`pack`](crate::pack) writes them.
    pub fn from_packed(device: &Device, shape: impl Into<Shape>, bytes: &[u8]) -> Result<Self> {
        Self::upload(device, T::TYPE, shape.into(), bytes)
    }

    /// Replaces every element, after the work enqueued so far. Bound launches see the new values.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        check_count(self.layout.shape(), 1, values.len())?;
        let Storage { device, buffer, foreign, .. } = &self.storage;
        if foreign.is_some() {
            return self.view_mut().write(values);
        }
        device.backend().write(buffer, &packed_bytes(values))
    }
}

impl Tensor<Dynamic> {
    /// A tensor of zeros of type `ty`.
    pub fn zeros_of(device: &Device, ty: ElementType, shape: impl Into<Shape>) -> Result<Self> {
        Self::allocate(device, ty, shape.into())
    }

    /// A copy of `bytes`, which hold `ty` values as [`pack`](crate::pack) writes them.
    pub fn from_packed_of(
        device: &Device,
        ty: ElementType,
        shape: impl Into<Shape>,
        bytes: &[u8],
    ) -> Result<Self> {
        Self::upload(device, ty, shape.into(), bytes)
    }

    /// `values` in row-major order, each [rounded](ElementType::round) to `ty`. A complex element
    /// takes two: its real part, then its imaginary part.
    pub fn from_values_of(
        device: &Device,
        ty: ElementType,
        shape: impl Into<Shape>,
        values: impl ExactSizeIterator<Item = f64>,
    ) -> Result<Self> {
        let (shape, count) = (shape.into(), values.len());
        check_count(shape, ty.parts(), count)?;
        let mut bytes = try_vec(ty.real().bytes(count))?;
        (0..count).zip(values).for_each(|(index, value)| ty.real().store(&mut bytes, index, value));
        Self::upload(device, ty, shape, &bytes)
    }

    /// The same tensor with its type known, or an error if that is not `T`.
    pub fn into_typed<T: Element>(self) -> Result<Tensor<T>> {
        let ty = self.storage.ty;
        ensure!(ty == T::TYPE, InvalidProblem, "the tensor holds {ty}, not {}", T::TYPE);
        Ok(Tensor { storage: self.storage, layout: self.layout, element: PhantomData })
    }
}

impl<T> Tensor<T> {
    /// The device that holds this tensor.
    pub fn device(&self) -> &Device {
        &self.storage.device
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        self.storage.ty
    }

    /// `[batch, rows, columns]`, where the batch is all leading axes together.
    pub fn extents(&self) -> [usize; 3] {
        self.layout.extents
    }

    /// The extent of every axis.
    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The whole tensor, to read.
    pub fn view(&self) -> View<'_, T> {
        View::new(&self.storage, self.layout)
    }

    /// The whole tensor, to write.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.view())
    }

    /// Another tensor in the same memory, for callers that cannot borrow. What an operation writes
    /// is checked not to overlap its other operands.
    pub fn share(&self) -> Self {
        Self { storage: self.storage.clone(), layout: self.layout, element: PhantomData }
    }

    /// The transpose of each matrix.
    pub fn t(&self) -> View<'_, T> {
        self.view().t()
    }

    /// This tensor's memory arranged as `layout`, which must lie within it.
    pub fn view_as(&self, layout: Layout) -> Result<View<'_, T>> {
        let offset = layout.offset;
        ensure!(
            layout.end() <= self.storage.len,
            InvalidLayout,
            "a {} view with strides {:?} at offset {offset} does not fit in {} elements",
            layout.shape(),
            layout.named_strides(),
            self.storage.len
        );
        Ok(View::new(&self.storage, layout))
    }

    /// [`view_as`](Self::view_as), to write.
    pub fn view_mut_as(&mut self, layout: Layout) -> Result<ViewMut<'_, T>> {
        self.view_as(layout).map(ViewMut)
    }

    #[cfg(any(feature = "wgpu", feature = "cuda-unpinned"))]
    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// A tensor at element `start` of a caller's `buffer`, which has room for `bytes`.
    #[cfg(any(feature = "wgpu", feature = "cuda-unpinned"))]
    pub(crate) fn foreign(
        device: &Device,
        (buffer, bytes): (crate::backend::Buffer, u64),
        ty: ElementType,
        start: usize,
        shape: Shape,
    ) -> Result<Self> {
        let layout = Layout::row_major(shape);
        let (len, end) = (layout.len(), start.saturating_add(layout.len()));
        ensure!(
            end < usize::MAX
                && ty.bytes(end) < isize::MAX as usize
                && ty.bytes(end) as u64 <= bytes,
            InvalidLayout,
            "a {shape} {ty} tensor at element {start} does not fit in {bytes} bytes"
        );
        let storage = Storage { device: device.clone(), buffer, ty, len, foreign: Some(start) };
        Ok(Self { storage, layout, element: PhantomData })
    }

    pub(crate) fn allocate(device: &Device, ty: ElementType, shape: Shape) -> Result<Self> {
        let layout = Layout::row_major(shape);
        let len = layout.len();
        ensure!(len < usize::MAX, OutOfMemory, "a {shape} tensor has too many elements to count");
        let buffer = device
            .runtime
            .allocate(ty.bytes(len))
            .map_err(|why| why.context(format!("cannot make a {shape} {ty} tensor")))?;
        let storage = Storage { device: device.clone(), buffer, ty, len, foreign: None };
        Ok(Self { storage, layout, element: PhantomData })
    }

    fn upload(device: &Device, ty: ElementType, shape: Shape, bytes: &[u8]) -> Result<Self> {
        let (needed, given) = (ty.bytes(Layout::row_major(shape).len()), bytes.len());
        ensure!(
            needed == given,
            InvalidLayout,
            "a {shape} {ty} tensor takes {needed} bytes, but {given} were given"
        );
        let tensor = Self::allocate(device, ty, shape)?;
        device.backend().write(&tensor.storage.buffer, bytes)?;
        Ok(tensor)
    }
}

fn check_count(shape: Shape, parts: usize, given: usize) -> Result<()> {
    match Layout::row_major(shape).len().saturating_mul(parts) {
        needed if needed == given => Ok(()),
        needed => Err(error!(InvalidLayout, "a {shape} tensor takes {needed} values, not {given}")),
    }
}

impl<T> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {})", self.layout.shape(), self.storage.ty)
    }
}

impl<'a, T> From<&'a Tensor<T>> for View<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        tensor.view()
    }
}

impl<'a, T> From<&'a mut Tensor<T>> for ViewMut<'a, T> {
    fn from(tensor: &'a mut Tensor<T>) -> Self {
        tensor.view_mut()
    }
}
