//! Working on the data that a program already has.

#[cfg(feature = "cuda-unpinned")]
pub mod cuda;
#[cfg(feature = "ndarray")]
pub mod ndarray;
#[cfg(feature = "wgpu")]
pub mod wgpu;
