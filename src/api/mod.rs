//! What a program uses: devices, tensors, views, and a builder for each operator.

pub(crate) mod copy;
pub(crate) mod device;
pub(crate) mod expr;
pub(crate) mod gemm;
pub mod interop;
pub(crate) mod launch;
pub(crate) mod plan;
pub(crate) mod readback;
pub(crate) mod storage;
pub(crate) mod tensor;
pub(crate) mod view;
