//! The flags for one product that `matmul` and `emit` share.

use warptile::{Activation, Gemm, Kernel};

use crate::{precision::PrecisionFlag, split::SplitMode};

#[derive(clap::Args)]
pub struct ProductFlags {
    /// Take A's complex conjugate
    #[arg(long)]
    conj_a: bool,
    /// Take B's complex conjugate
    #[arg(long)]
    conj_b: bool,
    /// Apply after the bias: relu, gelu, gelu-tanh, silu, sigmoid or tanh
    #[arg(long, value_name = "NAME")]
    pub activation: Option<Activation>,
    /// Allow faster, less exact arithmetic
    #[arg(long, value_enum, default_value_t)]
    precision: PrecisionFlag,
    /// A name like sm80_128x256x32_64x64_3 [default: the one that selection picks]
    #[arg(long, value_name = "NAME")]
    pub kernel: Option<Kernel>,
    /// Cut K into this many slices [default: as selection likes, or 1 with --kernel]
    #[arg(long, alias = "split_k_slices", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub split_k: Option<u32>,
    /// How those slices are added up [default: parallel]
    #[arg(long, value_name = "MODE", requires_ifs = [("parallel", "split_k"), ("serial", "split_k")])]
    split_k_mode: Option<SplitMode>,
    /// Give each row of D the same bits, whatever the other rows
    #[arg(long)]
    batch_invariant: bool,
}

impl ProductFlags {
    pub fn apply<'a>(&self, gemm: Gemm<'a>) -> Gemm<'a> {
        let gemm = if self.conj_a { gemm.conjugate_a() } else { gemm };
        let gemm = if self.conj_b { gemm.conjugate_b() } else { gemm };
        let gemm = if self.batch_invariant { gemm.batch_invariant() } else { gemm };
        let gemm = self.activation.into_iter().fold(gemm, Gemm::activation);
        let gemm = self.kernel.into_iter().fold(gemm, Gemm::kernel);
        let split = SplitMode::split(self.split_k_mode, self.split_k);
        split.into_iter().fold(gemm, Gemm::split_k).precision(self.precision.into())
    }
}
