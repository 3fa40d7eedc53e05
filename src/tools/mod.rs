//! Checking, timing and drawing kernels.

#[cfg(all(feature = "cli", feature = "cuda"))]
mod cublas;
#[cfg(feature = "cli")]
pub(crate) mod measure;
#[cfg(feature = "cli")]
pub(crate) mod picture;
pub(crate) mod reference;
pub mod verify;
