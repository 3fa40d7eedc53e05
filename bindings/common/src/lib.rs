//! warptile without lifetimes or type parameters, for languages that have neither.
//!
//! A [`Described`] DLPack tensor becomes an [`Array`] on a device. An [`Operator`] holds arrays, and
//! makes a launch or a plan of them.

mod array;
mod attention;
mod conv;
mod dlpack;
mod expression;
mod host;
mod matmul;
mod operator;
mod stream;
pub mod weights;

use std::panic::{self, AssertUnwindSafe};

pub use array::Array;
pub use attention::Attend;
pub use conv::{Convolve, Pooled, Sliding};
pub use dlpack::{Described, data_type, element_type};
pub use expression::{Expression, Term};
pub use matmul::{Irregular, Matmul, precision, reduction, rounding, triangle};
pub use operator::{Operator, Planned};
pub use stream::{Stream, run};
use warptile::{Error, ErrorKind, Result};
pub use weights::Factor;

/// `error!(Kind, "format", ..)` makes an [`Error`].
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        warptile::Error::new(warptile::ErrorKind::$kind, format!($($message)+))
    };
}

/// `ensure!(condition, Kind, "format", ..)` returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error!($kind, $($message)+).into());
        }
    };
}

/// What `work` gives, with a panic as an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(ErrorKind::Internal, format!("warptile has a fault: {text}")))
    })
}

/// The value that `name` has in `table`. An error calls it a `kind`.
pub fn named<T: Copy>(kind: &str, name: &str, table: &[(&str, T)]) -> Result<T> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1).ok_or_else(|| {
        let names: Vec<_> = table.iter().map(|entry| entry.0).collect();
        error!(InvalidProblem, "unknown {kind} {name:?}: the choices are {}", names.join(", "))
    })
}
