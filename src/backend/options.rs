//! How a backend is asked for, and how it describes its devices.

use std::{fmt, path::PathBuf, str::FromStr};

use crate::{
    base::error::{Error, Result, error},
    ops::gemm::Family,
};

/// A way to reach a device. It prints and parses as `cuda`, `wgpu` or `cpu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BackendKind {
    /// NVIDIA's driver, with kernels compiled by NVRTC.
    Cuda,
    /// Vulkan, Metal, Direct3D 12 or OpenGL, with kernels in WGSL.
    Wgpu,
    /// The host's processor.
    Cpu,
}

impl BackendKind {
    /// Every backend, in the order that [`Device::open`](crate::Device::open) tries them.
    pub const ALL: &[Self] = &[Self::Cuda, Self::Wgpu, Self::Cpu];
}

impl Family {
    /// The backend that runs it.
    pub fn backend(self) -> BackendKind {
        match self {
            Self::Cpu => BackendKind::Cpu,
            Self::WgslSimt | Self::WgslCoop | Self::WgslSkinny | Self::WgslTiny => {
                BackendKind::Wgpu
            }
            Self::CudaSimt
            | Self::CudaSkinny
            | Self::CudaTiny
            | Self::Sm70
            | Self::Sm75
            | Self::Sm80
            | Self::Sm89
            | Self::Sm90 => BackendKind::Cuda,
        }
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Wgpu => "wgpu",
            Self::Cpu => "cpu",
        })
    }
}

impl FromStr for BackendKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|kind| kind.to_string() == text).ok_or_else(|| {
            error!(InvalidProblem, "unknown backend {text:?}: the backends are cuda, wgpu and cpu")
        })
    }
}

/// What a device is, for listings and reports.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The backend that reaches it.
    pub backend: BackendKind,
    /// Its number within that backend.
    pub index: usize,
    /// Its name, such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// The interface, driver and compiler, in words.
    pub driver: String,
    /// Where it sits, as `0000:3b:00.0`, if known: the same through every backend.
    pub pci_address: Option<String>,
    /// Whether it is a GPU imitated on the CPU.
    pub software: bool,
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {} ({})", self.backend, self.index, self.name, self.driver)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub index: Option<usize>,
    /// Whether a software adapter will do.
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code, reason = "only wgpu has such"))]
    pub allow_software: bool,
    /// wgpu: keep its bounds checks in our shaders.
    pub runtime_checks: bool,
    /// wgpu: leave cooperative matrices unused.
    pub no_cooperative_matrices: bool,
    /// wgpu: ask for WebGPU's minimum limits and no optional feature.
    pub minimum_limits: bool,
    /// The CPU: how many threads to use, or 0 for one on each core.
    pub threads: usize,
    /// CUDA: a precompiled folder to take kernels from.
    pub precompiled: Option<PathBuf>,
    /// CUDA: use no card, and fill that folder for this architecture instead.
    pub compile_for: Option<u32>,
}
