//! Each family's [recipe](super::recipe::Recipe), index maps and header. The main loops are in
//! `cuda/gemm/` and `shaders/gemm/`.

pub(super) mod cooperative;
pub(super) mod cpu;
pub(super) mod hopper;
pub(super) mod mma;
pub(super) mod simt;
pub(super) mod skinny;
mod streaming;
mod tiled;
pub(super) mod tiny;
