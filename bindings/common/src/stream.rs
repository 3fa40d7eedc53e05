//! Running on a caller's CUDA stream.

use std::{ffi::c_void, ptr};

use warptile::{Launch, Result, interop::cuda};

/// A `CUstream` as a number, which threads may share.
#[derive(Clone, Copy)]
pub struct Stream(pub usize);

impl Stream {
    /// As [`cuda`] takes it.
    pub fn raw(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// Enqueues `launch` on `stream`, or without one on its device's own.
///
/// # Safety
///
/// As for [`cuda::run_on`].
pub unsafe fn run(launch: &Launch, stream: Option<Stream>) -> Result<()> {
    // SAFETY: the promise is the same.
    stream.map_or_else(|| launch.run(), |stream| unsafe { cuda::run_on(launch, stream.raw()) })
}
