//! Quantised weights.

use std::sync::Arc;

use pyo3::prelude::*;
use warptile::Quantized;
use warptile_bindings::{self as common, weights};

use crate::{Result, array::Array, device::Device, released};

#[pyclass(frozen, module = "warptile._native")]
pub struct Weights(pub Arc<Quantized>);

/// A product's second factor, or a gather's table.
#[derive(FromPyObject)]
pub enum Factor<'py> {
    Dense(Bound<'py, Array>),
    Quantized(Bound<'py, Weights>),
}

impl From<Factor<'_>> for common::Factor {
    fn from(factor: Factor<'_>) -> Self {
        match factor {
            Factor::Dense(array) => Self::Dense(array.get().0.clone()),
            Factor::Quantized(weights) => Self::Quantized(weights.get().0.clone()),
        }
    }
}

fn loaded(
    py: Python<'_>,
    load: impl FnOnce() -> warptile::Result<Quantized> + Send,
) -> Result<Weights> {
    released(py, load).map(|own| Weights(own.into()))
}

#[pymethods]
impl Weights {
    #[staticmethod]
    fn gguf(py: Python<'_>, device: &Device, blocks: &Array, name: &str) -> Result<Self> {
        loaded(py, || weights::gguf(&device.0, &blocks.0, name))
    }

    #[staticmethod]
    #[expect(clippy::too_many_arguments, reason = "they are a layer's tensors")]
    fn checkpoint(
        py: Python<'_>,
        device: &Device,
        name: &str,
        qweight: &Array,
        qzeros: &Array,
        scales: &Array,
        g_idx: Option<&Array>,
        group_size: Option<usize>,
    ) -> Result<Self> {
        let (tensors, g_idx) = ([&qweight.0, &qzeros.0, &scales.0], g_idx.map(|x| &x.0));
        loaded(py, || weights::checkpoint(&device.0, name, tensors, g_idx, group_size))
    }

    #[staticmethod]
    #[expect(clippy::too_many_arguments, reason = "they are a layer's tensors")]
    fn groups(
        py: Python<'_>,
        device: &Device,
        codes: &Array,
        scales: &Array,
        zero_points: Option<&Array>,
        biases: Option<&Array>,
        grouping: (u32, usize),
        k: Option<usize>,
    ) -> Result<Self> {
        let offsets = [zero_points, biases].map(|array| array.map(|x| &x.0));
        loaded(py, || weights::groups(&device.0, [&codes.0, &scales.0], offsets, grouping, k))
    }

    #[staticmethod]
    fn block_fp8(py: Python<'_>, device: &Device, codes: &Array, scales: &Array) -> Result<Self> {
        loaded(py, || weights::block_fp8(&device.0, &codes.0, &scales.0))
    }

    #[staticmethod]
    fn floats(
        py: Python<'_>,
        device: &Device,
        values: &Array,
        bits: u32,
        size: usize,
    ) -> Result<Self> {
        loaded(py, || weights::floats(&device.0, &values.0, bits, size))
    }

    #[staticmethod]
    fn stacked(py: Python<'_>, parts: Vec<Bound<'_, Self>>) -> Result<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &*part.get().0).collect();
        loaded(py, || Quantized::stacked(&parts))
    }

    fn alternating(&self, py: Python<'_>, odd: &Self) -> Result<Self> {
        loaded(py, || Quantized::alternating_rows(&self.0, &odd.0))
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.extents().into()
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.0.bytes()
    }
}
