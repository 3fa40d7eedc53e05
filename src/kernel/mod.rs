//! Kernel families, and the way from a problem to the dispatches that solve it.

mod chunk;
mod config;
mod family;
mod params;
mod schedule;
mod select;
mod source;
mod spec;
#[cfg(test)]
mod tests;

pub use config::Kernel;
pub use family::Family;
pub(crate) use params::{Argument, Params};
pub(crate) use schedule::{Schedule, Step};
pub(crate) use select::{Choice, candidates, select};
pub(crate) use spec::{Access, Multiply, Source, Spec};
