//! Attention, whose scores never leave a block.
//!
//! A block takes a tile of queries through the tiles of keys that they see, with an online softmax.
//! Where that would leave the device idle, the keys are cut into slices, which a second kernel merges.
//!
//! A [`Kernel`]'s extents are here the queries and the keys of a tile, and the widest head it holds.

mod cuda;
mod problem;
mod schedule;
mod select;
mod tiles;
mod wgsl;

pub(crate) use problem::{Attending, Features, Indices, UNBOUNDED};
pub(crate) use select::{candidates, plain_family, rank};
pub(crate) use tiles::{shipped, takes_cap, takes_mask, uses_tma};

use super::gemm::Kernel;
use crate::{
    base::{caps::Caps, error::Result, numeric::ElementType},
    codegen::{
        header::Header,
        interface::{Interface, Role},
        language::Language,
        source::Source,
    },
};

/// The threads of a block that merges slices.
pub(crate) const MERGING_THREADS: u32 = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AttentionKernel {
    /// `None` for the one that merges slices.
    pub kernel: Option<Kernel>,
    pub features: Features,
    pub interface: Interface,
}

impl AttentionKernel {
    /// As `attention_sm80_128x64x128_32x64_1_f16`. It is a part of the signature.
    pub fn name(&self) -> String {
        match self.kernel {
            Some(kernel) => format!("attention_{kernel}_{}", self.interface.tensor(Role::Keys).ty),
            None => "attention_merge".into(),
        }
    }

    pub fn source(&self, caps: &Caps) -> Result<Source> {
        let language = Language::of(caps);
        let mut header = Header::new(language);
        header.interface(&self.interface, true);
        self.features.flags().into_iter().for_each(|(name, is_set)| header.flag(name, is_set));
        match self.kernel {
            Some(Kernel { block: [m, n, width], .. }) => {
                let extents = [("BLOCK_M", m), ("BLOCK_N", n), ("WIDTH", width)];
                extents.into_iter().for_each(|(name, extent)| header.constant(name, extent));
            }
            None => header.constant("THREADS", MERGING_THREADS),
        }
        match language {
            Language::Cuda => Ok(cuda::source(self, header, caps)),
            Language::Wgsl => wgsl::source(self, header, caps),
        }
    }

    /// How much of [`Caps::submission_work`] a dispatch of so many blocks takes.
    #[cfg(feature = "wgpu")]
    pub fn work(&self, blocks: u64, words: &crate::schedule::Words, caps: &Caps) -> u64 {
        use crate::{base::numeric::ElementType::F32, codegen::interface::Word::*};
        let [n, left, right, slices, team] = words.get([N, Left, Right, Slices, Team]);
        match self.kernel {
            Some(kernel) => {
                let depth = schedule::depth(kernel, n.min(left + right + 1), slices);
                caps.work(F32, blocks, schedule::work_per_key(kernel), depth as u64)
            }
            None => {
                let each = 4 * MERGING_THREADS as usize * slices.div_ceil(team);
                caps.moving_work(F32, blocks * each as u64, 0)
            }
        }
    }
}

/// The bits below the exponent.
fn mantissa(ty: ElementType) -> u32 {
    ty.bits() - if ty == ElementType::F16 { 6 } else { 9 }
}
