//! Reading tensors back to the host.

use super::{
    storage::{Dynamic, Storage},
    tensor::Tensor,
    view::View,
};
use crate::base::{
    error::{Result, ensure, try_vec},
    layout::Layout,
    numeric::{Element, unpack_into},
    sync::block,
};

/// From this size, rearranging on the device is worth compiling a kernel for.
pub(crate) const DEVICE_GATHER_BYTES: usize = 4 << 20;

impl<T: Element> Tensor<T> {
    /// Waits for the device and copies the elements back, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// [`to_vec`](Self::to_vec) for a browser, which cannot block. Elsewhere it blocks too.
    pub async fn to_vec_async(&self) -> Result<Vec<T>> {
        self.view().to_vec_async().await
    }
}

impl<T: Element> View<'_, T> {
    /// Waits for the device and copies the elements back, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        block("to_vec_async", self.to_vec_async())
    }

    /// [`to_vec`](Self::to_vec) for a browser, which cannot block. Elsewhere it blocks too.
    pub async fn to_vec_async(&self) -> Result<Vec<T>> {
        let mut values = try_vec(self.layout.len())?;
        self.read_values(&mut values).await?;
        Ok(values)
    }

    /// [`to_vec`](Self::to_vec) into memory that you have, with one place for each element.
    pub fn read_into(&self, values: &mut [T]) -> Result<()> {
        let (shape, needed, given) = (self.layout.shape(), self.layout.len(), values.len());
        ensure!(needed == given, InvalidLayout, "a {shape} view has {needed} values, not {given}");
        block("to_vec_async", self.read_values(values))
    }

    async fn read_values(&self, values: &mut [T]) -> Result<()> {
        match T::bytes_mut(values) {
            Some(bytes) => self.erased().read(bytes).await,
            None => self.to_packed_async().await.map(|bytes| unpack_into(&bytes, values)),
        }
    }
}

impl<T> View<'_, T> {
    /// Waits for the device and copies the elements back in row-major order, as
    /// [`pack`](crate::pack) writes them.
    pub fn to_packed(&self) -> Result<Vec<u8>> {
        block("to_packed_async", self.to_packed_async())
    }

    /// [`to_packed`](Self::to_packed) for a browser, which cannot block. Elsewhere it blocks too.
    pub async fn to_packed_async(&self) -> Result<Vec<u8>> {
        let mut bytes = try_vec(self.ty.bytes(self.layout.len()))?;
        self.erased().read(&mut bytes).await?;
        Ok(bytes)
    }

    /// Waits for the device and copies the elements back in row-major order, widened exactly. A
    /// complex element gives two values: its real part, then its imaginary part.
    pub fn to_f64_vec(&self) -> Result<Vec<f64>> {
        let ty = self.ty;
        let mut values = try_vec(self.layout.len().saturating_mul(ty.parts()))?;
        let bytes = self.to_packed()?;
        values.iter_mut().enumerate().for_each(|(i, value)| *value = ty.real().load(&bytes, i));
        Ok(values)
    }
}

impl View<'_, Dynamic> {
    async fn read(self, packed: &mut [u8]) -> Result<()> {
        let (Storage { device, foreign, .. }, ty) = (self.storage, self.ty);
        if self.layout.is_empty() {
            return device.backend().wait_async().await;
        }
        let gathered = if foreign.is_some() {
            // A caller's buffer need not allow transfers, least of all past the tensor's ends.
            Some(self.copied_as::<Dynamic>(ty)?)
        } else if !self.is_packed() && ty.bytes(self.layout.span()) >= DEVICE_GATHER_BYTES {
            // If the device has no room for the copy, the host does the work.
            self.copied_as::<Dynamic>(ty).ok()
        } else {
            None
        };
        gathered.as_ref().map_or(self, Tensor::view).transfer(packed).await
    }

    fn is_packed(self) -> bool {
        self.rebased().1 == Layout::row_major(self.shape())
    }

    async fn transfer(self, packed: &mut [u8]) -> Result<()> {
        let (Storage { device, buffer, .. }, ty) = (self.storage, self.ty);
        let (start, layout) = self.rebased();
        if self.is_packed() {
            device.backend().read_async(buffer, start, packed).await?;
            // The last byte may hold elements past the view.
            let spare = (8 - layout.len() % 8 * ty.bits() as usize % 8) % 8;
            packed.last_mut().into_iter().for_each(|last| *last &= 0xff >> spare);
            return Ok(());
        }
        let mut span = try_vec(ty.bytes(layout.end()))?;
        device.backend().read_async(buffer, start, &mut span).await?;
        let (ty, parts) = (ty.real(), ty.parts());
        for (to, from) in layout.indices().flat_map(|at| at * parts..(at + 1) * parts).enumerate() {
            ty.store_raw(packed, to, ty.load_raw(&span, from));
        }
        Ok(())
    }
}
