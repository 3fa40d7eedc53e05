//! What every kernel is printed from, in WGSL and in CUDA C++ alike.
//!
//! Index maps and formulas are data. The host evaluates the very expressions that kernels run, so
//! tests check the real thing.

pub(crate) mod cuda;
pub(crate) mod epilogue;
pub(crate) mod formula;
pub(crate) mod header;
pub(crate) mod index;
pub(crate) mod interface;
pub(crate) mod language;
pub(crate) mod source;
mod template;
pub(crate) mod tile;
pub(crate) mod weights;
pub(crate) mod wgsl;
