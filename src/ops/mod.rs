//! The operators. Each turns a checked request into a [`Schedule`], and prints its own kernels.

pub(crate) mod attention;
pub(crate) mod conv;
pub(crate) mod gemm;
pub(crate) mod pass;
mod quantize;
pub(crate) mod routing;
pub(crate) mod rows;
#[cfg(any(test, feature = "cuda-unpinned"))]
mod signature;

use attention::AttentionKernel;
use gemm::Multiply;
use pass::Pass;
use routing::RoutingKernel;
use rows::RowKernel;

use crate::{
    base::{caps::Caps, error::Result},
    codegen::{interface::Interface, source::Source},
};

pub(crate) type Schedule = crate::schedule::Schedule<Spec>;

/// Everything that a compiled kernel depends on. It holds no size, stride, offset or scalar: those
/// are launch arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spec {
    Multiply(Multiply),
    Pass(Pass),
    Rows(RowKernel),
    Attention(AttentionKernel),
    Routing(RoutingKernel),
}

impl Spec {
    /// For logs and file names: ASCII letters, digits, `-` and `_`. It is not unique.
    pub fn name(&self) -> String {
        match self {
            Self::Multiply(spec) => spec.name(),
            Self::Pass(spec) => spec.name(),
            Self::Rows(spec) => spec.name(),
            Self::Attention(spec) => spec.name(),
            Self::Routing(spec) => spec.name(),
        }
    }

    pub fn source(&self, caps: &Caps) -> Result<Source> {
        match self {
            Self::Multiply(spec) => spec.source(caps),
            Self::Pass(spec) => spec.source(caps),
            Self::Rows(spec) => spec.source(caps),
            Self::Attention(spec) => spec.source(caps),
            Self::Routing(spec) => spec.source(caps),
        }
    }

    /// Whether it is a product with stream-K.
    pub fn has_stream_k(&self) -> bool {
        matches!(self, Self::Multiply(Multiply { split: gemm::Split::Stream, .. }))
    }

    pub fn interface(&self) -> &Interface {
        match self {
            Self::Multiply(Multiply { interface, .. })
            | Self::Pass(Pass { interface, .. })
            | Self::Rows(RowKernel { interface, .. })
            | Self::Routing(RoutingKernel { interface, .. })
            | Self::Attention(AttentionKernel { interface, .. }) => interface,
        }
    }

    #[cfg(feature = "wgpu")]
    pub fn interface_mut(&mut self) -> &mut Interface {
        match self {
            Self::Multiply(Multiply { interface, .. })
            | Self::Pass(Pass { interface, .. })
            | Self::Rows(RowKernel { interface, .. })
            | Self::Routing(RoutingKernel { interface, .. })
            | Self::Attention(AttentionKernel { interface, .. }) => interface,
        }
    }

    /// How much of [`Caps::submission_work`] a dispatch of so many blocks takes.
    #[cfg(feature = "wgpu")]
    pub fn work(&self, blocks: u64, words: &crate::schedule::Words, caps: &Caps) -> u64 {
        use crate::codegen::interface::Word::{Batches, K, M, N, SliceDepth};
        let elements = [Batches, M, N].map(|word| u64::from(words[word])).into_iter().product();
        let (ty, depth) = (self.interface().sum, || words[K].min(words[SliceDepth]));
        match self {
            Self::Multiply(Multiply { kernel, .. }) if self.has_stream_k() => {
                let [down, across] = [0, 1].map(|x| words[[M, N][x]].div_ceil(kernel.block[x]));
                caps.work(ty, (down * across).into(), kernel.work_per_k(), words[K].into())
            }
            Self::Multiply(spec) => caps.work(ty, blocks, spec.kernel.work_per_k(), depth().into()),
            Self::Rows(RowKernel { kind: rows::RowKind::Fold(_), .. }) => {
                caps.moving_work(ty, elements, rows::ROUND_WORK * u64::from(words[K]))
            }
            Self::Attention(spec) => spec.work(blocks, words, caps),
            Self::Routing(_) => caps.moving_work(ty, blocks * u64::from(words[M] * words[K]), 0),
            Self::Pass(Pass { kind: pass::PassKind::Stencil(stencil), .. }) => {
                let window = crate::schedule::window::Window::of(words, stencil.dimensions);
                let pixels: usize = window.axes.iter().map(|axis| axis.outputs).product();
                pass::Stencil::work(pixels as u64 * u64::from(words[N]), words[K].into(), caps)
            }
            Self::Rows(_) | Self::Pass(_) => caps.moving_work(ty, elements, 0),
        }
    }
}
