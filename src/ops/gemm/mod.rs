//! The product, from a checked [`Problem`] to the dispatches that solve it.

mod chunk;
mod cost;
mod factors;
mod family;
mod invariant;
mod irregular;
mod kernel;
mod kernels;
mod list;
mod multiply;
mod order;
mod problem;
mod recipe;
mod reduce;
mod rewrite;
mod schedule;
mod select;
mod staging;
mod stream;
#[cfg(test)]
mod tests;
mod weights;

#[cfg(feature = "cli")]
pub(crate) use cost::Model;
pub(crate) use factors::Factors;
pub use factors::Precision;
pub use family::Family;
pub use irregular::Triangle;
pub(crate) use irregular::{Groups, Half, Indexing, Irregular, Irregularity};
pub use kernel::{Kernel, SplitK};
pub(crate) use kernels::{cpu::FEW_CPU_ROWS, hopper::Stream};
#[cfg(feature = "cli")]
pub(crate) use kernels::{hopper::WarpgroupTile, skinny::SkinnyTile};
pub(crate) use list::listed;
pub(crate) use multiply::{AsyncEpilogue, Maps, Multiply, Split};
pub(crate) use problem::Problem;
pub(super) use schedule::SPARE;
pub(crate) use select::{
    Choice, Constraints, Reach, Way, candidates, preference, rank, select, suited,
};
pub(crate) use staging::check_in_place;
pub(crate) use weights::{Weights, fp8_blocks};
