//! The capabilities of typical devices. The WGSL ones follow what their drivers commonly report.

use super::{Caps, CooperativeMatrix, GpuClass, WgslCaps};
use crate::{
    error::{Result, error},
    numeric::ElementType::{self, F16, F32},
};

const NVIDIA: [(&str, u32); 6] =
    [("v100", 70), ("t4", 75), ("a100", 80), ("rtx3090", 86), ("rtx4090", 89), ("h100", 90)];

impl Caps {
    /// The card called `name`, or one of compute capability 7.5 for `sm_75`.
    pub fn named(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let arch =
            lower.strip_prefix("sm_").and_then(|arch| arch.trim_end_matches('a').parse().ok());
        let cuda = NVIDIA.iter().find(|card| card.0 == lower).map(|card| card.1);
        let cuda = cuda.or(arch.filter(|arch| (50..200).contains(arch))).map(Self::typical_cuda);
        let wgpu =
            || Self::wgpu_cards().into_iter().find(|card| card.0 == lower).map(|card| card.1);
        cuda.or_else(wgpu).ok_or_else(|| {
            let names = [&NVIDIA.map(|card| card.0)[..], &Self::wgpu_cards().map(|card| card.0)];
            let names = names.concat().join(", ");
            error!(Unavailable, "unknown card {name:?}: give one like sm_75, or one of {names}")
        })
    }

    /// A typical card of compute capability `arch`, for compiling with none present.
    pub fn typical_cuda(arch: u32) -> Self {
        let (processors, shared_kib) = match arch {
            ..70 => (28, 48),
            70..75 => (80, 96),    // V100
            75..80 => (40, 64),    // T4
            80 | 87 => (108, 163), // A100
            89 => (128, 99),       // RTX 4090
            90..120 => (132, 227), // H100
            _ => (82, 99),         // RTX 3090
        };
        Self::cuda(arch, processors, shared_kib << 10)
    }

    pub fn wgpu_cards() -> [(&'static str, Self); 7] {
        use GpuClass::*;
        let card = |name: &'static str, class, kib: u32, lanes, matrices: &[(u32, ElementType)]| {
            let spirv = name.ends_with("vulkan");
            let wgsl = WgslCaps {
                class,
                spirv,
                f64: spirv && class == Discrete,
                packed_dot: true,
                packs_halves: name == "nvidia-vulkan",
                subgroup_sizes: Some(lanes),
                cooperative: matrices
                    .iter()
                    .map(|&(size, ty)| CooperativeMatrix { size, ty })
                    .collect(),
            };
            (
                name,
                Self { shared_bytes: kib << 10, threads: 1024, bindings: 16, ..Self::webgpu(wgsl) },
            )
        };
        [
            card("m2-metal", Integrated, 32, [32, 32], &[(8, F16), (8, F32)]),
            card("rdna3-vulkan", Discrete, 64, [32, 64], &[(16, F16)]),
            card("rdna3-dx12", Discrete, 32, [32, 64], &[]),
            card("iris-xe-dx12", Integrated, 32, [8, 32], &[]),
            card("adreno740-vulkan", Mobile, 32, [64, 128], &[]),
            card("nvidia-vulkan", Discrete, 48, [32, 32], &[(16, F16)]),
            ("webgpu", Self::webgpu(WgslCaps::default())),
        ]
    }
}
