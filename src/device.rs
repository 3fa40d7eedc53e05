//! An open device, and what it keeps between products.

use std::{
    collections::HashMap,
    fmt,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use crate::{
    backend::{self, Backend, BackendKind, Buffer, DeviceInfo, Options, Program},
    error::{Error, Result, ensure, error},
    kernel::{self, Family, Kernel, Schedule, Spec},
    problem::{Factors, Problem},
};

/// Remembered plans are forgotten at this count, so that changing sizes cannot grow memory.
const REMEMBERED_PLANS: usize = 1024;

/// A GPU, or the CPU, with its compiled kernels. Clones share it, and may be used from any thread.
///
/// ```
/// let device = warptile::Device::open()?;
/// println!("using {}", device.info());
/// for (backend, why) in device.passed_over() {
///     println!("not {backend}: {why}");
/// }
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    backend: Box<dyn Backend>,
    family: Option<Family>,
    passed_over: Vec<(BackendKind, Error)>,
    programs: Mutex<HashMap<Spec, Arc<OnceLock<Result<Program>>>>>,
    plans: Mutex<HashMap<Request, Arc<Compiled>>>,
    workspaces: Mutex<HashMap<usize, (usize, Buffer)>>,
}

/// A problem, and the kernel that it must be solved with, if any.
pub(crate) type Request = (Problem, Option<Kernel>);

/// A problem's steps, with their kernels compiled.
pub(crate) struct Compiled {
    pub problem: Problem,
    pub choice: kernel::Choice,
    pub schedule: Schedule,
    pub programs: Vec<Program>,
}

/// Which device to open, and how. Made by [`Device::options`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeviceOptions {
    backend: Option<BackendKind>,
    family: Option<Family>,
    options: Options,
}

impl DeviceOptions {
    /// Uses this backend or fails. Software adapters are used only when wgpu is named.
    pub fn backend(self, backend: BackendKind) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// Uses the backend's device with this [number](DeviceInfo::index), instead of 0.
    pub fn index(mut self, index: usize) -> Self {
        self.options.index = index;
        self
    }

    /// Uses only this family's kernels, and so its backend.
    pub fn family(self, family: Family) -> Self {
        Self { family: Some(family), ..self }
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

    /// On CUDA, takes kernels from a folder that [`compile_only`](Self::compile_only) filled, and
    /// needs no NVRTC. The folder is trusted like any other program.
    pub fn precompiled(mut self, folder: impl Into<PathBuf>) -> Self {
        (self.options.precompiled, self.options.compile_for) = (Some(folder.into()), None);
        self
    }

    /// Opens no GPU, but a stand-in for a CUDA card of compute capability `arch` (70 for 7.0).
    /// [Planning](crate::Gemm::plan) a product on it writes the kernels to `folder` as PTX. Its
    /// tensors take no memory; running a product or reading a tensor is an error.
    pub fn compile_only(mut self, arch: u32, folder: impl Into<PathBuf>) -> Self {
        (self.options.precompiled, self.options.compile_for) = (Some(folder.into()), Some(arch));
        self
    }

    /// Opens the device.
    pub fn open(&self) -> Result<Device> {
        pollster::block_on(self.open_async())
    }

    /// [`open`](Self::open), without blocking on wgpu.
    pub async fn open_async(&self) -> Result<Device> {
        let implied = self.family.map(BackendKind::of);
        if let (Some(named), Some(family)) = (self.backend, self.family) {
            let own = BackendKind::of(family);
            ensure!(named == own, NotSupported, "family {family} runs on {own}, not on {named}");
        }
        let precompiled = self.options.precompiled.as_ref().map(|_| BackendKind::Cuda);
        if let Some(kind) = self.backend.or(implied).or(precompiled) {
            let takes_ptx = precompiled.is_none_or(|cuda| cuda == kind);
            ensure!(takes_ptx, NotSupported, "a folder of PTX is for cuda, not for {kind}");
            let options = Options { allow_software: true, ..self.options.clone() };
            let device = Device::new(backend::open(kind, &options).await?, self.family, vec![]);
            if let Some(family) = self.family {
                device.check_family(family)?;
            }
            return Ok(device);
        }
        let mut passed_over = Vec::new();
        for &kind in BackendKind::ALL {
            match backend::open(kind, &self.options).await {
                Ok(backend) => return Ok(Device::new(backend, None, passed_over)),
                Err(why) => {
                    log::info!("not using {kind}: {why}");
                    passed_over.push((kind, why));
                }
            }
        }
        let reasons: Vec<_> = passed_over.iter().map(|(b, why)| format!("{b}: {why}")).collect();
        Err(error!(Unavailable, "no backend could be opened ({})", reasons.join("; ")))
    }
}

impl Device {
    /// Opens the best device: CUDA, else a GPU through wgpu, else the CPU.
    pub fn open() -> Result<Self> {
        Self::options().open()
    }

