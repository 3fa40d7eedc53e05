//! NVIDIA's driver, with kernels compiled by NVRTC.

mod card;
pub(crate) mod driver;
mod status;
