//! NVIDIA's cuBLAS and its driver's copy, which are used only to be timed beside our kernels.

mod call;
mod classic;
mod job;
mod layer;
mod lt;
mod plain_copy;

use std::sync::Arc;

pub(crate) use call::Call;
use cudarc::cublaslt::sys as blas_lt;
pub(crate) use job::{Interface, Job};
pub(crate) use plain_copy::PlainCopy;

use crate::{
    backend::{
        DeviceInfo,
        cuda::{
            driver::{Card, Context, Memory},
            library,
        },
    },
    base::error::{Error, ErrorKind, Result, ensure, error},
};

/// What NVIDIA advises for Hopper, and more than older cards use.
const WORKSPACE_BYTES: usize = 32 << 20;

pub(crate) struct Cublas {
    classic: classic::Handle,
    lt: lt::Handle,
    workspace: Memory,
    context: Arc<Context>,
}

impl Cublas {
    /// Opens cuBLAS on the card that `device` is, whichever backend reaches that.
    pub fn open(device: &DeviceInfo) -> Result<Self> {
        let card = Card::of(device).map_err(|why| why.context("cuBLAS needs an NVIDIA card"))?;
        load()?;
        let context = Context::open(card)?;
        Ok(Self {
            classic: classic::Handle::new(&context)?,
            lt: lt::Handle::new(&context)?,
            workspace: Memory::zeroed(&context, WORKSPACE_BYTES)?,
            context,
        })
    }

    pub fn version(&self) -> String {
        // SAFETY: `load` found this function, and it takes nothing.
        let version = unsafe { blas_lt::cublasLtGetVersion() };
        format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
    }
}

/// cudarc panics on a missing library or function, so this comes before any use.
fn load() -> Result<()> {
    for (stem, names) in [("cublas", classic::FUNCTIONS), ("cublasLt", lt::FUNCTIONS)] {
        let files =
            [format!("lib{stem}.so"), format!("lib{stem}.so.12"), format!("{stem}64_12.dll")];
        let library = library::open(&files.each_ref().map(String::as_str)).ok_or_else(|| {
            error!(
                Unavailable,
                "cuBLAS and cuBLASLt were not found: put the CUDA toolkit's libraries on the \
                 loader's path"
            )
        })?;
        for name in names {
            // SAFETY: the symbol is only looked up, and never used as this type.
            let found = unsafe { library.get::<*const ()>(name.as_bytes()) }.is_ok();
            ensure!(found, Unavailable, "this cuBLAS lacks {name}: install version 12 or later");
        }
        // cudarc opens it again at once.
        std::mem::forget(library);
    }
    Ok(())
}

/// `status` is a `cublasStatus_t` of either library, and `action` completes "cuBLAS could not".
fn check(status: impl std::fmt::Debug, action: &str) -> Result<()> {
    let status = format!("{status:?}");
    let kind = match status.trim_start_matches("CUBLAS_STATUS_") {
        "SUCCESS" => return Ok(()),
        "NOT_SUPPORTED" | "ARCH_MISMATCH" => ErrorKind::NotSupported,
        "NOT_INITIALIZED" => ErrorKind::Unavailable,
        "ALLOC_FAILED" => ErrorKind::OutOfMemory,
        _ => ErrorKind::Internal,
    };
    Err(Error::new(kind, format!("cuBLAS could not {action} ({status})")))
}
