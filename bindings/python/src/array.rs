//! Arrays on a device, and other libraries' tensors.

use dlpark::{
    AllocationDeleter, DlpackFlags, Managed,
    ffi::{DLManagedTensor, DLManagedTensorVersioned},
};
use pyo3::{exceptions::PyTypeError, prelude::*, types::PyTuple};
use warptile::{ElementType, ErrorKind, Layout};
use warptile_bindings::{self as common, Described, Stream, ensure};

use crate::{
    Failure, Result,
    capsule::{self, Named},
    device::Device,
    export, released,
};

/// A consumed DLPack capsule. Its tensor's memory lives at least as long.
#[pyclass(frozen, module = "warptile._native")]
pub struct Foreign {
    described: Described,
    is_read_only: bool,
    owner: Option<AllocationDeleter>,
}

impl Foreign {
    fn owning<M: Named>(tensor: Managed<M>, dtype: Option<&str>) -> Result<Self> {
        // SAFETY: a capsule's tensor is valid until its deleter is called.
        let described =
            unsafe { Described::new(tensor.tensor()) }.map_err(|why| match why.kind() {
                ErrorKind::NotSupported => Failure::from(PyTypeError::new_err(why.to_string())),
                _ => why.into(),
            })?;
        let (ty, flags) =
            (dtype.map_or(Ok(described.ty), str::parse::<ElementType>)?, tensor.flags());
        let is_padded = flags.contains(DlpackFlags::IS_SUBBYTE_TYPE_PADDED);
        let is_alike = ty.bits() == described.ty.bits() && !is_padded;
        ensure!(is_alike, InvalidLayout, "the tensor's elements are not packed {ty}");
        Ok(Self {
            described: described.with_type(ty),
            is_read_only: flags.intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED),
            owner: Some(tensor.into_deleter()),
        })
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        // An exception may be on its way, and a deleter that runs Python would lose it.
        Python::try_attach(|py| {
            let pending = PyErr::take(py);
            self.owner = None;
            pending.into_iter().for_each(|error| error.restore(py));
        });
    }
}

#[pymethods]
impl Foreign {
    /// `dtype` is the true type of what had to be exported as integers.
    #[new]
    #[pyo3(signature = (capsule, dtype=None))]
    fn new(capsule: &Bound<'_, PyAny>, dtype: Option<&str>) -> Result<Self> {
        if let Some(tensor) = capsule::take::<DLManagedTensorVersioned>(capsule)? {
            return Self::owning(tensor, dtype);
        }
        let legacy = capsule::take::<DLManagedTensor>(capsule)?;
        Self::owning(
            legacy.ok_or_else(|| PyTypeError::new_err("__dlpack__ gave no unused capsule"))?,
            dtype,
        )
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.described.shape.iter())
    }

    #[getter]
    fn dtype(&self) -> String {
        self.described.ty.to_string()
    }

    fn check_output(&self) -> Result<()> {
        ensure!(!self.is_read_only, InvalidProblem, "an output is read-only");
        Ok(self.described.check_output()?)
    }

    /// In place on its card, or uploaded. The result keeps what it borrows.
    fn on(this: &Bound<'_, Self>, device: &Device) -> Result<Array> {
        let described = this.get().described;
        // SAFETY: the description is the producer's, and the array holds on to its owner.
        let import = || unsafe { described.import(&device.0) };
        Ok(match described.card()? {
            Some(_) => Array(common::guarded(import)?, Some(this.clone().unbind())),
            None => Array(released(this.py(), import)?, None),
        })
    }

    /// Replaces its elements, which are on the host, by those of `array`.
    fn download(&self, py: Python<'_>, array: &Array) -> Result<()> {
        self.check_output()?;
        // SAFETY: the description is the producer's, which allows writing.
        released(py, || unsafe { self.described.download(&array.0) })
    }
}

/// With the owner of its memory, if that is borrowed.
#[pyclass(frozen, module = "warptile._native")]
pub struct Array(pub common::Array, Option<Py<Foreign>>);

#[pymethods]
impl Array {
    #[staticmethod]
    fn zeros(py: Python<'_>, device: &Device, shape: Vec<usize>, dtype: &str) -> Result<Self> {
        released(py, || Ok(Self(common::Array::zeros(&device.0, dtype.parse()?, &shape)?, None)))
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape().iter())
    }

    #[getter]
    fn strides(&self) -> Vec<usize> {
        self.0.layout().all_strides()
    }

    #[getter]
    fn dtype(&self) -> String {
        self.0.tensor().element_type().to_string()
    }

    /// `offset` counts from its own first element.
    fn strided(
        &self,
        py: Python<'_>,
        shape: Vec<usize>,
        strides: Vec<usize>,
        offset: usize,
    ) -> Result<Self> {
        let offset = offset.saturating_add(self.0.layout().offset());
        let layout = Layout::from_strides(&shape, &strides)?.with_offset(offset);
        Ok(self.viewed(py, self.0.with_layout(layout)?))
    }

    fn reshape(&self, py: Python<'_>, shape: Vec<usize>) -> Result<Self> {
        Ok(self.viewed(py, self.0.reshape(&shape)?))
    }

    fn to(&self, py: Python<'_>, device: &Device) -> Result<Self> {
        released(py, || Ok(Self(self.0.to(&device.0)?, None)))
    }

    /// A capsule of its own memory on CUDA, which `stream` may use at once.
    fn share<'py>(
        &self,
        py: Python<'py>,
        stream: Option<usize>,
        versioned: bool,
    ) -> Result<Bound<'py, PyAny>> {
        ensure!(self.1.is_none(), InvalidProblem, "borrowed memory cannot be lent on");
        released(py, || export::shared(&self.0, stream.map(Stream)))?.capsule(py, versioned)
    }

    /// A capsule of a copy on the host.
    fn copy_out<'py>(&self, py: Python<'py>, versioned: bool) -> Result<Bound<'py, PyAny>> {
        released(py, || export::copied(&self.0))?.capsule(py, versioned)
    }
}

impl Array {
    fn viewed(&self, py: Python<'_>, view: common::Array) -> Self {
        Self(view, self.1.as_ref().map(|owner| owner.clone_ref(py)))
    }
}
