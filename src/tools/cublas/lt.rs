//! `cublasLtMatmul`, with the algorithm that its heuristic ranks first.

use std::{
    ptr::{from_ref, null_mut},
    sync::Arc,
};

use cudarc::{
    cublas::sys::cublasOperation_t::*,
    cublaslt::{
        result::get_matmul_algo_heuristic,
        sys::{
            self, cublasLtMatmulDescAttributes_t::*, cublasLtMatmulPreferenceAttributes_t::*,
            cublasLtMatrixLayoutAttribute_t::*, cublasLtReductionScheme_t::*,
        },
    },
    driver::sys::CUstream,
};

use super::{Call, Context, WORKSPACE_BYTES, call::type_codes, check};
use crate::base::error::{Result, error};

pub(super) const FUNCTIONS: &[&str] = &[
    "cublasLtCreate",
    "cublasLtDestroy",
    "cublasLtGetVersion",
    "cublasLtMatmul",
    "cublasLtMatmulAlgoGetHeuristic",
    "cublasLtMatmulDescCreate",
    "cublasLtMatmulDescDestroy",
    "cublasLtMatmulDescSetAttribute",
    "cublasLtMatmulPreferenceCreate",
    "cublasLtMatmulPreferenceDestroy",
    "cublasLtMatmulPreferenceSetAttribute",
    "cublasLtMatrixLayoutCreate",
    "cublasLtMatrixLayoutDestroy",
    "cublasLtMatrixLayoutSetAttribute",
];

type_codes!(sys);

type Status = sys::cublasStatus_t;

/// One of the library's objects, with the function that destroys it.
struct Owned<T>(*mut T, unsafe fn(*mut T) -> Status);

impl<T> Owned<T> {
    fn new(
        create: impl FnOnce(*mut *mut T) -> Status,
        destroy: unsafe fn(*mut T) -> Status,
    ) -> Result<Self> {
        let mut raw = null_mut();
        check(create(&mut raw), "describe the product")?;
        Ok(Self(raw, destroy))
    }

    /// `function` is this kind of object's setter. It refuses a value of the wrong size.
    fn set<A, V>(
        &self,
        function: unsafe fn(*mut T, A, *const std::ffi::c_void, usize) -> Status,
        attribute: A,
        value: V,
    ) -> Result<()> {
        // SAFETY: the object is alive, and the value has the size given.
        let status =
            unsafe { function(self.0, attribute, from_ref(&value).cast(), size_of::<V>()) };
        check(status, "describe the product")
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is ours alone, and enqueued work does not refer to it.
        unsafe { self.1(self.0) };
    }
}

pub(super) struct Handle {
    raw: sys::cublasLtHandle_t,
    context: Arc<Context>,
}

pub(super) struct Plan {
    operation: Owned<sys::cublasLtMatmulDescOpaque_t>,
    layouts: [Owned<sys::cublasLtMatrixLayoutOpaque_t>; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
    scales: [u128; 2],
}

impl Handle {
    /// The library must be loaded.
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let (_current, mut raw) = (context.enter()?, null_mut());
        // SAFETY: the pointer is to a local.
        check(unsafe { sys::cublasLtCreate(&mut raw) }, "start")?;
        Ok(Self { raw, context: context.clone() })
    }

    /// The heuristic takes it that each operand starts at a multiple of 256 bytes. With the
    /// address of a `bias`, one of D's type for each of BLAS's rows, it adds that and applies GELU.
    pub fn plan(&self, call: &Call, bias: Option<u64>) -> Result<Plan> {
        let _current = self.context.enter()?;
        let (compute, scale) = (compute_type(call), data_type(call.accumulator()));
        let operation = Owned::new(
            // SAFETY: the pointer is to a local.
            |out| unsafe { sys::cublasLtMatmulDescCreate(out, compute, scale) },
            sys::cublasLtMatmulDescDestroy,
        )?;
        let transposes = [CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB];
        for (attribute, matrix) in transposes.into_iter().zip(call.matrices) {
            let op = if matrix.transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
            operation.set(sys::cublasLtMatmulDescSetAttribute, attribute, op as i32)?;
        }
        let set = sys::cublasLtMatmulDescSetAttribute;
        if call.matrices[0].ty.is_fp8() {
            // The fast way never promotes the tensor cores' short sums to f32.
            operation.set(set, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 0i8)?;
        }
        if let Some(bias) = bias {
            let epilogue = sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_GELU_BIAS;
            operation.set(set, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue as u32)?;
            operation.set(set, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
        }

        let [a, b, d] = call.matrices.map(|x| -> Result<_> {
            let (ty, rows, columns) = (data_type(x.ty), x.rows as u64, x.columns as u64);
            let layout = Owned::new(
                // SAFETY: the pointer is to a local.
                |out| unsafe {
                    sys::cublasLtMatrixLayoutCreate(out, ty, rows, columns, x.rows.into())
                },
                sys::cublasLtMatrixLayoutDestroy,
            )?;
            if let batch @ 2.. = call.extents[0] {
                let set = sys::cublasLtMatrixLayoutSetAttribute;
                layout.set(set, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch)?;
                layout.set(set, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, x.batch_stride())?;
            }
            Ok(layout)
        });
        let (a, b, d) = (a?, b?, d?);

        let constraints = Owned::new(
            // SAFETY: the pointer is to a local.
            |out| unsafe { sys::cublasLtMatmulPreferenceCreate(out) },
            sys::cublasLtMatmulPreferenceDestroy,
        )?;
        let set = sys::cublasLtMatmulPreferenceSetAttribute;
        constraints.set(set, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES as u64)?;
        if call.matrices[2].ty != call.accumulator() {
            // The other schemes sum the parts of a split K in the output's narrower type.
            let schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
            constraints.set(set, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes)?;
        }
        // SAFETY: all these objects are alive.
        let first = unsafe {
            get_matmul_algo_heuristic(self.raw, operation.0, a.0, b.0, d.0, d.0, constraints.0)
        }
        .map_err(|why| error!(NotSupported, "cuBLASLt has no algorithm ({:?})", why.0))?;
        Ok(Plan { operation, layouts: [a, b, d], algorithm: first.algo, scales: call.scales() })
    }

    /// # Safety
    ///
    /// The context must be current. `stream` must be one of its streams, and the addresses those of
    /// the plan's matrices and of the workspace, all alive until the work is done.
    pub unsafe fn enqueue(
        &self,
        plan: &Plan,
        [a, b, d]: [u64; 3],
        workspace: u64,
        stream: CUstream,
    ) -> Result<()> {
        let [a_layout, b_layout, d_layout] = plan.layouts.each_ref().map(|layout| layout.0);
        let [alpha, beta] = plan.scales.each_ref().map(|scale| from_ref(scale).cast());
        #[rustfmt::skip]
        // SAFETY: the caller vouches for the memory and the stream. The scales are read at once.
        let status = unsafe {
            sys::cublasLtMatmul(
                self.raw, plan.operation.0,
                alpha, a as _, a_layout, b as _, b_layout,
                beta, d as _, d_layout, d as _, d_layout,
                &plan.algorithm, workspace as _, WORKSPACE_BYTES, stream.cast(),
            )
        };
        check(status, "multiply")
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: the handle is ours alone, and this waits for its work.
        unsafe { sys::cublasLtDestroy(self.raw) };
    }
}
