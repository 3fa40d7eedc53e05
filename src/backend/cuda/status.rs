//! The driver's status codes, as errors.

use std::{ffi::CStr, ptr};

use cudarc::driver::sys::{self, CUresult};

use crate::base::error::{Error, ErrorKind, Result};

/// `action` completes "CUDA could not". The driver must be loaded, as it is once it gave a status.
pub(crate) fn check(status: CUresult, action: impl std::fmt::Display) -> Result<()> {
    let code = status as u32;
    if code == 0 {
        return Ok(());
    }
    let mut text = ptr::null();
    // SAFETY: the driver stores a null pointer or a static C string in `text`.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() { "unknown error".into() } else { CStr::from_ptr(text).to_string_lossy() }
    };
    let (kind, advice) = classify(code);
    Err(Error::new(kind, format!("CUDA could not {action}: {text} (error {code}){advice}")))
}

/// By number, as drivers have codes that are newer than the bindings' names.
fn classify(code: u32) -> (ErrorKind, &'static str) {
    match code {
        2 => (ErrorKind::OutOfMemory, "; drop some tensors or split the product"),
        // A stub library, no device or one that is taken, no compiler for PTX, a driver at odds with
        // its kernel module, or no way in through the multi-process service.
        3 | 34 | 35 | 46 | 100..=102 | 221 | 223 | 802..=809 => (ErrorKind::Unavailable, ""),
        222 => (ErrorKind::NotSupported, "; update the driver or compile with an older NVRTC"),
        // No code for this card, too few registers, an operation that it lacks, or too large a cluster.
        209 | 701 | 801 | 912 => (ErrorKind::NotSupported, ""),
        900 | 901 | 906 => (ErrorKind::NotSupported, "; end the graph capture first"),
        // These stick: every later call in the process fails too.
        4 | 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911 | 999 => {
            (ErrorKind::DeviceLost, "; CUDA recovers from this only in a new process")
        }
        _ => (ErrorKind::Internal, ""),
    }
}

#[cfg(test)]
mod tests {
    use super::{CUresult::*, ErrorKind::*, classify};

    #[test]
    fn the_numbers_are_those_of_the_named_codes() {
        for (status, kind) in [
            (CUDA_ERROR_OUT_OF_MEMORY, OutOfMemory),
            (CUDA_ERROR_STUB_LIBRARY, Unavailable),
            (CUDA_ERROR_NO_DEVICE, Unavailable),
            (CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, Unavailable),
            (CUDA_ERROR_JIT_COMPILATION_DISABLED, Unavailable),
            (CUDA_ERROR_MPS_MAX_CLIENTS_REACHED, Unavailable),
            (CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, NotSupported),
            (CUDA_ERROR_UNSUPPORTED_PTX_VERSION, NotSupported),
            (CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, NotSupported),
            (CUDA_ERROR_ECC_UNCORRECTABLE, DeviceLost),
            (CUDA_ERROR_ILLEGAL_ADDRESS, DeviceLost),
            (CUDA_ERROR_MISALIGNED_ADDRESS, DeviceLost),
            (CUDA_ERROR_LAUNCH_TIMEOUT, DeviceLost),
            (CUDA_ERROR_MPS_CLIENT_TERMINATED, DeviceLost),
            (CUDA_ERROR_INVALID_VALUE, Internal),
        ] {
            assert_eq!(classify(status as u32).0, kind, "{status:?}");
        }
    }
}
