//! What a device and its compiler can do, as plain data. Selection and source generation need
//! nothing else, so they work for cards that are not present.

mod cards;

use super::{
    error::{Result, ensure},
    numeric::ElementType,
};

const WORKSPACE_BYTES: usize = 512 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Caps {
    pub api: Api,
    /// How many multiprocessors run blocks side by side. On wgpu it may be a guess.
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
    /// The most `f32` multiply-adds in one submission, so that no watchdog resets the device.
    pub submission_work: u64,
    /// Whether its tensor-core instructions were timed, and are slower than plain arithmetic.
    pub imitates_tensor_cores: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Api {
    Cpu,
    /// `arch` is the compute capability that kernels are compiled for, times ten: 75 for a T4.
    Cuda {
        arch: u32,
        /// Whether the compiler knows PTX 8.4, with `mma` for FP8 and `wgmma` for mixed signs.
        has_ptx_84: bool,
    },
    Wgsl(WgslCaps),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WgslCaps {
    pub class: GpuClass,
    pub compiler: ShaderCompiler,
    pub f64: bool,
    /// Whether `dot4I8Packed` and `dot4U8Packed` can be used.
    pub packed_dot: bool,
    /// Whether `pack2x16float` converts as IEEE 754 does, which WGSL does not promise.
    pub packs_halves: bool,
    /// The same of `unpack2x16float`, which may flush subnormals.
    pub unpacks_halves: bool,
    /// The least and greatest subgroup size that a pipeline may get, if there are subgroups.
    pub subgroup_sizes: Option<[u32; 2]>,
    /// The cooperative matrices that can be used.
    pub cooperative: Vec<CooperativeMatrix>,
}

/// What a shader is handed to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ShaderCompiler {
    /// A Vulkan driver, as SPIR-V.
    Vulkan,
    Metal,
    /// Direct3D 12's current compiler.
    Dxc,
    /// Its old one, which is very slow on long shaders.
    Fxc,
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code, reason = "no stand-in has it"))]
    OpenGl,
    /// A browser, which passes it on to any of the others.
    #[default]
    Browser,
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

impl WgslCaps {
    /// How many 32-bit sums a thread can keep and still leave room for other threads.
    pub fn sums_per_thread(&self) -> u32 {
        // AMD's cards before RDNA, known by their subgroups, have 256 registers for all their waves.
        let has_few_registers = self.subgroup_sizes.is_some_and(|[least, _]| least >= 64);
        match self.class {
            GpuClass::Mobile => 32,
            GpuClass::Discrete if !has_few_registers => 128,
            _ => 64,
        }
    }
}

impl Caps {
    /// The elements that keep one processor busy.
    pub const MOVED_AT_ONCE: u64 = 8192;

    pub fn wgsl(&self) -> Option<&WgslCaps> {
        if let Api::Wgsl(wgsl) = &self.api { Some(wgsl) } else { None }
    }

    /// Whether kernels are source text, as on every GPU.
    pub fn compiles(&self) -> bool {
        self.api != Api::Cpu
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

    /// How many times as long a multiply-add takes in `f64` as in `f32`. Only data-centre cards are
    /// built for it, and wgpu does not say which those are.
    pub fn f64_slowness(&self) -> u32 {
        match self.api {
            Api::Cpu | Api::Cuda { arch: 60 | 70 | 80 | 90 | 100, .. } => 2,
            _ => 64,
        }
    }

    /// How much of [`Self::submission_work`] a dispatch takes that sums in `ty`. With too few blocks
    /// for all the processors, it runs as long as if it had enough.
    pub fn work(&self, ty: ElementType, blocks: u64, block_area: u64, k: u64) -> u64 {
        let slowness = if ty.real() == ElementType::F64 { self.f64_slowness() } else { 1 };
        let factors = [blocks.max(self.processors.into()), block_area, k, slowness.into()];
        factors.into_iter().fold(1, u64::saturating_mul)
    }

    /// [`work`](Self::work), for a kernel that moves so many elements, and does so much for each.
    pub fn moving_work(&self, ty: ElementType, elements: u64, multiply_adds: u64) -> u64 {
        // A slow device moves an element in the time of about so many multiply-adds.
        const MOVE: u64 = 16;
        self.work(
            ty,
            elements.div_ceil(Self::MOVED_AT_ONCE),
            Self::MOVED_AT_ONCE,
            MOVE + multiply_adds,
        )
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
            imitates_tensor_cores: false,
        }
    }

    pub fn cuda(arch: u32, processors: u32, shared_bytes: u32) -> Self {
        let (api, grid) = (Api::Cuda { arch, has_ptx_84: true }, [i32::MAX as u32, 65_535]);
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
            imitates_tensor_cores: false,
        }
    }
}
