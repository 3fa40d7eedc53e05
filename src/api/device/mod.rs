//! An open device, and what it keeps between products.

mod options;

use std::{fmt, sync::Arc};

pub use options::DeviceOptions;

use crate::{
    backend::{Backend, BackendKind, DeviceInfo},
    base::{
        error::{Error, Result},
        sync::block,
    },
    ops::gemm::Family,
    runtime::{Runtime, winners::Winners},
};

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
pub struct Device {
    pub(crate) runtime: Arc<Runtime>,
    passed_over: Arc<[(BackendKind, Error)]>,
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
        block("DeviceOptions::open_async", crate::backend::list(backend))
    }

    /// What this device is.
    pub fn info(&self) -> &DeviceInfo {
        self.backend().info()
    }

    /// The backends that were tried before this one, and why each was not used.
    pub fn passed_over(&self) -> &[(BackendKind, Error)] {
        &self.passed_over
    }

    /// The kernel families that this device may use.
    pub fn families(&self) -> Vec<Family> {
        Family::ALL
            .into_iter()
            .filter(|&family| self.runtime.check_family(family).is_ok())
            .collect()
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
    pub(crate) fn new(backend: Box<dyn Backend>, family: Option<Family>) -> Self {
        let runtime = Runtime::new(backend, family, Winners::default(), false);
        Self { runtime: runtime.into(), passed_over: [].into() }
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        self.runtime.backend()
    }

    /// The backend as what it is, which must be of `kind`.
    #[cfg(any(feature = "wgpu", feature = "cuda-unpinned"))]
    pub(crate) fn backend_as<B: Backend>(&self, kind: BackendKind) -> Result<&B> {
        let backend: &dyn std::any::Any = self.backend();
        backend
            .downcast_ref()
            .ok_or_else(|| crate::base::error::error!(InvalidProblem, "{self:?} is no {kind} GPU"))
    }

    /// Whether `other` is this device or a clone of it, and so can share tensors with it.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.runtime, &other.runtime)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.info())
    }
}
