//! Kernel families, and the way from a problem to the dispatches that solve it.

mod config;
mod cost;
mod family;
mod params;
mod schedule;
mod select;
mod signature;
mod source;
mod spec;
#[cfg(test)]
mod tests;

pub use config::{Kernel, SplitK};
pub use family::Family;
pub(crate) use params::{Argument, Params, Slices};
pub(crate) use schedule::{Schedule, Step, check_in_place};
pub(crate) use select::{Choice, Reach, Way, Wishes, candidates, rank, select};
pub(crate) use source::{BoxShape, HopperLaunch, Needs, Source};
pub(crate) use spec::{
    Access, Engine, Interface, Multiply, Pass, PassKind, Role, Spec, Split, TensorSpec,
};
