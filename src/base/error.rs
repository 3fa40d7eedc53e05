//! The crate's one error type.

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong: a [kind](ErrorKind) for programs and a sentence for people.
///
/// ```
/// use warptile::{Device, ErrorKind, Gemm, Tensor};
///
/// let x = Tensor::<f32>::zeros(&Device::open()?, [2, 3])?;
/// let error = Gemm::new(&x, &x).plan(&x).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidProblem);
/// assert!(error.to_string().contains("the inner sizes differ"));
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`]. The first six are CUTLASS's statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An operand is not aligned as a plan expects, or as a kernel needs to read it in place.
    MisalignedOperand,
    /// A view leaves its tensor, an output overlaps itself or another operand, or a kernel cannot
    /// read an operand in place.
    InvalidLayout,
    /// The operands' sizes, types or devices do not fit together.
    InvalidProblem,
    /// The request is valid, but this device or kernel cannot do it.
    NotSupported,
    /// A workspace is missing or too small.
    WorkspaceMissing,
    /// A fault in this crate, the compiler or the driver.
    Internal,
    /// A backend, driver or compiler is not there.
    Unavailable,
    /// The device or the host has too little memory.
    OutOfMemory,
    /// The device stopped working and must be opened again.
    DeviceLost,
}

impl Error {
    /// For a function of yours that this crate calls.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The same kind of failure, reported as "`what`: its own sentence".
    pub(crate) fn context(self, what: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{what}: {self}"))
    }

    /// Which kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// `error!(Kind, "format", ..)` makes an [`Error`].
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::base::error::Error::new($crate::base::error::ErrorKind::$kind, format!($($message)+))
    };
}

/// `ensure!(condition, Kind, "format", ..)` returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::base::error::error!($kind, $($message)+));
        }
    };
}

pub(crate) use ensure;
pub(crate) use error;

/// `len` zeros, or an error where `vec!` would abort. The system's zeroed pages save a pass over them.
pub(crate) fn try_vec<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| no_room::<T>(len))
}

/// An empty vector with room for `len` values, or an error where `Vec::with_capacity` would abort.
pub(crate) fn try_room<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| no_room::<T>(len)).map(|()| values)
}

fn no_room<T>(len: usize) -> Error {
    error!(OutOfMemory, "the host cannot allocate {len} values of {} bytes", size_of::<T>())
}
