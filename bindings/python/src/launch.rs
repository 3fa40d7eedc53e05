//! What is made of an operator.

use pyo3::prelude::*;
use warptile::Graph;
use warptile_bindings::{Planned, Stream, run};

use crate::{Result, device::Device, released};

/// It holds the device's own memory. What is borrowed is the caller's to hold.
#[pyclass(frozen, module = "warptile._native")]
pub struct Launch(pub warptile::Launch);

#[pymethods]
impl Launch {
    #[staticmethod]
    fn join(py: Python<'_>, device: &Device, launches: Vec<Py<Self>>) -> Result<Self> {
        let launches = launches.iter().map(|launch| &launch.get().0);
        released(py, || Ok(Self(Graph::new(&device.0, launches)?.into())))
    }

    fn run(&self, py: Python<'_>, stream: Option<usize>) -> Result<()> {
        // SAFETY: the package gives a framework's current stream, and then keeps the device.
        released(py, || unsafe { run(&self.0, stream.map(Stream)) })
    }
}

/// An operation with its kernels compiled. It prints what was chosen, and why.
#[pyclass(frozen, module = "warptile")]
pub struct Plan(pub Planned);

#[pymethods]
impl Plan {
    /// The name of a product's kernel, as `matmul` takes it.
    #[getter]
    fn kernel(&self) -> Option<&str> {
        self.0.kernel.as_deref()
    }

    /// The device memory that it needs beside its operands.
    #[getter]
    fn workspace_bytes(&self) -> usize {
        self.0.workspace_bytes
    }

    /// The name and the WGSL or CUDA C++ of each kernel that it runs.
    fn source(&self) -> Result<Vec<(String, String)>> {
        Ok(self.0.source.clone()?.into_iter().map(|kernel| (kernel.name, kernel.text)).collect())
    }

    fn __str__(&self) -> &str {
        &self.0.description
    }

    fn __repr__(&self) -> String {
        format!("<Plan {}>", self.0.description)
    }
}
