//! The cards that NVIDIA's driver offers.

use std::{
    ffi::{CStr, c_char, c_int},
    fmt,
    sync::LazyLock,
};

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute::*, CUresult};

use super::{
    library::{self, Functions},
    status::check,
};
use crate::{
    backend::{BackendKind, DeviceInfo, process::Process},
    base::error::{Result, ensure, error},
};

/// The process that first started the driver. No child of it can use CUDA.
pub(super) static STARTER: LazyLock<Process> = LazyLock::new(Process::current);

/// A CUDA release, such as 12.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// Holding one proves that the driver is loaded and has every function that this crate calls.
#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub(super) device: CUdevice,
    pub index: usize,
    pub name: String,
    pub pci_address: Option<String>,
    /// The newest CUDA that the driver supports.
    pub driver: Version,
    /// The compute capability, times ten.
    pub arch: u32,
    pub processors: u32,
    /// The most shared memory that a block can opt in to.
    pub shared_bytes: u32,
    pub(super) cache_bytes: u32,
    pub(super) memory_pools: bool,
    pub(super) functions: Functions,
}

impl Card {
    /// Every card, in the driver's order. There is at least one.
    pub fn all() -> Result<Vec<Self>> {
        library::driver()?;
        STARTER.check()?;
        let (mut version, mut count) = (0, 0);
        // SAFETY: every driver has this function, and the pointer is to a local.
        check(unsafe { sys::cuDriverGetVersion(&mut version) }, "read the driver's version")?;
        let driver = Version(version as u32 / 1000, version as u32 % 1000 / 10);
        ensure!(
            driver >= Version(12, 0),
            Unavailable,
            "NVIDIA's driver supports only CUDA {driver}, and 12.0 is needed: \
             update it to release 525 or later"
        );
        // SAFETY: the flags must be zero, and the pointer is to a local.
        unsafe {
            check(sys::cuInit(0), "start")?;
            check(sys::cuDeviceGetCount(&mut count), "count its devices")?;
        }
        ensure!(count > 0, Unavailable, "NVIDIA's driver has no device: see CUDA_VISIBLE_DEVICES");
        (0..count).map(|ordinal| Self::describe(ordinal, driver)).collect()
    }

    pub fn get(index: usize) -> Result<Self> {
        let mut cards = Self::all()?;
        let last = cards.len() - 1;
        ensure!(index <= last, Unavailable, "there is no cuda device {index}: the last is {last}");
        Ok(cards.swap_remove(index))
    }

    /// The card that `device` is, whichever backend reaches that.
    pub fn of(device: &DeviceInfo) -> Result<Self> {
        let name = &device.name;
        match device.backend {
            BackendKind::Cuda => return Self::get(device.index),
            BackendKind::Wgpu if !device.software => {}
            _ => return Err(error!(Unavailable, "{name} is not one of CUDA's devices")),
        }
        let (by_address, others): (Vec<_>, Vec<_>) = (Self::all()?.into_iter())
            .partition(|card| card.pci_address.is_some() && card.pci_address == device.pci_address);
        // A virtual machine may show the two drivers different addresses. OpenGL lengthens the name.
        let by_name = others.into_iter().filter(|card| name.split('/').next() == Some(&card.name));
        let mut cards = if by_address.is_empty() { by_name.collect() } else { by_address };
        let count = cards.len();
        ensure!(
            count < 2,
            Unavailable,
            "{count} cards may be {name}: set CUDA_VISIBLE_DEVICES to one"
        );
        cards.pop().ok_or_else(|| error!(Unavailable, "{name} is not one of CUDA's devices"))
    }

    fn describe(ordinal: c_int, driver: Version) -> Result<Self> {
        let mut device = 0;
        // SAFETY: the pointer is to a local.
        check(unsafe { sys::cuDeviceGet(&mut device, ordinal) }, "find a device")?;
        let number = |attribute| {
            let mut value = 0;
            // SAFETY: the pointer is to a local.
            let status = unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) };
            check(status, format_args!("read {attribute:?}")).map(|()| value as u32)
        };
        let text = |get: unsafe fn(*mut c_char, c_int, CUdevice) -> CUresult| {
            let mut bytes = [0u8; 256];
            // SAFETY: both functions write at most the given number of bytes.
            check(unsafe { get(bytes.as_mut_ptr().cast(), 255, device) }, "name a device")?;
            Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into())
        };
        let pci_address: Result<String> = text(sys::cuDeviceGetPCIBusId);
        Ok(Self {
            device,
            index: ordinal as usize,
            name: text(sys::cuDeviceGetName)?,
            pci_address: pci_address.ok().map(|address| address.to_lowercase()),
            driver,
            arch: number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
                + number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            processors: number(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            // Cards before Volta have nothing to opt in to.
            shared_bytes: number(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .max(number(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
            cache_bytes: number(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
            memory_pools: number(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
            functions: Functions::load()?,
        })
    }
}
