//! The capabilities of typical devices. The WGSL ones follow what their drivers commonly report.

use super::{Caps, CooperativeMatrix, GpuClass, ShaderCompiler, WgslCaps};
use crate::base::{
    error::{Result, ensure, error},
    numeric::ElementType::{self, F16, F32},
};

const ARCHS: std::ops::Range<u32> = 50..200;
const NVIDIA: [(&str, u32); 8] = [
    ("v100", 70),
    ("t4", 75),
    ("a100", 80),
    ("rtx3090", 86),
    ("rtx4090", 89),
    ("h100", 90),
    ("b200", 100),
    ("rtx5090", 120),
];

impl Caps {
    /// The card called `name`, or one of compute capability 7.5 for `sm_75`.
    pub fn named(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let arch =
            lower.strip_prefix("sm_").and_then(|arch| arch.trim_end_matches('a').parse().ok());
        ensure!(
            arch.is_none_or(|arch| ARCHS.contains(&arch)),
            Unavailable,
            "there are no kernels for {name}: the oldest cards that CUDA 12 takes are sm_{}, and the \
             newest are below sm_{}",
            ARCHS.start,
            ARCHS.end
        );
        let cuda = NVIDIA.iter().find(|card| card.0 == lower).map(|card| card.1);
        let cuda = cuda.or(arch).map(Self::typical_cuda);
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
            72 => (8, 96),          // Xavier
            70..75 => (80, 96),     // V100
            75..80 => (40, 64),     // T4
            80 => (108, 163),       // A100
            87 => (16, 163),        // Orin
            110 => (20, 227),       // Thor
            89 => (128, 99),        // RTX 4090
            90..100 => (132, 227),  // H100
            100..120 => (148, 227), // B200
            120 => (170, 99),       // RTX 5090
            _ => (82, 99),          // RTX 3090
        };
        Self::cuda(arch, processors, shared_kib << 10)
    }

    pub fn wgpu_cards() -> [(&'static str, Self); 8] {
        use GpuClass::*;
        use ShaderCompiler::*;
        let card = |name: &'static str,
                    (class, compiler),
                    lanes: Option<[u32; 2]>,
                    [shared_kib, buffer_mib, binding_mib]: [u32; 3],
                    matrices: &[(u32, ElementType)]| {
            let wgsl = WgslCaps {
                class,
                compiler,
                f64: (class, compiler) == (Discrete, Vulkan),
                packed_dot: true,
                packs_halves: name == "nvidia-vulkan",
                unpacks_halves: true,
                subgroup_sizes: lanes,
                cooperative: (matrices.iter())
                    .map(|&(size, ty)| CooperativeMatrix { size, ty })
                    .collect(),
            };
            let typical = Self::webgpu(wgsl);
            let caps = Self {
                processors: if name == "nvidia-vulkan" { 132 } else { typical.processors },
                shared_bytes: shared_kib << 10,
                threads: 1024,
                buffer_bytes: u64::from(buffer_mib) << 20,
                binding_bytes: u64::from(binding_mib) << 20,
                bindings: 16,
                ..typical
            };
            (name, caps)
        };
        let (apple, square) = (&[(8, F16), (8, F32)], &[(16, F16)]);
        [
            card("m2-metal", (Integrated, Metal), Some([32, 32]), [32, 4096, 4095], apple),
            card("rdna3-vulkan", (Discrete, Vulkan), Some([32, 64]), [64, 2047, 2047], square),
            card("rdna3-dx12", (Discrete, Dxc), Some([32, 64]), [32, 2047, 2047], &[]),
            card("iris-xe-dx12", (Integrated, Fxc), None, [32, 2047, 2047], &[]),
            card("adreno740-vulkan", (Mobile, Vulkan), Some([64, 128]), [32, 1024, 128], &[]),
            card("nvidia-vulkan", (Discrete, Vulkan), Some([32, 32]), [48, 1 << 20, 2047], square),
            card("rx580-vulkan", (Discrete, Vulkan), Some([64, 64]), [64, 2047, 2047], &[]),
            ("webgpu", Self::webgpu(WgslCaps::default())),
        ]
    }
}
