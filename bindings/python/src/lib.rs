//! `warptile._native`: devices, arrays and operators, with none of Python's habits. The package
//! around it has those, and `_native.pyi` declares all of this.

mod array;
mod capsule;
mod device;
mod export;
mod launch;
mod operator;
mod weights;

use pyo3::{
    exceptions::{PyMemoryError, PyRuntimeError, PyValueError},
    prelude::*,
};
use warptile::{Error, ErrorKind};
use warptile_bindings::guarded;

/// Either side's error, so that `?` takes both.
struct Failure(PyErr);

type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        // Some messages advise a function by its name in Rust.
        let message = error.to_string().replace("`to_tensor`", "`Tensor`").replace("`t()`", "`T`");
        Self(match error.kind() {
            InvalidProblem | InvalidLayout | MisalignedOperand | NotSupported => {
                PyValueError::new_err(message)
            }
            OutOfMemory => PyMemoryError::new_err(message),
            _ => PyRuntimeError::new_err(message),
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

/// Does `work` without the GIL, as all that may wait, compile or take a lock must.
fn released<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> warptile::Result<T> + Send,
) -> Result<T> {
    Ok(py.detach(|| guarded(work))?)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        array::{Array, Foreign},
        device::{Device, Event},
        launch::{Launch, Plan},
        operator::Operator,
        weights::Weights,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
