//! Fast matrix multiplication on whatever GPU a machine has.
//!
//! warptile computes `D = epilogue(A·B)` through CUDA, through wgpu or on the CPU, chosen at run
//! time. Open a [`Device`], put [`Tensor`]s on it, and run a [`Gemm`]:
//!
//! ```
//! use warptile::{Device, Gemm, Tensor, f16};
//!
//! let device = Device::open()?;
//! let x = Tensor::from_slice(&device, [64, 32], &[f16::ONE; 64 * 32])?;
//! let w = Tensor::from_slice(&device, [16, 32], &[f16::ONE; 16 * 32])?;
//! let mut y = Tensor::<f32>::zeros(&device, [64, 16])?;
//!
//! Gemm::new(&x, w.t()).run(&mut y)?;
//! assert_eq!(y.to_vec()?, [32.0; 64 * 16]);
//! # Ok::<(), warptile::Error>(())
//! ```
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
// The pure layers describe every backend, whichever are built, and some code is for the command line.
#![cfg_attr(
    not(all(feature = "wgpu", feature = "cuda", feature = "cli")),
    allow(dead_code, unused_imports)
)]

#[cfg(target_endian = "big")]
compile_error!("warptile shares its bytes with GPUs, which are little-endian");
#[cfg(all(feature = "cuda-unpinned", target_family = "wasm"))]
compile_error!(r#"the web has no CUDA: use `default-features = false, features = ["wgpu"]`"#);

mod backend;
mod block;
mod caps;
mod copy;
mod device;
mod epilogue;
mod error;
mod expr;
mod expression;
mod gemm;
mod host;
pub mod interop;
mod kernel;
mod launch;
mod layout;
mod measure;
mod numeric;
mod operand;
mod parallel;
mod picture;
mod plan;
mod problem;
mod reference;
mod tensor;
#[cfg(test)]
mod testing;
mod tile;
mod tune;
pub mod verify;
mod view;

pub use backend::{BackendKind, DeviceInfo};
pub use device::{Device, DeviceOptions};
pub use error::{Error, ErrorKind, Result};
pub use expr::Activation;
pub use expression::{Expr, acc, load, previous};
pub use gemm::Gemm;
pub use half::{bf16, f16};
pub use kernel::{Family, Kernel, SplitK};
pub use launch::Launch;
pub use layout::{Layout, Shape};
pub use num_complex::Complex;
pub use numeric::{B1, E4M3, E5M2, Element, ElementType, I4, Rounding, Scalar, U4, pack, unpack};
pub use plan::{KernelSource, Plan};
pub use problem::Precision;
pub use tensor::{Dynamic, Tensor};
pub use view::{View, ViewMut};

/// For the command line and the benchmarks. It is no part of the API, and may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod __cli {
    pub use crate::{
        measure::*,
        parallel::{cores, in_parallel},
        picture::*,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/epilogues.md")]
struct Epilogues;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
struct Guide;
