//! What a device and its compiler can do, as plain data. Selection and source generation need
//! nothing else, so they work for cards that are not present.

mod cards;

use crate::{
    error::{Result, ensure},
    numeric::ElementType,
};

const WORKSPACE_BYTES: usize = 512 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Caps {
    pub api: Api,
    /// How many multiprocessors run blocks side by side. wgpu does not say, so there it is a guess.
    pub processors: u32,
    /// The most shared (workgroup) memory that a block can have.
    pub shared_bytes: u32,
    /// The most threads in a block.
    pub threads: u32,
    /// The most blocks along x and y of one grid.
    pub grid: [u32; 2],
    /// The largest buffer.
    pub buffer_bytes: u64,
    /// The most of one buffer that a dispatch can address.
    pub binding_bytes: u64,
    /// A binding starts at a multiple of this many bytes.
    pub binding_alignment: u32,
    /// The most that one workspace buffer may hold.
    pub workspace_bytes: usize,
    /// The most tensors that one dispatch can bind.
    pub bindings: u32,
    /// The most multiply-adds in one submission, so that no watchdog resets the device.
    pub submission_work: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Api {
    Cpu,
    /// `arch` is the compute capability that kernels are compiled for, times ten: 75 for a T4.
    Cuda {
        arch: u32,
        /// Whether the compiler lets `wgmma` multiply signed by unsigned integers.
        mixed_signs: bool,
    },
    Wgsl(WgslCaps),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WgslCaps {
    pub class: GpuClass,
    /// Whether shaders become SPIR-V, where workgroup memory can safely be an array of vectors.
    pub spirv: bool,
    pub f64: bool,
    /// Whether `dot4I8Packed` and `dot4U8Packed` can be used.
    pub packed_dot: bool,
    /// Whether `pack2x16float` converts as IEEE 754 does, which WGSL does not promise.
    pub packs_halves: bool,
    /// The least and greatest subgroup size that a pipeline may get, if there are subgroups.
    pub subgroup_sizes: Option<[u32; 2]>,
    /// The cooperative matrices that can be used.
    pub cooperative: Vec<CooperativeMatrix>,
}

/// Stands in for what wgpu does not report, such as the size of the register file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GpuClass {
    Mobile,
    #[default]
    Integrated,
    Discrete,
}

/// A `size`³ multiply-add of `ty` factors into `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CooperativeMatrix {
    pub size: u32,
    pub ty: ElementType,
}

impl Caps {
    pub fn wgsl(&self) -> Option<&WgslCaps> {
        if let Api::Wgsl(wgsl) = &self.api { Some(wgsl) } else { None }
    }

    pub fn cuda_arch(&self) -> Option<u32> {
        if let Api::Cuda { arch, .. } = self.api { Some(arch) } else { None }
    }

    /// Fails if a block cannot have this many threads and bytes of shared memory.
    pub fn check_block(&self, threads: u32, bytes: u32) -> Result<()> {
        ensure!(
            threads <= self.threads && bytes <= self.shared_bytes,
            NotSupported,
            "it needs {threads} threads and {bytes} bytes of shared memory, and a block of this \
             device can have {} and {}",
            self.threads,
            self.shared_bytes
        );
        Ok(())
    }

    /// How much of [`Self::submission_work`] a dispatch takes. With too few blocks for all the
    /// processors, it runs as long as if it had enough.
    pub fn work(&self, blocks: u64, block_area: u64, k: u64) -> u64 {
        blocks.max(self.processors.into()).saturating_mul(block_area).saturating_mul(k)
    }

    pub fn cpu(threads: u32) -> Self {
        Self {
            api: Api::Cpu,
            processors: threads,
            shared_bytes: 0,
            threads: 1,
            grid: [u32::MAX; 2],
            buffer_bytes: isize::MAX as u64,
            binding_bytes: u64::MAX,
            binding_alignment: 16,
            workspace_bytes: WORKSPACE_BYTES,
            bindings: u32::MAX,
            submission_work: u64::MAX,
        }
    }

    pub fn cuda(arch: u32, processors: u32, shared_bytes: u32) -> Self {
        let (api, grid) = (Api::Cuda { arch, mixed_signs: true }, [i32::MAX as u32, 65_535]);
        Self { api, shared_bytes, threads: 1024, grid, ..Self::cpu(processors) }
    }

    /// A wgpu device with the least limits that WebGPU promises.
    pub fn webgpu(wgsl: WgslCaps) -> Self {
        // A submission takes about a quarter of a second on a slow device of each class.
        let (processors, submission_work) = match wgsl.class {
            GpuClass::Mobile => (4, 1 << 32),
            GpuClass::Integrated => (16, 1 << 35),
            GpuClass::Discrete => (128, 1 << 38),
        };
        Self {
            api: Api::Wgsl(wgsl),
            processors,
            shared_bytes: 16 << 10,
            threads: 256,
            grid: [65_535; 2],
            buffer_bytes: 256 << 20,
            binding_bytes: 128 << 20,
            binding_alignment: 256,
            workspace_bytes: WORKSPACE_BYTES,
            bindings: 8,
            submission_work,
        }
    }
}
