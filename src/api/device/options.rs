//! Choosing and opening a device.

use std::path::PathBuf;

use super::Device;
use crate::{
    backend::{self, Backend, BackendKind, Options},
    base::{
        error::{Error, Result, ensure, error},
        sync::block,
    },
    ops::gemm::Family,
    runtime::{Runtime, winners::Winners},
};

/// Which device to open, and how. Made by [`Device::options`].
///
/// ```
/// use warptile::{BackendKind, Device};
///
/// let device = Device::options().backend(BackendKind::Cpu).open()?;
/// assert_eq!(device.info().backend, BackendKind::Cpu);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeviceOptions {
    backend: Option<BackendKind>,
    family: Option<Family>,
    stand_in: Option<String>,
    tuning_file: Option<PathBuf>,
    tune: bool,
    options: Options,
}

impl DeviceOptions {
    /// Uses this backend or fails. Software adapters are used only when wgpu is named.
    pub fn backend(self, backend: BackendKind) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// Uses the backend's device with this [number](crate::DeviceInfo::index). The default is 0, or
    /// on wgpu the first that works.
    pub fn index(mut self, index: usize) -> Self {
        self.options.index = Some(index);
        self
    }

    /// Uses only this family's kernels, and so its backend.
    pub fn family(self, family: Family) -> Self {
        Self { family: Some(family), ..self }
    }

    /// Uses the choices that [tuning](crate::Gemm::tune) has left in this file, and adds new ones.
    /// It need not exist yet, and devices and processes may share it. Whatever is wrong with it
    /// costs only a warning in the log.
    pub fn tuning_file(self, path: impl Into<PathBuf>) -> Self {
        Self { tuning_file: Some(path.into()), ..self }
    }

    /// Whether to [tune](crate::Gemm::tune) each class of product that has no winner yet, when it
    /// is first planned or run. If that fails, selection's kernel runs. The default is no.
    ///
    /// Attention and convolution are tuned only by their own `tune`.
    pub fn tune_on_first_use(self, tune: bool) -> Self {
        Self { tune, ..self }
    }

    /// On the CPU, how many threads work on a launch, the caller's among them. The default, 0, is
    /// one for each core. It changes no result, except that [tuning](crate::Gemm::tune) is for one number.
    pub fn threads(mut self, count: usize) -> Self {
        self.options.threads = count;
        self
    }

    /// On wgpu, whether its bounds checks stay in the shaders. They cost speed; the default is no.
    pub fn runtime_checks(mut self, keep: bool) -> Self {
        self.options.runtime_checks = keep;
        self
    }

    /// On wgpu, whether its experimental cooperative matrices may be used. The default is yes.
    pub fn cooperative_matrices(mut self, allow: bool) -> Self {
        self.options.no_cooperative_matrices = !allow;
        self
    }

    /// On wgpu, whether to imitate the weakest WebGPU device: minimum limits, no optional features.
    pub fn minimum_limits(mut self, imitate: bool) -> Self {
        self.options.minimum_limits = imitate;
        self
    }

    /// On CUDA, selects among the kernels in a folder that `warptile precompile` or
    /// [`compile_only`](Self::compile_only) filled, and needs no NVRTC. A product whose types or
    /// epilogue the folder lacks is an error. The folder is trusted like any other program.
    pub fn precompiled(mut self, folder: impl Into<PathBuf>) -> Self {
        (self.options.precompiled, self.options.compile_for) = (Some(folder.into()), None);
        self
    }

    /// Opens no GPU, but a stand-in for a CUDA card of compute capability `arch` (70 for 7.0).
    /// Each product or copy that is planned or run on it adds kernels to `folder`, for
    /// [`precompiled`](Self::precompiled): its own, and general ones for the same types and epilogue
    /// in any size and layout. One folder can hold several architectures.
    ///
    /// It needs NVRTC. Its tensors take no memory, nothing really runs, and reading is an error.
    ///
    /// ```no_run
    /// use warptile::{Device, Gemm, Tensor, acc, f16};
    ///
    /// for arch in [70, 75, 90] {
    ///     let device = Device::options().compile_only(arch, "kernels").open()?;
    ///     let x = Tensor::<f16>::zeros(&device, [4096, 4096])?;
    ///     Gemm::new(&x, x.t()).epilogue(acc().silu() * 0.5).plan(&x)?;
    /// }
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn compile_only(mut self, arch: u32, folder: impl Into<PathBuf>) -> Self {
        (self.options.precompiled, self.options.compile_for) = (Some(folder.into()), Some(arch));
        self
    }

