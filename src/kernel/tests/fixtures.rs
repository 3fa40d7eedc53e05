//! The capabilities of typical devices. The WGSL ones follow what their drivers commonly report.

use crate::{
    caps::{Caps, CooperativeMatrix, GpuClass, WgslCaps},
    numeric::ElementType::{self, F16, F32},
};

/// The language that wgpu hands to a platform's driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Native {
    Msl,
    Hlsl,
    SpirV,
}

pub(super) fn nvidia_cards() -> [(&'static str, Caps); 5] {
    [("V100", 70), ("T4", 75), ("A100", 80), ("RTX 4090", 89), ("H100", 90)]
        .map(|(name, arch)| (name, Caps::typical_cuda(arch)))
}

pub(super) fn wgpu_devices() -> Vec<(&'static str, Native, Caps)> {
    use {GpuClass::*, Native::*};
    let device = |name,
                  native,
                  class,
                  shared_kib: u32,
                  subgroups,
                  matrices: &[(u32, ElementType)]| {
        let wgsl = WgslCaps {
            class,
            spirv: native == SpirV,
            f64: native == SpirV && class == Discrete,
            packed_dot: true,
            subgroup_sizes: Some(subgroups),
            cooperative: matrices
                .iter()
                .map(|&(size, ty)| CooperativeMatrix { size, ty })
                .collect(),
        };
        (name, native, Caps { shared_bytes: shared_kib << 10, threads: 1024, ..Caps::webgpu(wgsl) })
    };
    vec![
        device("Apple M2, Metal", Msl, Integrated, 32, [32, 32], &[(8, F16), (8, F32)]),
        device("AMD RDNA 3, Vulkan", SpirV, Discrete, 64, [32, 64], &[(16, F16)]),
        device("AMD RDNA 3, Direct3D 12", Hlsl, Discrete, 32, [32, 64], &[]),
        device("Intel Iris Xe, Direct3D 12", Hlsl, Integrated, 32, [8, 32], &[]),
        device("Adreno 740, Vulkan", SpirV, Mobile, 32, [64, 128], &[]),
        device("NVIDIA, Vulkan", SpirV, Discrete, 48, [32, 32], &[(16, F16)]),
        ("WebGPU's minimum", Msl, Caps::webgpu(WgslCaps::default())),
    ]
}
