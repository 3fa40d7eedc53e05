//! Lending an array through DLPack. What is lent holds no Python object, so its deleter may be called
//! on any thread, without the GIL, and after the interpreter has gone.

use std::{ffi::c_void, ptr};

use dlpark::{
    DlpackFlags, Managed, ManagedTensorBase,
    ffi::{DLDevice, DLManagedTensor, DLManagedTensorVersioned},
    metadata::Dynamic,
};
use pyo3::{exceptions::PyBufferError, prelude::*};
use warptile::{ElementType, Layout, interop::cuda};
use warptile_bindings::{Array, Stream, data_type, ensure, error};

use crate::{Result, capsule};

/// DLPack's number for CUDA's default stream, and the driver's too.
const DEFAULT_STREAM: usize = 1;
/// What DLPack asks of an allocation. Some consumers copy one that has less.
const ALIGNMENT: usize = 256;

pub struct Export {
    owner: Box<dyn Send>,
    device: DLDevice,
    first: usize,
    ty: ElementType,
    layout: Layout,
    flags: DlpackFlags,
}

/// Memory that is freed in the order of the device's stream, which must first catch up.
struct Lent {
    array: Array,
    /// No other stream is sure to exist when the loan ends.
    to_default_stream: bool,
}

impl Drop for Lent {
    fn drop(&mut self) {
        let (device, theirs) = (self.array.tensor().device(), Stream(DEFAULT_STREAM).raw());
        if let (true, Ok(own)) = (self.to_default_stream, cuda::stream(device)) {
            // SAFETY: both streams last as long as the device.
            _ = unsafe { cuda::Event::after(device, theirs).and_then(|event| event.delay(own)) };
        }
    }
}

/// The array's own memory on CUDA. `stream` waits for the device's work so far.
pub fn shared(array: &Array, stream: Option<Stream>) -> warptile::Result<Export> {
    let (tensor, layout) = (array.tensor(), array.layout());
    let (device, ty) = (tensor.device(), tensor.element_type());
    let bits = layout.offset() * ty.bits() as usize;
    ensure!(bits.is_multiple_of(8), InvalidLayout, "the view starts within a byte");
    if let Some(stream) = stream {
        // SAFETY: the consumer vouches for its stream, and the other is the device's.
        unsafe { cuda::Event::after(device, cuda::stream(device)?)?.delay(stream.raw()) }?;
    }
    let to_default_stream = stream.is_some_and(|stream| stream.0 == DEFAULT_STREAM);
    Ok(Export {
        owner: Box::new(Lent { array: array.clone(), to_default_stream }),
        device: DLDevice::cuda(device.info().index as i32),
        first: cuda::pointer(tensor)? as usize + bits / 8,
        ty,
        layout,
        flags: DlpackFlags::empty(),
    })
}

/// A packed copy on the host.
pub fn copied(array: &Array) -> warptile::Result<Export> {
    let mut bytes = array.view().to_packed()?;
    let len = bytes.len();
    let no_room = |_| error!(OutOfMemory, "the host cannot allocate {len} bytes");
    bytes.try_reserve_exact(ALIGNMENT).map_err(no_room)?;
    bytes.resize(len + ALIGNMENT, 0);
    let start = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
    bytes.copy_within(..len, start);
    Ok(Export {
        first: bytes.as_mut_ptr().expose_provenance() + start,
        owner: Box::new(bytes),
        device: DLDevice::CPU,
        ty: array.tensor().element_type(),
        layout: Layout::row_major(array.shape()),
        flags: DlpackFlags::IS_COPIED,
    })
}

impl Export {
    pub fn capsule(self, py: Python<'_>, versioned: bool) -> Result<Bound<'_, PyAny>> {
        Ok(match versioned {
            true => capsule::wrap(py, self.managed::<DLManagedTensorVersioned>()?)?,
            false => capsule::wrap(py, self.managed::<DLManagedTensor>()?)?,
        })
    }

    fn managed<M: ManagedTensorBase>(self) -> PyResult<Managed<M>> {
        // Consumers tell packed tensors by their strides, even by those that are never used.
        let (shape, mut strides, mut behind) = (self.layout.shape(), self.layout.all_strides(), 1);
        for (stride, &extent) in strides.iter_mut().zip(shape.iter()).rev() {
            *stride = if extent == 1 || shape.contains(&0) { behind } else { *stride };
            behind = stride.saturating_mul(extent.max(1));
        }
        let mut tensor = (Dynamic::new(&*shape, strides).initialize_as::<M>(Box::new(self.owner)))
            .map_err(|why| PyBufferError::new_err(why.to_string()))?;
        let data = ptr::with_exposed_provenance_mut::<c_void>(self.first);
        tensor.set_data(data).set_device(self.device).set_dtype(data_type(self.ty));
        // SAFETY: the owner keeps just this memory alive, and only a copy is flagged as one.
        unsafe {
            tensor.set_flags_unchecked(self.flags);
            Ok(tensor.finish())
        }
    }
}