    /// Opens no GPU, but a stand-in for a typical card, on which [plans](crate::Plan) can be made
    /// and their [source](crate::Plan::source) read. It needs no driver or compiler.
    ///
    /// `card` is `v100`, `t4`, `a100`, `rtx3090`, `rtx4090`, `h100`, `b200`, `rtx5090` or a capability
    /// such as `sm_75` for CUDA. For wgpu it is `m2-metal`, `rdna3-vulkan`, `rdna3-dx12` (with DXC),
    /// `iris-xe-dx12` (with FXC), `rx580-vulkan`, `adreno740-vulkan`, `nvidia-vulkan`, or `webgpu`
    /// for the least that browsers promise.
    pub fn stand_in(self, card: &str) -> Self {
        Self { stand_in: Some(card.into()), ..self }
    }

    /// Opens the device.
    pub fn open(&self) -> Result<Device> {
        block("open_async", self.open_async())
    }

    /// [`open`](Self::open) for a browser, which cannot block.
    pub async fn open_async(&self) -> Result<Device> {
        let implied = self.family.map(Family::backend);
        if let (Some(named), Some(family)) = (self.backend, self.family) {
            let own = family.backend();
            ensure!(named == own, NotSupported, "family {family} runs on {own}, not on {named}");
        }
        if let Some(card) = &self.stand_in {
            return self.checked(backend::absent(card, &self.options)?);
        }
        let precompiled = self.options.precompiled.as_ref().map(|_| BackendKind::Cuda);
        if let Some(kind) = self.backend.or(implied).or(precompiled) {
            let suits = precompiled.is_none_or(|cuda| cuda == kind);
            ensure!(suits, NotSupported, "precompiled kernels are for cuda, not for {kind}");
            let options = Options { allow_software: true, ..self.options.clone() };
            return self.checked(backend::open(kind, &options).await?);
        }
        let mut passed_over = Vec::new();
        for &kind in BackendKind::ALL {
            match backend::open(kind, &self.options).await {
                Ok(backend) => return Ok(self.device(backend, passed_over)),
                Err(why) => {
                    log::info!("not using {kind}: {why}");
                    passed_over.push((kind, why));
                }
            }
        }
        let reasons: Vec<_> = passed_over.iter().map(|(b, why)| format!("{b}: {why}")).collect();
        Err(error!(Unavailable, "no backend could be opened ({})", reasons.join("; ")))
    }

    /// A device on a caller's own GPU objects. `adopt` makes its backend from these options.
    #[cfg(any(feature = "wgpu", feature = "cuda-unpinned"))]
    pub(crate) fn adopting(
        &self,
        adopt: impl FnOnce(&Options) -> Result<Box<dyn Backend>>,
    ) -> Result<Device> {
        let real = self.stand_in.is_none() && self.options.compile_for.is_none();
        ensure!(real, InvalidProblem, "options for a stand-in cannot adopt a real device");
        self.checked(adopt(&self.options)?)
    }

    fn device(&self, backend: Box<dyn Backend>, passed_over: Vec<(BackendKind, Error)>) -> Device {
        let file = self.tuning_file.as_deref();
        let winners = Winners::new(backend.info(), &self.options, file, self.tune);
        let precompiles = self.options.compile_for.is_some() && self.stand_in.is_none();
        let runtime = Runtime::new(backend, self.family, winners, precompiles);
        Device { runtime: runtime.into(), passed_over: passed_over.into() }
    }

    /// The device, if it has the backend and the family that were asked for.
    fn checked(&self, backend: Box<dyn Backend>) -> Result<Device> {
        let device = self.device(backend, vec![]);
        let (own, named) = (device.info().backend, self.backend.unwrap_or(device.info().backend));
        ensure!(
            own == named,
            NotSupported,
            "{} is a {own} device, not {named}",
            device.info().name
        );
        self.family.map_or(Ok(()), |family| device.runtime.check_family(family)).map(|()| device)
    }
}
