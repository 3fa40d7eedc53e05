//! What a program uses: devices, tensors, views, and a builder for each operator.

pub(crate) mod attention;
pub(crate) mod conv;
pub(crate) mod copy;
pub(crate) mod device;
pub(crate) mod expr;
pub(crate) mod gemm;
pub(crate) mod graph;
pub mod interop;
mod job;
pub(crate) mod launch;
pub(crate) mod map;
mod placement;
pub(crate) mod plan;
pub(crate) mod quantize;
pub(crate) mod quantized;
pub(crate) mod readback;
pub(crate) mod route;
pub(crate) mod rows;
pub(crate) mod storage;
pub(crate) mod tensor;
pub(crate) mod view;
