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
//!
//! Between products, [`Attention`], [`Conv`], [`Pool`], [`Map`], [`Norm`], [`Softmax`], [`Reduce`], [`TopK`], [`Gather`] and [`Scatter`]
//! keep a model on the device, and a [`Graph`] runs all of it in one call. Its weights may be [`Quantized`].
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

#[cfg(target_endian = "big")]
compile_error!("warptile shares its bytes with GPUs, which are little-endian");
#[cfg(all(feature = "cuda-unpinned", target_family = "wasm"))]
compile_error!(r#"the web has no CUDA: use `default-features = false, features = ["wgpu"]`"#);

// The layers, lowest first. Each imports only from those before it, and a test holds them to that.
mod base;

mod codegen;

mod schedule;

mod ops;

mod backend;

mod runtime;

mod api;

mod tools;

#[cfg(test)]
mod testing;
// Tests here run programs from `tests/compatibility`.
#[cfg(test)]
extern crate self as warptile;

pub use api::{
    attention::Attention,
    conv::{Conv, PerAxis, Pool},
    device::{Device, DeviceOptions},
    expr::{Expr, acc, column, load, previous, row},
    gemm::Gemm,
    graph::Graph,
    interop,
    launch::Launch,
    map::Map,
    plan::{KernelSource, Plan},
    quantize::Quantize,
    quantized::Quantized,
    route::Route,
    rows::{
        indexed::{Combine, Gather, Scatter},
        normalize::{Norm, Softmax},
        reduce::{Reduce, Reduction},
        top_k::TopK,
    },
    storage::Dynamic,
    tensor::Tensor,
    view::{View, ViewMut},
};
pub use backend::{BackendKind, DeviceInfo};
pub use base::{
    error::{Error, ErrorKind, Result},
    layout::{Layout, Shape},
    numeric::{B1, E4M3, E5M2, Element, ElementType, I4, Rounding, Scalar, U4, pack, unpack},
    quantized::GgufType,
};
pub use codegen::formula::Activation;
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use ops::gemm::{Family, Kernel, Precision, SplitK, Triangle};
pub use tools::verify;

/// How files store [`Quantized`] weights.
pub mod formats {
    pub use crate::base::quantized::{Checkpoint, Floats, GptqFormat, Groups, Offsets};
}

/// For the command line and the benchmarks. It is no part of the API, and may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod __cli {
    pub use crate::{
        base::parallel::{cores, in_parallel},
        tools::{measure::*, picture::*},
    };
}

/// The manual's examples are doctests. `tests/cli/manual.rs` checks that no page is missing here.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($(#[$condition:meta])? $name:ident: $path:literal,)*) => {$(
            $(#[$condition])?
            #[doc = include_str!($path)]
            struct $name;
        )*};
    }

    pages! {
        Readme: "../README.md",
        Tutorial: "../docs/tutorial.md",
        Tensors: "../docs/tensors.md",
        Epilogues: "../docs/epilogues.md",
        Numerics: "../docs/numerics.md",
        Backends: "../docs/backends.md",
        Tuning: "../docs/tuning.md",
        #[cfg(feature = "cuda-unpinned")]
        Cuda: "../docs/cuda.md",
        #[cfg(feature = "wgpu")]
        Embedding: "../docs/embedding.md",
        Gemm: "../docs/operators/gemm.md",
        Quantized: "../docs/operators/quantized.md",
        Grouped: "../docs/operators/grouped.md",
        Attention: "../docs/operators/attention.md",
        Convolution: "../docs/operators/convolution.md",
        Map: "../docs/operators/map.md",
        Norms: "../docs/operators/norms.md",
        Reductions: "../docs/operators/reductions.md",
        Gather: "../docs/operators/gather.md",
        Copies: "../docs/operators/copies.md",
        Graphs: "../docs/operators/graphs.md",
    }
}
