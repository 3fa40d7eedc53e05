//! Convolution and pooling: from a checked [`Convolving`] to products, stencils and copies.
//!
//! Every tensor here has five axes: `[images, depth, height, width, channels]`, and for filters
//! `[filters, depth, height, width, channels]`. A window lists the first four in reverse.

mod axes;
mod filters;
mod phases;
mod route;
mod schedule;
mod wide;

pub(crate) use axes::five_axes;
pub(crate) use filters::Filters;

use crate::{
    base::operand::Operand, codegen::epilogue::Epilogue, ops::pass::Pooling,
    schedule::window::Window,
};

/// `d = epilogue(what the taps make of each window of the image)`.
#[derive(Clone, Debug)]
pub(crate) struct Convolving {
    pub image: Operand,
    pub taps: Taps,
    pub d: Operand,
    pub epilogue: Epilogue,
    /// It has no pitches yet.
    pub window: Window,
    /// Whether the window slides over `d` instead, and adds to the pixels under its taps.
    pub transposed: bool,
    /// Whether each tap's channels are followed along K by zeros, which only TMA can supply.
    pub pads_taps: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Taps {
    Filter(Filters),
    Pool(Pooling),
}