    /// Chooses the backend, the device or the kernel family before opening.
    pub fn options() -> DeviceOptions {
        DeviceOptions::default()
    }

    /// The devices that `backend` offers, best first, or why it offers none.
    pub fn list(backend: BackendKind) -> Result<Vec<DeviceInfo>> {
        pollster::block_on(backend::list(backend))
    }

    /// What this device is.
    pub fn info(&self) -> &DeviceInfo {
        self.backend().info()
    }

    /// The backends that were tried before this one, and why each was not used.
    pub fn passed_over(&self) -> &[(BackendKind, Error)] {
        &self.0.passed_over
    }

    /// The kernel families that this device may use.
    pub fn families(&self) -> Vec<Family> {
        Family::ALL.into_iter().filter(|&family| self.check_family(family).is_ok()).collect()
    }

    /// Blocks until everything enqueued so far has run.
    pub fn wait(&self) -> Result<()> {
        self.backend().wait()
    }

    pub(crate) fn new(
        backend: Box<dyn Backend>,
        family: Option<Family>,
        passed_over: Vec<(BackendKind, Error)>,
    ) -> Self {
        let (programs, plans, workspaces) = Default::default();
        Self(Arc::new(Shared { backend, family, passed_over, programs, plans, workspaces }))
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The shipped kernels of `family` that may be used for these factors, or why there are none.
    pub(crate) fn candidates(&self, family: Family, factors: Factors) -> Result<Vec<Kernel>> {
        let only = self.0.family.unwrap_or(family);
        ensure!(only == family, NotSupported, "the device was opened for {only}, not {family}");
        kernel::candidates(family, factors, self.backend().caps())
    }

    /// Says why `family` cannot be used for any type, if so.
    pub(crate) fn check_family(&self, family: Family) -> Result<()> {
        let attempts = Factors::all().map(|factors| self.candidates(family, factors).map(drop));
        attempts.reduce(|first, next| first.clone().or(next).or(first)).unwrap_or(Ok(()))
    }

    /// Zeroed memory of at least this size.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let largest = self.backend().caps().buffer_bytes / 16 * 16;
        ensure!(
            bytes as u64 <= largest,
            OutOfMemory,
            "a buffer of {bytes} bytes is larger than the device's largest, {largest} bytes"
        );
        self.backend().allocate(bytes.max(1).next_multiple_of(16))
    }

    /// A launch's n-th scratch buffer. Launches run one after another, so they can share it.
    pub(crate) fn workspace(&self, index: usize, bytes: usize) -> Result<Buffer> {
        let mut pool = lock(&self.0.workspaces);
        if let Some((_, buffer)) = pool.get(&index).filter(|(size, _)| *size >= bytes) {
            return Ok(buffer.clone());
        }
        pool.remove(&index);
        let buffer = self.allocate(bytes)?;
        pool.insert(index, (bytes, buffer.clone()));
        Ok(buffer)
    }

    /// Selects and compiles, or remembers having done so.
    pub(crate) fn compile(&self, request: Request) -> Result<Arc<Compiled>> {
        if let Some(compiled) = lock(&self.0.plans).get(&request) {
            return Ok(compiled.clone());
        }
        let (problem, caps) = (request.0.clone(), self.backend().caps());
        let choice = kernel::select(&problem, caps, self.0.family, request.1)?;
        let schedule = Schedule::new(&problem, choice.kernel, caps)?;
        let programs = schedule.specs.iter().map(|s| self.program(s)).collect::<Result<_>>()?;
        let compiled = Arc::new(Compiled { problem, choice, schedule, programs });

        let mut plans = lock(&self.0.plans);
        if plans.len() >= REMEMBERED_PLANS {
            plans.clear();
        }
        plans.insert(request, compiled.clone());
        Ok(compiled)
    }

    /// Threads compile different kernels side by side, and wait for each other on the same one.
    pub(crate) fn program(&self, spec: &Spec) -> Result<Program> {
        let cell = lock(&self.0.programs).entry(spec.clone()).or_default().clone();
        let program = cell.get_or_init(|| self.backend().compile(spec)).clone();
        if program.is_err() {
            // The cause may pass, as lack of memory does.
            lock(&self.0.programs).remove(spec);
        }
        program
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.info())
    }
}

/// These are caches, which stay valid even if a holder panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
