//! A device, and points in its work.

use std::path::PathBuf;

use pyo3::prelude::*;
use warptile::interop::cuda;
use warptile_bindings::Stream;

use crate::{Result, released};

#[pyclass(frozen, subclass, module = "warptile._native")]
pub struct Device(pub warptile::Device);

#[pymethods]
impl Device {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are DeviceOptions'")]
    fn new(
        py: Python<'_>,
        backend: Option<&str>,
        index: Option<usize>,
        family: Option<&str>,
        threads: usize,
        tuning_file: Option<PathBuf>,
        tune: bool,
        precompiled: Option<PathBuf>,
    ) -> Result<Self> {
        use warptile::DeviceOptions as Options;
        released(py, || {
            let own = warptile::Device::options().threads(threads).tune_on_first_use(tune);
            let own = backend.map(str::parse).transpose()?.into_iter().fold(own, Options::backend);
            let own = family.map(str::parse).transpose()?.into_iter().fold(own, Options::family);
            let own = index.into_iter().fold(own, Options::index);
            let own = tuning_file.into_iter().fold(own, Options::tuning_file);
            precompiled.into_iter().fold(own, Options::precompiled).open().map(Self)
        })
    }

    /// `"cuda"`, `"wgpu"` or `"cpu"`.
    #[getter]
    fn backend(&self) -> String {
        self.0.info().backend.to_string()
    }

    /// Its number within that backend.
    #[getter]
    fn index(&self) -> usize {
        self.0.info().index
    }

    /// Its name, such as `NVIDIA H100 80GB HBM3`.
    #[getter]
    fn name(&self) -> &str {
        &self.0.info().name
    }

    /// Each backend that was tried before this one, and why it was not used.
    #[getter]
    fn passed_over(&self) -> Vec<(String, String)> {
        self.0.passed_over().iter().map(|(kind, why)| (kind.to_string(), why.to_string())).collect()
    }

    /// On CUDA, the handle of its own stream.
    #[getter]
    fn stream(&self) -> Result<usize> {
        Ok(cuda::stream(&self.0)?.expose_provenance())
    }

    fn wait(&self, py: Python<'_>) -> Result<()> {
        released(py, || self.0.wait())
    }

    fn __repr__(&self) -> String {
        format!("<Device {}>", self.0.info())
    }
}

/// The end of what a CUDA device's own stream has been given so far.
#[pyclass(frozen, module = "warptile._native")]
pub struct Event(cuda::Event);

#[pymethods]
impl Event {
    #[new]
    fn new(device: &Device) -> Result<Self> {
        // SAFETY: the stream is the device's own.
        Ok(Self(unsafe { cuda::Event::after(&device.0, cuda::stream(&device.0)?) }?))
    }

    fn delay(&self, stream: usize) -> Result<()> {
        // SAFETY: the package gives the stream that a consumer of DLPack has named.
        Ok(unsafe { self.0.delay(Stream(stream).raw()) }?)
    }

    fn has_passed(&self) -> Result<bool> {
        Ok(self.0.has_passed()?)
    }
}
