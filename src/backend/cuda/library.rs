//! NVIDIA's libraries, where cudarc's way to them depends on features that another crate may choose.
//!
//! cudarc can say whether a library is present only in one link mode, and declares four functions
//! that we need only for some versions of CUDA. Every driver that we accept has them all.

use std::{
    ffi::{c_int, c_uint, c_void},
    sync::LazyLock,
};

use cudarc::driver::sys::{CUevent, CUfunction, CUresult, CUstream};
use libloading::Library;

use crate::base::error::{Result, error};

/// The first of these names that the system's loader knows.
pub(crate) fn open(names: &[&str]) -> Option<Library> {
    // SAFETY: this runs the library's initialisers, which we must trust.
    names.iter().find_map(|&name| unsafe { Library::new(name) }.ok())
}

/// cudarc panics on a missing library or function, so this comes before any use of it.
pub(super) fn driver() -> Result<&'static Library> {
    const NAMES: &[&str] =
        if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };
    static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| open(NAMES));
    let missing =
        || error!(Unavailable, "NVIDIA's driver (libcuda or nvcuda.dll) is not installed");
    DRIVER.as_ref().ok_or_else(missing)
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: CUstream,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

/// `CUlaunchAttribute`: an id, padding, and a union of 64 bytes.
#[repr(C, align(8))]
pub(super) struct LaunchAttribute([c_uint; 18]);

impl LaunchAttribute {
    pub const IGNORED: Self = Self::new(0, [0; 3]);
    /// Lets a kernel start before the one ahead of it has ended.
    pub const DEPENDENT_LAUNCH: Self = Self::new(6, [1, 0, 0]);

    pub const fn cluster(blocks: c_uint) -> Self {
        Self::new(4, [blocks, 1, 1])
    }

    const fn new(id: c_uint, [x, y, z]: [c_uint; 3]) -> Self {
        let mut words = [0; 18];
        (words[0], words[2], words[3], words[4]) = (id, x, y, z);
        Self(words)
    }
}

/// `CUtensorMap`, at the alignment of its strictest version.
#[repr(C, align(128))]
#[derive(Default)]
pub(super) struct TensorMap([u64; 16]);

#[derive(Clone, Copy, Debug)]
pub(super) struct Functions {
    /// `cuLaunchKernelEx`.
    pub launch: unsafe extern "C" fn(
        *const LaunchConfig,
        CUfunction,
        *mut *mut c_void,
        *mut *mut c_void,
    ) -> CUresult,
    /// `cuTensorMapEncodeTiled`, whose enums are numbers here.
    pub encode_tensor_map: unsafe extern "C" fn(
        *mut TensorMap,
        c_uint,
        c_uint,
        *mut c_void,
        *const u64,
        *const u64,
        *const c_uint,
        *const c_uint,
        c_uint,
        c_uint,
        c_uint,
        c_uint,
    ) -> CUresult,
    /// `cuTensorMapEncodeIm2col`, likewise.
    pub encode_im2col_map: unsafe extern "C" fn(
        *mut TensorMap,
        c_uint,
        c_uint,
        *mut c_void,
        *const u64,
        *const u64,
        *const c_int,
        *const c_int,
        c_uint,
        c_uint,
        *const c_uint,
        c_uint,
        c_uint,
        c_uint,
        c_uint,
    ) -> CUresult,
    /// `cuEventElapsedTime`.
    pub elapsed_time: unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult,
}

impl Functions {
    pub fn load() -> Result<Self> {
        /// # Safety
        ///
        /// `F` must be the function's type.
        unsafe fn find<F: Copy>(name: &str) -> Result<F> {
            // SAFETY: that is the caller's promise, and the library is never closed.
            let found = unsafe { driver()?.get::<F>(name) };
            found.map(|x| *x).map_err(|_| error!(Unavailable, "NVIDIA's driver lacks {name}"))
        }
        // SAFETY: the fields' types are those of `cuda.h`.
        unsafe {
            Ok(Self {
                launch: find("cuLaunchKernelEx")?,
                encode_tensor_map: find("cuTensorMapEncodeTiled")?,
                encode_im2col_map: find("cuTensorMapEncodeIm2col")?,
                elapsed_time: find("cuEventElapsedTime")?,
            })
        }
    }
}

#[cfg(all(test, feature = "cuda"))]
mod tests {
    use std::mem::{offset_of, transmute};

    use cudarc::driver::sys::{self, CUlaunchAttributeID::*, CUlaunchConfig};

    use super::*;

    #[test]
    fn our_structs_are_cudarc_s() {
        assert_eq!(size_of::<TensorMap>(), size_of::<sys::CUtensorMap>());
        assert_eq!(size_of::<LaunchConfig>(), size_of::<CUlaunchConfig>());
        assert_eq!(offset_of!(LaunchConfig, stream), offset_of!(CUlaunchConfig, hStream));
        assert_eq!(offset_of!(LaunchConfig, attribute_count), offset_of!(CUlaunchConfig, numAttrs));
        let ours = [LaunchAttribute::DEPENDENT_LAUNCH, LaunchAttribute::cluster(2)];
        // SAFETY: the ids are the enum's, and every word of the unions is set.
        unsafe {
            let [early, cluster]: [sys::CUlaunchAttribute; 2] = transmute(ours);
            assert_eq!(early.id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
            assert_eq!(early.value.programmaticStreamSerializationAllowed, 1);
            assert_eq!(cluster.id, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
            let size = cluster.value.clusterDim;
            assert_eq!([size.x, size.y, size.z], [2, 1, 1]);
        }
    }
}
