//! Expressions that the host evaluates and that kernels run, so that tests check the real thing.

mod index;
mod value;

pub(crate) use index::Index;
pub use value::Activation;
pub(crate) use value::{Expr, Leaf, Operator};

/// A language that kernels are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    Wgsl,
    Cuda,
}
