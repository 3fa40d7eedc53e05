//! NVIDIA's cuBLAS and its driver's copy, which are used only to be timed beside our kernels.

mod call;
mod classic;
mod job;
mod layer;
mod lt;
mod plain_copy;

use std::sync::Arc;

pub(crate) use call::Call;
use cudarc::{cublaslt::sys as blas_lt, driver::sys as driver};
pub(crate) use job::{Interface, Job};
pub(crate) use plain_copy::PlainCopy;

use super::{
    BackendKind, DeviceInfo,
    cuda::{
        driver::{Card, Context, Memory},
        library,
    },
};
use crate::error::{Error, ErrorKind, Result, ensure, error};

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
        let card = card_of(device)?;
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

/// The size of the device's L2 cache, if it is a card that NVIDIA's driver knows.
pub(crate) fn cache_bytes(device: &DeviceInfo) -> Option<usize> {
    let ordinal = card_of(device).ok()?.index.try_into().ok()?;
    let (mut card, mut bytes) = (0, 0);
    let attribute = driver::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE;
    // SAFETY: finding the card loaded and started the driver, and the pointers are to locals.
    unsafe {
        driver::cuDeviceGet(&mut card, ordinal).result().ok()?;
        driver::cuDeviceGetAttribute(&mut bytes, attribute, card).result().ok()?;
    }
    bytes.try_into().ok()
}

fn card_of(device: &DeviceInfo) -> Result<Card> {
    let name = &device.name;
    match device.backend {
        BackendKind::Cuda => return Card::get(device.index),
        BackendKind::Wgpu if !device.software => {}
        _ => return Err(error!(Unavailable, "cuBLAS needs an NVIDIA card, which {name} is not")),
    }
    let (by_address, others): (Vec<_>, Vec<_>) = (Card::all()?.into_iter())
        .partition(|card| card.pci_address.is_some() && card.pci_address == device.pci_address);
    // A virtual machine may show the two drivers different addresses. OpenGL lengthens the name.
    let by_name = others.into_iter().filter(|card| name.split('/').next() == Some(&card.name));
    let mut cards = if by_address.is_empty() { by_name.collect() } else { by_address };
    let count = cards.len();
    ensure!(count < 2, Unavailable, "{count} cards may be {name}: set CUDA_VISIBLE_DEVICES to one");
    cards.pop().ok_or_else(|| error!(Unavailable, "{name} is not one of CUDA's devices"))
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
