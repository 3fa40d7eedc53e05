//! DLPack's tensors in Python's capsules. A consumer renames the capsule, and then owns its tensor.

use std::ffi::CStr;

use dlpark::{
    Managed, ManagedTensorBase,
    ffi::{DLManagedTensor, DLManagedTensorVersioned},
};
use pyo3::{exceptions::PyValueError, ffi, prelude::*};

pub trait Named: ManagedTensorBase {
    const NAME: &CStr;
    const USED: &CStr;
}

impl Named for DLManagedTensor {
    const NAME: &CStr = c"dltensor";
    const USED: &CStr = c"used_dltensor";
}

impl Named for DLManagedTensorVersioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED: &CStr = c"used_dltensor_versioned";
}

pub fn wrap<M: Named>(py: Python<'_>, tensor: Managed<M>) -> PyResult<Bound<'_, PyAny>> {
    unsafe extern "C" fn destroy<M: Named>(capsule: *mut ffi::PyObject) {
        // SAFETY: Python calls this with the capsule, and holds the GIL.
        drop(unsafe { take_raw::<M>(capsule) });
    }
    // SAFETY: the name is static, and the capsule owns the tensor only once it exists.
    unsafe {
        let raw = ffi::PyCapsule_New(tensor.as_ptr().cast(), M::NAME.as_ptr(), Some(destroy::<M>));
        Bound::from_owned_ptr_or_err(py, raw).inspect(|_| _ = tensor.into_raw())
    }
}

/// Its tensor, if it is an unused capsule of this kind.
pub fn take<M: Named>(object: &Bound<'_, PyAny>) -> PyResult<Option<Managed<M>>> {
    // SAFETY: the object is alive, and the GIL is held.
    let taken = unsafe { take_raw(object.as_ptr()) };
    taken
        .transpose()
        .map_err(|why| PyValueError::new_err(format!("a DLPack capsule is bad: {why}")))
}

unsafe fn take_raw<M: Named>(
    object: *mut ffi::PyObject,
) -> Option<Result<Managed<M>, dlpark::dlpack::FromRawError>> {
    // SAFETY: a capsule of this name holds such a tensor, and the new name is static.
    unsafe {
        (ffi::PyCapsule_IsValid(object, M::NAME.as_ptr()) == 1).then(|| {
            let pointer = ffi::PyCapsule_GetPointer(object, M::NAME.as_ptr());
            ffi::PyCapsule_SetName(object, M::USED.as_ptr());
            Managed::from_raw(pointer.cast())
        })
    }
}
