//! `cublasGemmEx` and its strided-batched form.

use std::{ptr::null_mut, sync::Arc};

use cudarc::{
    cublas::sys::{self, cublasOperation_t::*},
    driver::sys::CUstream,
};

use super::{Call, Context, WORKSPACE_BYTES, call::type_codes, check};
use crate::base::error::Result;

pub(super) const FUNCTIONS: &[&str] = &[
    "cublasCreate_v2",
    "cublasDestroy_v2",
    "cublasSetMathMode",
    "cublasSetStream_v2",
    "cublasSetWorkspace_v2",
    "cublasGemmEx",
    "cublasGemmStridedBatchedEx",
];

type_codes!(sys);

pub(super) struct Handle {
    raw: sys::cublasHandle_t,
    context: Arc<Context>,
}

impl Handle {
    /// The library must be loaded.
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let (_current, mut raw) = (context.enter()?, null_mut());
        // SAFETY: the pointer is to a local.
        check(unsafe { sys::cublasCreate_v2(&mut raw) }, "start")?;
        let handle = Self { raw, context: context.clone() };
        // By default the parts of a split K may be summed in the output's narrower type.
        let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the handle is alive.
        check(unsafe { sys::cublasSetMathMode(raw, mode) }, "set its precision")?;
        Ok(handle)
    }

    /// # Safety
    ///
    /// The context must be current. `stream` must be one of its streams, and the addresses those of
    /// the call's matrices and of the workspace, all alive until the work is done.
    pub unsafe fn enqueue(
        &self,
        call: &Call,
        [a, b, c]: [u64; 3],
        workspace: u64,
        stream: CUstream,
    ) -> Result<()> {
        let (&Call { extents: [batch, m, n, k], matrices, .. }, raw) = (call, self.raw);
        let [op_a, op_b, _] =
            matrices.map(|x| if x.transposed { CUBLAS_OP_T } else { CUBLAS_OP_N });
        let [a_type, b_type, c_type] = matrices.map(|x| data_type(x.ty));
        let [lda, ldb, ldc] = matrices.map(|x| x.rows);
        let [a_step, b_step, c_step] = matrices.map(|x| x.batch_stride());
        let scales = call.scales();
        let [alpha, beta] = scales.each_ref().map(|scale| std::ptr::from_ref(scale).cast());
        let (compute, algorithm) = (compute_type(call), sys::cublasGemmAlgo_t::CUBLAS_GEMM_DFALT);

        // SAFETY: the caller vouches for the memory and the stream. The scales are read at once.
        unsafe {
            // In this order, as setting the stream forgets the workspace.
            check(sys::cublasSetStream_v2(raw, stream.cast()), "take a stream")?;
            let status = sys::cublasSetWorkspace_v2(raw, workspace as _, WORKSPACE_BYTES);
            #[rustfmt::skip]
            let status = check(status, "take a workspace").map(|()| match batch {
                1 => sys::cublasGemmEx(
                    raw, op_a, op_b, m, n, k,
                    alpha, a as _, a_type, lda, b as _, b_type, ldb,
                    beta, c as _, c_type, ldc,
                    compute, algorithm,
                ),
                _ => sys::cublasGemmStridedBatchedEx(
                    raw, op_a, op_b, m, n, k,
                    alpha, a as _, a_type, lda, a_step, b as _, b_type, ldb, b_step,
                    beta, c as _, c_type, ldc, c_step,
                    batch, compute, algorithm,
                ),
            });
            // The handle outlives a graph's stream, so it must not keep it.
            sys::cublasSetStream_v2(raw, self.context.stream().cast());
            check(status?, "multiply")
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: the handle is ours alone, and this waits for its work.
        unsafe { sys::cublasDestroy_v2(self.raw) };
    }
}
