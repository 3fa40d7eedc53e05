//! Tensors that the library owns.

use std::{mem::MaybeUninit, ptr};

use dlpark::ffi::{DLDataType, DLDevice, DLDeviceType, DLTensor};
use warptile::Result;
use warptile_bindings::{Array, Described, ensure};

use crate::{context::Context, create, destroy, required, status::Status};

/// Memory on a device of any backend.
pub struct Tensor {
    array: Array,
    dtype: DLDataType,
    shape: Vec<i64>,
}

/// The array that `tensor` is a view of, if it is from [`wt_tensor_view`].
///
/// # Safety
///
/// Such a view's tensor must be alive.
pub unsafe fn own_array(tensor: &DLTensor, described: &Described) -> Result<Option<Array>> {
    if tensor.device.device_type != DLDeviceType::EXTDEV {
        return Ok(None);
    }
    // SAFETY: this is the caller's promise.
    let Tensor { array, .. } =
        required("the data", unsafe { tensor.data.cast::<Tensor>().as_ref() })?;
    let (ty, own) = (described.ty, array.tensor().element_type());
    ensure!(ty == own, InvalidProblem, "a view says {ty}, but its tensor holds {own}");
    let (bits, width) = (tensor.byte_offset.saturating_mul(8), u64::from(ty.bits()));
    ensure!(bits.is_multiple_of(width), MisalignedOperand, "a view starts within an element");
    let offset = usize::try_from(bits / width).unwrap_or(usize::MAX);
    array.with_layout(described.layout()?.with_offset(offset)).map(Some)
}

/// A packed tensor of zeros, with `ndim` axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wt_tensor_new(
    context: Option<&Context>,
    dtype: DLDataType,
    ndim: i32,
    shape: *const i64,
    tensor: Option<&mut MaybeUninit<*mut Tensor>>,
) -> Status {
    create(tensor, || {
        let wanted = view(ptr::dangling(), dtype, ndim, shape);
        // SAFETY: the shape has `ndim` values, as the header asks.
        let Described { ty, shape, .. } = unsafe { Described::new(&wanted) }?;
        let array = Array::zeros(&required("the context", context)?.device, ty, &shape)?;
        Ok(Tensor { array, dtype, shape: shape.iter().map(|&extent| extent as i64).collect() })
    })
}

/// The whole tensor as an operand, which is valid while the tensor lives. Its device is `kDLExtDev`,
/// and its data is opaque. For any other view, give it your own shape, strides and `byte_offset`.
#[unsafe(no_mangle)]
pub extern "C" fn wt_tensor_view(tensor: Option<&Tensor>) -> DLTensor {
    match tensor {
        Some(own) => view(own, own.dtype, own.shape.len() as i32, own.shape.as_ptr()),
        None => view(
            ptr::null(),
            warptile_bindings::data_type(warptile::ElementType::F32),
            0,
            ptr::null(),
        ),
    }
}

/// Frees a tensor once the work and the graphs that use it are done, or does nothing for null.
#[unsafe(no_mangle)]
pub extern "C" fn wt_tensor_free(tensor: Option<Box<Tensor>>) {
    destroy(tensor);
}

fn view(tensor: *const Tensor, dtype: DLDataType, ndim: i32, shape: *const i64) -> DLTensor {
    DLTensor {
        data: tensor.cast_mut().cast(),
        device: DLDevice { device_type: DLDeviceType::EXTDEV, device_id: 0 },
        ndim,
        dtype,
        shape: shape.cast_mut(),
        strides: ptr::null_mut(),
        byte_offset: 0,
    }
}
