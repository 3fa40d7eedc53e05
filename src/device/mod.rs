//! An open device, and what it keeps between products.

mod memory;
mod options;
mod planning;
#[cfg(feature = "cuda-unpinned")]
mod precompiled;
#[cfg(test)]
mod tests;
mod winners;

use std::{
    any::Any,
    collections::HashMap,
    fmt,
    num::NonZeroUsize,
    sync::{Arc, Mutex, OnceLock},
};

use lru::LruCache;
use memory::Pool;
pub use options::DeviceOptions;
pub(crate) use planning::{Compiled, Request};
pub(crate) use winners::{Class, Winners};

use crate::{
    backend::{self, Backend, BackendKind, DeviceInfo, Program},
    block::{block, lock},
    error::{Error, Result, ensure, error},
    kernel::{self, Family, Kernel, Spec},
    problem::Factors,
};

/// How many plans, and how many kernels, a device keeps. The least recently used give way.
const KEPT: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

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
    winners: Winners,
    /// Whether what it compiles goes into a folder, for machines that cannot compile.
    precompiles: bool,
    programs: Mutex<LruCache<Spec, Arc<OnceLock<Result<Program>>>>>,
    plans: Mutex<LruCache<Request, Arc<Compiled>>>,
    candidates: Mutex<HashMap<(Family, Factors), Candidates>>,
    scratch: Mutex<Pool>,
}

type Candidates = Result<Vec<Kernel>>;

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
        block("DeviceOptions::open_async", backend::list(backend))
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

    /// [`wait`](Self::wait) for a browser, which cannot block. Elsewhere it blocks too.
    pub async fn wait_async(&self) -> Result<()> {
        self.backend().wait_async().await
    }

    /// A device that has tuned nothing.
    pub(crate) fn new(
        backend: Box<dyn Backend>,
        family: Option<Family>,
        passed_over: Vec<(BackendKind, Error)>,
    ) -> Self {
        Self::with_winners(backend, family, passed_over, Winners::default(), false)
    }

    fn with_winners(
        backend: Box<dyn Backend>,
        family: Option<Family>,
        passed_over: Vec<(BackendKind, Error)>,
        winners: Winners,
        precompiles: bool,
    ) -> Self {
        Self(Arc::new(Shared {
            backend,
            family,
            passed_over,
            winners,
            precompiles,
            programs: LruCache::new(KEPT).into(),
            plans: LruCache::new(KEPT).into(),
            candidates: Mutex::default(),
            scratch: Mutex::default(),
        }))
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    /// The backend as what it is, which must be of `kind`.
    pub(crate) fn backend_as<B: Backend>(&self, kind: BackendKind) -> Result<&B> {
        let backend: &dyn Any = self.backend();
        backend.downcast_ref().ok_or_else(|| error!(InvalidProblem, "{self:?} is no {kind} GPU"))
    }

    pub(crate) fn winners(&self) -> &Winners {
        &self.0.winners
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The shipped kernels of `family` that may be used for these factors, or why there are none.
    pub(crate) fn candidates(&self, family: Family, factors: Factors) -> Result<Vec<Kernel>> {
        let only = self.0.family.unwrap_or(family);
        ensure!(only == family, NotSupported, "the device was opened for {only}, not {family}");
        let list = || kernel::candidates(family, factors, self.backend().caps());
        lock(&self.0.candidates).entry((family, factors)).or_insert_with(list).clone()
    }

    /// Says why `family` cannot be used for any type, if so.
    pub(crate) fn check_family(&self, family: Family) -> Result<()> {
        let attempts = Factors::all().map(|factors| self.candidates(family, factors).map(drop));
        attempts.reduce(|first, next| first.clone().or(next).or(first)).unwrap_or(Ok(()))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.info())
    }
}
